"""Integer arithmetic on bounds, exact to 64 bits.

Ranges are worked out in a float type that holds every value of the dtype. A result that fits is then exact,
and one that does not stays outside the dtype's limits however it is rounded.
"""

from collections.abc import Callable

import numpy as np

from onnxfuzz.kernels.arithmetic import Terms, corners, magnitude
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FLOAT32, FLOAT64, LIMITS, Array, DType
from onnxfuzz.kernels.errors import CannotJudge
from onnxfuzz.kernels.operands import uncertain

_EXTENDED = np.dtype(np.longdouble)


def widened(x: Bounds) -> Bounds:
    wide = _EXTENDED if x.dtype.itemsize == 8 else FLOAT64
    return x.moved(lambda values: values.astype(wide))


def narrowed(lo: Array, hi: Array, dtype: DType) -> Bounds:
    """A range of whole floats as integers; undefined where it may leave the dtype, or is NaN."""
    least, most = LIMITS[dtype]
    low = lo.astype(dtype)
    # Compare with `most + 1`, which is exact in every float type although `most` may not be.
    fits = (lo >= float(least)) & (hi < float(most + 1))
    return Bounds(low, low if lo is hi else hi.astype(dtype), dtype).undefined_where(~fits)


def as_floats(x: Bounds) -> Bounds:
    """Convert integers to floats for a real function, which an engine may compute in float32."""
    if x.dtype.kind not in "iu":
        raise CannotJudge(f"there is no arithmetic on {x.dtype}")
    wide = Bounds(x.lo.astype(FLOAT64), x.hi.astype(FLOAT64), FLOAT32)
    error = np.where(magnitude(wide) > 2**24, magnitude(wide) * 2.0**-23, 0)
    return Bounds(wide.lo - error, wide.hi + error, FLOAT32).undefined_where(x.undefined)


def through_floats(kernel: Callable[[Bounds], Bounds], x: Bounds) -> Bounds:
    """A real function of integers, where the specification does not say how its result is rounded."""
    y = kernel(as_floats(x))
    return narrowed(np.floor(y.lo), np.ceil(y.hi), x.dtype)


def combine(operation: Callable[[Array, Array], Array], a: Bounds, b: Bounds) -> Bounds:
    """A sum, difference or product. Signed overflow is undefined, and unsigned results wrap."""
    lo, hi = corners(operation, widened(a), widened(b))
    result = narrowed(lo, hi, a.dtype)
    if LIMITS[a.dtype][0] or not np.count_nonzero(result.undefined):
        return result
    return _wrapped(result, operation(a.lo, b.lo), uncertain(a, b))


def total(terms: Terms, wrapping: Callable[[], Array] | None = None) -> Bounds:
    """A sum of widened terms, undefined where a partial sum may overflow.

    `wrapping` gives the same sum in the dtype's own arithmetic, which is the result for an unsigned one.
    """
    middle, radius, dtype = terms.middle, terms.radius, terms.dtype
    least, most = LIMITS[dtype]
    if radius is not None:
        # Products of midpoints need two bits after the point.
        result = narrowed(np.ceil(middle - radius), np.floor(middle + radius), dtype)
        return result.undefined_where(terms.size > float(most // 4))
    overflows = terms.size >= float(most + 1)
    result = narrowed(middle, middle, dtype).undefined_where(overflows)
    if least or wrapping is None or not np.count_nonzero(overflows):
        return result
    return _wrapped(result, wrapping(), np.zeros((), bool))


def _wrapped(result: Bounds, values: Array, inexact: Array) -> Bounds:
    """An unsigned result that may have overflowed: its wrapped `values`, unless an operand is `inexact`."""
    if not np.count_nonzero(inexact):
        return Bounds(values, values, result.dtype)
    return Bounds(np.where(inexact, result.lo, values), np.where(inexact, result.hi, values), result.dtype)
