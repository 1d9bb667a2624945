"""Reductions along axes, and matrix products."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

from onnxfuzz.case.model import Attrs
from onnxfuzz.kernels import reductions
from onnxfuzz.kernels.dtypes import FORMATS
from onnxfuzz.ops.description import Call, Op, Role, Site, Value, plain_traits
from onnxfuzz.ops.drawing import (
    EMPTY_MEAN,
    EXACT_INTEGERS,
    INTEGER_OVERFLOW,
    integer_hazard,
    maybe,
    some_axes,
    spelled,
)
from onnxfuzz.ops.schema import NEWEST_OPSET

_FACTORS = (1.0, 0.0, -1.0, 0.5, 2.0, 0.3)
_MAX_WORK = 30_000
"""The most multiplications in a matrix product."""


def _draw_reduction(site: Site) -> Call:
    rng, x = site.rng, site.data()
    rank = len(x.shape)
    axes = [spelled(site, axis, rank) for axis in some_axes(site, rank)] if rng.random() < 0.8 else []
    attrs = maybe(site, 0.6, keepdims=(0, 0, 1))
    attrs |= maybe(site, 0.1 if axes else 0.5, noop_with_empty_axes=(0, 1, 1))
    return Call([x, site.literal(axes) if axes or rng.random() < 0.4 else None], attrs)


def _reduction_traits(attrs: Attrs) -> Iterator[str]:
    # Whether the axes are an attribute depends only on the opset.
    flags = {name: value for name, value in attrs.items() if name != "axes"}
    return plain_traits(flags, {"keepdims": 1, "noop_with_empty_axes": 0})


def reduction(name: str, step: reductions.Reduction, rule: str, hazard: str | None = INTEGER_OVERFLOW) -> Op:
    """A Reduce operator. `hazard` says why an integer result may be undefined."""
    kernel = partial(reductions.reduce_with, step)
    return Op(
        name,
        kernel,
        _draw_reduction,
        rule + " Without axes it takes in all of them, or with noop_with_empty_axes each element by itself.",
        hazards=integer_hazard(kernel, hazard) if hazard else None,
        structural=(1,),
        traits=_reduction_traits,
        since=1,
    )


_mean = partial(reductions.reduce_with, reductions.mean)


def _mean_hazards(inputs: Sequence[Any], attrs: Attrs) -> Iterable[str]:
    if inputs[0].size:
        return integer_hazard(_mean)(inputs, attrs)
    return [EMPTY_MEAN] if _mean(*inputs, **attrs).size else []


def _free_size(site: Site, work: int) -> int:
    return site.size(max(min(_MAX_WORK // max(work, 1), 300), 2))


def _draw_matmul(site: Site) -> Call:
    rng, x = site.rng, site.data(1, 5)
    first = rng.random() < 0.7
    inner, free = x.shape[-1 if first else -min(len(x.shape), 2)], _free_size(site, prod(x.shape))
    shape, roll = (inner, free) if first else (free, inner), rng.random()
    batch = [site.size(3) if size == 1 else rng.choice((size, size, 1)) for size in x.shape[:-2]]
    if roll < 0.15:
        batch.insert(0, site.size(3))
    elif roll < 0.6:
        batch = batch[rng.randint(0, len(batch)) :]
    role: Role = "data" if rng.random() < 0.5 else "weight"
    other = site.operand((inner,) if roll > 0.88 else (*batch, *shape), role=role)
    return Call([x, other] if first else [other, x], {})


def _draw_gemm(site: Site) -> Call:
    rng, a = site.rng, site.data(2, 2) if site.opset < 29 else site.data(1, 4)
    attrs = maybe(site, 0.45, transA=(0, 1, 1), transB=(0, 1, 1))
    factors = _FACTORS if a.dtype in FORMATS else (1.0, 2.0, 3.0)
    attrs |= maybe(site, 0.35, alpha=factors, beta=factors)
    *rows, inner = a.shape[:-2] + a.shape[:-3:-1] if attrs.get("transA") else a.shape
    columns = _free_size(site, prod(a.shape))
    b = site.operand((columns, inner) if attrs.get("transB") else (inner, columns), role="weight")
    c = (
        site.partner(Value("", a.dtype, (*rows, columns)), widen=False)
        if rng.random() < 0.7 or site.opset < 11
        else None
    )
    return Call([a, b, c], attrs)


OPS = [
    reduction(
        "ReduceSum",
        reductions.total,
        "The result is the sum along the axes, and 0 for no elements." + EXACT_INTEGERS,
    ),
    replace(
        reduction(
            "ReduceMean",
            reductions.mean,
            "The result is the mean along the axes; an integer one may round either way.",
        ),
        hazards=_mean_hazards,
    ),
    reduction(
        "ReduceMax",
        reductions.greatest,
        "The result is the largest element along the axes, and -inf or the type's lowest for none.",
        hazard=None,
    ),
    Op(
        "GlobalAveragePool",
        reductions.global_average_pool,
        lambda site: Call([site.data(3, 5)], {}),
        "The result is the mean of each channel over all spatial axes.",
        hazards=lambda inputs, _: [EMPTY_MEAN] if 0 in inputs[0].shape[2:] else [],
        since=1,
    ),
    Op(
        "MatMul",
        reductions.matmul,
        _draw_matmul,
        "The product follows numpy.matmul, with broadcast batch axes; an inner size of 0 gives zeros."
        + EXACT_INTEGERS,
        hazards=integer_hazard(reductions.matmul),
        since=1,
    ),
    Op(
        "Gemm",
        reductions.gemm,
        _draw_gemm,
        "The result is alpha * A' * B' + beta * C, where C broadcasts to the product's shape."
        + EXACT_INTEGERS,
        hazards=integer_hazard(partial(reductions.gemm, opset=NEWEST_OPSET)),
    ),
]
