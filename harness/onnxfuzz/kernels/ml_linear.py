"""The linear models and support vector machines of ai.onnx.ml.

The specification has no formula for a support vector machine. Its attributes are those of libsvm, which
ONNX's reference follows too.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np

from onnxfuzz.kernels.activations import affine, sigmoid, tanh
from onnxfuzz.kernels.arithmetic import Terms, add, increasing, mul, neg, sub
from onnxfuzz.kernels.bounds import Bounds, either, select
from onnxfuzz.kernels.casting import convert
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import FLOAT32, Array
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.ml_features import one_list
from onnxfuzz.kernels.ml_scores import (
    classified,
    columns,
    labelled,
    may_be_top,
    table,
    transformed,
    unspecified,
)
from onnxfuzz.kernels.operands import flags
from onnxfuzz.kernels.reductions import summed

Floats = Sequence[float]
KERNELS = ("LINEAR", "POLY", "RBF", "SIGMOID")
_MOST_DEGREE = 16
_COUPLING_TOLERANCE = 0.005
"""libsvm stops iterating when the residual is below this divided by the number of classes."""


def linear_regressor(
    X: Bounds,
    *,
    coefficients: Floats = (),
    intercepts: Floats = (),
    post_transform: str = "NONE",
    targets: int = 1,
) -> Bounds:
    x = _features(X)
    weights = _rows(coefficients, x)
    require(len(weights) == targets, "there must be a set of coefficients for each target")
    return transformed(_weighted(x, weights, intercepts), post_transform)


def linear_classifier(
    X: Bounds,
    *,
    coefficients: Floats,
    intercepts: Floats = (),
    multi_class: int = 0,
    post_transform: str = "NONE",
    **attrs: Any,
) -> tuple[Bounds, Bounds]:
    """LinearClassifier. `multi_class` is ignored, because it only tells how the model was trained."""
    x, labels = _features(X), one_list(attrs, "classlabels")
    if not intercepts:
        raise CannotJudge("ONNX's shape inference counts the classes by the intercepts, and there are none")
    scores = _weighted(x, _rows(coefficients, x), intercepts)
    if labels.size == 1:
        doubt("a classifier with one class")
    if (scores.shape[1], labels.size) != (1, 2):
        return classified(scores, labels, post_transform)
    # One score decides between two classes by its sign. The specification gives no score for the first class.
    both = columns(neg(scores[:, 0]), scores[:, 0])
    label, result = classified(both, labels, post_transform)
    settled = np.array([False, post_transform in ("NONE", "LOGISTIC")])
    return label, select(settled, result, unspecified(scores[:, 0], post_transform))


def svm_regressor(
    X: Bounds,
    *,
    coefficients: Floats = (),
    kernel_params: Floats = (0, 0, 0),
    kernel_type: str = "LINEAR",
    n_supports: int = 0,
    one_class: int = 0,
    post_transform: str = "NONE",
    rho: Floats = (),
    support_vectors: Floats = (),
) -> Bounds:
    flags(one_class=one_class)
    require(len(rho) == 1 and n_supports >= 0, "one rho, and no negative n_supports, are due")
    x = _features(X)
    if n_supports:
        x = _similarities(x, _rows(support_vectors, x), kernel_type, kernel_params)
        require(x.shape[1] == n_supports, "there must be n_supports support vectors")
    weights = _rows(coefficients, x)
    require(len(weights) == 1, "there must be one coefficient for each support vector, or else feature")
    scores = _weighted(x, weights, rho)
    if one_class:
        scores = Bounds(np.where(scores.lo > 0, 1.0, -1.0), np.where(scores.hi <= 0, -1.0, 1.0), FLOAT32)
    return transformed(scores, post_transform)


def svm_classifier(
    X: Bounds,
    *,
    coefficients: Floats = (),
    kernel_params: Floats = (0, 0, 0),
    kernel_type: str = "LINEAR",
    post_transform: str = "NONE",
    prob_a: Floats = (),
    prob_b: Floats = (),
    rho: Floats = (),
    support_vectors: Floats = (),
    vectors_per_class: Sequence[int] = (),
    **attrs: Any,
) -> tuple[Bounds, Bounds]:
    """Each pair of classes has a score, which is a vote for the first of the two where it is positive."""
    x, labels = _features(X), one_list(attrs, "classlabels")
    if not vectors_per_class or labels.size < 2:
        raise CannotJudge("nothing defines a machine without support vectors, or with one class")
    require(len(vectors_per_class) == labels.size and min(vectors_per_class) >= 0, "a count for each class")
    similar = _similarities(x, _rows(support_vectors, x), kernel_type, kernel_params)
    require(similar.shape[1] == sum(vectors_per_class), "vectors_per_class must count the support vectors")
    duals, owner = _rows(coefficients, similar), np.repeat(np.arange(labels.size), vectors_per_class)
    require(len(duals) == labels.size - 1, "each vector must have a coefficient for each other class")
    affordable((labels.size, labels.size, max(similar.shape)))
    pairs = np.array(list(combinations(range(labels.size), 2)))
    require(len(rho) == len(pairs), "there must be a rho for each pair of classes")
    weights = [np.where(owner == i, duals[j - 1], np.where(owner == j, duals[i], 0)) for i, j in pairs]
    scores = _weighted(similar, np.array(weights), rho)
    label = labelled(may_be_top(_votes(scores, pairs, labels.size)), labels)
    require(
        len(prob_a) == len(prob_b) and len(prob_a) in (0, len(pairs)), "a prob_a and prob_b for each pair"
    )
    if prob_a:
        slope, offset = (Bounds.exactly(np.array(values, FLOAT32)) for values in (prob_a, prob_b))
        scores = _coupled(sigmoid(neg(add(mul(scores, slope), offset))), pairs, labels.size)
    elif labels.size == 2:
        return label, _both_classes(scores[:, 0], post_transform)
    return label, transformed(scores, post_transform)


def _both_classes(score: Bounds, post_transform: str) -> Bounds:
    """Derive both classes' scores from one, with bounds that span every plausible way of doing so.

    Nothing says whether a transform applies to them, nor whether the first class gets -score or 1 - score.
    """
    opposed = columns(neg(score), score)
    if post_transform == "NONE":
        return opposed
    pairs = [opposed, columns(sub(Bounds.scalar(1, FLOAT32), score), score)]
    return reduce(either, pairs + [transformed(pair, post_transform) for pair in pairs])


def _features(X: Bounds) -> Bounds:
    return convert(table(X), FLOAT32)


def _rows(values: Floats, x: Bounds) -> Array:
    """An attribute as rows as long as those of x."""
    width = x.shape[1]
    require(width and values and not len(values) % width, "the weights must fill rows as long as the input's")
    return np.array(values, FLOAT32).reshape(-1, width)


def _weighted(x: Bounds, weights: Array, intercepts: Floats = ()) -> Bounds:
    require(len(intercepts) in (0, len(weights)), "there must be an intercept for each score")
    affordable((x.shape[0], len(weights)))
    terms = Terms.of(x).times(Terms.of(Bounds.exactly(weights.T)))
    if intercepts:
        terms = terms.plus(Terms.of(Bounds.exactly(np.array(intercepts, FLOAT32))))
    return terms.total()


def _similarities(x: Bounds, vectors: Array, kernel_type: str, kernel_params: Floats) -> Bounds:
    """The kernel function of each example and each support vector."""
    require(kernel_type in KERNELS, f"there is no kernel_type {kernel_type!r}")
    require(len(kernel_params) == 3, "kernel_params must hold gamma, coef0 and degree")
    gamma, coef0, degree = kernel_params
    if kernel_type == "RBF":
        affordable((x.shape[0], *vectors.shape))
        gaps = sub(x[:, None], Bounds.exactly(vectors))
        distances = summed(mul(gaps, gaps), (2,)).total()[..., 0]
        return increasing(np.exp, "exp", mul(distances, Bounds.scalar(-gamma, FLOAT32)))
    products = _weighted(x, vectors)
    if kernel_type == "LINEAR":
        return products
    base = affine(products, gamma, coef0)
    if kernel_type == "SIGMOID":
        return tanh(base)
    if degree not in range(_MOST_DEGREE + 1):
        raise CannotJudge("the degree is no small whole number")
    return reduce(mul, [base] * int(degree), Bounds.exactly(np.ones(base.shape, FLOAT32)))


def _votes(scores: Bounds, pairs: Array, classes: int) -> Bounds:
    first, second = np.eye(classes)[pairs.T]
    won, lost = scores.lo > 0, scores.hi <= 0
    return Bounds(won @ first + lost @ second, ~lost @ first + ~won @ second, FLOAT32)


def _coupled(chances: Bounds, pairs: Array, classes: int) -> Bounds:
    """Probabilities p of the classes from those of the pairs, r (Wu, Lin and Weng's second method).

    They minimise p·Q·p with a sum of 1. Stopping at a residual e leaves an error of at most |inverse|·e.
    """
    unclear = ~np.isfinite(chances.hi - chances.lo).all(1, keepdims=True)
    middle = np.clip(np.where(unclear, 0.5, (chances.lo + chances.hi) / 2), 1e-7, 1 - 1e-7)
    r = np.zeros((len(middle), classes, classes))
    r[:, pairs[:, 0], pairs[:, 1]], r[:, pairs[:, 1], pairs[:, 0]] = middle, 1 - middle
    system = np.ones((len(middle), classes + 1, classes + 1))
    system[:, :-1, :-1] = np.eye(classes) * (r * r).sum(1, keepdims=True) - r * r.transpose(0, 2, 1)
    system[:, -1, -1] = 0
    inverse = np.linalg.pinv(system)
    width = np.where(unclear, 0, chances.hi - chances.lo).max(1, keepdims=True)
    error = np.abs(inverse[:, :-1, :-1]).sum(2) * (_COUPLING_TOLERANCE / classes + 2 * classes * width)
    p = inverse[:, :-1, -1]
    return Bounds(p - error, p + error, FLOAT32).undefined_where(unclear)
