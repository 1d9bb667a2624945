"""The circular and hyperbolic functions, and their inverses."""

from collections.abc import Callable

import numpy as np

from onnxfuzz.kernels.allowances import ERRORS
from onnxfuzz.kernels.arithmetic import increasing, magnitude, neg, rounded
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FLOAT32, Array
from onnxfuzz.kernels.elementwise import absolute


def sin(x: Bounds) -> Bounds:
    return _wave(np.sin, np.cos, x)


def cos(x: Bounds) -> Bounds:
    return _wave(np.cos, np.sin, x)


def _wave(function: Callable[[Array], Array], slope: Callable[[Array], Array], x: Bounds) -> Bounds:
    middle = x.lo if x.lo is x.hi else x.lo / 2 + x.hi / 2
    radius = np.minimum(x.hi - middle + _period_error(x), 2)
    centre, reach = function(middle), radius * (np.abs(slope(middle)) + radius / 2)
    return rounded(np.maximum(centre - reach, -1), np.minimum(centre + reach, 1), "trigonometric", x)


def tan(x: Bounds) -> Bounds:
    """Undefined where the operand is within rounding of a pole."""
    error = _period_error(x)
    start, end = x.lo - error, x.hi + error
    lo, hi = np.tan(start), np.tan(end)
    pole = np.isfinite(error) & ((end - start > 3) | (hi < lo))
    return rounded(lo, np.where(np.isnan(lo), lo, hi), "trigonometric", x).undefined_where(pole)


def _period_error(x: Bounds) -> Array:
    """Return the error of range reduction. No library does that in 16 bits, even for a 16-bit float."""
    error: Array = magnitude(x) * ERRORS["period", FLOAT32 if x.dtype.itemsize == 2 else x.dtype].relative
    return error


def asin(x: Bounds) -> Bounds:
    return increasing(np.arcsin, "trigonometric", x)


def acos(x: Bounds) -> Bounds:
    return increasing(lambda v: np.arccos(-v), "trigonometric", neg(x))


def atan(x: Bounds) -> Bounds:
    return increasing(np.arctan, "trigonometric", x)


def sinh(x: Bounds) -> Bounds:
    return increasing(np.sinh, "trigonometric", x)


def cosh(x: Bounds) -> Bounds:
    return increasing(np.cosh, "trigonometric", absolute(x))


def asinh(x: Bounds) -> Bounds:
    return increasing(np.arcsinh, "trigonometric", x)


def acosh(x: Bounds) -> Bounds:
    return increasing(np.arccosh, "trigonometric", x)


def atanh(x: Bounds) -> Bounds:
    return increasing(np.arctanh, "trigonometric", x)
