"""The set of results that the specification allows for each element of a tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from onnxfuzz.kernels.dtypes import FORMATS, LIMITS, Array, DType
from onnxfuzz.kernels.errors import CannotJudge


class Bounds:
    """Per element, the closed interval from `lo` to `hi`, for a tensor of `dtype`.

    Integers and booleans keep their own dtype, and are exact where `lo == hi`. Floats are held in a wider
    type, where a finite end may lie beyond the dtype's range: an engine may keep wider intermediates too.

    An element that spans the whole type (for floats, -inf to +inf) is *undefined*: any value is accepted, NaN
    included. Where both ends are NaN, only NaN is. A zero of unknown sign runs from -0.0 to +0.0.
    """

    __slots__ = ("dtype", "finite", "hi", "lo")

    def __init__(self, lo: Array, hi: Array, dtype: DType, finite: bool = False) -> None:
        self.lo = lo
        self.hi = hi
        self.dtype = dtype
        self.finite = finite
        """True promises that no end is infinite or NaN, which saves looking. False promises nothing."""

    @staticmethod
    def exactly(values: Array) -> Bounds:
        """Known values. Both ends are then one object, which lets kernels do half of the work."""
        dtype = values.dtype
        fmt = FORMATS.get(dtype)
        if fmt is not None:
            values = values.astype(fmt.wide)
        elif dtype not in LIMITS:
            raise CannotJudge(f"no kernel handles {dtype}")
        return Bounds(values, values, dtype)

    @staticmethod
    def scalar(value: float, dtype: DType) -> Bounds:
        """An exact number, such as an attribute, for arithmetic in `dtype`. It is not rounded to it."""
        fmt = FORMATS.get(dtype)
        point = np.array(value, dtype if fmt is None else fmt.wide)
        return Bounds(point, point, dtype)

    @staticmethod
    def anything(shape: tuple[int, ...], dtype: DType) -> Bounds:
        fmt = FORMATS.get(dtype)
        low, high = LIMITS[dtype] if fmt is None else (-np.inf, np.inf)
        held = dtype if fmt is None else fmt.wide
        return Bounds(np.full(shape, low, held), np.full(shape, high, held), dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.lo.shape

    @property
    def ndim(self) -> int:
        return self.lo.ndim

    @property
    def size(self) -> int:
        return self.lo.size

    @property
    def is_float(self) -> bool:
        return self.dtype in FORMATS

    @property
    def undefined(self) -> Array:
        """Where any value is accepted."""
        low, high = LIMITS.get(self.dtype, (-np.inf, np.inf))
        return np.asarray((self.lo == low) & (self.hi == high))

    def contains(self, values: Array) -> Array:
        """Per element, whether `values` is an allowed result. The sign of a zero is not judged."""
        with np.errstate(invalid="ignore"):
            held = values.astype(self.lo.dtype, copy=False)
            inside = (self.lo <= held) & (held <= self.hi)
            if self.dtype in FORMATS and np.count_nonzero(inside) != inside.size:
                inside = inside | (np.isnan(held) & (np.isnan(self.lo) | self.undefined))
        return np.asarray(inside)

    def known(self) -> Array:
        """The values themselves, for an operand that decides a shape or an index."""
        if self.lo is not self.hi and not np.array_equal(self.lo, self.hi, equal_nan=self.is_float):
            raise CannotJudge("an operand that must be exact is only known within bounds")
        return np.asarray(self.lo)

    def pick(self) -> Array:
        """One allowed result in the tensor's dtype: the middle of each interval, and 0 where undefined."""
        if not self.is_float:
            return np.where(self.undefined, self.dtype.type(0), self.lo)
        with np.errstate(all="ignore"):
            lo, hi = self.lo, self.hi
            middle = np.where(np.isinf(hi), lo, np.where(np.isinf(lo), hi, lo / 2 + hi / 2))
            return np.where(self.undefined, 0, middle).astype(self.dtype)

    def moved(self, move: Callable[[Array], Array]) -> Bounds:
        """The result of an operation that only selects or rearranges elements."""
        lo = move(self.lo)
        return Bounds(lo, lo if self.lo is self.hi else move(self.hi), self.dtype, self.finite)

    def __getitem__(self, index: Any) -> Bounds:
        lo = self.lo[index]
        return Bounds(lo, lo if self.lo is self.hi else self.hi[index], self.dtype, self.finite)

    def undefined_where(self, mask: Array) -> Bounds:
        if not np.count_nonzero(mask):
            return self
        whole = Bounds.anything((), self.dtype)
        return Bounds(np.where(mask, whole.lo, self.lo), np.where(mask, whole.hi, self.hi), self.dtype)

    def __repr__(self) -> str:
        return f"Bounds(lo={self.lo!r}, hi={self.hi!r}, dtype={self.dtype})"


def joined(join: Callable[[list[Array]], Array], parts: list[Bounds]) -> Bounds:
    """The result of an operation that only selects or rearranges the elements of several tensors."""
    lo = join([part.lo for part in parts])
    exact = all(part.lo is part.hi for part in parts)
    return Bounds(lo, lo if exact else join([part.hi for part in parts]), parts[0].dtype)


def select(condition: Array, a: Bounds, b: Bounds) -> Bounds:
    return Bounds(
        np.where(condition, a.lo, b.lo), np.where(condition, a.hi, b.hi), a.dtype, a.finite and b.finite
    )


def either(a: Bounds, b: Bounds) -> Bounds:
    """Bounds that hold both. A number or NaN can only be written as undefined."""
    lo, hi = np.minimum(a.lo, b.lo), np.maximum(a.hi, b.hi)
    if not a.is_float:
        return Bounds(lo, hi, a.dtype)
    return any_zero(Bounds(lo, hi, a.dtype)).undefined_where(np.isnan(a.lo) != np.isnan(b.lo))


def any_zero(x: Bounds) -> Bounds:
    """The same bounds with the sign of a zero left open, as it is after max(-0, +0)."""
    return Bounds(-(0.0 - x.lo), x.hi + 0.0, x.dtype, x.finite)
