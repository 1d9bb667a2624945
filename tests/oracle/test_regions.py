"""Deep models, judged from the engine's own intermediates. Errors are planted in what the engine is given."""

from dataclasses import replace

import numpy as np
import onnx.parser
import pytest
from onnx.numpy_helper import from_array

from onnxfuzz.case import codec
from onnxfuzz.case.model import Case, Node, Options
from onnxfuzz.case.protos import to_graph
from onnxfuzz.engines.batch import Batch
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Refused, Returned
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.feeds import alone
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle import regions
from onnxfuzz.oracle.judge import assess, examine, judge_batch
from onnxfuzz.oracle.outcomes import judge
from onnxfuzz.oracle.precedents import Precedents
from onnxfuzz.oracle.verdict import Verdict
from support.examples import example, lstm, lstm_tensors

RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def running():
    with Engine("onnxruntime") as engine:
        yield engine


@pytest.fixture
def engine(running):
    running.refresh()
    return running


def normal(*shape, scale=1.0):
    return (scale * RNG.standard_normal(shape)).astype(np.float32)


def parsed(text, feeds, more="", **constants):
    opsets = '["" : 17, "com.microsoft" : 1, "local" : 1]'
    model = onnx.parser.parse_model(f"<ir_version: 8, opset_import: {opsets}> g {text} {more}")
    model.graph.initializer.extend(from_array(value, name) for name, value in constants.items())
    return Case(to_graph(model, {value.name for value in model.graph.input}), tuple(feeds))


def layers(count=8, activation="Tanh"):
    body = " ".join(
        f'["mm{i}"] m{i} = MatMul(x{i}, w{i}) a{i} = Add(m{i}, b{i}) x{i + 1} = {activation}(a{i})'
        for i in range(count)
    )
    weights = {f"w{i}": normal(128, 128, scale=0.15) for i in range(count)}
    biases = {f"b{i}": normal(128, scale=0.1) for i in range(count)}
    return parsed(
        f"(float[2,128] x0) => (float[2,128] x{count}) {{ {body} }}", [normal(2, 128)], **weights, **biases
    )


def plant(monkeypatch, engine, wrong, factor=1.01):
    """The engine multiplies the first result of each node for which `wrong(node, graph)` holds."""

    def skewed(graph, whole):
        nodes = []
        for node in graph.nodes:
            node = node._replace(
                attrs={**node.attrs, **{k: skewed(g, whole) for k, g in node.graphs.items()}}
            )
            if wrong(node, whole):
                name = node.outputs[0]
                nodes.append(node._replace(outputs=(f"{name}'", *node.outputs[1:])))
                node = Node("Mul", (f"{name}'", "skew"), (name,), {})
            nodes.append(node)
        return replace(graph, nodes=tuple(nodes), serialised=None)

    def lower(graph):
        constants = {**graph.constants, "skew": np.array(factor, np.float32)}
        return codec.model_bytes(replace(skewed(graph, graph), constants=constants))

    monkeypatch.setattr(engine.adapter, "for_worker", lower)


def test_a_deep_model_is_ok_although_flowing_bounds_would_accept_zeros(engine):
    case = layers()
    assert judge(case, evaluate(case), Returned([np.zeros((2, 128), np.float32)])).kind == "unchecked"
    for verdict in (examine(engine, case), assess(engine, case, evaluate(case), engine.run(case))):
        assert (verdict.kind, verdict.node) == ("ok", None) and verdict.judged > 0.99


@pytest.mark.parametrize(
    ("result", "op", "index"), [("m5", "MatMul", 15), ("a0", "Add", 1), ("x8", "Tanh", 23)]
)
def test_an_error_of_1_percent_names_its_node(engine, monkeypatch, result, op, index):
    plant(monkeypatch, engine, lambda node, _: node.outputs[0] == result)
    verdict = examine(engine, layers())
    assert (verdict.kind, verdict.node.op, verdict.node.index) == ("mismatch", op, index)
    assert [node.op for node in verdict.region.graph.nodes] == [op]
    assert examine(engine, verdict.region).kind == "mismatch"
    assert verdict.node.name == ("mm5" if op == "MatMul" else "")


