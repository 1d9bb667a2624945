import numpy as np
import pytest

from onnxfuzz.engines.engine import Engine
from onnxfuzz.oracle.judge import examine
from support.examples import example, lstm, lstm_tensors


@pytest.fixture(scope="module")
def engine():
    with Engine("reference") as started:
        yield started


@pytest.mark.parametrize("name", ["activation_alpha", "activation_beta"])
def test_its_rule_of_one_parameter_per_direction_is_no_error(engine, name):
    tensors = {operand: np.ones((1, 1, 1), np.float32) for operand in "XWR"}
    node = ("RNN", tuple("XWR"), ("Y",), {"hidden_size": 1, name: (0.5, 0.25)})
    assert examine(engine, example([node], tensors).case).kind in ("ok", "unsupported")


def test_omitted_peepholes_may_be_multiplied_as_zeros(engine):
    tensors = lstm_tensors()
    del tensors["P"]
    tensors["initial_c"][0, 0, 0] = -np.inf
    assert examine(engine, lstm(tensors).case).kind == "ok"


@pytest.mark.parametrize(
    ("attrs", "more"),
    [
        ({"clip": 0.25}, {}),
        ({"input_forget": 1}, {}),
        ({"activations": ("Sigmoid", "Tanh", "Sigmoid")}, {}),
        ({}, {"sequence_lens": np.array([3, 1], np.int32)}),
    ],
)
def test_what_its_lstm_ignores_is_a_mismatch(engine, attrs, more):
    if engine.version != "1.24.0":
        pytest.skip("the bugs were seen in 1.24.0")
    assert examine(engine, lstm(lstm_tensors()).case).kind == "ok"
    assert examine(engine, lstm(lstm_tensors() | more, **attrs).case).kind == "mismatch"
