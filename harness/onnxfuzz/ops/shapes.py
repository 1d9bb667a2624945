"""Operators that make a tensor, or change or tell its shape."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from onnxfuzz.case.model import Attrs
from onnxfuzz.kernels import shapes, sources
from onnxfuzz.kernels.dtypes import FLOAT32, FORMATS, INT64, LIMITS, STRING, DType
from onnxfuzz.ops.description import Call, Op, Site
from onnxfuzz.ops.drawing import maybe, no_traits, simpler_axis, some_axes, spelled, typed

_MAX_ELEMENTS = 4096
"""The most elements in a result that a draw makes larger than its operand."""
_PLAIN_CONSTANTS: dict[DType, str] = {FLOAT32: "value_float", INT64: "value_int", STRING: "value_string"}
"""The attribute that holds a scalar of this dtype. With an "s", it holds a list."""


def _draw_reshape(site: Site) -> Call:
    rng, x = site.rng, site.data()
    attrs = maybe(site, 0.3, allowzero=(0, 1, 1)) if site.opset >= 14 else {}
    sizes = _regrouped(site, list(x.shape))
    if not attrs.get("allowzero"):
        if any(size == 0 and x.shape[axis : axis + 1] != (0,) for axis, size in enumerate(sizes)):
            # Without allowzero, a size of 0 can only be copied or inferred.
            return Call(
                [x, site.literal([-1 if i == 0 else size or 1 for i, size in enumerate(sizes)])], attrs
            )
        copies = rng.random() < 0.3
        spelling = [0 if copies and x.shape[i : i + 1] == (size,) else size for i, size in enumerate(sizes)]
    else:
        spelling = list(sizes)
    if sizes and 0 not in sizes and rng.random() < 0.4:
        spelling[rng.randrange(len(sizes))] = -1
    return Call([x, site.literal(spelling)], attrs)


def _regrouped(site: Site, sizes: list[int]) -> list[int]:
    """Other sizes with the same product."""
    rng = site.rng
    for _ in range(rng.choice((0, 1, 1, 1, 2, 2, 3))):
        at, roll = rng.randrange(len(sizes) + 1), rng.random()
        if roll < 0.4 and at + 1 < len(sizes):
            sizes[at : at + 2] = [sizes[at] * sizes[at + 1]]
        elif roll < 0.6:
            sizes = rng.sample(sizes, len(sizes)) if roll < 0.5 else [n for n in sizes if n != 1]
        elif len(sizes) < 6:
            size = sizes[at] if at < len(sizes) else 1
            factor = rng.choice([n for n in (1, 2, 3, 4, 5, 8) if size % n == 0])
            sizes[at : at + 1] = [factor, size // factor] if at < len(sizes) else [1]
    return sizes


def _draw_squeeze(site: Site) -> Call:
    rng, x = site.rng, site.data()
    if 1 not in x.shape and site.upstream() is None:
        at = rng.randint(0, len(x.shape))
        x = site.operand((*x.shape[:at], 1, *x.shape[at:]))
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    if not ones or rng.random() < 0.25:
        return Call([x, site.literal([]) if rng.random() < 0.1 else None], {})
    return Call(
        [x, site.literal([spelled(site, ones[i], len(x.shape)) for i in some_axes(site, len(ones))])], {}
    )


def _draw_unsqueeze(site: Site) -> Call:
    x, count = site.data(0, 5), site.rng.choice((1, 1, 1, 2, 3))
    rank = len(x.shape) + count
    return Call(
        [x, site.literal([spelled(site, axis, rank) for axis in site.rng.sample(range(rank), count)])], {}
    )


def _draw_expand(site: Site) -> Call:
    rng, x = site.rng, site.data()
    room, sizes = max(_MAX_ELEMENTS // max(prod(x.shape), 1), 1), []
    for size in (1,) * (rng.choice((0, 0, 1, 2)) if len(x.shape) < 5 else 0) + x.shape:
        if size == 1:
            sizes.append(site.size(min(room, 70)))
            room = max(room // max(sizes[-1], 1), 1)
        else:
            sizes.append(1 if rng.random() < 0.3 else size)
    return Call([x, site.literal(sizes[rng.randint(0, len(sizes)) if rng.random() < 0.2 else 0 :])], {})


def _draw_transpose(site: Site) -> Call:
    rng, x = site.rng, site.data(0 if site.rng.random() < 0.1 else 2)
    perm, roll = list(range(len(x.shape))), rng.random()
    if roll < 0.2 or not perm:
        return Call([x], {})
    if roll < 0.6:
        # Runtimes have a path of their own for moving one axis.
        perm.insert(rng.randrange(len(perm)), perm.pop(rng.choice((-1, rng.randrange(len(perm))))))
    else:
        rng.shuffle(perm)
    return Call([x], {"perm": perm})


def _draw_concat(site: Site) -> Call:
    rng, x = site.rng, site.data(1)
    axis, parts = rng.randrange(len(x.shape)), [x]
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    most = max(_MAX_ELEMENTS // 4 // max(prod(before + after), 1), 1)
    for _ in range(rng.choice((0, 1, 1, 1, 1, 2, 2, 4))):
        size = 0 if rng.random() < 0.08 else site.size(most)
        parts.append(x if rng.random() < 0.15 else site.operand((*before, size, *after)))
    rng.shuffle(parts)
    return Call(parts, {"axis": spelled(site, axis, len(x.shape))})


def _draw_shape(site: Site) -> Call:
    x = site.data()
    ends = range(-len(x.shape) - 2, len(x.shape) + 3)
    return Call([x], maybe(site, 0.4, start=ends, end=ends) if site.opset >= 15 else {})


def _draw_constant(site: Site) -> Call:
    rng, dtype = site.rng, site.dtype
    shape = tuple(site.size(5) for _ in range(rng.choice((0, 0, 1, 1, 2, 3))))
    choices: tuple[float, ...] = (0, 1, 2, 3, *LIMITS[dtype]) if dtype in LIMITS else (0, 1, -1, 2, 0.5, -0.1)
    values = typed(rng.choices(choices, k=prod(shape)), dtype).reshape(shape)
    plain = dtype in _PLAIN_CONSTANTS and values.ndim < 2 and values.size
    if plain and site.opset >= 12 and rng.random() < 0.5:
        return Call([], {_PLAIN_CONSTANTS[dtype] + "s" * values.ndim: values.tolist()})
    return Call([], {"value": values})


def _simpler_constant(attrs: Attrs) -> Iterator[Attrs]:
    for dtype, name in _PLAIN_CONSTANTS.items():
        for given in attrs.keys() & {name, name + "s"}:
            yield {"value": np.array(attrs[given], dtype)}


def _draw_range(site: Site) -> Call:
    rng, dtype = site.rng, site.dtype
    count, sign = site.size(100) if rng.random() < 0.9 else -2, rng.choice((1, 1, -1))
    start: Any
    delta: Any
    if dtype in FORMATS:
        start, delta = rng.randint(-16, 16) / 4, sign * rng.choice((1, 1, 2, 0.5, 0.25, 0.1, 0.3, 3))
        count = min(count, 12) if dtype.itemsize == 2 else count
        # If the sequence hits the limit exactly, the count is certain only when nothing rounds.
        short = rng.choice((0, 0.5)) if abs(delta) in (0.25, 0.5, 1, 2) or rng.random() < 0.2 else 0.5
        limit = start + (count - short) * delta
    else:
        least, most = LIMITS[dtype]
        start = rng.randint(-9, 9) if rng.random() < 0.8 else rng.choice((least, most, most // 2, most - 9))
        delta = sign * (rng.choice((1, 1, 2, 3, 7)) if rng.random() < 0.85 else most >> rng.randrange(5))
        limit = min(max(start + count * delta - sign * rng.randrange(abs(delta)), least), most)
    attrs = maybe(site, 0.2, stash_type=(1,)) if site.opset >= 27 else {}
    return Call([site.literal(value, dtype) for value in (start, limit, delta)], attrs)


OPS = [
    Op(
        "Reshape",
        shapes.reshape,
        _draw_reshape,
        "Elements keep their order. A size of -1 is inferred, and without allowzero 0 copies the input's.",
        structural=(1,),
    ),
    Op(
        "Squeeze",
        shapes.squeeze,
        _draw_squeeze,
        "The given axes are removed, or without axes all of size 1.",
        structural=(1,),
    ),
    Op(
        "Unsqueeze",
        shapes.unsqueeze,
        _draw_unsqueeze,
        "Axes of size 1 are inserted at the given positions of the result, in any order.",
        structural=(1,),
    ),
    Op(
        "Expand",
        shapes.expand,
        _draw_expand,
        "The input and the shape broadcast with each other, so 1 against 0 gives 0.",
        structural=(1,),
    ),
    Op(
        "Transpose",
        shapes.transpose,
        _draw_transpose,
        "Axis i of the result is axis perm[i] of the input; without perm the axes are reversed.",
        traits=no_traits,
    ),
    Op(
        "Concat",
        shapes.concat,
        _draw_concat,
        "The inputs are joined in order along the axis.",
        simpler=simpler_axis,
        traits=no_traits,
    ),
    Op(
        "Shape",
        shapes.shape_of,
        _draw_shape,
        "The result is the input's sizes from start up to end, which are clamped to the rank.",
    ),
    Op(
        "Constant",
        sources.constant,
        _draw_constant,
        "The result is the value of the one attribute.",
        simpler=_simpler_constant,
        traits=lambda attrs: [name for name in attrs if name != "value"],
    ),
    Op(
        "Range",
        sources.arange,
        _draw_range,
        "There are max(ceil((limit - start) / delta), 0) elements, and element i is start + i * delta.",
        structural=(0, 1, 2),
    ),
]
