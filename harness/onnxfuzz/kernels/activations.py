"""The eleven activations of the recurrent operators, and how they are given their parameters."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from onnxfuzz.kernels.arithmetic import add, clamp, increasing, mul, squashing
from onnxfuzz.kernels.bounds import Bounds, either, select
from onnxfuzz.kernels.dtypes import Array
from onnxfuzz.kernels.errors import InvalidOperands
from onnxfuzz.kernels.readings import chosen

Activation = Callable[[Bounds], Bounds]


def relu(x: Bounds) -> Bounds:
    return clamp(x, 0, np.inf)


def tanh(x: Bounds) -> Bounds:
    return squashing(np.tanh, "tanh", x)


def sigmoid(x: Bounds) -> Bounds:
    return squashing(lambda v: 1 / (1 + np.exp(-v)), "sigmoid", x)


def softsign(x: Bounds) -> Bounds:
    """x / (1 + |x|), which is NaN at infinity, as in ONNX's function."""
    return increasing(lambda v: v / (1 + np.abs(v)), "softsign", x)


def softplus(x: Bounds) -> Bounds:
    return increasing(lambda v: np.logaddexp(0, v), "softplus", x)


def affine(x: Bounds, alpha: float, beta: float) -> Bounds:
    return add(_scaled(x, alpha), Bounds.scalar(beta, x.dtype))


def leaky_relu(x: Bounds, alpha: float) -> Bounds:
    return _piecewise(x, 0, _scaled(x, alpha), inclusive=True)


def thresholded_relu(x: Bounds, alpha: float) -> Bounds:
    inclusive = bool(np.count_nonzero(x.lo == alpha)) and chosen("threshold-inclusive")
    zero = Bounds.scalar(0, x.dtype)
    result = _piecewise(x, alpha, zero, inclusive)
    return result if x.finite else select(np.isnan(x.lo), zero, result)


def scaled_tanh(x: Bounds, alpha: float, beta: float) -> Bounds:
    return _scaled(tanh(_scaled(x, beta)), alpha)


def hard_sigmoid(x: Bounds, alpha: float, beta: float) -> Bounds:
    return clamp(affine(x, alpha, beta), 0, 1)


def elu(x: Bounds, alpha: float) -> Bounds:
    negative = x.moved(lambda v: np.minimum(v, 0))
    return _piecewise(x, 0, _scaled(increasing(np.expm1, "expm1", negative), alpha), inclusive=True)


def _scaled(x: Bounds, factor: float) -> Bounds:
    return mul(x, Bounds.scalar(factor, x.dtype))


def _piecewise(x: Bounds, threshold: float, below: Bounds, inclusive: bool) -> Bounds:
    """x itself above the threshold, and `below` elsewhere; both where an interval lies across it."""
    above: Callable[[Array, float], Array] = np.greater_equal if inclusive else np.greater
    if x.lo is x.hi and below.lo is below.hi:
        values = np.where(above(x.lo, threshold) | np.isnan(x.lo), x.lo, below.lo)
        return Bounds(values, values, x.dtype)
    surely = above(x.lo, threshold) | np.isnan(x.lo)
    result = select(surely, x, below)
    across = above(x.hi, threshold) & ~surely
    if np.count_nonzero(across):
        result = select(across, either(x, below), result)
    return result


class Definition(NamedTuple):
    function: Callable[..., Bounds]
    defaults: tuple[float, ...] = ()
    """The defaults of alpha and then beta, which are those of the operator of the same name, in float32."""


ACTIVATIONS = {
    "Sigmoid": Definition(sigmoid),
    "Tanh": Definition(tanh),
    "Relu": Definition(relu),
    "Softsign": Definition(softsign),
    "Softplus": Definition(softplus),
    "LeakyRelu": Definition(leaky_relu, (float(np.float32(0.01)),)),
    "ThresholdedRelu": Definition(thresholded_relu, (1.0,)),
    "Elu": Definition(elu, (1.0,)),
    "HardSigmoid": Definition(hard_sigmoid, (float(np.float32(0.2)), 0.5)),
    "Affine": Definition(affine, (0.0, 0.0)),
    "ScaledTanh": Definition(scaled_tanh, (0.0, 0.0)),
}
_UNIT_DEFAULTS = {"Affine": (1.0, 0.0), "ScaledTanh": (1.0, 1.0)}
_SPELLING = {name.lower(): name for name in ACTIVATIONS}


def bind(names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]) -> list[Activation]:
    """Bind each activation to its parameters.

    Alphas and betas are consumed in order, and then defaults apply.
    """
    bound: list[Activation] = []
    consumed = [0, 0]
    for position, given_name in enumerate(names):
        name = _SPELLING.get(given_name.lower())
        if name is None:
            raise InvalidOperands(f"unknown activation {given_name!r}")
        function, defaults = ACTIVATIONS[name]
        parameters = []
        for which, given in enumerate((alphas, betas)[: len(defaults)]):
            index = consumed[which]
            consumed[which] += 1
            if given and index != position and chosen("parameter-slots"):
                index = position
            if index < len(given):
                parameters.append(given[index])
            elif name in _UNIT_DEFAULTS and chosen("unit-defaults"):
                parameters.append(_UNIT_DEFAULTS[name][which])
            else:
                parameters.append(defaults[which])
        bound.append(_with(function, parameters) if parameters else function)
    return bound


def _with(function: Callable[..., Bounds], parameters: list[float]) -> Activation:
    return lambda x: function(x, *parameters)
