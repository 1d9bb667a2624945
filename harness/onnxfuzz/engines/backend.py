"""`backend:MODULE`: any runtime with the interface of `onnx.backend`, `prepare(model).run(inputs)`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from onnxfuzz.case.model import Array, Case, Options
from onnxfuzz.engines import children
from onnxfuzz.engines.adapter import Runner, Unsupported, repeated
from onnxfuzz.engines.imported import SEARCH_LINE, Imported


class Backend(Imported):
    name = "backend"
    profiles = ("backend", "onnxruntime")
    """Many backends hand what they cannot do themselves to onnxruntime."""

    def prepare(self) -> str:
        return self.folder_for(self.argument, "backend:my_runtime.onnx")

    def reproducer(self, case: Case) -> tuple[str, str]:
        imports = [
            "import importlib, sys",
            "import onnx",
            "from onnx.backend.base import Backend",
            SEARCH_LINE,
            f"module = importlib.import_module({self.argument!r})",
        ]
        lines = [
            "classes = [c for c in vars(module).values() if isinstance(c, type) and c is not Backend]",
            'backend = [b for b in [*classes, module] if hasattr(b, "prepare")][-1]',
            "prepared = backend.prepare(onnx.load_from_string(model))",
            repeated("outputs = prepared.run(list(feeds.values()))", case),
            "outputs = [outputs] if isinstance(outputs, (np.ndarray, np.generic)) else outputs",
            "outputs = list(outputs.values() if isinstance(outputs, dict) else outputs)",
        ]
        return "\n".join(imports), "\n".join(lines)

    def start(self) -> str:
        import onnx.backend.base

        self._parse = onnx.load_from_string
        module = self.import_module(self.argument)
        classes = [
            c for c in vars(module).values() if isinstance(c, type) and c is not onnx.backend.base.Backend
        ]
        candidates = [candidate for candidate in [*classes, module] if hasattr(candidate, "prepare")]
        if not candidates:
            raise TypeError(f"module {self.argument} has no function `prepare`, nor a class with one")
        self._backend: Any = candidates[-1]
        return self.version()

    def forked(self) -> None:
        self.crashed_child()

    def _call(self, function: Callable[[Any], Any], argument: Any) -> Any:
        """Call the backend. If a child process that it started crashes, end the worker in the same way."""
        try:
            result = function(argument)
        except BaseException as error:
            children.await_dying()
            if number := self.crashed_child():
                said = getattr(error, "stderr", None) or f"{type(error).__name__}: {error}"
                os.write(2, said if isinstance(said, bytes) else str(said).encode(errors="replace"))
                children.end_as(-number)
            raise
        if number := self.crashed_child():
            children.end_as(-number)
        return result

    def load(self, model: bytes, inputs: Sequence[str], options: Options) -> Runner:
        proto = self._parse(model)
        if hasattr(self._backend, "is_compatible") and not self._backend.is_compatible(proto):
            raise Unsupported("the backend says that the model is not compatible")
        prepared = self._call(self._backend.prepare, proto)

        def run(feeds: Sequence[Array]) -> list[Any]:
            outputs = self._call(prepared.run, list(feeds))
            if isinstance(outputs, (np.ndarray, np.generic)):
                return [outputs]
            return list(outputs.values() if isinstance(outputs, Mapping) else outputs)

        return run
