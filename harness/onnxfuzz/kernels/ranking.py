"""Further reductions, running sums, and the operators that rank elements."""

from functools import partial

import numpy as np

from onnxfuzz.kernels import integers, reductions
from onnxfuzz.kernels.arithmetic import neg, repeats
from onnxfuzz.kernels.bounds import Bounds, any_zero
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import INT64, Array
from onnxfuzz.kernels.errors import CannotJudge, require
from onnxfuzz.kernels.logic import invert
from onnxfuzz.kernels.operands import axis_of, flags, listed, scalar
from onnxfuzz.kernels.reductions import Axes


def _mirrored(x: Bounds) -> Bounds:
    """Reverse the order of the values exactly. Doing it twice gives them back."""
    return neg(x) if x.is_float else invert(x)


def least(x: Bounds, axes: Axes) -> Bounds:
    return _mirrored(reductions.greatest(_mirrored(x), axes))


def global_max_pool(x: Bounds) -> Bounds:
    require(x.ndim >= 3, "X must have a spatial axis")
    if 0 in x.shape[2:]:
        raise CannotJudge("a window is empty")
    return reductions.greatest(x, tuple(range(2, x.ndim)))


def arg_max(x: Bounds, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Bounds:
    """Where the order is not certain, the bounds run from the first possible index to the last."""
    flags(keepdims=keepdims, select_last_index=select_last_index)
    axis = axis_of(axis, x.ndim)
    if not x.shape[axis]:
        raise CannotJudge("there is no element to choose")
    possible = ~(x.hi < x.lo.max(axis, keepdims=True))
    first = possible.argmax(axis, keepdims=True).astype(INT64)
    last = x.shape[axis] - 1 - np.flip(possible, axis).argmax(axis, keepdims=True).astype(INT64)
    sure = (x.lo == x.hi).all(axis, keepdims=True)
    if select_last_index:
        first = np.where(sure, last, first)
    else:
        last = np.where(sure, first, last)
    result = Bounds(first, last, INT64)
    return result if keepdims else result.moved(lambda values: values.squeeze(axis))


def arg_min(x: Bounds, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Bounds:
    return arg_max(_mirrored(x), axis=axis, keepdims=keepdims, select_last_index=select_last_index)


def top_k(
    x: Bounds, k: Bounds, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Bounds, Bounds]:
    """The n-th value lies between the n-th of the lower ends and the n-th of the upper ends."""
    flags(largest=largest, sorted=sorted)
    axis, counts = axis_of(axis, x.ndim), listed(k, "K")
    require(len(counts) == 1 and 0 <= counts[0] <= x.shape[axis], "K must be one number, within the axis")
    if not counts[0]:
        doubt("K is 0")
    keys, first = _mirrored(x) if largest else x, np.arange(counts[0])
    values = keys.moved(lambda v: np.sort(v, axis).take(first, axis))
    order = Bounds.exactly(np.argsort(keys.lo, axis, kind="stable").take(first, axis).astype(INT64))
    unsure = (x.lo != x.hi).any(axis, keepdims=True)
    indices = Bounds(np.where(unsure, 0, order.lo), np.where(unsure, x.shape[axis] - 1, order.lo), INT64)
    if not sorted and values.size:
        values, indices = (_any_order(y, axis) for y in (values, indices))
    unordered = (x.undefined | (x.lo != x.lo)).any(axis, keepdims=True)
    values = _mirrored(values) if largest else values
    return (any_zero(values) if x.is_float else values).undefined_where(unordered), indices


def _any_order(x: Bounds, axis: int) -> Bounds:
    lo, hi = x.lo.min(axis, keepdims=True), x.hi.max(axis, keepdims=True)
    return Bounds(lo, hi, x.dtype).moved(lambda ends: np.broadcast_to(ends, x.shape))


def cum_sum(x: Bounds, axis: Bounds, *, exclusive: int = 0, reverse: int = 0) -> Bounds:
    flags(exclusive=exclusive, reverse=reverse)
    along = axis_of(int(scalar(axis, "axis").known()), x.ndim)

    each = reductions.terms_of(x)
    terms = each.changed(partial(running, np.add, along, exclusive, reverse), x.shape[along])
    if not x.is_float:
        return integers.total(terms)
    return terms._replace(repetitive=repeats(each.size, (along,))).total_of(x)


def running(operation: np.ufunc, axis: int, exclusive: int, reverse: int, values: Array) -> Array:
    """The running sums or products along the axis."""
    values = np.moveaxis(values, axis, 0)[:: -1 if reverse else 1]
    results = operation.accumulate(values, 0, values.dtype)
    if exclusive:
        results = np.concatenate([np.full_like(results[:1], operation.identity), results[:-1]])
    return np.moveaxis(results[:: -1 if reverse else 1], 0, axis)
