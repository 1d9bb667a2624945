"""Quantise and dequantise around operators, which an optimiser turns into integer kernels."""

from math import prod
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import DType, Shape
from onnxfuzz.generate.builder import DeadEnd
from onnxfuzz.generate.graph_builder import GraphBuilder
from onnxfuzz.generate.patterns.algebra import clip
from onnxfuzz.generate.patterns.template import (
    along,
    axis_of,
    call,
    cast,
    drawn,
    maybe,
    one_of,
    pattern,
    shared,
    weight,
)
from onnxfuzz.generate.patterns.windows import filters, image, pool, window
from onnxfuzz.kernels.casting import CODES
from onnxfuzz.kernels.dtypes import INT4, INT8, INT16, INT32, LIMITS, UINT4, UINT8, UINT16
from onnxfuzz.ops.blocked import packed
from onnxfuzz.ops.description import Value
from onnxfuzz.ops.integer_products import levels

_MOVERS = (
    "Reshape",
    "Transpose",
    "Squeeze",
    "Unsqueeze",
    "Slice",
    "Gather",
    "Expand",
    "Split",
    "MaxPool",
    "Resize",
    "Flatten",
    "Tile",
    "DepthToSpace",
    "ReduceMax",
)
_UNARY = ("Sigmoid", "LeakyRelu", "Softmax", "Relu", "Clip", "GlobalAveragePool", "AveragePool", "ArgMax")
_STORED_ONLY = (INT32, INT32, INT4, UINT4)
"""The dtypes that a model dequantises without having quantised to them."""
_SCALES = (1 / 64, 1 / 32, 0.02, 0.05, 0.1, 0.25, 0.3, 1.0)


class Grid(NamedTuple):
    """The values that a quantised tensor can stand for."""

    scale: Value
    zero: Value | None
    dtype: DType
    attrs: dict[str, int]


def _storage(g: GraphBuilder) -> DType:
    wide = g.opset >= 21 and g.rng.random() < 0.15
    choices = [d for d in ((UINT16, INT16) if wide else (UINT8, INT8)) if g.allows("DequantizeLinear", d)]
    if not choices:
        raise DeadEnd("no quantised dtype is wanted")
    return g.rng.choice(choices)


