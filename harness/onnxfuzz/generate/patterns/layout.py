"""Nodes that only move data, which an optimiser merges, cancels or pushes past their neighbours."""

from itertools import pairwise, product

import numpy as np

from onnxfuzz.generate.graph_builder import GraphBuilder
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
def between_transposes(g: GraphBuilder) -> Value:
    """Any operators after a Transpose, and most often the Transpose that undoes it."""
    rng, x = g.rng, g.data(2, 5)
    perm = permutation(g, len(x.shape))
    y = call(g, "Transpose", x, perm=perm) if rng.random() < 0.93 else call(g, "Transpose", x)
    for _ in range(rng.choice((0, 1, 1, 1, 1, 1, 2, 2))):
        y = maybe(g, 1, _WITH_AXES if rng.random() < 0.6 else one_of(g, g.source.ops, y.dtype), y)
    rank = len(y.shape)
    if rng.random() < 0.15 or not rank:
        return y
    undo = [perm.index(axis) for axis in range(rank)] if rank == len(perm) else None
    return call(g, "Transpose", y, perm=undo if undo and rng.random() < 0.75 else permutation(g, rank))


@pattern("Transpose Add", nodes=4)
def transposed_operands(g: GraphBuilder) -> Value:
    x = g.data(2, 5)
    perm = permutation(g, len(x.shape))
    a = call(g, "Transpose", x, perm=perm)
    b = call(g, "Transpose", g.operand(x.shape), perm=perm)
    op = one_of(g, (*ARITHMETIC, "Max", "Concat", "Concat"), x.dtype)
    y = call(g, op, a, b, axis=axis_of(g, a)) if op == "Concat" else call(g, op, a, b)
    return maybe(g, 0.7, "Transpose", y)


@pattern("Reshape", nodes=3, weight=3)
def reshape_chain(g: GraphBuilder) -> Value:
    x = g.data()
    for _ in range(g.rng.randint(2, 3)):
        x = maybe(g, 0.15, ("Transpose", "Relu", "Expand"), drawn(g, RESHAPERS, x))
    return x


@pattern("Reshape Transpose", nodes=3, weight=1)
def shuffle(g: GraphBuilder) -> Value:
    x = g.data(1)
    y = call(g, "Reshape", x, g.literal(reshaped(g, x.shape)))
    y = call(g, "Transpose", y, perm=permutation(g, len(y.shape)))
    return call(g, "Reshape", y, g.literal(x.shape))


def _dimension(g: GraphBuilder, shape: Value, axis: int) -> Value:
    """Take one size out of a shape, as a vector, in any of the ways that exporters use."""
    roll = g.rng.random()
    if roll < 0.6:
        return with_axes(g, "Unsqueeze", call(g, "Gather", shape, g.literal(axis)), [0])
    if roll < 0.8 or not g.allows("Slice", INT64):
        return call(g, "Gather", shape, g.literal([axis]))
    return call(g, "Slice", shape, g.literal([axis]), g.literal([axis + 1 or _END]))


@pattern("Reshape Shape", also="Gather Unsqueeze Concat", nodes=6, weight=4)
def computed_reshape(g: GraphBuilder) -> Value:
    """A Reshape whose target is put together from the shape of its input, or of a value like it."""
    rng, x = g.rng, g.data(1, 4)
    rank = len(x.shape)
    measured = g.operand(x.shape) if rng.random() < 0.2 else x
    if measured.name in g.editor.fed and rng.random() < 0.8:
        g.editor.symbolic[measured.name] = tuple(axis for axis in range(rank) if rng.random() < 0.7)
    shape = call(g, "Shape", measured)
    kept = list(range(rng.randint(1, min(rank, 2))))
    if rng.random() < 0.25:
        kept = rng.sample(range(rank), len(kept))
    parts = [_dimension(g, shape, axis - rank if rng.random() < 0.15 else axis) for axis in kept]
    rest = reshaped(g, tuple(n for axis, n in enumerate(x.shape) if axis not in kept))
    if rng.random() < 0.6:
        rest[rng.randrange(len(rest))] = -1
    parts.insert(len(parts) if rng.random() < 0.85 else 0, g.literal(rest))
    allowzero = {"allowzero": 1} if g.opset >= 14 and rng.random() < 0.15 else {}
    return call(g, "Reshape", x, call(g, "Concat", *parts, axis=0), **allowzero)


