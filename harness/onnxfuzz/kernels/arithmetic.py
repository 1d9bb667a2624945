"""Float arithmetic on bounds: the real result over the operands' intervals, widened by the allowance.

Callers turn NumPy's floating-point warnings off. Each function has a short path for finite values, and
`rounded` is the one place that deals with overflow, infinities and NaN.
"""

from collections.abc import Callable
from functools import reduce
from math import prod, sqrt
from typing import Any, NamedTuple

import numpy as np

from onnxfuzz.kernels.allowances import ERRORS
from onnxfuzz.kernels.bounds import Bounds, any_zero
from onnxfuzz.kernels.dtypes import BFLOAT16, FLOAT16, FLOAT32, FORMATS, Array, DType
from onnxfuzz.kernels.readings import chosen

_HALVES = frozenset((FLOAT16, BFLOAT16))
_LONG = 64
"""From this many terms on, a sum gets a tighter error analysis, which costs more."""
_VERY_LONG = 256
"""From this many terms on, the worst case is too loose, and roundings are taken to be independent."""
_MOST_GROWTH = 2.0**-7
"""The largest share of itself that a sum may lose, however long it is.

The worst case passes this at 131,072 terms in float32, and allows any result from about 10^7 terms on. Adding
in blocks stays far below it at any length.
"""
_PER_TERM = 16
"""The roundings in a long sum other than its additions: those of each product, its factors and the total."""
_SAMPLED_TERMS, _SAMPLED_SUMS = 32, 4
"""How much of an operand is read to see whether its values repeat."""


def magnitude(x: Bounds) -> Array:
    """The largest absolute value in each interval."""
    result: Array = np.abs(x.lo) if x.lo is x.hi else np.maximum(-x.lo, x.hi)
    return result


def rounded(lo: Array, hi: Array, operation: str, *operands: Bounds, scale: Array | None = None) -> Bounds:
    """Bound an engine's result, given the real result's range `lo` to `hi`. The dtype is that of `operands`.

    The relative allowance applies to `scale`, which by default is the result's own magnitude.
    """
    dtype = operands[0].dtype
    relative, absolute, safe = ERRORS[operation, dtype]
    if not relative:
        return Bounds(lo, lo, dtype)
    size = scale if scale is not None else np.abs(lo) if lo is hi else np.maximum(-lo, hi)
    if np.count_nonzero(size < safe) == size.size:
        error = size * relative + absolute
        return Bounds(lo - error, hi + error, dtype, True)

    def error_at(end: Array) -> Array:
        """Return the error at one end.

        It is finite even at an infinite end, which therefore stays infinite.
        """
        base = np.abs(end) if scale is None else np.where(np.isfinite(scale), scale, np.abs(end))
        error: Array = np.minimum(base, np.finfo(base.dtype).max) * relative + absolute
        return error

    low, high = lo - error_at(lo), hi + error_at(hi)
    largest = FORMATS[dtype].largest
    result = Bounds(np.where(low < -largest, -np.inf, low), np.where(high > largest, np.inf, high), dtype)
    nan_out = np.isnan(lo) | np.isnan(hi)
    if not np.count_nonzero(nan_out):
        return result
    nan_in = reduce(np.logical_or, [np.isnan(x.lo) for x in operands])
    points = reduce(np.logical_and, [x.lo == x.hi for x in operands])
    return result.undefined_where(nan_out & ~(nan_in | points))


def add(a: Bounds, b: Bounds) -> Bounds:
    lo = a.lo + b.lo
    hi = lo if a.lo is a.hi and b.lo is b.hi else a.hi + b.hi
    return rounded(lo, hi, "add", a, b, scale=magnitude(a) + magnitude(b))


def add_or_exact(a: Bounds, b: Bounds) -> Bounds:
    """Like `add`, but exact for small whole numbers in 16 bits, as in a mask that is then scaled by
    65,504.
    """
    if a.dtype in _HALVES and all(_whole(x.lo) and np.array_equal(x.lo, x.hi) for x in (a, b)):
        total = a.lo + b.lo
        if (np.abs(total) * FORMATS[a.dtype].unit <= 1).all():
            return any_zero(Bounds(total, total, a.dtype, True))
    return add(a, b)


def neg(x: Bounds) -> Bounds:
    lo = -x.hi
    return Bounds(lo, lo if x.lo is x.hi else -x.lo, x.dtype, x.finite)


