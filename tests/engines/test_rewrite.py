"""`rewrite:MODULE:FUNCTION`, on the tools of model_rewriters.py and on ONNX's version converter."""

import subprocess
import sys

import numpy as np
import pytest

from onnxfuzz.case.codec import model_bytes
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import BadInput, HarnessError
from onnxfuzz.oracle.judge import examine
from support.examples import div, example
from support.paths import SUPPORT

FLOATS = div(np.arange(1, 41), np.arange(3, 43), np.float32).case
INTEGERS = div([7, -7], [2, 2], np.int32).case


@pytest.fixture(autouse=True)
def beside_the_tools(monkeypatch):
    monkeypatch.chdir(SUPPORT)


def verdicts(function, *cases):
    with Engine(f"rewrite:{function}") as engine:
        return [examine(engine, case) for case in cases]


def test_results_need_only_be_consistent_and_must_be_valid():
    floats, integers = verdicts("model_rewriters:by_reciprocal", FLOATS, INTEGERS)
    assert (floats.kind, integers.kind) == ("ok", "error")
    assert "Reciprocal" in integers.detail


def test_a_wrong_rewrite_is_a_mismatch_and_its_reproducer_shows_it():
    with Engine("rewrite:model_rewriters:rename('Div', new='Mod')") as engine:
        assert examine(engine, INTEGERS).kind == "mismatch"
        assert examine(engine, div([3], [2], np.int32).case).kind == "ok"
        imports, lines = engine.adapter.reproducer(INTEGERS)
    script = ["import sys; sys.modules['onnxfuzz'] = None", "import numpy as np", imports]
    script += [
        f"model = {model_bytes(INTEGERS.graph)!r}",
        "feeds = {'a': np.int32([7, -7]), 'b': np.int32([2, 2])}",
    ]
    script += [lines, "assert outputs[0].tolist() == [1, 1]"]
    subprocess.run([sys.executable, "-B", "-I", "-c", "\n".join(script)], check=True)


@pytest.mark.parametrize(
    ("function", "kind"), [("drop_nodes", "error"), ("fail", "error"), ("to_own_operator", "unchecked")]
)
def test_a_result_that_cannot_be_evaluated(function, kind):
    assert verdicts(f"model_rewriters:{function}", FLOATS)[0].kind == kind


def test_loose_bounds_through_many_steps_are_no_alarm():
    nodes = [("MatMul", (f"x{step}", "w"), (f"x{step + 1}",)) for step in range(12)]
    x, w = np.random.default_rng(0).standard_normal((2, 8, 8)).astype(np.float16)
    assert not verdicts("model_rewriters:rename", example(nodes, {"x0": x, "w": w / 3}).case)[0].is_finding


def test_the_version_converter_takes_its_opset_and_may_lack_an_adapter():
    softmax = example([("Softmax", ("x",), ("y",))], {"x": np.float32([[1, 2]])}, opset=13).case
    gelu = example([("Gelu", ("x",), ("y",))], {"x": np.float32([1])}, opset=20).case
    found = verdicts("onnx.version_converter:convert_version(18)", softmax, gelu)
    assert [verdict.kind for verdict in found] == ["ok", "unsupported"]


@pytest.mark.parametrize(
    "argument",
    [
        "model_rewriters",
        "model_rewriters:f(x)",
        "model_rewriters:1+",
        "model_rewriters.py:fail",
        "model_rewriters:f()()",
        "a b:c",
    ],
)
def test_a_name_that_is_no_function_is_refused_with_an_example(argument):
    with pytest.raises(BadInput, match="rewrite:"):
        Engine(f"rewrite:{argument}")


def test_a_missing_function_is_named():
    with pytest.raises(HarnessError, match="no_such"):
        verdicts("model_rewriters:no_such", FLOATS)


def layers(count):
    """Bounds that flow through so many layers accept any result. Layer `i` is the nodes from `3 * i` on."""
    rng, nodes, weights = np.random.default_rng(0), [], {}
    for i in range(count):
        nodes += [("MatMul", (f"x{i}", f"w{i}"), (f"p{i}",)), ("Add", (f"p{i}", f"b{i}"), (f"s{i}",))]
        nodes += [("Relu", (f"s{i}",), (f"x{i + 1}",))]
        weights[f"w{i}"] = rng.standard_normal((64, 64), np.float32) / 6
        weights[f"b{i}"] = rng.standard_normal(64, np.float32) / 6
    return example(nodes, {"x0": rng.standard_normal((2, 64), np.float32), **weights}, constants=weights).case


SHORT, LONG = layers(12), layers(24)


@pytest.mark.parametrize("function", ["rename", "to_gemm", "scale(w3=3, b3=3, w4=0.3333333333333333)"])
def test_a_deep_model_is_judged_across_fusions_new_names_and_a_moved_scale(function):
    assert [
        (one.kind, one.judged > 0.95) for one in verdicts(f"model_rewriters:{function}", SHORT, LONG)
    ] == [("ok", True)] * 2


@pytest.mark.parametrize(
    ("function", "index"),
    [
        ("scale(w11=0)", 33),
        ("scale(w2=1.001)", 6),
        ("scale(w1=2, b1=2, w2=0.5, w7=1.01)", 21),
        ("to_gemm(wrong=5)", 16),
        ("rename('Relu', 'Abs')", 2),
    ],
)
def test_the_first_node_that_a_tool_changed_wrongly_is_named(function, index):
    found = verdicts(f"model_rewriters:{function}", SHORT, LONG)
    assert [(one.kind, one.node and one.node.index) for one in found] == [("mismatch", index)] * 2


def test_a_node_with_an_unknown_operator_is_left_unjudged():
    (verdict,) = verdicts("model_rewriters:to_own_operator", LONG)
    assert 0.9 < verdict.judged < 1
    assert "MatMul" in verdict.detail
