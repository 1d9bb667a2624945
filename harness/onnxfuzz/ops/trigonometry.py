"""The circular and hyperbolic functions, and their inverses."""

from collections.abc import Callable
from functools import partial

from onnxfuzz.kernels import trigonometry
from onnxfuzz.ops.description import Call, Op, Site
from onnxfuzz.ops.drawing import draw_unary, uniform


def _mostly_within(low: float, high: float) -> Callable[[Site], Call]:
    """Return a draw that is mostly in this range, for a function that is NaN on many ordinary values."""

    def draw(site: Site) -> Call:
        x = site.data()
        fresh = site.upstream() is None and site.rng.random() < 0.6
        return Call([site.literal(uniform(site, x.shape, low, high), x.dtype) if fresh else x], {})

    return draw


_each = partial(Op, batch="elementwise")
_unit = _mostly_within(-1, 1)

OPS = [
    _each("Sin", trigonometry.sin, draw_unary, "The result is the sine of x."),
    _each("Cos", trigonometry.cos, draw_unary, "The result is the cosine of x."),
    _each("Tan", trigonometry.tan, draw_unary, "The result is the tangent of x."),
    _each("Asin", trigonometry.asin, _unit, "The result is the arcsine of x; NaN outside [-1, 1]."),
    _each("Acos", trigonometry.acos, _unit, "The result is the arccosine of x; NaN outside [-1, 1]."),
    _each("Atan", trigonometry.atan, draw_unary, "The result is the arctangent of x."),
    _each("Sinh", trigonometry.sinh, draw_unary, "The result is the hyperbolic sine of x."),
    _each("Cosh", trigonometry.cosh, draw_unary, "The result is the hyperbolic cosine of x."),
    _each("Asinh", trigonometry.asinh, draw_unary, "The result is the inverse hyperbolic sine of x."),
    _each(
        "Acosh",
        trigonometry.acosh,
        _mostly_within(1, 4),
        "The result is the inverse hyperbolic cosine of x; NaN below 1.",
    ),
    _each(
        "Atanh",
        trigonometry.atanh,
        _unit,
        "The result is the inverse hyperbolic tangent of x; NaN outside [-1, 1].",
    ),
]
