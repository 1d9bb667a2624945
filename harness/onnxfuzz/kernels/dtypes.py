"""The element types that kernels handle, and the facts about each that error analysis needs."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import numpy.typing as npt

from onnxfuzz.case import containers

Array = npt.NDArray[Any]
DType = np.dtype[Any]

BOOL = np.dtype(np.bool_)
FLOAT16, FLOAT32, FLOAT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
INT8, INT16, INT32, INT64 = np.dtype(np.int8), np.dtype(np.int16), np.dtype(np.int32), np.dtype(np.int64)
UINT8, UINT16, UINT32, UINT64 = (np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64))
STRING = containers.STRING

SMALL_INTEGERS: tuple[DType, ...] = tuple(map(np.dtype, ("int4", "uint4", "int2", "uint2")))
INT4, UINT4, INT2, UINT2 = SMALL_INTEGERS
FLOAT8S: tuple[DType, ...] = tuple(
    np.dtype(f"float8_{k}") for k in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")
)
E8M0: DType = np.dtype("float8_e8m0fnu")
"""A power of two, with no sign and no zero."""
SMALL_FLOATS = (*FLOAT8S, *map(np.dtype, ("float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn")), E8M0)
RARE: tuple[DType, ...] = (STRING, *SMALL_INTEGERS, *SMALL_FLOATS)
"""The types that have no arithmetic: operators convert them, or move them about."""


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


class _Names(dict[DType, str]):
    def __missing__(self, dtype: DType) -> str:
        if containers.is_container(dtype):
            return self[containers.held_by(dtype)[-1]]
        return "string" if dtype == STRING else dtype.name


NAMES = _Names({dtype: dtype.name for dtype in (*FORMATS, *INTEGERS, BOOL)})
"""Holds every dtype that has arithmetic or logic, the simplest first. `dtype.name` itself is slow.

Indexing also names any other dtype, and a container after the tensors in it.
"""
BY_NAME = {NAMES[dtype]: dtype for dtype in (*NAMES, *RARE)}

FORMATS.update({dtype: _format(dtype, FLOAT64) for dtype in SMALL_FLOATS})
LIMITS.update({INT4: (-8, 7), UINT4: (0, 15), INT2: (-2, 1), UINT2: (0, 3)})

UNROUNDED = np.dtype(np.longdouble)
"""Not a tensor type: bounds of this dtype get no allowance, so a kernel run on them gives plain values."""
FORMATS[UNROUNDED] = FORMATS[FLOAT64]._replace(wide=FLOAT64, unit=0.0)
