"""Operators that pick or mark elements by their values."""

from functools import partial
from math import prod

import numpy as np

from onnxfuzz.case.model import DType
from onnxfuzz.kernels import selecting
from onnxfuzz.kernels.dtypes import FLOAT32, INT32, INT64, NAMES
from onnxfuzz.kernels.normalisation import by_opset
from onnxfuzz.ops.description import Call, Op, Site, Value
from onnxfuzz.ops.drawing import maybe, simpler_axis, spelled, uniform


def _with_repeats(site: Site, min_rank: int) -> Value:
    """Data in which values repeat, 0 among them, unless it is an earlier result."""
    x = site.data(min_rank, 4)
    if x == site.upstream(min_rank, 4) or x.dtype not in NAMES or site.rng.random() < 0.2:
        return x
    low = -1 if x.dtype.kind in "if" and site.rng.random() < 0.5 else 0
    return site.either(
        np.asarray(np.round(uniform(site, x.shape, low, site.rng.choice((1, 1, 4))))).astype(x.dtype)
    )


def _some_axis(site: Site, x: Value, share: float) -> dict[str, int]:
    rank = len(x.shape)
    return (
        {"axis": spelled(site, site.rng.randrange(rank), rank)} if rank and site.rng.random() < share else {}
    )


def _draw_compress(site: Site) -> Call:
    rng, x = site.rng, site.data(1)
    attrs = _some_axis(site, x, 0.7)
    size = x.shape[attrs["axis"]] if attrs else prod(x.shape)
    length = size if rng.random() < 0.7 else rng.randint(0, size)
    condition = uniform(site, (length,), 0, 1) < rng.choice((0.5, 0.5, 0.5, 0, 2))
    return Call([x, site.either(np.append(condition, False) if rng.random() < 0.03 else condition)], attrs)


def _draw_unique(site: Site) -> Call:
    x = _with_repeats(site, 0)
    wanted = (True, *(site.rng.random() < 0.6 for _ in range(3)))
    return Call([x], _some_axis(site, x, 0.5) | maybe(site, 0.6, sorted=(0, 0, 1)), wanted)


def _draw_one_hot(site: Site) -> Call:
    rng, dtype, depth = site.rng, site.dtype, site.size(20)
    indices = site.upstream(0, 4)
    if indices is None:
        shape = tuple(site.size(5) for _ in range(rng.choice((0, *(1, 1, 2, 2, 3) * 3))))
        drawn = uniform(site, shape, 0 if dtype.kind == "u" else -depth - 1.9, depth + 1.9)
        indices = site.either(np.asarray(drawn).astype(dtype))

    def related() -> DType:
        return dtype if rng.random() < 0.5 else rng.choice((INT64, FLOAT32, FLOAT32, INT32))

    given = site.literal([depth] if rng.random() < 0.3 else depth, related())
    values = site.literal([0, 1], related()) if rng.random() < 0.4 else site.operand((2,), related())
    rank = len(indices.shape) + 1
    return Call([indices, given, values], maybe(site, 0.6, axis=range(-rank, rank)))


def _draw_hardmax(site: Site) -> Call:
    x = _with_repeats(site, 1)
    return Call([x], _some_axis(site, x, 0.7 if site.opset >= 13 or len(x.shape) > 1 else 1))


OPS = [
    Op(
        "Compress",
        selecting.compress,
        _draw_compress,
        "The slices along the axis, or without one the elements, are kept where the condition holds.",
        structural=(1,),
        simpler=simpler_axis,
        dynamic=True,
    ),
    Op(
        "NonZero",
        selecting.non_zero,
        lambda site: Call([_with_repeats(site, 0)], {}),
        "Each column holds the indices of one element that is not 0, in their order; a scalar gives no rows.",
        dynamic=True,
    ),
    Op(
        "Unique",
        selecting.unique,
        _draw_unique,
        "The results are the distinct elements or slices, sorted or as they first occur; where each first "
        "occurs; which of them each of the input is; and how often each occurs.",
        dynamic=True,
    ),
    Op(
        "OneHot",
        selecting.one_hot,
        _draw_one_hot,
        "Along a new axis of size depth, the position that an index names has values[1], and all others "
        "values[0]. From opset 11, a negative index counts from the back.",
        structural=(1,),
        simpler=simpler_axis,
    ),
    Op(
        "Hardmax",
        partial(by_opset, selecting.hardmax),
        _draw_hardmax,
        "The result is 1 at the first largest element along the axis, and 0 elsewhere. Before opset 13, the "
        "axis and all after it count as one.",
    ),
]
