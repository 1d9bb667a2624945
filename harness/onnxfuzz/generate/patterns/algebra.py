"""Arithmetic that an optimiser simplifies."""

from typing import Any

import numpy as np

from onnxfuzz.generate.builder import DeadEnd
from onnxfuzz.generate.graph_builder import GraphBuilder
from onnxfuzz.generate.patterns.template import (
    ARITHMETIC,
    call,
    cast,
    drawn,
    factor,
    maybe,
    number,
    one_of,
    pattern,
)
from onnxfuzz.kernels.dtypes import BOOL, FLOAT32, FORMATS, INT64, STRING
from onnxfuzz.ops.description import Value
from onnxfuzz.ops.ml_features import SUFFIXES, distinct

_LOOKUP = "ai.onnx.ml.LabelEncoder"
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "Pow": 1}
_INVERSES = (("Neg", "Neg"), ("Exp", "Log"), ("Reciprocal", "Reciprocal"), ("Abs", "Abs"), ("Relu", "Relu"))


@pattern("Div Mul", weight=3)
def reciprocal_times(g: GraphBuilder) -> Value:
    x = g.data()
    other = g.partner(x)
    if g.rng.random() < 0.5:
        x, other = other, x
    if g.allows("Reciprocal", x.dtype) and g.rng.random() < 0.15:
        return call(g, "Mul", call(g, "Reciprocal", x), other)
    return call(g, "Mul", call(g, "Div", number(g, 1, x), x), other)


@pattern("Add", weight=3)
def neutral_constant(g: GraphBuilder) -> Value:
    """An identity such as x + 0 or x * 1, or else x * 0, between two nodes."""
    x = maybe(g, 0.4, ("Neg", "Abs"), g.data())
    op = one_of(g, tuple(_NEUTRAL), x.dtype)
    operands = [x, number(g, _NEUTRAL[op] if g.rng.random() < 0.9 else 1 - _NEUTRAL[op], x)]
    y = call(g, op, *(operands if g.rng.random() < 0.8 else operands[::-1]))
    return maybe(g, 0.8, ("Neg", "Abs", "Add", "Shape"), y)


@pattern("Add Mul", nodes=3)
def constant_chain(g: GraphBuilder) -> Value:
    """Arithmetic with constants, which may be gathered into one."""
    x = g.data()
    for _ in range(g.rng.randint(2, 3)):
        x = call(g, one_of(g, ARITHMETIC, x.dtype), x, factor(g, x))
    return x


@pattern("Sub", weight=1)
def with_itself(g: GraphBuilder) -> Value:
    x = g.data()
    other = maybe(g, 0.3, ("Neg", "Identity"), x)
    return call(g, one_of(g, (*ARITHMETIC, "Min", "Max", "Equal", "Less"), x.dtype), x, other)


@pattern("Neg", weight=1)
def inverse_pair(g: GraphBuilder) -> Value:
    x = g.data()
    first, second = g.rng.choice([pair for pair in _INVERSES if all(g.allows(op, x.dtype) for op in pair)])
    return call(g, second, call(g, first, x))


@pattern("Pow", weight=1)
def simple_power(g: GraphBuilder) -> Value:
    x = maybe(g, 0.5, "Abs", g.data())
    exponents = (0, 1, 2, 3, 0.5, -0.5, -1, -2) if x.dtype in FORMATS else (0, 1, 2, 3)
    return maybe(g, 0.5, ("Sqrt", "Mul"), call(g, "Pow", x, number(g, g.rng.choice(exponents), x)))


def clip(g: GraphBuilder, x: Value) -> Value:
    limits = sorted(g.rng.choices((-6, -1, -0.5, 0, 0, 0.5, 1, 2, 6), k=2))
    return call(
        g, "Clip", x, *(number(g, n, x, scalar=True) if g.rng.random() < 0.8 else None for n in limits)
    )


@pattern("Clip", weight=3)
def stacked_limits(g: GraphBuilder) -> Value:
    """Two operators that each limit a range, which may be merged."""
    x = g.data()
    for kinds in (("Relu", "Relu", "Relu", "Clip", "Max", "Min"), ("Clip",) * 4 + ("Relu", "Min", "Max")):
        op = one_of(g, kinds, x.dtype)
        x = clip(g, x) if op == "Clip" else call(g, op, x) if op == "Relu" else call(g, op, x, factor(g, x))
    return x


@pattern("Where Less", nodes=3)
def selection(g: GraphBuilder) -> Value:
    """Where, on a comparison that may be negated, or on a constant."""
    rng, x = g.rng, g.data()
    y = g.partner(x)
    if rng.random() < 0.2:
        condition = g.partner(x, BOOL, widen=False)
    else:
        condition = call(g, one_of(g, ("Less", "Equal", "Greater"), x.dtype), x, y)
    condition = maybe(g, 0.6, "Not", condition)
    result = call(g, "Where", condition, x, y if rng.random() < 0.6 else number(g, 0, x))
    return call(g, "Where", condition, y, result) if rng.random() < 0.3 else result


@pattern("Cast", nodes=3, weight=4)
def cast_chain(g: GraphBuilder) -> Value:
    """Casts in a row, often back to the first dtype, at times with an operator between."""
    x = g.data()
    start, dtypes = x.dtype, g.source.dtypes("Cast", g.opset)
    for _ in range(g.rng.randint(1, 2)):
        x = maybe(g, 0.2, ("Add", "Abs", "Transpose", "Relu"), cast(g, x, g.rng.choice(dtypes)))
    return cast(g, x, start if g.rng.random() < 0.6 else g.rng.choice(dtypes))


@pattern(_LOOKUP, weight=1, since=11)
def lookup_chain(g: GraphBuilder) -> Value:
    """Tables that are applied one after another, which may be composed into one."""
    rng = g.rng
    kinds = [dtype for dtype in (INT64, STRING) * 3 + (FLOAT32,) if g.allows(_LOOKUP, dtype)]
    if not kinds:
        raise DeadEnd("no dtype of a table is wanted")
    g.dtype = rng.choice(kinds)
    x = g.upstream() or g.leaf(np.array(distinct(g, g.dtype, g.size(12, 1)), g.dtype), True)
    for _ in range(rng.choice((2, 2, 3))):
        dtype, count = rng.choice(kinds), rng.randint(4, 10)
        attrs: dict[str, Any] = {f"keys_{SUFFIXES[x.dtype]}s": distinct(g, x.dtype, count)}
        attrs[f"values_{SUFFIXES[dtype]}s"] = rng.choices(distinct(g, dtype, 8), k=count)
        if rng.random() < 0.8:
            attrs[f"default_{SUFFIXES[dtype]}"] = distinct(g, dtype, 1)[0]
        x = call(g, _LOOKUP, x, **attrs)
    return x


@pattern("Add", nodes=3)
def constant_operand(g: GraphBuilder) -> Value:
    """An operand that is computed from constants alone, and so is folded."""
    x = g.data()
    g.frozen = True
    folded = g.leaf(g.source.values.draw(x.shape[g.rng.randint(0, len(x.shape)) :], x.dtype, "whole"), False)
    for _ in range(g.rng.randint(1, 2)):
        op = one_of(g, (*ARITHMETIC, "Mod", "Max", "Neg", "Abs", "Floor", "Relu"), x.dtype)
        unary = op in ("Neg", "Abs", "Floor", "Relu")
        folded = drawn(g, op, folded) if unary or op == "Mod" else call(g, op, folded, factor(g, folded))
    g.frozen = False
    return call(g, one_of(g, ARITHMETIC, x.dtype), x, folded)
