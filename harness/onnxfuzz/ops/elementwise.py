"""Operators that work element by element."""

from collections.abc import Callable
from functools import partial

from onnxfuzz.kernels import activations, division, elementwise, powers
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, FORMATS, INT32, INT64, NAMES
from onnxfuzz.ops.description import Call, Op, Site, Value
from onnxfuzz.ops.drawing import EXACT_INTEGERS, draw_binary, draw_unary, integer_hazard, maybe, no_traits

_EXPONENTS = (2, 2, 3, 1, 0, 4, 0.5, -1, -2, -0.5, 1.5)
_EXPONENT_DTYPES = (*NAMES, FLOAT32, FLOAT32, FLOAT32, FLOAT16, FLOAT64, INT32, INT64)


def _draw_positive(site: Site) -> Call:
    """Draw an operand that is often positive, for a function that is NaN on half of the ordinary values."""
    x = site.data()
    fresh = site.upstream() is None and site.rng.random() < 0.5
    return Call([site.operand(x.shape, role="positive") if fresh else x], {})


def _draw_variadic(site: Site) -> Call:
    operands = [site.data()]
    for position in range(site.rng.choice((0, 1, 1, 1, 2, 2, 4))):
        # Only one partner may widen: two could disagree on a size.
        operands.append(site.partner(operands[0], widen=not position))
    site.rng.shuffle(operands)
    return Call(operands, {})


def _draw_mod(site: Site) -> Call:
    forced = site.dtype in FORMATS and site.opset < 28
    return draw_binary(site)._replace(attrs={"fmod": 1} if forced else maybe(site, 0.6, fmod=(0, 1, 1)))


def _draw_pow(site: Site) -> Call:
    rng, x = site.rng, site.data()
    dtype = x.dtype if rng.random() < 0.7 or site.opset < 12 else rng.choice(_EXPONENT_DTYPES)
    if dtype == BOOL or (dtype == BFLOAT16 and site.opset < 15):
        dtype = FLOAT32
    if rng.random() < 0.5:
        return Call([x, site.partner(x, dtype)], {})
    exponent = rng.choice(_EXPONENTS) if dtype in FORMATS else rng.choice((0, 1, 2, 2, 3, rng.randrange(64)))
    return Call([x, site.literal(exponent if rng.random() < 0.7 else [exponent], dtype)], {})


def _draw_clip(site: Site) -> Call:
    rng, x = site.rng, site.data()
    if rng.random() < 0.4:
        ends = sorted(rng.sample((0, 0, 1, 2, 6) if x.dtype.kind == "u" else (-6, -1, 0, 0, 1, 6), 2))
        return Call([x, *(site.literal(end, x.dtype) if rng.random() < 0.8 else None for end in ends)], {})
    return Call([x, *(site.operand((), role="weight") if rng.random() < 0.7 else None for _ in "12")], {})


def _draw_where(site: Site) -> Call:
    rng, x = site.rng, site.data()
    widens = rng.random() < 0.5
    branches = [x, site.partner(x, widen=widens)]
    rng.shuffle(branches)
    return Call([site.partner(x, BOOL, widen=not widens), *branches], {})


def _draw_dropout(site: Site) -> Call:
    rng = site.rng
    inputs: list[Value | None] = [site.data(), None, None]
    if rng.random() < 0.6:
        inputs[1] = site.literal(rng.choice((0, 0, 0.25, 0.5, 0.75)), rng.choice((FLOAT32, FLOAT16, FLOAT64)))
    if rng.random() < 0.5:
        inputs[2] = site.literal(rng.random() < 0.3, BOOL)
    return Call(inputs, maybe(site, 0.3, seed=(0, 1, 12345)), (True, rng.random() < 0.3))


def _identity(x: Bounds) -> Bounds:
    return x


_each = partial(Op, batch="elementwise")


def _arithmetic(name: str, kernel: Callable[..., Bounds], draw: Callable[[Site], Call], rule: str) -> Op:
    return _each(name, kernel, draw, rule + EXACT_INTEGERS, hazards=integer_hazard(kernel))


OPS = [
    _arithmetic("Add", elementwise.add, draw_binary, "The result is A + B, after broadcasting."),
    _arithmetic("Sub", elementwise.sub, draw_binary, "The result is A - B, after broadcasting."),
    _arithmetic("Mul", elementwise.mul, draw_binary, "The result is A * B, after broadcasting."),
    _arithmetic("Neg", elementwise.neg, draw_unary, "The result is -x."),
    _arithmetic("Abs", elementwise.absolute, draw_unary, "The result is |x|."),
    _each("Reciprocal", elementwise.reciprocal, draw_unary, "The result is 1 / x, as in IEEE 754.", since=6),
    _each("Sqrt", elementwise.sqrt, _draw_positive, "The result is the square root; NaN below 0.", since=6),
    _each("Exp", elementwise.exp, draw_unary, "The result is e to the power x.", since=6),
    _each("Log", elementwise.log, _draw_positive, "The result is the natural logarithm of x.", since=6),
    _each("Expm1", elementwise.expm1, draw_unary, "The result is exp(x) - 1, accurate near 0 too."),
    _each("Log1p", elementwise.log1p, draw_unary, "The result is log(1 + x), accurate near 0 too."),
    _each("Erf", elementwise.erf, draw_unary, "The result is the error function of x."),
    _each("Tanh", activations.tanh, draw_unary, "The result is the hyperbolic tangent of x.", since=6),
    _each("Sigmoid", activations.sigmoid, draw_unary, "The result is 1 / (1 + exp(-x)).", since=6),
    _each("Relu", elementwise.relu, draw_unary, "The result is max(0, x).", since=6),
    _each("Floor", elementwise.floor, draw_unary, "The result is the largest whole number <= x.", since=6),
    _each("Identity", _identity, draw_unary, "The result is the input.", since=1),
    _each(
        "Min",
        elementwise.minimum,
        _draw_variadic,
        "The result is the smallest input element, or NaN if any is.",
    ),
    _each(
        "Max",
        elementwise.maximum,
        _draw_variadic,
        "The result is the largest input element, or NaN if any is.",
    ),
    _each("Mean", elementwise.mean, _draw_variadic, "The result is the broadcast inputs' mean."),
    _each("Equal", elementwise.equal, draw_binary, "The result is A == B, after broadcasting."),
    _each("Less", elementwise.less, draw_binary, "The result is A < B, after broadcasting."),
    _each("Where", elementwise.where, _draw_where, "The result is X where the condition holds, else Y."),
    _each(
        "Mod",
        powers.mod,
        _draw_mod,
        "The remainder is exact, and has the divisor's sign, or with fmod=1 the dividend's. Integer x % 0 "
        "and MIN % -1 have no defined value, so any value or a clean error is acceptable, but not the death "
        "of the process.",
        hazards=lambda inputs, _: division.hazards(*inputs),
    ),
    _each(
        "Pow",
        powers.power,
        _draw_pow,
        "The result is X to the power Y, in the type of X." + EXACT_INTEGERS,
        hazards=integer_hazard(powers.power, "power that is no integer of the type"),
    ),
    Op("Clip", elementwise.clip, _draw_clip, "The result is Min(max, Max(input, min))."),
    Op(
        "Dropout",
        elementwise.dropout,
        _draw_dropout,
        "Outside training, or with a ratio of 0, the output is the input and the mask is all true. In "
        "training each element is 0 or x / (1 - ratio).",
        structural=(1, 2),
        traits=no_traits,
    ),
]
