"""Work that an optimiser removes: nodes that change nothing, and nodes that repeat others."""

import numpy as np

from onnxfuzz.generate.graph_builder import GraphBuilder
from onnxfuzz.generate.patterns.template import (
    ARITHMETIC,
    axis_of,
    call,
    cast,
    maybe,
    one_of,
    pattern,
    shared,
)
from onnxfuzz.ops.description import Value
from onnxfuzz.ops.registry import OPS

_ANY_RANK = ("Identity", "Identity", "Dropout", "Cast", "Expand", "Expand", "Reshape", "Max", "Mean", "Clip")
_WITH_AN_AXIS = ("Slice", "Slice", "Transpose", "Pad", "Concat", "Gather", "Tile", "ReduceSum")


def no_op(g: GraphBuilder, x: Value) -> Value:
    """Add a node that returns `x` unchanged or, in a near miss, almost unchanged."""
    rng, rank = g.rng, len(x.shape)
    match op := one_of(g, _ANY_RANK + _WITH_AN_AXIS if rank else _ANY_RANK, x.dtype):
        case "Cast":
            return cast(g, x, x.dtype)
        case "Expand":
            sizes = [1 if rng.random() < 0.4 else n for n in x.shape[rng.randint(0, rank) :]]
            return call(g, op, x, g.literal([1, *x.shape] if g.misses() else sizes))
        case "Reshape":
            return call(g, op, x, g.literal([0 if rng.random() < 0.3 else n for n in x.shape]))
        case "Slice":
            axis = axis_of(g, x)
            end = rng.choice((x.shape[axis], 2**31 - 1, 2**63 - 1, 2**63 - 1))
            step = g.literal([rng.choice((2, -1)) if g.misses() else 1]) if rng.random() < 0.5 else None
            return call(g, op, x, g.literal([int(g.misses())]), g.literal([end]), g.literal([axis]), step)
        case "Transpose":
            return call(g, op, x, perm=tuple(range(rank)))
        case "Pad":
            return call(g, op, x, g.literal([0] * 2 * rank))
        case "Tile":
            return call(g, op, x, g.literal([1] * rank))
        case "Concat":
            return call(g, op, x, axis=axis_of(g, x))
        case "Gather":
            axis = axis_of(g, x)
            return call(g, op, x, g.literal(np.arange(x.shape[axis])), axis=axis)
        case "ReduceSum":
            return call(g, op, x, noop_with_empty_axes=1)
        case "Dropout":
            return shared(g, g.on(op, x))
    return call(g, op, x)


@pattern("Identity", nodes=3, weight=5)
def idle_node(g: GraphBuilder) -> Value:
    """A no-op at an input, between two nodes, or at an output."""
    x = g.data()
    y = no_op(g, maybe(g, 0.5, one_of(g, g.source.ops, x.dtype), x))
    return maybe(g, 0.7, one_of(g, g.source.ops, y.dtype), y)


@pattern("Identity", nodes=3, weight=4)
def twins(g: GraphBuilder) -> Value:
    """One call twice, with shared or copied constants; or two calls that differ a little."""
    rng = g.rng
    g.focus = g.data()
    op = one_of(g, g.source.ops, g.dtype)
    inputs, attrs, wanted = OPS[op].draw(g)
    first = g.add(op, inputs, attrs, wanted)[0]
    inputs, roll = list(inputs), rng.random()
    if roll < 0.15 and attrs:
        dropped = rng.choice(list(attrs))
        attrs = {key: value for key, value in attrs.items() if key != dropped}
    elif roll < 0.3:
        inputs, attrs, wanted = OPS[op].draw(g)
    elif roll < 0.4 and op in ARITHMETIC:
        inputs.reverse()
    elif roll < 0.8:
        inputs = [value and _copy(g, value) for value in inputs]
    second = g.add(op, inputs, attrs, wanted)[0]
    if first[1:] == second[1:] and g.allows("Add", first.dtype) and rng.random() < 0.7:
        return call(g, one_of(g, ("Add", "Mul", "Max"), first.dtype), first, second)
    maybe(g, 0.7, "Identity", first)
    return maybe(g, 0.7, "Identity", second)


def _copy(g: GraphBuilder, value: Value) -> Value:
    constant = None if value.name in g.editor.fed else g.editor.tensors.get(value.name)
    return value if constant is None else g.leaf(constant, False)


@pattern("Identity", nodes=3, weight=3)
def folded(g: GraphBuilder) -> Value:
    """Any operator on constants alone, and a reader of its result."""
    g.frozen, g.focus = True, None
    y = g.node(one_of(g, g.source.ops, g.dtype))[0]
    g.frozen = False
    return maybe(g, 0.9, ("Add", "Mul", "Concat", "MatMul", "Where"), y)
