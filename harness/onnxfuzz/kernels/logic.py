"""Boolean and bitwise operators, and the comparisons that follow from Less and Equal."""

from collections.abc import Callable

import numpy as np

from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import BOOL, Array
from onnxfuzz.kernels.elementwise import equal, less
from onnxfuzz.kernels.errors import require
from onnxfuzz.kernels.operands import broadcast, flags, uncertain


def invert(x: Bounds) -> Bounds:
    """Not and BitwiseNot, which both reverse the order of the values."""
    lo = ~x.hi
    return Bounds(lo, lo if x.lo is x.hi else ~x.lo, x.dtype)


def bitwise(operation: Callable[[Array, Array], Array], a: Bounds, b: Bounds) -> Bounds:
    broadcast(a.shape, b.shape)
    return Bounds.exactly(operation(a.lo, b.lo)).undefined_where(uncertain(a, b))


def bit_shift(x: Bounds, y: Bounds, *, direction: str, opset: int) -> Bounds:
    """Opset 28 defines a shift by a negative amount, or by the width or more: only the sign stays."""
    require(direction in ("LEFT", "RIGHT"), "direction must be LEFT or RIGHT")
    # NumPy's shifts give the same results for those amounts.
    result = bitwise(np.left_shift if direction == "LEFT" else np.right_shift, x, y)
    return result if opset >= 28 else result.undefined_where(y.hi >= 8 * x.dtype.itemsize)


def greater(a: Bounds, b: Bounds) -> Bounds:
    return less(b, a)


def less_or_equal(a: Bounds, b: Bounds) -> Bounds:
    below, same = less(a, b), equal(a, b)
    return Bounds(below.lo | same.lo, below.hi | same.hi, BOOL)


def greater_or_equal(a: Bounds, b: Bounds) -> Bounds:
    return less_or_equal(b, a)


def is_inf(x: Bounds, *, detect_negative: int = 1, detect_positive: int = 1) -> Bounds:
    flags(detect_negative=detect_negative, detect_positive=detect_positive)
    surely, possibly = (
        ((low == -np.inf) & bool(detect_negative)) | ((high == np.inf) & bool(detect_positive))
        for low, high in ((x.hi, x.lo), (x.lo, x.hi))
    )
    return Bounds(surely, surely if x.lo is x.hi else possibly, BOOL)


def is_nan(x: Bounds) -> Bounds:
    return Bounds.exactly(np.isnan(x.lo)).undefined_where(x.undefined)
