"""Operators that gather or scatter elements by their indices."""

from collections.abc import Sequence
from math import prod

import numpy as np

from onnxfuzz.kernels import norms, ranking, reductions
from onnxfuzz.kernels.bounds import Bounds, joined
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import BOOL, INT64, NAMES, Array
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.operands import axis_of, holdable, listed
from onnxfuzz.kernels.reductions import Axes


def _within(indices: Array, sizes: Array | int) -> Array:
    require(np.all((-sizes <= indices) & (indices < sizes)), "an index is out of range")
    return np.where(indices < 0, indices + sizes, indices)


def _along(x: Bounds, indices: Bounds, axis: int) -> Array:
    """The flat positions in `x` that indices along one axis stand for."""
    axis = axis_of(axis, x.ndim)
    require(indices.ndim == x.ndim, "data and indices must have one rank")
    fits = all(n <= x.shape[other] for other, n in enumerate(indices.shape) if other != axis)
    require(fits, "the indices are longer than the data on another axis")
    grid = list(np.indices(indices.shape, sparse=True))
    grid[axis] = _within(indices.known().astype(INT64), x.shape[axis])
    return np.asarray(np.arange(x.size).reshape(x.shape)[tuple(grid)])


def _tuples(x: Bounds, indices: Bounds, batch_dims: int = 0) -> Array:
    """The flat positions in `x` that the index tuples on the last axis of `indices` stand for."""
    require(0 <= batch_dims < min(x.ndim, indices.ndim), "data and indices need an axis past the batch")
    require(x.shape[:batch_dims] == indices.shape[:batch_dims], "the batch sizes differ")
    depth, places = indices.shape[-1], np.arange(x.size).reshape(x.shape)
    require(depth <= x.ndim - batch_dims, "an index tuple is longer than the rank")
    shape = (*indices.shape[:-1], *x.shape[batch_dims + depth :])
    holdable(shape)
    if not depth:
        return np.broadcast_to(places, shape)
    given = _within(indices.known().astype(INT64), np.array(x.shape[batch_dims : batch_dims + depth]))
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return np.asarray(places[(*batch, *np.moveaxis(given, -1, 0))])


def _floored_mean(x: Bounds, axes: Axes) -> Bounds:
    mean = reductions.mean(x, axes)
    if x.is_float or x.lo is not x.hi:
        return mean
    return Bounds(mean.lo, mean.lo, x.dtype).undefined_where(mean.undefined)


def _any_one(x: Bounds, axes: Axes) -> Bounds:
    """Combine a row of the old value and its updates when there is no reduction.

    Several updates are undefined.
    """
    if x.shape[1] > 2:
        doubt("several updates reach one element")
        return Bounds.anything((x.shape[0], 1), x.dtype)
    return x[:, 1:]


_REDUCTIONS: dict[str, tuple[int, reductions.Reduction]] = {
    "none": (0, _any_one),
    "add": (16, reductions.total),
    "mul": (16, norms.product),
    "max": (18, reductions.greatest),
    "min": (18, ranking.least),
    "mean": (29, _floored_mean),
}
"""Each reduction with the opset that introduced it."""


def _scattered(x: Bounds, places: Array, updates: Bounds, combine: reductions.Reduction) -> Bounds:
    """Replace each updated element by `combine` of a row that holds its old value and then its updates."""
    require(updates.shape == places.shape, "updates has the wrong shape")
    order = np.argsort(places, axis=None, kind="stable")
    targets, starts, counts = np.unique(places.ravel()[order], return_index=True, return_counts=True)
    old, new = x.moved(np.ravel), updates.moved(np.ravel)
    groups = [(counts == count, count) for count in np.unique(counts)]
    results = [
        combine(
            joined(np.hstack, [old[targets[own, None]], new[order[starts[own, None] + np.arange(count)]]]),
            (1,),
        )
        for own, count in groups
    ]

    def put(parts: list[Array]) -> Array:
        result = parts[0].flatten()
        for (own, _), values in zip(groups, parts[1:], strict=True):
            result[targets[own]] = values[:, 0]
        return result.reshape(x.shape)

    return joined(put, [x, *results])


def _reduction(name: str, x: Bounds, opset: int) -> reductions.Reduction:
    require(name in _REDUCTIONS and _REDUCTIONS[name][0] <= opset, f"unknown reduction {name!r}")
    if name != "none" and (x.dtype == BOOL or x.dtype not in NAMES):
        raise CannotJudge(f"the specification has no reduction of {NAMES[x.dtype]}")
    return _REDUCTIONS[name][1]


