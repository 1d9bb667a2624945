"""Div."""

from onnxfuzz.kernels import division
from onnxfuzz.ops.description import Call, Op, Site


def draw_binary(site: Site) -> Call:
    """Two operands in any broadcast form, with the main one on either side."""
    first = site.data()
    pair = [first, site.partner(first)]
    return Call(pair if site.rng.random() < 0.6 else pair[::-1], {})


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
        shapes=lambda shapes, _: [division.broadcast(*shapes)],
        since=7,
    )
]
