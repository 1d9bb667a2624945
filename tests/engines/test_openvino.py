import numpy as np
import pytest

from making import div, lstm, lstm_tensors
from onnxfuzz.engines.engine import Engine
from onnxfuzz.oracle.judge import examine
from onnxfuzz.triage.investigate import investigate


@pytest.fixture(scope="module")
def engine():
    with Engine("openvino") as started:
        yield started


def test_float64_is_unsupported_and_not_a_wrong_value(engine):
    assert examine(engine, div([1], [1.3], np.float64).case).kind == "unsupported"
    assert examine(engine, div([1], [1.3], np.float32).case).kind == "ok"


def test_an_activation_that_it_lacks_is_unsupported(engine):
    assert (
        examine(engine, lstm(lstm_tensors(), activations=("Sigmoid", "Elu", "Tanh")).case).kind
        == "unsupported"
    )


def test_a_wrong_integer_quotient_is_named_as_one(engine):
    if engine.version != "2026.5.1":
        pytest.skip("the bug was seen in 2026.5.1")
    (evidence,) = investigate(engine, div([777_777_777], [11], np.int32).case, seconds=600)
    assert evidence.finding.kind == "mismatch"
    assert "int32" in evidence.finding.dtypes and "float32" not in evidence.finding.dtypes
