"""Reductions with a step before or after the sum, and products along an axis."""

from collections.abc import Callable
from functools import partial
from math import prod

import numpy as np

from onnxfuzz.kernels import elementwise, integers, reductions
from onnxfuzz.kernels.allowances import ERRORS
from onnxfuzz.kernels.arithmetic import Terms, accumulator, magnitude, narrowed, rounded, widened
from onnxfuzz.kernels.bounds import Bounds, any_zero, select
from onnxfuzz.kernels.dtypes import FLOAT64, FORMATS, Array
from onnxfuzz.kernels.errors import CannotJudge, require
from onnxfuzz.kernels.halves import storage_unit, within
from onnxfuzz.kernels.operands import axis_of, flags, scalar
from onnxfuzz.kernels.powers import power
from onnxfuzz.kernels.ranking import running
from onnxfuzz.kernels.readings import chosen
from onnxfuzz.kernels.reductions import Axes

_LARGEST_ORDER = 64
_LOG_OF_DOUBLE_RANGE = 708


def l1(x: Bounds, axes: Axes) -> Bounds:
    return reductions.total(elementwise.absolute(x), axes)


def sum_square(x: Bounds, axes: Axes) -> Bounds:
    size = elementwise.absolute(x)
    return reductions.total(elementwise.mul(size, size), axes)


def l2(x: Bounds, axes: Axes) -> Bounds:
    if x.is_float:
        return elementwise.sqrt(_not_negative(sum_square(x, axes)))
    each = reductions.terms_of(x)
    squares = each.times(each, lambda a, b: np.add.reduce(a * b, axes, keepdims=True), 1)
    return integers.through_floats(elementwise.sqrt, integers.total(squares))


def norm(x: Bounds, axes: Axes, p: int) -> Bounds:
    """The p-th root of the sum of the p-th powers of the magnitudes."""
    if not 0 < p <= _LARGEST_ORDER:
        raise CannotJudge(f"p is not from 1 to {_LARGEST_ORDER}")
    size = widened(elementwise.absolute(x))
    order = Bounds.scalar(p, size.dtype)
    powers = reductions.total(power(size, order), axes)
    return narrowed(power(_not_negative(powers), elementwise.reciprocal(order)), x.dtype)


def global_lp_pool(x: Bounds, *, p: int = 2) -> Bounds:
    require(x.ndim >= 3, "X must have a spatial axis")
    return norm(x, tuple(range(2, x.ndim)), p)


def _not_negative(x: Bounds) -> Bounds:
    """Clip the bounds at 0, since no rounding makes a sum of magnitudes negative."""
    return Bounds(np.maximum(x.lo, 0) + 0.0, x.hi + 0.0, x.dtype, x.finite).undefined_where(x.undefined)


def log_sum(x: Bounds, axes: Axes) -> Bounds:
    sums = reductions.total(x, axes)
    if not x.is_float:
        return integers.through_floats(elementwise.log, sums)
    y = elementwise.log(sums if x.size else sums.moved(np.zeros_like))
    return select(sums.hi < 0, Bounds.scalar(np.nan, x.dtype), y)


def log_sum_exp(x: Bounds, axes: Axes) -> Bounds:
    if not x.is_float:
        return integers.through_floats(partial(log_sum_exp, axes=axes), x)
    count = prod([x.shape[axis] for axis in axes])
    y = _log_of_exponentials(x, lambda ufunc, v: ufunc.reduce(v, axes, keepdims=True), count)
    extreme = magnitude(y) > _LOG_OF_DOUBLE_RANGE
    if not np.count_nonzero(extreme) or not chosen("exponentials-unshifted"):
        return y
    # ONNX's function body takes the exponentials in float64, without subtracting the maximum.
    spelled = x.moved(lambda v: np.log(np.exp(v.astype(FLOAT64)).sum(axes, keepdims=True)).astype(v.dtype))
    return select(extreme, rounded(spelled.lo, spelled.hi, "log", spelled), y).undefined_where(y.undefined)


def log_cum_sum_exp(x: Bounds, *, axis: int = 0) -> Bounds:
    along = axis_of(axis, x.ndim)
    return _log_of_exponentials(x, lambda ufunc, v: ufunc.accumulate(v, along), x.shape[along])


