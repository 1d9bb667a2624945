"""NumPy kernels, written from the ONNX specification, that give per-element bounds on a correct result.

The names below are public. The modules of this package are not.
"""

from onnxfuzz.kernels.api import div, div_bounds, lstm, lstm_bounds
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.errors import InvalidOperands, UndefinedResult

__all__ = ["Bounds", "InvalidOperands", "UndefinedResult", "div", "div_bounds", "lstm", "lstm_bounds"]