def sub(a: Bounds, b: Bounds) -> Bounds:
    return add(a, neg(b))


def corners(operation: Callable[[Array, Array], Array], a: Bounds, b: Bounds) -> tuple[Array, Array]:
    """The range of an operation that is monotonic in each operand."""
    p = operation(a.lo, b.lo)
    if a.lo is a.hi and b.lo is b.hi:
        return p, p
    q = operation(a.hi, b.hi)
    lo, hi = np.minimum(p, q), np.maximum(p, q)
    if a.lo is a.hi or b.lo is b.hi:
        return lo, hi
    p, q = operation(a.lo, b.hi), operation(a.hi, b.lo)
    return np.minimum(lo, np.minimum(p, q)), np.maximum(hi, np.maximum(p, q))


def mul(a: Bounds, b: Bounds) -> Bounds:
    return rounded(*corners(np.multiply, a, b), "mul", a, b)


def divide(a: Bounds, b: Bounds) -> Bounds:
    quotient = rounded(*corners(np.divide, a, b), "div", a, b)
    if b.lo is b.hi:
        return quotient
    return quotient.undefined_where((np.signbit(b.lo) != np.signbit(b.hi)) & ~np.isnan(quotient.lo))


def increasing(function: Callable[[Array], Array], operation: str, x: Bounds) -> Bounds:
    """Bound a function that never decreases on its domain and gives NaN outside it."""
    lo = function(x.lo)
    result = rounded(lo, lo if x.lo is x.hi else function(x.hi), operation, x)
    return result if x.finite or x.lo is x.hi else result.undefined_where(x.undefined)


def squashing(function: Callable[[Array], Array], operation: str, x: Bounds) -> Bounds:
    """Bound an increasing function with values within ±1.

    The allowance is taken at 1, which saves reading the values, except in 16 bits, where that would hide
    errors of several percent.
    """
    if not x.finite or x.lo is x.hi or x.dtype in _HALVES:
        return increasing(function, operation, x)
    relative, absolute, _ = ERRORS[operation, x.dtype]
    error = relative + absolute
    return Bounds(function(x.lo) - error, function(x.hi) + error, x.dtype, True)


def extreme(pick: Callable[[Array, Array], Array], a: Bounds, b: Bounds) -> Bounds:
    """`np.minimum` or `np.maximum` of two floats, or `np.fmin` or `np.fmax`. It rounds nothing."""
    lo = pick(a.lo, b.lo)
    if not FORMATS[a.dtype].unit:
        return Bounds(lo, lo, a.dtype)
    result = any_zero(Bounds(lo, pick(a.hi, b.hi), a.dtype, a.finite and b.finite))
    return result if result.finite else result.undefined_where(a.undefined | b.undefined)


def clamp(x: Bounds, low: float, high: float) -> Bounds:
    lo = np.minimum(np.maximum(x.lo, low), high)
    if not FORMATS[x.dtype].unit:
        return Bounds(lo, lo, x.dtype)
    result = Bounds(lo, np.minimum(np.maximum(x.hi, low), high), x.dtype, x.finite)
    if not (low and high):
        result = any_zero(result)
    return result if x.finite else result.undefined_where(x.undefined)


