"""`rewrite:MODULE:FUNCTION`: a tool from model to model, such as a simplifier or a version converter.

The worker calls it and checks the result. Our kernels then evaluate that, so no runtime takes part.
"""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from onnxfuzz.case.model import Case, Options
from onnxfuzz.engines.adapter import Runner, Support
from onnxfuzz.engines.imported import SEARCH_LINE, Imported
from onnxfuzz.engines.outcome import Outcome, Returned
from onnxfuzz.errors import BadInput

_EXAMPLES = "rewrite:onnxslim:slim or 'rewrite:onnx.version_converter:convert_version(21)'"


class InvalidResult(Exception):
    """ONNX's checker accepted the original model, but refuses the rewritten one."""


class Rewrite(Imported):
    name = "rewrite"
    timeout = 20.0
    warms_up = True  # A tool may import most of itself at its first call, which every worker would repeat.
    profiles = ("rewrite",)

    def prepare(self) -> str:
        return self.folder_for(self._call()[0], _EXAMPLES)

    def results(self, returned: Returned, case: Case) -> Outcome:
        from onnxfuzz.engines.rewritten import outcome_of

        return outcome_of(returned.outputs[0].tobytes(), case)

    def reproducer(self, case: Case) -> tuple[str, str]:
        module, function, positional, named = self._call()
        arguments = ["given", *map(repr, positional), *(f"{name}={value!r}" for name, value in named.items())]
        imports = ["import importlib, sys", "import onnx", "import onnxruntime as ort"]
        imports += ["from onnx.reference import ReferenceEvaluator", SEARCH_LINE]
        lines = [
            "given = onnx.load_from_string(model)",
            f"result = importlib.import_module({module!r}).{function}({', '.join(arguments)})",
            "result = result[0] if isinstance(result, tuple) else given if result is None else result",
            *["onnx.checker.check_model(result, full_check=True)"] * _is_declared(case),
            "options = ort.SessionOptions()  # it only evaluates the result, as that is written",
            "options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL",
            "try:",
            "    session = ort.InferenceSession(result.SerializeToString(), options)",
            "except ort.capi.onnxruntime_pybind11_state.NotImplemented:",
            "    session = ReferenceEvaluator(result)",
            "inputs = {value.name for value in result.graph.input}",
            "outputs = session.run(None, {name: x for name, x in feeds.items() if name in inputs})",
        ]
        return "\n".join(imports), "\n".join(lines)

    def start(self) -> str:
        import onnx

        module, function, self._positional, self._named = self._call()
        self._onnx: Any = onnx
        self._function = attrgetter(function)(self.import_module(module))
        if not callable(self._function):
            raise TypeError(f"{function} in module {module} is not a function")
        np.seterr(all="ignore")
        return self.version()

    def support(self) -> Support:
        return Support(opsets=range(13, 24), functions=True, intermediates=False, max_nodes=16)

    def libraries(self) -> list[str]:
        """Return only the libraries of the tool's own package. Folding constants may load a whole runtime."""
        package = sys.modules[self._module.__name__.partition(".")[0]]
        loaded = [getattr(module, "__file__", None) or "" for module in list(sys.modules.values())]
        folders = tuple(f"{folder}{os.sep}" for folder in getattr(package, "__path__", ()))
        return sorted({path for path in loaded if path.endswith(".so") and path.startswith(folders)})

    def load(self, model: bytes, inputs: Sequence[str], options: Options) -> Runner:
        given = self._onnx.load_from_string(model)
        result = self._function(given, *self._positional, **self._named)
        result = result[0] if isinstance(result, tuple) else given if result is None else result
        if not isinstance(result, self._onnx.ModelProto):
            raise TypeError(f"the function returned {type(result).__name__}, not a ModelProto")
        rewritten = result.SerializeToString()
        if (complaint := self._complaint(rewritten)) and not self._complaint(model):
            raise InvalidResult(complaint)
        return lambda feeds: [np.frombuffer(rewritten, np.uint8)]

    def _complaint(self, model: bytes) -> str:
        try:
            self._onnx.checker.check_model(model, full_check=True)
        except Exception as error:
            return str(error)
        return ""

    def _call(self) -> tuple[str, str, list[Any], dict[str, Any]]:
        """The module, the function, and the further arguments that follow it in brackets."""
        module, _, text = self.argument.partition(":")
        try:
            call = ast.parse(text if text.endswith(")") else f"{text}()", mode="eval").body
            if not (
                isinstance(call, ast.Call) and all(map(str.isidentifier, ast.unparse(call.func).split(".")))
            ):
                raise ValueError(text)
            named = {word.arg or "": ast.literal_eval(word.value) for word in call.keywords}
            return module, ast.unparse(call.func), list(map(ast.literal_eval, call.args)), named
        except (SyntaxError, ValueError) as error:
            raise BadInput(
                f"name a module and a function, with any further literals, as in {_EXAMPLES}"
            ) from error


def _is_declared(case: Case) -> bool:
    """Whether every input and output has a declared rank, which ONNX's checker requires."""
    return all(
        port.shape is not None or port.dtype.names for port in (*case.graph.inputs, *case.graph.outputs)
    )
