"""Converting a case to another dtype, so that each boundary value becomes the new dtype's counterpart."""

import numpy as np

from onnxfuzz.case.model import Array, DType
from onnxfuzz.generate.editor import Editor, steering
from onnxfuzz.kernels.dtypes import BOOL, FORMATS, LIMITS, NAMES


def data_dtypes(editor: Editor) -> list[DType]:
    """The dtypes of the leaves that hold data, in the order of their first use."""
    steers = steering(editor.nodes)
    leaves = [
        editor.tensors[n]
        for node in editor.nodes
        for n in node.inputs
        if n in editor.tensors and n not in steers
    ]
    return list(dict.fromkeys(x.dtype for x in leaves if x.dtype in NAMES and x.dtype != BOOL))


def retype(editor: Editor, old: DType, new: DType) -> None:
    """Convert the data of dtype `old` to `new`. Nothing changes unless both are numeric."""
    if not all(dtype in LIMITS or dtype in FORMATS for dtype in (old, new)):
        return
    steers = steering(editor.nodes)
    for name, values in editor.tensors.items():
        if values.dtype == old and name not in steers:
            editor.tensors[name] = converted(values, new)


def converted(values: Array, dtype: DType) -> Array:
    with np.errstate(all="ignore"):
        wide = values.astype(np.float64 if values.dtype in FORMATS else values.dtype).astype(np.longdouble)
        if dtype in LIMITS:
            low, high = LIMITS[dtype]
            # Rounding away from zero makes no new zero.
            wide = np.nan_to_num(np.sign(wide) * np.ceil(np.abs(wide)), nan=1)
            if values.dtype in LIMITS:
                was_low, was_high = LIMITS[values.dtype]
                inner = np.clip(wide, low + (low < 0), high)
                wide = np.where(
                    wide == was_high, high, np.where((wide == was_low) & (was_low < 0), low, inner)
                )
            if not low:
                wide = np.where(values < 0, np.abs(values.astype(np.float64)), wide)
            return np.asarray(np.clip(wide, low, high)).astype(dtype)
        fmt = FORMATS[dtype]
        size = np.abs(wide)
        fitted = np.clip(size, fmt.smallest_normal, fmt.largest)
        if values.dtype in FORMATS:
            was = FORMATS[values.dtype]
            subnormal = np.maximum(size / was.smallest_normal * fmt.smallest_normal, fmt.smallest)
            fitted = np.where(
                size < was.smallest_normal, subnormal, np.where(size == was.largest, fmt.largest, fitted)
            )
        result = np.where(np.isfinite(wide) & (wide != 0), np.copysign(fitted, wide), wide)
        return np.asarray(result).astype(np.float64).astype(dtype)