class Terms(NamedTuple):
    """A sum that is not rounded yet, because an engine may add its terms in any order."""

    middle: Array
    radius: Array | None
    """None when every term is exact."""
    size: Array
    """The sum of the terms' magnitudes."""
    length: int
    dtype: DType
    repetitive: bool = False
    """Whether the terms take few different values, so that their roundings may all go one way."""
    nonzero: int | None = None
    """The most nonzero terms in a column, or None unless `counted` has counted them."""

    @staticmethod
    def of(x: Bounds) -> "Terms":
        """One term per element."""
        if x.lo is x.hi:
            return Terms(x.lo, None, np.abs(x.lo), 1, x.dtype)
        middle = (x.lo + x.hi) * 0.5
        return Terms(middle, x.hi - middle, np.maximum(-x.lo, x.hi), 1, x.dtype)

    def plus(self, other: "Terms") -> "Terms":
        mine, theirs = self.radius, other.radius
        radius = theirs if mine is None else mine if theirs is None else mine + theirs
        middle = self.middle + other.middle
        if radius is not None and radius.shape != middle.shape:
            radius = np.broadcast_to(radius, middle.shape)
        size, length = self.size + other.size, self.length + other.length
        return Terms(middle, radius, size, length, self.dtype, self.repetitive or other.repetitive)

    def times(
        self, other: "Terms", product: Callable[[Array, Array], Array] = np.matmul, length: int = -1
    ) -> "Terms":
        """Return the terms of a bilinear `product`, by default a matrix product.

        Each result has `length` terms.
        """
        radius = None if self.radius is None else product(self.radius, other.size)
        if other.radius is not None:
            spread = product(np.abs(self.middle), other.radius)
            radius = spread if radius is None else radius + spread
        repetitive = False
        if length < 0:
            length = self.middle.shape[-1]
            if length >= _LONG:
                inner = -min(other.size.ndim, 2)
                # Adding a zero rounds nothing, and half of what follows a Relu is zeros.
                theirs = _most_nonzero(other.size, inner) if other.nonzero is None else other.nonzero
                length = max(min(_most_nonzero(self.size, -1), theirs), _LONG)
            if length >= _VERY_LONG:
                repetitive = repeats(self.size, (-1,)) and repeats(other.size, (inner,))
        middle, size = product(self.middle, other.middle), product(self.size, other.size)
        return Terms(middle, radius, size, length, self.dtype, repetitive)

    def counted(self) -> "Terms":
        """Count the nonzero terms once, for a matrix that is the right operand of many products."""
        return self._replace(nonzero=_most_nonzero(self.size, 0)) if len(self.size) >= _LONG else self

    def changed(self, change: Callable[[Array], Array], length: int) -> "Terms":
        """Apply a linear `change` with no negative weight, such as a sum along an axis."""
        radius = None if self.radius is None else change(self.radius)
        return Terms(change(self.middle), radius, change(self.size), length, self.dtype, self.repetitive)

    def summed(self, axes: tuple[int, ...]) -> "Terms":
        """Turn one term per element into sums along `axes`, which are kept with size 1."""
        count = prod([self.middle.shape[axis] for axis in axes])
        sums = self.changed(lambda values: np.add.reduce(values, axes, keepdims=True), count)
        return sums._replace(repetitive=True) if count >= _VERY_LONG and repeats(self.size, axes) else sums

    def at(self, index: Any) -> "Terms":
        return self.changed(lambda values: values[index], self.length)

    def total(self) -> Bounds:
        """The sum, accumulated in float32 or wider and rounded once to the dtype."""
        return narrowed(self.accumulated(), self.dtype)

    def total_of(self, *operands: Bounds) -> Bounds:
        """`total`, for terms that are plain products of `operands`. Small whole numbers add up exactly.

        This does not suit a convolution, which an engine may compute by Winograd's method or an FFT.
        """
        if self.radius is not None or not all(_whole(x.lo) for x in operands):
            return self.total()
        unit = FORMATS[accumulator(self.dtype)].unit
        if not unit or not (self.size * unit <= 1).all():
            return self.total()
        stored = self.middle.astype(self.dtype).astype(self.middle.dtype)
        return any_zero(Bounds(np.minimum(self.middle, stored), np.maximum(self.middle, stored), self.dtype))

    def mean(self, count: Array | int) -> Bounds:
        """The sum divided by `count` before it is rounded to the dtype."""
        sums = self.accumulated()
        divisor = np.asarray(count, sums.lo.dtype)
        return narrowed(divide(sums, Bounds(divisor, divisor, sums.dtype)), self.dtype)

    def accumulated(self) -> Bounds:
        """The sum as the accumulator holds it. The result has the accumulator's dtype."""
        held = accumulator(self.dtype)
        if held in _HALVES and self.length >= _LONG:
            return self._in_16_bits()
        return self._bounded(held, worst_case=False)

    def _in_16_bits(self) -> Bounds:
        """Bound what a long sum plausibly loses in a 16-bit accumulator.

        The worst case would allow any result.
        """
        relative, absolute, safe = ERRORS["sum", self.dtype]
        root = sqrt(self.length + 2)
        # Partial sums drift toward the result, and wander around that path as a random walk does.
        partial = np.abs(self.middle) + 2 * self.size / root
        error = partial * (2 * root * relative) + self.length * absolute
        if self.radius is not None:
            error = error + self.radius
        # A partial sum may stop growing once the mean term is below half of its last place.
        stalled = self.size / (self.length * FORMATS[self.dtype].unit)
        low, high = np.minimum(self.middle, stalled), np.maximum(self.middle, -stalled)
        sums = Bounds(low - error, high + error, self.dtype)
        return sums.undefined_where(~(partial + error < safe) & ~np.isnan(self.middle))

    def stepwise(self) -> Bounds:
        """The worst case, for a formula whose every step may be rounded to the dtype."""
        return self._bounded(self.dtype, worst_case=True)

    def _bounded(self, dtype: DType, worst_case: bool) -> Bounds:
        """The sum in the arithmetic of `dtype`. docs/oracle.md derives the allowance."""
        relative, absolute, safe = ERRORS["sum", dtype]
        middle = self.middle
        if not relative:
            return Bounds(middle, middle, dtype)
        steps = self.length + 2
        growth = np.expm1(steps * relative)
        if self.length < _LONG:
            error = self.size * growth + steps * absolute
        else:
            # In no order does a partial sum exceed the sum of the terms of one sign.
            value = np.abs(middle) if self.radius is None else np.abs(middle) + self.radius
            value = np.minimum(value, self.size)
            one_sign = (self.size + value) / 2
            if not worst_case:
                growth = np.minimum(growth, _MOST_GROWTH)
            if worst_case or self.repetitive or self.length < _VERY_LONG:
                error = one_sign * growth
            else:
                # Independent roundings grow with the square root. Small terms that a large partial sum
                # absorbs are all lost in one direction, which the error in proportion to the value covers.
                error = np.maximum(one_sign * (2 * sqrt(steps) * relative), value * growth)
            error = error + self.size * (_PER_TERM * relative) + steps * absolute
        if self.radius is not None:
            error = error + self.radius
        fits = self.size < safe / (1 + growth)
        if np.count_nonzero(fits) == fits.size:
            return Bounds(middle - error, middle + error, dtype, True)
        # Partial sums may overflow either way. Only a NaN among exact terms survives every order.
        nan = np.isnan(middle) if self.radius is None else np.zeros(fits.shape, bool)
        return Bounds(middle - error, middle + error, dtype).undefined_where(~fits & ~nan)


