"""Operators that repeat, regroup or mask elements."""

from collections.abc import Sequence
from math import prod

import numpy as np

from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.casting import dtype_of
from onnxfuzz.kernels.dtypes import FLOAT32, INT64, NAMES, STRING, Array
from onnxfuzz.kernels.errors import affordable, require
from onnxfuzz.kernels.operands import axes_of, flags, holdable, listed, scalar
from onnxfuzz.kernels.slicing import pad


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
    return x.moved(lambda v: np.where(kept, v, np.array("" if x.dtype == STRING else 0, v.dtype)))


def eye_like(x: Bounds, *, dtype: int | None = None, k: int = 0) -> Bounds:
    result = x.dtype if dtype is None else dtype_of(dtype)
    require(x.ndim == 2 and result in NAMES, "the input must be a matrix, and dtype a plain numeric type")
    offsets = np.arange(x.shape[1]) - np.arange(x.shape[0])[:, None]
    return Bounds.exactly((offsets == k).astype(result))


def center_crop_pad(x: Bounds, shape: Bounds, *, axes: Sequence[int] | None = None) -> Bounds:
    """Crop or pad about the centre. If the difference is odd, the larger half is at the end."""
    named, sizes = range(x.ndim) if axes is None else axes_of(axes, x.ndim), listed(shape, "shape")
    require(len(sizes) == len(named) and min(sizes, default=0) >= 0, "shape needs a size for each axis")
    pads = np.zeros((2, x.ndim), INT64)
    for axis, wanted in zip(named, sizes, strict=True):
        affordable((wanted,))
        more = wanted - x.shape[axis]
        pads[:, axis] = int(more / 2), more - int(more / 2)
    return pad(x, Bounds.exactly(pads.ravel()), opset=18)
