"""Mod and Pow."""

import numpy as np

from onnxfuzz.kernels import division, integers
from onnxfuzz.kernels.arithmetic import accumulator, corners, divide, magnitude, mul, rounded, sub
from onnxfuzz.kernels.bounds import Bounds, any_zero, select
from onnxfuzz.kernels.dtypes import FLOAT32, FLOAT64, FORMATS, Array, DType
from onnxfuzz.kernels.errors import require
from onnxfuzz.kernels.operands import broadcast, check_operands, uncertain
from onnxfuzz.kernels.readings import chosen

_EXACT_IN_FLOAT32 = 2.0**24


def mod(a: Bounds, b: Bounds, *, fmod: int = 0, opset: int) -> Bounds:
    """The remainder has the divisor's sign, or with `fmod` the dividend's."""
    check_operands(a, b)
    require(fmod in (0, 1), f"fmod must be 0 or 1, not {fmod}")
    remainder, whole = (np.fmod, np.trunc) if fmod else (np.mod, np.floor)
    inexact = uncertain(a, b)
    if not a.is_float:
        undefined = division.may_be(b, 0) | division.may_overflow(a, b) | inexact
        values = remainder(a.lo, np.where(undefined, a.dtype.type(1), b.lo))
        return Bounds(values, values, a.dtype).undefined_where(undefined)
    require(fmod or opset >= 28, "floats need fmod=1 before opset 28")
    values = remainder(a.lo, b.lo)
    # Only the sign correction, which adds the divisor, can round.
    result = any_zero(Bounds(values, values, a.dtype)) if fmod else rounded(values, values, "round", a, b)
    if opset >= 28 and chosen("mod-by-formula"):
        # Earlier opsets demand C's exact fmod. The result must still be a remainder with the stated sign.
        stepwise = _by_formula(a, b, whole)
        is_remainder = (np.abs(stepwise) < np.abs(b.lo)) & (stepwise * np.sign((a if fmod else b).lo) >= 0)
        result = select(is_remainder, rounded(stepwise, stepwise, "round", a, b), result)
    if not np.count_nonzero(inexact):
        return result
    spelled = sub(a, mul(divide(a, b).moved(whole), b))
    return select(inexact, spelled.undefined_where(~np.isfinite(magnitude(spelled))), result)


def _by_formula(a: Bounds, b: Bounds, whole: np.ufunc) -> Array:
    """A - whole(A / B) * B with each step rounded, and 16-bit floats computed in float32."""
    work = FLOAT64 if a.dtype == FLOAT64 else FLOAT32
    x: Array = a.lo.astype(work)
    y: Array = b.lo.astype(work)
    return np.asarray(x - whole(x / y) * y).astype(a.lo.dtype)


def power(x: Bounds, y: Bounds) -> Bounds:
    broadcast(x.shape, y.shape)
    return _float_power(x, y) if x.is_float else _integer_power(x, y)


def _float_power(x: Bounds, given: Bounds) -> Bounds:
    y = given.moved(lambda values: values.astype(x.lo.dtype))
    lo, hi = corners(np.power, x, y)
    whole = (y.lo == y.hi) & (y.lo == np.floor(y.lo))
    # The specification gives no special cases, and C's differ from those of a square root or of exp and log.
    unclear: Array = ~np.isfinite(magnitude(y)) | (np.isnan(x.lo) & (y.lo <= 0) & (y.hi >= 0))
    negative = np.signbit(x.lo)
    if np.count_nonzero(negative):
        # An exponent that is converted to the base's type may become whole, or lose its parity.
        changed = y.lo.astype(x.dtype).astype(y.lo.dtype) != y.lo
        changed |= np.abs(y.lo) > (np.inf if given.is_float else 1 / FORMATS[x.dtype].unit - 1)
        unclear = unclear | (negative & changed) | (np.isinf(x.lo) & negative & ~whole)
        if lo is not hi:
            across = negative & ~np.signbit(x.hi)
            lo = np.where(across, np.minimum(lo, 0), lo)
            unclear = unclear | (across & (y.lo < 0)) | (negative & ~whole & uncertain(y))
    if x.lo is not x.hi:
        unclear = unclear | x.undefined
    if given.lo is not given.hi:
        unclear = unclear | given.undefined
    # exp(y·log x) turns an error in the product into a relative one; repeated multiplication rounds y times.
    steps = np.minimum(magnitude(y), 64) / 8
    ends = [
        rounded(end, end, "pow", x, y, scale=_power_scale(end, steps, x.dtype))
        for end in (lo, hi)[lo is hi :]
    ]
    unclear = unclear | (np.isnan(lo) & uncertain(x, y))
    return Bounds(ends[0].lo, ends[-1].hi, x.dtype, ends[0].finite and ends[-1].finite).undefined_where(
        unclear
    )


def _power_scale(result: Array, steps: Array, dtype: DType) -> Array:
    size = np.abs(result)
    # The logarithm of a 16-bit float is held in float32.
    work = accumulator(dtype)
    share = 1 if work == dtype else FORMATS[work].unit / FORMATS[dtype].unit
    scale: Array = size * (1 + steps + share * np.abs(np.log(size + (size == 0))))
    return scale


def _integer_power(x: Bounds, y: Bounds) -> Bounds:
    """Exact for a whole exponent that is not negative. The specification says nothing of the others."""
    base, exponent = x.lo.astype(np.longdouble), y.lo.astype(np.longdouble)
    estimate = np.rint(np.power(base, exponent))
    unclear = ~((exponent >= 0) & (exponent == np.floor(exponent)) & np.isfinite(exponent)) | uncertain(x, y)
    if y.is_float:
        unclear = unclear | (np.abs(estimate) > _EXACT_IN_FLOAT32) | (exponent > _EXACT_IN_FLOAT32)
    unclear = unclear | integers.narrowed(estimate, estimate, x.dtype).undefined
    # Above an exponent of 64, only 0 and ±1 do not overflow, and for them just the exponent's parity counts.
    small = np.where(unclear, 0, np.where(exponent > 64, 64 + np.fmod(exponent, 2), exponent))
    values = np.power(x.lo, small.astype(x.dtype))
    return Bounds(values, values, x.dtype).undefined_where(unclear)
