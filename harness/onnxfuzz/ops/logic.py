"""Boolean and bitwise operators, and further comparisons."""

from functools import partial

import numpy as np

from onnxfuzz.kernels import logic
from onnxfuzz.ops.description import Op
from onnxfuzz.ops.drawing import draw_binary, draw_unary

_each = partial(Op, batch="elementwise", since=7)
_BITS = {"And": np.bitwise_and, "Or": np.bitwise_or, "Xor": np.bitwise_xor}
_COMPARISONS = {
    "Greater": (logic.greater, ">"),
    "GreaterOrEqual": (logic.greater_or_equal, ">="),
    "LessOrEqual": (logic.less_or_equal, "<="),
}

OPS = [
    _each("Not", logic.invert, draw_unary, "The result is the negation of x.", since=1),
    _each("BitwiseNot", logic.invert, draw_unary, "The result is x with every bit flipped."),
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
