"""Operators that repeat, regroup, mask or scatter elements."""

from functools import partial
from math import prod
from typing import Any

import numpy as np

from onnxfuzz.case.model import Array, Shape
from onnxfuzz.kernels import arranging
from onnxfuzz.kernels.dtypes import FLOAT32, FLOAT64
from onnxfuzz.ops.description import Call, Op, Site, Value
from onnxfuzz.ops.drawing import draw_unary, index_dtype, maybe, simpler_axis, spelled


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


def _filled(site: Site) -> Value:
    """Data that has an element for an index to point at."""
    x = site.data(1, 4)
    return x if all(x.shape) else site.operand(tuple(n or 1 for n in x.shape))


def _from_either_end(site: Site, indices: Array, sizes: Shape | int) -> Array:
    return indices - np.array(sizes) if site.rng.random() < 0.25 else indices


def _reduction(site: Site, count: int) -> dict[str, Any]:
    """Only for a few float updates: the kernel takes them one by one, and integers could overflow."""
    if site.opset < 16 or count > 12 or site.dtype not in (FLOAT32, FLOAT64):
        return {}
    return maybe(site, 0.6, reduction=("add", "mul", "max", "min") if site.opset >= 18 else ("add", "mul"))


def _draw_elements(scatter: bool, site: Site) -> Call:
    rng, x = site.rng, _filled(site)
    axis = rng.randrange(len(x.shape))
    shape = tuple(n if rng.random() < 0.6 else rng.randint(1, n) for n in x.shape)
    # Each line along the axis holds distinct indices, so no element is updated twice.
    lines = np.array([rng.sample(range(x.shape[axis]), shape[axis]) for _ in range(3)])
    others = (*shape[:axis], *shape[axis + 1 :])
    indices = np.moveaxis(np.resize(lines, (*others, shape[axis])), -1, axis)
    inputs = [x, site.literal(_from_either_end(site, indices, x.shape[axis]), index_dtype(site))]
    attrs = {"axis": spelled(site, axis, len(shape))}
    if scatter:
        return Call([*inputs, site.operand(shape)], attrs | _reduction(site, prod(shape)))
    return Call(inputs, attrs)


def _draw_tuples(scatter: bool, site: Site) -> Call:
    rng, x = site.rng, _filled(site)
    batch = 0 if scatter or site.opset < 12 or rng.random() < 0.6 else rng.randrange(len(x.shape))
    sizes = x.shape[batch : rng.randint(batch + 1, len(x.shape))]
    places = rng.sample(range(prod(sizes)), site.size(min(prod(sizes), 4)))
    tuples = np.stack(np.unravel_index(np.array(places, np.intp), sizes), -1)
    indices = site.literal(
        np.resize(_from_either_end(site, tuples, sizes), (*x.shape[:batch], *tuples.shape))
    )
    if scatter:
        updates = site.operand((len(places), *x.shape[len(sizes) :]))
        return Call([x, indices, updates], _reduction(site, prod(updates.shape)))
    return Call([x, indices], {"batch_dims": batch} if batch else {})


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
        "GatherElements",
        arranging.gather_elements,
        partial(_draw_elements, False),
        "Each index picks one element along `axis`, at its own position on the other axes.",
        structural=(1,),
    ),
    Op(
        "ScatterElements",
        arranging.scatter_elements,
        partial(_draw_elements, True),
        "Each update replaces, or is reduced into, the element that its index picks along `axis`.",
        structural=(1,),
    ),
    Op(
        "GatherND",
        arranging.gather_nd,
        partial(_draw_tuples, False),
        "Each tuple of indices picks one slice of the data, within its batch.",
        structural=(1,),
    ),
    Op(
        "ScatterND",
        arranging.scatter_nd,
        partial(_draw_tuples, True),
        "Each update replaces, or is reduced into, the slice that its tuple of indices picks.",
        structural=(1,),
    ),
]
