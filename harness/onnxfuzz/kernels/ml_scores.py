"""What the predictors of ai.onnx.ml share: a table of features, a transform of the scores, the top class."""

from functools import reduce
from statistics import NormalDist

import numpy as np

from onnxfuzz.kernels.activations import sigmoid
from onnxfuzz.kernels.arithmetic import magnitude, neg, sub
from onnxfuzz.kernels.bounds import Bounds, either, joined, select
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import Array
from onnxfuzz.kernels.errors import CannotJudge, require
from onnxfuzz.kernels.normalisation import share_error, softmax

TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
"""In the order of TreeEnsemble's numbers for them."""
_ZERO = 1e-7
"""Up to this size a score counts as zero for SOFTMAX_ZERO, in ONNX's reference."""
_PROBIT_RELATIVE, _PROBIT_ABSOLUTE = 4e-3, 2e-3
"""The error allowed for PROBIT.

ONNX's reference uses Winitzki's approximation of the inverse error function, which also cancels near 1/2.
"""
_quantile = np.vectorize(NormalDist().inv_cdf, otypes=[float])


def table(X: Bounds) -> Bounds:
    """One row for each example. A vector is one example."""
    if X.ndim not in (1, 2):
        raise CannotJudge("the input is no table of examples and features")
    if X.ndim == 1:
        doubt("a vector in place of a table")
    return X.moved(np.atleast_2d)


def transformed(scores: Bounds, post_transform: str) -> Bounds:
    require(post_transform in TRANSFORMS, f"there is no post_transform {post_transform!r}")
    match post_transform:
        case "LOGISTIC":
            return sigmoid(scores).undefined_where(np.isnan(scores.lo))
        case "SOFTMAX":
            return softmax(scores)
        case "SOFTMAX_ZERO":
            return _softmax_zero(scores)
        case "PROBIT":
            return _probit(scores)
    return scores


def _softmax_zero(scores: Bounds) -> Bounds:
    """The softmax of the scores that are not zero. The others stay zero."""
    zero = magnitude(scores) == 0
    nearly = (scores.lo <= _ZERO) & (scores.hi >= -_ZERO) & ~zero
    shares = softmax(select(zero, Bounds.scalar(-np.inf, scores.dtype), scores))
    # As long as one score is surely not zero, each result lies in [0, 1], whichever others count as zero.
    counted = (~nearly & ~zero).any(-1, keepdims=True) & np.isfinite(magnitude(shares)).all(-1, keepdims=True)
    most = 1 + share_error(scores.shape[-1], scores.dtype)
    any_share = either(Bounds.scalar(-_ZERO, scores.dtype), Bounds.scalar(most, scores.dtype))
    y = select(nearly.any(-1, keepdims=True), any_share, select(zero, scores, shares))
    return y.undefined_where(~counted)


def _probit(p: Bounds) -> Bounds:
    """The normal distribution's quantile. Runtimes compute it from 2p - 1, which loses a very small p."""
    slack = np.finfo(np.float16 if p.dtype.itemsize == 2 else np.float32).eps
    inside = (p.lo > slack) & (p.hi < 1 - slack)
    lo, hi = (_quantile(np.where(inside, end, 0.5).astype(float)) for end in (p.lo - slack, p.hi + slack))
    error = np.maximum(-lo, hi) * _PROBIT_RELATIVE + _PROBIT_ABSOLUTE
    wide = p.lo.dtype
    return Bounds((lo - error).astype(wide), (hi + error).astype(wide), p.dtype).undefined_where(~inside)


def unspecified(score: Bounds, post_transform: str) -> Bounds:
    """Bound two classes' scores where nothing says how they follow from one score.

    Each is ±score, 1 - score, a probability or a transform of ±score, so a finite score gives no NaN.
    """
    one, logits = Bounds.scalar(1, score.dtype), columns(neg(score), score)
    shares = transformed(logits, post_transform)
    most = Bounds.scalar(1 + share_error(2, score.dtype), score.dtype)
    plain = reduce(either, (score, neg(score), sub(one, score), Bounds.scalar(-_ZERO, score.dtype), most))
    hull = reduce(either, (plain, shares[:, 0], shares[:, 1]))
    return columns(hull, hull)


def may_be_top(scores: Bounds) -> Array:
    """For each example, the classes that may have the highest score. A tie may go to any of them."""
    best = scores.lo.max(-1, keepdims=True, initial=-np.inf)
    return np.asarray(~(scores.hi < best))


def labelled(candidates: Array, labels: Array) -> Bounds:
    """For each example, bounds that hold the labels of all its candidates."""
    order = np.argsort(labels, kind="stable")
    ranked = candidates[:, order]
    first, last = ranked.argmax(1), labels.size - 1 - ranked[:, ::-1].argmax(1)
    lo = labels[order[first]]
    return Bounds(lo, lo if np.array_equal(first, last) else labels[order[last]], labels.dtype)


def classified(scores: Bounds, labels: Array, post_transform: str) -> tuple[Bounds, Bounds]:
    """The top class, by the scores before or after their transform: only SOFTMAX_ZERO reorders them."""
    require(labels.size and scores.shape[1] == labels.size, "there must be a score for each label")
    result, candidates = transformed(scores, post_transform), may_be_top(scores)
    if post_transform == "SOFTMAX_ZERO":
        candidates = candidates | may_be_top(result)
    return labelled(candidates, labels), result


def columns(*scores: Bounds) -> Bounds:
    return joined(lambda arrays: np.stack(arrays, 1), list(scores))
