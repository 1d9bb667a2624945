"""Loops, judged trip by trip. The engine is handed a body in which one trip goes wrong."""

import numpy as np
import onnx.parser
import pytest
from onnx.numpy_helper import from_array

from onnxfuzz.case.model import Case, Node
from onnxfuzz.case.protos import to_graph
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.ops.nesting import edited, with_graphs
from onnxfuzz.oracle.judge import examine

RNG = np.random.default_rng(0)
X = RNG.standard_normal((2, 64)).astype(np.float32)
CONSTANTS = {
    "w": np.linalg.qr(RNG.standard_normal((64, 64)))[0].astype(np.float32),
    "rows": RNG.standard_normal((2, 12, 64)).astype(np.float32),
    "ticks": np.arange(12),
    "go": np.array(True),
    "three": np.array(3),
    "two": np.float32(2),
    "limit": np.float32(5000),
}
ROW = "float[2,64]"
STEP = '["late"] m = MatMul(v, w)'
"""The node that goes wrong when `i` has some value."""
DEEP = " ".join(f"h{k + 1} = MatMul(h{k}, w)" for k in range(8))


def loop(nodes, carried=ROW, cond="d = Identity(c)", start="x"):
    body = f"b (int64 i, bool c, {carried} v) => (bool d, {carried} u) {{ {cond} {nodes} }}"
    return f"Loop(n, go, {start}) <body = {body}>"


INNER = f"inner (int64 j, bool e, {ROW} p) => (bool f, {ROW} q) {{ f = Identity(e) q = MatMul(p, w) }}"
PLAIN = loop(f"{STEP} u = Neg(m)")
MODELS = {
    "plain": f"y = {PLAIN}",
    "deep": "y = " + loop(f"{STEP} h0 = Neg(m) {DEEP} u = Neg(h8)"),
    "nested": "y = " + loop(f"{STEP} u = Loop(three, go, m) <body = {INNER}>"),
    "in a branch": f"y = If(go) <then_branch = t () => ({ROW} a) {{ a = {PLAIN} }},"
    f" else_branch = e () => ({ROW} z) {{ z = Neg(x) }}>",
    "around a branch": "y = "
    + loop(
        f"{STEP} k = Less(i, three) u = If(k) <else_branch = e () => ({ROW} z) {{ z = Neg(m) }},"
        f" then_branch = t () => ({ROW} h8) {{ h0 = Neg(m) {DEEP} }}>"
    ),
    "in a function": "y = local.F(n, go, x, w)",
    "float condition": "y = "
    + loop(f"{STEP} u = Mul(m, two) s = ReduceMax<keepdims=0>(u) d = Less(s, limit)", cond=""),
    "growing": "y = " + loop(f"{STEP} u = Concat<axis=0>(m, x)", "float[?,64]"),
    "sequence": "s = SequenceConstruct(x) r = Loop(n, go, s) <body = b (int64 i, bool c,"
    f" seq({ROW}) l) => (bool d, seq({ROW}) u) {{ d = Identity(c)"
    f" k = Constant<value_int=-1>() v = SequenceAt(l, k) {STEP}"
    " u = SequenceInsert(l, m) }> y = ConcatFromSequence<axis=0>(r)",
    "scan": "last, all = Scan(x, rows, ticks) <num_scan_inputs=2, scan_input_axes=[1,0],"
    " scan_input_directions=[1,0], scan_output_axes=[2], scan_output_directions=[1],"
    f" body = b ({ROW} v, {ROW} r, int64 i) => ({ROW} u, {ROW} o) {{ {STEP} u = Add(m, r) o = Neg(u) }}>"
    " y = ReduceMax<axes=[2], keepdims=0>(all)",
}


@pytest.fixture(scope="module")
def engine():
    with Engine("onnxruntime") as running:
        yield running


