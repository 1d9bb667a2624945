"""Rounding to the floats of 8 bits or fewer, as the tables of Cast have it."""

from collections.abc import Callable

import numpy as np

from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import E8M0, FLOAT8S, FLOAT32, FLOAT64, FORMATS, Array, DType
from onnxfuzz.kernels.errors import require

_E5M2 = FLOAT8S[2]
_WITHOUT_NEGATIVE_ZERO = (FLOAT8S[1], FLOAT8S[3])
_INFINITY_SATURATES = 24
"""Before this opset, the types without a negative zero turn an infinity into NaN, or so the table says."""
_ROUNDS_UP_FROM = {"up": np.nextafter(0.5, 1), "nearest": 0.75, "down": 1.0}
"""For each mode, the least mantissa, from 1/2 to 1, that rounds up to the next power of two."""


def to_small_float(x: Bounds, dtype: DType, saturate: int, opset: int, round_mode: str = "up") -> Bounds:
    """Round the floats `x` to a small float dtype. A runtime may round them to float32 first."""
    lo, hi = x.lo.astype(FLOAT64), x.hi.astype(FLOAT64)
    lo, hi = np.minimum(lo, lo.astype(FLOAT32)), np.maximum(hi, hi.astype(FLOAT32))
    rounding: Callable[[Array], Array]
    if dtype == E8M0:
        require(round_mode in _ROUNDS_UP_FROM, f"there is no round_mode {round_mode!r}")
        rounding = lambda values: _power_of_two(values, saturate, round_mode)  # noqa: E731
        # Without saturation, the table has only the mode "nearest".
        outside = (lo < FORMATS[E8M0].smallest) | (hi > FORMATS[E8M0].largest)
        unclear = (np.signbit(lo) & ~np.isnan(lo)) | (outside & (not saturate and round_mode != "nearest"))
    else:
        rounding = lambda values: _nearest(values, dtype, saturate or dtype not in FLOAT8S)  # noqa: E731
        unclear = np.isnan(lo) & (dtype not in FLOAT8S)
        if saturate and dtype in _WITHOUT_NEGATIVE_ZERO and opset < _INFINITY_SATURATES:
            unclear = np.isinf(lo) | np.isinf(hi)
    low, high = rounding(lo), rounding(hi)
    # An interval whose ends do not fit the dtype may still hold numbers that do.
    unclear = unclear | x.undefined | ((lo < hi) & (np.isnan(low) | np.isnan(high)))
    exact = np.array_equal(low, high, equal_nan=True) and np.array_equal(np.signbit(low), np.signbit(high))
    return Bounds(low, low if exact else high, dtype).undefined_where(unclear)


def _nearest(values: Array, dtype: DType, saturate: int) -> Array:
    """To the nearest, with ties to even."""
    fmt = FORMATS[dtype]
    gap = np.maximum(np.ldexp(fmt.unit, np.frexp(values)[1]), fmt.smallest)
    rounded = np.rint(values / gap) * gap
    beyond = fmt.largest if saturate else np.inf if dtype == _E5M2 else np.nan
    rounded = np.where(np.abs(rounded) > fmt.largest, np.copysign(beyond, rounded), rounded)
    return np.asarray(rounded + 0.0) if dtype in _WITHOUT_NEGATIVE_ZERO else rounded


def _power_of_two(values: Array, saturate: int, round_mode: str) -> Array:
    fmt = FORMATS[E8M0]
    inside = np.clip(values, fmt.smallest, fmt.largest)
    fraction, exponent = np.frexp(inside)
    power = np.ldexp(np.where(fraction >= _ROUNDS_UP_FROM[round_mode], 1.0, 0.5), exponent)
    return np.where(np.isnan(values) | ((inside != values) & (not saturate)), np.nan, power)
