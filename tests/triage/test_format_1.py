"""What release 9e2754c stored still opens, and makes the same failures known."""

import json
import shutil
from pathlib import Path

import pytest

from onnxfuzz.case import codec
from onnxfuzz.triage.catalogue import records
from onnxfuzz.triage.known import read_known
from support.examples import div
from support.findings import cli
from support.paths import ROOT, SUPPORT

OLD = ROOT / "tests" / "format1"
ID = "4aa866e34d94"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    shutil.copytree(OLD / "reports", tmp_path / "reports")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT))
    monkeypatch.setenv("FLAWS", "floor zero")


def states(made):
    Path("case.onnx").write_bytes(codec.encode(made.case))
    result = cli("triage", "case.onnx", "--engine", "backend:flawed", "--json")
    return result.exit_code, [found["state"] for found in json.loads(result.stdout)]


@pytest.mark.parametrize("folders", [True, False])
def test_the_same_failure_is_known_and_another_is_new(folders):
    if not folders:
        shutil.rmtree("reports/findings")
    assert states(div([[5, -9]], [4], "int64")) == (0, ["known"])
    assert states(div([1], [0], "int32")) == (1, ["new"])


def test_the_commands_take_the_old_folder():
    shown = json.loads(cli("show", ID[:4], "--json").stdout)
    assert (shown["state"], shown["note"]) == ("known", "Rounds down.")
    assert cli("repro", ID).exit_code == 1
    assert cli("report").exit_code == 0 and ID in Path("reports/index.html").read_text()
    assert cli("mark", ID, "wontfix").exit_code == 0
    assert read_known(Path("reports/known.toml"))[ID].note == "Rounds down."


def test_every_id_that_the_project_listed_names_a_published_bug():
    published = {name for record in records() for name in record.finding.ids}
    assert published >= read_known(OLD / "known.toml").keys()


def test_an_old_alias_shows_its_bug():
    shutil.rmtree("reports")
    shown = json.loads(cli("show", "6edf961567d9", "--json").stdout)
    assert shown["published"]["name"] == "clip-relu-dropped-before"
