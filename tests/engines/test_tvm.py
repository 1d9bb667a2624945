import numpy as np
import pytest
from ml_dtypes import bfloat16

from onnxfuzz.engines.engine import Engine
from onnxfuzz.oracle.judge import examine
from support.examples import div
from support.single_nodes import node, ones

EXAMINED = ("0.27.0.post1",)
"""The releases known to have each limit and bug below. A later one may have lost any."""


@pytest.fixture(scope="module")
def engine():
    with Engine("tvm") as started:
        yield started


LIMITS = {
    "two symbols to broadcast": node("Mean", a=ones(2), b=ones(1), symbolic={"a": (0,), "b": (0,)}),
    "a symbolic axis to squeeze": node(
        "Squeeze", x=ones(1, 2), axes=np.array([0]), constants=["axes"], symbolic={"x": (0,)}
    ),
    "fed axes": node("ReduceSum", x=ones(2, 2), axes=np.array([0])),
    "a dtype that a kernel lacks": node("LayerNormalization", x=np.ones(2), scale=np.ones(2)),
    "a dtype that a step of a conversion lacks": node("Cast", {"to": 6}, x=np.ones(1, bfloat16)),
    "a fed k": node("TopK", x=ones(2), k=np.array([1]), outputs=("y", "i")),
    "an unsorted TopK": node(
        "TopK", {"sorted": 0}, x=ones(2), k=np.array([1]), constants=["k"], outputs=("y", "i")
    ),
}
BUGS = {
    "a fed zero divisor": (div([1], [0], np.int32).case, "div-signal"),
    "a type error inside the importer": (node("Reshape", x=ones(1), shape=np.array([1])), "error"),
    "an operator left unlowered": (node("Add", a=ones(1), b=ones(2), symbolic={"a": (0,)}), "error"),
}


def test_a_sequence_that_it_returns_is_judged(engine):
    assert examine(engine, node("SequenceConstruct", a=ones(1), b=ones(2))).kind == "ok"


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_that_it_declares_is_no_finding(engine, name):
    kind = examine(engine, LIMITS[name]).kind
    assert kind == "unsupported" or (kind == "ok" and engine.version not in EXAMINED)


@pytest.mark.parametrize("name", BUGS)
def test_an_internal_failure_is_no_limit(engine, name):
    case, kind = BUGS[name]
    assert examine(engine, case).kind == kind or engine.version not in EXAMINED


def test_a_symbolic_batch_runs(engine):
    assert examine(engine, node("Add", a=ones(3, 2), b=ones(2), symbolic={"a": (0,)})).kind == "ok"


def test_a_shape_is_read_as_int64(engine):
    assert examine(engine, node("Shape", x=ones(3, 2))).kind == "ok"


def test_a_constant_zero_divisor_is_rejected_at_import(engine):
    verdict = examine(engine, div([1], [0], np.int32, constants=["b"]).case)
    assert (verdict.kind, verdict.outcome.phase) == ("rejected", "import")
