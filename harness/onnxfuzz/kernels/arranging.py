"""Operators that repeat, regroup, mask or scatter elements."""

from functools import reduce
from math import prod

import numpy as np

from onnxfuzz.kernels import elementwise, ranking, reductions
from onnxfuzz.kernels.bounds import Bounds, joined
from onnxfuzz.kernels.dtypes import BOOL, FLOAT32, INT64, Array
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.operands import axis_of, flags, holdable, listed, scalar


def flatten(x: Bounds, *, axis: int = 1) -> Bounds:
    require(-x.ndim <= axis <= x.ndim, f"axis {axis} is out of range for rank {x.ndim}")
    return x.moved(lambda v: v.reshape(prod(x.shape[:axis]), prod(x.shape[axis:])))


def size(x: Bounds) -> Bounds:
    return Bounds.exactly(np.array(x.size, INT64))


def tile(x: Bounds, repeats: Bounds) -> Bounds:
    counts = listed(repeats, "repeats")
    require(len(counts) == x.ndim and min(counts, default=0) >= 0, "repeats needs a count for each axis")
    affordable([*x.shape, *counts])
    return x.moved(lambda v: np.tile(v, counts))


def constant_of_shape(shape: Bounds, *, value: Array | None = None) -> Bounds:
    sizes, fill = listed(shape, "the shape"), np.zeros(1, FLOAT32) if value is None else value
    require(min(sizes, default=0) >= 0, "a size is negative")
    require(fill.size == 1, "value must have one element")
    holdable(sizes)
    return Bounds.exactly(np.full(sizes, fill.reshape(()), fill.dtype))


def depth_to_space(x: Bounds, *, blocksize: int, mode: str = "DCR") -> Bounds:
    require(x.ndim == 4 and blocksize > 0, "the input must have rank 4, and blocksize must be positive")
    require(mode in ("DCR", "CRD"), f"unknown mode {mode!r}")
    (n, c, h, w), b = x.shape, blocksize
    require(c % (b * b) == 0, "the channels must be a multiple of the square of blocksize")
    c //= b * b
    split, order = ((b, b, c), (0, 3, 4, 1, 5, 2)) if mode == "DCR" else ((c, b, b), (0, 1, 4, 2, 5, 3))
    return x.moved(lambda v: v.reshape(n, *split, h, w).transpose(order).reshape(n, c, h * b, w * b))


def space_to_depth(x: Bounds, *, blocksize: int, mode: str = "DCR") -> Bounds:
    require(x.ndim == 4 and blocksize > 0, "the input must have rank 4, and blocksize must be positive")
    require(mode in ("DCR", "CRD"), f"unknown mode {mode!r}")
    (n, c, h, w), b = x.shape, blocksize
    require(h % b == w % b == 0, "height and width must be multiples of blocksize")
    h, w, order = h // b, w // b, (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return x.moved(lambda v: v.reshape(n, c, h, b, w, b).transpose(order).reshape(n, c * b * b, h, w))


def trilu(x: Bounds, k: Bounds | None = None, *, upper: int = 1) -> Bounds:
    require(x.ndim >= 2, "the input must have rank 2 or more")
    flags(upper=upper)
    diagonal = 0 if k is None else int(scalar(k, "k").known())
    offsets = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
    kept = offsets >= diagonal if upper else offsets <= diagonal
    return x.moved(lambda v: np.where(kept, v, np.zeros((), v.dtype)))


def _within(indices: Array, sizes: Array | int) -> Array:
    require(np.all((-sizes <= indices) & (indices < sizes)), "an index is out of range")
    return np.where(indices < 0, indices + sizes, indices)


def _along(x: Bounds, indices: Bounds, axis: int) -> Array:
    """The flat positions in `x` that indices along one axis stand for."""
    axis = axis_of(axis, x.ndim)
    require(indices.ndim == x.ndim, "data and indices must have one rank")
    if any(n > x.shape[other] for other, n in enumerate(indices.shape) if other != axis):
        raise CannotJudge("the indices are longer than the data on another axis")
    grid = list(np.indices(indices.shape))
    grid[axis] = _within(indices.known().astype(INT64), x.shape[axis])
    return np.asarray(np.arange(x.size).reshape(x.shape)[tuple(grid)])


def _tuples(x: Bounds, indices: Bounds, batch_dims: int = 0) -> Array:
    """The flat positions in `x` that the index tuples on the last axis of `indices` stand for."""
    require(0 <= batch_dims < min(x.ndim, indices.ndim), "data and indices need an axis past the batch")
    require(x.shape[:batch_dims] == indices.shape[:batch_dims], "the batch sizes differ")
    depth = indices.shape[-1]
    require(depth <= x.ndim - batch_dims, "an index tuple is longer than the rank")
    if not depth:
        raise CannotJudge("the index tuples are empty")
    affordable([*indices.shape[:-1], *x.shape[batch_dims + depth :]])
    given = _within(indices.known(), np.array(x.shape[batch_dims : batch_dims + depth]))
    batch = np.indices(indices.shape[:-1])[:batch_dims]
    return np.asarray(np.arange(x.size).reshape(x.shape)[(*batch, *np.moveaxis(given, -1, 0))])


def _product(x: Bounds, axes: reductions.Axes) -> Bounds:
    return reduce(elementwise.mul, [x[[index]] for index in range(x.size)])


_COMBINE: dict[str, reductions.Reduction] = {
    "add": reductions.total,
    "mul": _product,
    "max": reductions.greatest,
    "min": ranking.least,
    "mean": reductions.mean,
}
_SINCE = {"none": 0, "add": 16, "mul": 16, "max": 18, "min": 18, "mean": 29}
_MAX_TARGETS = 4096


def _scattered(x: Bounds, places: Array, updates: Bounds, reduction: str, opset: int) -> Bounds:
    require(updates.shape == places.shape, "updates has the wrong shape")
    require(_SINCE.get(reduction, opset + 1) <= opset, f"unknown reduction {reduction!r}")
    targets = np.unique(places)
    if not targets.size:
        return x
    if reduction != "none":
        if x.dtype == BOOL or targets.size > _MAX_TARGETS:
            raise CannotJudge("no kernel handles a reduction of booleans, or into so many elements")
        flat = x.moved(np.ravel)
        groups = [joined(np.concatenate, [flat[[at]], updates[places == at]]) for at in targets]
        places, updates = targets, joined(np.hstack, [_COMBINE[reduction](group, (0,)) for group in groups])
    elif targets.size != places.size:
        raise CannotJudge("several updates reach one element")

    def put(parts: list[Array]) -> Array:
        result = parts[0].flatten()
        result[places] = parts[1]
        return result.reshape(x.shape)

    return joined(put, [x, updates])


def gather_elements(x: Bounds, indices: Bounds, *, axis: int = 0) -> Bounds:
    places = _along(x, indices, axis)
    return x.moved(lambda v: v.ravel()[places])


def gather_nd(x: Bounds, indices: Bounds, *, batch_dims: int = 0) -> Bounds:
    places = _tuples(x, indices, batch_dims)
    return x.moved(lambda v: v.ravel()[places])


def scatter_elements(
    x: Bounds, indices: Bounds, updates: Bounds, *, axis: int = 0, reduction: str = "none", opset: int
) -> Bounds:
    return _scattered(x, _along(x, indices, axis), updates, reduction, opset)


def scatter_nd(x: Bounds, indices: Bounds, updates: Bounds, *, reduction: str = "none", opset: int) -> Bounds:
    return _scattered(x, _tuples(x, indices), updates, reduction, opset)
