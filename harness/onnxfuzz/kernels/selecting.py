"""Operators that pick or mark elements by their values. Most give a shape that depends on the data."""

import numpy as np

from onnxfuzz.kernels import ranking
from onnxfuzz.kernels.bounds import Bounds, either, select
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import INT64, STRING, Array
from onnxfuzz.kernels.errors import CannotJudge, Uncertain, affordable, require
from onnxfuzz.kernels.operands import axis_of, holdable, listed


def compress(x: Bounds, condition: Bounds, *, axis: int | None = None) -> Bounds:
    require(x.ndim, "the input must have rank 1 or more")
    x, axis = (x.moved(np.ravel), 0) if axis is None else (x, axis_of(axis, x.ndim))
    kept = np.flatnonzero(listed(condition, "condition"))
    require((kept < x.shape[axis]).all(), "the condition selects past the end of the axis")
    if condition.size > x.shape[axis]:
        doubt("a condition longer than its axis")
    return x.moved(lambda values: values.take(kept, axis))


def non_zero(x: Bounds) -> Bounds:
    if x.dtype == STRING:
        raise CannotJudge("the specification does not say which string is zero")
    zero = (x.lo == 0) & (x.hi == 0)
    if not np.array_equal(zero, (x.lo <= 0) & (x.hi >= 0)):
        raise Uncertain("an element may or may not be zero")
    affordable((x.ndim, int(np.count_nonzero(~zero))))
    return Bounds.exactly(np.argwhere(~zero).T.astype(INT64))


def unique(x: Bounds, *, axis: int | None = None, sorted: int = 1) -> list[Bounds]:
    require(sorted in (0, 1), "sorted must be 0 or 1")
    x, axis = (x.moved(np.ravel), 0) if axis is None else (x, axis_of(axis, x.ndim))
    values = np.moveaxis(x.known(), axis, 0)
    if x.is_float and np.isnan(values).any():
        raise CannotJudge("the specification does not say whether NaN repeats, or where it is sorted")
    if len(values) and not values.size:
        raise CannotJudge("the slices along the axis are empty")
    # Ranks stand for the values, since NumPy cannot sort rows of every dtype.
    ranks = np.unique(values, return_inverse=True)[1].reshape(len(values), -1 if values.size else 1)
    _, first, inverse, counts = np.unique(ranks, True, True, True, axis=0)
    order = np.arange(len(first)) if sorted else np.argsort(first)
    numbers = (first[order], np.argsort(order)[inverse.ravel()], counts[order])
    return [
        x.moved(lambda v: v.take(first[order], axis)),
        *(Bounds.exactly(n.astype(INT64)) for n in numbers),
    ]


def _marked(surely: Array, possibly: Array, off: Bounds, on: Bounds) -> Bounds:
    result = select(surely, on, off)
    return result if np.array_equal(surely, possibly) else select(possibly & ~surely, either(on, off), result)


def one_hot(indices: Bounds, depth: Bounds, values: Bounds, *, axis: int = -1, opset: int) -> Bounds:
    require(depth.shape in ((), (1,)) and values.shape == (2,), "depth needs one element, and values two")
    axis, given = axis_of(axis, indices.ndim + 1), float(depth.known().item())
    require(-1 < given < 2.0**63, "depth is out of range")
    if given < 1:
        doubt("a depth of 0")
    if not indices.ndim:
        doubt("indices of rank 0, which ONNX's inference refuses")
    if opset < 11 and (indices.lo < 0).any():
        raise CannotJudge("an index may be negative, which is legal only from opset 11")
    count = int(given)
    holdable((*indices.shape, count))
    lo, hi = (np.trunc(np.asarray(end, np.float64))[..., None] for end in (indices.lo, indices.hi))
    # A number that int64 cannot hold may be cast to any index.
    wild = ~(np.maximum(-lo, hi) < 2.0**63) & (indices.is_float or indices.dtype.kind == "u")
    spellings = [np.arange(count), *([np.arange(count) - count] if opset >= 11 else [])]
    possibly = wild | np.logical_or.reduce([(lo <= index) & (index <= hi) for index in spellings])
    result = _marked(possibly & (lo == hi) & ~wild, possibly, values[0, ...], values[1, ...])
    return result.moved(lambda v: np.moveaxis(v, -1, axis))


def hardmax(x: Bounds, *, axis: int = -1) -> Bounds:
    axis = axis_of(axis, x.ndim)
    if not x.size:
        return x
    first = ranking.arg_max(x, axis=axis)
    positions = np.indices(x.shape, sparse=True)[axis]
    possibly = (first.lo <= positions) & (positions <= first.hi) & ~(x.hi < x.lo.max(axis, keepdims=True))
    unclear = (np.isnan(x.lo) | x.undefined).any(axis, keepdims=True)
    off, on = Bounds.scalar(0, x.dtype), Bounds.scalar(1, x.dtype)
    return _marked(possibly & (first.lo == first.hi) & ~unclear, possibly | unclear, off, on)
