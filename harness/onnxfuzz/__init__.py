"""A coverage-guided differential fuzzer for inference kernels.

Workers under other interpreters import this file, and so does `onnxfuzz --help`: it imports nothing heavy.
"""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnxfuzz.checking import check

__all__ = ["check"]
__version__ = "0.1.0"

# onnxruntime reads this at import, and child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def __getattr__(name: str) -> object:
    if name != "check":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from onnxfuzz.checking import check

    return check
