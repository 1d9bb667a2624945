"""The type of a template, and the helpers that templates are written with, which add the general
near misses.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from onnxfuzz.case.model import DType, Shape
from onnxfuzz.generate import shapes
from onnxfuzz.generate.builder import DeadEnd
from onnxfuzz.generate.graph_builder import GraphBuilder
from onnxfuzz.kernels.dtypes import FORMATS, LIMITS
from onnxfuzz.ops.description import Value
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature

ARITHMETIC = ("Add", "Sub", "Mul", "Div")
ACTIVATIONS = ("Relu", "Relu", "Clip", "Sigmoid", "Tanh", "LeakyRelu", "HardSigmoid")
_KIN = (
    (*ARITHMETIC, "Min", "Max"),
    ("Relu", "Sigmoid", "Tanh", "Erf", "Exp", "Abs", "Neg", "Sqrt", "Reciprocal"),
    ("Softmax", "LogSoftmax"),
)
"""Operators that can stand in for each other."""
_RELATED = {name: kin for kin in _KIN for name in kin}
_COMMUTATIVE = frozenset({"Add", "Mul", "Min", "Max", "Sum"})

Build = Callable[[GraphBuilder], Value]


class Pattern(NamedTuple):
    build: Build
    """Adds the nodes, on the builder's focus where that fits, and returns the last result."""
    ops: tuple[str, ...]
    """The operators that work on the builder's dtype."""
    also: tuple[str, ...]
    """Other operators that it needs, in dtypes of their own."""
    nodes: int
    """How many nodes it usually adds."""
    weight: int
    floats: bool
    """Whether it makes sense only in a float type."""
    since: int
    """The oldest opset that can express it."""
    usual: range
    """The opsets in which exporters mostly wrote it, and so the ones that rewrites know best."""


def pattern(
    ops: str,
    *,
    also: str = "",
    nodes: int = 2,
    weight: int = 2,
    floats: bool = False,
    since: int = 0,
    usual: range = range(13, 22),
) -> Callable[[Build], Pattern]:
    return lambda build: Pattern(
        build, tuple(ops.split()), tuple(also.split()), nodes, weight, floats, since, usual
    )


def call(g: GraphBuilder, op: str, *inputs: Value | None, **attrs: Any) -> Value:
    """A node of a template. A near miss has a related operator, swapped operands, or a second reader."""
    rng, first = g.rng, inputs[0]
    if first and op in _RELATED and g.misses() and rng.random() < 0.5:
        op = one_of(g, _RELATED[op], first.dtype)
    if rng.random() < g.variety * (0.3 if op in _COMMUTATIVE else g.near_miss / 2 if op in ARITHMETIC else 0):
        inputs = inputs[::-1]
    return shared(g, g.add(op, inputs, attrs)[0])


def drawn(g: GraphBuilder, op: str | Sequence[str], x: Value) -> Value:
    """A node of a template whose other operands and attributes are free."""
    return shared(g, g.on(op if isinstance(op, str) else one_of(g, op, x.dtype), x))


def shared(g: GraphBuilder, value: Value) -> Value:
    """In a near miss, give `value` another use, so that a rewrite must not remove it."""
    if g.misses():
        readers = [op for op in ("Neg", "Identity", "Abs") if g.allows(op, value.dtype)]
        roll = g.rng.random() if readers and g.room > 3 else 1
        if roll < 0.35:
            g.add(g.rng.choice(readers), [value], {})
        elif roll < 0.5 and not g.depth and "If" in g.source and g.allows("Identity", value.dtype):
            _read_in_branches(g, value, readers)
        else:
            g.expose(value)
    return value


def _read_in_branches(g: GraphBuilder, value: Value, readers: Sequence[str]) -> None:
    """Read `value` inside a nested graph, a use that a rewrite misses if it looks only at nodes' operands."""
    branches = {}
    for name in ("then_branch", "else_branch"):
        with g.nested() as scope:
            branches[name] = scope.graph(g.add(g.rng.choice(readers), [value], {}))
    g.helper("If", g.either(np.array(g.rng.random() < 0.5)), **branches)


def one_of(g: GraphBuilder, ops: Sequence[str], dtype: DType) -> str:
    for _ in range(3):
        op = g.rng.choice(ops)
        if g.allows(op, dtype):
            return op
    usable = [op for op in ops if g.allows(op, dtype)]
    if not usable:
        raise DeadEnd("none of the operators is wanted in this dtype")
    return g.rng.choice(usable)


def maybe(g: GraphBuilder, chance: float, op: str | Sequence[str], x: Value) -> Value:
    """With probability `chance`, add a drawn node on `x` and return its result. Otherwise return `x`."""
    usable = [name for name in ([op] if isinstance(op, str) else op) if g.allows(name, x.dtype)]
    return drawn(g, usable, x) if usable and g.room > 0 and g.rng.random() < chance else x


