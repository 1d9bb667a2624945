"""ConvTranspose and MaxUnpool, which spread each element of the input over a window of the result."""

from collections.abc import Sequence
from math import gcd, prod

import numpy as np

from onnxfuzz.kernels.arithmetic import Terms, repeats
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import Array
from onnxfuzz.kernels.errors import CannotJudge, require
from onnxfuzz.kernels.operands import holdable, listed, tractable
from onnxfuzz.kernels.readings import chosen
from onnxfuzz.kernels.shapes import reshaped
from onnxfuzz.kernels.windows import Axis, spacing


def conv_transpose(
    X: Bounds,
    W: Bounds,
    B: Bounds | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    output_padding: Sequence[int] | None = None,
    output_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    opset: int,
) -> Bounds:
    require(X.ndim == W.ndim >= 3, "X and W must have one rank, of 3 or more")
    (batch, channels), maps, rank = X.shape[:2], W.shape[1] * group, X.ndim - 2
    require(group > 0 and channels == W.shape[0] and channels % group == 0, "the channels do not match group")
    require(kernel_shape is None or tuple(kernel_shape) == W.shape[2:], "kernel_shape differs from that of W")
    require(B is None or B.shape == (maps,), "B must have one value per output channel")
    strides, dilations, pads = spacing(rank, W.shape[2:], auto_pad, strides, dilations, pads)
    output_padding = (0,) * rank if output_padding is None else output_padding
    require(len(output_padding) == rank, "output_padding must have a value for each spatial axis")
    require(output_shape is None or len(output_shape) == rank, "output_shape must give each spatial axis")
    if opset < 11 and (output_shape or auto_pad.startswith("SAME")):
        raise CannotJudge("before opset 11 the text contradicts itself on which end gets the odd pad")
    if output_shape and any(new < old for new, old in zip(output_shape, X.shape[2:], strict=True)):
        raise CannotJudge("ONNX's checker refuses an output_shape that is smaller than the input")
    axes = []
    for at, (size, kernel, stride, dilation, extra) in enumerate(
        zip(X.shape[2:], W.shape[2:], strides, dilations, output_padding, strict=True)
    ):
        require(0 <= extra < max(stride, dilation), "output_padding must be below the stride or the dilation")
        full = stride * (size - 1) + extra + (kernel - 1) * dilation + 1
        before, after = pads[at], pads[at + rank]
        if output_shape or auto_pad.startswith("SAME"):
            total = full - (output_shape[at] if output_shape else size * stride)
            before = _share_before(total, auto_pad, bool(output_shape))
            after = total - before
            if extra and not output_shape:
                doubt("SAME padding with an output_padding, which ONNX's inference adds to the size")
            if extra - after >= max(stride, dilation):
                doubt("an output_shape that no output_padding could give")
        require(full - before - after > 0 or not size, "the pads leave no output")
        if not size:
            raise CannotJudge("a spatial axis is empty")
        # Describe the axis as that of the Conv that this transposes, which has a window for each element of
        # X.
        axes.append(Axis(full - before - after, kernel, stride, dilation, before, after, size))
    holdable((batch, max(maps, group), *(axis.size for axis in axes)))
    tractable(*X.shape, *W.shape[1:])
    # Only every stride-th element of the kernel meets at one position.
    length = channels // group * prod([-(-a.kernel * gcd(a.stride, a.dilation) // a.stride) for a in axes])
    weights = Terms.of(W)
    terms = Terms.of(X).times(weights, lambda x, w: _spread(x, w, group, axes), length)
    terms = terms._replace(repetitive=all(repeats(np.abs(x.lo), tuple(range(x.ndim))) for x in (X, W)))
    if B is not None:
        terms = terms.plus(Terms.of(reshaped(B, (maps,) + (1,) * rank)))
    y = terms.total()
    # The zeros between the elements of X may be multiplied by an infinite weight, or skipped.
    return y if y.finite else y.undefined_where(~np.isfinite(weights.size.sum()))


def _share_before(total: int, auto_pad: str, explicit: bool) -> int:
    if total >= 0:
        return total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    if total < -1 or auto_pad == "SAME_LOWER" or not explicit:
        raise CannotJudge("the padding is negative, and the text does not say how its half is rounded")
    return 0  # ONNX's test cases add the one element at the end.


def _spread(x: Array, w: Array, group: int, axes: Sequence[Axis]) -> Array:
    """Each element of the kernel scales all of x, which is added to the result with the strides as steps."""
    batch, depth, maps = len(x), len(w) // group, w.shape[1]
    y = np.zeros((batch, group * maps, *(axis.size for axis in axes)), x.dtype)
    rows = x.reshape(batch, group, depth, prod(x.shape[2:]))
    for offset in np.ndindex(w.shape[2:]):
        matrix = np.ascontiguousarray(w[(..., *offset)].reshape(group, depth, maps).mT)
        scaled = (matrix @ rows).reshape(batch, group * maps, *x.shape[2:])
        sources, targets = zip(*map(_overlap, axes, offset), strict=True)
        y[(..., *targets)] += scaled[(..., *sources)]
    return y


def _overlap(axis: Axis, offset: int) -> tuple[slice, slice]:
    """The elements of the input that land inside the result, and where."""
    shift = offset * axis.dilation - axis.before
    first = max(-(shift // axis.stride), 0)
    end = max(min(-((shift - axis.size) // axis.stride), axis.windows), first)
    return slice(first, end), slice(first * axis.stride + shift, end * axis.stride + shift, axis.stride)


def max_unpool(
    X: Bounds,
    indices: Bounds,
    output_shape: Bounds | None = None,
    *,
    kernel_shape: Sequence[int],
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Bounds:
    """Zeros, with each element of X at its flat index."""
    rank = X.ndim - 2
    strides, _, pads = spacing(rank, kernel_shape, "NOTSET", strides, None, pads)
    require(indices.shape == X.shape, "X and I must have one shape")
    sizes = zip(X.shape[2:], strides, kernel_shape, pads, pads[rank:], strict=False)
    inferred = (
        *X.shape[:2],
        *((n - 1) * stride + k - before - after for n, stride, k, before, after in sizes),
    )
    shape = inferred if output_shape is None else tuple(listed(output_shape, "output_shape"))
    require(
        len(shape) == X.ndim and shape[:2] == X.shape[:2], "output_shape must keep the batch and channels"
    )
    require(min(shape[2:] + inferred[2:]) > 0, "the pads leave no output")
    if any(given < least for given, least in zip(shape, inferred, strict=True)):
        raise CannotJudge("output_shape is smaller than the attributes give")
    holdable(shape)
    at = indices.known().ravel()
    require(((at >= 0) & (at < prod(shape))).all(), "an index is out of range")
    # The text indexes into the result, as MaxPool's indices do. ONNX's test case indexes into the inferred
    # shape.
    if shape != inferred and (at < prod(inferred)).all() and chosen("unpool-then-pad"):
        at = np.ravel_multi_index(np.unravel_index(at, inferred), shape)

    def placed(values: Array, pick: np.ufunc) -> Array:
        """Scatter the values. Of the elements that share an index, any may be the last to be written."""
        y = np.zeros(prod(shape), values.dtype)
        y[at] = values.ravel()
        pick.at(y, at, values.ravel())
        return y.reshape(shape)

    y = Bounds(placed(X.lo, np.minimum), placed(X.hi, np.maximum), X.dtype, X.finite)
    shared = np.bincount(at, minlength=prod(shape)).reshape(shape) > 1
    return y.undefined_where(shared & np.isnan(y.lo))
