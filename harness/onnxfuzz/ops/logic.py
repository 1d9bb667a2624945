"""Boolean and bitwise operators, and further comparisons."""

from functools import partial

import numpy as np

from onnxfuzz.kernels import logic
from onnxfuzz.ops.description import Call, Op, Site
from onnxfuzz.ops.drawing import draw_binary, draw_unary, maybe, uniform


def _draw_bit_shift(site: Site) -> Call:
    x = site.data()
    amounts = site.partner(x)
    if site.rng.random() < 0.8:
        amounts = site.literal(uniform(site, amounts.shape, 0, 8 * x.dtype.itemsize + 2), x.dtype)
    return Call([x, amounts], {"direction": site.rng.choice(("LEFT", "RIGHT"))})


def _draw_is_inf(site: Site) -> Call:
    return Call([site.data()], maybe(site, 0.5, detect_negative=(0, 0, 1), detect_positive=(0, 0, 1)))


_each = partial(Op, batch="elementwise")
_BITS = {"And": np.bitwise_and, "Or": np.bitwise_or, "Xor": np.bitwise_xor}
_COMPARISONS = {
    "Greater": (logic.greater, ">"),
    "GreaterOrEqual": (logic.greater_or_equal, ">="),
    "LessOrEqual": (logic.less_or_equal, "<="),
}

OPS = [
    _each("Not", logic.invert, draw_unary, "The result is the negation of x.", since=1),
    _each("BitwiseNot", logic.invert, draw_unary, "The result is x with every bit flipped."),
    _each(
        "BitShift",
        logic.bit_shift,
        _draw_bit_shift,
        "The bits of X move by Y places. From opset 28, a negative Y or one of the type's width or more "
        "leaves -1 for a negative X moved right, and else 0.",
    ),
    _each(
        "IsInf", logic.is_inf, _draw_is_inf, "The result is true where x is an infinity of a detected sign."
    ),
    _each("IsNaN", logic.is_nan, draw_unary, "The result is true where x is NaN."),
    *(
        _each(prefix + name, partial(logic.bitwise, bits), draw_binary, f"The result is A {name.lower()} B.")
        for name, bits in _BITS.items()
        for prefix in ("", "Bitwise")
    ),
    *(
        _each(name, kernel, draw_binary, f"The result is A {sign} B, after broadcasting.")
        for name, (kernel, sign) in _COMPARISONS.items()
    ),
]
