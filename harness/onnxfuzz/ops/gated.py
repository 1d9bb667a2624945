"""The newer activations, most of which multiply x by a gate."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from onnxfuzz.kernels import gated
from onnxfuzz.ops.description import Call, Op, Site
from onnxfuzz.ops.drawing import draw_unary, integer_hazard, maybe

_FACTORS = (0.25, 0.5, 1.0, 1.702, 2.0, 3.0)


def _with(operands: int, **choices: Sequence[Any]) -> Callable[[Site], Call]:
    def draw(site: Site) -> Call:
        x = site.data()
        return Call([x, *(site.operand(x.shape) for _ in range(operands - 1))], maybe(site, 0.6, **choices))

    return draw


_each = partial(Op, batch="elementwise")

OPS = [
    _each(
        "Celu",
        gated.celu,
        _with(1, alpha=_FACTORS),
        "The result is alpha * (exp(x / alpha) - 1) below 0, else x.",
    ),
    _each("Mish", gated.mish, draw_unary, "The result is x * tanh(log(1 + exp(x)))."),
    _each(
        "Swish", gated.swish, _with(1, alpha=(*_FACTORS, 0.0, -1.0)), "The result is x * sigmoid(alpha * x)."
    ),
    Op("SwiGLU", gated.swiglu, _with(2, alpha=_FACTORS), "The result is A * sigmoid(alpha * A) * B."),
    Op("GeGLU", gated.geglu, _with(2, approximate=("none", "tanh", "tanh")), "The result is Gelu(A) * B."),
    _each(
        "Shrink",
        gated.shrink,
        _with(1, bias=(0.0, 0.5, 1.0, 2.0, -1.0), lambd=(0.0, 0.5, 1.0, 1.5, 4.0)),
        "The result is x + bias below -lambd, x - bias above lambd, and else 0.",
        hazards=integer_hazard(gated.shrink),
    ),
]