def model(name, trips=12):
    text = '<ir_version: 8, opset_import: ["" : 17, "local" : 1]>'
    text += f" g ({ROW} x) => (float[?,64] y) {{ {MODELS[name]} }}"
    if "local" in MODELS[name]:
        text += f' <domain: "local", opset_import: ["" : 17]> F (n, go, x, w) => (y) {{ y = {PLAIN} }}'
    parsed = onnx.parser.parse_model(text)
    constants = {**CONSTANTS, "n": np.array(trips)}
    parsed.graph.initializer.extend(from_array(np.asarray(x), key) for key, x in constants.items())
    return Case(to_graph(parsed, {"x"}), (X,))


def spoil_trip(monkeypatch, engine, trip, factor=1.001):
    """Wherever the node "late" can see `i`, its result is too large when `i` is `trip`."""

    def spoiled(nodes, sees):
        for node in nodes:
            if node.name != "late" or not sees:
                yield with_graphs(node, inside)
                continue
            yield node._replace(outputs=("right",))
            yield Node("Constant", (), ("when",), {"value": np.array(trip)})
            yield Node("Constant", (), ("skew",), {"value": np.array(factor, np.float32)})
            yield Node("Equal", ("i", "when"), ("now",), {})
            yield Node("Mul", ("right", "skew"), ("wrong",), {})
            yield Node("Where", ("now", "wrong", "right"), node.outputs, {})

    def inside(graph):
        nodes = spoiled(graph.nodes, any(port.name == "i" for port in graph.inputs))
        functions = [f._replace(nodes=tuple(spoiled(f.nodes, False))) for f in graph.functions]
        return edited(graph, nodes=tuple(nodes), functions=tuple(functions))

    run = engine.run
    monkeypatch.setattr(
        engine, "run", lambda case, **more: run(case._replace(graph=inside(case.graph)), **more)
    )


@pytest.mark.parametrize("name", MODELS)
def test_a_right_loop_is_judged_in_full(engine, name):
    verdict = examine(engine, model(name))
    assert (verdict.kind, verdict.judged) == ("ok", pytest.approx(1, abs=0.01)), verdict.detail


@pytest.mark.parametrize("name", MODELS)
def test_a_small_error_in_one_late_trip_is_named(engine, monkeypatch, name):
    spoil_trip(monkeypatch, engine, 9)
    verdict = examine(engine, model(name))
    assert verdict.kind == "mismatch"
    assert "the first wrong trip is 9" in verdict.detail
    assert "MatMul" in verdict.detail


def test_an_error_near_the_end_of_a_thousand_trips_is_named(engine, monkeypatch):
    spoil_trip(monkeypatch, engine, 990)
    assert "the first wrong trip is 990" in examine(engine, model("plain", 1000)).detail


def test_a_loop_of_no_trips_must_give_its_initial_values(engine, monkeypatch):
    case = model("plain", 0)
    assert examine(engine, case).kind == "ok"
    monkeypatch.setattr(engine, "run", lambda case, **more: Returned([X * 2]))
    assert examine(engine, case).kind == "mismatch"


@pytest.mark.parametrize("made", [11, 13])
def test_a_wrong_number_of_trips_is_reported(engine, monkeypatch, made):
    run = engine.run

    def miscounting(case, **more):
        constants = {name: np.array(made) if name == "n" else x for name, x in case.graph.constants.items()}
        return run(case._replace(graph=edited(case.graph, constants=constants)), **more)

    monkeypatch.setattr(engine, "run", miscounting)
    verdict = examine(engine, model("plain"))
    assert verdict.kind == "mismatch"
    assert f"it made {made} trips" in verdict.detail


def test_a_loop_that_is_wrong_only_when_its_trips_are_not_shown_is_reported(engine, monkeypatch):
    run = engine.run

    def skewed(case, **more):
        outcome = run(case, **more)
        return Returned([outcome.outputs[0] * np.float32(1.05)]) if len(case.graph.outputs) == 1 else outcome

    monkeypatch.setattr(engine, "run", skewed)
    verdict = examine(engine, model("plain"))
    assert verdict.kind == "mismatch"
    assert "but not otherwise" in verdict.detail
