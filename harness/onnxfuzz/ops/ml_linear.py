"""The linear models and support vector machines of ai.onnx.ml."""

from typing import Any

from onnxfuzz.kernels import ml_linear
from onnxfuzz.kernels.dtypes import INT64, STRING
from onnxfuzz.kernels.ml_scores import TRANSFORMS
from onnxfuzz.ops.description import Call, Site
from onnxfuzz.ops.drawing import maybe
from onnxfuzz.ops.ml_features import distinct, examples, ml_op, numbers

_LIBSVM = "libsvm, as ONNX's reference evaluator follows it"


def class_labels(site: Site, count: int, integers: str = "ints") -> dict[str, Any]:
    roll = site.rng.random()
    if roll < 0.35:
        return {"classlabels_strings": distinct(site, STRING, count)}
    return {f"classlabels_{integers}": distinct(site, INT64, count) if roll < 0.7 else [*range(count)]}


def _linear(site: Site, features: int, scores: int) -> dict[str, Any]:
    attrs = {"coefficients": numbers(site, scores * features), **maybe(site, 0.6, post_transform=TRANSFORMS)}
    return attrs | ({"intercepts": numbers(site, scores)} if site.rng.random() < 0.85 else {})


def _draw_linear_regressor(site: Site) -> Call:
    x, targets = examples(site, 1), site.size(9, 1)
    stated = {"targets": targets} if targets > 1 or site.rng.random() < 0.5 else {}
    return Call([x], _linear(site, x.shape[-1], targets) | stated)


def _draw_linear_classifier(site: Site) -> Call:
    x, scores = examples(site, 1), site.size(9, 1)
    attrs = _linear(site, x.shape[-1], scores) | class_labels(site, max(scores, 2))
    return Call([x], attrs | maybe(site, 0.3, multi_class=(0, 1)), (True, True))


def _machine(site: Site, features: int, vectors: int) -> dict[str, Any]:
    rng = site.rng
    return {
        "support_vectors": numbers(site, vectors * features),
        "kernel_params": [
            rng.choice((0.05, 0.25, 1.0)),
            rng.choice((0.0, 1.0, -0.5)),
            float(rng.randint(0, 4)),
        ],
        **maybe(site, 0.9, kernel_type=ml_linear.KERNELS),
        **maybe(site, 0.3, post_transform=TRANSFORMS),
    }


def _draw_svm_regressor(site: Site) -> Call:
    x, vectors = examples(site, 1), site.size(9, 1)
    attrs = {"rho": numbers(site, 1), **maybe(site, 0.3, one_class=(0, 1))}
    if site.rng.random() < 0.2:
        return Call([x], attrs | {"coefficients": numbers(site, x.shape[-1]), "kernel_params": [0.0] * 3})
    attrs |= {"coefficients": numbers(site, vectors), "n_supports": vectors}
    return Call([x], attrs | _machine(site, x.shape[-1], vectors))


def _draw_svm_classifier(site: Site) -> Call:
    rng, x, classes = site.rng, examples(site, 1), site.rng.randint(2, 5)
    counts, pairs = [rng.randint(1, 3) for _ in range(classes)], classes * (classes - 1) // 2
    attrs = class_labels(site, classes) | _machine(site, x.shape[-1], sum(counts))
    if rng.random() < 0.05:
        attrs = {name: value for name, value in attrs.items() if name != "support_vectors"}
        attrs |= {"coefficients": numbers(site, classes * x.shape[-1]), "rho": numbers(site, 1)}
        return Call([x], attrs, (True, True))
    attrs |= {"vectors_per_class": counts, "rho": numbers(site, pairs)}
    attrs["coefficients"] = numbers(site, (classes - 1) * sum(counts))
    if rng.random() < 0.4:
        attrs |= {"prob_a": numbers(site, pairs), "prob_b": numbers(site, pairs)}
    return Call([x], attrs, (True, True))


OPS = [
    ml_op(
        "LinearRegressor",
        ml_linear.linear_regressor,
        _draw_linear_regressor,
        "Each target is the features times its coefficients, plus its intercept, after post_transform.",
    ),
    ml_op(
        "LinearClassifier",
        ml_linear.linear_classifier,
        _draw_linear_classifier,
        "Each class scores the features times its coefficients, plus its intercept, after post_transform. "
        "The label is that of the highest score.",
    ),
    ml_op(
        "SVMRegressor",
        ml_linear.svm_regressor,
        _draw_svm_regressor,
        "The score is rho plus each support vector's coefficient times its kernel value, or with one_class "
        "the sign of that, after post_transform.",
        defined_by=_LIBSVM,
    ),
    ml_op(
        "SVMClassifier",
        ml_linear.svm_classifier,
        _draw_svm_classifier,
        "Each pair of classes scores rho plus its support vectors' coefficients times their kernel values. A "
        "positive score is a vote for the first of the pair, and the label is that with the most votes.",
        defined_by=_LIBSVM,
    ),
]
