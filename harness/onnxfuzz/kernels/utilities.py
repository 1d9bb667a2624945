"""onnxruntime's small operators: distances, inverses, windows, hashes and the like."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from onnxfuzz.kernels import attention, elementwise, transposed
from onnxfuzz.kernels.arithmetic import Terms
from onnxfuzz.kernels.bounds import Bounds, select
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import FLOAT64, FORMATS, INT32, INT64, UINT32, Array
from onnxfuzz.kernels.errors import CannotJudge, NoKernel, affordable, require
from onnxfuzz.kernels.fusions import STANDARD_OPSET
from onnxfuzz.kernels.operands import axis_of, flags, listed, tractable


def distances(A: Bounds, B: Bounds, *, metric: str = "sqeuclidean") -> Bounds:
    """CDist. A squared distance may be computed as a·a + b·b - 2 a·b."""
    if metric not in ("sqeuclidean", "euclidean"):
        raise NoKernel("the kernel covers only the Euclidean metrics")
    require(A.ndim == B.ndim == 2 and A.shape[1] == B.shape[1], "A and B must be matrices of one width")
    if not A.shape[1]:
        doubt("points with no coordinates")
    affordable((A.shape[0], B.shape[0]))
    a, b = Terms.of(A), Terms.of(B)
    first, second = (x.times(x, lambda p, q: (p * q).sum(1, keepdims=True)) for x in (a, b))
    mixed = a.times(b, lambda p, q: 2 * p @ q.T)
    second = second.changed(np.transpose, second.length)
    squares = mixed._replace(middle=-mixed.middle).plus(first).plus(second).total()
    if metric == "sqeuclidean":
        return squares
    return elementwise.sqrt(squares.moved(lambda values: np.maximum(values, 0))).undefined_where(
        squares.undefined
    )


def inverse(X: Bounds) -> Bounds:
    """Bound an inverse.

    Elimination with pivoting inverts a matrix that is off by a few roundings of its largest element.
    """
    require(X.ndim >= 2 and X.shape[-1] == X.shape[-2], "X must hold square matrices")
    size, fmt, terms = X.shape[-1], FORMATS[X.dtype], Terms.of(X)
    tractable(*X.shape, size)
    largest = terms.size.max((-2, -1), keepdims=True, initial=0)
    usable = (largest > np.sqrt(fmt.smallest_normal)) & (largest < np.sqrt(fmt.largest))
    matrices = np.where(usable, terms.middle, np.eye(size)).astype(FLOAT64)
    usable &= (np.linalg.slogdet(matrices).sign != 0)[..., None, None]
    y = np.linalg.inv(np.where(usable, matrices, np.eye(size))).astype(X.lo.dtype)
    change = 8 * size * fmt.unit * largest
    if terms.radius is not None:
        change = change + terms.radius.max((-2, -1), keepdims=True, initial=0)
    rows, columns = np.abs(y).sum(-1, keepdims=True), np.abs(y).sum(-2, keepdims=True)
    # To first order the inverse moves by Y·ΔX·Y. The higher orders are a geometric series in ΔX·Y.
    ratio = change * rows.sum(-2, keepdims=True)
    usable &= ratio < 0.5
    error = change * rows * columns / (1 - np.minimum(ratio, 0.5))
    return Bounds(y - error, y + error, X.dtype).undefined_where(~usable | ~(rows * columns < fmt.largest))


def expand_dims(X: Bounds, axis: Bounds) -> Bounds:
    require(not axis.ndim, "axis must be a scalar")
    at = axis_of(int(axis.known()), X.ndim + 1)
    return X.moved(lambda values: np.expand_dims(values, at))


def unfold(x: Bounds, *, size: int, dim: int = -1, step: int = 1) -> Bounds:
    axis = axis_of(dim, x.ndim)
    require(0 < size <= x.shape[axis] and step > 0, "the size or the step is out of range")
    affordable((*x.shape, size))
    starts = np.arange(0, x.shape[axis] - size + 1, min(step, x.shape[axis]))
    return x.moved(lambda values: sliding_window_view(values, size, axis).take(starts, axis))


def unique(x: Bounds) -> list[Bounds]:
    require(x.ndim == 1, "x must have rank 1")
    values = x.known()
    if x.is_float and np.isnan(values).any():
        raise CannotJudge("whether one NaN equals another is not said")
    _, first, places, counts = np.unique(values, True, True, True)
    order = np.argsort(first)
    return [
        x[first[order]],
        *(Bounds.exactly(y.astype(INT64)) for y in (np.argsort(order)[places], counts[order])),
    ]


def block_repeats(input_ids: Bounds, scores: Bounds, *, ngram_size: int) -> Bounds:
    ids = input_ids.known()
    require(
        ids.ndim == scores.ndim == 2 and len(ids) == scores.shape[0], "each sequence needs a row of scores"
    )
    require(
        ngram_size > 0 and ((ids >= 0) & (ids < scores.shape[1])).all(), "an id or ngram_size is out of range"
    )
    banned = np.zeros(scores.shape, bool)
    if ngram_size <= ids.shape[1]:
        grams = sliding_window_view(ids, ngram_size, 1)
        rows, starts = np.nonzero((grams[..., :-1] == grams[:, -1:, 1:]).all(2))
        banned[rows, grams[rows, starts, -1]] = True
    return select(banned, Bounds.scalar(-np.inf, scores.dtype), scores)


def murmur_hash(X: Bounds, *, seed: int = 0, positive: int = 1) -> Bounds:
    """MurmurHash3_x86_32 of each element's bytes."""
    flags(positive=positive)
    values = X.known().astype(X.dtype).ravel()

    def rotated(x: Array, bits: int) -> Array:
        result: Array = (x << bits) | (x >> (32 - bits))
        return result

    state = np.full(X.size, seed % 2**32, UINT32)
    for word in values.view(UINT32).reshape(X.size, X.dtype.itemsize // 4).T:
        state = rotated(state ^ (rotated(word * 0xCC9E2D51, 15) * 0x1B873593), 13) * 5 + 0xE6546B64
    state ^= X.dtype.itemsize
    state = (state ^ (state >> 16)) * 0x85EBCA6B
    state = (state ^ (state >> 13)) * 0xC2B2AE35
    y = Bounds.exactly((state ^ (state >> 16)).view(UINT32 if positive else INT32).reshape(X.shape))
    # Bounds keep neither the bits of a NaN nor, always, the sign of a zero.
    return y.undefined_where(np.asarray(X.is_float & ~(np.abs(X.lo) > 0)))


def conv_transpose(
    X: Bounds, W: Bounds, pads: Bounds | None = None, B: Bounds | None = None, **attrs: Any
) -> Bounds:
    given: dict[str, Any] = attrs | ({} if pads is None else {"pads": listed(pads, "Pads")})
    return transposed.conv_transpose(X, W, B, opset=STANDARD_OPSET, **given)


def linear_attention(*operands: Any, state_window: int = 0, **attrs: Any) -> list[Bounds]:
    if state_window:
        raise NoKernel("the kernel does not cover state_window")
    if attrs["kv_num_heads"] > attrs["q_num_heads"]:
        raise NoKernel("the kernel does not cover more key heads than query heads")
    return attention.linear_attention(*operands, **attrs)[:2]
