"""Which NaN and infinity do harm, who made them, and that the survey goes on past a wrong node."""

import numpy as np
import onnx.parser
import pytest
from onnx.numpy_helper import from_array

from onnxfuzz.case import codec
from onnxfuzz.case.model import Case
from onnxfuzz.case.protos import to_graph
from onnxfuzz.engines.engine import Engine
from onnxfuzz.oracle.exposing import Exposer, NotExposed
from onnxfuzz.oracle.judge import examine
from onnxfuzz.oracle.survey import moved, survey

X = np.float32([[1, 2, 3, 4], [-4, 3, 2, 1]])
MASK = np.float32([0, 0, 0, 2])
CONSTANTS = {
    "mask": MASK,
    "masked": np.float32([0, 0, 0, -np.inf]),
    "huge": np.float32(3e38),
    "low": np.float32(-3e38),
    "big": np.float32(1e30),
    "one": np.float32(1),
    "w": np.full((4, 4), 1e38, np.float32),
    "broken": np.full((4, 4), np.inf, np.float32),
}


@pytest.fixture(scope="module")
def engine():
    with Engine("onnxruntime") as running:
        yield running


def model(body, x=X, result="float"):
    text = f'<ir_version: 8, opset_import: ["" : 17]> g (float[2,4] x) => ({result}[a,b] y) {{ {body} }}'
    proto = onnx.parser.parse_model(text)
    read = {name for node in proto.graph.node for name in node.input}
    proto.graph.initializer.extend(
        from_array(np.asarray(CONSTANTS[n]), n) for n in sorted(read & CONSTANTS.keys())
    )
    return Case(to_graph(proto, {"x"}), (x,))


@pytest.mark.parametrize(
    ("body", "maker"),
    [
        ("s = Add(x, masked) y = Softmax(s)", None),
        ("y = Add(x, masked)", None),
        ("m = Mul(mask, low) s = Add(x, m) y = Softmax(s)", "Mul"),
        ("m = Mul(x, big) e = Exp(m) d = Add(e, one) y = Div(one, d)", "Exp"),
    ],
)
def test_an_infinity_that_the_model_means_or_absorbs_does_no_harm(engine, body, maker):
    found = survey(engine, model(body))
    assert (found.verdict.kind, found.spoiled) == ("ok", "")
    assert (found.not_finite and found.not_finite.node.op) == maker


@pytest.mark.parametrize(
    ("body", "index", "words"),
    [
        ("a = Neg(x) y = Mul(a, huge)", 1, "makes infinity, which reaches the output 'y'"),
        ("m = Mul(mask, low) s = Add(x, m) p = Softmax(s) d = Sub(p, one) y = Log(d)", 4, "makes NaN"),
        ("m = Mul(x, big) s = Mul(m, m) r = Sqrt(s) y = Div(m, r)", 1, "(Div) turns into a meaningless"),
        ("a = Abs(x) y = MatMul(a, broken)", 1, "'broken' is inf"),
    ],
)
def test_the_first_node_that_does_harm_is_named(engine, body, index, words):
    found = survey(engine, model(body))
    assert (found.verdict.kind, found.not_finite.node.index) == ("unchecked", index)
    assert words in found.verdict.detail


def test_nan_that_becomes_a_class_does_harm(engine):
    found = survey(engine, model("l = Log(x) y = ArgMax<axis=1>(l)", result="int64"))
    assert found.not_finite.node.op == "Log" and "ArgMax" in found.spoiled


def test_the_maker_is_found_inside_a_fused_region(engine):
    case = model("m = MatMul(x, w) a = Add(m, mask) y = Relu(a)", np.abs(X))
    assert "m" not in Exposer(engine, case, {}).showable(fused=True)
    found = survey(engine, case)
    assert (found.not_finite.node.op, found.judged[1], found.judged[2]) == ("MatMul", 0, 0)
    assert "'x' runs from 1 to 4 and 'w' is 1e+38" in found.spoiled


def test_nan_that_the_user_feeds_or_expects_is_judged_as_any_value(engine):
    fed = survey(engine, model("y = Neg(x)", X * np.nan))
    assert (fed.verdict.kind, fed.not_finite) == ("ok", None)
    with np.errstate(invalid="ignore"):
        assert survey(engine, model("y = Sqrt(x)"), [np.sqrt(X)]).verdict.kind == "ok"


def test_nan_is_no_pass_on_an_engine_that_shows_nothing(engine, monkeypatch):
    monkeypatch.setattr("onnxfuzz.oracle.exposing.Exposer.__init__", _refuse)
    found = survey(engine, model("y = Sqrt(x)"))
    assert (found.verdict.kind, found.verdict.judged, found.not_finite) == ("unchecked", 0, None)


def _refuse(*_):
    raise NotExposed("the engine has no intermediate tensors")


def test_only_the_survey_goes_on_and_it_lists_no_node_that_was_only_fed_an_error(engine, monkeypatch):
    def wrong(graph):
        proto = onnx.load_from_string(codec.model_bytes(graph))
        for node in proto.graph.node:
            node.op_type = node.op_type.replace("Erf", "Tanh")
        return proto.SerializeToString()

    monkeypatch.setattr(engine.adapter, "for_worker", wrong)
    engine.refresh()
    case, steps = model("a = Erf(x) b = Sin(a) c = Erf(b) y = Exp(c)"), []
    examine(engine, case, progress=lambda done, _: steps.append(done))
    assert steps == []
    found = survey(engine, case, progress=lambda done, _: steps.append(done))
    assert (steps, [one.node.index for one in found.wrong]) == ([1, 2, 3, 4], [0, 2])
    assert 0.1 < moved(case, found.verdict)["y"].absolute < 0.3
