"""`onnx.reference`, the evaluator in Python that comes with ONNX."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from onnxfuzz.case.model import Case, Options
from onnxfuzz.engines.adapter import Adapter, Runner, Support, repeated


class ReferenceAdapter(Adapter):
    name = "reference"
    distribution = "onnx"
    warms_up = True
    profiles = ("reference",)

    def source_file(self, name: str, libraries: Sequence[Path]) -> str:
        from onnx.reference.ops import _op_list

        kernels = [kernel for own, kernel in vars(_op_list).items() if own.partition("_")[0] == name]
        modules = {kernel.__module__ for kernel in kernels}
        return f"{modules.pop().replace('.', '/')}.py" if len(modules) == 1 else ""

    def reproducer(self, case: Case) -> tuple[str, str]:
        run = repeated("outputs = evaluator.run(None, feeds)", case)
        return (
            "from onnx.reference import ReferenceEvaluator",
            f"evaluator = ReferenceEvaluator(model)\n{run}",
        )

    def start(self) -> str:
        import onnx
        import onnx.reference.ops

        self._onnx: Any = onnx
        np.seterr(all="ignore")
        return str(onnx.__version__)

    def support(self) -> Support:
        return Support(opsets=range(13, self._onnx.defs.onnx_opset_version() + 1), functions=True)

    def scripts(self) -> list[str]:
        return [os.path.dirname(self._onnx.reference.ops.__file__)]

    def load(self, model: bytes, inputs: Sequence[str], options: Options) -> Runner:
        run = self._onnx.reference.ReferenceEvaluator(self._onnx.load_from_string(model)).run

        def runner(feeds: Sequence[Any]) -> Any:
            try:
                return run(None, dict(zip(inputs, feeds, strict=True)))
            except TypeError as error:
                # The evaluator wraps an operator's error in one that is the same for all.
                while isinstance(error.__cause__, TypeError):
                    error = error.__cause__
                raise (error.__cause__ or error) from None

        return runner
