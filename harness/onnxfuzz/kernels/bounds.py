"""The set of results that the specification allows for each element of a tensor."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from onnxfuzz.case import containers
from onnxfuzz.kernels.dtypes import FORMATS, LIMITS, STRING, Array, DType
from onnxfuzz.kernels.errors import CannotJudge, Uncertain

_SPANS: dict[DType, tuple[Any, Any]] = {**LIMITS, STRING: ("", "\U0010ffff" * 4)}
"""The range of each type whose bounds keep their dtype.

U+10FFFF is the last code point, and not a character.
"""


class Bounds:
    """Per element, the closed interval from `lo` to `hi`, for a tensor of `dtype`.

    Integers, booleans and strings (in the order of their code points) keep their own dtype, and are exact
    where `lo == hi`. Floats are held in a wider type, where a finite end may lie beyond the dtype's range: an
    engine may keep wider intermediates too.

    An element that spans the whole type (for floats, -inf to +inf) is *undefined*: any value is accepted, NaN
    included. Where both ends are NaN, only NaN is. A zero of unknown sign runs from -0.0 to +0.0.
    """

    __slots__ = ("dtype", "finite", "hi", "lo")

    def __init__(self, lo: Array, hi: Array, dtype: DType, finite: bool = False) -> None:
        self.lo = lo
        self.hi = hi
        self.dtype = dtype
        self.finite = finite
        """If True, no end is infinite or NaN, so kernels skip checking. False promises nothing."""

    @staticmethod
    def exactly(values: Array) -> Bounds:
        """Return bounds on known values. Both ends are one object, which lets kernels do half of the work."""
        dtype = values.dtype
        fmt = FORMATS.get(dtype)
        if fmt is not None:
            values = values.astype(fmt.wide)
        elif dtype.names:
            return Parts(dtype, [Bounds.exactly(part) for part in containers.parts(values)])
        elif dtype not in _SPANS:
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
        if fmt is None and dtype not in _SPANS:
            raise CannotJudge(f"nothing is known of a value of type {containers.spelling(dtype)}")
        low, high = _SPANS[dtype] if fmt is None else (-np.inf, np.inf)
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
        low, high = _SPANS.get(self.dtype, (-np.inf, np.inf))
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
            raise Uncertain("an operand that must be exact is only known within bounds")
        return np.asarray(self.lo)

    def pick(self) -> Array:
        """One allowed result in the tensor's dtype: the middle of each interval, and 0 where undefined."""
        if not self.is_float:
            zero = np.array("" if self.dtype == STRING else 0, self.dtype)
            return np.where(self.undefined, zero, self.lo).astype(self.dtype, copy=False)
        with np.errstate(all="ignore"):
            lo, hi = self.lo, self.hi
            middle = np.where(np.isinf(hi), lo, np.where(np.isinf(lo), hi, lo / 2 + hi / 2))
            picked = np.where(self.undefined, 0, middle).astype(self.dtype)
            if self.finite or lo is hi:
                return picked
            # If an interval reaches infinity, its finite end may round to a value outside it.
            wide = picked.astype(lo.dtype)
            picked = np.where(np.isinf(lo) & (wide > hi), lo.astype(self.dtype), picked)
            return np.where(np.isinf(hi) & (wide < lo), hi.astype(self.dtype), picked)

    def moved(self, move: Callable[[Array], Array]) -> Bounds:
        """The result of an operation that only selects or rearranges elements."""
        lo = move(self.lo)
        return self._like(lo, lo if self.lo is self.hi else move(self.hi))

    def __getitem__(self, index: Any) -> Bounds:
        lo = self.lo[index]
        return self._like(lo, lo if self.lo is self.hi else self.hi[index])

    def _like(self, lo: Any, hi: Any) -> Bounds:
        if type(lo) is str:  # NumPy has no scalar for an object.
            return strings(lo, hi)
        return Bounds(lo, hi, self.dtype, self.finite)

    def undefined_where(self, mask: Array | np.bool) -> Bounds:
        if not np.count_nonzero(mask):
            return self
        whole = Bounds.anything((), self.dtype)
        return Bounds(np.where(mask, whole.lo, self.lo), np.where(mask, whole.hi, self.hi), self.dtype)

    def __repr__(self) -> str:
        return f"Bounds(lo={self.lo!r}, hi={self.hi!r}, dtype={self.dtype})"


