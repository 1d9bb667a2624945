"""What nights say of a finding that is flaky, partly fixed, no longer judged, or outside the focus."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from onnxfuzz.case import codec
from onnxfuzz.report import history
from onnxfuzz.triage.store import Store
from support.examples import example
from support.findings import add, binary, cli, finding
from support.paths import ROOT

ENGINE = "backend:changing_backend"
UNSUPPORTED = binary("Mul", np.ones(1, "float32"), np.ones(1, "float32"))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    shutil.copy(ROOT / "tests/support/changing_backend.py", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def on(monkeypatch):
    """Runs a command on one build of the runtime, and gives its exit code and its findings."""

    def run(build, *command):
        monkeypatch.setenv("SIN", build)
        result = cli(*command, "--engine", ENGINE, "--json")
        printed = json.loads(result.stdout)
        return result.exit_code, printed["findings"] if command[0] == "ci" else printed

    return run


def sine(opset=14):
    case = example([("Sin", ("x",), ("y",))], {"x": np.array([1, 2], "float32")}).case
    return case._replace(graph=replace(case.graph, opset=opset))


def found(on, build="wrong"):
    Path("sin.onnx").write_bytes(codec.encode(sine()))
    _, (one,) = on(build, "triage", "sin.onnx")
    return one["id"]


def night(on, build, *more):
    status, findings = on(build, "ci", "div", "--dtype", "float32", "--runs", 5, "--seed", 1, *more)
    return status, {one["id"]: one["state"] for one in findings}


def summary():
    return Path("reports/summary.md").read_text()


def test_a_finding_outside_the_focus_fails_nothing(on):
    name = found(on)
    assert night(on, "wrong", "--op", "Div") == (0, {name: "new"}) and "1 outside the focus" in summary()
    assert night(on, "wrong") == (1, {name: "new"})


def test_a_finding_within_the_focus_of_any_shard_fails_the_merge():
    name = add(Store(Path("reports")), finding()).finding.id
    record = {"started": "", "names": ["onnxruntime"], "failed": [name]}
    history.append(Path("shards/a/reports/nights"), record | {"id": "a", "aside": [name]})
    assert cli("ci", "--merge", "shards").exit_code == 0
    assert ElementTree.parse("reports/junit.xml").getroot().get("failures") == "0"
    history.append(Path("shards/b/reports/nights"), record | {"id": "b"})
    assert cli("ci", "--merge", "shards").exit_code == 1


def test_a_flaky_finding_stays_known_and_is_marked_flaky(on):
    name = found(on, "flaky")
    cli("mark", name, "known")
    for _ in range(2):
        assert night(on, "flaky") == (0, {name: "known"})
        assert found(on, "flaky") == name
    flaky = Store(Path("reports")).get(name).finding
    assert flaky.flaky and not any(cause.trigger for cause in flaky.causes)
    assert "(flaky)" in summary() and "(flaky)" in cli("list").stdout
    assert night(on, "") == (0, {name: "fixed"})


def test_a_finding_that_seemed_steady_is_marked_flaky_when_a_replay_passes_and_then_fails(on):
    name = found(on)
    cli("mark", name, "known")
    assert night(on, "all but the first run") == (0, {name: "known"})
    assert Store(Path("reports")).get(name).finding.flaky


def test_a_finding_whose_case_is_now_unsupported_is_closed_and_can_regress(on):
    add(Store(Path("reports")), gone := finding(engine=ENGINE), UNSUPPORTED)
    assert night(on, "") == (0, {gone.id: "closed"})
    assert "1 closed" in summary() and "| unsupported |" in summary()
    assert "its case is now unsupported" in cli("list", "--state", "closed").stdout
    assert json.loads(Path("reports/onnxfuzz.sarif").read_text())["runs"][0]["results"] == []
    assert Store(Path("reports")).seen(gone.id).state == "regressed"


def test_a_wrong_value_whose_case_is_now_unchecked_is_closed(on):
    unjudged = example([("Sin", ("x",), ("y",))], {"x": np.array([1e30], "float32")}).case
    add(Store(Path("reports")), gone := finding(engine=ENGINE, ops=("Sin",)), unjudged)
    assert night(on, "") == (0, {gone.id: "closed"})
    assert "| unchecked |" in summary()
    assert json.loads(cli("show", gone.id, "--json").stdout)["reason"] == "unchecked"


def test_a_finding_that_needs_another_processor_is_not_closed(on):
    add(Store(Path("reports")), kept := finding(engine=ENGINE, ops=("Sin",), cpu="avx2"), UNSUPPORTED)
    assert night(on, "") == (1, {kept.id: "new"})


def test_a_new_finding_whose_case_now_fails_as_another_is_closed(on):
    name = found(on)
    status, states = night(on, "error")
    assert (status, states.pop(name), set(states.values())) == (1, "closed", {"new"})
    assert "| fails differently |" in summary()


@pytest.mark.parametrize("meeting", ["night", "shard", "triage"])
def test_a_finding_that_is_fixed_for_old_opsets_takes_the_case_that_still_fails(on, meeting):
    name = found(on)
    cli("mark", name, "known")
    assert on("new opsets", "repro", name)[0] == 0
    if meeting == "night":
        assert night(on, "new opsets") == (0, {name: "known"})
    elif meeting == "shard":
        shutil.copytree("reports", "shards/a/reports")
        night(on, "new opsets", "--reports", "shards/a/reports")
        assert cli("ci", "--merge", "shards").exit_code == 0
    else:
        Path("later.onnx").write_bytes(codec.encode(sine(23)))
        assert on("new opsets", "triage", "later.onnx")[0] == 0
    (stored,) = Store(Path("reports")).all()
    assert (stored.finding.id, stored.state) == (name, "known") and stored.case().graph.opset >= 22
    assert on("new opsets", "repro", name)[0] == 1