def accumulator(dtype: DType) -> DType:
    """The narrowest type in which an engine may add up values of `dtype`."""
    return FLOAT32 if dtype in _HALVES and not chosen("lossy-float16-sums") else dtype


def widened(x: Bounds) -> Bounds:
    """The same values, for arithmetic in the accumulator's dtype."""
    return Bounds(x.lo, x.hi, accumulator(x.dtype), x.finite)


def narrowed(x: Bounds, dtype: DType) -> Bounds:
    """The value of an accumulator, rounded to the tensor's `dtype`."""
    if x.dtype == dtype:
        return x
    return rounded(x.lo, x.hi, "round", Bounds(x.lo, x.hi, dtype))


def repeats(sizes: Array, axes: tuple[int, ...]) -> bool:
    """Whether the terms of a sum along `axes` take few different values.

    A few sums are sampled. It is true if, in any of them, half of the sampled nonzero `sizes` are repeats.
    """
    if sizes.size < _VERY_LONG:
        return False
    kept = sizes.ndim - len(axes)
    rows = np.moveaxis(sizes, axes, range(kept, sizes.ndim))
    count = prod(rows.shape[kept:])
    for row in range(0, sizes.size, count * -(-sizes.size // (count * _SAMPLED_SUMS))):
        sample = rows.flat[row : row + count : max(count // _SAMPLED_TERMS, 1)]
        nonzero = sample[sample != 0].tolist()
        if 0 < 2 * len(set(nonzero)) <= len(nonzero):
            return True
    return False


def _whole(values: Array) -> bool:
    """Whether all values are whole numbers. Testing the first one alone settles it for most tensors."""
    return values.size > 0 and float(values.flat[0]).is_integer() and bool((values == np.rint(values)).all())


def _most_nonzero(values: Array, axis: int) -> int:
    return int(np.max(np.count_nonzero(values, axis), initial=0))


def matmul(a: Bounds, b: Bounds) -> Bounds:
    return Terms.of(a).times(Terms.of(b)).total()
