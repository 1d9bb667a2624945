"""The two classification losses."""

import numpy as np

from onnxfuzz.kernels.arithmetic import divide, magnitude, matmul, mul, narrowed, neg, widened
from onnxfuzz.kernels.bounds import Bounds, any_zero, select
from onnxfuzz.kernels.errors import CannotJudge, require
from onnxfuzz.kernels.halves import storage_unit, stored_terms_error, within
from onnxfuzz.kernels.normalisation import log_softmax
from onnxfuzz.kernels.reductions import total
from onnxfuzz.kernels.shapes import reshaped


def negative_log_likelihood(
    x: Bounds,
    target: Bounds,
    weight: Bounds | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Bounds:
    require(reduction in ("none", "sum", "mean"), f"unknown reduction {reduction!r}")
    require(
        x.ndim >= 2 and target.shape == x.shape[:1] + x.shape[2:], "the target must lack only the class axis"
    )
    require(weight is None or weight.shape == x.shape[1:2], "there must be one weight per class")
    if not x.shape[1]:
        raise CannotJudge("there is no class")
    counted = np.ones(target.shape, bool) if ignore_index is None else target.known() != ignore_index
    classes = np.where(counted, target.known(), 0)
    require(((classes >= 0) & (classes < x.shape[1])).all(), "a target is out of range")
    zero, one = (Bounds.scalar(number, x.dtype) for number in (0, 1))
    loss = neg(x.moved(lambda values: np.take_along_axis(values, classes[:, None], 1)[:, 0]))
    weights = select(counted, weight[classes] if weight else one, zero)
    each = any_zero(select(counted, mul(loss, weights) if weight else loss, zero))
    if reduction == "none":
        return each
    axes = tuple(range(loss.ndim))
    whole = total(each, axes)
    if weight and storage_unit(x.dtype) and np.isfinite(magnitude(each)).all():
        whole = _weighted_sum(select(counted, loss, zero), weights)
    return reshaped(whole if reduction == "sum" else divide(whole, total(weights, axes)), ())


def _weighted_sum(losses: Bounds, weights: Bounds) -> Bounds:
    """The weighted sum of 16-bit floats, where each product may be stored in the dtype before it is added."""
    row, column = reshaped(weights, (1, weights.size)), reshaped(losses, (losses.size, 1))
    sums = matmul(widened(row), widened(column))
    return narrowed(within(sums, stored_terms_error(row, column, losses.dtype)), losses.dtype)


def softmax_cross_entropy(
    scores: Bounds,
    labels: Bounds,
    weights: Bounds | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> tuple[Bounds, Bounds]:
    log_prob = log_softmax(scores, axis=1)
    return negative_log_likelihood(
        log_prob, labels, weights, ignore_index=ignore_index, reduction=reduction
    ), log_prob
