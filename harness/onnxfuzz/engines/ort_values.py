"""Running an onnxruntime session on dtypes that its Python binding cannot take from NumPy, or give back.

A reproducer that needs these functions holds their source, so they must not import onnxfuzz.
"""

from __future__ import annotations

import ctypes
import inspect
import math
import textwrap
from typing import Any

import numpy as np

SMALL_DTYPES = {
    "bfloat16": (16, 16),
    "float8_e4m3fn": (17, 8),
    "float8_e4m3fnuz": (18, 8),
    "float8_e5m2": (19, 8),
    "float8_e5m2fnuz": (20, 8),
    "uint4": (21, 4),
    "int4": (22, 4),
    "float4_e2m1fn": (23, 4),
    "float8_e8m0fnu": (24, 8),
    "uint2": (25, 2),
    "int2": (26, 2),
}
"""Maps the name in ml_dtypes to ONNX's number for the type and its width in bits."""


def to_ort(ort: Any, x: Any) -> Any:
    if not isinstance(x, np.ndarray) or x.dtype == object:
        return x
    if x.dtype.name not in SMALL_DTYPES:
        return ort.OrtValue.ortvalue_from_numpy(x)
    code, bits = SMALL_DTYPES[x.dtype.name]
    data = np.frombuffer(x.tobytes(), np.uint8)
    if bits < 8:  # Several elements share a byte, the first in its lowest bits.
        data = np.packbits(np.unpackbits(data[:, None], 1, bits, "little"), bitorder="little")
    value = ort.OrtValue.ortvalue_from_shape_and_type(x.shape, code)
    ctypes.memmove(value.data_ptr(), data.tobytes(), data.size)
    return value


def from_ort(value: Any) -> Any:
    for name, (code, bits) in SMALL_DTYPES.items():
        if value.element_type() == code:
            import ml_dtypes

            count = math.prod(value.shape())
            data = np.frombuffer(ctypes.string_at(value.data_ptr(), (count * bits + 7) // 8), np.uint8)
            if bits < 8:
                data = np.unpackbits(data, count=count * bits, bitorder="little").reshape(count, bits)
                data = np.packbits(data, 1, "little")
            return data.view(getattr(ml_dtypes, name)).reshape(value.shape())
    return value.numpy()


def source() -> str:
    """Return the source of `SMALL_DTYPES`, `to_ort` and `from_ort`, for a script."""
    functions = (inspect.getsource(f).replace(": Any", "").replace(" -> Any", "") for f in (to_ort, from_ort))
    table = "\n    ".join(textwrap.wrap(repr(SMALL_DTYPES), 100))
    return "\n".join([f"SMALL_DTYPES = {table}  # ONNX's number, and bits", "", *functions])
