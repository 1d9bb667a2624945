"""Nodes that only move data, which an optimiser merges, cancels or pushes past their neighbours."""

from itertools import pairwise, product

import numpy as np

from onnxfuzz.generate.patterns.template import (
    ARITHMETIC,
    axis_of,
    call,
    drawn,
    maybe,
    number,
    one_of,
    pattern,
    permutation,
    reshaped,
    with_axes,
)
from onnxfuzz.generate.sketch import Sketch
from onnxfuzz.kernels.dtypes import INT32, INT64
from onnxfuzz.ops.description import Value

RESHAPERS = ("Reshape", "Reshape", "Squeeze", "Unsqueeze", "Flatten")
_WITH_AXES = (
    *(
        "Concat",
        "Split",
        "Pad",
        "Slice",
        "Gather",
        "Squeeze",
        "Unsqueeze",
        "Reshape",
        "Shape",
        "Tile",
        "Softmax",
    ),
    *(
        "ReduceSum",
        "ReduceMean",
        "ReduceMax",
        "ArgMax",
        "QuantizeLinear",
        "MaxPool",
        "Resize",
        "Where",
        "Add",
    ),
)
_END = 2**63 - 1


@pattern("Transpose", nodes=3, weight=10)
def between_transposes(s: Sketch) -> Value:
    """Any operators after a Transpose, and most often the Transpose that undoes it."""
    rng, x = s.rng, s.data(2, 5)
    perm = permutation(s, len(x.shape))
    y = call(s, "Transpose", x, perm=perm) if rng.random() < 0.93 else call(s, "Transpose", x)
    for _ in range(rng.choice((0, 1, 1, 1, 1, 1, 2, 2))):
        y = maybe(s, 1, _WITH_AXES if rng.random() < 0.6 else one_of(s, s.source.ops, y.dtype), y)
    rank = len(y.shape)
    if rng.random() < 0.15 or not rank:
        return y
    undo = [perm.index(axis) for axis in range(rank)] if rank == len(perm) else None
    return call(s, "Transpose", y, perm=undo if undo and rng.random() < 0.75 else permutation(s, rank))


@pattern("Transpose Add", nodes=4)
def transposed_operands(s: Sketch) -> Value:
    x = s.data(2, 5)
    perm = permutation(s, len(x.shape))
    a = call(s, "Transpose", x, perm=perm)
    b = call(s, "Transpose", s.operand(x.shape), perm=perm)
    op = one_of(s, (*ARITHMETIC, "Max", "Concat", "Concat"), x.dtype)
    y = call(s, op, a, b, axis=axis_of(s, a)) if op == "Concat" else call(s, op, a, b)
    return maybe(s, 0.7, "Transpose", y)


@pattern("Reshape", nodes=3, weight=3)
def reshape_chain(s: Sketch) -> Value:
    x = s.data()
    for _ in range(s.rng.randint(2, 3)):
        x = maybe(s, 0.15, ("Transpose", "Relu", "Expand"), drawn(s, RESHAPERS, x))
    return x


@pattern("Reshape Transpose", nodes=3, weight=1)
def shuffle(s: Sketch) -> Value:
    x = s.data(1)
    y = call(s, "Reshape", x, s.literal(reshaped(s, x.shape)))
    y = call(s, "Transpose", y, perm=permutation(s, len(y.shape)))
    return call(s, "Reshape", y, s.literal(x.shape))


def _dimension(s: Sketch, shape: Value, axis: int) -> Value:
    """One size out of a shape, as a vector, in each of the ways that exporters have."""
    roll = s.rng.random()
    if roll < 0.6:
        return with_axes(s, "Unsqueeze", call(s, "Gather", shape, s.literal(axis)), [0])
    if roll < 0.8 or not s.allows("Slice", INT64):
        return call(s, "Gather", shape, s.literal([axis]))
    return call(s, "Slice", shape, s.literal([axis]), s.literal([axis + 1 or _END]))


@pattern("Reshape Shape", also="Gather Unsqueeze Concat", nodes=6, weight=4)
def computed_reshape(s: Sketch) -> Value:
    """A Reshape whose target is put together from the shape of its input, or of a value like it."""
    rng, x = s.rng, s.data(1, 4)
    rank = len(x.shape)
    measured = s.operand(x.shape) if rng.random() < 0.2 else x
    if measured.name in s.draft.fed and rng.random() < 0.8:
        s.draft.symbolic[measured.name] = tuple(axis for axis in range(rank) if rng.random() < 0.7)
    shape = call(s, "Shape", measured)
    kept = list(range(rng.randint(1, min(rank, 2))))
    if rng.random() < 0.25:
        kept = rng.sample(range(rank), len(kept))
    parts = [_dimension(s, shape, axis - rank if rng.random() < 0.15 else axis) for axis in kept]
    rest = reshaped(s, tuple(n for axis, n in enumerate(x.shape) if axis not in kept))
    if rng.random() < 0.6:
        rest[rng.randrange(len(rest))] = -1
    parts.insert(len(parts) if rng.random() < 0.85 else 0, s.literal(rest))
    allowzero = {"allowzero": 1} if s.opset >= 14 and rng.random() < 0.15 else {}
    return call(s, "Reshape", x, call(s, "Concat", *parts, axis=0), **allowzero)


