"""What the judge lets pass in a region covers only what it explains."""

import numpy as np
import onnx.parser
import pytest

from onnxfuzz.case.model import Case
from onnxfuzz.case.protos import to_graph
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.oracle.regions import by_regions


@pytest.fixture(scope="module")
def engine():
    with Engine("onnxruntime") as running:
        yield running


def verdict_with(monkeypatch, engine, text, feeds, spoil):
    """The engine returns `spoil(y, graph)` for the tensor named y."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> g {text}')
    case = Case(to_graph(model, {value.name for value in model.graph.input}), tuple(feeds))
    run = engine.run

    def spoiled(case):
        pairs = zip(case.graph.outputs, run(case).outputs, strict=True)
        return Returned([spoil(x, case.graph) if port.name == "y" else x.copy() for port, x in pairs])

    monkeypatch.setattr(engine, "run", spoiled)
    return by_regions(engine, case, spoiled(case), {})


@pytest.mark.parametrize("also_alone", [False, True])
def test_a_wider_operand_does_not_excuse_a_node_that_is_wrong_on_its_own(monkeypatch, engine, also_alone):
    text = "(float[1] a) => (float[1] y) { e = Exp(a) y = Floor(e) }"

    def spoil(y, graph):
        return y - 1 if also_alone or len(graph.nodes) > 1 else y

    feeds = [np.float32([-1e-9])]  # Exp gives 1 in float32, and a little less in a wider type.
    assert verdict_with(monkeypatch, engine, text, feeds, spoil).is_finding == also_alone


@pytest.mark.parametrize("other", ["Floor(e)", "RandomNormalLike(e)", "Log(n)"])
def test_a_step_before_one_output_does_not_excuse_another(monkeypatch, engine, other):
    text = f"(float[4] x) => (float[4] y, float[4] z) {{ e = Exp(x) n = Neg(e) y = Sin(n) z = {other} }}"

    def spoil(y, graph):
        return y * np.float32(1.1) if len(graph.outputs) == 2 and len(graph.nodes) == 4 else y

    verdict = verdict_with(monkeypatch, engine, text, [np.float32([0.1, 0.2, 0.3, 0.4])], spoil)
    assert verdict.kind == "mismatch"
    assert "but not otherwise" in verdict.detail


@pytest.mark.parametrize(
    ("x", "also_alone", "found"),
    [([1e28], False, False), ([1e28], True, True), ([5], False, True), ([1e28, 5], False, True)],
)
def test_what_is_computed_from_an_undefined_element_need_not_follow_from_the_value_shown(
    monkeypatch, engine, x, also_alone, found
):
    text = f"(float[{len(x)}] x) => (float[{len(x)}] y) {{ t = Cast<to=5>(x) y = Cast<to=1>(t) }}"

    def spoil(y, graph):
        return np.full_like(y, -(2**31)) if also_alone or len(graph.nodes) > 1 else y

    assert verdict_with(monkeypatch, engine, text, [np.float32(x)], spoil).is_finding == found


@pytest.mark.parametrize(("result", "found"), [(-1e-5, False), (-1e6, True), (1e6, True)])
def test_a_fused_node_may_use_any_value_in_the_loose_bounds_of_its_operand(
    monkeypatch, engine, result, found
):
    text = "(float[1] x) => (float[1] y) { s = Sigmoid(x) y = Mul(s, x) }"

    def spoil(y, graph):
        return np.full_like(y, result) if len(graph.nodes) > 1 else y

    monkeypatch.setattr(engine, "surviving", lambda _: {"x", "s", "y"})
    assert verdict_with(monkeypatch, engine, text, [np.float32([-(2**31)])], spoil).is_finding == found


@pytest.mark.parametrize(
    ("x", "also_alone", "found"),
    [([-18, -16], False, False), ([-18, -16], True, True), ([-8, -1], False, True)],
)
def test_fused_nodes_may_read_a_float16_result_before_it_underflows(
    monkeypatch, engine, x, also_alone, found
):
    text = "(float16[2] x) => (float16[2] e, float16[2] y) { e = Exp(x) s = ReduceSum(e) y = Div(e, s) }"

    def spoil(y, graph):
        fused = "s" not in [port.name for port in graph.outputs]
        return np.float16([0.1192, 0.881]) if fused and (also_alone or len(graph.nodes) == 3) else y

    monkeypatch.setattr(engine, "surviving", lambda _: {"x", "e", "y"})
    assert verdict_with(monkeypatch, engine, text, [np.float16(x)], spoil).is_finding == found
