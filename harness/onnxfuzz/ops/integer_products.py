"""The operators of integer-quantised models."""

from math import prod

import numpy as np

from onnxfuzz.case.model import DType, Shape
from onnxfuzz.kernels import integer_products
from onnxfuzz.kernels.dtypes import BFLOAT16, FLOAT16, FLOAT32, INT8, INT32, LIMITS, UINT8
from onnxfuzz.ops.description import Call, Op, Site, Value
from onnxfuzz.ops.drawing import draw_unary
from onnxfuzz.ops.windows import convolution, simpler_window, window_traits

_SCALES = (1 / 64, 1 / 32, 0.02, 0.05, 0.1, 0.25, 1.0)


def byte_type(site: Site) -> DType:
    """Draw an 8-bit dtype for a second operand. It is often that of the data."""
    own = (site.dtype,) * 2 if site.dtype.itemsize == 1 else ()
    return site.rng.choice((*own, INT8, UINT8))


def levels(site: Site, shape: Shape, dtype: DType) -> Value:
    """Quantised weights, which a quantiser spreads over the whole type or over half of it."""
    if dtype not in LIMITS or site.rng.random() < 0.5:
        return site.operand(shape, dtype, "weight" if site.rng.random() < 0.6 else "data")
    values = np.frombuffer(site.rng.randbytes(prod(shape)), dtype).reshape(shape)
    return site.literal(values if site.rng.random() < 0.3 else values // 2, dtype)


def scale(site: Site, shape: Shape = (), times: float = 1, dtype: DType = FLOAT32) -> Value:
    return site.literal(np.reshape(site.rng.choices(_SCALES, k=prod(shape)), shape) * times, dtype)


def zero_point(site: Site, dtype: DType, shape: Shape = ()) -> Value:
    rng, (least, most) = site.rng, LIMITS.get(dtype, (0, 0))
    middle = (least + most + 1) // 2
    others = (0, min(most, 1), least, most, middle, rng.randint(least, most))
    choices = (middle,) if rng.random() < 0.4 else others
    return site.literal(np.reshape(rng.choices(choices, k=prod(shape)), shape), dtype)


def grid(site: Site, dtype: DType, shape: Shape = (), times: float = 1) -> list[Value]:
    """A scale and its zero point."""
    return [scale(site, shape, times), zero_point(site, dtype, shape)]


def one_number(site: Site) -> Shape:
    return (1,) if site.rng.random() < 0.15 else ()


def matrices(site: Site) -> tuple[Value, Value]:
    """The operands of a matrix product with quantised weights."""
    rng, a = site.rng, site.data(1 if site.rng.random() < 0.1 else 2, 4)
    roll, shape = rng.random(), (a.shape[-1], site.size(40))
    stacked = (*(a.shape[:-2] or (site.size(3),)), *shape)
    return a, levels(site, shape if roll < 0.8 else stacked if roll < 0.95 else shape[:1], byte_type(site))


def per_column(site: Site, b: Value) -> Shape:
    """The shape of a scale or a zero point of the second operand."""
    if len(b.shape) < 2 or site.rng.random() < 0.55:
        return one_number(site)
    return b.shape[1:] if len(b.shape) == 2 else (*b.shape[:-2], 1, b.shape[-1])


def _per_row(site: Site, a: Value) -> Shape:
    if len(a.shape) < 2 or site.rng.random() < 0.97:
        return one_number(site)
    return a.shape[:1] if len(a.shape) == 2 else (*a.shape[:-1], 1)


def spread(terms: int) -> float:
    """The factor by which a sum of products' scale should exceed its operands', so few results saturate."""
    return 2.0 ** (terms.bit_length() // 2 + 1)


def _draw_matmul_integer(site: Site) -> Call:
    rng, (a, b) = site.rng, matrices(site)
    a_zero = zero_point(site, a.dtype, _per_row(site, a)) if rng.random() < 0.7 else None
    b_zero = zero_point(site, b.dtype, per_column(site, b)) if rng.random() < 0.6 else None
    return Call([a, b, a_zero, b_zero], {})


def _draw_qlinear_matmul(site: Site) -> Call:
    rng, (a, b) = site.rng, matrices(site)
    real = rng.choice((FLOAT16, BFLOAT16)) if site.opset >= 21 and rng.random() < 0.05 else FLOAT32
    rows, columns, result = _per_row(site, a), per_column(site, b), one_number(site)
    inputs = [a, scale(site, rows, 1, real), zero_point(site, a.dtype, rows)]
    inputs += [b, scale(site, columns, 1, real), zero_point(site, b.dtype, columns)]
    return Call([*inputs, scale(site, result, spread(a.shape[-1]), real), _result_zero(site, result)], {})


def _result_zero(site: Site, shape: Shape) -> Value:
    return zero_point(site, site.dtype if site.rng.random() < 0.95 else byte_type(site), shape)


def _draw_conv_integer(site: Site) -> Call:
    rng, (x, shape, attrs) = site.rng, convolution(site)
    w = levels(site, shape, byte_type(site))
    x_zero = zero_point(site, x.dtype, one_number(site)) if rng.random() < 0.7 else None
    maps = shape[:1] if rng.random() < 0.1 else one_number(site)
    return Call([x, w, x_zero, zero_point(site, w.dtype, maps) if rng.random() < 0.6 else None], attrs)


def draw_qlinear_conv(site: Site) -> Call:
    rng, (x, shape, attrs) = site.rng, convolution(site)
    w = levels(site, shape, byte_type(site))
    maps, result = shape[:1] if rng.random() < 0.4 else one_number(site), one_number(site)
    inputs = [x, *grid(site, x.dtype, one_number(site)), w, *grid(site, w.dtype, maps)]
    inputs += [scale(site, result, spread(prod(shape[1:]))), _result_zero(site, result)]
    bias = site.literal(rng.choices(range(-3000, 3000), k=shape[0]), INT32) if rng.random() < 0.6 else None
    return Call([*inputs, bias], attrs)


_REQUANTISED = ", quantised with the result's scale and zero point."

OPS = [
    Op(
        "DynamicQuantizeLinear",
        integer_products.dynamic_quantize,
        lambda site: draw_unary(site)._replace(outputs=(True, True, True)),
        "The scale is the range of x and 0 over 255, or 1 if that is empty; the zero point is the level of "
        "0; and y is x quantised with them.",
        since=11,
    ),
    Op(
        "MatMulInteger",
        integer_products.matmul_integer,
        _draw_matmul_integer,
        "The result is the exact int32 product of A and B, each less its zero point.",
        since=10,
    ),
    Op(
        "QLinearMatMul",
        integer_products.qlinear_matmul,
        _draw_qlinear_matmul,
        "The result is the matrix product of the dequantised operands" + _REQUANTISED,
        since=10,
    ),
    Op(
        "ConvInteger",
        integer_products.conv_integer,
        _draw_conv_integer,
        "The result is the exact int32 convolution of x and w, each less its zero point.",
        simpler=simpler_window,
        traits=window_traits,
        since=10,
    ),
    Op(
        "QLinearConv",
        integer_products.qlinear_conv,
        draw_qlinear_conv,
        "The result is the convolution of the dequantised operands, plus B times both scales" + _REQUANTISED,
        simpler=simpler_window,
        traits=window_traits,
        since=10,
    ),
]
