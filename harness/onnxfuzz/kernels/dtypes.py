"""The element types that kernels handle, and the facts about each that error analysis needs."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
DType = np.dtype[Any]

BOOL = np.dtype(np.bool_)
FLOAT16, FLOAT32, FLOAT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
INT8, INT16, INT32, INT64 = np.dtype(np.int8), np.dtype(np.int16), np.dtype(np.int32), np.dtype(np.int64)
UINT8, UINT16, UINT32, UINT64 = (np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64))


class Format(NamedTuple):
    """A floating-point format. The numbers are scalars of `wide`."""

    wide: DType
    """The type that bounds are computed in."""
    unit: Any
    """The unit roundoff: half the gap between 1 and the next number."""
    largest: Any
    smallest_normal: Any
    smallest: Any


def _format(dtype: DType, wide: DType) -> Format:
    info: Any = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    limits = (info.eps / 2, info.max, info.smallest_normal, info.smallest_subnormal)
    return Format(wide, *(wide.type(float(limit)) for limit in limits))


FORMATS: dict[DType, Format] = {
    FLOAT32: _format(FLOAT32, FLOAT64),
    FLOAT64: _format(FLOAT64, np.dtype(np.longdouble)),
    FLOAT16: _format(FLOAT16, FLOAT64),
    BFLOAT16: _format(BFLOAT16, FLOAT64),
}
INTEGERS = (INT32, INT64, INT8, INT16, UINT8, UINT16, UINT32, UINT64)

LIMITS: dict[DType, tuple[int, int]] = {d: (int(np.iinfo(d).min), int(np.iinfo(d).max)) for d in INTEGERS}
LIMITS[BOOL] = (0, 1)

NAMES: dict[DType, str] = {dtype: dtype.name for dtype in (*FORMATS, *INTEGERS, BOOL)}
"""Every dtype, the simplest first. `dtype.name` itself is slow."""
BY_NAME = {name: dtype for dtype, name in NAMES.items()}

UNROUNDED = np.dtype(np.longdouble)
"""Not a tensor type: bounds of this dtype get no allowance, so a kernel run on them gives plain values."""
FORMATS[UNROUNDED] = FORMATS[FLOAT64]._replace(wide=FLOAT64, unit=0.0)
