"""QuantizeLinear and DequantizeLinear."""

import numpy as np

from onnxfuzz.kernels.arithmetic import add, corners, divide, magnitude, rounded
from onnxfuzz.kernels.bounds import Bounds, either, select
from onnxfuzz.kernels.casting import convert, dtype_of
from onnxfuzz.kernels.dtypes import (
    BFLOAT16,
    E8M0,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FORMATS,
    INT8,
    INT16,
    INT32,
    LIMITS,
    SMALL_FLOATS,
    SMALL_INTEGERS,
    UINT8,
    UINT16,
)
from onnxfuzz.kernels.errors import CannotJudge, require
from onnxfuzz.kernels.operands import axis_of, uncertain
from onnxfuzz.kernels.shapes import reshaped

QUANTISED = (UINT8, INT8, UINT16, INT16)
_SMALL = (*SMALL_INTEGERS, *SMALL_FLOATS)
_FLOATS = (FLOAT32, FLOAT16, BFLOAT16)


def quantize(
    x: Bounds,
    y_scale: Bounds,
    y_zero_point: Bounds | None = None,
    *,
    opset: int = 13,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Bounds:
    """saturate(round(x / scale) + zero point), with ties to even. `saturate` is only for 8-bit floats."""
    dtype = dtype_of(output_dtype) if output_dtype else UINT8 if y_zero_point is None else y_zero_point.dtype
    require(
        dtype in QUANTISED or (dtype in _SMALL and dtype != E8M0), "output_dtype must be a quantised type"
    )
    require(
        y_zero_point is None or y_zero_point.dtype == dtype, "output_dtype must be that of the zero point"
    )
    scale, zero = _spread(x, y_scale, y_zero_point or _zeros(y_scale), axis, block_size)
    work = dtype_of(precision) if precision else FLOAT32 if scale.dtype == E8M0 else scale.dtype
    if work not in (*_FLOATS, FLOAT64, INT32):
        raise CannotJudge("a division in that precision is not defined")
    whole = work == INT32
    work = FLOAT32 if whole else work
    dividend, divisor, fmt = convert(x, work), convert(scale, work), FORMATS[work]
    quotient = divide(dividend, divisor)
    if dividend.lo is dividend.hi and divisor.lo is divisor.hi:
        # Nothing rounds in a division by a power of two, so there the rule for ties can be judged.
        exact = dividend.lo / divisor.lo
        harmless = (np.frexp(divisor.lo)[0] == 0.5) & (np.abs(exact) <= fmt.largest)
        quotient = select(harmless, Bounds(exact, exact, work), quotient)
    if whole:
        # The specification does not say whether a division in int32 truncates, or rounds as the formula has
        # it.
        quotient = either(quotient, divide(dividend.moved(np.trunc), divisor.moved(np.trunc)).moved(np.trunc))
    offset = convert(zero, FLOAT32)
    ends = quotient.moved(lambda values: values.astype(FLOAT64))
    # The zero point may be added before rounding, in float32.
    early = add(Bounds(ends.lo, ends.hi, FLOAT32), offset)
    # A product with the reciprocal of the scale is accepted, and that may overflow.
    unclear = ~(np.minimum(np.abs(divisor.lo), np.abs(divisor.hi)) >= fmt.smallest_normal)
    if dtype in SMALL_FLOATS:
        shifted = select(magnitude(offset) == 0, Bounds(ends.lo, ends.hi, FLOAT32), early)
        return convert(shifted, dtype, saturate, opset).undefined_where(unclear)
    steps = ends.moved(np.rint)
    levels = select(
        uncertain(quotient), early.moved(np.rint), Bounds(steps.lo + offset.lo, steps.hi + offset.hi, FLOAT32)
    )
    result = levels.moved(lambda values: np.minimum(np.maximum(values, LIMITS[dtype][0]), LIMITS[dtype][1]))
    unclear = unclear | np.isnan(levels.lo)
    return Bounds(result.lo.astype(dtype), result.hi.astype(dtype), dtype).undefined_where(unclear)


def dequantize(
    x: Bounds,
    x_scale: Bounds,
    x_zero_point: Bounds | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Bounds:
    """(x - zero point)·scale. An `x` equal to the zero point gives exactly zero, which is its purpose."""
    dtype = dtype_of(output_dtype) if output_dtype else x_scale.dtype
    require(dtype in _FLOATS, "output_dtype must be float32, float16 or bfloat16")
    scale, zero = _spread(x, x_scale, x_zero_point or _zeros(x_scale), axis, block_size)
    if x.dtype == INT32 and np.count_nonzero(zero.known()):
        raise CannotJudge("int32 is not meant to have a zero point")
    scale, wide, offset = convert(scale, dtype), convert(x, FLOAT64), convert(zero, FLOAT64)
    wide, offset = (side.moved(lambda values: values.astype(FLOAT64)) for side in (wide, offset))
    steps = Bounds(*corners(np.subtract, wide, offset), dtype)
    lo, hi = corners(np.multiply, steps, scale)
    # The level and the zero point may each be converted to float32, or scaled in it, before the subtraction.
    levels, fmt, single = magnitude(wide) + magnitude(offset), FORMATS[dtype], FORMATS[FLOAT32]
    size = np.maximum(magnitude(steps), levels * (single.unit / fmt.unit) if fmt.unit else levels)
    y = rounded(lo, hi, "dequantize", scale, wide, offset, scale=size * magnitude(scale))
    at_zero = (lo == 0) & (hi == 0) & ~uncertain(scale, x, zero)
    factor = np.maximum(magnitude(scale), 1)
    fits = (magnitude(steps) * factor <= fmt.largest) & (levels * factor <= single.largest)
    return select(at_zero, Bounds(lo, lo, dtype), y).undefined_where(~fits)


def _zeros(scale: Bounds) -> Bounds:
    return Bounds.exactly(np.zeros(scale.shape, UINT8))


def _spread(x: Bounds, scale: Bounds, zero: Bounds, axis: int, block_size: int) -> list[Bounds]:
    """The scale and the zero point, per tensor, axis or block, in shapes that broadcast to that of x."""
    require(block_size >= 0, "block_size must not be negative")
    if not block_size and scale.size == zero.size == 1 and max(scale.ndim, zero.ndim) <= 1:
        return [reshaped(scale, ()), reshaped(zero, ())]
    require(scale.shape == zero.shape, "the scale and the zero point must have one shape")
    if not block_size and x.ndim == 1 and axis == 1:
        raise CannotJudge("a tensor of rank 1 is said to be quantised as a whole")
    axis = axis_of(axis, x.ndim)
    size = x.shape[axis]
    if not block_size:
        require(scale.shape == (size,), "the scale must be a scalar, or have one value per index of the axis")
        return [reshaped(side, (size,) + (1,) * (x.ndim - axis - 1)) for side in (scale, zero)]
    blocked = (*x.shape[:axis], -(-size // block_size), *x.shape[axis + 1 :])
    require(scale.shape == blocked, "the scale must have one value per block")
    index = (*(slice(None),) * axis, np.arange(size) // block_size)
    return [scale[index], zero[index]]