def test_fusions_stay_on(engine, monkeypatch):
    def fused(node, graph):
        return node.outputs[0] == "m3" and "m3" not in [port.name for port in graph.outputs]

    case = layers(activation="Relu")
    survivors = engine.surviving(case)
    assert "m3" not in survivors
    monkeypatch.setattr(engine, "surviving", lambda _: survivors)
    plant(monkeypatch, engine, fused)
    verdict = examine(engine, case)
    assert verdict.kind == "mismatch" and "fused as MatMul+Add+Relu" in verdict.detail
    assert len(verdict.region.graph.nodes) == 3


def test_the_plain_run_must_agree_with_the_exposed_one(engine, monkeypatch):
    plant(monkeypatch, engine, lambda node, graph: node.outputs[0] == "a2" and len(graph.outputs) == 1, 1.1)
    verdict = examine(engine, layers())
    assert verdict.kind == "mismatch" and "but not otherwise" in verdict.detail


@pytest.mark.parametrize(
    ("factor", "in_float32", "expected"), [(1, 1, "unchecked"), (1.5, 1, "mismatch"), (1.5, 1.5, "mismatch")]
)
def test_the_plain_run_may_keep_float16_intermediates_in_float32(
    engine, monkeypatch, factor, in_float32, expected
):
    text = """(float16[1] a, float16[2] b, float16[1] s) => (float16[2] y) {
        t = Add(a, b) n = LayerNormalization(t, s) y = Neg(n) }"""
    case = parsed(text, [np.float16([6348]), np.float16([1, 0.3]), np.float16([1])])
    run = engine.run

    def scaled(case):
        outcome = run(case)
        if case.feeds[0].dtype == np.float32:
            return Returned([outcome.outputs[0] * np.float32(in_float32), *outcome.outputs[1:]])
        plain = len(case.graph.nodes) == 3 and len(case.graph.outputs) == 1
        return Returned([outcome.outputs[0] * np.float16(factor)]) if plain else outcome

    monkeypatch.setattr(engine, "run", scaled)
    assert examine(engine, case).kind == expected


def test_a_variant_with_a_wrong_node_does_not_inherit_the_pass_of_its_original(engine, monkeypatch):
    case, precedents = layers(), Precedents()
    expected = evaluate(case)

    def verdict(case):
        outcome = engine.run(case)
        return precedents.verdict(expected.outputs, outcome, lambda: assess(engine, case, expected, outcome))

    assert verdict(case).kind == "ok"
    plant(monkeypatch, engine, lambda node, _: node.outputs[0] == "x2", 1.001)
    variant = case._replace(options=case.options._replace(optimise=False))
    assert (verdict(variant).kind, verdict(variant).node.index) == ("mismatch", 5)


@pytest.mark.parametrize(("outputs", "judgings"), [(("Y", "Y_h"), 1), (("", "Y_h"), 2)])
def test_an_unchecked_layer_is_judged_again_only_if_y_is_hidden(engine, monkeypatch, outputs, judgings):
    tensors = {name: np.ones((1, 4 if name != "X" else 1, 1), np.float32) for name in "XWR"}
    editor = Editor(14, Options())
    editor.nodes, editor.tensors = [Node("LSTM", tuple(tensors), outputs, {"hidden_size": 1})], tensors
    editor.outputs = list(filter(None, outputs))
    feeds, precedents, calls = alone(*editor.seal()), Precedents(), []
    batch = engine.run_batch(feeds.case.graph, Options(), 1, feeds.stacks)
    monkeypatch.setattr("onnxfuzz.oracle.judge.assess", lambda *_: calls.append(0) or Verdict("unchecked"))
    for _ in range(2):
        judge_batch(engine, feeds, batch, precedents)
    assert len(calls) == judgings

    wrong = Batch([y * np.float32(1.01) for y in batch.stacked], [], (0,))
    monkeypatch.undo()
    assert [verdict.kind for _, verdict in judge_batch(engine, feeds, wrong, precedents)] == ["mismatch"]


