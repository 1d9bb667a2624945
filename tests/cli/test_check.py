import json

import numpy as np
import onnx.parser
import pytest

import onnxfuzz
from onnxfuzz.case import codec
from onnxfuzz.case.folder import write_folder
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Refused, Returned
from onnxfuzz.ops.registry import OPS
from support.examples import div
from support.findings import cli, division
from support.paths import REGRESSIONS


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_passing_folder_stores_nothing(tmp_path):
    result = cli("check", path := f"{REGRESSIONS}/control-lstm/", "--json")
    assert json.loads(result.stdout) == [
        {"case": path, "engine": "onnxruntime", "verdict": "ok", "detail": "", "judged": 1, "node": None}
        | {"nodes": [], "errors": [], "not_finite": None, "moved": {}, "published": []}
    ]
    assert (result.exit_code, list(tmp_path.iterdir())) == (0, [])


def test_a_model_alone_says_that_its_inputs_are_made_up(tmp_path):
    (tmp_path / "m.onnx").write_bytes(codec.model_bytes(division().graph))
    (result,) = json.loads(cli("check", "m.onnx", "--json").stdout)
    assert (result["verdict"], result["detail"]) == ("ok", "(on made-up inputs)")


def test_a_bad_file_is_named_and_the_rest_are_judged(tmp_path):
    (tmp_path / "empty.onnx").touch()
    (tmp_path / "crash-1").write_bytes(codec.encode(division()))
    result = cli("check", "empty.onnx", "crash-1", "--json")
    assert (result.exit_code, result.stderr) == (2, "onnxfuzz: empty.onnx: the file is empty\n")
    assert [(one["case"], one["verdict"]) for one in json.loads(result.stdout)] == [("crash-1", "ok")]


def test_given_outputs_judge_an_operator_that_has_no_kernel(tmp_path, monkeypatch):
    monkeypatch.delitem(OPS, "com.microsoft.BiasGelu")
    case = division((1.5, 0), (3, 2), "float32")
    case.graph.nodes = (case.graph.nodes[0]._replace(op="BiasGelu", domain="com.microsoft"),)
    write_folder(case, tmp_path / "wrong", [np.float32([0, 0])])
    result = cli("check", "wrong")
    assert result.exit_code == 1 and result.stdout.startswith("mismatch")


def folder(tmp_path, case):
    write_folder(case, tmp_path / "case")
    return "case"


def test_strict_fails_what_is_unchecked(tmp_path, monkeypatch):
    monkeypatch.delitem(OPS, "Div")
    path = folder(tmp_path, division((1.5, 0), (3, 2), "float32"))
    assert cli("check", path).exit_code == 2
    result = cli("check", path, "--strict")
    assert result.exit_code == 1 and result.stdout.startswith("unchecked") and "no kernel" in result.stdout


def test_nothing_is_tested_where_every_case_is_unsupported(tmp_path, monkeypatch):
    refusal = Refused("load", "NOT_IMPLEMENTED", unsupported=True)
    monkeypatch.setattr(Engine, "run", lambda *_, **__: refusal)
    result = cli("check", folder(tmp_path, division()))
    assert result.exit_code == 2 and result.stdout.startswith("unsupported")


def test_a_clean_error_on_a_valid_model_fails_although_we_have_no_kernel(tmp_path, monkeypatch):
    monkeypatch.delitem(OPS, "Div")
    monkeypatch.setattr(Engine, "run", lambda *_, **__: Refused("run", "no luck", unsupported=False))
    result = cli("check", folder(tmp_path, division()))
    assert result.exit_code == 1 and result.stdout.startswith("error")


def test_the_function_judges_a_model_and_its_feeds(monkeypatch):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> g (float[2] x) => (float[2] y) { e = Exp(x) y = Neg(e) }'
    )
    x = np.float32([1, 2])
    for feeds in ({"x": x}, [x], None):
        result = onnxfuzz.check(model, feeds)
        assert (result.verdict, result.judged, result.node) == ("ok", 1, None)
    with pytest.raises(Exception, match="wrong_name"):
        onnxfuzz.check(model, {"x": x, "wrong_name": x})
    run = Engine.run

    def last_result_doubled(engine, case, **more):
        outputs = run(engine, case, **more).outputs
        return Returned([outputs[0] * 2, *outputs[1:]])

    monkeypatch.setattr(Engine, "run", last_result_doubled)
    result = onnxfuzz.check(model, [x])
    assert (result.verdict, result.node.op, result.node.index) == ("mismatch", "Neg", 1)


def test_each_path_needs_a_case_that_is_ok(tmp_path):
    write_folder(division(), tmp_path / "both" / "good")
    write_folder(div([1, 2, 3], [1, 2], np.int32).case, tmp_path / "both" / "broken")
    assert cli("check", "both").exit_code == 0
    for arguments in (["both/broken"], ["both/broken", "--strict"], ["both/good", "both/broken"]):
        result = cli("check", *arguments)
        assert result.exit_code == 2 and "both/broken: no case was judged" in result.stderr
