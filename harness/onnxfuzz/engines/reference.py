"""`onnx.reference`, the evaluator in Python that comes with ONNX."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from onnxfuzz.case.model import Case, Options
from onnxfuzz.engines.adapter import ANYTHING, INTEGERS, NAMED, RECURRENT, Adapter, Runner, Support, repeated


class Reference(Adapter):
    name = "reference"
    distribution = "onnx"
    warms_up = True
    lacking: ClassVar = {
        r"^(NotImplementedError|RuntimeImplementationError|RuntimeContextError)": ANYTHING,
        r"No implementation for operator '(?P<op>\w+)'": NAMED,
        r"Unknown activation function": "LSTM activations | GRU activations | RNN activations",
        r"activation_(alpha|beta) must have the same size as num_directions": RECURRENT,
        r"Scan is not implemented for": "Scan",
        r"dimensions with B > 0": "TfIdfVectorizer with an empty tensor",
        # It has no form for an optional that is empty.
        r"an array of objects holds|no ONNX corresponding type": "container",
        r"does not support integer input": INTEGERS,
        r"Reflect padding cannot exceed": "Pad mode=reflect",
        r"ceil_mode is not supported with auto_pad": "AveragePool ceil_mode=1 | MaxPool ceil_mode=1"
        " | LpPool ceil_mode=1",
    }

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
