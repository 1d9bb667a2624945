"""Quantise and dequantise around operators, which an optimiser turns into integer kernels."""

from math import prod
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import DType, Shape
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
from onnxfuzz.generate.sketch import DeadEnd, Sketch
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
_SCALES = (1 / 64, 1 / 32, 0.02, 0.05, 0.1, 0.25, 1.0)


class Grid(NamedTuple):
    """The values that a quantised tensor can stand for."""

    scale: Value
    zero: Value | None
    dtype: DType
    attrs: dict[str, int]


def _storage(s: Sketch) -> DType:
    wide = s.opset >= 21 and s.rng.random() < 0.15
    choices = [d for d in ((UINT16, INT16) if wide else (UINT8, INT8)) if s.allows("DequantizeLinear", d)]
    if not choices:
        raise DeadEnd("no quantised dtype is wanted")
    return s.rng.choice(choices)


def _grid(
    s: Sketch,
    dtype: DType,
    shape: Shape = (),
    axis: int | None = None,
    symmetric: bool = False,
    block: int = 0,
) -> Grid:
    """With an `axis` of `shape`, a scale for each of its indices, or for each `block` of them."""
    rng, (low, high) = s.rng, LIMITS[dtype]
    middle = (low + high + 1) // 2
    axis = axis if s.opset >= 13 else None
    count: Shape = () if axis is None else (shape[axis],)
    attrs = {} if axis is None else {"axis": axis}
    if block and axis is not None:
        count, attrs["block_size"] = (*shape[:axis], -(-shape[axis] // block), *shape[axis + 1 :]), block
    size = prod(count)
    scale = s.literal(np.reshape(rng.choices(_SCALES, k=size), count), s.dtype)
    zeros = (
        (middle,)
        if symmetric
        else (middle, middle, min(max(middle + rng.randint(-20, 20), low), high), low, low, high)
    )
    omitted = dtype == UINT8 and rng.random() < 0.08
    zero = None if omitted else s.literal(np.reshape(rng.choices(zeros, k=size), count), dtype)
    return Grid(scale, zero, dtype, attrs)


def _for(s: Sketch, x: Value, grid: Grid) -> Grid:
    """On a slip, a tensor that is usually quantised as a whole has a scale for each index of an axis."""
    if grid.attrs or len(x.shape) < 2 or not s.slips():
        return grid
    s.dtype = grid.scale.dtype
    return _grid(s, grid.dtype, x.shape, axis_of(s, x))


def _quantise(s: Sketch, x: Value, grid: Grid) -> Value:
    return call(s, "QuantizeLinear", x, grid.scale, grid.zero, **grid.attrs)


def _dequantise(s: Sketch, q: Value, grid: Grid) -> Value:
    return call(s, "DequantizeLinear", q, grid.scale, grid.zero, **grid.attrs)


def _stored(s: Sketch, shape: Shape, grid: Grid, fed: bool = True) -> Value:
    """A new quantised tensor, dequantised. Most lie near the zero point, so that results do not saturate."""
    low, high = LIMITS[grid.dtype]
    if s.rng.random() < 0.15:
        values = s.source.values.draw(shape, grid.dtype, s.rng.choice(("huge", "edges")))
    else:
        centre = (
            0 if grid.zero is None else int(s.expected.values[grid.zero.name].lo.sum()) * (not grid.attrs)
        )
        offsets = s.source.values.draw(shape, INT32, s.rng.choice(("unit", "whole")))
        values = np.asarray(np.clip(offsets + centre, low, high)).astype(grid.dtype)
    return _dequantise(s, s.leaf(values, fed), grid)


def _entry(s: Sketch, x: Value, grid: Grid) -> Value:
    """`x` on the grid; a new tensor may as well arrive quantised."""
    grid = _for(s, x, grid)
    if x.name in s.draft.tensors and s.rng.random() < 0.6:
        return _stored(s, x.shape, grid)
    return _dequantise(s, _quantise(s, x, grid), grid)


def _exit(s: Sketch, y: Value, grid: Grid) -> Value:
    if y.dtype != grid.scale.dtype:
        return y
    grid = _for(s, y, grid)
    q = _quantise(s, y, grid)
    return _dequantise(s, q, grid) if s.room > 0 and s.rng.random() < 0.4 else q


def _other(s: Sketch, grid: Grid) -> Grid:
    s.dtype = grid.scale.dtype
    return _grid(s, _storage(s) if s.slips() else grid.dtype)


@pattern("QuantizeLinear", also="DequantizeLinear", nodes=4, weight=6, floats=True)
def quantised_operator(s: Sketch) -> Value:
    rng, grid = s.rng, _grid(s, _storage(s))
    roll = rng.random()
    op = one_of(s, _MOVERS if roll < 0.35 else _UNARY if roll < 0.75 else s.source.ops, s.dtype)
    x = _entry(s, image(s) if op.endswith("Pool") else s.data(1), grid)
    y = pool(s, x) if op in ("MaxPool", "AveragePool") and rng.random() < 0.6 else drawn(s, op, x)
    return _exit(s, y, grid if rng.random() < (0.8 if op in _MOVERS else 0.2) else _other(s, grid))


@pattern("QuantizeLinear Add", also="DequantizeLinear", nodes=5, weight=4, floats=True)
def quantised_pair(s: Sketch) -> Value:
    rng, grid = s.rng, _grid(s, _storage(s))
    a = _entry(s, s.data(1), grid)
    op = one_of(s, ("Add", "Add", "Mul", "Mul", "Concat", "Where", "Div", "Sub", "Less"), a.dtype)
    shape = a.shape if op == "Concat" else s.partner(a).shape
    b = _stored(s, shape, grid if rng.random() < 0.3 else _other(s, grid), rng.random() < 0.6)
    if op == "Where":
        other = b if rng.random() < 0.7 else s.literal(1, a.dtype)
        y = call(s, op, s.partner(a, np.dtype(bool), widen=False), a, other)
    else:
        y = call(s, op, a, b, axis=axis_of(s, a)) if op == "Concat" else call(s, op, a, b)
    return _exit(s, y, grid if rng.random() < 0.3 else _other(s, grid))


def _weights(s: Sketch, shape: Shape, axis: int) -> tuple[Value, Grid | None]:
    """Now and then, a quantiser leaves them floats."""
    if s.rng.random() < 0.12:
        return weight(s, shape), None
    per_channel = axis if s.rng.random() < 0.3 else None
    grid = _grid(s, _storage(s), shape, per_channel, symmetric=s.rng.random() < 0.7)
    return _stored(s, shape, grid, s.rng.random() < 0.15), grid


def _bias(s: Sketch, size: int, data: Grid, weights: Grid | None) -> Value | None:
    """In int32, on the grid of the products that it is added to, or else in floats."""
    roll = s.rng.random()
    if roll < 0.4 and s.opset >= 11:
        return None
    if roll < 0.55 or weights is None or not s.allows("DequantizeLinear", INT32):
        return weight(s, (size,))
    scale = s.expected.values[data.scale.name].lo * s.expected.values[weights.scale.name].lo
    attrs = {"axis": 0} if weights.attrs else {}
    return _stored(s, (size,), Grid(s.literal(scale * (1 + s.slips()), s.dtype), None, INT32, attrs), False)


@pattern("QuantizeLinear Conv", also="DequantizeLinear", nodes=6, weight=4, floats=True)
def quantised_conv(s: Sketch) -> Value:
    grid = _grid(s, _storage(s))
    x = _entry(s, image(s, s.rng.choice((0, 0, 8, 16))), grid)
    attrs = window(s, x)
    w, w_grid = _weights(s, filters(s, x, s.rng.choice((1, 2, 3, 8, 16)), attrs), 0)
    y = call(s, "Conv", x, w, _bias(s, w.shape[0], grid, w_grid), **attrs)
    out = _other(s, grid)
    y = _exit(s, maybe(s, 0.2, ("Relu", "Clip"), y), out)
    if y.dtype == x.dtype and s.room > 1:
        return _exit(s, maybe(s, 1, ("MaxPool", "AveragePool", "GlobalAveragePool", "Sigmoid"), y), out)
    return y


@pattern("QuantizeLinear MatMul Gemm", also="DequantizeLinear", nodes=5, weight=4, floats=True)
def quantised_product(s: Sketch) -> Value:
    rng, grid = s.rng, _grid(s, _storage(s))
    gemm = rng.random() < 0.45
    x = s.data(2, 2 if gemm else 4)
    x = _entry(s, x, grid) if rng.random() < 0.9 else x
    columns, flipped = s.size(20), gemm and rng.random() < 0.4
    w, w_grid = _weights(s, (columns, x.shape[-1]) if flipped else (x.shape[-1], columns), int(not flipped))
    if gemm:
        alpha = {"alpha": 0.5} if rng.random() < 0.2 else {}
        y = call(s, "Gemm", x, w, _bias(s, columns, grid, w_grid), transB=int(flipped), **alpha)
    else:
        y = maybe(s, 0.15, "Add", call(s, "MatMul", x, w))
    return _exit(s, y, _other(s, grid)) if rng.random() < 0.65 else y


@pattern("QuantizeLinear Relu Clip", also="DequantizeLinear", nodes=3, floats=True)
def limited_then_quantised(s: Sketch) -> Value:
    x = s.data()
    return _exit(s, clip(s, x) if s.rng.random() < 0.6 else call(s, "Relu", x), _grid(s, _storage(s)))


@pattern("QuantizeLinear", also="DequantizeLinear", nodes=4, floats=True)
def requantised(s: Sketch) -> Value:
    """Two round trips in a row, on one grid or two."""
    x = s.data()
    grid = _grid(s, _storage(s), x.shape, axis_of(s, x) if x.shape and s.rng.random() < 0.15 else None)
    y = _entry(s, x, grid)
    grid = grid if s.rng.random() < 0.5 else _other(s, grid)
    return _dequantise(s, _quantise(s, y, grid), grid)


@pattern("QuantizeLinear", also="DequantizeLinear", nodes=4, floats=True)
def one_sided(s: Sketch) -> Value:
    """Data that is moved after it is dequantised or before it is quantised, where the pair may be pushed."""
    x, before = s.data(1), s.rng.random() < 0.5
    grid = _grid(s, _storage(s), x.shape, axis_of(s, x) if before and s.rng.random() < 0.3 else None)
    y = _entry(s, x, grid) if before else x
    for _ in range(s.rng.randint(1, 2)):
        y = maybe(s, 1, ("Transpose", *_MOVERS), y)
    return y if before else _exit(s, y, grid)


@pattern("Mul Add", also="MatMulInteger Cast", nodes=5, floats=True)
def rescaled_integer_product(s: Sketch) -> Value:
    """An integer product, made a float and multiplied by the scales of both operands."""
    rng, real = s.rng, s.dtype
    a = s.operand((*(s.size(4) for _ in range(rng.randint(1, 2))), s.size(20)), rng.choice((UINT8, INT8)))
    y = cast(s, drawn(s, "MatMulInteger", a), real)
    scales = [s.operand((), real, "positive"), s.operand(rng.choice(((), y.shape[-1:])), real, "positive")]
    # With constant scales alone, their product is folded first.
    if rng.random() < 0.8 and scales[0].name in s.draft.tensors:
        s.draft.fed.add(scales[0].name)
    y = call(s, "Mul", y, call(s, "Mul", *scales))
    return call(s, "Add", y, along(s, y, -1)) if rng.random() < 0.5 else y


@pattern("DynamicQuantizeLinear Mul Add", also="MatMulInteger Cast", nodes=6, weight=3)
def dynamic_product(s: Sketch) -> Value:
    """A matrix product or a convolution as a dynamically quantised model has it."""
    rng, real = s.rng, s.dtype
    convolves = s.allows("ConvInteger", UINT8) and rng.random() < 0.2
    x = image(s) if convolves else s.data(2, 4)
    a, a_scale, a_zero = (shared(s, value) for value in s.add("DynamicQuantizeLinear", [x], {}, (True,) * 3))
    attrs = window(s, x) if convolves else {}
    shape = filters(s, x, rng.randint(1, 4), attrs) if convolves else (x.shape[-1], s.size(20))
    grid = _grid(s, rng.choice((INT8, UINT8)), shape, 1 if not convolves and rng.random() < 0.4 else None)
    op, w = "ConvInteger" if convolves else "MatMulInteger", levels(s, shape, grid.dtype)
    y = call(s, op, a, w, None if s.slips() else a_zero, grid.zero, **attrs)
    y = call(s, "Mul", cast(s, y, real), call(s, "Mul", a_scale, grid.scale))
    return call(s, "Add", y, along(s, y, 1 if convolves else -1)) if rng.random() < 0.5 else y


@pattern("QuantizeLinear MatMul Gemm Add", also="DequantizeLinear", nodes=3, weight=3, floats=True, since=21)
def low_bit_product(s: Sketch) -> Value:
    """Floats times weights in quantised blocks, which lie along the columns or in rows of their own."""
    rng, block, columns = s.rng, s.rng.choice((16, 16, 32, 64, 4)), s.size(9, 1)
    dtypes = [dtype for dtype in (UINT4, UINT4, INT4, INT8, UINT8) if s.allows("DequantizeLinear", dtype)]
    if not dtypes:
        raise DeadEnd("no quantised dtype is wanted")
    blocks = rng.randint(1, 3)
    x = s.upstream(1, 4) or s.operand(
        (*(s.size(4) for _ in range(rng.randint(1, 2))), blocks * block - s.slips())
    )
    inner = x.shape[-1]
    in_rows = inner == blocks * block and rng.random() < 0.3
    shape = (columns, blocks, block) if in_rows else (inner, columns)
    grid = _grid(s, rng.choice(dtypes), shape, 2 if in_rows else 0, rng.random() < 0.5, block)
    grid = grid._replace(zero=None) if rng.random() < 0.3 else grid
    w = _dequantise(s, packed(s, shape, grid.dtype), grid)
    if in_rows:
        w = call(s, "Transpose", call(s, "Reshape", w, s.literal([columns, inner])), perm=(1, 0))
    if len(x.shape) == 2 and rng.random() < 0.3:
        return call(s, "Gemm", x, w, weight(s, (columns,)))
    y = call(s, "MatMul", x, w)
    return call(s, "Add", y, along(s, y, -1)) if rng.random() < 0.4 else y


@pattern("com.microsoft.MatMulNBits Add", weight=1)
def packed_product_with_bias(s: Sketch) -> Value:
    y = drawn(s, "com.microsoft.MatMulNBits", s.data(1, 4))
    return call(s, "Add", y, along(s, y, -1))
