import json
import math
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import onnxfuzz
from onnxfuzz.diffing.measure import gap
from onnxfuzz.oracle import pairing
from support.findings import cli
from support.model_copies import (
    FEEDS,
    fused,
    in_float16,
    network,
    node,
    quantised,
    renamed,
    with_inserted,
    with_node,
    with_weight,
)
from support.paths import SUPPORT

SKEWING = "backend:skewing_backend"
EDITS = {
    "right": lambda model: with_weight(model, "w3", lambda w: w * 1.1),
    "left": lambda model: with_weight(model, "w2", lambda w: -w),
    "bent": lambda model: with_node(model, "bent", "LeakyRelu", alpha=0.9),
    "sum": lambda model: with_node(model, "sum", "Sub"),
    "r1": lambda model: with_node(model, "r1", "Identity"),
    "inserted": lambda model: with_inserted(model, "right", "Abs"),
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SUPPORT / "skewing_backend.py", tmp_path)
    onnx.save(network(), "a.onnx")
    np.savez("inputs.npz", **FEEDS)


def command(second, *more):
    onnx.save(second, "b.onnx")
    return cli("diff", "a.onnx", "b.onnx", "inputs.npz", *more)


def text_model(body, inputs="float[4] x", outputs="float[4] y"):
    return onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> g ({inputs}) => ({outputs}) {{{body}}}'
    )


def test_a_model_against_itself_passes_with_every_tensor_matched():
    result = command(network(), "--json")
    document = json.loads(result.stdout)
    assert (result.exit_code, document["differs"], document["node"], document["blame"]) == (
        0,
        False,
        None,
        None,
    )
    assert [(x["name"], x["error"]) for x in document["tensors"]] == [
        (n.name, 0) for n in network().graph.node
    ]
    assert Path("reports/private/diff/index.html").exists()


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_named_in_a_fused_copy_whose_names_mislead(name):
    result = onnxfuzz.diff(network(), renamed(EDITS[name](fused(network()))), FEEDS)
    assert (result.differs, result.blame, result.node.name) == (True, "model", f"new {name}")
    assert [tensor.node.name for tensor in result.tensors if tensor.added > 1e-4] == [f"new {name}"]


def test_fused_nodes_are_matched_with_the_last_node_that_they_replace():
    for a, b, pairs in (
        (network(), fused(network()), {"c1": "n1", "dense": "biased"}),
        (fused(network()), network(), {"n1": "c1", "biased": "dense"}),
    ):
        result = onnxfuzz.diff(a, b, FEEDS)
        assert not result.differs
        assert {x.name: x.counterpart for x in result.tensors if x.name != x.counterpart} == pairs


def test_small_windows_give_the_same_answer(monkeypatch):
    whole = onnxfuzz.diff(network(), EDITS["sum"](network()), FEEDS)
    monkeypatch.setattr(pairing, "WINDOW_BYTES", 1)
    assert onnxfuzz.diff(network(), EDITS["sum"](network()), FEEDS) == whole


def test_the_command_says_where_and_who_and_obeys_the_tolerance():
    result = command(EDITS["right"](network()))
    assert result.exit_code == 1
    assert "computes something else at node 4 (Conv 'right')" in result.stdout
    assert command(EDITS["right"](network()), "--tolerance", "0.9").exit_code == 0


@pytest.mark.parametrize("keep_types", [False, True])
def test_a_float16_copy(keep_types):
    assert not onnxfuzz.diff(network(), in_float16(network(), keep_types), FEEDS).differs
    edited = onnxfuzz.diff(network(), in_float16(EDITS["bent"](network()), keep_types), FEEDS)
    assert (edited.node.name, edited.reasons[0].kind) == ("bent", "computation")


def test_an_overflow_in_float16_is_blamed_on_the_type_and_the_json_is_strict():
    body = "a = Neg(x) b = Mul(a, a) y = Add(b, x)"
    onnx.save(text_model(body), "a.onnx")
    np.savez("inputs.npz", x=np.float32([-1, 2, -300, 4]))
    result = command(text_model(body, "float16[4] x", "float16[4] y"), "--json")
    document = json.loads(result.stdout, parse_constant=pytest.fail)
    assert (result.exit_code, document["blame"], document["node"]["op"]) == (1, "model", "Mul")
    assert document["reasons"][0]["kind"] == "precision"


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_the_loss_from_quantising_is_the_models(form, tmp_path):
    result = onnxfuzz.diff(network(), quantised(fused(network()), tmp_path, form), FEEDS, tolerance=1e-3)
    assert [(reason.blame, reason.kind) for reason in result.reasons] == [("model", "precision")]
    assert {x.counterpart for x in result.tensors} >= {"r1", "left", "right", "sum", "biased", "y"}
    assert max(x.error for x in result.tensors) < 0.1


def test_a_wrong_kernel_in_a_quantised_model_is_reported_beside_the_loss(tmp_path, monkeypatch):
    monkeypatch.setenv("SKEW", "Gemm")
    result = onnxfuzz.diff(network(), quantised(fused(network()), tmp_path, "QDQ"), FEEDS, engine=SKEWING)
    assert (result.blame, result.node.op) == ("engine", "Gemm")
    assert [reason.kind for reason in result.reasons] == ["kernel", "precision"]


@pytest.mark.parametrize("engines", [("onnxruntime", SKEWING), (SKEWING, "onnxruntime")])
def test_the_wrong_one_of_two_engines_is_blamed(engines, monkeypatch):
    monkeypatch.setenv("SKEW", "LeakyRelu")
    result = onnxfuzz.diff("a.onnx", FEEDS, baseline=engines[0], engine=engines[1])
    assert (result.blame, result.node.name, result.worst()[0].node.name) == ("engine", "bent", "bent")
    assert [reason.side for reason in result.reasons] == [f"a.onnx [{SKEWING}]"]


