"""Div and LSTM on NumPy arrays: the public face of the kernels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from onnxfuzz.kernels import division, recurrent
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FLOAT64, FORMATS, INT32, NAMES, UNROUNDED, Array
from onnxfuzz.kernels.errors import InvalidOperands, UndefinedResult, require
from onnxfuzz.kernels.operands import check_operands


def div(a: ArrayLike, b: ArrayLike) -> Array:
    """ONNX Div. An integer zero divisor or MIN / -1 raises `UndefinedResult`."""
    dividend, divisor = _exact(a), _exact(b)
    check_operands(dividend, divisor)
    with np.errstate(all="ignore"):
        if dividend.is_float:
            return np.asarray(np.divide(a, b), dividend.dtype)
        quotient = division.div(dividend, divisor)
    if quotient.undefined.any():
        index = tuple(int(i) for i in np.argwhere(quotient.undefined)[0])
        x, y = (np.broadcast_to(side.lo, quotient.shape)[index] for side in (dividend, divisor))
        cause = "division by zero" if y == 0 else "overflow"
        raise UndefinedResult(f"{quotient.dtype} {cause} at index {index}: {x} / {y}")
    return np.asarray(quotient.lo)


def div_bounds(a: ArrayLike, b: ArrayLike) -> Bounds:
    """What a correct Div may return. Elements with an integer zero divisor or MIN / -1 are undefined."""
    with np.errstate(all="ignore"):
        return _as_arrays(division.div(_exact(a), _exact(b)))


def lstm(
    X: ArrayLike,
    W: ArrayLike,
    R: ArrayLike,
    B: ArrayLike | None = None,
    sequence_lens: ArrayLike | None = None,
    initial_h: ArrayLike | None = None,
    initial_c: ArrayLike | None = None,
    P: ArrayLike | None = None,
    **attributes: Any,
) -> tuple[Array, ...]:
    """ONNX LSTM, with its attributes by name: Y, Y_h and Y_c, computed in float64 and rounded once."""
    operands = _lstm_operands(X, W, R, B, sequence_lens, initial_h, initial_c, P)
    plain = [_unrounded(x) if x is not None and x.is_float else x for x in operands]
    with np.errstate(all="ignore"):
        return tuple(y.lo.astype(np.asarray(X).dtype) for y in _lstm(plain, attributes))


def lstm_bounds(
    X: ArrayLike,
    W: ArrayLike,
    R: ArrayLike,
    B: ArrayLike | None = None,
    sequence_lens: ArrayLike | None = None,
    initial_h: ArrayLike | None = None,
    initial_c: ArrayLike | None = None,
    P: ArrayLike | None = None,
    **attributes: Any,
) -> tuple[Bounds, ...]:
    """What a correct LSTM may return for Y, Y_h and Y_c, under the usual reading of the specification."""
    with np.errstate(all="ignore"):
        return _lstm(_lstm_operands(X, W, R, B, sequence_lens, initial_h, initial_c, P), attributes)


def _lstm(operands: list[Any], attributes: dict[str, Any]) -> tuple[Bounds, ...]:
    given = {name: value for name, value in attributes.items() if value is not None}
    for name in given.keys() & {"activation_alpha", "activation_beta"}:
        given[name] = [float(value) for value in given[name]]
    return recurrent.lstm(*operands, **given)


def _lstm_operands(*arrays: ArrayLike | None) -> list[Bounds | None]:
    operands = [None if array is None else _exact(array) for array in arrays]
    lengths = operands[4]
    if lengths is not None:
        require(not lengths.is_float or not lengths.size, "sequence_lens must hold integers")
        operands[4] = Bounds.exactly(np.clip(lengths.lo.astype(np.int64), -1, 2**31 - 1).astype(INT32))
    dtypes = {x.dtype for position, x in enumerate(operands) if x is not None and position != 4}
    require(len(dtypes) == 1 and dtypes <= FORMATS.keys(), "the tensors must share one float dtype")
    return operands


def _exact(values: ArrayLike) -> Bounds:
    array = np.asarray(values)
    if array.dtype not in NAMES:
        raise InvalidOperands(f"dtype {array.dtype} is not supported")
    return Bounds.exactly(array)


def _unrounded(x: Bounds) -> Bounds:
    values = x.lo.astype(FLOAT64)
    return Bounds(values, values, UNROUNDED)


def _as_arrays(x: Bounds) -> Bounds:
    """Make both ends arrays, since NumPy gives scalars for rank 0."""
    return x.moved(np.asarray)
