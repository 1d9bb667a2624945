"""The operators of integer-quantised models: products of 8-bit operands, and DynamicQuantizeLinear.

Products are taken in float64, which is exact for any sum that fits int32, and lets BLAS do them.
"""

from typing import Any

import numpy as np

from onnxfuzz.kernels import integers
from onnxfuzz.kernels.arithmetic import Terms, corners, divide, magnitude, matmul, mul, neg, sub
from onnxfuzz.kernels.bounds import Bounds, either
from onnxfuzz.kernels.casting import convert
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import FLOAT32, INT32, SMALL_FLOATS
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.operands import broadcast
from onnxfuzz.kernels.quantisation import quantize
from onnxfuzz.kernels.readings import Step, amended, chosen
from onnxfuzz.kernels.shapes import reshaped
from onnxfuzz.kernels.windows import convolve

ROWS, COLUMNS = -2, -1


def dynamic_quantize(x: Bounds) -> tuple[Bounds, Bounds, Bounds]:
    """The levels, the scale and the zero point of the uint8 grid that spans x and 0."""
    least = x.moved(lambda values: np.asarray(values.min(initial=0)))
    most = x.moved(lambda values: np.asarray(values.max(initial=0)))
    span, one = sub(most, least), Bounds.scalar(1, x.dtype)
    scale = divide(span, Bounds.scalar(255, x.dtype))
    if least.hi == 0 == most.lo:
        scale = one if least.lo == most.hi else either(scale, one)
    # The specification does not say whether a NaN counts in the range.
    scale = scale.undefined_where(~np.isfinite(magnitude(span)))
    zero = quantize(neg(least), scale)
    levels = quantize(x, scale, zero)
    if least.lo == 0 == most.hi and chosen("zero-range-scale"):
        return levels, Bounds.scalar(0, x.dtype), zero
    return levels, scale, zero


def matmul_integer(
    a: Bounds, b: Bounds, a_zero: Bounds | None = None, b_zero: Bounds | None = None
) -> Bounds:
    _doubt_vectors((a, a_zero), (b, b_zero))
    return unstacked(matmul_sums(a, b, a_zero, b_zero), a, b)


def _doubt_vectors(*operands: tuple[Bounds, Bounds | None]) -> None:
    """ONNX describes a vector of zero points for a matrix, but not for a stack of matrices."""
    if any(x.ndim > 2 and zero is not None and zero.ndim == 1 and zero.size > 1 for x, zero in operands):
        doubt("one vector of zero points for a stack of matrices")


def qlinear_matmul(
    a: Bounds,
    a_scale: Bounds,
    a_zero: Bounds,
    b: Bounds,
    b_scale: Bounds,
    b_zero: Bounds,
    y_scale: Bounds,
    y_zero: Bounds,
) -> Bounds:
    paired((a_scale, a_zero), (b_scale, b_zero), (y_scale, y_zero))
    _doubt_vectors((a, a_zero), (b, b_zero))
    sums = matmul_sums(a, b, a_zero, b_zero)
    scale = mul(per_line(a_scale, a, ROWS), per_line(b_scale, b, COLUMNS))
    return unstacked(requantised(sums, scale, y_scale, y_zero), a, b)


def conv_integer(
    x: Bounds,
    w: Bounds,
    x_zero: Bounds | None = None,
    w_zero: Bounds | None = None,
    **attrs: Any,
) -> Bounds:
    require(x.ndim == w.ndim >= 3, "x and w must have one rank, of 3 or more")
    x_zero = per_tensor(x_zero or Bounds.scalar(0, x.dtype))
    w_zero = w_zero and _per_map(w_zero, w, w.ndim)
    sums = convolve(centred(x, x_zero), centred(w, w_zero), _product, **attrs)
    return amended(Step.INTEGER_CONV, sums, x, x_zero, w, attrs)


def qlinear_conv(
    x: Bounds,
    x_scale: Bounds,
    x_zero: Bounds,
    w: Bounds,
    w_scale: Bounds,
    w_zero: Bounds,
    y_scale: Bounds,
    y_zero: Bounds,
    B: Bounds | None = None,
    **attrs: Any,
) -> Bounds:
    paired((x_scale, x_zero), (w_scale, w_zero), (y_scale, y_zero))
    sums = conv_integer(x, w, x_zero, w_zero, **attrs)
    if B is not None:
        require(B.shape == w.shape[:1], "B must have one value per output channel")
        sums = plus(sums, _per_map(B, w, w.ndim - 1))
    return requantised(sums, mul(per_tensor(x_scale), _per_map(w_scale, w, w.ndim - 1)), y_scale, y_zero)


