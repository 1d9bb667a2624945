"""Cast between numbers and strings."""

import re

import numpy as np

from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import BOOL, FLOAT32, FLOAT64, FORMATS, LIMITS, STRING, Array, DType
from onnxfuzz.kernels.operands import uncertain

_INTEGER = re.compile(r"[+-]?[0-9]{1,30}")
_FLOAT = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf)|nan", re.IGNORECASE | re.ASCII)
_DIGITS = 1e-5
"""The relative error of a printed float.

No number of digits is prescribed, and C's formats give six, in all or after the point.
"""


class _Numerals(Bounds):
    """Strings that may be spelled in any way, but must read as numbers within bounds."""

    __slots__ = ("numbers",)

    def __init__(self, x: Bounds) -> None:
        spelling = Bounds.anything(x.shape, STRING)
        super().__init__(spelling.lo, spelling.hi, STRING)
        lo, hi = (np.where(np.isinf(end), 0, np.abs(end) + 0.1) * _DIGITS for end in (x.lo, x.hi))
        self.numbers = Bounds(x.lo - lo, x.hi + hi, FLOAT64)

    def contains(self, values: Array) -> Array:
        numbers, unreadable = _floats(values)
        return np.asarray(self.numbers.contains(numbers) & (~unreadable | self.numbers.undefined))

    def pick(self) -> Array:
        return _spelled(self.numbers.pick())


def to_strings(x: Bounds) -> Bounds:
    if x.is_float:
        return _Numerals(x)
    if x.dtype == BOOL:  # "1", "true" and "True" are all in use.
        return Bounds.anything(x.shape, STRING)
    return Bounds.exactly(_spelled(x.lo)).undefined_where(uncertain(x))


def read_integers(x: Bounds, dtype: DType) -> Bounds:
    """Parse strings as integers. Anything but a whole number that the dtype holds is undefined."""
    least, most = LIMITS[dtype]
    numbers = [int(text) if _INTEGER.fullmatch(text) else most + 1 for text in x.lo.flat]
    fits = [least <= number <= most for number in numbers]
    values = np.array([number * fit for number, fit in zip(numbers, fits, strict=True)], dtype)
    unclear = ~np.array(fits, bool).reshape(x.shape) | uncertain(x)
    return Bounds.exactly(values.reshape(x.shape)).undefined_where(unclear)


def read_floats(x: Bounds) -> Bounds:
    """Parse strings as float64.

    A non-number is undefined, and so is one that a runtime's float32 cannot hold.
    """
    numbers, unreadable = _floats(x.lo)
    size, fmt = np.abs(numbers), FORMATS[FLOAT32]
    written = np.array([bool(re.match("[^eE]*[1-9]", text)) for text in x.lo.flat], bool).reshape(x.shape)
    outside = written & ((size < fmt.smallest_normal) | (size > fmt.largest))
    return Bounds.exactly(numbers).undefined_where(unreadable | outside | uncertain(x))


def _floats(texts: Array) -> tuple[Array, Array]:
    """Return the parsed numbers, and a mask of the strings that are not numbers."""
    readable = [isinstance(text, str) and bool(_FLOAT.fullmatch(text)) for text in texts.flat]
    numbers = [float(text) if ok else 0.0 for text, ok in zip(texts.flat, readable, strict=True)]
    return np.array(numbers).reshape(texts.shape), ~np.array(readable, bool).reshape(texts.shape)


def _spelled(numbers: Array) -> Array:
    return np.array([str(number) for number in numbers.ravel().tolist()], STRING).reshape(numbers.shape)
