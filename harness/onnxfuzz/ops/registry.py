"""Every operator, by domain and name. A family is a module of this package that defines `OPS`."""

import importlib
import pkgutil

import onnxfuzz.ops
from onnxfuzz.ops.description import Op

_FRAMEWORK = {"checks", "evaluate", "registry", "traits"}
"""These modules import this one, and define no operators."""


def _gather() -> dict[str, Op]:
    names = sorted(module.name for module in pkgutil.iter_modules(onnxfuzz.ops.__path__))
    modules = [importlib.import_module(f"onnxfuzz.ops.{name}") for name in names if name not in _FRAMEWORK]
    return {op.key: op for module in modules for op in getattr(module, "OPS", ())}


OPS = _gather()
