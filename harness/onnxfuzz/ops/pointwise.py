"""Sum, rounding, and the activations that optimisers fuse into the node before."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from onnxfuzz.kernels import activations, elementwise, pointwise
from onnxfuzz.ops.description import Call, Op, Site
from onnxfuzz.ops.drawing import draw_binary, draw_unary, integer_hazard, maybe

_FACTORS = (0.125, 0.25, 0.5, 1.0, 2.0, -0.5)


def _with(**choices: Sequence[Any]) -> Callable[[Site], Call]:
    return lambda site: Call([site.data()], maybe(site, 0.6, **choices))


def _draw_sum(site: Site) -> Call:
    if site.opset < 8:  # Sum did not broadcast yet.
        x = site.data()
        return Call([x, *(site.operand(x.shape) for _ in range(site.rng.randint(0, 3)))], {})
    a, b = draw_binary(site).inputs
    more = [site.partner(a, widen=False) for _ in range(site.rng.choice((0, 0, 1, 2))) if a]
    return Call([a, b, *more] if site.rng.random() < 0.9 else [a], {})


def _draw_prelu(site: Site) -> Call:
    x = site.data()
    return Call([x, site.partner(x, widen=False)], {})


_each = partial(Op, batch="elementwise")
_alpha = _with(alpha=_FACTORS)

OPS = [
    _each("Sum", elementwise.total, _draw_sum, "The result is the sum of the broadcast inputs."),
    _each("Ceil", pointwise.ceil, draw_unary, "The result is the smallest whole number >= x."),
    _each(
        "Round", pointwise.nearest, draw_unary, "The result is the nearest whole number; halves go to even."
    ),
    _each("Sign", pointwise.sign, draw_unary, "The result is -1, 0 or 1, as x is below, at or above 0."),
    _each("Softplus", pointwise.softplus, draw_unary, "The result is log(1 + exp(x))."),
    _each("Softsign", activations.softsign, draw_unary, "The result is x / (1 + |x|)."),
    _each("LeakyRelu", pointwise.leaky_relu, _alpha, "The result is alpha * x below 0, else x."),
    _each("ThresholdedRelu", pointwise.thresholded_relu, _alpha, "The result is x above alpha, else 0."),
    _each("Elu", pointwise.elu, _alpha, "The result is alpha * (exp(x) - 1) below 0, else x."),
    _each("HardSwish", pointwise.hard_swish, draw_unary, "The result is x * max(0, min(1, x / 6 + 0.5))."),
    _each(
        "Selu",
        pointwise.selu,
        _with(alpha=_FACTORS, gamma=_FACTORS),
        "The result is gamma * alpha * (exp(x) - 1) up to 0, else gamma * x.",
    ),
    _each(
        "HardSigmoid",
        pointwise.hard_sigmoid,
        _with(alpha=_FACTORS, beta=_FACTORS),
        "The result is max(0, min(1, alpha * x + beta)).",
    ),
    _each(
        "Gelu",
        pointwise.gelu,
        _with(approximate=("none", "tanh", "tanh")),
        "The result is x / 2 * (1 + erf(x / sqrt(2))), or the formula with tanh where that is asked for.",
    ),
    Op(
        "PRelu",
        pointwise.prelu,
        _draw_prelu,
        "The result is slope * x below 0, else x.",
        hazards=integer_hazard(pointwise.prelu),
    ),
]
