"""Operators that repeat, regroup or mask elements."""

from functools import partial
from math import prod

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from onnxfuzz.kernels import arranging
from onnxfuzz.kernels.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, UINT64
from onnxfuzz.ops.description import Call, Op, Site
from onnxfuzz.ops.drawing import draw_unary, index_dtype, maybe, simpler_axis, some_axes, spelled


def _draw_flatten(site: Site) -> Call:
    x = site.data(1)
    return Call([x], maybe(site, 0.8, axis=range(-len(x.shape), len(x.shape) + 1)))


def _draw_tile(site: Site) -> Call:
    x = site.data(0, 4)
    most = 3 if prod(x.shape) < 200 else 2
    return Call([x, site.literal([site.size(most) for _ in x.shape])], {})


def _draw_constant_of_shape(site: Site) -> Call:
    shape = site.literal([site.size(9) for _ in range(site.rng.randint(0, 3))])
    return Call([shape], {"value": np.full(1, site.rng.choice((0, 1, 1, 3)), site.dtype)})


def _draw_blocks(to_space: bool, site: Site) -> Call:
    x, block = site.upstream(4, 4), site.rng.choice((1, 2, 2, 2, 3))
    if x is None:
        n, c, h, w = site.size(2), site.size(3), site.size(3), site.size(4)
        x = site.operand((n, c * block**2, h, w) if to_space else (n, c, h * block, w * block))
    elif x.shape[1] % block**2 if to_space else x.shape[2] % block or x.shape[3] % block:
        block = 1
    order = maybe(site, 0.6, mode=("DCR", "CRD")) if to_space or site.opset >= 28 else {}
    return Call([x], {"blocksize": block, **order})


def _draw_trilu(site: Site) -> Call:
    k = site.literal(site.rng.randint(-4, 4)) if site.rng.random() < 0.6 else None
    return Call([site.data(2), k], maybe(site, 0.6, upper=(0, 0, 1)))


def _draw_eye_like(site: Site) -> Call:
    codes = [np_dtype_to_tensor_dtype(dtype) for dtype in (FLOAT32, FLOAT64, INT32, INT64, UINT64, BOOL)]
    return Call([site.data(2, 2)], maybe(site, 0.6, k=range(-5, 6)) | maybe(site, 0.4, dtype=codes))


def _draw_center_crop_pad(site: Site) -> Call:
    x, named = site.data(1, 4), site.rng.random() < 0.6
    axes = some_axes(site, len(x.shape)) if named else range(len(x.shape))
    sizes = site.literal(
        [max(x.shape[axis] + site.rng.randint(-3, 3), 1) for axis in axes], index_dtype(site)
    )
    return Call([x, sizes], {"axes": [spelled(site, axis, len(x.shape)) for axis in axes]} if named else {})


OPS = [
    Op("Size", arranging.size, draw_unary, "The result is the number of elements."),
    Op(
        "Flatten",
        arranging.flatten,
        _draw_flatten,
        "The axes before `axis` become the rows of a matrix, and the others its columns.",
        simpler=simpler_axis,
    ),
    Op("Tile", arranging.tile, _draw_tile, "The input is repeated along each axis.", structural=(1,)),
    Op(
        "ConstantOfShape",
        arranging.constant_of_shape,
        _draw_constant_of_shape,
        "The result has the given shape, and `value` in every element.",
        structural=(0,),
    ),
    Op(
        "DepthToSpace",
        arranging.depth_to_space,
        partial(_draw_blocks, True),
        "Channels move into square blocks of the image, in the order that `mode` names.",
    ),
    Op(
        "SpaceToDepth",
        arranging.space_to_depth,
        partial(_draw_blocks, False),
        "Square blocks of the image move into the channels.",
    ),
    Op(
        "Trilu",
        arranging.trilu,
        _draw_trilu,
        "Each matrix keeps the triangle from diagonal k up, or down, and is 0 elsewhere.",
        structural=(1,),
    ),
    Op(
        "EyeLike",
        arranging.eye_like,
        _draw_eye_like,
        "The result has the input's shape, with 1 on diagonal k and 0 elsewhere.",
    ),
    Op(
        "CenterCropPad",
        arranging.center_crop_pad,
        _draw_center_crop_pad,
        "Each axis is cropped, or padded with 0, equally on both sides; an odd element goes to the end.",
        structural=(1,),
    ),
]
