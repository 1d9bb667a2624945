"""The newer activations, most of which multiply x by a gate."""

import numpy as np

from onnxfuzz.kernels import activations, integers
from onnxfuzz.kernels.arithmetic import add, divide, increasing, mul, neg, rounded
from onnxfuzz.kernels.bounds import Bounds, either
from onnxfuzz.kernels.elementwise import attribute, less, where
from onnxfuzz.kernels.errors import CannotJudge, require
from onnxfuzz.kernels.pointwise import gelu, times_gate


def celu(x: Bounds, *, alpha: float = 1.0) -> Bounds:
    """max(0, x) + min(0, alpha·(exp(x / alpha) - 1)), or by ONNX's function alpha·Elu(x / alpha)."""
    if not 0 < alpha < np.inf:
        raise CannotJudge("the formula and ONNX's function agree only for a positive alpha")
    scale = attribute(alpha, x)
    below = divide(x.moved(lambda values: np.minimum(values, 0)), scale)
    curve = mul(increasing(np.expm1, "expm1", below), scale)
    result = where(less(x, Bounds.scalar(0, x.dtype)), curve, rounded(x.lo, x.hi, "div", x))
    return result.undefined_where(x.undefined)


def mish(x: Bounds) -> Bounds:
    return times_gate(x, activations.tanh(activations.softplus(x)))


def swish(x: Bounds, *, alpha: float = 1.0) -> Bounds:
    return times_gate(x, activations.sigmoid(mul(x, attribute(alpha, x))))


def swiglu(a: Bounds, b: Bounds, *, alpha: float = 1.0) -> Bounds:
    require(a.shape == b.shape, "A and B must have one shape")
    return mul(swish(a, alpha=alpha), b)


def geglu(a: Bounds, b: Bounds, *, approximate: str = "none") -> Bounds:
    require(a.shape == b.shape, "A and B must have one shape")
    return mul(gelu(a, approximate=approximate), b)


def shrink(x: Bounds, *, bias: float = 0.0, lambd: float = 0.5) -> Bounds:
    """x + bias below -lambd, x - bias above lambd, and else 0, which includes NaN."""
    if x.is_float:
        wide, limit, shift = x, attribute(lambd, x), attribute(bias, x)
        raised, lowered = add(x, shift), add(x, neg(shift))
    else:
        # ONNX's function body converts the attributes to integers, whereas the text converts the result.
        wide = integers.widened(x)
        limit = either(*(Bounds.exactly(np.array(value)) for value in (lambd, np.trunc(lambd))))
        raised, lowered = (
            integers.narrowed(wide.lo + np.floor(step), wide.hi + np.ceil(step), x.dtype)
            for step in (bias, -bias)
        )
    result = where(
        less(wide, neg(limit)), raised, where(less(limit, wide), lowered, Bounds.scalar(0, x.dtype))
    )
    return result.undefined_where(x.undefined)
