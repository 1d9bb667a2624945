"""Reductions along axes, and matrix products."""

from collections.abc import Callable

import numpy as np

from onnxfuzz.kernels import integers
from onnxfuzz.kernels.arithmetic import Terms, accumulator, magnitude
from onnxfuzz.kernels.bounds import Bounds, any_zero
from onnxfuzz.kernels.dtypes import FORMATS, LIMITS
from onnxfuzz.kernels.errors import affordable, require
from onnxfuzz.kernels.operands import axes_of, broadcast, flags, listed, tractable

Axes = tuple[int, ...]
Reduction = Callable[[Bounds, Axes], Bounds]
"""A reduction keeps the reduced axes, with size 1."""


def terms_of(x: Bounds) -> Terms:
    return Terms.of(x if x.is_float else integers.widened(x))


def summed(x: Bounds, axes: Axes) -> Terms:
    return terms_of(x).summed(axes)


def total(x: Bounds, axes: Axes) -> Bounds:
    if not axes:
        return x
    terms = summed(x, axes)
    if x.is_float:
        return terms.total_of(x)
    return integers.total(terms, lambda: x.lo.sum(axes, x.dtype, keepdims=True))


def mean(x: Bounds, axes: Axes) -> Bounds:
    """The mean of nothing is undefined. An integer mean may round either way."""
    if not axes:
        return x
    terms = summed(x, axes)
    if not terms.length:
        return Bounds.anything(terms.middle.shape, x.dtype)
    if x.is_float:
        return terms.mean(terms.length)
    sums, count = integers.total(terms), x.dtype.type(terms.length)
    return Bounds(sums.lo // count, sums.hi // count + (sums.hi % count != 0), x.dtype).undefined_where(
        sums.undefined
    )


def greatest(x: Bounds, axes: Axes) -> Bounds:
    if not axes:
        return x
    lowest = -np.inf if x.is_float else LIMITS[x.dtype][0]
    result = x.moved(lambda values: np.maximum.reduce(values, axes, keepdims=True, initial=lowest))
    result.finite = x.finite and x.size > 0
    if x.is_float:
        result = any_zero(result)
    if x.lo is x.hi or x.finite or x.dtype.kind == "b":
        return result
    return result.undefined_where(np.logical_or.reduce(x.undefined, axes, keepdims=True))


def reduce_with(
    reduction: Reduction,
    x: Bounds,
    given: Bounds | None = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Bounds:
    flags(keepdims=keepdims, noop_with_empty_axes=noop_with_empty_axes)
    named = axes_of(() if given is None else listed(given, "axes"), x.ndim)
    if not named and not noop_with_empty_axes:
        named = tuple(range(x.ndim))
    result = reduction(x, named)
    return result if keepdims else result.moved(lambda values: values.squeeze(named))


def global_average_pool(x: Bounds) -> Bounds:
    require(x.ndim >= 3, "X must have a spatial axis")
    return mean(x, tuple(range(2, x.ndim)))


def matmul(a: Bounds, b: Bounds) -> Bounds:
    require(a.ndim and b.ndim, "an operand must not be a scalar")
    require(a.shape[-1] == b.shape[-min(b.ndim, 2)], "the inner sizes differ")
    shape = broadcast(a.shape[:-2], b.shape[:-2]) + a.shape[-2:-1] + b.shape[1:][-1:]
    affordable(shape)
    tractable(*shape, a.shape[-1])
    terms = terms_of(a).times(terms_of(b))
    return terms.total_of(a, b) if a.is_float else integers.total(terms, lambda: np.matmul(a.lo, b.lo))


def gemm(
    a: Bounds,
    b: Bounds,
    c: Bounds | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    opset: int,
) -> Bounds:
    require(b.ndim == 2 and (a.ndim == 2 or (a.ndim and opset >= 29)), "A or B has the wrong rank")
    a = a.moved(np.matrix_transpose) if transA and a.ndim > 1 else a
    b = b.moved(np.transpose) if transB else b
    require(a.shape[-1] == b.shape[0], "the inner sizes differ")
    shape = (*a.shape[:-1], b.shape[1])
    require(c is None or broadcast(c.shape, shape) == shape, "C must broadcast to the shape of the product")
    affordable(shape)
    tractable(*shape, a.shape[-1])
    if beta == 0 and opset >= 29:
        c = None
    factors = (alpha, 1 if c is None else beta)
    if not a.is_float and any(factor % 1 or abs(factor) > 2**24 for factor in factors):
        # The specification does not say how a product with a fraction becomes an integer.
        return Bounds.anything(shape, a.dtype)
    product = terms_of(a).times(terms_of(b))
    terms = _scaled(product, alpha)
    if c is not None:
        terms = terms.plus(_scaled(terms_of(c), beta))
    if not a.is_float:
        if factors != (1, 1):
            return integers.total(terms)
        return integers.total(terms, lambda: np.matmul(a.lo, b.lo) + (0 if c is None else c.lo))
    result = terms.total_of(a, b, *([] if c is None else [c])) if factors == (1, 1) else terms.total()
    # A factor may be applied to an operand or to the sum, and BLAS reads nothing that a factor of 0 scales.
    if alpha != 1:
        safe = FORMATS[accumulator(a.dtype)].largest / 4
        outermost = max(magnitude(a).max(initial=0), magnitude(b).max(initial=0))
        result = result.undefined_where(~((product.size < safe) & (outermost * abs(alpha) < safe)))
    return result.undefined_where(~np.isfinite(magnitude(c))) if c is not None and beta == 0 else result


def _scaled(terms: Terms, factor: float) -> Terms:
    """Multiply the terms by a factor. That adds two roundings: of the factor, and of the product."""
    if factor == 1:
        return terms
    grown = terms.changed(lambda values: values * abs(factor), terms.length + 2)
    return grown._replace(middle=-grown.middle) if factor < 0 else grown
