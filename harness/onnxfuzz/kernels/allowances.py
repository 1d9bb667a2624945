"""The one table of how far a correct float implementation may stray from the real result, per operation.

An entry has a reason that holds for any reasonable implementation. It is never widened to fit one runtime.
"""

from typing import Any, NamedTuple

import numpy as np

from onnxfuzz.kernels.dtypes import BFLOAT16, FLOAT16, FORMATS, DType, Format


class Allowance(NamedTuple):
    """In units of the dtype's roundoff u: an error of `relative`·u·|result| + `absolute`·u, or underflow."""

    relative: float
    absolute: float = 0
    flushes: bool = True
    """Whether a subnormal result may be flushed or inexact.

    IEEE 754 forbids that for its basic operations.
    """


TABLE = {
    # One rounding to the dtype, with a margin for rounding twice.
    "round": Allowance(2, flushes=False),
    # Relative to |a| + |b|, which covers any reassociation with the neighbouring additions.
    "add": Allowance(4, flushes=False),
    "mul": Allowance(2, flushes=False),
    # A product with a rounded reciprocal is accepted.
    "div": Allowance(4, flushes=False),
    "sqrt": Allowance(4, flushes=False),
    # Per term of a sum of products, relative to the sum of the terms' magnitudes: any order, fused or not.
    "sum": Allowance(1),
    # Vector maths libraries promise 1 to 4 ulp, and an ulp is up to 2u.
    "exp": Allowance(8),
    "log": Allowance(8, 2),
    # Rational approximations on a clamped input: their error is absolute, 5e-7 in float32.
    "sigmoid": Allowance(2, 8.4),
    # It may be computed as 2·sigmoid(2x) - 1, which doubles that error.
    "tanh": Allowance(2, 16.8),
    # exp(x) - 1 and log(1 + exp(x)), as the specification spells them, cancel or absorb near 1.
    "expm1": Allowance(8, 8),
    "softplus": Allowance(8, 8),
    "softsign": Allowance(6),
    # A rational approximation, like sigmoid.
    "erf": Allowance(8, 8.4),
    # The same as exp. Expm1 and Log1p exist to keep small results, and the specification demands it.
    "near zero": Allowance(8, flushes=False),
    # The same as exp, plus an absolute error. Near a zero of the result, the usual formulas subtract numbers
    # of about 1: pi/2 - asin(x), (exp(x) - exp(-x)) / 2, log(x + sqrt(x² + 1)).
    "trigonometric": Allowance(8, 8),
    # The error in the operand of sin, cos and tan, since range reduction rounds at the size of the operand.
    "period": Allowance(2),
    # The same as exp. The kernel scales it by how much computing through a logarithm amplifies the error.
    "pow": Allowance(8),
    # The value and the zero point may be converted and scaled separately, so this is relative to (|x| + |zero
    # point|)·scale.
    "dequantize": Allowance(4, flushes=False),
}


class Error(NamedTuple):
    """An allowance in the wide type, as arrays of rank 0: NumPy is slower with scalars."""

    relative: Any
    absolute: Any
    safe: Any
    """Below this magnitude, a result cannot overflow."""


def _error(allowance: Allowance, dtype: DType, fmt: Format) -> Error:
    # The absolute error of an approximation does not grow with the 16-bit types' roundoff.
    absolute = min(allowance.absolute, 2) if dtype in (FLOAT16, BFLOAT16) else allowance.absolute
    underflow = fmt.smallest_normal if allowance.flushes else fmt.smallest
    numbers = (allowance.relative * fmt.unit, absolute * fmt.unit + underflow, fmt.largest / 2)
    return Error(*(np.array(number, fmt.wide) for number in (numbers if fmt.unit else (0, 0, fmt.largest))))


ERRORS = {
    (name, dtype): _error(row, dtype, fmt) for name, row in TABLE.items() for dtype, fmt in FORMATS.items()
}
