"""Boolean and bitwise operators, and the comparisons that follow from Less and Equal."""

from collections.abc import Callable

import numpy as np

from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import BOOL, Array
from onnxfuzz.kernels.elementwise import equal, less
from onnxfuzz.kernels.operands import broadcast, uncertain


def invert(x: Bounds) -> Bounds:
    """Not and BitwiseNot, which both reverse the order of the values."""
    lo = ~x.hi
    return Bounds(lo, lo if x.lo is x.hi else ~x.lo, x.dtype)


def bitwise(operation: Callable[[Array, Array], Array], a: Bounds, b: Bounds) -> Bounds:
    broadcast(a.shape, b.shape)
    return Bounds.exactly(operation(a.lo, b.lo)).undefined_where(uncertain(a, b))


def greater(a: Bounds, b: Bounds) -> Bounds:
    return less(b, a)


def less_or_equal(a: Bounds, b: Bounds) -> Bounds:
    below, same = less(a, b), equal(a, b)
    return Bounds(below.lo | same.lo, below.hi | same.hi, BOOL)


def greater_or_equal(a: Bounds, b: Bounds) -> Bounds:
    return less_or_equal(b, a)


def is_nan(x: Bounds) -> Bounds:
    return Bounds.exactly(np.isnan(x.lo)).undefined_where(x.undefined)