def test_an_equivalent_model_that_meets_a_wrong_kernel_is_not_blamed(monkeypatch):
    monkeypatch.setenv("SKEW", "Gemm")
    result = onnxfuzz.diff(network(), fused(network()), FEEDS, engine=SKEWING)
    assert [(reason.blame, reason.node.name) for reason in result.reasons] == [("engine", "dense")]


def test_a_wrong_kernel_that_both_models_meet_does_not_take_the_blame_for_an_edit(monkeypatch):
    monkeypatch.setenv("SKEW", "Relu")
    result = onnxfuzz.diff(network(), EDITS["sum"](network()), FEEDS, engine=SKEWING)
    assert [(reason.blame, reason.node.name) for reason in result.reasons] == [
        ("model", "sum"),
        ("engine", "r1"),
    ]


@pytest.mark.parametrize(("flaw", "said"), [("crash", "crash: SIGABRT"), ("refuse", "no convolutions today")])
def test_an_engine_that_gives_no_outputs_is_never_a_pass(flaw, said, monkeypatch):
    monkeypatch.setenv("SKEW", flaw)
    result = cli("diff", "a.onnx", "inputs.npz", "--engine", SKEWING, "--baseline", "onnxruntime")
    assert result.exit_code == 2
    assert said in result.stderr


def test_what_cannot_be_compared_is_refused():
    more = network()
    more.graph.output.add(name=node(more, "flat").output[0])
    for result, said in [
        (command(more), "different outputs"),
        (command(text_model("y = Add(x, z)", "float[4] x, float[4] z")), "different inputs"),
        (command(text_model("y = Neg(x)")), "the second model declares [4]"),
        (command(network(), "--tolerance", "nan"), "tolerance"),
        (cli("diff", "a.onnx", "inputs.npz"), "nothing to compare with"),
        (cli("diff", "a.onnx", "missing.onnx"), "missing.onnx"),
    ]:
        assert result.exit_code == 2
        assert said in result.stderr


def test_the_error_of_a_tensor():
    ones, one_off = np.ones(1 << 20, np.float32), np.ones(1 << 20, np.float32)
    one_off[-1] = 1.5
    assert gap(ones, one_off).error == 0.5
    assert gap(np.float32([np.nan, np.inf, 1]), np.float32([np.nan, np.inf, 1])).error == 0
    assert gap(np.float32([1, 1]), np.float32([1, np.nan])).error == math.inf
    assert gap(np.zeros(2), np.full(2, 1e-9)).error == 1
    assert gap(np.zeros(2), np.zeros((1, 2))).error == math.inf
    assert gap(np.int64([2**60, 7]), np.int64([2**60 + 1, 7])).error == 0.5
    assert gap(np.float32([-3e38, 1]), np.float16([-1e4, 2]), masks=True).error == 1
    assert gap(np.float32([-1e5, 1]), np.float16([-np.inf, 1]), masks=True).error == math.inf


@pytest.mark.parametrize("name", ["bent", "sum"])
def test_an_edit_is_told_apart_from_the_loss_from_quantising(name, tmp_path):
    result = onnxfuzz.diff(network(), quantised(EDITS[name](fused(network())), tmp_path, "QDQ"), FEEDS)
    assert (result.node.name, result.reasons[0].kind) == (name, "computation")


def test_a_kernel_that_makes_nan_is_blamed_although_all_that_follows_is_nan(monkeypatch):
    monkeypatch.setenv("SKEW", "Abs")
    model = text_model("a = Abs(x) b = Sub(x, a) c = Sqrt(b) d = Add(c, x) y = Neg(d)")
    result = onnxfuzz.diff(model, [np.float32([1, 2, 3, 4])], baseline="onnxruntime", engine=SKEWING)
    assert (result.blame, result.node.op, result.outputs[0].error) == ("engine", "Abs", math.inf)


def test_a_node_that_was_dropped_is_named_in_the_reason():
    first, second = text_model("a = Sin(x) b = Relu(a) y = Neg(b)"), text_model("a = Sin(x) y = Neg(a)")
    assert (
        "It has Neg where the first model has Relu, Neg."
        in onnxfuzz.diff(first, second, [[1.0, -2, 3, 4]]).detail
    )


def test_a_tensor_inside_a_fused_node_is_not_matched_with_its_like_in_a_later_layer():
    later = "c = Sin(b) d = Abs(c) e = Add(d, c) y = Neg(e)"
    first = text_model(f"b = Softsign(x) {later}")
    second = text_model(f"a = Abs(x) k = Constant<value_float = 1.0>() n = Add(a, k) b = Div(x, n) {later}")
    result = onnxfuzz.diff(first, second, [[10.0, -20, 30, 40]])
    assert [(x.name, x.counterpart) for x in result.tensors] == [(name, name) for name in "bcdey"]


def test_a_folded_conv_that_kept_its_name_is_matched_by_its_values_after_an_earlier_error():
    first, second = network(), fused(network())
    for model, alpha in ((first, 1.0), (second, 0.7)):
        model.graph.node[0].input[0] = "leaked"
        model.graph.node.insert(0, onnx.helper.make_node("LeakyRelu", ["x"], ["leaked"], "leak", alpha=alpha))
    result = onnxfuzz.diff(first, second, FEEDS)
    assert [x.node.name for x in result.tensors if x.added > 1e-4] == ["leak"]
