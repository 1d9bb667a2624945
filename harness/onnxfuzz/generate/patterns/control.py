"""Control flow as exporters write it, for a model whose code asks about a tensor's shape."""

from math import prod

from onnxfuzz.case.model import Graph, Shape
from onnxfuzz.generate.builder import DeadEnd
from onnxfuzz.generate.graph_builder import GraphBuilder
from onnxfuzz.generate.patterns.template import axis_of, call, one_of, pattern
from onnxfuzz.ops.description import Value
from onnxfuzz.ops.nesting import edited, reading_from

_SHAPED = (
    "Squeeze",
    "Squeeze",
    "Reshape",
    "Gather",
    "Split",
    "Concat",
    "Expand",
    "Add",
    "MatMul",
    "Transpose",
)
"""Operators whose other operands or attributes fit only some shapes of the data."""


@pattern("Shape Identity", also="If Gather Equal", nodes=6, weight=3, since=11)
def guarded_by_shape(g: GraphBuilder) -> Value:
    """An If that tests a size, the rank or the number of elements, with a branch written for each answer.

    The branch that does not run was drawn for another shape, so it may not fit the tensor that is there.
    """
    x = g.data(1, 4)
    measure, actual, other_shape, other = _measured(g, x)
    tested = g.rng.choice((actual, other))
    if g.rng.random() < 0.7:
        cond, holds = call(g, "Equal", measure, g.literal(tested)), tested == actual
    else:
        cond, holds = call(g, "Greater", measure, g.literal(min(actual, other))), actual > other
    if g.room <= 0:
        raise DeadEnd("no place for If")
    (live, rank), (dead, other_rank) = _branch(g, x, x.shape), _branch(g, x, other_shape)
    if x.name in g.editor.fed and len(other_shape) == len(x.shape) and g.rng.random() < 0.6:
        # With the size undeclared, the condition cannot be folded, and an earlier run takes the other branch.
        g.editor.symbolic[x.name] = tuple(i for i, size in enumerate(x.shape) if size != other_shape[i])
        if rank == other_rank and not g.depth and not g.editor.earlier and g.rng.random() < 0.5:
            g.editor.earlier = [{x.name: g.source.values.draw(other_shape, x.dtype, "unit")}]
    return g.helper("If", cond, then_branch=live if holds else dead, else_branch=dead if holds else live)


def _measured(g: GraphBuilder, x: Value) -> tuple[Value, int, Shape, int]:
    """Add a measure of the shape of `x`.

    Return it, its value, another shape, and the value for that shape.
    """
    rng, roll = g.rng, g.rng.random()
    if roll < 0.15 and "Size" in g.source:
        shape = x.shape[1:] if rng.random() < 0.5 else (1, *x.shape)
        return call(g, "Size", call(g, "Shape", x)), len(x.shape), shape, len(shape)
    axis = axis_of(g, x)
    size = rng.choice([n for n in (1, 1, 1, 0, 2, x.shape[axis] + 1) if n != x.shape[axis]])
    shape = tuple(size if i == axis % len(x.shape) else n for i, n in enumerate(x.shape))
    if roll < 0.3 and prod(shape) != prod(x.shape) and g.allows("Size", x.dtype):
        return call(g, "Size", x), prod(x.shape), shape, prod(shape)
    index = g.literal(axis if rng.random() < 0.5 else [axis])
    return call(g, "Gather", call(g, "Shape", x), index), x.shape[axis], shape, size


def _branch(g: GraphBuilder, x: Value, shape: Shape) -> tuple[Graph, int]:
    """A graph that reads `x` but was drawn for a tensor of this shape, and the rank of its result."""
    with g.nested() as scope:
        result = stand_in = scope.input(shape, x.dtype)
        if g.rng.random() < 0.8:
            with g.tentatively():
                made = g.on(one_of(g, _SHAPED if g.rng.random() < 0.7 else g.source.ops, x.dtype), stand_in)
                if made.dtype != x.dtype:
                    raise DeadEnd("both branches must give one dtype")
                result = made
        graph = scope.graph([g.helper("Identity", result) if result is stand_in else result])
    nodes = tuple(reading_from(node, {stand_in.name: x.name}) for node in graph.nodes)
    return edited(graph, nodes=nodes, inputs=()), len(result.shape)
