"""Work that an optimiser removes: nodes that change nothing, and nodes that repeat others."""

import numpy as np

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
from onnxfuzz.generate.sketch import Sketch
from onnxfuzz.ops.description import Value
from onnxfuzz.ops.registry import OPS

_ANY_RANK = ("Identity", "Identity", "Dropout", "Cast", "Expand", "Expand", "Reshape", "Max", "Mean", "Clip")
_WITH_AN_AXIS = ("Slice", "Slice", "Transpose", "Pad", "Concat", "Gather", "Tile", "ReduceSum")


def no_op(s: Sketch, x: Value) -> Value:
    """A node whose result is `x` again; on a slip, nearly so."""
    rng, rank = s.rng, len(x.shape)
    match op := one_of(s, _ANY_RANK + _WITH_AN_AXIS if rank else _ANY_RANK, x.dtype):
        case "Cast":
            return cast(s, x, x.dtype)
        case "Expand":
            sizes = [1 if rng.random() < 0.4 else n for n in x.shape[rng.randint(0, rank) :]]
            return call(s, op, x, s.literal([1, *x.shape] if s.slips() else sizes))
        case "Reshape":
            return call(s, op, x, s.literal([0 if rng.random() < 0.3 else n for n in x.shape]))
        case "Slice":
            axis = axis_of(s, x)
            end = rng.choice((x.shape[axis], 2**31 - 1, 2**63 - 1, 2**63 - 1))
            step = s.literal([rng.choice((2, -1)) if s.slips() else 1]) if rng.random() < 0.5 else None
            return call(s, op, x, s.literal([int(s.slips())]), s.literal([end]), s.literal([axis]), step)
        case "Transpose":
            return call(s, op, x, perm=tuple(range(rank)))
        case "Pad":
            return call(s, op, x, s.literal([0] * 2 * rank))
        case "Tile":
            return call(s, op, x, s.literal([1] * rank))
        case "Concat":
            return call(s, op, x, axis=axis_of(s, x))
        case "Gather":
            axis = axis_of(s, x)
            return call(s, op, x, s.literal(np.arange(x.shape[axis])), axis=axis)
        case "ReduceSum":
            return call(s, op, x, noop_with_empty_axes=1)
        case "Dropout":
            return shared(s, s.on(op, x))
    return call(s, op, x)


@pattern("Identity", nodes=3, weight=5)
def idle_node(s: Sketch) -> Value:
    """A no-op at an input, between two nodes, or at an output."""
    x = s.data()
    y = no_op(s, maybe(s, 0.5, one_of(s, s.source.ops, x.dtype), x))
    return maybe(s, 0.7, one_of(s, s.source.ops, y.dtype), y)


@pattern("Identity", nodes=3, weight=4)
def twins(s: Sketch) -> Value:
    """One call twice, with shared or copied constants; or two calls that differ a little."""
    rng = s.rng
    s.focus = s.data()
    op = one_of(s, s.source.ops, s.dtype)
    inputs, attrs, wanted = OPS[op].draw(s)
    first = s.add(op, inputs, attrs, wanted)[0]
    inputs, roll = list(inputs), rng.random()
    if roll < 0.15 and attrs:
        dropped = rng.choice(list(attrs))
        attrs = {key: value for key, value in attrs.items() if key != dropped}
    elif roll < 0.3:
        inputs, attrs, wanted = OPS[op].draw(s)
    elif roll < 0.4 and op in ARITHMETIC:
        inputs.reverse()
    elif roll < 0.8:
        inputs = [value and _copy(s, value) for value in inputs]
    second = s.add(op, inputs, attrs, wanted)[0]
    if first[1:] == second[1:] and s.allows("Add", first.dtype) and rng.random() < 0.7:
        return call(s, one_of(s, ("Add", "Mul", "Max"), first.dtype), first, second)
    maybe(s, 0.7, "Identity", first)
    return maybe(s, 0.7, "Identity", second)


def _copy(s: Sketch, value: Value) -> Value:
    constant = None if value.name in s.draft.fed else s.draft.tensors.get(value.name)
    return value if constant is None else s.leaf(constant, False)


@pattern("Identity", nodes=3, weight=3)
def folded(s: Sketch) -> Value:
    """Any operator on constants alone, and a reader of its result."""
    s.frozen, s.focus = True, None
    y = s.node(one_of(s, s.source.ops, s.dtype))[0]
    s.frozen = False
    return maybe(s, 0.9, ("Add", "Mul", "Concat", "MatMul", "Where"), y)
