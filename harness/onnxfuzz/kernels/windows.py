"""Conv and the pools, over one description of where their windows lie."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from onnxfuzz.kernels.arithmetic import Terms, divide, magnitude
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import INT64, LIMITS, Array
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.operands import flags, holdable
from onnxfuzz.kernels.readings import chosen
from onnxfuzz.kernels.reductions import greatest, summed
from onnxfuzz.kernels.shapes import reshaped

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
_PADDING, _OVERHANG = -1, -2
"""Positions outside the input: in the padding, or past it, where only `ceil_mode` reaches."""
_CACHED_POSITIONS = 256


class Axis(NamedTuple):
    """How windows lie along one spatial axis."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    windows: int


def layout(
    sizes: Sequence[int],
    kernel_shape: Sequence[int],
    *,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    opset: int,
    pool: bool,
) -> list[Axis]:
    rank = len(sizes)
    require(rank, "X must have a spatial axis")
    require(auto_pad in _AUTO_PADS, "unknown auto_pad")
    require(pads is None or auto_pad == "NOTSET", "pads and auto_pad exclude each other")
    strides, dilations = ((1,) * rank if given is None else given for given in (strides, dilations))
    pads = (0,) * 2 * rank if pads is None else pads
    require(len(pads) == 2 * rank and min(pads) >= 0, "each spatial axis needs two pads, none negative")
    for name, values in (("kernel_shape", kernel_shape), ("strides", strides), ("dilations", dilations)):
        require(len(values) == rank and min(values) > 0, f"{name} must be positive for each spatial axis")
    flags(ceil_mode=ceil_mode)
    axes = []
    for size, kernel, stride, dilation, before, after in zip(
        sizes, kernel_shape, strides, dilations, pads, pads[rank:], strict=False
    ):
        extent = (kernel - 1) * dilation + 1
        if auto_pad.startswith("SAME"):
            windows = -(-size // stride)
            needed = (windows - 1) * stride + extent - size
            if needed < 0 and not (pool and chosen("same-pads-negative")):
                needed = 0
            before = _half(needed + (auto_pad == "SAME_LOWER"))
            after = needed - before
        else:
            windows = _count(size + before, after, extent, stride, ceil_mode, opset)
            if auto_pad == "VALID" and ceil_mode and (size - extent) % stride:
                raise CannotJudge("the text and ONNX's shape inference differ on VALID with ceil_mode")
        if not size or max(stride, extent, before, after) >= 2**31:
            raise CannotJudge("a spatial axis is empty, or an attribute too large")
        axes.append(Axis(size, kernel, stride, dilation, before, after, windows))
    return axes


def _half(amount: int) -> int:
    return amount // 2 if amount > 0 else -(-amount // 2)


def _count(filled: int, after: int, extent: int, stride: int, ceil_mode: int, opset: int) -> int:
    """The number of windows on `filled` elements (the input and the padding before it) and `after` more."""
    room = filled + after - extent
    require(room >= -stride, "the kernel is larger than the padded input")
    if room < 0:
        raise CannotJudge("no whole window fits")
    windows = (-(-room // stride) if ceil_mode else room // stride) + 1
    if ceil_mode and (windows - 1) * stride >= filled:
        if opset < 22 or (windows - 2) * stride >= filled:
            raise CannotJudge("it is open whether a window that starts in the padding counts")
        return windows - 1
    return windows


def _positions(axes: Sequence[Axis]) -> Array:
    """Per element of the kernel and per window, the flat position in a channel of the input."""
    small = prod([axis.kernel * axis.windows for axis in axes]) <= _CACHED_POSITIONS
    return (_tabulate if small else _tabulate.__wrapped__)(tuple(axes))


@lru_cache(maxsize=1024)
def _tabulate(axes: tuple[Axis, ...]) -> Array:
    table = np.zeros((1, 1), INT64)
    for size, kernel, stride, dilation, before, after, windows in axes:
        at = (np.arange(kernel) * dilation - before)[:, None] + np.arange(windows) * stride
        at = np.where(at >= size + after, _OVERHANG, np.where((at < 0) | (at >= size), _PADDING, at))
        outer, inner = table[:, None, :, None], at[None, :, None, :]
        outside = np.minimum(outer, inner)
        table = np.where(outside < 0, outside, outer * size + inner).reshape(len(table) * kernel, -1)
    return table


def _windows(x: Bounds, axes: list[Axis], fill: float) -> tuple[Bounds, Array]:
    """The input as (batch, channel, element of the kernel, window), with its table of positions."""
    holdable([*x.shape[:2], *(axis.kernel * axis.windows for axis in axes)])
    positions, flat = _positions(axes), (*x.shape[:2], prod(x.shape[2:]))
    outside = np.full((*x.shape[:2], 2), fill, x.lo.dtype)
    taken = x.moved(lambda values: np.concatenate((values.reshape(flat), outside), 2).take(positions, 2))
    taken.finite = x.finite and fill == 0
    return taken, positions


def _spatial(y: Bounds, leading: tuple[int, ...], axes: list[Axis]) -> Bounds:
    return reshaped(y, (*leading, *(axis.windows for axis in axes)))


def conv(
    X: Bounds,
    W: Bounds,
    B: Bounds | None = None,
    *,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    opset: int,
    **placement: Any,
) -> Bounds:
    require(X.ndim == W.ndim >= 3, "X and W must have one rank, of 3 or more")
    (batch, channels), (maps, depth) = X.shape[:2], W.shape[:2]
    require(group > 0 and channels == depth * group and maps % group == 0, "the channels do not match group")
    require(kernel_shape is None or tuple(kernel_shape) == W.shape[2:], "kernel_shape differs from that of W")
    require(B is None or B.shape == (maps,), "B must have one value per output channel")
    axes = layout(X.shape[2:], W.shape[2:], opset=opset, pool=False, **placement)
    affordable((batch, max(maps, group), *(axis.windows for axis in axes)))
    taken, positions = _windows(X, axes, 0)
    length, windows = depth * len(positions), positions.shape[1]
    weights = reshaped(W, (group, maps // group, length))
    terms = Terms.of(weights).times(Terms.of(reshaped(taken, (batch, group, length, windows))))
    if B is not None:
        terms = terms.plus(Terms.of(reshaped(B, (group, maps // group, 1))))
    y = terms.total()
    if not y.finite:
        # Padding may be multiplied by an infinite weight, or skipped.
        y = y.undefined_where(~np.isfinite(magnitude(weights).sum(2, keepdims=True)))
    return _spatial(y, (batch, maps), axes)


def average_pool(
    X: Bounds, *, kernel_shape: Sequence[int], count_include_pad: int = 0, opset: int, **placement: Any
) -> Bounds:
    flags(count_include_pad=count_include_pad)
    axes = _pool_layout(X, kernel_shape, opset, placement)
    taken, positions = _windows(X, axes, 0)
    least = _PADDING if count_include_pad else 0
    if count_include_pad and positions.min() == _OVERHANG and chosen("overhang-counts"):
        least = _OVERHANG
    counts = (positions >= least).sum(0).astype(X.lo.dtype)
    y = divide(summed(taken, (2,)).total(), Bounds(counts, counts, X.dtype))
    return _spatial(y.undefined_where(counts == 0), X.shape[:2], axes)


def max_pool(
    X: Bounds,
    *,
    kernel_shape: Sequence[int],
    storage_order: int = 0,
    opset: int,
    outputs: int,
    **placement: Any,
) -> list[Bounds]:
    flags(storage_order=storage_order)
    axes = _pool_layout(X, kernel_shape, opset, placement)
    taken, positions = _windows(X, axes, -np.inf if X.is_float else LIMITS[X.dtype][0])
    y = greatest(taken, (2,)).undefined_where(positions.max(0) < 0)
    results = [y, _indices(X, taken, positions, y, storage_order)] if outputs > 1 else [y]
    return [_spatial(result, X.shape[:2], axes) for result in results]


def _pool_layout(X: Bounds, kernel_shape: Sequence[int], opset: int, placement: dict[str, Any]) -> list[Axis]:
    axes = layout(X.shape[2:], kernel_shape, opset=opset, pool=True, **placement)
    if any((axis.windows - 1) * axis.stride >= axis.before + axis.size for axis in axes):
        raise CannotJudge("it is open whether a window that starts in the padding counts")
    return axes


def _indices(X: Bounds, taken: Bounds, positions: Array, y: Bounds, storage_order: int) -> Bounds:
    """From the first to the last element that may be the largest: no rule breaks a tie."""
    size = prod(X.shape[2:])
    candidates = (taken.hi >= y.lo) & (positions >= 0)
    if storage_order:
        positions = np.arange(size).reshape(X.shape[:1:-1]).T.ravel()[np.maximum(positions, 0)]
    channels = np.arange(prod(X.shape[:2])).reshape(*X.shape[:2], 1, 1) * size
    first = np.where(candidates, positions, size).min(2, keepdims=True)
    last = np.where(candidates, positions, -1).max(2, keepdims=True)
    unclear = (last < 0) | y.undefined if X.is_float else last < 0
    return Bounds(first + channels, last + channels, INT64).undefined_where(unclear)
