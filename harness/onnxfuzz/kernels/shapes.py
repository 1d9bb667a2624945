"""Operators that give a tensor another shape, or tell it."""

from collections.abc import Sequence
from math import prod

import numpy as np

from onnxfuzz.kernels.bounds import Bounds, joined
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import INT64
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.operands import axes_of, axis_of, broadcast, flags, holdable, listed, present


def reshaped(x: Bounds, shape: Sequence[int]) -> Bounds:
    return x.moved(lambda values: values.reshape(shape))


def _viewed(x: Bounds, shape: Sequence[int]) -> Bounds:
    """Reshape a tensor. The new sizes need a limit only if it is empty, as they can then be vast."""
    holdable([1] * len(shape) if x.size else shape)
    return reshaped(x, shape)


def reshape(x: Bounds, shape: Bounds, *, allowzero: int = 0) -> Bounds:
    flags(allowzero=allowzero)
    sizes = listed(shape, "shape")
    require(
        min(sizes, default=0) >= -1 and sizes.count(-1) <= 1, "only one size may be negative, and only -1"
    )
    if not allowzero:
        require(0 not in sizes[x.ndim :], "a 0 in the shape copies a dimension that the input lacks")
        sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    if -1 in sizes:
        rest = -prod(sizes)
        require(rest, "the size for -1 cannot be inferred next to a size of 0")
        sizes[sizes.index(-1)] = x.size // rest
    require(prod(sizes) == x.size, "the shape must have as many elements as the input")
    return _viewed(x, sizes)


def squeeze(x: Bounds, axes: Bounds | None = None) -> Bounds:
    if axes is None:
        return x.moved(np.squeeze)
    dropped = axes_of(listed(axes, "axes"), x.ndim)
    if not dropped and 1 in x.shape:
        raise CannotJudge("empty axes may mean none, or all of size 1")
    require(all(x.shape[axis] == 1 for axis in dropped), "only an axis of size 1 can be squeezed")
    return reshaped(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


def unsqueeze(x: Bounds, axes: Bounds) -> Bounds:
    if not axes.ndim:
        doubt("a scalar where a list of axes is due")
        axes = axes.moved(np.ravel)
    rank, sizes = x.ndim + axes.size, list(x.shape)
    added = {axis_of(axis, rank) for axis in listed(axes, "axes")}
    require(len(added) == axes.size, "an axis is repeated")
    for axis in sorted(added):
        sizes.insert(axis, 1)
    return _viewed(x, sizes)


def expand(x: Bounds, shape: Bounds) -> Bounds:
    sizes = listed(shape, "shape")
    require(min(sizes, default=0) >= 0, "a size must not be negative")
    holdable(sizes)
    target = broadcast(x.shape, tuple(sizes))
    return x.moved(lambda values: np.full(target, values, values.dtype))


def transpose(x: Bounds, *, perm: Sequence[int] | None = None) -> Bounds:
    require(perm is None or sorted(perm) == list(range(x.ndim)), "perm must hold each axis once")
    return x.moved(lambda values: values.transpose(perm))


def concat(*operands: Bounds | None, axis: int) -> Bounds:
    parts = present(operands)
    axis = axis_of(axis, parts[0].ndim)
    others = {(part.ndim, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}
    require(len(others) == 1, "the inputs may differ only in the size of the axis")
    affordable((sum(part.size for part in parts),))
    return joined(lambda arrays: np.concatenate(arrays, axis), parts)


def shape_of(x: Bounds, *, start: int = 0, end: int | None = None) -> Bounds:
    return Bounds.exactly(np.array(x.shape[start:end], INT64))
