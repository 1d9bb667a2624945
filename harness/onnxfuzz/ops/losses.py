"""The two classification losses."""

from math import prod

import numpy as np

from onnxfuzz.kernels import losses
from onnxfuzz.ops.description import Call, Op, Site
from onnxfuzz.ops.drawing import index_dtype, maybe


def _draw_loss(site: Site) -> Call:
    rng, x = site.rng, site.data(2, 5)
    x = x if all(x.shape) else site.operand(tuple(n or 1 for n in x.shape))
    classes, shape = x.shape[1], x.shape[:1] + x.shape[2:]
    attrs = maybe(site, 0.7, reduction=("none", "sum", "mean"))
    attrs |= maybe(site, 0.4, ignore_index=(-1, -100, 0, classes - 1, classes))
    labels = rng.choices([*range(classes), attrs.get("ignore_index", 0)], k=prod(shape))
    weights = site.operand((classes,), role="positive") if rng.random() < 0.5 else None
    return Call([x, site.literal(np.reshape(labels, shape), index_dtype(site)), weights], attrs)


_REDUCED = (
    ", times the class's weight, and 0 for ignore_index. Their mean divides by the sum of those weights."
)

OPS = [
    Op(
        "NegativeLogLikelihoodLoss",
        losses.negative_log_likelihood,
        _draw_loss,
        "Each loss is minus the input at the target class" + _REDUCED,
        structural=(1,),
    ),
    Op(
        "SoftmaxCrossEntropyLoss",
        losses.softmax_cross_entropy,
        lambda site: _draw_loss(site)._replace(outputs=(True, site.rng.random() < 0.4)),
        "Each loss is minus the LogSoftmax of the scores at the label" + _REDUCED,
        structural=(1,),
    ),
]
