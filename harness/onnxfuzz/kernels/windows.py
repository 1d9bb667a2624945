"""Conv and the pools, over one description of where their windows lie."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from onnxfuzz.kernels.arithmetic import Terms
from onnxfuzz.kernels.bounds import Bounds, joined
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import INT64, LIMITS, Array
from onnxfuzz.kernels.errors import MOST_ELEMENTS, CannotJudge, TooLarge, affordable, extent, require
from onnxfuzz.kernels.gated import swish
from onnxfuzz.kernels.norms import norm
from onnxfuzz.kernels.operands import flags, holdable, tractable
from onnxfuzz.kernels.readings import chosen
from onnxfuzz.kernels.reductions import greatest, summed
from onnxfuzz.kernels.shapes import reshaped

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
_PADDING, _OVERHANG = -1, -2
"""Positions outside the input: in the padding, or past it, where only `ceil_mode` reaches."""
_CACHED_POSITIONS = 256
_ELEMENTS_AT_ONCE = 1 << 20
_COST_OF_A_COPY = 32
"""The cost of copying one element, in multiplications of a matrix product."""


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
    pool: bool,
) -> list[Axis]:
    strides, dilations, pads = spacing(len(sizes), kernel_shape, auto_pad, strides, dilations, pads)
    flags(ceil_mode=ceil_mode)
    axes = []
    for size, kernel, stride, dilation, before, after in zip(
        sizes, kernel_shape, strides, dilations, pads, pads[len(sizes) :], strict=False
    ):
        span = (kernel - 1) * dilation + 1
        if auto_pad.startswith("SAME"):
            windows = -(-size // stride)
            needed = (windows - 1) * stride + span - size
            lower = auto_pad == "SAME_LOWER"
            if pool and needed < 0 and (needed + lower) % 2 and chosen("same-pads-floored"):
                before = (needed + lower) // 2
            else:
                if needed < 0 and not (pool and chosen("same-pads-negative")):
                    needed = 0
                before = _half(needed + lower)
            after = needed - before
        else:
            windows = _count(size + before, after, span, stride, ceil_mode)
            if span > size + before + after:
                # The pools have a formula for their size, which covers this case. Conv has none.
                if not pool:
                    raise CannotJudge("no whole window fits")
                doubt("a window wider than its padded axis")
            if auto_pad == "VALID" and ceil_mode and (size - span) % stride and chosen("valid-rounds-down"):
                windows = _count(size, 0, span, stride, 0)
        if not size or max(stride, span, before, after) >= 2**31:
            raise CannotJudge("a spatial axis is empty, or an attribute too large")
        axes.append(Axis(size, kernel, stride, dilation, before, after, windows))
    return axes


def spacing(
    rank: int,
    kernel_shape: Sequence[int],
    auto_pad: str,
    strides: Sequence[int] | None,
    dilations: Sequence[int] | None,
    pads: Sequence[int] | None,
) -> tuple[Sequence[int], Sequence[int], Sequence[int]]:
    """The strides, dilations and pads, checked and with their defaults."""
    require(rank > 0, "X must have a spatial axis")
    require(auto_pad in _AUTO_PADS, "unknown auto_pad")
    require(pads is None or auto_pad == "NOTSET", "pads and auto_pad exclude each other")
    strides, dilations = ((1,) * rank if given is None else given for given in (strides, dilations))
    pads = (0,) * 2 * rank if pads is None else pads
    require(len(pads) == 2 * rank and min(pads) >= 0, "each spatial axis needs two pads, none negative")
    for name, values in (("kernel_shape", kernel_shape), ("strides", strides), ("dilations", dilations)):
        require(len(values) == rank and min(values) > 0, f"{name} must be positive for each spatial axis")
    return strides, dilations, pads


def _half(amount: int) -> int:
    return amount // 2 if amount > 0 else -(-amount // 2)


def _count(filled: int, after: int, span: int, stride: int, ceil_mode: int) -> int:
    """The number of windows on `filled` elements (the input and the padding before it) and `after` more."""
    room = filled + after - span
    require(room >= -stride, "the kernel is larger than the padded input")
    windows = (-(-room // stride) if ceil_mode else room // stride) + 1
    # Opset 22 wrote down that a window may not start in the padding at the end. It holds no element of the
    # input, so no earlier opset gives it a value either.
    return windows - 1 if ceil_mode and (windows - 1) * stride >= filled else windows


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


def slide(
    x: Bounds, axes: Sequence[Axis], fill: float, combine: Callable[[Bounds, Array], Sequence[Bounds]]
) -> list[Bounds]:
    """The results of `combine` for every window, each as (batch, channel, *windows).

    `combine` gets the input as (batch, channel, element of the kernel, window) with its table of positions.
    As that is far larger than the input, it gets a few rows of windows at a time.
    """
    first, *others = axes
    counts = [axis.windows for axis in axes]
    if 0 in counts:
        some = [axis._replace(windows=axis.windows or 1) for axis in axes]
        return [y[(..., *map(slice, counts))] for y in slide(x, some, fill, combine)]
    holdable([*x.shape[:2], *counts])
    row = [*x.shape[:2], first.kernel, *(axis.kernel * axis.windows for axis in others)]
    tractable(*row, first.windows, _COST_OF_A_COPY)
    if extent(row) > 4 * MOST_ELEMENTS.get():
        raise TooLarge("one row of windows does not fit in memory")
    outside, flat = np.full((*x.shape[:2], 2), fill, x.lo.dtype), (*x.shape[:2], prod(x.shape[2:]))
    padded = x.moved(lambda values: np.concatenate((values.reshape(flat), outside), 2))
    padded.finite = x.finite and fill == 0
    step, parts = max(_ELEMENTS_AT_ONCE // extent(row), 1), []
    for start in range(0, first.windows, step):
        rows = first._replace(
            before=first.before - start * first.stride, windows=min(step, counts[0] - start)
        )
        positions = _positions((rows, *others))
        parts.append(combine(padded.moved(partial(np.take, indices=positions, axis=2)), positions))
    wholes = [
        p[0] if len(p) == 1 else joined(partial(np.concatenate, axis=-1), list(p))
        for p in zip(*parts, strict=True)
    ]
    return [reshaped(y, (x.shape[0], prod(y.shape[1:-1]), *counts)) for y in wholes]


def convolve(
    X: Bounds,
    W: Bounds,
    product: Callable[[Bounds, Bounds], Bounds],
    *,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    **placement: Any,
) -> Bounds:
    """Compute a convolution as a matrix `product` of the weights and some windows of the input.

    The weights are (group, map, term). The windows are (batch, group, term, window), with zeros for padding.
    """
    axes = conv_layout(X, W, group, kernel_shape, **placement)
    length = prod(W.shape[1:])
    weights = reshaped(W, (group, W.shape[0] // group, length))

    def combine(taken: Bounds, positions: Array) -> list[Bounds]:
        return [product(weights, reshaped(taken, (X.shape[0], group, length, positions.shape[1])))]

    return slide(X, axes, 0, combine)[0]


def conv_layout(
    X: Bounds, W: Bounds, group: int, kernel_shape: Sequence[int] | None, **placement: Any
) -> list[Axis]:
    require(X.ndim == W.ndim >= 3, "X and W must have one rank, of 3 or more")
    (batch, channels), (maps, depth) = X.shape[:2], W.shape[:2]
    require(group > 0 and channels == depth * group and maps % group == 0, "the channels do not match group")
    require(kernel_shape is None or tuple(kernel_shape) == W.shape[2:], "kernel_shape differs from that of W")
    axes = layout(X.shape[2:], W.shape[2:], pool=False, **placement)
    affordable((batch, max(maps, group), *(axis.windows for axis in axes)))
    tractable(batch, *W.shape, *(axis.windows for axis in axes))
    return axes


def conv(X: Bounds, W: Bounds, B: Bounds | None = None, **attrs: Any) -> Bounds:
    require(B is None or B.shape == W.shape[:1], "B must have one value per output channel")
    return convolve(X, W, partial(weighted_sums, B), **attrs)


def weighted_sums(bias: Bounds | None, weights: Bounds, patches: Bounds) -> Bounds:
    factors = Terms.of(weights)
    terms = factors.times(Terms.of(patches))
    if bias is not None:
        terms = terms.plus(Terms.of(reshaped(bias, (*weights.shape[:2], 1))))
    y = terms.total()
    # Padding may be multiplied by an infinite weight, or skipped.
    return y if y.finite else y.undefined_where(~np.isfinite(factors.size.sum(2, keepdims=True)))


def causal_conv(
    x: Bounds,
    weight: Bounds,
    bias: Bounds | None = None,
    past_state: Bounds | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
) -> tuple[Bounds, Bounds]:
    require(activation in ("none", "silu", "swish"), f"unknown activation {activation!r}")
    require(
        x.ndim == weight.ndim == 3 and weight.shape[:2] == (x.shape[1], 1), "each channel needs one kernel"
    )
    require(weight.shape[2] > 0 and dilation > 0, "the kernel and the dilation must be positive")
    require(bias is None or bias.shape == x.shape[1:2], "bias must have one value per channel")
    state = (*x.shape[:2], (weight.shape[2] - 1) * dilation)
    require(past_state is None or past_state.shape == state, "past_state has the wrong shape")
    affordable(state)
    samples = joined(
        partial(np.concatenate, axis=2), [past_state or Bounds.exactly(np.zeros(state, x.dtype)), x]
    )
    y = conv(samples, weight, bias, group=x.shape[1], dilations=(dilation,)) if x.size else x
    return y if activation == "none" else swish(y), samples[:, :, x.shape[2] :]


def average_pool(
    X: Bounds, *, kernel_shape: Sequence[int], count_include_pad: int = 0, **placement: Any
) -> Bounds:
    flags(count_include_pad=count_include_pad)

    def averaged(taken: Bounds, positions: Array) -> list[Bounds]:
        counts = (positions >= (_PADDING if count_include_pad else 0)).sum(0).astype(X.lo.dtype)
        y = summed(taken, (2,)).mean(counts)
        return [y.undefined_where(counts == 0)]

    return slide(X, _pool_layout(X, kernel_shape, placement), 0, averaged)[0]


def lp_pool(X: Bounds, *, kernel_shape: Sequence[int], p: int = 2, **placement: Any) -> Bounds:
    axes = _pool_layout(X, kernel_shape, placement)
    return slide(X, axes, 0, lambda taken, _: [norm(taken, (2,), p)])[0]


def max_pool(
    X: Bounds,
    *,
    kernel_shape: Sequence[int],
    storage_order: int = 0,
    outputs: int,
    **placement: Any,
) -> list[Bounds]:
    flags(storage_order=storage_order)

    def largest(taken: Bounds, positions: Array) -> list[Bounds]:
        y = greatest(taken, (2,)).undefined_where(positions.max(0) < 0)
        return [y, _indices(X, taken, positions, y, storage_order)] if outputs > 1 else [y]

    axes = _pool_layout(X, kernel_shape, placement)
    return slide(X, axes, -np.inf if X.is_float else LIMITS[X.dtype][0], largest)


def _pool_layout(X: Bounds, kernel_shape: Sequence[int], placement: dict[str, Any]) -> list[Axis]:
    axes = layout(X.shape[2:], kernel_shape, pool=True, **placement)
    if any((axis.windows - 1) * axis.stride >= axis.before + axis.size for axis in axes):
        raise CannotJudge("it is open whether a window that starts in the padding counts")
    return axes


def _indices(X: Bounds, taken: Bounds, positions: Array, y: Bounds, storage_order: int) -> Bounds:
    """Bound MaxPool's indices by the first and the last element that may be the largest.

    No rule breaks a tie.
    """
    size = prod(X.shape[2:])
    candidates = (taken.hi >= y.lo) & (positions >= 0)
    if storage_order:
        positions = np.arange(size).reshape(X.shape[:1:-1]).T.ravel()[np.maximum(positions, 0)]
    channels = np.arange(prod(X.shape[:2])).reshape(*X.shape[:2], 1, 1) * size
    first = np.where(candidates, positions, size).min(2, keepdims=True)
    last = np.where(candidates, positions, -1).max(2, keepdims=True)
    unclear = (last < 0) | y.undefined if X.is_float else last < 0
    return Bounds(first + channels, last + channels, INT64).undefined_where(unclear)