class Parts(Bounds):
    """A sequence, an optional or a map. Its elements are its parts, each with bounds of its own."""

    __slots__ = ("parts",)

    def __init__(self, dtype: DType, parts: Sequence[Bounds]) -> None:
        self.parts = tuple(parts)
        lo = containers.container(dtype, [part.lo for part in parts])
        exact = all(part.lo is part.hi for part in parts)
        super().__init__(lo, lo if exact else containers.container(dtype, [part.hi for part in parts]), dtype)

    @property
    def undefined(self) -> Array:
        return np.array([part.size > 0 and part.undefined.all() for part in self.parts], bool)

    def contains(self, values: Array) -> Array:
        pairs = zip(self.parts, containers.parts(values), strict=True)
        return np.array([_alike(part, value) and part.contains(value).all() for part, value in pairs], bool)

    def known(self) -> Array:
        return containers.container(self.dtype, [part.known().astype(part.dtype) for part in self.parts])

    def pick(self) -> Array:
        return containers.container(self.dtype, [part.pick() for part in self.parts])

    def undefined_where(self, mask: Array | np.bool) -> Bounds:
        pairs = zip(self.parts, np.broadcast_to(mask, self.shape), strict=True)
        return Parts(self.dtype, [part.undefined_where(np.full(part.shape, open_)) for part, open_ in pairs])


def strings(lo: Any, hi: Any) -> Bounds:
    """Build string bounds from NumPy's results, which at rank 0 are plain strings and not arrays."""
    low = np.asarray(lo, STRING)
    return Bounds(low, low if lo is hi else np.asarray(hi, STRING), STRING)


def tensors_in(x: Bounds) -> Iterator[Bounds]:
    """A tensor itself, or every tensor inside a container."""
    if isinstance(x, Parts):
        for part in x.parts:
            yield from tensors_in(part)
    else:
        yield x


def tensor_pairs(expected: Bounds, actual: Array, place: str = "") -> Iterator[tuple[str, Bounds, Array]]:
    """Yield each tensor's place, such as "[2].values", with its bounds and its value.

    A container whose type or length is wrong is yielded whole, so that its dtype or its shape differs.
    """
    if not (isinstance(expected, Parts) and _alike(expected, actual)):
        yield place, expected, actual
        return
    is_map = containers.kind_of(expected.dtype) == "map"
    for index, pair in enumerate(zip(expected.parts, containers.parts(actual), strict=True)):
        yield from tensor_pairs(*pair, place + ((".keys", ".values")[index] if is_map else f"[{index}]"))


def _alike(a: Bounds, b: Bounds | Array) -> bool:
    return a.dtype == b.dtype and a.shape == b.shape


def joined(join: Callable[[list[Array]], Array], parts: list[Bounds]) -> Bounds:
    """The result of an operation that only selects or rearranges the elements of several tensors."""
    lo = join([part.lo for part in parts])
    exact = all(part.lo is part.hi for part in parts)
    hi = lo if exact else join([part.hi for part in parts])
    return strings(lo, hi) if parts[0].dtype == STRING else Bounds(lo, hi, parts[0].dtype)


def select(condition: Array, a: Bounds, b: Bounds) -> Bounds:
    return Bounds(
        np.where(condition, a.lo, b.lo), np.where(condition, a.hi, b.hi), a.dtype, a.finite and b.finite
    )


def either(a: Bounds, b: Bounds) -> Bounds:
    """Return bounds that hold both. An element that may be either a number or NaN becomes undefined."""
    if isinstance(a, Parts) and isinstance(b, Parts):
        if not (_alike(a, b) and all(map(_alike, a.parts, b.parts))):
            raise Uncertain("the shapes inside a container are not certain")
        return Parts(a.dtype, list(map(either, a.parts, b.parts)))
    lo, hi = np.minimum(a.lo, b.lo), np.maximum(a.hi, b.hi)
    if not a.is_float:
        return strings(lo, hi) if a.dtype == STRING else Bounds(lo, hi, a.dtype)
    return any_zero(Bounds(lo, hi, a.dtype)).undefined_where(np.isnan(a.lo) != np.isnan(b.lo))


def any_zero(x: Bounds) -> Bounds:
    """The same bounds with the sign of a zero left open, as it is after max(-0, +0)."""
    return Bounds(-(0.0 - x.lo), x.hi + 0.0, x.dtype, x.finite)
