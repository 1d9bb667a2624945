"""Whole nights against `div_backend.py`, whose bug comes and goes."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from onnxfuzz.campaign import corpus
from onnxfuzz.case import codec
from onnxfuzz.case.folder import write_folder
from onnxfuzz.report import history
from onnxfuzz.triage.store import Store
from support.findings import add, cli, division, finding, seed_a_zero_divisor
from support.paths import SUPPORT

NIGHT = ["ci", "div", "--engine", "backend:div_backend", "--dtype", "int32", "--seed", "1", "--json"]
OUTPUTS = ("summary.md", "junit.xml", "onnxfuzz.sarif", "index.html")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    shutil.copy(SUPPORT / "div_backend.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    seed_a_zero_divisor(tmp_path / "corpus")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "step.md"))


@pytest.fixture
def night(monkeypatch):
    def run(bugs, version, *more):
        monkeypatch.setenv("DIV_BUGS", bugs)
        monkeypatch.setenv("DIV_BACKEND_VERSION", version)
        result = cli(*NIGHT, "--runs", 300, *more)
        return result.exit_code, {one["id"]: one["state"] for one in json.loads(result.stdout)["findings"]}

    return run


def read(name):
    return Path("reports", name).read_text()


def test_a_bug_appears_is_fixed_and_returns(night):
    status, states = night("zero", "1.0")
    (bug,) = states
    assert (status, states) == (1, {bug: "new"})
    assert ElementTree.fromstring(read("junit.xml")).get("failures") == "1"
    fingerprints = json.loads(read("onnxfuzz.sarif"))["runs"][0]["results"][0]["partialFingerprints"]

    assert night("", "1.1") == (0, {bug: "fixed"})
    assert "The night passed: 1 fixed" in read("summary.md")
    assert "| 1.1 | 1.0 | changed |" in read("summary.md")
    assert json.loads(read("onnxfuzz.sarif"))["runs"][0]["results"] == []

    assert night("zero", "1.2") == (1, {bug: "regressed"})
    assert json.loads(read("onnxfuzz.sarif"))["runs"][0]["results"][0]["partialFingerprints"] == fingerprints
    assert Path("step.md").read_text().count("## onnxfuzz") == 3
    assert not Path("reports/known.toml").exists()


def test_a_note_of_the_campaign_is_printed_once():
    damaged = Path("corpus/seeds/div/damaged.onnx")
    damaged.parent.mkdir(parents=True, exist_ok=True)
    damaged.write_bytes(b"not a model")
    result = cli(*NIGHT, "--runs", 300)
    assert result.stderr.count("damaged.onnx was skipped") == 1


def test_shards_merge_and_a_regression_case_with_a_known_cause_passes(night):
    write_folder(division(b=(0, 1)), Path("shards/a/corpus/regressions/by-zero"))
    folders = {s: ["--corpus", f"shards/{s}/corpus", "--reports", f"shards/{s}/reports"] for s in "ab"}
    status, states = night("zero", "1.0", "--fail-on", "never", *folders["a"])
    (bug,) = states
    assert (status, states) == (0, {bug: "new"})

    # The second shard has the finding only as one that people keep, and there it passes.
    shutil.copytree(f"shards/a/reports/findings/{bug}", "shards/b/reports/upstream/by-zero")
    assert night("", "1.0", *folders["b"]) == (0, {bug: "fixed"})

    merged = cli("ci", "--merge", "shards", "--json")
    document = json.loads(merged.stdout)
    assert (merged.exit_code, document["cases"], [f["state"] for f in document["findings"]]) == (
        1,
        600,
        ["new"],
    )
    entries = {path.name for path in Path("shards").glob("*/corpus/work/*/*/*")}
    assert entries and entries == {path.name for path in Path("corpus").glob("work/*/*/*")}
    first = [read(name) for name in ("summary.md", "junit.xml", "onnxfuzz.sarif")]
    again = cli("ci", "--merge", "shards", "--json")
    assert (again.exit_code, json.loads(again.stdout) | {"seed": 0}) == (1, document | {"seed": 0})
    assert [read(name) for name in ("summary.md", "junit.xml", "onnxfuzz.sarif")] == first
    assert len(history.files(Path("reports/nights"))) == 1

    shutil.move("shards/a/corpus/regressions", "corpus/regressions")
    cli("mark", bug, "known")
    assert night("zero", "1.0") == (0, {bug: "known"})
    assert "Regression cases: 1 replayed, of which 1 failed" in read("summary.md")
    stale = cli("ci", "--merge", "shards")
    assert stale.exit_code == 2 and "merged into an earlier night" in stale.stderr


def test_what_a_shard_pruned_stays_out_of_the_merged_corpus(night):
    work = Path("corpus/work/backend-div_backend/div")
    for number in range(1, 6):
        corpus.put(work, codec.encode(division(a=(number, 9))))
    alike = set(work.iterdir())
    shutil.copytree("corpus", "shards/a/corpus")
    # A shard of another engine hands back these entries as it got them.
    shutil.copytree("corpus", "shards/b/corpus")
    assert night("", "1.0", "--corpus", "shards/a/corpus", "--reports", "shards/a/reports") == (0, {})
    history.append(Path("shards/b/reports/nights"), {"started": history.timestamp()})
    assert cli("ci", "--merge", "shards").exit_code == 0
    assert len(alike & set(work.iterdir())) <= 1
    assert sorted(os.listdir(work)) == sorted(os.listdir("shards/a" / work))


def test_the_terminal_gets_the_news_and_not_every_known_finding():
    store = Store(Path("reports"))
    known, new = (add(store, finding(name, engine="backend:div_backend")).finding.id for name in "ab")
    cli("mark", known, "known")
    history.append(Path("shards/a/reports/nights"), {"started": "", "names": ["backend:div_backend"]})
    said = cli("ci", "--merge", "shards").stdout
    assert new in said and known not in said and "1 still new, 1 known" in said


@pytest.mark.parametrize(
    ("arguments", "says"),
    [(["--engine", "backend:absent"], "cannot start"), (["--merge", "nowhere"], "nothing was tested")],
)
def test_a_night_that_tested_nothing_exits_2_and_says_so_in_its_reports(arguments, says):
    result = cli("ci", *arguments)
    assert result.exit_code == 2 and says in result.stderr and says in read("summary.md")
    assert ElementTree.fromstring(read("junit.xml")).get("errors") == "1"


def test_a_published_finding_that_regresses_is_listed_and_on_the_page():
    stored = add(Store(Path("elsewhere")), finding())
    shutil.copytree(stored.path, "reports/upstream/one")
    name = stored.finding.id
    cli("mark", name, "fixed")
    history.append(
        Path("shards/a/reports/nights"), {"started": "", "names": ["onnxruntime"], "failed": [name]}
    )
    assert cli("ci", "--merge", "shards").exit_code == 1
    assert "regressed" in cli("list").stdout and name in read("index.html")


def test_a_merge_refuses_the_options_that_it_would_ignore():
    result = cli("ci", "--merge", "shards", "--engine", "tvm")
    assert result.exit_code == 2 and "takes no '--engine'" in result.stderr and not Path("reports").exists()


def test_sigterm_finishes_the_reports(monkeypatch):
    monkeypatch.setenv("DIV_BUGS", "zero")
    command = [sys.executable, "-m", "onnxfuzz", *NIGHT, "--time", "1h"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stderr if "Div" in line)
            process.send_signal(signal.SIGTERM)
            output, _ = process.communicate(timeout=120)
        finally:
            process.kill()
    assert (process.returncode, len(json.loads(output)["findings"])) == (1, 1)
    assert all(map(read, OUTPUTS)) and "stopped early" in read("summary.md")
