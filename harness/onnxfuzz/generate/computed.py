"""Computing operands such as shapes and axes with other nodes, as exporters often do."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from onnxfuzz.case.model import Array
from onnxfuzz.kernels.dtypes import FLOAT64, INT32

Way = Callable[[Array], tuple[Sequence[Array], dict[str, Any]]]
"""Takes the wanted values, and returns the operands and attributes of a call that produces them."""


def _cast(values: Array) -> tuple[Sequence[Array], dict[str, Any]]:
    other = values.astype(INT32 if values.dtype.kind == "i" else FLOAT64)
    return [other], {"to": np_dtype_to_tensor_dtype(values.dtype)}


def _ints(*numbers: int) -> Array:
    return np.array(numbers, np.int64)


WAYS: dict[str, Way] = {
    "Identity": lambda x: ([x], {}),
    "Cast": _cast,
    "Reshape": lambda x: ([x.reshape(1, -1), _ints(*x.shape)], {}),
    "Squeeze": lambda x: ([x[None], _ints(0)], {}),
    "Unsqueeze": lambda x: ([np.asarray(x[0]) if x.shape[:1] == (1,) else x, _ints(0)], {}),
    "Transpose": lambda x: ([x.T], {}),
    "Expand": lambda x: ([x, _ints(*x.shape)], {}),
    "Concat": lambda x: (np.array_split(np.atleast_1d(x), 2), {"axis": 0}),
    "Slice": lambda x: ([np.concatenate([np.atleast_1d(x)] * 2), _ints(0), _ints(len(np.atleast_1d(x)))], {}),
    "Gather": lambda x: ([np.stack([x, x]), np.array(1, np.int64)], {}),
    "Add": lambda x: ([np.asarray(x - x // 2), np.asarray(x // 2)], {}),
    "Mul": lambda x: ([x, np.ones((), x.dtype)], {}),
    "Neg": lambda x: ([np.asarray(-x)], {}),
}
"""Some of these ways do not work for every tensor, so the caller checks the result."""