def number(g: GraphBuilder, value: float, like: Value, *, scalar: bool = False) -> Value:
    """A constant that holds `value`, in a shape that broadcasts with `like`. A near miss makes it differ."""
    rng = g.rng
    if scalar or rng.random() > (0.3 + g.near_miss) * g.variety:
        shape: Shape = ()
    elif rng.random() < 0.7:
        shape = (1,) * rng.randint(1, len(like.shape) + 2)
    else:
        shape = shapes.broadcastable(rng, like.shape, True, g.elements)
    values = np.full(shape, value, np.float64)
    if values.size and g.misses():
        step = 2.0 ** -rng.randint(4, _digits(value, like.dtype))
        near = (value + 1, -value, value * 2, value * (1 + step), value + step)
        values.flat[rng.randrange(values.size)] = rng.choice(near)
    if like.dtype in LIMITS:
        low, high = LIMITS[like.dtype]
        values = np.clip(np.abs(values) if low == 0 else values, low, high)
    return g.leaf(np.asarray(values).astype(like.dtype), g.misses())


def _digits(value: float, dtype: DType) -> int:
    """Return the last binary place in which a near miss of a constant may differ.

    An optimiser may rightly accept 1.4142 for the root of 2, but a constant of few digits must match exactly.
    """
    short = float(np.float16(value)) == value and dtype in FORMATS
    return max(-int(np.log2(FORMATS[dtype].unit)) - 1, 8) if short else 8


def factor(g: GraphBuilder, like: Value, *, scalar: bool = False) -> Value:
    """An ordinary constant that is not zero."""
    choices = (2, 3, -2, 8, 0.5, 0.125, 0.3, -1.5) if like.dtype in FORMATS else (2, 3, -2, 7, -1)
    return number(g, g.rng.choice(choices), like, scalar=scalar)


def weight(g: GraphBuilder, shape: Shape, dtype: DType | None = None) -> Value:
    return g.operand(shape, dtype, "weight")


def along(g: GraphBuilder, x: Value, axis: int) -> Value:
    """A constant with a value per index of one axis of `x`, as a bias has; at times, another shape."""
    rng, rank = g.rng, len(x.shape)
    if not rank or rng.random() < 0.1 + g.near_miss:
        return weight(g, shapes.broadcastable(rng, x.shape, True, g.elements), x.dtype)
    axis %= rank
    leading = rng.choice((0, 0, 0, axis, rng.randint(0, axis + 1)))
    return weight(g, (1,) * leading + (x.shape[axis],) + (1,) * (rank - axis - 1), x.dtype)


def axis_of(g: GraphBuilder, x: Value, usual: int | None = None) -> int:
    """An axis of `x`, counted from either end."""
    rank = len(x.shape)
    axis = usual % rank if usual is not None and not g.misses() else g.rng.randrange(rank)
    return axis - rank if g.rng.random() < 0.5 else axis


def with_axes(g: GraphBuilder, op: str, x: Value, axes: Sequence[int], **attrs: Any) -> Value:
    """A node whose axes are an attribute or an input, depending on the opset."""
    sig = signature(OPS[op], g.opset)
    if sig and sig.defaults and "axes" in sig.defaults:
        return call(g, op, x, axes=tuple(axes), **attrs)
    return call(g, op, x, g.literal(axes), **attrs)


def cast(g: GraphBuilder, x: Value, dtype: DType) -> Value:
    return call(g, "Cast", x, to=int(np_dtype_to_tensor_dtype(dtype)))


def permutation(g: GraphBuilder, rank: int) -> list[int]:
    """Draw a permutation of the axes, favouring a swap of the last two and the changes of layout."""
    axes, roll = list(range(rank)), g.rng.random()
    if rank < 2 or roll < 0.04:
        return axes
    if roll < 0.25:
        return [*axes[:-2], rank - 1, rank - 2]
    if roll < 0.5 and rank > 2:
        return [0, rank - 1, *axes[1:-1]] if roll < 0.38 else [0, *axes[2:], 1]
    g.rng.shuffle(axes)
    return axes


def reshaped(g: GraphBuilder, shape: Shape) -> list[int]:
    """Another shape with as many elements, none of its sizes 0 unless the tensor is empty."""
    rng, left, sizes = g.rng, prod(shape), []
    if not left:
        return list(shape)
    for _ in range(rng.randint(0, 3)):
        sizes.append(rng.choice([n for n in range(1, 9) if left % n == 0]))
        left //= sizes[-1]
    sizes.insert(rng.randint(0, len(sizes)), left)
    return sizes
