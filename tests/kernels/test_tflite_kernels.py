"""Values worked out by hand. `tests/engines/test_litert.py` compares the same kernels with the runtime."""

import math

import numpy as np
import pytest

from onnxfuzz.case import tflite_ops as ops
from onnxfuzz.kernels import tflite_div, tflite_lstm
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.errors import InvalidOperands

LARGEST = float(np.finfo(np.float32).max)


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def exactly(values, dtype="float32"):
    return Bounds.exactly(np.array(values, dtype))


def ends(dtype, a, b, **attrs):
    result = tflite_div.div(exactly(a, dtype), exactly(b, dtype), **attrs)
    return result.lo.item(), result.hi.item()


@pytest.mark.parametrize(
    ("dtype", "a", "b", "attrs", "expected"),
    [
        ("int8", 1, 127, {}, (0, 0)),
        ("int8", 7, 2, {}, (3, 4)),
        ("int8", 39, 10, {}, (4, 4)),
        ("int8", -128, -1, {}, (127, 127)),
        ("uint8", 140, 0, {"a_zero_point": 128, "b_zero_point": 4, "y_zero_point": 10}, (7, 7)),
        ("int16", 6, 4, {"a_scale": 0.5, "b_scale": 0.25, "y_scale": 0.125}, (24, 24)),
        ("int8", 100, 2, {"activation": "RELU6", "y_scale": 0.5, "y_zero_point": -3}, (9, 9)),
        ("uint8", 5, 9, {"b_zero_point": 9}, (0, 255)),
        ("int32", -7, 2, {}, (-3, -3)),
        ("int32", -7, 2, {"activation": "RELU_N1_TO_1"}, (-1, -1)),
        ("int32", 7, 0, {"activation": "RELU"}, (-(2**31), 2**31 - 1)),
        ("float32", 1, 0, {}, (LARGEST, math.inf)),
        ("float32", 1, 0, {"activation": "RELU6"}, (6, 6)),
    ],
)
def test_div(dtype, a, b, attrs, expected):
    assert ends(dtype, a, b, **attrs) == expected


def test_a_subnormal_dividend_may_count_as_zero():
    low, high = ends("float32", 1e-39, 1e-30)
    assert low <= 0 and high == pytest.approx(1e-9, rel=1e-4)


def test_the_zero_divisor_is_the_zero_point():
    one = exactly([1], "int8")
    assert tflite_div.hazards(one, exactly([0], "int8"), 5) == []
    assert tflite_div.hazards(one, exactly([5], "int8"), 5) == ["zero divisor"]
    assert tflite_div.hazards(exactly([-(2**31)], "int32"), exactly([-1], "int32"), 0) == ["MIN / -1"]


@pytest.mark.parametrize("attrs", [{"a_scale": 0.0}, {"y_zero_point": 128}, {"activation": "TANH"}])
def test_invalid_div(attrs):
    with pytest.raises(InvalidOperands):
        ends("int8", 1, 1, **attrs)


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


CELL = {
    **{f"input_to_{gate}": [[w]] for gate, w in zip(ops.GATES, (0.5, 1, 1.5, 2), strict=True)},
    **{f"recurrent_to_{gate}": [[0]] for gate in ops.GATES},
    **{f"{gate}_bias": [0] for gate in ops.GATES},
}
F, I, G, O = sigmoid(1), sigmoid(0.5), math.tanh(1.5), sigmoid(2)  # noqa: E741


def lstm(op, operands, **attrs):
    inputs = [None if operands.get(name) is None else exactly(operands[name]) for name in ops.OPERANDS[op]]
    return tflite_lstm.lstm(op, inputs, attrs)


def assert_tight(bounds, values):
    assert bounds.contains(np.reshape(values, bounds.shape)).all()
    assert (bounds.hi - bounds.lo).max() < 2e-5


@pytest.mark.parametrize(
    ("changes", "attrs", "expected"),
    [
        ({}, {}, O * math.tanh(2 * F + I * G)),
        ({"input_bias": None}, {}, O * math.tanh(2 * F + (1 - F) * G)),
        ({}, {"cell_clip": 0.5}, O * math.tanh(0.5)),
        ({}, {"proj_clip": 0.125}, O * math.tanh(2 * F + I * G)),
        ({}, {"activation": "NONE"}, O * (2 * F + I * 1.5)),
        ({"projection": [[2]], "projection_bias": [-1]}, {}, 2 * O * math.tanh(2 * F + I * G) - 1),
        ({"projection": [[2]]}, {"proj_clip": 0.125}, 0.125),
        (
            {"cell_to_input": [0], "cell_to_forget": [0], "cell_to_output": [1]},
            {},
            sigmoid(2 + 2 * F + I * G) * math.tanh(2 * F + I * G),
        ),
        ({"cell_to_output": [1]}, {}, O * math.tanh(2 * F + I * G)),
    ],
)
def test_one_step(changes, attrs, expected):
    (y,) = lstm(ops.LSTM, {"input": [[[1]]], "cell_state": [[2]], **CELL, **changes}, **attrs)
    assert_tight(y, expected)


def test_layer_norm_comes_before_the_bias():
    operands = {"input": [[[1]]]}
    for gate in ops.GATES:
        operands |= {f"input_to_{gate}": [[3], [7]], f"recurrent_to_{gate}": np.zeros((2, 2))}
        operands |= {f"{gate}_norm": [0.5, 0.5], f"{gate}_bias": [1, 1]}
    (y,) = lstm(ops.LSTM, operands)
    assert_tight(y, [sigmoid(z) * math.tanh(sigmoid(z) * math.tanh(z)) for z in (0.5, 1.5)])


def test_the_backward_pass_reads_an_auxiliary_input_that_has_no_weights():
    both = {side + name: value for side in ("fw_", "bw_") for name, value in CELL.items()}
    x, aux = np.array([[[1], [2]]]), np.array([[[3], [-1]]])
    (merged,) = lstm(
        ops.BIDIRECTIONAL_LSTM, {"input": x, "aux_input": aux, **both}, time_major=0, merge_outputs=1
    )
    forward, backward = (
        lstm(ops.LSTM, {"input": v, **CELL}, time_major=0)[0].pick() for v in (x, aux[:, ::-1])
    )
    assert_tight(merged, np.concatenate([forward, backward[:, ::-1]], 2))


def test_sizes_must_agree():
    with pytest.raises(InvalidOperands, match="input_to_input must have the axes cells, input_size"):
        lstm(ops.LSTM, {"input": [[[1, 2]]], **CELL})
