"""onnxfuzz changes only the files that it wrote."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from onnxfuzz.campaign import corpus
from onnxfuzz.campaign.settings import Settings
from onnxfuzz.case import codec
from onnxfuzz.case.folder import write_folder
from onnxfuzz.ownership import is_ours
from onnxfuzz.report import catalogue, history
from onnxfuzz.triage.store import Store
from support.findings import add, cli, division, finding, seed_a_zero_divisor
from support.paths import ROOT, SUPPORT

ENGINE = ["--engine", "backend:div_backend"]
CAMPAIGN = ["div", *ENGINE, "--dtype", "int32", "--seed", "1", "--runs", "30"]
CASE = codec.encode(division(a=(8, 4)))
MODEL = codec.model_bytes(division().graph)
ONE = finding()


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    shutil.copy(SUPPORT / "div_backend.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DIV_BUGS", "zero")
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)


def write(path, content=b"mine"):
    (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def fill(folder):
    """Files of the user's that resemble ours as far as they can. All are old enough to look abandoned."""
    files = {
        "1.json": b'{"format": 1, "started": "2020"}',
        "20200101T000000000000-abcdef.json": b'{"accuracy": 0.9}',
        "mine.onnx": MODEL,
        "saved-case.onnx": CASE,
        "0" * 40 + ".onnx": CASE,
        hashlib.sha1(MODEL).hexdigest(): MODEL,
        ".notes.1234abcd.tmp": b"mine",
        ".backup.old/finding.json": b"{}",
        ".0123456789ab.old/notes.txt": b"mine",
        ".0123456789ab.1234abcd.tmp/notes.txt": b"mine",
    }
    paths = [write(Path(folder, name), content) for name, content in files.items()]
    for path in paths:
        os.utime(path.parent, (0, 0))
    link = Path(folder, hashlib.sha1(CASE).hexdigest() + ".onnx")
    link.symlink_to("saved-case.onnx")
    return [*paths, link]


def state(paths):
    return {path: os.path.lexists(path) and (path.lstat().st_ino, path.read_bytes()) for path in paths}


def test_every_command_leaves_foreign_files_unchanged(monkeypatch):
    monkeypatch.setattr(history, "KEPT", 1)
    seed_a_zero_divisor(Path("corpus"))
    write_folder(division(b=(0, 1)), Path("case"))
    assert cli("triage", "case", *ENGINE).exit_code == 1
    (bug,) = Store(Path("reports")).names()
    inside = ["", "runs", "nights", "findings", f"findings/{bug}", f"findings/{bug}/test_data_set_0"]
    inside += ["pending", "pending/backend-div_backend", "unconfirmed", "upstream"]
    folders = [f"reports/{name}" for name in inside]
    folders += [
        "corpus",
        "corpus/seeds/div",
        "corpus/work",
        "corpus/work/backend-div_backend/div",
        "exported",
    ]
    before = state([path for folder in folders for path in fill(folder)])

    def run(code, *command):
        result = cli(*command)
        assert result.exit_code == code, (command, result.output)
        assert state(before) == before, command

    run(0, "init", "--source", "onnxfuzz")
    run(1, "run", *CAMPAIGN)
    run(1, "ci", *CAMPAIGN)
    run(1, "triage", "case", *ENGINE)
    inode = Path("reports/findings", bug).stat().st_ino
    run(0, "minimize", bug)
    assert Path("reports/findings", bug).stat().st_ino != inode
    run(1, "repro", bug)
    run(0, "show", bug)
    run(0, "mark", bug, "known")
    cli("list"), cli("report")
    run(0, "corpus", "add", "case")
    for number in range(1, 6):
        corpus.put(Path("corpus/work/backend-div_backend/div"), codec.encode(division(a=(number, 9))))
    entries = len(corpus.entries(Path("corpus/work")))
    run(0, "corpus", "prune", *ENGINE)
    assert len(corpus.entries(Path("corpus/work"))) < entries
    run(0, "corpus", "export", "exported")
    run(0, "corpus", "export", "exported")
    run(0, "coverage", *ENGINE)
    run(0, "pack", "packed", "--disclose")
    run(0, "unpack", "packed")

    # This shard has pruned the user's files too, as a shard of an earlier release would.
    for name in ("corpus", "reports"):
        shutil.copytree(name, f"shards/a/{name}", symlinks=True)
    pruned = [str(path.relative_to("corpus")) for path in before if path.is_relative_to("corpus")]
    history.append(Path("shards/a/reports/nights"), {"started": "", "pruned": pruned})
    run(0, "ci", "--merge", "shards")
    run(0, "corpus", "merge", "shards/a/corpus")

    script = [
        sys.executable,
        ROOT / "fuzz/fuzz_div.py",
        "--engine=backend:div_backend",
        "-runs=60",
        "-seed=1",
    ]
    done = subprocess.run([*script, "corpus/work/backend-div_backend/div"], capture_output=True, text=True)
    assert "Done" in done.stderr, done.stderr
    assert state(before) == before
    assert sum(map(is_ours, Path("reports/runs").iterdir())) == 1


