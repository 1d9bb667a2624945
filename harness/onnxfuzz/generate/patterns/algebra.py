"""Arithmetic that an optimiser simplifies."""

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
from onnxfuzz.generate.sketch import Sketch
from onnxfuzz.kernels.dtypes import BOOL, FORMATS
from onnxfuzz.ops.description import Value

_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "Pow": 1}
_INVERSES = (("Neg", "Neg"), ("Exp", "Log"), ("Reciprocal", "Reciprocal"), ("Abs", "Abs"), ("Relu", "Relu"))


@pattern("Div Mul", weight=3)
def reciprocal_times(s: Sketch) -> Value:
    x = s.data()
    other = s.partner(x)
    if s.rng.random() < 0.5:
        x, other = other, x
    if s.allows("Reciprocal", x.dtype) and s.rng.random() < 0.15:
        return call(s, "Mul", call(s, "Reciprocal", x), other)
    return call(s, "Mul", call(s, "Div", number(s, 1, x), x), other)


@pattern("Add", weight=3)
def neutral_constant(s: Sketch) -> Value:
    """x + 0, x * 1 and their kin, or x * 0, between two nodes."""
    x = maybe(s, 0.4, ("Neg", "Abs"), s.data())
    op = one_of(s, tuple(_NEUTRAL), x.dtype)
    operands = [x, number(s, _NEUTRAL[op] if s.rng.random() < 0.9 else 1 - _NEUTRAL[op], x)]
    y = call(s, op, *(operands if s.rng.random() < 0.8 else operands[::-1]))
    return maybe(s, 0.8, ("Neg", "Abs", "Add", "Shape"), y)


@pattern("Add Mul", nodes=3)
def constant_chain(s: Sketch) -> Value:
    """Arithmetic with constants, which may be gathered into one."""
    x = s.data()
    for _ in range(s.rng.randint(2, 3)):
        x = call(s, one_of(s, ARITHMETIC, x.dtype), x, factor(s, x))
    return x


@pattern("Sub", weight=1)
def with_itself(s: Sketch) -> Value:
    x = s.data()
    other = maybe(s, 0.3, ("Neg", "Identity"), x)
    return call(s, one_of(s, (*ARITHMETIC, "Min", "Max", "Equal", "Less"), x.dtype), x, other)


@pattern("Neg", weight=1)
def inverse_pair(s: Sketch) -> Value:
    x = s.data()
    first, second = s.rng.choice([pair for pair in _INVERSES if all(s.allows(op, x.dtype) for op in pair)])
    return call(s, second, call(s, first, x))


@pattern("Pow", weight=1)
def simple_power(s: Sketch) -> Value:
    x = maybe(s, 0.5, "Abs", s.data())
    exponents = (0, 1, 2, 3, 0.5, -0.5, -1, -2) if x.dtype in FORMATS else (0, 1, 2, 3)
    return maybe(s, 0.5, ("Sqrt", "Mul"), call(s, "Pow", x, number(s, s.rng.choice(exponents), x)))


def clip(s: Sketch, x: Value) -> Value:
    limits = sorted(s.rng.choices((-6, -1, -0.5, 0, 0, 0.5, 1, 2, 6), k=2))
    return call(
        s, "Clip", x, *(number(s, n, x, scalar=True) if s.rng.random() < 0.8 else None for n in limits)
    )


@pattern("Clip", weight=3)
def stacked_limits(s: Sketch) -> Value:
    """Two operators that each limit a range, which may be merged."""
    x = s.data()
    for kinds in (("Relu", "Relu", "Relu", "Clip", "Max", "Min"), ("Clip",) * 4 + ("Relu", "Min", "Max")):
        op = one_of(s, kinds, x.dtype)
        x = clip(s, x) if op == "Clip" else call(s, op, x) if op == "Relu" else call(s, op, x, factor(s, x))
    return x


@pattern("Where Less", nodes=3)
def selection(s: Sketch) -> Value:
    """Where, on a comparison that may be negated, or on a constant."""
    rng, x = s.rng, s.data()
    y = s.partner(x)
    if rng.random() < 0.2:
        condition = s.partner(x, BOOL, widen=False)
    else:
        condition = call(s, one_of(s, ("Less", "Equal", "Greater"), x.dtype), x, y)
    condition = maybe(s, 0.6, "Not", condition)
    result = call(s, "Where", condition, x, y if rng.random() < 0.6 else number(s, 0, x))
    return call(s, "Where", condition, y, result) if rng.random() < 0.3 else result


@pattern("Cast", nodes=3, weight=4)
def cast_chain(s: Sketch) -> Value:
    """Casts in a row, often back to the first dtype, at times with an operator between."""
    x = s.data()
    start, dtypes = x.dtype, s.source.dtypes("Cast", s.opset)
    for _ in range(s.rng.randint(1, 2)):
        x = maybe(s, 0.2, ("Add", "Abs", "Transpose", "Relu"), cast(s, x, s.rng.choice(dtypes)))
    return cast(s, x, start if s.rng.random() < 0.6 else s.rng.choice(dtypes))


@pattern("Add", nodes=3)
def constant_operand(s: Sketch) -> Value:
    """An operand that is computed from constants alone, and so is folded."""
    x = s.data()
    s.frozen = True
    folded = s.leaf(s.source.values.draw(x.shape[s.rng.randint(0, len(x.shape)) :], x.dtype, "whole"), False)
    for _ in range(s.rng.randint(1, 2)):
        op = one_of(s, (*ARITHMETIC, "Mod", "Max", "Neg", "Abs", "Floor", "Relu"), x.dtype)
        unary = op in ("Neg", "Abs", "Floor", "Relu")
        folded = drawn(s, op, folded) if unary or op == "Mod" else call(s, op, folded, factor(s, folded))
    s.frozen = False
    return call(s, one_of(s, ARITHMETIC, x.dtype), x, folded)
