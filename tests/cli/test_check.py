import json

import numpy as np
import pytest

from findings import REGRESSIONS, cli, division
from onnxfuzz.case import codec
from onnxfuzz.case.folder import write_folder
from onnxfuzz.ops.registry import OPS


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_passing_folder_stores_nothing(tmp_path):
    result = cli("check", path := f"{REGRESSIONS}/control-lstm/", "--json")
    assert json.loads(result.stdout) == [
        {"case": path, "engine": "onnxruntime", "verdict": "ok", "detail": "", "judged": 1, "node": None}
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