def matmul_sums(a: Bounds, b: Bounds, a_zero: Bounds | None, b_zero: Bounds | None) -> Bounds:
    """The product of the operands less their zero points, in int32, or for 8-bit floats in float32.

    A vector counts as one row, or one column.
    """
    require(a.ndim and b.ndim, "an operand must not be a scalar")
    require(a.shape[-1] == b.shape[-min(b.ndim, 2)], "the inner sizes differ")
    affordable(broadcast(a.shape[:-2], b.shape[:-2]) + a.shape[-2:-1] + b.shape[-1:])
    a_zero, b_zero = a_zero and per_line(a_zero, a, ROWS), b_zero and per_line(b_zero, b, COLUMNS)
    a, b = a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None]
    if a.dtype in SMALL_FLOATS or b.dtype in SMALL_FLOATS:
        return matmul(_centred_floats(a, a_zero), _centred_floats(b, b_zero))
    sums = _product(centred(a, a_zero), centred(b, b_zero))
    return amended(Step.INTEGER_MATMUL, sums, a, b)


def requantised(sums: Bounds, scale: Bounds, y_scale: Bounds, y_zero: Bounds) -> Bounds:
    """Requantise integers that stand for multiples of `scale` to the grid of the result."""
    factor = convert(divide(scale, per_tensor(y_scale)), FLOAT32)
    return quantize(mul(convert(sums, FLOAT32), factor), Bounds.scalar(1, FLOAT32), per_tensor(y_zero))


def centred(x: Bounds, zero: Bounds | None) -> Bounds:
    """`x` less its zero point, as an int32 that is held in float64."""
    wide = integers.widened(x)
    ends = (wide.lo, wide.hi) if zero is None else corners(np.subtract, wide, integers.widened(zero))
    return Bounds(*ends, INT32)


def _centred_floats(x: Bounds, zero: Bounds | None) -> Bounds:
    return convert(x, FLOAT32) if zero is None else sub(convert(x, FLOAT32), convert(zero, FLOAT32))


def paired(*grids: tuple[Bounds, Bounds | None]) -> None:
    for scale, zero in grids:
        if zero is not None and scale.shape != zero.shape:
            require(scale.size == 1 or zero.size == 1, "a scale and its zero point must have one shape")
            raise CannotJudge("a scale and its zero point differ in shape, which only some runtimes accept")


def per_tensor(x: Bounds) -> Bounds:
    if x.shape not in ((), (1,)):
        raise CannotJudge("a scale or a zero point is not one number")
    return reshaped(x, ())


def per_line(x: Bounds, matrices: Bounds, axis: int) -> Bounds:
    """A scale or a zero point for the whole, or for each of the ROWS or COLUMNS, shaped to broadcast."""
    if x.shape in ((), (1,)) or matrices.ndim < 2:
        return per_tensor(x)
    line = (matrices.shape[axis], 1) if axis == ROWS else (1, matrices.shape[axis])
    if x.shape == (matrices.shape[axis],):
        return reshaped(x, line)
    require(x.shape == matrices.shape[:-2] + line, "a scale or a zero point does not fit its operand")
    return x


def _per_map(x: Bounds, w: Bounds, rank: int) -> Bounds:
    require(x.shape in ((), (1,), w.shape[:1]), "there must be one value, or one per output channel")
    return reshaped(x, (x.size,) + (1,) * (rank - 1))


def _product(a: Bounds, b: Bounds) -> Bounds:
    return integers.total(Terms.of(a).times(Terms.of(b)))


def plus(sums: Bounds, more: Bounds) -> Bounds:
    """A sum in int32, which is undefined where it may overflow."""
    total = integers.narrowed(*corners(np.add, integers.widened(sums), integers.widened(more)), INT32)
    return total.undefined_where(sums.undefined)


def unstacked(y: Bounds, a: Bounds, b: Bounds) -> Bounds:
    """Remove the axes that were added for operands of rank 1."""
    axes = tuple(axis for axis, x in ((ROWS, a), (COLUMNS, b)) if x.ndim == 1)
    return y.moved(lambda values: values.squeeze(axes))
