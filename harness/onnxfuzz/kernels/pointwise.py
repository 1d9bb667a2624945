"""Rounding, and the standalone activation operators, each composed of simpler kernels."""

from math import pi, sqrt

import numpy as np

from onnxfuzz.kernels import activations, elementwise
from onnxfuzz.kernels.arithmetic import add, mul
from onnxfuzz.kernels.bounds import Bounds, any_zero, select
from onnxfuzz.kernels.dtypes import FLOAT32, FORMATS
from onnxfuzz.kernels.errors import require
from onnxfuzz.kernels.operands import broadcast
from onnxfuzz.kernels.readings import chosen


def ceil(x: Bounds) -> Bounds:
    return any_zero(x.moved(np.ceil))


def nearest(x: Bounds) -> Bounds:
    return any_zero(x.moved(np.rint))


def sign(x: Bounds) -> Bounds:
    result = x.moved(np.sign)
    return (any_zero(result) if x.is_float else result).undefined_where(x.undefined)


def _constant(value: float, x: Bounds) -> Bounds:
    """Bound a constant of the specification's formula, which may be held in float32 or in the dtype
    of `x`.
    """
    wide = FORMATS[x.dtype].wide
    error = abs(value) * 2 * max(float(FORMATS[dtype].unit) for dtype in (FLOAT32, x.dtype))
    return Bounds(np.array(value - error, wide), np.array(value + error, wide), x.dtype, True)


def times_gate(x: Bounds, gate: Bounds) -> Bounds:
    """x · gate. Infinity times a gate that may be 0 is undefined: the formula gives NaN, its limit 0."""
    result = mul(x, gate)
    if result.finite:
        return result
    return result.undefined_where((np.isinf(x.lo) | np.isinf(x.hi)) & ~(gate.lo > 0))


def softplus(x: Bounds) -> Bounds:
    result = activations.softplus(x)
    overflows = x.hi > np.log(FORMATS[x.dtype].largest)
    if not np.count_nonzero(overflows) or not chosen("softplus-overflows"):
        return result
    return select(overflows, Bounds.scalar(np.inf, x.dtype), result).undefined_where(x.undefined)


def leaky_relu(x: Bounds, *, alpha: float = float(np.float32(0.01))) -> Bounds:
    return any_zero(activations.leaky_relu(x, alpha))


def thresholded_relu(x: Bounds, *, alpha: float = 1.0) -> Bounds:
    """x above alpha and 0 otherwise, so NaN gives 0, as in ONNX's function."""
    above = elementwise.less(elementwise.attribute(alpha, x), x)
    return elementwise.where(above, x, Bounds.scalar(0, x.dtype)).undefined_where(x.undefined)


def hard_sigmoid(x: Bounds, *, alpha: float = float(np.float32(0.2)), beta: float = 0.5) -> Bounds:
    return activations.hard_sigmoid(x, alpha, beta)


def hard_swish(x: Bounds) -> Bounds:
    gate = add(mul(x, _constant(1 / 6, x)), Bounds.scalar(0.5, x.dtype))
    limits = (Bounds.scalar(end, x.dtype) for end in (0, 1))
    return times_gate(x, elementwise.clip(gate, *limits))


def elu(x: Bounds, *, alpha: float = 1.0) -> Bounds:
    return any_zero(activations.elu(x, alpha))


def selu(
    x: Bounds, *, alpha: float = 1.67326319217681884765625, gamma: float = 1.05070102214813232421875
) -> Bounds:
    result = mul(elu(x, alpha=alpha), _constant(gamma, x))
    # An engine may multiply the two attributes first.
    return result.undefined_where(x.lo <= 0) if abs(alpha * gamma) > FORMATS[x.dtype].largest else result


def prelu(x: Bounds, slope: Bounds) -> Bounds:
    require(broadcast(x.shape, slope.shape) == x.shape, "slope must broadcast to the shape of X")
    result = elementwise.where(elementwise.less(x, Bounds.scalar(0, x.dtype)), elementwise.mul(x, slope), x)
    return result.undefined_where(x.undefined)


def gelu(x: Bounds, *, approximate: str = "none") -> Bounds:
    require(approximate in ("none", "tanh"), f"unknown approximation {approximate!r}")
    if approximate == "none":
        gate = elementwise.erf(mul(x, _constant(sqrt(0.5), x)))
    else:
        cubic = mul(mul(mul(x, x), x), _constant(0.044715, x))
        gate = activations.tanh(mul(add(x, cubic), _constant(sqrt(2 / pi), x)))
    half = mul(x, Bounds.scalar(0.5, x.dtype))
    return times_gate(half, add(gate, Bounds.scalar(1, x.dtype)))
