"""QuantizeLinear and DequantizeLinear."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from onnxfuzz.case.model import Attrs, DType, Shape
from onnxfuzz.kernels import quantisation
from onnxfuzz.kernels.casting import CODES
from onnxfuzz.kernels.dtypes import BFLOAT16, E8M0, FLOAT16, FLOAT32, FORMATS, INT32, LIMITS, UINT8
from onnxfuzz.ops.description import Call, Op, Site, Value
from onnxfuzz.ops.drawing import maybe, simpler_axis, spelled
from onnxfuzz.ops.schema import result_operand

_FLOATS = (FLOAT32,) * 6 + (FLOAT16, FLOAT16, BFLOAT16)
_SCALES = (1.0, 0.5, 0.25, 2.0, 2.0**-7, 0.1, 0.02, 1 / 255, 1e-4)


def _granularity(site: Site, x: Value) -> tuple[Shape, dict[str, Any]]:
    """The shape of the scale, and the attributes that go with it."""
    rng, rank, roll = site.rng, len(x.shape), site.rng.random()
    if roll < 0.5 or not rank or site.opset < 13:
        return (), {}
    axis = rng.randrange(rank)
    attrs = {} if axis == 1 and rng.random() < 0.5 else {"axis": spelled(site, axis, rank)}
    if roll < 0.8 or site.opset < 21:
        return ((x.shape[axis],) if rank > 1 or rng.random() < 0.5 else ()), attrs
    block = rng.choice((1, 2, 2, 3, 4, 16, 32))
    return (*x.shape[:axis], -(-x.shape[axis] // block), *x.shape[axis + 1 :]), {**attrs, "block_size": block}


def _scale_dtypes(site: Site) -> tuple[DType, ...]:
    return (*_FLOATS, *_FLOATS, E8M0) if site.opset >= 24 else _FLOATS


def _scale(site: Site, shape: Shape, dtype: DType) -> Value:
    if dtype == INT32 or site.rng.random() < 0.4:
        return site.operand(shape, dtype, "positive")
    return site.literal(np.reshape(site.rng.choices(_SCALES, k=prod(shape)), shape), dtype)


def _zero_point(site: Site, shape: Shape, dtype: DType) -> Value:
    if dtype in FORMATS or dtype == INT32:
        return site.literal(np.full(shape, site.rng.random() < 0.1, float), dtype)
    least, most = LIMITS[dtype]
    choices = (0, 1, least, most, (least + most + 1) // 2, site.rng.randint(least, most))
    return site.literal(np.reshape(site.rng.choices(choices, k=prod(shape)), shape), dtype)


def _draw_quantize(site: Site) -> Call:
    rng, x, opset = site.rng, site.data(), site.opset
    shape, attrs = _granularity(site, x)
    result = result_operand("QuantizeLinear", opset)
    dtype = rng.choice(result.rare if result.rare and rng.random() < 0.3 else result.dtypes)
    free = opset >= 23 and (x.dtype == INT32 or rng.random() < 0.15)
    scale = _scale(
        site, shape, FLOAT32 if opset < 19 else rng.choice(_scale_dtypes(site)) if free else x.dtype
    )
    zero_point = _zero_point(site, shape, dtype) if rng.random() < 0.8 else None
    if opset >= 19:
        attrs |= maybe(site, 0.5 if dtype in FORMATS else 0.05, saturate=(0, 1))
    if opset >= 21:
        attrs |= maybe(site, 0.1 if zero_point or dtype == UINT8 else 0.8, output_dtype=(CODES[dtype],))
    if opset >= 23:
        attrs |= maybe(site, 0.1, precision=[CODES[float_type] for float_type in _FLOATS])
    return Call([x, scale, zero_point], attrs)


def _draw_dequantize(site: Site) -> Call:
    rng, x = site.rng, site.data()
    shape, attrs = _granularity(site, x)
    scale = _scale(site, shape, rng.choice(_scale_dtypes(site)) if site.opset >= 19 else FLOAT32)
    if site.opset >= 23:
        attrs |= maybe(
            site, 1 if scale.dtype == E8M0 else 0.2, output_dtype=[CODES[dtype] for dtype in _FLOATS]
        )
    return Call([x, scale, _zero_point(site, shape, x.dtype) if rng.random() < 0.75 else None], attrs)


def _traits(attrs: Attrs) -> Iterator[str]:
    return (name for name in ("block_size", "output_dtype", "precision") if attrs.get(name))


OPS = [
    Op(
        "QuantizeLinear",
        quantisation.quantize,
        _draw_quantize,
        "The result is x / scale, rounded to the nearest even, plus the zero point, saturated to the type.",
        simpler=simpler_axis,
        traits=_traits,
    ),
    Op(
        "DequantizeLinear",
        quantisation.dequantize,
        _draw_dequantize,
        "The result is (x - zero point) * scale, so the zero point itself gives exactly 0.",
        simpler=simpler_axis,
        traits=_traits,
    ),
]
