"""Further reductions, running sums, and the operators that rank elements."""

from onnxfuzz.kernels import ranking
from onnxfuzz.ops.description import Call, Op, Site, Value
from onnxfuzz.ops.drawing import index_dtype, integer_hazard, maybe, simpler_axis, spelled
from onnxfuzz.ops.reductions import reduction


def _with_axis(site: Site, min_rank: int = 1) -> tuple[Value, int]:
    """Data that is not empty, and one of its axes."""
    x = site.data(min_rank, 5)
    x = x if all(x.shape) else site.operand(tuple(n or 1 for n in x.shape))
    return x, spelled(site, site.rng.randrange(len(x.shape)), len(x.shape))


def _draw_arg(site: Site) -> Call:
    x, axis = _with_axis(site)
    return Call([x], {"axis": axis, **maybe(site, 0.5, keepdims=(0, 0, 1), select_last_index=(0, 1, 1))})


def _draw_top_k(site: Site) -> Call:
    x, axis = _with_axis(site)
    k = site.literal([site.rng.choice((1, site.rng.randint(1, x.shape[axis])))])
    return Call([x, k], {"axis": axis, **maybe(site, 0.5, largest=(0, 0, 1), sorted=(0, 1, 1))}, (True, True))


def draw_running(site: Site) -> Call:
    x, axis = _with_axis(site)
    return Call(
        [x, site.literal(axis, index_dtype(site))], maybe(site, 0.5, exclusive=(0, 1), reverse=(0, 1))
    )


OPS = [
    reduction(
        "ReduceMin",
        ranking.least,
        "The result is the smallest element along the axes, and +inf or the type's largest for none.",
        hazard=None,
    ),
    *(
        Op(
            name,
            kernel,
            _draw_arg,
            f"The result is the index of the first {which} element, or the last with select_last_index.",
            simpler=simpler_axis,
        )
        for name, kernel, which in (
            ("ArgMax", ranking.arg_max, "largest"),
            ("ArgMin", ranking.arg_min, "smallest"),
        )
    ),
    Op(
        "GlobalMaxPool",
        ranking.global_max_pool,
        lambda site: Call([_with_axis(site, 3)[0]], {}),
        "The result is the largest element of each channel.",
    ),
    Op(
        "TopK",
        ranking.top_k,
        _draw_top_k,
        "The results are the K largest, or smallest, elements along the axis, in order, and their indices; "
        "of equal elements the earlier comes first.",
        structural=(1,),
    ),
    Op(
        "CumSum",
        ranking.cum_sum,
        draw_running,
        "Each element is the sum of those up to it along the axis; signed overflow has no defined value.",
        hazards=integer_hazard(ranking.cum_sum),
        structural=(1,),
    ),
]
