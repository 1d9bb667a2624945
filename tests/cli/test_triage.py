import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from onnxfuzz.case import codec
from onnxfuzz.case.folder import write_folder
from onnxfuzz.triage.store import Store
from support.findings import HOSTILE, add, binary, cli, division, finding
from support.paths import SUPPORT

DIV_BACKEND = ("--engine", "backend:div_backend")
FAILING = division(range(50), [3] * 49 + [0], names=(HOSTILE, "b", "y"))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    shutil.copy(SUPPORT / "div_backend.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DIV_BUGS", "zero")


def test_from_a_crash_file_to_a_fix(monkeypatch):
    Path("crash-1").write_bytes(codec.encode(FAILING))
    Path("cut.onnx").write_bytes(b"\x08")
    result = cli("triage", "cut.onnx", "crash-1", *DIV_BACKEND, "--json")
    (found,) = json.loads(result.stdout)
    assert (result.exit_code, found["state"], found["ops"]) == (1, "new", ["Div"])
    assert "cut.onnx: not an ONNX model" in result.stderr
    stored = Store(Path("reports")).get(found["id"])
    assert [feed.size for feed in stored.case().feeds] == [1, 1]
    assert stored.original().feeds[0].size == 50 and stored.finding.repro_fails
    assert cli("repro", found["id"][:5]).exit_code == cli("check", found["path"], *DIV_BACKEND).exit_code == 1
    cli("mark", found["id"], "known")
    assert cli("triage", "crash-1", *DIV_BACKEND).exit_code == 0
    monkeypatch.setenv("DIV_BUGS", "")
    assert cli("repro", found["id"]).exit_code == 0


def test_a_case_that_never_ran_is_told_from_one_that_passed():
    write_folder(division(), Path("fine"))
    write_folder(binary("Add", np.int32([1]), np.int32([2])), Path("lacked"))
    result = cli("triage", "fine", "lacked", *DIV_BACKEND)
    assert re.findall(r"^(\w+) +(\w+)", result.stdout, re.MULTILINE) == [
        ("ok", "fine"),
        ("unsupported", "lacked"),
    ]


def test_a_foreign_artifact_is_judged_anew_and_none_of_it_is_run():
    trap = f"open({str(Path('ran').resolve())!r}, 'w')"
    Path("trap.py").write_text(trap)
    theirs = add(Store(Path("theirs/reports")), finding(engine="backend:trap"), FAILING)
    (theirs.path / "repro.py").write_text(trap)
    result = cli("triage", shutil.make_archive("artifact", "zip", "theirs"), *DIV_BACKEND, "--json")
    assert [one["engine"] for one in json.loads(result.stdout)] == ["backend:div_backend"]
    assert not Path("ran").exists()


def test_minimize_finishes_what_was_stopped_early():
    store = Store(Path("reports"))
    add(store, replace(finding(engine="backend:div_backend"), minimal=False), FAILING)
    result = cli("minimize", finding().id, "--json")
    (stored,) = store.all()
    assert (result.exit_code, json.loads(result.stdout)) == (0, [stored.as_json()])
    assert (stored.finding.minimal, stored.case().feeds[0].size, stored.original().feeds[0].size) == (
        True,
        1,
        50,
    )


def test_a_finding_that_only_given_outputs_show_keeps_them():
    case = division((1.5, 0), (3, 2), "float32")
    case.graph.nodes = (case.graph.nodes[0]._replace(op="BiasGelu", domain="com.microsoft"),)
    write_folder(case, Path("wrong"), [np.float32([0, 0])])
    (found,) = json.loads(cli("triage", "wrong", "--json").stdout)
    assert cli("repro", found["id"]).exit_code == 1
    assert Store(Path("reports")).open(Path("reports", "private", found["id"])).finding.repro_fails