def _log_of_exponentials(x: Bounds, gather: Callable[[np.ufunc, Array], Array], count: int) -> Bounds:
    """Bound log(sum(exp(x))), computed either by subtracting the largest element first or pair by pair.

    A relative error of the sum is an absolute one of its logarithm, and each pair rounds at the size of the
    result.
    """
    exact = x.moved(partial(gather, np.logaddexp))
    held = accumulator(x.dtype)
    step = (count + 2) * ERRORS["sum", held].relative + 2 * ERRORS["exp", held].relative
    # The differences, their exponentials and the sum may be stored in the dtype.
    stored = (3 + np.log1p(count)) * storage_unit(x.dtype)
    lo, hi = (
        np.where(np.isfinite(end), end + sign * (step * (1 + np.abs(end)) + stored), end)
        for end, sign in ((exact.lo, -1), (exact.hi, 1))
    )
    return rounded(lo, hi, "log", exact, scale=magnitude(exact)).undefined_where(
        gather(np.logical_or, x.undefined)
    )


def product(x: Bounds, axes: Axes) -> Bounds:
    count = prod([x.shape[axis] for axis in axes])
    return _product(x, lambda values: np.multiply.reduce(values, axes, values.dtype, keepdims=True), count)


def cum_prod(x: Bounds, axis: Bounds, *, exclusive: int = 0, reverse: int = 0) -> Bounds:
    """CumProd. An engine may group the factors in any way, but each intermediate is a run of neighbours."""
    flags(exclusive=exclusive, reverse=reverse)
    along = axis_of(int(scalar(axis, "axis").known()), x.ndim)
    multiply, add = (partial(running, ufunc, along, exclusive, reverse) for ufunc in (np.multiply, np.add))
    if not x.is_float:
        return _product(x, multiply, x.shape[along])
    each, fmt = Terms.of(x), FORMATS[x.dtype]
    middle, size, steps = multiply(each.middle), multiply(each.size), add(np.ones_like(each.size)) + 2
    greatest = partial(running, np.maximum, along, 0, reverse)
    # These are the largest products of a run that starts at the first factor, and of one that ends here.
    logs = add(np.log(np.fmax(each.size, fmt.smallest)))
    head, tail = np.exp(np.maximum(greatest(logs), 0)), np.exp(logs + np.maximum(greatest(-logs), 0))
    # What a run loses to underflow is multiplied by the factors on both sides of it.
    underflows = multiply(np.fmin(each.size, 1)) < fmt.smallest_normal * 2
    lost = np.where(underflows, head * np.maximum(tail, 1), 1) * (steps * fmt.smallest)
    error = size * np.expm1(steps * fmt.unit) + lost + np.abs(size - np.abs(middle))
    y = within(Bounds(middle, middle, x.dtype), error)
    unclear = ~(greatest(tail) < fmt.largest / 2) | (multiply(~x.undefined) == 0)
    return any_zero(y).undefined_where(unclear)


def _product(x: Bounds, multiply: Callable[[Array], Array], count: int) -> Bounds:
    """Bound a product in any order.

    The large factors may meet first and overflow, or the small ones underflow.
    """
    each = reductions.terms_of(x)
    middle, size, large = map(multiply, (each.middle, each.size, np.fmax(each.size, 1)))
    radius = None if each.radius is None else size - np.abs(middle)
    if not x.is_float:
        unsure = np.zeros((), bool) if radius is None else multiply(x.lo == x.hi) == 0
        terms = Terms(middle, None, large, count, x.dtype)
        return integers.total(terms, lambda: multiply(x.lo)).undefined_where(unsure)
    fmt = FORMATS[x.dtype]
    underflow = np.where(multiply(np.fmin(each.size, 1)) < fmt.smallest_normal * 2, large, 0)
    spread = underflow * (count * fmt.smallest) + (0 if radius is None else np.abs(radius))
    result = Terms(middle, spread, size, count, x.dtype).stepwise()
    overflows = ~(large < fmt.largest / 2)
    if not np.count_nonzero(overflows):
        return any_zero(result)
    # An overflow becomes NaN only by meeting a zero. If nothing can underflow, the product keeps its sign.
    least = np.maximum(np.maximum(x.lo, -x.hi), 0)
    nonzero = multiply(np.minimum(least, 1)) * (shrunk := np.exp(-2 * (count + 2) * fmt.unit))
    floor, positive = multiply(least) * shrunk, multiply(np.sign(x.lo)) > 0
    unbounded = Bounds(np.where(positive, floor, -np.inf), np.where(positive, np.inf, -floor), x.dtype)
    return select(overflows, unbounded.undefined_where(~(nonzero > fmt.smallest_normal)), any_zero(result))
