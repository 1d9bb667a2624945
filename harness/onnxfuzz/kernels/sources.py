"""Operators that make a tensor: Constant and Range."""

import math
from typing import Any

import numpy as np

from onnxfuzz.kernels.arithmetic import Terms
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FLOAT32, FLOAT64, INT64, STRING, DType
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.operands import scalar

_CONSTANT_DTYPES: dict[str, DType] = {
    "value_float": FLOAT32,
    "value_floats": FLOAT32,
    "value_int": INT64,
    "value_ints": INT64,
    "value_string": STRING,
    "value_strings": STRING,
}


def constant(**given: Any) -> Bounds:
    require(len(given) == 1, "exactly one attribute must be given")
    ((name, value),) = given.items()
    if name == "value":
        require(isinstance(value, np.ndarray), "value must be a tensor")
        return Bounds.exactly(value)
    if name not in _CONSTANT_DTYPES:
        raise CannotJudge(f"no kernel handles {name}")
    return Bounds.exactly(np.array(value, _CONSTANT_DTYPES[name]))


def arange(start: Bounds, limit: Bounds, delta: Bounds, *, stash_type: int = 1) -> Bounds:
    """Range. The bounds hold both start + i·delta and repeated addition, whatever `stash_type` is."""
    first, last, step = (scalar(x, "each input").known() for x in (start, limit, delta))
    require(step != 0, "delta must not be 0")
    if not start.is_float:
        count = max(-((int(first) - int(last)) // int(step)), 0)
        affordable((count,))
        # The products may wrap, but the sums lie between start and limit.
        return Bounds.exactly(np.arange(count).astype(start.dtype) * step + first)
    quotients = [
        float((last.astype(d) - first.astype(d)).astype(e) / step.astype(d).astype(e))
        for d, e in ((first.dtype,) * 2, (FLOAT64,) * 2, (start.dtype,) * 2, (start.dtype, FLOAT64))
    ]
    counts = {max(math.ceil(q), 0) if math.isfinite(q) else -1 for q in quotients}
    if len(counts) > 1 or -1 in counts or np.isinf(step):
        raise CannotJudge("the number of elements depends on rounding, or is not finite")
    (count,) = counts
    affordable((count,))
    offsets = np.arange(count) * step
    return Terms(first + offsets, None, np.abs(first) + np.abs(offsets), count, start.dtype).total()
