"""Operators that pick elements by position."""

from itertools import accumulate, pairwise

import numpy as np

from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import STRING, Array
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.operands import axes_of, axis_of, holdable, listed, scalar

_ALL = slice(None)


def strided_slice(
    x: Bounds, starts: Bounds, ends: Bounds, axes: Bounds | None = None, steps: Bounds | None = None
) -> Bounds:
    firsts, lasts = listed(starts, "starts"), listed(ends, "ends")
    named = range(len(firsts)) if axes is None else listed(axes, "axes")
    strides = [1] * len(firsts) if steps is None else listed(steps, "steps")
    require(len(firsts) == len(lasts) == len(named) == len(strides), "the index inputs must have one length")
    require(0 not in strides, "a step must not be 0")
    if not firsts:
        doubt("no axis is sliced")
    index = [_ALL] * x.ndim
    for axis, start, end, step in zip(axes_of(named, x.ndim), firsts, lasts, strides, strict=True):
        size = x.shape[axis]
        start, end = start + size * (start < 0), end + size * (end < 0)
        # Python clamps the upper side as the specification does, but not a start below 0 with a negative
        # step.
        index[axis] = slice(max(start, 0), None if step < 0 and end < 0 else max(end, 0), step)
    return x[(*index, ...)]


def split(
    x: Bounds,
    sizes: Bounds | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    opset: int,
    outputs: int,
) -> list[Bounds]:
    axis = axis_of(axis, x.ndim)
    total = x.shape[axis]
    require(outputs, "there must be an output")
    require(opset < 18 or (sizes is None) != (num_outputs is None), "give either split or num_outputs")
    if sizes is not None:
        parts = listed(sizes, "split")
    else:
        require(num_outputs in (None, outputs), "num_outputs must be the number of outputs")
        require(opset >= 18 or total % outputs == 0, "the axis does not split evenly")
        chunk = -(-total // outputs)
        parts = [chunk] * (outputs - 1) + [total - chunk * (outputs - 1)]
        if opset >= 18 and parts[-1] < 0:
            raise CannotJudge("equal chunks are used up before the last output")
        if opset >= 18 and not parts[-1]:
            doubt("equal chunks leave nothing for the last output")
    require(len(parts) == outputs, "split must have one size for each output")
    require(min(parts) >= 0 and sum(parts) == total, "the sizes must add up to the axis, and not be negative")
    before = (_ALL,) * axis
    return [x[(*before, slice(*ends))] for ends in pairwise(accumulate(parts, initial=0))]


def gather(x: Bounds, indices: Bounds, *, axis: int = 0, opset: int = 13) -> Bounds:
    axis = axis_of(axis, x.ndim)
    size, where = x.shape[axis], indices.known()
    require(
        not where.size or -size <= int(where.min()) <= int(where.max()) < size, "an index is out of range"
    )
    if opset < 11 and (where < 0).any():
        doubt("a negative index before opset 11")
    holdable(x.shape[:axis] + where.shape + x.shape[axis + 1 :])
    return x[(*(_ALL,) * axis, where)]


def reverse_sequence(x: Bounds, sequence_lens: Bounds, *, batch_axis: int = 1, time_axis: int = 0) -> Bounds:
    require({batch_axis, time_axis} == {0, 1}, "one of batch_axis and time_axis must be 0, and the other 1")
    require(x.ndim >= 2, "the input must have rank 2 or more")
    batch, steps = x.shape[batch_axis], x.shape[time_axis]
    require(sequence_lens.shape == (batch,), "sequence_lens must have one length for each row of the batch")
    lengths = sequence_lens.known()
    require(((lengths >= 0) & (lengths <= steps)).all(), "a length is out of range")
    time, rows = np.arange(steps)[:, None], np.arange(batch)
    source = np.where(time < lengths, lengths - 1 - time, time)
    return x[source, rows] if batch_axis else x[rows[:, None], source.T]


def pad(
    x: Bounds,
    pads: Bounds,
    constant_value: Bounds | None = None,
    axes: Bounds | None = None,
    *,
    mode: str = "constant",
    opset: int,
) -> Bounds:
    """Negative pads remove their elements first, and the mode draws on those that remain."""
    require(mode in ("constant", "reflect", "edge") or (mode == "wrap" and opset >= 19), "unknown mode")
    named = range(x.ndim) if axes is None else axes_of(listed(axes, "axes"), x.ndim)
    amounts = listed(pads, "pads")
    require(len(amounts) == 2 * len(named), "pads must have two entries for each axis")
    blank = Bounds.exactly(np.array("", STRING)) if x.dtype == STRING else Bounds.scalar(0, x.dtype)
    fill = blank if constant_value is None else scalar(constant_value, "constant_value")
    shape, kept, placed = list(x.shape), [_ALL] * x.ndim, [_ALL] * x.ndim
    sides = list(zip(named, amounts, amounts[len(named) :], strict=False))
    for axis, before, after in sides:
        shape[axis] += before + after
        require(shape[axis] >= 0, "the pads remove more than the axis holds")
        start, at = max(-before, 0), max(before, 0)
        left = max(x.shape[axis] + min(after, 0) - start, 0)
        kept[axis], placed[axis] = slice(start, start + left), slice(at, at + left)
    affordable(shape)
    x = x[(*kept, ...)]
    if mode != "constant":
        for axis, before, after in sides:
            if max(before, after) > 0:
                x = x[(*(_ALL,) * axis, _sources(mode, x.shape[axis], max(before, 0), max(after, 0)))]
        return x

    def filled(values: Array, value: Array) -> Array:
        result = np.full(shape, value, value.dtype)
        result[tuple(placed)] = values
        return result

    lo = filled(x.lo, fill.lo)
    return Bounds(lo, lo if x.lo is x.hi and fill.lo is fill.hi else filled(x.hi, fill.hi), x.dtype)


def _sources(mode: str, size: int, before: int, after: int) -> Array:
    """The position that each element of a padded axis comes from."""
    require(size, "an empty axis has no element to pad with")
    positions = np.arange(-before, size + after)
    if mode == "edge":
        return np.minimum(np.maximum(positions, 0), size - 1)
    if mode == "wrap":
        return positions % size
    if max(before, after) >= size:
        doubt("padding that is reflected twice")
    result: Array = size - 1 - np.abs(size - 1 - positions % max(2 * size - 2, 1))
    return result if size > 1 else np.zeros_like(positions)
