"""What release 00c01ac stored still opens, and its ids keep their states when their bugs are met again."""

import json
import shutil
from pathlib import Path

import pytest

from onnxfuzz.case import codec
from support.examples import div
from support.findings import cli
from support.paths import ROOT, SUPPORT

FLOOR, ZERO, ROUGH = "4aa866e34d94", "4651f1d9a091", "748f5f319dd6"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/format2/reports", tmp_path / "reports")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT))
    monkeypatch.setenv("FLAWS", "floor zero")


def states(findings):
    return {one["id"]: one["state"] for one in findings}


def triage(made):
    Path("case.onnx").write_bytes(codec.encode(made.case))
    result = cli("triage", "case.onnx", "--engine", "backend:flawed", "--json")
    return result.exit_code, states(json.loads(result.stdout))


@pytest.mark.parametrize("folders", [True, False])
def test_other_cases_of_the_same_bugs_get_the_old_ids_and_states(folders, monkeypatch):
    if not folders:
        shutil.rmtree("reports/findings")
        Path("reports/sightings.json").unlink()
    assert triage(div([[7, -7]], [3], "int32")) == (0, {FLOOR: "known"})
    assert triage(div([4, 2], [1, 0], "int64")) == (0, {ZERO: "wontfix"})
    monkeypatch.setenv("FLAWS", "rough")
    assert triage(div([9], [4], "float32")) == (
        (1, {ROUGH: "regressed"}) if folders else (0, {ROUGH: "known"})
    )


def test_another_bug_of_the_same_operator_is_new(monkeypatch):
    monkeypatch.setenv("FLAWS", "floor zero tail")
    status, met = triage(div(range(1, 20), [1], "uint8"))
    assert (status, list(met.values())) == (1, ["new"])


def test_a_night_replays_the_old_findings_and_leaves_known_toml_alone():
    stored, decided = (
        {FLOOR: "known", ZERO: "wontfix", ROUGH: "fixed"},
        Path("reports/known.toml").read_bytes(),
    )
    assert states(json.loads(cli("list", "--json").stdout)) == stored
    night = cli("ci", "div", "--engine", "backend:flawed", "--dtype", "float32", "--runs", 10, "--json")
    assert (night.exit_code, states(json.loads(night.stdout)["findings"])) == (0, stored)
    assert Path("reports/known.toml").read_bytes() == decided
    assert json.loads(cli("show", FLOOR, "--json").stdout)["note"] == "Rounds down."
    assert cli("repro", ZERO).exit_code == 1
