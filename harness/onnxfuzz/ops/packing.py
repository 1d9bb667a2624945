"""Pack, Unpack and DequantizePacked."""

from math import prod
from typing import Any

import numpy as np

from onnxfuzz.kernels import packing
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.casting import CODES
from onnxfuzz.kernels.dtypes import FLOAT32, UINT8, UINT32, Array
from onnxfuzz.ops.description import Call, Op, Site
from onnxfuzz.ops.drawing import integer_hazard, maybe, simpler_axis, spelled, uniform

_GROUPS = ((3, 5), (3, 1), (5, 3), (7, 2), (10, 3), (255, 4), (256, 7), (3, 39), (2, 62))
"""Pairs of a radix and a group size."""


def _codes(site: Site) -> tuple[Array, dict[str, Any]]:
    """Valid codes, and the attributes that say how they are packed."""
    rng = site.rng
    shape = [site.size(4) for _ in range(rng.randint(1, 3))]
    axis = rng.randrange(len(shape))
    shape[axis] = site.size(70)
    attrs: dict[str, Any] = {"bits": rng.randint(1, 8)}
    if rng.random() < 0.4:
        attrs = dict(zip(("radix", "group_size"), rng.choice(_GROUPS), strict=True))
    if axis < len(shape) - 1 or rng.random() < 0.5:
        attrs["axis"] = spelled(site, axis, len(shape))
    radix = attrs.get("radix") or 2 ** attrs["bits"]
    return np.rint(uniform(site, tuple(shape), 0, radix - 1)).astype(UINT8), attrs


def _draw_pack(site: Site) -> Call:
    codes, attrs = _codes(site)
    attrs |= maybe(site, 0.6, output_type=(CODES[UINT8], CODES[UINT32]))
    return Call([site.literal(codes, UINT8)], attrs)


def _draw_unpack(site: Site) -> Call:
    codes, attrs = _codes(site)
    words = packing.pack(Bounds.exactly(codes), output_type=CODES[site.dtype], **attrs).lo
    return Call([site.literal(words, site.dtype), site.literal(codes.shape[attrs.get("axis", -1)])], attrs)


def _draw_dequantize(site: Site) -> Call:
    name, (elements, size) = site.rng.choice(list(packing.block_sizes().items()))
    blocks = [site.size(2) for _ in range(site.rng.randint(1, 3))]
    # Bytes below 64 make every scale finite, and at most 2.
    data = uniform(site, (prod(blocks) * size,), 0, site.rng.choice((63, 63, 255))).astype(UINT8)
    attrs: dict[str, object] = {"format": name, "shape": [*blocks[:-1], blocks[-1] * elements]}
    if site.dtype != FLOAT32 or site.rng.random() < 0.3:
        attrs["output_dtype"] = CODES[site.dtype]
    return Call([site.literal(data, UINT8)], attrs)


OPS = [
    Op(
        "Pack",
        packing.pack,
        _draw_pack,
        "The codes along the axis, or their groups as numbers in the radix, are stored one after the other, "
        "the least significant bit first. Each row starts a new word.",
        hazards=integer_hazard(packing.pack, "code out of range"),
        structural=(0,),
        simpler=simpler_axis,
    ),
    Op(
        "Unpack",
        packing.unpack,
        _draw_unpack,
        "The words along the axis are read, the least significant bit first, as count codes.",
        hazards=integer_hazard(packing.unpack, "code out of range"),
        structural=(1,),
        simpler=simpler_axis,
    ),
    Op(
        "DequantizePacked",
        packing.dequantize_packed,
        _draw_dequantize,
        "Each block of bytes is decoded in float32 as its GGUF format has it, and then rounded once.",
        traits=lambda attrs: [f"format={attrs.get('format')}"],
    ),
]
