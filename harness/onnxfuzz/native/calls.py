"""Nodes as calls of the functions in `kernels/onnxfuzz.h`, checked against the promises that it makes."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Container, Mapping, Sequence
from ctypes import c_bool, c_float, c_int, c_int32, c_int64
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import Attrs, DType, Node, Shape
from onnxfuzz.case.tflite_ops import DIV, FUSED_LIMITS

Spec = tuple[DType, Shape]

MAX_RANK = 8
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
SYMBOLS: dict[tuple[str, str], str] = {
    **{("Div", name): f"onnxfuzz_div_{name}" for name in ("float16", "float32", "float64", *_INTEGERS)},
    **{(DIV, name): f"onnxfuzz_quantised_div_{name}" for name in ("uint8", "int8", "int16")},
    ("LSTM", "float32"): "onnxfuzz_lstm_float32",
}
"""Maps an operator and the dtype of its first operand to the C function's name."""

# In the order of the header's enums.
STATUSES = ("OK", "UNSUPPORTED", "INVALID", "ZERO_DIVISOR", "OVERFLOW", "NO_MEMORY")
_DIRECTIONS = ("forward", "reverse", "bidirectional")
ACTIVATIONS = (
    *("relu", "tanh", "sigmoid", "affine", "leakyrelu", "thresholdedrelu"),
    *("scaledtanh", "hardsigmoid", "elu", "softsign", "softplus"),
)


class NoSuchCall(Exception):
    """The header has no way to express the node."""


class _Shape(ctypes.Structure):
    _fields_ = (("rank", c_int64), ("dims", c_int64 * MAX_RANK))


class _DivParams(ctypes.Structure):
    c_name = "onnxfuzz_div_params"
    _fields_ = (
        ("a", _Shape),
        ("b", _Shape),
        ("out", _Shape),
        ("a_is_constant", c_bool),
        ("b_is_constant", c_bool),
    )


class _Quantisation(ctypes.Structure):
    _fields_ = (("scale", c_float), ("zero_point", c_int32))


class _QuantisedDivParams(ctypes.Structure):
    c_name = "onnxfuzz_quantised_div_params"
    _fields_ = (
        ("div", _DivParams),
        *((name, _Quantisation) for name in ("a", "b", "out")),
        *((name, c_float) for name in ("lowest", "highest")),
    )


class _LstmParams(ctypes.Structure):
    c_name = "onnxfuzz_lstm_params"
    _fields_ = (
        *((name, c_int64) for name in ("seq_length", "batch_size", "input_size", "hidden_size")),
        ("direction", c_int),
        ("batch_major", c_bool),
        ("input_forget", c_bool),
        ("clip", c_float),
        ("activations", c_int * 6),
        *((name, c_int32) for name in ("alpha_count", "beta_count")),
        *((name, c_float * 6) for name in ("alphas", "betas")),
    )


class NativeCall(NamedTuple):
    """`symbol(&params, *inputs, *outputs)`, where a tensor named "" is NULL."""

    symbol: str
    params: _DivParams | _QuantisedDivParams | _LstmParams
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


def plan(
    nodes: Sequence[Node], given: Mapping[str, Spec], constants: Container[str]
) -> tuple[list[NativeCall], dict[str, Spec]]:
    """Return the calls, and every tensor's dtype and shape. Raise ValueError for operands that do not fit."""
    specs = dict(given)
    calls = []
    for node in nodes:
        _require(node.inputs and node.inputs[0], f"{node.op} has no operands")
        _require(
            all(name in specs for name in node.inputs if name), f"an operand of {node.op} is not defined"
        )
        dtype = specs[node.inputs[0]][0]
        symbol = SYMBOLS.get((node.op, dtype.name))
        if symbol is None:
            raise NoSuchCall(f"onnxfuzz.h has no {node.op} of {dtype.name}")
        call, shapes = (
            _lstm(symbol, node, specs) if node.op == "LSTM" else _div(symbol, node, specs, constants)
        )
        _require(len(node.outputs) <= len(shapes), f"{node.op} has too many outputs")
        specs.update({name: (dtype, shape) for name, shape in zip(call.outputs, shapes, strict=True) if name})
        calls.append(call)
    return calls, specs