def test_windows_change_nothing_but_the_number_of_runs(engine, monkeypatch):
    shown, run = [], engine.run
    monkeypatch.setattr(regions, "_window_bytes", lambda case: 4096)
    monkeypatch.setattr(engine, "run", lambda case: shown.append(len(case.graph.outputs)) or run(case))
    assert examine(engine, layers()).kind == "ok"
    assert len(shown) > 2 and max(shown) <= 5
    plant(monkeypatch, engine, lambda node, _: node.outputs[0] == "x7")
    assert examine(engine, layers()).node.index == 20


def test_an_operator_without_a_kernel_costs_its_region_alone(engine, monkeypatch):
    chain = " ".join(f"x{i + 1} = Tanh(x{i})" for i in range(1, 20))
    text = f"(float[3,3] x0) => (float[3,3] x20) {{ x1 = com.microsoft.Inverse(x0) {chain} }}"
    case = parsed(text, [normal(3, 3)])
    monkeypatch.delitem(evaluate.__globals__["OPS"], "com.microsoft.Inverse", raising=False)
    verdict = examine(engine, case)
    assert (verdict.kind, verdict.judged) == ("ok", pytest.approx(0.95))
    assert "node 0 (Inverse)" in verdict.detail and "no kernel" in verdict.detail
    plant(monkeypatch, engine, lambda node, _: node.outputs[0] == "x9")
    assert examine(engine, case).node.index == 8


@pytest.mark.parametrize("condition", [True, False])
def test_the_branch_that_ran_is_judged_inside(engine, monkeypatch, condition):
    text = """(bool c, float[4] x) => (float[4] y) {
        n = Neg(x)
        y = If(c) <then_branch = a () => (float[4] t) { ["inner"] e = Exp(n) t = local.Twice(e) },
                   else_branch = b () => (float[4] u) { u = Abs(n) }> }"""
    function = '<domain: "local", opset_import: ["" : 17]> Twice (p) => (q) { q = Add(p, p) }'
    case = parsed(text, [np.array(condition), normal(4)], function)
    assert examine(engine, case).kind == "ok"
    plant(monkeypatch, engine, lambda node, _: node.op == "Exp")
    verdict = examine(engine, case)
    assert verdict.kind == ("mismatch" if condition else "ok")
    assert not condition or (verdict.node.name, verdict.node.op, verdict.node.index) == ("inner", "Exp", 1)


@pytest.mark.parametrize(("direction", "layout_step"), [("forward", 900), ("reverse", 100)])
def test_an_error_of_1e_3_late_in_a_long_lstm_is_caught(engine, direction, layout_step):
    tensors = {
        "X": normal(1000, 1, 16),
        "W": normal(1, 512, 16, scale=0.1),
        "R": normal(1, 512, 128, scale=0.1),
    }
    case, expected = lstm(tensors, direction=direction)
    outcome = engine.run(case)
    verdict = assess(engine, case, expected, outcome)
    assert verdict.kind == "ok" and verdict.judged > 0.99
    Y = outcome.outputs[0].copy()
    Y[layout_step, 0, 0, 7] += 1e-3
    verdict = assess(engine, case, expected, Returned([Y, *outcome.outputs[1:]]))
    assert verdict.kind == "mismatch" and f"the first wrong step is {layout_step}:" in verdict.detail


