"""Reductions with a step before or after the sum, and products along an axis."""

from functools import partial

from onnxfuzz.kernels import norms
from onnxfuzz.ops.description import Call, Op, Site
from onnxfuzz.ops.drawing import ORDERS, integer_hazard, maybe, simpler_axis, spelled
from onnxfuzz.ops.ranking import draw_running
from onnxfuzz.ops.reductions import reduction

_NO_INTEGER = "result that is no integer of the type"


def _draw_log_cum_sum_exp(site: Site) -> Call:
    x = site.data(1, 5)
    axis = spelled(site, site.rng.randrange(len(x.shape)), len(x.shape))
    return Call([x], maybe(site, 0.8, axis=(axis,)))


_real = partial(reduction, hazard=_NO_INTEGER)

OPS = [
    reduction("ReduceL1", norms.l1, "The result is the sum of |x| along the axes, and 0 for no elements."),
    reduction(
        "ReduceSumSquare",
        norms.sum_square,
        "The result is the sum of x * x along the axes, and 0 for no elements.",
    ),
    reduction(
        "ReduceProd", norms.product, "The result is the product along the axes, and 1 for no elements."
    ),
    _real("ReduceL2", norms.l2, "The result is the square root of the sum of x * x along the axes."),
    _real(
        "ReduceLogSum",
        norms.log_sum,
        "The result is the logarithm of the sum along the axes, and -inf for no elements.",
    ),
    _real(
        "ReduceLogSumExp",
        norms.log_sum_exp,
        "The result is the logarithm of the sum of exp(x) along the axes, and -inf for no elements.",
    ),
    Op(
        "CumProd",
        norms.cum_prod,
        draw_running,
        "Each element is the product of those up to it along the axis; signed overflow has no defined value.",
        hazards=integer_hazard(norms.cum_prod),
        structural=(1,),
    ),
    Op(
        "LogCumSumExp",
        norms.log_cum_sum_exp,
        _draw_log_cum_sum_exp,
        "Each element is the logarithm of the sum of exp(x) up to it along the axis, without overflow.",
        simpler=simpler_axis,
    ),
    Op(
        "GlobalLpPool",
        norms.global_lp_pool,
        lambda site: Call([site.data(3, 5)], maybe(site, 0.6, p=ORDERS)),
        "The result is the p-th root of the sum of |x| to the power p over each channel.",
        since=2,
    ),
]
