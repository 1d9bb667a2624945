"""TFLite's DIV. It has no written specification, so quantised division is defined by real arithmetic."""

import math
from typing import Any

import numpy as np

from onnxfuzz.case.tflite_ops import FUSED_LIMITS
from onnxfuzz.kernels import division
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FLOAT32, FORMATS, INT8, INT16, INT32, LIMITS, UINT8
from onnxfuzz.kernels.errors import CannotJudge, require
from onnxfuzz.kernels.operands import check_operands

QUANTISED = (INT8, UINT8, INT16)
DTYPES = (FLOAT32, INT32, *QUANTISED)

STEPS = 0.75
"""How far a quantised result may lie from the real one. Fixed-point rescaling rounds twice: to half a step or
finer, which is off by at most a quarter, and then to the step."""
_RELATIVE = 2.0**-21
"""The ratio of the three scales may be computed in float32."""

_FLOAT = FORMATS[FLOAT32]


def div(
    a: Bounds,
    b: Bounds,
    *,
    activation: str = "NONE",
    a_scale: float = 1.0,
    a_zero_point: int = 0,
    b_scale: float = 1.0,
    b_zero_point: int = 0,
    y_scale: float = 1.0,
    y_zero_point: int = 0,
) -> Bounds:
    """A raw value q of a narrow integer type stands for (q - zero_point) * scale."""
    check_operands(a, b)
    require(activation in FUSED_LIMITS, f"{activation!r} is not a fused activation of DIV")
    if a.dtype not in DTYPES:
        raise CannotJudge(f"the kernel does not cover {a.dtype}")
    low, high = FUSED_LIMITS[activation]
    if a.dtype == FLOAT32:
        return _floats(a, b, low, high)
    least, most = LIMITS[a.dtype]
    if a.dtype == INT32:
        quotient = division.div(a, b)
        limited = quotient.moved(lambda q: np.asarray(np.clip(q, int(max(low, least)), int(min(high, most)))))
        return limited.undefined_where(quotient.undefined)

    require(all(0 < s < math.inf for s in (a_scale, b_scale, y_scale)), "a scale must be positive and finite")
    points = (a_zero_point, b_zero_point, y_zero_point)
    require(all(least <= point <= most for point in points), f"a zero point must fit {a.dtype}")
    real = [
        (x.astype(np.float64) - a_zero_point) * a_scale / ((y.astype(np.float64) - b_zero_point) * b_scale)
        for x in _ends(a)
        for y in _ends(b)
    ]
    undefined = division.may_be(b, b_zero_point)
    lo, hi = (
        np.where(undefined, 0, np.clip(pick.reduce(real), low, high)) / y_scale
        for pick in (np.minimum, np.maximum)
    )
    lo, hi = np.ceil(lo - STEPS - np.abs(lo) * _RELATIVE), np.floor(hi + STEPS + np.abs(hi) * _RELATIVE)
    lo, hi = (np.asarray(np.clip(end + y_zero_point, least, most)).astype(a.dtype) for end in (lo, hi))
    return Bounds(lo, hi, a.dtype).undefined_where(undefined)


def hazards(a: Bounds, b: Bounds, b_zero_point: int) -> list[str]:
    """A quantised quotient saturates, so only its divisor can leave it undefined."""
    if a.dtype not in QUANTISED:
        return division.hazards(a, b)
    return [division.ZERO_DIVISOR] if np.count_nonzero(division.may_be(b, b_zero_point)) else []


def flushed(x: Bounds) -> Bounds:
    """The interpreter runs with subnormal numbers flushed to zero, where the processor can do that."""
    low = (x.lo > 0) & (x.lo < _FLOAT.smallest_normal)
    high = (x.hi < 0) & (x.hi > -_FLOAT.smallest_normal)
    if not np.count_nonzero(low | high):
        return x
    return Bounds(np.where(low, 0.0, x.lo), np.where(high, -0.0, x.hi), x.dtype, x.finite)


def _floats(a: Bounds, b: Bounds, low: float, high: float) -> Bounds:
    quotient = flushed(division.div(flushed(a), flushed(b)))
    lo, hi = np.clip(quotient.lo, low, high), np.clip(quotient.hi, low, high)
    # The built-in kernels stop at the largest finite number, and the delegate goes on to infinity.
    lo, hi = np.asarray(np.minimum(lo, _FLOAT.largest)), np.asarray(np.maximum(hi, -_FLOAT.largest))
    open_nan = np.isnan(lo) & (low > -math.inf)
    return Bounds(lo, hi, FLOAT32).undefined_where(quotient.undefined | open_nan)


def _ends(x: Bounds) -> tuple[Any, ...]:
    return (x.lo,) if x.lo is x.hi else (x.lo, x.hi)