@pytest.mark.parametrize(("op", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
def test_a_recurrent_node_that_gives_only_its_last_state_is_judged_by_its_steps(engine, op, gates):
    tensors = {"X": normal(80, 3, 8), "W": normal(2, gates * 64, 8, scale=0.2)}
    tensors |= {"R": normal(2, gates * 64, 64, scale=0.1), "n": np.int32([80, 41, 1])}
    node = (op, ("X", "W", "R", "", "n"), ("", "h"), {"hidden_size": 64, "direction": "bidirectional"})
    case, expected = example([node], tensors)
    outcome = engine.run(case)
    assert judge(case, expected, outcome).kind == "unchecked"
    assert assess(engine, case, expected, outcome).kind == "ok"
    assert (
        assess(engine, case, expected, Returned([outcome.outputs[0] * np.float32(1.02)])).kind == "mismatch"
    )


def test_float16_steps_may_be_kept_wider_than_they_are_shown(engine):
    tensors = lstm_tensors(steps=60, hidden=16, dtype=np.float16)
    assert not examine(engine, lstm(tensors).case).is_finding


def test_a_models_distinct_regions_become_small_cases(engine):
    parts = list(regions.distinct_regions(engine, layers(activation="Relu")))
    assert [[node.op for node in part.graph.nodes] for part in parts] == [["MatMul", "Add", "Relu"]]
    assert examine(engine, parts[0]).kind == "ok"


def test_given_outputs_count_on_a_deep_model(engine):
    case = layers()
    (right,) = engine.run(case).outputs
    assert examine(engine, case, [right * np.float32(1 + 1e-5)]).kind == "ok"
    verdict = examine(engine, case, [right * np.float32(1.02)])
    assert verdict.kind == "mismatch" and "the given output is the odd one out" in verdict.detail


def test_a_loose_fused_region_is_split_into_its_nodes(engine, monkeypatch):
    case = layers()
    monkeypatch.setattr(engine, "surviving", lambda _: set())
    verdict = examine(engine, case)
    assert verdict.kind == "ok" and verdict.judged > 0.99
    plant(monkeypatch, engine, lambda node, _: node.outputs[0] == "x7")
    assert examine(engine, case).node.index == 20


def test_a_loose_fused_kernel_must_give_what_its_nodes_give(engine, monkeypatch):
    case = layers()
    monkeypatch.setattr(engine, "surviving", lambda _: set())
    plant(monkeypatch, engine, lambda node, graph: node.outputs[0] == "a7" and len(graph.outputs) == 1, 1.1)
    verdict = examine(engine, case)
    assert verdict.kind == "mismatch" and "fused as MatMul+Add+Tanh" in verdict.detail


@pytest.mark.parametrize(
    ("result", "kind", "trade"), [(-56377, "ok", ""), (-32746, "mismatch", "lossy-saturated-pairs")]
)
def test_a_trade_is_recognised_by_conversions_several_regions_back(engine, monkeypatch, result, kind, trade):
    text = """(uint8[1,4] a) => (float[1,1] y) {
        x = DequantizeLinear(a, s) v = DequantizeLinear(b, s)
        t = Transpose(v) u = Transpose(t) w = Transpose(u) y = MatMul(x, w) }"""
    case = parsed(text, [np.uint8([[250, 240, 3, 1]])], b=np.int8([[-120, -110, 5, 7]]), s=np.float32(1))
    case, run = case._replace(options=case.options._replace(lossy=True, optimise=False)), engine.run

    def saturating(case):
        outcome = run(case)
        names = [port.name for port in case.graph.outputs]
        if "DequantizeLinear" not in case.graph.ops:
            return outcome
        saturated = np.float32([[result]])
        return Returned([saturated if n == "y" else x for n, x in zip(names, outcome.outputs, strict=True)])

    monkeypatch.setattr(engine, "run", saturating)
    verdict = regions.by_regions(engine, case, saturating(case), {})
    assert (verdict.kind, verdict.trade) == (kind, trade)


@pytest.mark.parametrize(("threshold", "kind"), [(0.25, "rejected"), (0.125, "error")])
def test_an_error_is_right_if_a_reading_makes_the_model_invalid(threshold, kind):
    """A box whose score equals the threshold may be left out, and then the Reshape has too few elements."""
    nodes = [("NonMaxSuppression", ("b", "s", "n", "", "t"), ("i",)), ("Reshape", ("i", "to"), ("y",))]
    tensors = {"b": np.float32([[[0, 0, 1, 1]]]), "s": np.float32([[[0.25]]]), "t": np.float32([threshold])}
    case, expected = example(nodes, tensors | {"n": np.int64([1]), "to": np.int64([3])})
    assert (
        judge(case, expected, Refused(phase="run", message="no such shape", unsupported=False)).kind == kind
    )


def test_a_fusion_may_overflow_in_the_product_of_its_constants(engine):
    text = "(float[1,1,1] x) => (float[1,1,1] y) { c = Conv(x, w) y = Mul(c, k) }"
    case = parsed(text, [np.float32([[[-0.5]]])], w=np.float32([[[3e38]]]), k=np.float32([[-1.2]]))
    assert not examine(engine, case).is_finding
