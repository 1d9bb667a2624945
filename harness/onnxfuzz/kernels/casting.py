"""Cast, CastLike and BitCast, and the numbers by which ONNX names dtypes."""

import ml_dtypes
import numpy as np
from onnx import helper

from onnxfuzz.kernels import integers, numerals
from onnxfuzz.kernels.arithmetic import rounded
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import (
    BOOL,
    BY_NAME,
    FLOAT32,
    FLOAT64,
    FORMATS,
    INT8,
    LIMITS,
    SMALL_FLOATS,
    SMALL_INTEGERS,
    STRING,
    UINT8,
    Array,
    DType,
)
from onnxfuzz.kernels.errors import CannotJudge, require
from onnxfuzz.kernels.small_floats import to_small_float

_ONNX_DTYPES = {
    code: np.dtype(helper.tensor_dtype_to_np_dtype(code)) for code in helper.get_all_tensor_dtypes()
}
BY_CODE = {code: dtype for code, dtype in _ONNX_DTYPES.items() if dtype in BY_NAME.values()}
CODES = {dtype: code for code, dtype in BY_CODE.items()}
_ANY_OPSET = 1 << 10
_LAST_CODE = 63
"""Leaves room for the types of later ONNX releases."""


def dtype_of(code: int) -> DType:
    require(0 < code <= _LAST_CODE, f"{code} is not the number of a dtype")
    if code not in BY_CODE:
        raise CannotJudge(f"no kernel handles dtype number {code}")
    return BY_CODE[code]


def cast(x: Bounds, *, to: int, opset: int, saturate: int = 1, round_mode: str = "up") -> Bounds:
    return convert(x, dtype_of(to), saturate, opset, round_mode)


def cast_like(x: Bounds, target: Bounds, *, opset: int, saturate: int = 1, round_mode: str = "up") -> Bounds:
    return convert(x, target.dtype, saturate, opset, round_mode)


def bit_cast(x: Bounds, *, to: int) -> Bounds:
    """Undefined where the bits are not known: bounds hold neither a NaN's payload nor every zero's sign."""
    dtype = dtype_of(to)
    require(dtype != STRING and bits(dtype) == bits(x.dtype), "both types must have as many bits")
    known = x.lo == x.hi
    if x.is_float:
        known &= np.signbit(x.lo) == np.signbit(x.hi)
    codes = np.array(x.lo).astype(x.dtype)
    if dtype == BOOL:
        known &= codes.view(UINT8) <= 1
    if bits(dtype) <= 8:
        codes = np.asarray(codes.view(UINT8) & (1 if dtype == BOOL else 2 ** bits(dtype) - 1))
    return Bounds.exactly(codes.view(dtype)).undefined_where(~known)


def bits(dtype: DType) -> int:
    if dtype in SMALL_INTEGERS:
        return (LIMITS[dtype][1] - LIMITS[dtype][0]).bit_length()
    return int(ml_dtypes.finfo(dtype).bits) if dtype in SMALL_FLOATS else 8 * dtype.itemsize  # type: ignore[no-untyped-call]


def convert(
    x: Bounds, dtype: DType, saturate: int = 1, opset: int = _ANY_OPSET, round_mode: str = "up"
) -> Bounds:
    """Convert bounds to `dtype`. `saturate`, `opset` and `round_mode` concern only the 8-bit floats."""
    if dtype == x.dtype:
        # The specification does not say whether a cast to the same type saturates an infinity.
        return x.undefined_where(np.isinf(x.lo) | np.isinf(x.hi)) if dtype in SMALL_FLOATS else x
    if dtype == STRING:
        return numerals.to_strings(x)
    if x.dtype == STRING:
        if dtype not in FORMATS:
            return numerals.read_integers(x, dtype)
        x = numerals.read_floats(x)
    if x.dtype in SMALL_INTEGERS:
        x = _to_integer(x, INT8).undefined_where(x.undefined)
    if dtype in SMALL_FLOATS:
        return to_small_float(x if x.is_float else convert(x, FLOAT64), dtype, saturate, opset, round_mode)
    return x if dtype == x.dtype else _convert(x, dtype)


def _convert(x: Bounds, dtype: DType) -> Bounds:
    if dtype == BOOL:
        possibly = (x.lo != 0) | (x.hi != 0)
        return Bounds(possibly if x.lo is x.hi else ~((x.lo <= 0) & (x.hi >= 0)), possibly, BOOL)
    if x.is_float:
        if dtype in FORMATS:
            return _to_float(x, dtype)
        whole = x.moved(np.trunc)
        if dtype in SMALL_INTEGERS:
            # ONNX's notes on these types round to the nearest, where its reference truncates. Both
            # then discard the higher bits, and so do its test cases.
            nearest = x.moved(lambda values: np.trunc(values + np.copysign(0.5, values)))
            lo, hi = np.minimum(whole.lo, nearest.lo), np.maximum(whole.hi, nearest.hi)
            return _to_integer(integers.narrowed(lo, hi, INT8), dtype)
        return integers.narrowed(whole.lo, whole.hi, dtype)
    result = _to_float(integers.widened(x), dtype) if dtype in FORMATS else _to_integer(x, dtype)
    return result if x.lo is x.hi or x.dtype == BOOL else result.undefined_where(x.undefined)


def _to_integer(x: Bounds, dtype: DType) -> Bounds:
    """Convert to an integer dtype, discarding the higher bits."""
    result = x.moved(lambda values: values.astype(dtype))
    result = Bounds(result.lo, result.hi, dtype)
    if x.lo is x.hi or x.dtype == BOOL:
        return result
    least, most = LIMITS[dtype]
    lo, hi = (end.astype(INT8) if x.dtype in SMALL_INTEGERS else end for end in (x.lo, x.hi))
    return result.undefined_where((lo != hi) & ((lo < least) | (hi > most)))


def _to_float(x: Bounds, dtype: DType) -> Bounds:
    """Convert to a float dtype.

    The bounds hold both the rounded and the original value, because a runtime may drop a cast down and up.
    """
    wide = x.moved(lambda values: values.astype(FORMATS[dtype].wide))
    if x.is_float and (dtype == FLOAT64 or (dtype == FLOAT32 and x.dtype != FLOAT64)):
        return Bounds(wide.lo, wide.hi, dtype, x.finite)
    low_stays = _representable(x.lo, dtype)
    if x.lo is x.hi and np.count_nonzero(low_stays) == x.size:
        return Bounds(wide.lo, wide.lo, dtype)
    high_stays = low_stays if x.lo is x.hi else _representable(x.hi, dtype)
    loose = rounded(wide.lo, wide.hi, "round", Bounds(wide.lo, wide.hi, dtype))
    return Bounds(
        np.where(low_stays, wide.lo, loose.lo), np.where(high_stays, wide.hi, loose.hi), dtype, loose.finite
    )


def _representable(values: Array, dtype: DType) -> Array:
    mask: Array = values.astype(FLOAT64).astype(dtype).astype(FLOAT64) == values
    return mask
