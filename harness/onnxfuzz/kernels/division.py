"""Div, as the ONNX specification defines it."""

import numpy as np

from onnxfuzz.kernels.arithmetic import divide
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import LIMITS, Array
from onnxfuzz.kernels.operands import check_operands

ZERO_DIVISOR = "zero divisor"
OVERFLOW = "MIN / -1"


def div(a: Bounds, b: Bounds) -> Bounds:
    """Floats follow IEEE 754. Integers truncate toward zero, exactly; x / 0 and MIN / -1 are undefined."""
    check_operands(a, b)
    if a.is_float:
        return divide(a, b)
    undefined = may_be(b, 0) | may_overflow(a, b)
    one = a.dtype.type(1)
    if a.lo is a.hi and b.lo is b.hi:
        clean = not np.count_nonzero(undefined)
        quotient = truncated(a.lo, b.lo if clean else np.where(undefined, one, b.lo))
        return Bounds(quotient, quotient, a.dtype).undefined_where(undefined)
    # Away from a zero divisor the quotient is monotonic in each operand.
    ends = [truncated(x, np.where(undefined, one, y)) for x in (a.lo, a.hi) for y in (b.lo, b.hi)]
    return Bounds(np.minimum.reduce(ends), np.maximum.reduce(ends), a.dtype).undefined_where(undefined)


def truncated(a: Array, b: Array) -> Array:
    """Integer division toward zero. `fmod` keeps the dividend's sign, so what is left divides exactly."""
    return np.asarray((a - np.fmod(a, b)) // b)


def hazards(a: Bounds, b: Bounds) -> list[str]:
    """Why an integer division of these operands may be undefined."""
    if a.is_float:
        return []
    found = [ZERO_DIVISOR] if np.count_nonzero(may_be(b, 0)) else []
    return [*found, OVERFLOW] if np.count_nonzero(may_overflow(a, b)) else found


def may_be(x: Bounds, value: int) -> Array:
    mask: Array = x.lo == value if x.lo is x.hi else (x.lo <= value) & (value <= x.hi)
    return mask


def may_overflow(a: Bounds, b: Bounds) -> Array:
    lowest = LIMITS[a.dtype][0]
    mask: Array = (a.lo == lowest) & may_be(b, -1) if lowest else np.zeros((), bool)
    return mask
