"""The steps that every kind of attention is made of, on tensors of (batch, head, step, element)."""

from math import sqrt

import numpy as np

from onnxfuzz.kernels.activations import tanh
from onnxfuzz.kernels.arithmetic import (
    Terms,
    add,
    divide,
    magnitude,
    matmul,
    mul,
    narrowed,
    repeats,
    sub,
    widened,
)
from onnxfuzz.kernels.bounds import Bounds, joined, select
from onnxfuzz.kernels.dtypes import FLOAT32, FORMATS, Array, DType
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.halves import storage_error, storage_unit, within
from onnxfuzz.kernels.normalisation import share_error, softmax
from onnxfuzz.kernels.shapes import reshaped

_MANY_KEYS = 32
"""From this many keys on, the roundings of the weights are taken to be independent."""


def split(x: Bounds, heads: int | None) -> Bounds:
    """Split the heads of a tensor of (batch, step, head * element)."""
    require(x.ndim == 3, "an operand with its heads side by side must have rank 3")
    require(
        heads and heads > 0 and x.shape[2] % heads == 0, "the number of heads must divide the hidden size"
    )
    if not x.shape[2] or heads is None:
        raise CannotJudge("a head has no elements")
    return reshaped(x, (*x.shape[:2], heads, x.shape[2] // heads)).moved(lambda values: values.swapaxes(1, 2))


def merged(x: Bounds) -> Bounds:
    batch, heads, steps, size = x.shape
    return x.moved(lambda values: values.swapaxes(1, 2).reshape(batch, steps, heads * size))


def concatenated(parts: list[Bounds], axis: int) -> Bounds:
    return joined(lambda values: np.concatenate(values, axis), parts)


def appended(past: Bounds | None, new: Bounds) -> Bounds:
    if past is None:
        return new
    require(
        past.ndim == 4 and past[:, :, :0].shape == new[:, :, :0].shape, "the past does not fit the new steps"
    )
    return concatenated([past, new], 2)


def repeated(x: Bounds, heads: int, axis: int = 1) -> Bounds:
    """Repeat each head of `x` for the neighbouring heads that share it."""
    own = x.shape[axis]
    require(own and heads % own == 0, "the heads do not form groups of one size")
    return x if own == heads else x.moved(lambda values: values.repeat(heads // own, axis))


def factor(scale: float | None, size: int, dtype: DType) -> Bounds:
    """The scale, by default 1 / sqrt(size). Its root may be rounded, and be applied to both operands."""
    if not size:
        raise CannotJudge("a head has no elements")
    value, fmt = 1 / sqrt(size) if scale is None else scale, FORMATS[dtype]
    if not 2.0**-12 < abs(value) < 2.0**12:
        raise CannotJudge("the scale is too far from 1 to be applied in any order")
    error = abs(value) * 8 * max(fmt.unit, FORMATS[FLOAT32].unit)
    return Bounds(np.array(value - error, fmt.wide), np.array(value + error, fmt.wide), dtype, True)


def scores(q: Bounds, k: Bounds, scale: float | None) -> Bounds:
    require((q.shape[0], q.shape[3]) == (k.shape[0], k.shape[3]), "the queries and the keys do not fit")
    affordable((*q.shape[:3], k.shape[2]))
    q, k = _moderate(q), _moderate(repeated(k, q.shape[1]))
    k = k.moved(np.matrix_transpose)
    product = matmul(widened(q), widened(k))
    multiplier = factor(scale, q.shape[3], product.dtype)
    y = mul(product, multiplier)
    if unit := storage_unit(q.dtype):
        # The root of the scale, and its products with both operands, may be stored in the dtype.
        y = within(y, storage_error(q, k, q.dtype) * magnitude(multiplier) + 4 * unit * magnitude(y))
        y = y.undefined_where(magnitude(product) > FORMATS[q.dtype].largest)
    return narrowed(y, q.dtype)


def capped(x: Bounds, softcap: float) -> Bounds:
    if not softcap:
        return x
    if not softcap > 0:
        raise CannotJudge("softcap is not positive")
    cap = Bounds.scalar(softcap, x.dtype)
    return mul(tanh(divide(x, cap)), cap)


def masked(x: Bounds, seen: Array) -> Bounds:
    """Set the scores of unseen keys to -inf.

    A score of NaN or +inf becomes undefined, since adding -inf to it differs from skipping it.
    """
    hidden = Bounds.scalar(-np.inf, x.dtype)
    return select(seen, x, hidden).undefined_where(~seen & ~(x.hi < np.inf))


def shares(x: Bounds) -> Bounds:
    """Softmax over the keys, and zeros for a query that sees none."""
    blind = np.logical_and.reduce(x.hi == -np.inf, -1, keepdims=True)
    return select(blind, Bounds.scalar(0, x.dtype), softmax(x))


def exact(*operands: Bounds | None) -> bool:
    """Whether all the uncertainty of a result will come from the operator's own roundings."""
    return all(x is None or x.lo is x.hi for x in operands)


def mixed(weights: Bounds, v: Bounds, exact_inputs: bool) -> Bounds:
    """The values, averaged with the weights from a softmax."""
    require(
        (v.shape[0], v.shape[2]) == (weights.shape[0], weights.shape[3]), "the keys and values do not fit"
    )
    affordable((*weights.shape[:3], v.shape[3]))
    # The values may be summed before they are divided by the sum of the weights.
    v = _moderate(repeated(v, weights.shape[1]))
    shares, values = Terms.of(weights), Terms.of(v)
    terms = shares.times(values)
    # Equal scores are rounded in the same direction.
    if exact_inputs and v.shape[2] >= _MANY_KEYS and not repeats(np.fmax(weights.lo, 0), (3,)):
        likely = _scatter(shares, values, terms.middle)
        terms = terms._replace(radius=likely if terms.radius is None else np.fmin(likely, terms.radius))
    return terms.total()


def any_average(v: Bounds) -> Bounds:
    """Bounds on zero and on every weighted average of the values."""
    lo, hi = v.lo.min(2, keepdims=True, initial=0), v.hi.max(2, keepdims=True, initial=0)
    error = np.maximum(-lo, hi) * 2 * share_error(v.shape[2], v.dtype) + FORMATS[v.dtype].smallest_normal
    return within(Bounds(lo, hi, v.dtype), error)


def _scatter(shares: Terms, values: Terms, y: Array) -> Array:
    """The error of the weighted average `y`, if the errors of the scores are independent.

    An error in one score moves the average by that key's weight times (value - average). Such moves add up as
    squares. What moves all the weights of a row together is added in full.
    """
    w, v = shares.middle, values.middle
    radius = np.zeros_like(w) if shares.radius is None else shares.radius
    squares = radius * radius
    variance = squares @ (v * v) - 2 * y * (squares @ v) + y * y * squares.sum(-1, keepdims=True)
    if values.radius is not None:
        variance = variance + 64 * (w * w) @ np.square(values.radius)
    # The middles of the weights' bounds add up to a little more than 1. A row gets no estimate if a sink
    # takes a share, or if a bound was cut off at 1, which moves its middle.
    total = w.sum(-1, keepdims=True)
    whole = np.abs(total - 1) <= radius.sum(-1, keepdims=True)
    whole &= shares.size.max(-1, keepdims=True) < 1
    common = np.where(whole, np.abs(1 / total - 1), np.nan) + share_error(w.shape[-1], shares.dtype)
    # An error in the scale moves the average by the covariance of the scores and the values.
    tilted = w * np.log(np.where(w > 0, w, 1))
    tilt = np.abs(tilted @ v - y * tilted.sum(-1, keepdims=True)) * 8 * FORMATS[shares.dtype].unit
    flushed = np.where(radius >= w, shares.size, 0) @ values.size
    # A weight's radius counts its score's worst error twice, the second time through the softmax's
    # denominator.
    error: Array = np.sqrt(np.abs(variance)) / 2 + common * np.abs(y) + tilt + flushed
    return error


def rotated(x: Bounds, cos: Bounds, sin: Bounds, interleaved: int) -> Bounds:
    """Rotate pairs of the first elements of each head, by angles of shape (batch, step, pair)."""
    pairs, cos, sin = cos.shape[2], cos[:, None], sin[:, None]
    require(2 * pairs <= x.shape[3], "more elements are to be rotated than a head has")
    first, second = (
        x[..., half : 2 * pairs : 2] if interleaved else x[..., half * pairs : (half + 1) * pairs]
        for half in (0, 1)
    )
    turned = [sub(mul(cos, first), mul(sin, second)), add(mul(sin, first), mul(cos, second))]
    both = joined(lambda halves: np.stack(halves, -1 if interleaved else -2), turned)
    return concatenated([reshaped(both, (*x.shape[:3], 2 * pairs)), x[..., 2 * pairs :]], 3)


def angles(cos: Bounds, sin: Bounds, positions: Array) -> tuple[Bounds, Bounds]:
    """The rows of both caches at the positions."""
    require(cos.ndim == 2 and cos.shape == sin.shape, "the caches must have one shape, of rank 2")
    require(((positions >= 0) & (positions < cos.shape[0])).all(), "a position lies outside the caches")
    return cos[positions], sin[positions]


def _moderate(x: Bounds) -> Bounds:
    """Make values undefined if they are so large that the order of products and sums decides an overflow."""
    return x.undefined_where(~(magnitude(x) < np.sqrt(FORMATS[x.dtype].largest)))