def _div(
    symbol: str, node: Node, specs: Mapping[str, Spec], constants: Container[str]
) -> tuple[NativeCall, list[Shape]]:
    _require(len(node.inputs) == 2 and all(node.inputs) and any(node.outputs), "Div takes two operands")
    (dtype, a), (other, b) = (specs[name] for name in node.inputs)
    _require(dtype == other, "the operands of Div differ in dtype")
    if max(len(a), len(b)) > MAX_RANK:
        raise NoSuchCall(f"onnxfuzz.h has no tensors of a rank above {MAX_RANK}")
    out = np.broadcast_shapes(a, b)
    div = _DivParams(*(_Shape(len(s), s) for s in (a, b, out)), *(name in constants for name in node.inputs))
    params = div if node.op == "Div" else _quantised(div, node.attrs, dtype)
    return NativeCall(symbol, params, node.inputs, node.outputs[:1]), [out]


def _quantised(div: _DivParams, attrs: Attrs, dtype: DType) -> _QuantisedDivParams:
    limits = np.iinfo(dtype)
    grids = [(attrs.get(f"{side}_scale", 1.0), attrs.get(f"{side}_zero_point", 0)) for side in "aby"]
    for scale, zero_point in grids:
        _require(0 < scale < math.inf and limits.min <= zero_point <= limits.max, "invalid quantisation")
    activation = attrs.get("activation", "NONE")
    _require(activation in FUSED_LIMITS, f"unknown fused activation {activation!r}")
    return _QuantisedDivParams(div, *grids, *FUSED_LIMITS[activation])


def _lstm(symbol: str, node: Node, specs: Mapping[str, Spec]) -> tuple[NativeCall, list[Shape]]:
    attrs, inputs = node.attrs, (*node.inputs, *[""] * 8)[:8]
    _require(len(node.inputs) <= 8 and all(inputs[:3]), "LSTM takes X, W, R and up to five more operands")
    (dtype, x), (_, r) = specs[inputs[0]], specs[inputs[2]]
    _require(len(x) == len(r) == 3, "X and R must have rank 3")
    direction, batch_major = attrs.get("direction", "forward"), attrs.get("layout", 0)
    _require(direction in _DIRECTIONS and batch_major in (0, 1), "invalid direction or layout")
    count, hidden = 1 + (direction == "bidirectional"), attrs.get("hidden_size", r[2])
    steps, batch, size = (x[1], x[0], x[2]) if batch_major else x
    state = (batch, count, hidden) if batch_major else (count, batch, hidden)
    gates = (count, 4 * hidden)
    wanted = (
        x,
        (*gates, size),
        (*gates, hidden),
        (count, 8 * hidden),
        (batch,),
        state,
        state,
        (count, 3 * hidden),
    )
    for position, (name, shape) in enumerate(zip(inputs, wanted, strict=True)):
        spec = (np.dtype(np.int32) if position == 4 else dtype, shape)
        _require(
            not name or specs[name] == spec, f"operand {position} of LSTM must be {spec[0].name}{list(shape)}"
        )
    names = [name.lower() for name in attrs.get("activations") or ("sigmoid", "tanh", "tanh") * count]
    _require(len(names) == 3 * count and set(names) <= set(ACTIVATIONS), "invalid activations")
    alphas, betas = (tuple(attrs.get(f"activation_{key}", ()))[:6] for key in ("alpha", "beta"))
    params = _LstmParams(
        *(
            steps,
            batch,
            size,
            hidden,
            _DIRECTIONS.index(direction),
            batch_major,
            attrs.get("input_forget", 0),
        ),
        *(attrs.get("clip", math.inf), tuple(map(ACTIVATIONS.index, names))),
        *(len(alphas), len(betas), alphas, betas),
    )
    y = (batch, steps, count, hidden) if batch_major else (steps, count, batch, hidden)
    return NativeCall(symbol, params, inputs, (*node.outputs, "", "", "")[:3]), [y, state, state]


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)
