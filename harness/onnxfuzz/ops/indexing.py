"""Operators that gather or scatter elements by their indices."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from onnxfuzz.case.model import Array, Attrs, Shape
from onnxfuzz.kernels import indexing
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.ops.description import Call, Op, Site, Value
from onnxfuzz.ops.drawing import index_dtype, integer_hazard, maybe, spelled
from onnxfuzz.ops.schema import NEWEST_OPSET


def _filled(site: Site) -> Value:
    """Data that has an element for an index to point at."""
    x = site.data(1, 4)
    return x if all(x.shape) else site.operand(tuple(n or 1 for n in x.shape))


def _from_either_end(site: Site, indices: Array, sizes: Shape | int) -> Array:
    return indices - np.array(sizes) if site.opset >= 11 and site.rng.random() < 0.25 else indices


def _reduction(site: Site) -> dict[str, Any]:
    known = ("add", "add", "mul", "max", "min", "mean")[
        : 6 if site.opset >= 29 else 5 if site.opset >= 18 else 3
    ]
    return maybe(site, 0.6, reduction=known) if site.opset >= 16 else {}


def _picks(site: Site, among: int, count: int, repeats: bool) -> list[int]:
    return site.rng.choices(range(among), k=count) if repeats else site.rng.sample(range(among), count)


def _draw_elements(scatter: bool, site: Site) -> Call:
    rng, x = site.rng, _filled(site)
    axis, attrs = rng.randrange(len(x.shape)), _reduction(site) if scatter else {}
    shape = [n if rng.random() < 0.6 else rng.randint(1, n) for n in x.shape]
    # Only a reduction says what becomes of an element that is updated twice.
    repeats = bool(attrs or not scatter) and rng.random() < 0.6
    shape[axis] = site.size(9) if repeats else shape[axis]
    lines = np.array([_picks(site, x.shape[axis], shape[axis], repeats) for _ in range(3)], np.int64)
    indices = np.moveaxis(np.resize(lines, (*shape[:axis], *shape[axis + 1 :], shape[axis])), -1, axis)
    inputs = [x, site.literal(_from_either_end(site, indices, x.shape[axis]), index_dtype(site))]
    attrs["axis"] = spelled(site, axis, len(shape))
    return Call([*inputs, site.operand(tuple(shape))] if scatter else inputs, attrs)


def _draw_tuples(scatter: bool, site: Site) -> Call:
    rng, x, attrs = site.rng, _filled(site), _reduction(site) if scatter else {}
    batch = 0 if scatter or site.opset < 12 or rng.random() < 0.6 else rng.randrange(len(x.shape))
    whole = scatter and rng.random() < 0.03
    sizes = () if whole else x.shape[batch : rng.randint(batch + 1, len(x.shape))]
    repeats = bool(attrs or not scatter) and rng.random() < 0.6
    places = _picks(site, prod(sizes), site.size(9 if repeats else min(prod(sizes), 4)), repeats)
    count = len(places)
    tuples = np.array([np.unravel_index(place, sizes) for place in places], np.int64).reshape(
        count, len(sizes)
    )
    rows = rng.choice([(count,)] * 4 + [(1, count), (count, 1)] + [()] * (count == 1))
    indices = np.resize(_from_either_end(site, tuples, sizes), (*x.shape[:batch], *rows, len(sizes)))
    inputs = [x, site.literal(indices, index_dtype(site) if scatter and site.opset >= 29 else None)]
    if scatter:
        return Call([*inputs, site.operand((*rows, *x.shape[len(sizes) :]))], attrs)
    return Call(inputs, {"batch_dims": batch} if batch else {})


def _overflow(kernel: Callable[..., Bounds], inputs: Sequence[Any], attrs: Attrs) -> Iterable[str]:
    summing = attrs.get("reduction") in ("add", "mul", "mean")
    return integer_hazard(partial(kernel, opset=NEWEST_OPSET))(inputs, attrs) if summing else ()


def _draw_tensor_scatter(site: Site) -> Call:
    rng, cache = site.rng, site.data(2, 5)
    rank, attrs = len(cache.shape), maybe(site, 0.6, mode=("linear", "circular", "circular"))
    axis = rank - 2 if rank > 2 and rng.random() < 0.6 else rng.randrange(1, rank)
    if axis != rank - 2 or rng.random() < 0.3:
        attrs["axis"] = spelled(site, axis, rank)
    room = cache.shape[axis]
    length = rng.randint(min(room, 1), room)
    last = 2 * room if attrs.get("mode") == "circular" else room - length
    first = site.either(np.array([rng.randint(0, last) for _ in range(cache.shape[0])], np.int64))
    update = site.operand((*cache.shape[:axis], length, *cache.shape[axis + 1 :]))
    return Call([cache, update, first if rng.random() < 0.8 else None], attrs)


def _draw_col2im(site: Site) -> Call:
    rng = site.rng
    rank = rng.choice((1, 2, 2, 2, 2, 2, 3))
    attrs = {
        name: [rng.randint(least, 2) for _ in range(count)]
        for name, least, count in (("dilations", 1, rank), ("strides", 1, rank), ("pads", 0, 2 * rank))
        if rng.random() < 0.5
    }
    gaps, steps = (attrs.get(name, [1] * rank) for name in ("dilations", "strides"))
    pads, image, block, count = attrs.get("pads", [0] * 2 * rank), [], [], 1
    for axis in range(rank):
        block.append(rng.randint(1, 3 if rank < 3 else 2))
        padding, span = pads[axis] + pads[rank + axis], gaps[axis] * (block[-1] - 1) + 1
        image.append(max(span - padding, 1) + rng.randrange(4 if rank < 3 else 2))
        count *= (image[-1] + padding - span) // steps[axis] + 1
    x = site.operand((site.size(2), site.size(2) * prod(block), count))
    return Call([x, site.literal(image), site.literal(block)], attrs)


OPS = [
    Op(
        "GatherElements",
        indexing.gather_elements,
        partial(_draw_elements, False),
        "Each index picks one element along `axis`, at its own position on the other axes.",
        structural=(1,),
    ),
    Op(
        "ScatterElements",
        indexing.scatter_elements,
        partial(_draw_elements, True),
        "Each update replaces, or is reduced into, the element that its index picks along `axis`.",
        hazards=partial(_overflow, indexing.scatter_elements),
        structural=(1,),
    ),
    Op(
        "GatherND",
        indexing.gather_nd,
        partial(_draw_tuples, False),
        "Each tuple of indices picks one slice of the data, within its batch.",
        structural=(1,),
    ),
    Op(
        "ScatterND",
        indexing.scatter_nd,
        partial(_draw_tuples, True),
        "Each update replaces, or is reduced into, the slice that its tuple of indices picks.",
        hazards=partial(_overflow, indexing.scatter_nd),
        structural=(1,),
    ),
    Op(
        "Scatter",
        indexing.scatter_elements,
        partial(_draw_elements, True),
        "Each update replaces the element that its index picks along `axis`.",
        structural=(1,),
    ),
    Op(
        "TensorScatter",
        indexing.tensor_scatter,
        _draw_tensor_scatter,
        "In each row of the batch, the update replaces the cache along the axis from that row's write index "
        "on; in circular mode it wraps around.",
        structural=(2,),
    ),
    Op(
        "Col2Im",
        indexing.col2im,
        _draw_col2im,
        "Each element of the image is the sum of the blocks' elements that lie on it.",
        hazards=integer_hazard(indexing.col2im),
        structural=(1, 2),
    ),
]