def gather_elements(x: Bounds, indices: Bounds, *, axis: int = 0) -> Bounds:
    places = _along(x, indices, axis)
    return x.moved(lambda v: v.ravel()[places])


def gather_nd(x: Bounds, indices: Bounds, *, batch_dims: int = 0) -> Bounds:
    require(indices.shape[-1:] != (0,), "the index tuples are empty")
    places = _tuples(x, indices, batch_dims)
    return x.moved(lambda v: v.ravel()[places])


def scatter_elements(
    x: Bounds, indices: Bounds, updates: Bounds, *, axis: int = 0, reduction: str = "none", opset: int
) -> Bounds:
    if opset < 11 and (indices.known() < 0).any():
        doubt("a negative index before opset 11")
    return _scattered(x, _along(x, indices, axis), updates, _reduction(reduction, x, opset))


def scatter_nd(x: Bounds, indices: Bounds, updates: Bounds, *, reduction: str = "none", opset: int) -> Bounds:
    if opset < 29 and indices.shape[-1:] == (0,):
        doubt("empty index tuples before opset 29")
    return _scattered(x, _tuples(x, indices), updates, _reduction(reduction, x, opset))


def tensor_scatter(
    cache: Bounds,
    update: Bounds,
    write_indices: Bounds | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Bounds:
    axis = axis_of(axis, cache.ndim)
    require(axis and mode in ("linear", "circular"), "axis must not be the batch's, and mode must be known")
    room, others = cache.shape[axis], {x.shape[:axis] + x.shape[axis + 1 :] for x in (cache, update)}
    require(update.ndim == cache.ndim and len(others) == 1, "update may differ only along the axis")
    require(update.shape[axis] <= room, "update is longer than the cache")
    first = [0] * cache.shape[0] if write_indices is None else listed(write_indices, "write_indices")
    require(
        len(first) == cache.shape[0] and min(first, default=0) >= 0, "each row needs an index, at least 0"
    )
    require(mode == "circular" or max(first, default=0) + update.shape[axis] <= room, "update does not fit")
    grid = list(np.indices(update.shape, sparse=True))
    grid[axis] = (np.array([n % max(room, 1) for n in first], INT64)[grid[0]] + grid[axis]) % max(room, 1)
    return _scattered(cache, np.arange(cache.size).reshape(cache.shape)[tuple(grid)], update, _any_one)


def col2im(
    x: Bounds,
    image_shape: Bounds,
    block_shape: Bounds,
    *,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Bounds:
    """Each element of the image is the sum of those elements of the blocks that lie on it."""
    image, block = listed(image_shape, "image_shape"), listed(block_shape, "block_shape")
    rank = len(image)
    gaps, steps = ([1] * rank if given is None else given for given in (dilations, strides))
    pads = [0] * 2 * rank if pads is None else pads
    require(x.ndim == 3 and rank, "the input must have rank 3, and the image an axis")
    require(len(block) == len(gaps) == len(steps) == rank == len(pads) / 2, "the lists differ in length")
    require(min(*block, *gaps, *steps) > 0 <= min(*image, *pads), "a size, a step or a pad is out of range")
    spans = [n + pads[i] + pads[rank + i] - gaps[i] * (block[i] - 1) - 1 for i, n in enumerate(image)]
    require(min(spans) >= 0, "a block is larger than the padded image")
    counts = [span // step + 1 for span, step in zip(spans, steps, strict=True)]
    require(
        x.shape[1] % prod(block) == 0 and x.shape[2] == prod(counts), "the input does not hold the blocks"
    )
    if rank < 2:
        doubt("an image of one axis")
    if x.dtype == BOOL or x.dtype not in NAMES:
        raise CannotJudge(f"the specification has no sum of {NAMES[x.dtype]}")
    planes = (x.shape[0], x.shape[1] // prod(block))
    holdable((*planes, *(n + pads[i] + pads[rank + i] for i, n in enumerate(image))))
    affordable((*planes, *block, *counts))
    grid = np.indices((prod(planes), *block, *counts), sparse=True)
    places, inside = grid[0], np.ones((), bool)
    for i, size in enumerate(image):
        at = grid[1 + i] * min(gaps[i], 1 << 40) + grid[1 + rank + i] * min(steps[i], 1 << 40) - pads[i]
        places, inside = places * size + at, inside & (at >= 0) & (at < size)
    kept = np.broadcast_to(inside, places.shape).ravel()
    zeros = Bounds.exactly(np.zeros((*planes, *image), x.dtype))
    return _scattered(zeros, places.ravel()[kept], x.moved(np.ravel)[kept], reductions.total)
