"""A coverage-guided differential fuzzer for inference kernels.

This file imports nothing heavy, because workers under other interpreters and `onnxfuzz --help` import it.
"""

import importlib
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnxfuzz.checking import check, diff

__all__ = ["check", "diff"]
__version__ = "0.1.0"

# onnxruntime reads this at import, and child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("onnxfuzz.checking"), name)
