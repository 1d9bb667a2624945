"""`backend:MODULE`: any runtime with the interface of `onnx.backend`, `prepare(model).run(inputs)`."""

from __future__ import annotations

import importlib
import os
import re
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from onnxfuzz.case.model import Array, Case, Options
from onnxfuzz.engines.adapter import ANYTHING, Adapter, Runner, Unsupported, repeated
from onnxfuzz.engines.ort_lacking import LACKING
from onnxfuzz.errors import BadInput

_LARGEST_LIBRARY = 100 << 20
"""Finding the blocks of a larger one would take minutes."""


class Backend(Adapter):
    name = "backend"
    lacking: ClassVar = {
        r"^(NotImplementedError|BackendIsNotSupposedToImplementIt|SkipTest)\b": ANYTHING
    } | LACKING
    """Many backends hand what they cannot do themselves to onnxruntime."""

    def prepare(self) -> str:
        if not all(part.isidentifier() for part in self.argument.split(".")):
            given = f", not {self.argument!r}" if self.argument else ""
            raise BadInput(f"name the backend as you would import it, such as backend:my_runtime.onnx{given}")
        if self.argument.endswith(".py") and os.path.isfile(self.argument):
            raise BadInput(f"name the module and not its file: backend:{self.argument[:-3]}")
        return os.getcwd()

    def reproducer(self, case: Case) -> tuple[str, str]:
        imports = [
            "import importlib, sys",
            "import onnx",
            "from onnx.backend.base import Backend",
            'sys.path.insert(0, "")  # run this in the folder of the module, or put that on PYTHONPATH',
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
        sys.path.insert(0, self.prepared)
        sys.dont_write_bytecode = True
        before = _loaded_libraries()
        self._module = module = importlib.import_module(self.argument)
        self._libraries = sorted(_loaded_libraries() - before)
        classes = [
            c for c in vars(module).values() if isinstance(c, type) and c is not onnx.backend.base.Backend
        ]
        candidates = [candidate for candidate in [*classes, module] if hasattr(candidate, "prepare")]
        if not candidates:
            raise TypeError(f"module {self.argument} has no function `prepare`, nor a class with one")
        self._backend: Any = candidates[-1]
        package = sys.modules[self.argument.partition(".")[0]]
        return str(getattr(module, "__version__", None) or getattr(package, "__version__", "unversioned"))

    def libraries(self) -> list[str]:
        """What importing the module loaded, apart from Python's and the system's own."""
        system = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")
        common = (*system, os.path.join(sysconfig.get_path("stdlib"), "lib-dynload"), *np.__path__)
        own = [path for path in self._libraries if not path.startswith(common)]
        return [path for path in own if os.path.getsize(path) < _LARGEST_LIBRARY]

    def scripts(self) -> list[str]:
        sources = getattr(self._module, "__path__", None) or [self._module.__file__ or ""]
        return [source for source in sources if source.endswith(".py") or os.path.isdir(source)]

    def load(self, model: bytes, inputs: Sequence[str], options: Options) -> Runner:
        proto = self._parse(model)
        if hasattr(self._backend, "is_compatible") and not self._backend.is_compatible(proto):
            raise Unsupported("the backend says that the model is not compatible")
        prepared = self._backend.prepare(proto)

        def run(feeds: Sequence[Array]) -> list[Any]:
            outputs = prepared.run(list(feeds))
            if isinstance(outputs, (np.ndarray, np.generic)):
                return [outputs]
            return list(outputs.values() if isinstance(outputs, Mapping) else outputs)

        return run


def _loaded_libraries() -> set[str]:
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        return set(re.findall(r"^\S+ r-xp \S+ \S+ \S+ +(/.*\.so[.\d]*)$", maps.read(), re.MULTILINE))
