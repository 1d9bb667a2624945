import numpy as np
import pytest

from onnxfuzz.case.codec import model_bytes
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.lacking import is_lacked
from onnxfuzz.oracle.judge import examine
from support.examples import div, lstm, lstm_tensors
from support.single_nodes import node, ones

EXAMINED = ("0.23.9",)
"""The releases known to have each limit and bug below. A later one may have lost any."""


@pytest.fixture(scope="module")
def engine():
    with Engine("tract") as started:
        yield started


SYMBOLIC = {
    "a symbol that must be one size": node("Conv", x=ones(1, 1, 2), w=ones(1, 1, 1), symbolic={"x": (1,)}),
    "a volume that must be one size": node(
        "Reshape", x=ones(2, 2), shape=np.array([4]), constants=["shape"], symbolic={"x": (0,)}
    ),
    "a size needed as a number": node(
        "DepthToSpace", {"blocksize": 2}, x=ones(1, 4, 1, 1), symbolic={"x": (1,)}
    ),
    "a symbol to scale by a fraction": node(
        "Resize",
        x=ones(2),
        roi=ones(0),
        scales=np.float32([1.5]),
        constants=["roi", "scales"],
        symbolic={"x": (0,)},
    ),
    "a kernel whose shape must be known": node(
        "ConvInteger", x=np.ones((1, 1, 1), np.int8), w=np.ones((1, 1, 1), np.int8), symbolic={"w": (0,)}
    ),
    "classes whose number must be known": node("Multinomial", x=ones(1, 1), symbolic={"x": (1,)}),
    "an output left as a formula": node("Shape", x=ones(2), symbolic={"x": (0,)}),
}
MEL = {
    "bins": np.int64(1),
    "length": np.int64(8),
    "rate": np.int64(8000),
    "low": np.float32(0),
    "high": np.float32(4000),
}
LIMITS = {
    "a float16 scale": node("DequantizeLinear", x=np.ones(1, np.int8), scale=np.float16(1), opset=19),
    "operands that must be constants": node("MelWeightMatrix", **MEL),
    "a fed axis": node(
        "DFT", x=ones(1, 2, 1), length=np.int64(2), axis=np.int64(1), constants=["length"], opset=20
    ),
    "sequence lengths": lstm({**lstm_tensors(), "sequence_lens": np.array([1, 2], np.int32)}).case,
}
BUGS = {
    "a panic on a zero divisor": (div([1], [0], np.int32).case, "div-signal"),
    "a panic on a dtype": (node("MatMul", a=np.ones((1, 1), np.int64), b=np.ones((1, 1), np.int64)), "crash"),
    "a failed condition": (node("MatMul", a=ones(1), b=ones(1)), "error"),
    "a failed check of its own rewrite": (
        node("LayerNormalization", x=ones(1, 2), scale=ones(2), symbolic={"x": (0, 1)}),
        "error",
    ),
}


@pytest.mark.parametrize("name", SYMBOLIC)
def test_it_is_given_the_shapes_where_it_needs_them(engine, name):
    case = SYMBOLIC[name]
    assert examine(engine, case).kind == "ok"
    feeds = {port.name: feed for port, feed in zip(case.graph.inputs, case.feeds, strict=True)}
    names = {"model": model_bytes(case.graph), "feeds": feeds}
    exec("\n".join(engine.adapter.reproducer(case)), names)
    np.testing.assert_array_equal(names["outputs"][0], engine.run(case).outputs[0], strict=True)


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_that_it_declares_is_no_finding(engine, name):
    kind = examine(engine, LIMITS[name]).kind
    assert kind == "unsupported" or (kind == "ok" and engine.version not in EXAMINED)


@pytest.mark.parametrize("name", BUGS)
def test_an_internal_failure_is_no_limit(engine, name):
    case, kind = BUGS[name]
    assert examine(engine, case).kind == kind or engine.version not in EXAMINED


def test_asking_for_constants_is_no_limit_where_all_are_constants(engine):
    case = node("MelWeightMatrix", constants=list(MEL), **MEL)
    assert not is_lacked(engine.profile, "Expect all inputs to be constants", case)


def test_a_symbolic_batch_runs(engine):
    assert examine(engine, node("Add", a=ones(3, 2), b=ones(2), symbolic={"a": (0,)})).kind == "ok"


def test_a_shape_is_read_as_int64(engine):
    assert examine(engine, node("Shape", x=ones(3, 2))).kind == "ok"
