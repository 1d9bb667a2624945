"""Engine names: which adapter each one means, and which interpreter runs it."""

import importlib
import re
from typing import NamedTuple

from onnxfuzz.engines.adapter import Adapter
from onnxfuzz.errors import BadInput

# Each adapter is the named class in the module of this package that has the engine's name.
_CLASSES = {
    "onnxruntime": "OnnxRuntime",
    "onnxruntime-web": "OnnxRuntimeWeb",
    "reference": "ReferenceAdapter",
    "tvm": "Tvm",
    "litert": "LiteRT",
    "openvino": "OpenVino",
    "tract": "Tract",
    "native": "Native",
    "backend": "Backend",
    "exec": "Exec",
    "rewrite": "Rewrite",
}
NAMES = tuple(name for name in _CLASSES if name not in ("exec", "rewrite"))
"""The names of the runtimes, without the `exec` and `rewrite` families."""
FAMILIES = tuple(_CLASSES)
FROM_NPM = ("onnxruntime-web",)
"""These install the release after `==` themselves, and are given it as their argument."""
_WITH_ARGUMENT = ("onnxruntime", "litert", "native", "backend", "rewrite")

_SPEC = re.compile(r"([^:@=]*)(?::(.*?))?(?:==([^/@]*)|@(.*))?", re.DOTALL)


class Spec(NamedTuple):
    """`FAMILY[:ARGUMENT][==RELEASE | @PYTHON]`."""

    family: str
    argument: str
    release: str
    python: str

    @property
    def name(self) -> str:
        return f"{self.family}:{self.argument}" if self.argument else self.family


def parse(spec: str) -> Spec:
    if spec.startswith("exec:") and spec != "exec:":
        return Spec("exec", spec.removeprefix("exec:"), "", "")  # A command may hold "@" and "==".
    match = _SPEC.fullmatch(spec)
    if match is None or match[1] not in _CLASSES:
        known = ", ".join(name for name in NAMES if name != "backend")
        raise BadInput(
            f"unknown engine {spec!r}; the engines are {known}, exec:COMMAND, backend:MODULE and "
            "rewrite:MODULE:FUNCTION"
        )
    if match[2] and match[1] not in _WITH_ARGUMENT:
        raise BadInput(f"engine {match[1]} takes nothing after a colon, but {spec!r} was given")
    if "" in match.groups():
        raise BadInput(f"engine {spec!r} has nothing after its ':', '==' or '@'")
    return Spec(*match.groups(""))


def _home(spec: Spec) -> tuple[str, str]:
    """Return the adapter's module in this package and its class. A plugin is named by its Python module."""
    if spec.family != "onnxruntime" or spec.argument in ("", "CPU", "CPUExecutionProvider"):
        return spec.family.replace("-", "_"), _CLASSES[spec.family]
    if spec.argument in ("WebGPU", "onnxruntime_ep_webgpu"):
        return "webgpu", "WebGpu"
    return "ort_providers", "Plugin" if spec.argument.startswith("onnxruntime_") else "BuiltIn"


def adapter_for(spec: str) -> Adapter:
    parsed = parse(spec)
    file, name = _home(parsed)
    module = importlib.import_module(f"onnxfuzz.engines.{file}")
    argument = parsed.release if parsed.family in FROM_NPM else parsed.argument
    adapter: Adapter = getattr(module, name)(argument)
    return adapter
