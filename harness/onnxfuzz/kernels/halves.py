"""For fused operators on 16-bit floats, which compute in float32 and may store an intermediate in 16 bits."""

from functools import reduce

import numpy as np

from onnxfuzz.kernels.arithmetic import Terms, accumulator, magnitude, repeats
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FORMATS, Array, DType

_MANY = 256
"""`repeats` does not examine a tensor with fewer values than this."""


def nearest(x: Bounds, dtype: DType) -> Bounds:
    """The values after they were stored in `dtype` and loaded again."""
    stored = x.moved(lambda values: values.astype(dtype).astype(values.dtype))
    return Bounds(stored.lo, stored.hi, x.dtype)


def storage_unit(dtype: DType) -> float:
    """The relative error of storing a result in `dtype`, or 0 if it was computed in that type."""
    return 0.0 if accumulator(dtype) == dtype else float(FORMATS[dtype].unit)


def storage_error(a: Bounds, b: Bounds, dtype: DType) -> Array:
    """How far the matrix product of `a` and `b` moves if both are first stored in `dtype`.

    The roundings are independent, so they add up as squares. The factor of 4 covers the worst case of four
    terms, and more than six standard deviations of any longer sum.
    """
    rows, columns = magnitude(a), magnitude(b)
    underflow = rows.sum(-1, keepdims=True) + columns.sum(-2, keepdims=True)
    scatter = np.sqrt(np.square(rows) @ np.square(columns))
    error: Array = 4 * FORMATS[dtype].unit * scatter + underflow * FORMATS[dtype].smallest
    return error


def stored_terms_error(a: Bounds, b: Bounds, dtype: DType) -> Array:
    """How far the matrix product of `a` and `b` moves if each term is rounded to `dtype` once.

    Equal values are rounded in the same direction, so a `b` that repeats itself gets the worst case.
    """
    rows, columns = magnitude(a), magnitude(b)
    fmt = FORMATS[dtype]
    worst: Array = fmt.unit * (rows @ columns) + fmt.smallest * np.maximum(rows, 1).sum(-1, keepdims=True)
    if columns.size < _MANY or repeats(columns, (-2,)):
        return worst
    likely = storage_error(a, b, dtype) + fmt.smallest * rows.shape[-1]
    return np.asarray(np.fmin(worst, likely))


def stored_sum(*operands: Bounds) -> Bounds:
    """The sum of 16-bit floats in any order, where each partial sum may be stored in their dtype."""
    terms, dtype = reduce(Terms.plus, map(Terms.of, operands)), operands[0].dtype
    error = terms.size * np.expm1((len(operands) - 1) * storage_unit(dtype))
    y = within(terms.accumulated(), error)
    return Bounds(y.lo, y.hi, dtype).undefined_where(terms.size + error >= FORMATS[dtype].largest)


def within(x: Bounds, error: Array) -> Bounds:
    """The bounds, wider by `error` on each side."""
    return Bounds(x.lo - error, x.hi + error, x.dtype).undefined_where(~np.isfinite(error) & ~np.isnan(x.lo))