@pattern("Shape", also="Gather", nodes=4, weight=3)
def shape_arithmetic(s: Sketch) -> Value:
    """Sizes that are computed, which shape inference follows, used to make a new tensor."""
    rng, x = s.rng, s.data(1, 4)
    shape = call(s, "Shape", maybe(s, 0.3, ("Cast", "Transpose", "Neg"), x))
    if rng.random() < 0.3:
        if s.allows("ConstantOfShape", x.dtype) and rng.random() < 0.5:
            return call(s, "ConstantOfShape", shape, value=np.full(1, 2, x.dtype))
        return call(s, one_of(s, ("Expand",), x.dtype), s.operand((1,)), shape)
    axis = axis_of(s, x)
    size = call(s, "Gather", shape, s.literal(axis if rng.random() < 0.6 else [axis]))
    if rng.random() < 0.7:
        op = one_of(s, ARITHMETIC, INT64)
        size = call(s, op, size, s.literal(1 if op == "Sub" else rng.randint(1, 3)))
    if size.shape and rng.random() < 0.4:
        size = call(s, "Squeeze", size)
    if not size.shape and rng.random() < 0.5:
        return call(s, "Range", s.literal(0), size, s.literal(rng.randint(1, 2)))
    size = size if size.shape else with_axes(s, "Unsqueeze", size, [0])
    if rng.random() < 0.5:
        return call(s, "Slice", x, s.literal([0]), size, s.literal([axis]))
    return call(s, "Expand", s.operand((1,), x.dtype), size)


def _slice(s: Sketch, x: Value, axis: int, start: int, end: int) -> Value:
    size = x.shape[axis]
    end = _END if end == size and s.rng.random() < 0.3 else end + s.slips()
    start = start - size if s.rng.random() < 0.15 else start
    step = s.literal([1 + s.slips()]) if s.rng.random() < 0.5 else None
    return call(s, "Slice", x, s.literal([start]), s.literal([end]), s.literal([axis]), step)


@pattern("Gather Slice", nodes=4, weight=3)
def pieces(s: Sketch) -> Value:
    """Gathers and slices that together take a whole axis, as one Split would."""
    rng = s.rng
    x = maybe(s, 0.5, ("Reshape", "Neg"), s.data(1, 4))
    x = x if x.shape and all(x.shape) else s.operand((rng.randint(2, 4), s.size(8, 1)))
    axis = axis_of(s, x)
    size = x.shape[axis]
    cuts = [0, *sorted(rng.sample(range(1, size), min(size - 1, rng.randint(1, 3)))), size]
    y = x
    for start, end in pairwise(cuts):
        if end - start == 1 and rng.random() < 0.7:
            index = start - size if rng.random() < 0.2 else start
            indices = s.literal(index if rng.random() < 0.7 else [index], rng.choice((INT64, INT64, INT32)))
            y = call(s, "Gather", x, indices, axis=axis)
        else:
            y = _slice(s, x, axis, start, end)
        y = maybe(s, 0.3, ("Neg", "Abs"), y)
    return y


@pattern("Gather", also="Range", weight=1)
def gathered_range(s: Sketch) -> Value:
    rng, x = s.rng, s.data(1)
    axis, dtype = axis_of(s, x), rng.choice((INT64, INT64, INT32))
    size = x.shape[axis]
    start, limit = sorted(rng.randint(-size if rng.random() < 0.3 else 0, size) for _ in range(2))
    step = rng.choice((1, 1, 2, -1))
    if step < 0:
        start, limit = limit - 1, start - 1
    # A fed limit keeps the range from being folded.
    end = s.leaf(np.array(limit, dtype), rng.random() < 0.7)
    return call(
        s, "Gather", x, call(s, "Range", s.literal(start, dtype), end, s.literal(step, dtype)), axis=axis
    )


@pattern("Concat Slice", nodes=3)
def joined_and_cut(s: Sketch) -> Value:
    x = s.data(1)
    axis = axis_of(s, x)
    size, count = x.shape[axis], s.rng.randint(2, 3)
    y = whole = call(s, "Concat", x, *(s.operand(x.shape) for _ in range(count - 1)), axis=axis)
    for index in range(count if s.rng.random() < 0.7 else 1):
        y = _slice(s, whole, axis, index * size, (index + 1) * size)
    return call(s, "Add", y, number(s, 1, y)) if s.allows("Add", y.dtype) and s.rng.random() < 0.3 else y


@pattern("Split Concat", weight=1)
def cut_and_joined(s: Sketch) -> Value:
    x = s.data(1)
    axis = axis_of(s, x)
    first = s.rng.randint(0, x.shape[axis])
    parts = s.add("Split", [x, s.literal([first, x.shape[axis] - first])], {"axis": axis}, (True, True))
    return call(s, "Concat", *(parts if s.rng.random() < 0.6 else parts[::-1]), axis=axis)


@pattern("Slice Concat", nodes=5, weight=1)
def space_to_depth(s: Sketch) -> Value:
    """The four phases of an image, stacked as channels."""
    rng = s.rng
    x = s.operand((rng.randint(1, 2), rng.randint(1, 3), 2 * rng.randint(1, 2), 2 * rng.randint(1, 3)))
    phases = list(product((0, 1), repeat=2))
    if rng.random() < 0.5:
        rng.shuffle(phases)
    ends = s.literal(x.shape[2:] if rng.random() < 0.5 else [_END, _END])
    axes, steps = s.literal([2, 3]), s.literal([2, 2])
    parts = [call(s, "Slice", x, s.literal(phase), ends, axes, steps) for phase in phases]
    return call(s, "Concat", *parts, axis=axis_of(s, x, 1))
