"""Cast, and the numbers by which ONNX names dtypes."""

import numpy as np

from onnxfuzz.kernels import integers
from onnxfuzz.kernels.arithmetic import rounded
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import BOOL, BY_NAME, FLOAT32, FLOAT64, FORMATS, LIMITS, Array, DType
from onnxfuzz.kernels.errors import CannotJudge, require

_NUMBERED = "float32 uint8 int8 uint16 int16 int32 int64 - bool float16 float64 uint32 uint64 - - bfloat16"
BY_CODE = {code: BY_NAME[name] for code, name in enumerate(_NUMBERED.split(), 1) if name in BY_NAME}
CODES = {dtype: code for code, dtype in BY_CODE.items()}
_LAST_CODE = 63
"""Leaves room for the types of later ONNX releases."""


def dtype_of(code: int) -> DType:
    require(0 < code <= _LAST_CODE, f"{code} is not the number of a dtype")
    if code not in BY_CODE:
        raise CannotJudge(f"no kernel handles dtype number {code}")
    return BY_CODE[code]


def cast(x: Bounds, *, to: int, saturate: int = 1, round_mode: str = "up") -> Bounds:
    """`saturate` and `round_mode` concern only the 8-bit floats."""
    return convert(x, dtype_of(to))


def convert(x: Bounds, dtype: DType) -> Bounds:
    if dtype == x.dtype:
        return x
    if dtype == BOOL:
        possibly = (x.lo != 0) | (x.hi != 0)
        return Bounds(possibly if x.lo is x.hi else ~((x.lo <= 0) & (x.hi >= 0)), possibly, BOOL)
    if x.is_float:
        if dtype in FORMATS:
            return _to_float(x, dtype)
        whole = x.moved(np.trunc)
        return integers.narrowed(whole.lo, whole.hi, dtype)
    result = _to_float(integers.widened(x), dtype) if dtype in FORMATS else _to_integer(x, dtype)
    return result if x.lo is x.hi or x.dtype == BOOL else result.undefined_where(x.undefined)


def _to_integer(x: Bounds, dtype: DType) -> Bounds:
    """Higher bits are discarded."""
    result = x.moved(lambda values: values.astype(dtype))
    result = Bounds(result.lo, result.hi, dtype)
    if x.lo is x.hi or x.dtype == BOOL:
        return result
    least, most = LIMITS[dtype]
    return result.undefined_where((x.lo != x.hi) & ((x.lo < least) | (x.hi > most)))


def _to_float(x: Bounds, dtype: DType) -> Bounds:
    """The bounds hold the rounded value and the original, because a runtime may drop a cast down and up."""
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