def test_a_round_on_a_cluster_leaves_foreign_files_unchanged():
    distributed = pytest.importorskip("distributed")
    from onnxfuzz.campaign.cluster import run_cluster

    before = state(
        [*fill("reports/pending/backend-div_backend"), *fill("corpus/work/backend-div_backend/div")]
    )
    corpus.put(Path("reports/pending/backend-div_backend"), codec.encode(division(b=(0, 1))), ".onnx")
    settings = Settings(("div",), ("backend:div_backend",), None, 30, dtypes=("int32",))
    local = {"host": "127.0.0.1", "dashboard_address": None, "processes": False, "protocol": "tcp://"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        assert run_cluster(settings, cluster.scheduler_address).finding_ids
    assert state(before) == before


def test_a_night_keeps_a_users_120_records_and_stops_at_their_page():
    records = [write(f"reports/runs/{number}.json", b"{}") for number in range(1, 121)]
    before = state([*records, page := write("reports/index.html", b"<!doctype html><title>Mine</title>")])
    cli("init", "--source", "onnxfuzz")
    result = cli("ci", *CAMPAIGN)
    assert result.exit_code == 2 and "reports/index.html is in the way" in result.stderr
    assert state(before) == before
    page.unlink()
    result = cli("ci", *CAMPAIGN, "--fail-on", "never")
    assert result.exit_code == 0 and "damaged" not in result.stderr
    assert state(records).items() <= before.items()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("summary.md", b"## onnxfuzz notes"),
        ("junit.xml", b'<?xml version="1.0"?><testsuites><testsuite name="pytest" tests="1"/></testsuites>'),
        ("onnxfuzz.sarif", b'{"runs": []}'),
        ("sightings.json", b'{"birds": 3}'),
        ("runs", b""),
        ("findings", b""),
    ],
)
@pytest.mark.parametrize("options", [CAMPAIGN, ["--merge", "shards"]])
def test_a_file_in_the_way_stops_a_night_before_it_begins(name, content, options):
    path = write(f"reports/{name}", content)
    result = cli("ci", *options)
    assert result.exit_code == 2 and f"{path} is in the way" in result.stderr
    assert path.read_bytes() == content and os.listdir("reports") == [name] and not Path("corpus").exists()


def test_the_page_replaces_only_a_page_of_ours_or_an_empty_file():
    mine, empty = write("mine.html"), write("empty.html", b"")
    assert [cli("report", "-o", path).exit_code for path in (mine, empty, empty)] == [2, 0, 0]
    Path("reports").mkdir(exist_ok=True)
    Path("reports/index.html").symlink_to("../empty.html")
    assert cli("report").exit_code == 2
    assert mine.read_bytes() == b"mine" and Path("reports/index.html").is_symlink()


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("summary.md", "## onnxfuzz. The night passed: no findings\n"),
        (
            "junit.xml",
            '<?xml version="1.0" encoding="utf-8"?>\n<testsuites tests="1" failures="0">\n'
            '  <testsuite name="onnxfuzz" timestamp="2026-01-01T00:00:00"',
        ),
        ("onnxfuzz.sarif", json.dumps({"runs": [{"tool": {"driver": {"name": "onnxfuzz", "version": ""}}}]})),
        (
            "index.html",
            '<!doctype html>\n<html lang="en">\n<head>\n<meta http-equiv="Content-Security-Policy" '
            "content=\"script-src 'sha256-x'; base-uri 'none'\">\n<title>onnxfuzz report</title>",
        ),
        ("sightings.json", '{\n "format": 1,\n "findings": {}\n}'),
    ],
)
def test_files_that_start_as_those_of_earlier_releases_are_ours(name, start):
    assert is_ours(write(name, start.encode()))


def test_an_export_stops_at_a_file_with_other_content():
    seed_a_zero_divisor(Path("corpus"))
    assert cli("corpus", "export", "out").exit_code == 0
    (model,) = Path("out").glob("*/model.onnx")
    model.write_bytes(b"edited")
    result = cli("corpus", "export", "out")
    assert result.exit_code == 2 and str(model) in result.stderr and model.read_bytes() == b"edited"


@pytest.mark.parametrize("listed", [True, False], ids=["this release", "an earlier release"])
def test_files_added_to_a_finding_outlive_its_replacement_and_prevent_its_removal(listed):
    store = Store(Path("reports"))
    folder = add(store, ONE).path
    if not listed:
        document = json.loads((folder / "finding.json").read_text())
        del document["files"]
        (folder / "finding.json").write_text(json.dumps(document))
    names = ["notes.md", "test_data_set_0/mine.pb", "tries/model.onnx", *["model.tflite"] * listed]
    before = state([write(folder / name) for name in names])
    assert add(store, replace(ONE, detail="later"), replace=True).finding.detail == "later"
    store.remove(ONE.id)
    assert state(before) == before and os.listdir(store.folder) == [ONE.id]
    for path in before:
        path.unlink()
    store.remove(ONE.id)
    assert not os.listdir(store.folder)


def test_files_added_to_a_finding_outlive_a_kill_during_its_replacement():
    store = Store(Path("reports"))
    folder = add(store, ONE).path
    write(shutil.copytree(folder, store.folder / f".{ONE.id}.old") / "notes.md")
    other = add(store, finding("other"))
    assert (folder / "notes.md").read_bytes() == b"mine"
    assert set(store.folder.iterdir()) == {folder, other.path}


def test_rendering_the_catalogue_removes_only_reports_that_it_had_indexed(monkeypatch):
    first, second = [record for record in catalogue.bugs() if not record.finding.memory_error][:2]
    mine = write("reports/upstream/onnxruntime/mine/report.md")
    for record in (first, second):
        monkeypatch.setattr(catalogue, "bugs", lambda record=record: [record])
        catalogue.render_all(Path("reports"))
    assert set(Path("reports").rglob("report.md")) == {mine, catalogue.report_path(second, Path("reports"))}
