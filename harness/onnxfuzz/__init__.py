"""A coverage-guided differential fuzzer for inference kernels.

Workers under other interpreters import this file, and so does `onnxfuzz --help`: it imports nothing heavy.
"""

import os

__version__ = "0.1.0"

# onnxruntime reads this at import, and child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
