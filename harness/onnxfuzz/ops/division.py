"""Div."""

from onnxfuzz.kernels import division
from onnxfuzz.kernels.operands import broadcast
from onnxfuzz.ops.description import Op
from onnxfuzz.ops.drawing import draw_binary

OPS = [
    Op(
        "Div",
        division.div,
        draw_binary,
        "Floats divide as in IEEE 754. Integer quotients are exact and truncate toward zero; x / 0 and "
        "MIN / -1 have no defined value, so any value or a clean error is acceptable, but not the death of "
        "the process.",
        hazards=lambda inputs, _: division.hazards(*inputs),
        batch="elementwise",
        shapes=lambda shapes, _: [broadcast(*shapes)],
    )
]