@pattern("Shape", also="Gather", nodes=4, weight=3)
def shape_arithmetic(g: GraphBuilder) -> Value:
    """Sizes that are computed, which shape inference follows, used to make a new tensor."""
    rng, x = g.rng, g.data(1, 4)
    shape = call(g, "Shape", maybe(g, 0.5, ("Cast", "Cast", "Transpose", "Neg"), x))
    if rng.random() < 0.3:
        if g.allows("ConstantOfShape", x.dtype) and rng.random() < 0.5:
            return call(g, "ConstantOfShape", shape, value=np.full(1, 2, x.dtype))
        return call(g, one_of(g, ("Expand",), x.dtype), g.operand((1,)), shape)
    axis = axis_of(g, x)
    size = call(g, "Gather", shape, g.literal(axis if rng.random() < 0.6 else [axis]))
    if rng.random() < 0.7:
        op = one_of(g, ARITHMETIC, INT64)
        size = call(g, op, size, g.literal(1 if op == "Sub" else rng.randint(1, 3)))
    if size.shape and rng.random() < 0.4:
        size = call(g, "Squeeze", size)
    if not size.shape and rng.random() < 0.5:
        return call(g, "Range", g.literal(0), size, g.literal(rng.randint(1, 2)))
    size = size if size.shape else with_axes(g, "Unsqueeze", size, [0])
    if rng.random() < 0.5:
        return call(g, "Slice", x, g.literal([0]), size, g.literal([axis]))
    return call(g, "Expand", g.operand((1,), x.dtype), size)


def _slice(g: GraphBuilder, x: Value, axis: int, start: int, end: int) -> Value:
    size = x.shape[axis]
    end = _END if end == size and g.rng.random() < 0.3 else end + g.misses()
    start = start - size if g.rng.random() < 0.15 else start
    step = g.literal([1 + g.misses()]) if g.rng.random() < 0.5 else None
    return call(g, "Slice", x, g.literal([start]), g.literal([end]), g.literal([axis]), step)


@pattern("Gather Slice", nodes=4, weight=3)
def pieces(g: GraphBuilder) -> Value:
    """Gathers and slices that together cover a whole axis, as one Split would."""
    rng = g.rng
    x = maybe(g, 0.5, ("Reshape", "Neg"), g.data(1, 4))
    x = x if x.shape and all(x.shape) else g.operand((rng.randint(2, 4), g.size(8, 1)))
    axis = axis_of(g, x)
    size = x.shape[axis]
    cuts = [0, *sorted(rng.sample(range(1, size), min(size - 1, rng.randint(1, 3)))), size]
    y = x
    for start, end in pairwise(cuts):
        if end - start == 1 and rng.random() < 0.7:
            index = start - size if rng.random() < 0.2 else start
            indices = g.literal(index if rng.random() < 0.7 else [index], rng.choice((INT64, INT64, INT32)))
            y = call(g, "Gather", x, indices, axis=axis)
        else:
            y = _slice(g, x, axis, start, end)
        y = maybe(g, 0.3, ("Neg", "Abs"), y)
    return y


@pattern("Gather", also="Range", weight=1)
def gathered_range(g: GraphBuilder) -> Value:
    rng, x = g.rng, g.data(1)
    axis, dtype = axis_of(g, x), rng.choice((INT64, INT64, INT32))
    size = x.shape[axis]
    start, limit = sorted(rng.randint(-size if rng.random() < 0.3 else 0, size) for _ in range(2))
    step = rng.choice((1, 1, 2, -1))
    if step < 0:
        start, limit = limit - 1, start - 1
    # A fed limit keeps the range from being folded.
    end = g.leaf(np.array(limit, dtype), rng.random() < 0.7)
    return call(
        g, "Gather", x, call(g, "Range", g.literal(start, dtype), end, g.literal(step, dtype)), axis=axis
    )


@pattern("Concat Slice", nodes=3)
def joined_and_cut(g: GraphBuilder) -> Value:
    x = g.data(1)
    axis = axis_of(g, x)
    size, count = x.shape[axis], g.rng.randint(2, 3)
    y = whole = call(g, "Concat", x, *(g.operand(x.shape) for _ in range(count - 1)), axis=axis)
    for index in range(count if g.rng.random() < 0.7 else 1):
        y = _slice(g, whole, axis, index * size, (index + 1) * size)
    return call(g, "Add", y, number(g, 1, y)) if g.allows("Add", y.dtype) and g.rng.random() < 0.3 else y


@pattern("Split Concat", weight=1)
def cut_and_joined(g: GraphBuilder) -> Value:
    x = g.data(1)
    axis = axis_of(g, x)
    first = g.rng.randint(0, x.shape[axis])
    parts = g.add("Split", [x, g.literal([first, x.shape[axis] - first])], {"axis": axis}, (True, True))
    return call(g, "Concat", *(parts if g.rng.random() < 0.6 else parts[::-1]), axis=axis)


@pattern("Slice Concat", nodes=5, weight=1)
def space_to_depth(g: GraphBuilder) -> Value:
    """The four phases of an image, stacked as channels."""
    rng = g.rng
    x = g.operand((rng.randint(1, 2), rng.randint(1, 3), 2 * rng.randint(1, 2), 2 * rng.randint(1, 3)))
    phases = list(product((0, 1), repeat=2))
    if rng.random() < 0.5:
        rng.shuffle(phases)
    ends = g.literal(x.shape[2:] if rng.random() < 0.5 else [_END, _END])
    axes, steps = g.literal([2, 3]), g.literal([2, 2])
    parts = [call(g, "Slice", x, g.literal(phase), ends, axes, steps) for phase in phases]
    return call(g, "Concat", *parts, axis=axis_of(g, x, 1))