def _grid(
    g: GraphBuilder,
    dtype: DType,
    shape: Shape = (),
    axis: int | None = None,
    symmetric: bool = False,
    block: int = 0,
) -> Grid:
    """Draw a grid.

    With an `axis` of `shape`, it has a scale for each index, or for each `block` of indices.
    """
    rng, (low, high) = g.rng, LIMITS[dtype]
    middle = (low + high + 1) // 2
    axis = axis if g.opset >= 13 else None
    count: Shape = () if axis is None else (shape[axis],)
    attrs = {} if axis is None else {"axis": axis}
    if block and axis is not None:
        count, attrs["block_size"] = (*shape[:axis], -(-shape[axis] // block), *shape[axis + 1 :]), block
    size = prod(count)
    scale = g.literal(np.reshape(rng.choices(_SCALES, k=size), count), g.dtype)
    zeros = (
        (middle,)
        if symmetric
        else (middle, middle, min(max(middle + rng.randint(-20, 20), low), high), low, low, high)
    )
    # Without a zero point, only an attribute of opset 21 can make QuantizeLinear give another dtype.
    omitted = (dtype == UINT8 or g.opset >= 21) and rng.random() < 0.12
    if dtype == INT32:
        omitted, zeros = rng.random() < 0.6, (0,)
    zero = None if omitted else g.literal(np.reshape(rng.choices(zeros, k=size), count), dtype)
    return Grid(scale, zero, dtype, attrs)


def _for(g: GraphBuilder, x: Value, grid: Grid) -> Grid:
    """Return the grid for `x`. At times a per-tensor grid is replaced by a per-axis one."""
    if grid.attrs or len(x.shape) < 2 or not (g.misses() or g.rng.random() < 0.03):
        return grid
    g.dtype = grid.scale.dtype
    return _grid(g, grid.dtype, x.shape, axis_of(g, x))


def _quantise(g: GraphBuilder, x: Value, grid: Grid) -> Value:
    named = g.opset >= 21 and ((grid.zero is None and grid.dtype != UINT8) or g.rng.random() < 0.05)
    attrs = {**grid.attrs, "output_dtype": CODES[grid.dtype]} if named else grid.attrs
    return call(g, "QuantizeLinear", x, grid.scale, grid.zero, **attrs)


def _dequantise(g: GraphBuilder, q: Value, grid: Grid) -> Value:
    return call(g, "DequantizeLinear", q, grid.scale, grid.zero, **grid.attrs)


def _stored(g: GraphBuilder, shape: Shape, grid: Grid, fed: bool = True) -> Value:
    """A new quantised tensor, dequantised. Most lie near the zero point, so that results do not saturate."""
    low, high = LIMITS[grid.dtype]
    if g.rng.random() < 0.15:
        values = g.source.values.draw(shape, grid.dtype, g.rng.choice(("huge", "edges")))
    else:
        centre = (
            0 if grid.zero is None else int(g.expected.values[grid.zero.name].lo.sum()) * (not grid.attrs)
        )
        offsets = g.source.values.draw(shape, INT32, g.rng.choice(("unit", "whole")))
        values = np.asarray(np.clip(offsets + centre, low, high)).astype(grid.dtype)
    return _dequantise(g, g.leaf(values, fed), grid)


def _loosened(g: GraphBuilder, grid: Grid) -> Grid:
    """Return the grid, or at times one for a stored tensor only: of another dtype, or with no zero point."""
    roll, dtype = g.rng.random(), g.rng.choice(_STORED_ONLY)
    if roll < 0.12 and not grid.attrs and g.allows("DequantizeLinear", dtype):
        g.dtype = grid.scale.dtype
        return _grid(g, dtype)
    return grid._replace(zero=None) if roll > 0.92 else grid


def _entry(g: GraphBuilder, x: Value, grid: Grid) -> Value:
    """Quantise and dequantise `x`.

    If it is a leaf, it may instead be replaced by a stored quantised tensor.
    """
    grid = _for(g, x, grid)
    if x.name in g.editor.tensors and g.rng.random() < 0.6:
        return _stored(g, x.shape, _loosened(g, grid))
    return _dequantise(g, _quantise(g, x, grid), grid)


def _exit(g: GraphBuilder, y: Value, grid: Grid) -> Value:
    if y.dtype != grid.scale.dtype:
        return y
    grid = _for(g, y, grid)
    q = _quantise(g, y, grid)
    return _dequantise(g, q, grid) if g.room > 0 and g.rng.random() < 0.4 else q


def _other(g: GraphBuilder, grid: Grid) -> Grid:
    g.dtype = grid.scale.dtype
    return _grid(g, _storage(g) if g.misses() else grid.dtype)


@pattern("QuantizeLinear", also="DequantizeLinear", nodes=4, weight=10, floats=True)
def quantised_operator(g: GraphBuilder) -> Value:
    rng, grid = g.rng, _grid(g, _storage(g))
    roll = rng.random()
    op = one_of(g, _MOVERS if roll < 0.35 else _UNARY if roll < 0.75 else g.source.ops, g.dtype)
    x = _entry(g, image(g) if op.endswith("Pool") else g.data(1), grid)
    y = pool(g, x) if op in ("MaxPool", "AveragePool") and rng.random() < 0.6 else drawn(g, op, x)
    return _exit(g, y, grid if rng.random() < (0.8 if op in _MOVERS else 0.2) else _other(g, grid))


@pattern("QuantizeLinear Add", also="DequantizeLinear", nodes=5, weight=5, floats=True)
def quantised_pair(g: GraphBuilder) -> Value:
    rng, grid = g.rng, _grid(g, _storage(g))
    a = _entry(g, g.data(1), grid)
    op = one_of(g, ("Add", "Add", "Mul", "Mul", "Concat", "Where", "Where", "Div", "Sub", "Less"), a.dtype)
    shape = a.shape if op == "Concat" else g.partner(a).shape
    b = _stored(g, shape, grid if rng.random() < 0.3 else _other(g, grid), rng.random() < 0.6)
    if op == "Where":
        other = b if rng.random() < 0.6 else g.literal(rng.choice((1, 0, -3, -1e4)), a.dtype)
        y = call(g, op, g.partner(a, np.dtype(bool), widen=False), *rng.sample([a, other], 2))
    else:
        y = call(g, op, a, b, axis=axis_of(g, a)) if op == "Concat" else call(g, op, a, b)
    return _exit(g, y, grid if rng.random() < 0.3 else _other(g, grid))


def _weights(g: GraphBuilder, shape: Shape, axis: int) -> tuple[Value, Grid | None]:
    """Return dequantised weights and their grid.

    Sometimes they stay floats, as a quantiser may leave them.
    """
    if g.rng.random() < 0.2:
        return weight(g, shape), None
    per_channel = axis if g.rng.random() < 0.3 else None
    grid = _loosened(g, _grid(g, _storage(g), shape, per_channel, symmetric=g.rng.random() < 0.7))
    return _stored(g, shape, grid, g.rng.random() < 0.15), grid


def _bias(g: GraphBuilder, size: int, data: Grid, weights: Grid | None) -> Value | None:
    """Return no bias, a float bias, or an int32 bias on the grid of the products that it is added to."""
    roll = g.rng.random()
    if roll < 0.4 and g.opset >= 11:
        return None
    if roll < 0.55 or weights is None or not g.allows("DequantizeLinear", INT32):
        return weight(g, (size,))
    scale = g.expected.values[data.scale.name].lo * g.expected.values[weights.scale.name].lo
    attrs = {"axis": 0} if weights.attrs else {}
    return _stored(g, (size,), Grid(g.literal(scale * (1 + g.misses()), g.dtype), None, INT32, attrs), False)


@pattern("QuantizeLinear Conv", also="DequantizeLinear", nodes=6, weight=4, floats=True)
def quantised_conv(g: GraphBuilder) -> Value:
    grid = _grid(g, _storage(g))
    x = _entry(g, image(g, g.rng.choice((0, 0, 8, 16))), grid)
    attrs = window(g, x)
    w, w_grid = _weights(g, filters(g, x, g.rng.choice((1, 2, 3, 8, 16)), attrs), 0)
    y = call(g, "Conv", x, w, _bias(g, w.shape[0], grid, w_grid), **attrs)
    out = _other(g, grid)
    y = _exit(g, maybe(g, 0.2, ("Relu", "Clip"), y), out)
    if y.dtype == x.dtype and g.room > 1:
        return _exit(g, maybe(g, 1, ("MaxPool", "AveragePool", "GlobalAveragePool", "Sigmoid"), y), out)
    return y


@pattern("QuantizeLinear MatMul Gemm", also="DequantizeLinear", nodes=5, weight=4, floats=True)
def quantised_product(g: GraphBuilder) -> Value:
    rng, grid = g.rng, _grid(g, _storage(g))
    gemm = rng.random() < 0.45
    x = g.data(2, 2 if gemm else 4)
    x = _entry(g, x, grid) if rng.random() < 0.9 else x
    columns, flipped = g.size(20), gemm and rng.random() < 0.4
    w, w_grid = _weights(g, (columns, x.shape[-1]) if flipped else (x.shape[-1], columns), int(not flipped))
    if gemm:
        alpha = {"alpha": 0.5} if rng.random() < 0.2 else {}
        y = call(g, "Gemm", x, w, _bias(g, columns, grid, w_grid), transB=int(flipped), **alpha)
    else:
        y = maybe(g, 0.15, "Add", call(g, "MatMul", x, w))
    return _exit(g, y, _other(g, grid)) if rng.random() < 0.65 else y


@pattern("QuantizeLinear Relu Clip", also="DequantizeLinear", nodes=3, floats=True)
def limited_then_quantised(g: GraphBuilder) -> Value:
    x = g.data()
    return _exit(g, clip(g, x) if g.rng.random() < 0.6 else call(g, "Relu", x), _grid(g, _storage(g)))


@pattern("QuantizeLinear", also="DequantizeLinear", nodes=4, floats=True)
def requantised(g: GraphBuilder) -> Value:
    """Two round trips in a row, on one grid or two."""
    x = g.data()
    grid = _grid(g, _storage(g), x.shape, axis_of(g, x) if x.shape and g.rng.random() < 0.15 else None)
    y = _entry(g, x, grid)
    grid = grid if g.rng.random() < 0.5 else _other(g, grid)
    return _dequantise(g, _quantise(g, y, grid), grid)


@pattern("QuantizeLinear", also="DequantizeLinear", nodes=4, weight=5, floats=True)
def one_sided(g: GraphBuilder) -> Value:
    """Data that is moved after it is dequantised or before it is quantised.

    An optimiser may push the quantisation past the move.
    """
    x, before = g.data(1), g.rng.random() < 0.5
    grid = _grid(g, _storage(g), x.shape, axis_of(g, x) if before and g.rng.random() < 0.3 else None)
    y = _entry(g, x, grid) if before else maybe(g, 0.4, "Neg", x)
    for _ in range(g.rng.choice((1, 1, 2))):
        y = maybe(g, 1, ("Transpose", "Transpose", *_MOVERS), y)
    return y if before else _exit(g, y, grid)


@pattern("Mul Add", also="MatMulInteger Cast", nodes=5, floats=True)
def rescaled_integer_product(g: GraphBuilder) -> Value:
    """An integer product, made a float and multiplied by the scales of both operands."""
    rng, real = g.rng, g.dtype
    a = g.operand((*(g.size(4) for _ in range(rng.randint(1, 2))), g.size(20)), rng.choice((UINT8, INT8)))
    y = cast(g, drawn(g, "MatMulInteger", a), real)
    scales = [g.operand((), real, "positive"), g.operand(rng.choice(((), y.shape[-1:])), real, "positive")]
    # Feed one scale, because the product of two constant scales would be folded first.
    if rng.random() < 0.8 and scales[0].name in g.editor.tensors:
        g.editor.fed.add(scales[0].name)
    y = call(g, "Mul", y, call(g, "Mul", *scales))
    return call(g, "Add", y, along(g, y, -1)) if rng.random() < 0.5 else y


@pattern("DynamicQuantizeLinear Mul Add", also="MatMulInteger Cast", nodes=6, weight=3)
def dynamic_product(g: GraphBuilder) -> Value:
    """A matrix product or a convolution as a dynamically quantised model has it."""
    rng, real = g.rng, g.dtype
    convolves = g.allows("ConvInteger", UINT8) and rng.random() < 0.2
    x = image(g) if convolves else g.data(2, 4)
    a, a_scale, a_zero = (shared(g, value) for value in g.add("DynamicQuantizeLinear", [x], {}, (True,) * 3))
    attrs = window(g, x) if convolves else {}
    shape = filters(g, x, rng.randint(1, 4), attrs) if convolves else (x.shape[-1], g.size(20))
    grid = _grid(g, rng.choice((INT8, UINT8)), shape, 1 if not convolves and rng.random() < 0.4 else None)
    op, w = "ConvInteger" if convolves else "MatMulInteger", levels(g, shape, grid.dtype)
    y = call(g, op, a, w, None if g.misses() else a_zero, grid.zero, **attrs)
    y = call(g, "Mul", cast(g, y, real), call(g, "Mul", a_scale, grid.scale))
    return call(g, "Add", y, along(g, y, 1 if convolves else -1)) if rng.random() < 0.5 else y


@pattern("QuantizeLinear MatMul Gemm Add", also="DequantizeLinear", nodes=3, weight=3, floats=True, since=21)
def low_bit_product(g: GraphBuilder) -> Value:
    """Floats times block-quantised weights. The blocks lie along the columns, or in rows of their own."""
    rng, block, columns = g.rng, g.rng.choice((16, 16, 32, 64, 4)), g.size(9, 1)
    dtypes = [dtype for dtype in (UINT4, UINT4, INT4, INT8, UINT8) if g.allows("DequantizeLinear", dtype)]
    if not dtypes:
        raise DeadEnd("no quantised dtype is wanted")
    blocks = rng.randint(1, 3)
    x = g.upstream(1, 4) or g.operand(
        (*(g.size(4) for _ in range(rng.randint(1, 2))), blocks * block - g.misses())
    )
    inner = x.shape[-1]
    in_rows = inner == blocks * block and rng.random() < 0.3
    shape = (columns, blocks, block) if in_rows else (inner, columns)
    grid = _grid(g, rng.choice(dtypes), shape, 2 if in_rows else 0, rng.random() < 0.5, block)
    grid = grid._replace(zero=None) if rng.random() < 0.3 else grid
    w = _dequantise(g, packed(g, shape, grid.dtype), grid)
    if in_rows:
        w = call(g, "Transpose", call(g, "Reshape", w, g.literal([columns, inner])), perm=(1, 0))
    if len(x.shape) == 2 and rng.random() < 0.3:
        return call(g, "Gemm", x, w, weight(g, (columns,)))
    y = call(g, "MatMul", x, w)
    return call(g, "Add", y, along(g, y, -1)) if rng.random() < 0.4 else y


@pattern("com.microsoft.MatMulNBits Add", weight=1)
def packed_product_with_bias(g: GraphBuilder) -> Value:
    y = drawn(g, "com.microsoft.MatMulNBits", g.data(1, 4))
    return call(g, "Add", y, along(g, y, -1))
