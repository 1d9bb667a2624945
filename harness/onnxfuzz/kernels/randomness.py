"""Operators that draw random numbers. Their bounds are the range that a draw can lie in."""

from collections.abc import Sequence
from math import isfinite

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from onnxfuzz.kernels.arithmetic import rounded
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.casting import dtype_of
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import FORMATS, INT32, INT64, NAMES, Array, DType
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.operands import holdable

_DEVIATIONS = 10
"""A normal draw lies further than this from its mean once in 10^23 times."""


def _between(low: float, high: float, shape: Sequence[int], dtype: DType) -> Bounds:
    require(dtype in FORMATS and dtype in NAMES, "the result must be of a float type")
    require(min(shape, default=0) >= 0, "a size is negative")
    if not (low <= high and isfinite(low) and isfinite(high) and high - low < FORMATS[dtype].largest):
        raise CannotJudge("the distribution is too wide for the dtype")
    holdable(shape)
    lo, hi = (np.full(shape, end, FORMATS[dtype].wide) for end in (low, high))
    return rounded(lo, hi, "add", Bounds(lo, hi, dtype))


def uniform(
    *, shape: Sequence[int], dtype: int = 1, low: float = 0.0, high: float = 1.0, seed: float = 0.0
) -> Bounds:
    require(not low > high, "high is below low")
    if low == high:
        doubt("a range of one number")
    return _between(low, high, shape, dtype_of(dtype))


def normal(
    *, shape: Sequence[int], dtype: int = 1, mean: float = 0.0, scale: float = 1.0, seed: float = 0.0
) -> Bounds:
    require(scale >= 0, "a standard deviation cannot be negative")
    if not scale:
        doubt("a standard deviation of 0")
    return _between(mean - _DEVIATIONS * scale, mean + _DEVIATIONS * scale, shape, dtype_of(dtype))


def uniform_like(x: Bounds, *, dtype: int | None = None, **parameters: float) -> Bounds:
    return uniform(shape=x.shape, dtype=_code(x, dtype), **parameters)


def normal_like(x: Bounds, *, dtype: int | None = None, **parameters: float) -> Bounds:
    return normal(shape=x.shape, dtype=_code(x, dtype), **parameters)


def _code(x: Bounds, dtype: int | None) -> int:
    return np_dtype_to_tensor_dtype(x.dtype) if dtype is None else dtype


def bernoulli(p: Bounds, *, dtype: int | None = None, seed: float = 0.0) -> Bounds:
    """Bernoulli gives 1 with probability p, so the result is certain only where p is 0 or 1."""
    result = dtype_of(_code(p, dtype))
    require(result in NAMES, "the result must be of a plain numeric type")
    outside: Array = ~((p.lo >= 0) & (p.hi <= 1))
    if outside.any():
        doubt("a probability outside 0 to 1")
    lo, hi = (Bounds.exactly(np.asarray(end).astype(result)).lo for end in (p.lo >= 1, p.hi > 0))
    return Bounds(lo, hi, result).undefined_where(outside)


def multinomial(logits: Bounds, *, dtype: int = 6, sample_size: int = 1, seed: float = 0.0) -> Bounds:
    """Bound each sample by the first and the last class whose probability is not 0."""
    result = dtype_of(dtype)
    require(
        logits.ndim == 2 and result in (INT32, INT64), "the input is a matrix, and the result int32 or int64"
    )
    require(logits.shape[1] and sample_size >= 0, "there must be a class, and no negative sample_size")
    possible = logits.hi > -np.inf
    if not (possible.any(1).all() and (logits.hi < np.inf).all()):
        raise CannotJudge("a row is no distribution")
    if not (sample_size and logits.size):
        doubt("no sample to draw")
    shape = (logits.shape[0], sample_size)
    affordable(shape)
    first, last = possible.argmax(1), logits.shape[1] - 1 - possible[:, ::-1].argmax(1)
    return Bounds(np.full(shape, first[:, None], result), np.full(shape, last[:, None], result), result)
