import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version

import pytest

from onnxfuzz.campaign.campaign import run_campaign
from onnxfuzz.campaign.settings import Settings
from onnxfuzz.case.reading import read_cases
from onnxfuzz.triage.store import Store
from support.commands import environment, onnxfuzz, run
from support.paths import REGRESSIONS, ROOT

has_the_bugs = pytest.mark.skipif(version("onnxruntime") != "1.32.0", reason="bugs of onnxruntime 1.32.0")


def titles(result):
    return {finding["title"] for finding in result["findings"]}


@has_the_bugs
@pytest.mark.parametrize(
    ("target", "name", "title"),
    [
        ("div", "352856d5ec23", "Div int32/int64: SIGFPE on MIN / -1"),
        ("lstm", "7968af7bc13d", "LSTM: SIGABRT with batch_size=0"),
    ],
)
def test_a_bug_of_onnxruntime_is_found_from_an_empty_corpus(tmp_path, target, name, title):
    """Native coverage differs from run to run, so the budget is many times what it usually takes."""

    def stop_once_found(summary):
        summary.interrupted |= name in summary.finding_ids

    folders = {"corpus": tmp_path / "corpus", "reports": tmp_path / "reports"}
    run_campaign(Settings((target,), seconds=None, runs=100_000, seeds=False, **folders), stop_once_found)
    assert Store(folders["reports"]).get(name).finding.title == title


def of_the_kernel(result):
    """Leave out the bugs that need some use of a session, which a campaign meets only now and then."""
    return [f for f in result["findings"] if not re.search(r"\b(call|reload|weights)=", f["title"])]


@has_the_bugs
def test_a_finding_fails_a_run_until_it_is_known_and_the_corpus_is_resumed(tmp_path):
    onnxfuzz("corpus", "add", REGRESSIONS / "div-int32-min-by-minus-one", cwd=tmp_path)
    code, first = run("div", "--runs", 6000, "--seed", 1, cwd=tmp_path)
    (finding,) = of_the_kernel(first)
    assert (code, finding["title"]) == (1, "Div int32/int64: SIGFPE on MIN / -1")
    assert first["cases"] == sum(first["verdicts"].values()) == 6000
    assert first["verdicts"].get("unchecked", 0) < 600
    assert first["verdicts"]["div-signal"] < 30
    for one in first["findings"]:
        assert onnxfuzz("mark", one["id"][:5], "known", cwd=tmp_path).returncode == 0

    code, second = run("div", "--runs", 1000, "--seed", 2, cwd=tmp_path)
    assert [f["state"] for f in of_the_kernel(second)] == ["known"]
    assert code == any(f["state"] != "known" for f in second["findings"])
    assert second["kept"] < first["kept"] / 2, "the resumed corpus is no news"
    assert not list(tmp_path.glob("c[or][ra][es]*")), "no core or crash file"


def test_without_native_coverage_a_seed_repeats_a_run(tmp_path, monkeypatch):
    monkeypatch.setenv("FLAWS", "floor")
    results = []
    for folder in "ab":
        places = ("--corpus", f"{folder}/corpus", "--reports", f"{folder}/reports")
        _, result = run(
            "div", "--engine", "backend:flawed", "--runs", 1000, "--seed", 1, *places, cwd=tmp_path
        )
        kept = {path.name for path in (tmp_path / folder).glob("corpus/work/*/*/*")}
        results.append((result["models"], result["verdicts"], titles(result), kept))
    assert results[0] == results[1]


def test_a_clean_engine_gives_no_finding(tmp_path):
    code, result = run("div", "lstm", "--engine", "backend:flawed", "--runs", 3000, "--seed", 1, cwd=tmp_path)
    assert (code, result["findings"]) == (0, [])
    assert result["verdicts"]["ok"] > 2000


@pytest.mark.parametrize("seed", [1, 2])
def test_each_flaw_of_one_operator_is_one_finding_with_the_same_id_for_any_seed(tmp_path, monkeypatch, seed):
    """It is slow because most failures of `tail` are minimised in full, and each must reach the same id."""
    ids = {"floor": "4aa866e34d94", "tail": "00dd15bdae8a", "zero": "4651f1d9a091"}
    monkeypatch.setenv("FLAWS", " ".join(ids))
    _, result = run("div", "--engine", "backend:flawed", "--runs", 700, "--seed", seed, cwd=tmp_path)
    assert {finding["id"] for finding in result["findings"]} == set(ids.values()), titles(result)


def test_a_target_that_had_no_turn_is_named(tmp_path):
    done = onnxfuzz(
        "run", "div", "lstm", "--engine", "backend:flawed", "--runs", 1, "--seed", 1, cwd=tmp_path
    )
    assert "before lstm had a turn" in done.stderr and "before div" not in done.stderr


def test_two_jobs_share_the_cases(tmp_path):
    _, result = run("div", "--dtype", "float32", "--jobs", 2, "--runs", 3001, "--seed", 1, cwd=tmp_path)
    assert result["cases"] == 3001


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["divide"], "no target 'divide'"),
        (["--op", "Nope"], "no operator 'Nope'"),
        (["lstm", "--dtype", "int32"], "nothing was tested"),
        (["tflite-div"], "nothing was tested"),
        (["--engine", "nope"], "nope"),
        (["--time", "soon"], "not a length of time"),
        (["rnn", "--engine", "backend:flawed", "--runs", "20"], "nothing was tested"),
    ],
)
def test_what_tests_nothing_exits_2(tmp_path, arguments, message):
    done = onnxfuzz("run", *arguments, "--seed", 1, cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_terminal_gets_the_live_display_and_ctrl_c_the_summary(tmp_path):
    screen, terminal = pty.openpty()
    arguments = ["run", "div", "--engine", "backend:flawed", "--seed", "1", "--time", "1h"]
    process = subprocess.Popen(
        [sys.executable, "-m", "onnxfuzz", *arguments],
        cwd=tmp_path,
        env={**environment(), "TERM": "xterm"},
        stdout=subprocess.PIPE,
        stderr=terminal,
        text=True,
        start_new_session=True,
    )
    os.close(terminal)
    shown = b""
    while b" ok" not in shown:
        shown += os.read(screen, 4096)
    os.killpg(process.pid, signal.SIGINT)
    # A terminal that nobody reads would hold the display up. Reading fails once its last writer is gone.
    with suppress(OSError):
        while os.read(screen, 4096):
            pass
    summary = process.communicate()[0]
    os.close(screen)
    assert b"left" in shown
    assert b"coverage" in shown
    assert process.returncode == 0
    assert "Stopped after" in summary
    assert "No findings." in summary


def test_the_corpus_is_added_to_pruned_merged_exported_and_measured(tmp_path):
    def command(*arguments):
        done = onnxfuzz(*arguments, "--json", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    for corpus, seed in (("corpus", 1), ("other", 2)):
        run("div", "--dtype", "float32", "--runs", 1500, "--seed", seed, "--corpus", corpus, cwd=tmp_path)
    assert command("corpus", "merge", "other")["added"] > 0
    assert command("corpus", "merge", "other")["added"] == 0
    assert command("corpus", "add", REGRESSIONS / "div-int-negative-truncation")["added"] == 1
    (before,) = command("coverage")
    pruned = command("corpus", "prune")
    (after,) = command("coverage")
    assert pruned["removed"] > 0
    shown = onnxfuzz("coverage", cwd=tmp_path).stdout
    assert (
        shown.startswith(f"onnxruntime {after['version']}: {after['cases']} cases\n\n") and "uint64" in shown
    )
    # A few blocks depend on timing and on the allocator's state.
    assert after["blocks"] >= 0.99 * before["blocks"] > 10_000
    results = [
        {(cell["op"], cell["dtype"]): cell["result"] for cell in one["cells"]} for one in (before, after)
    ]
    assert results[0] == results[1] and results[1]["Div", "uint64"] == "untested"
    assert results[1]["Div", "float32"] in ("right", "wrong")
    assert command("corpus", "export", "out")["exported"] == pruned["kept"] + 1
    assert read_cases(next((tmp_path / "out").iterdir()))[0].case.graph.ops == ["Div"]


def test_a_plain_script_stops_at_a_new_finding_and_replays_its_crash_file(tmp_path, monkeypatch):
    def script(*arguments):
        command = [sys.executable, ROOT / "fuzz" / "fuzz_div.py", "--engine=backend:flawed", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, check=False)

    (tmp_path / "kept").mkdir()
    assert script("-runs=150", "-seed=1", "kept").returncode == 0
    assert len(list((tmp_path / "kept").iterdir())) > 10

    monkeypatch.setenv("FLAWS", "zero")
    found = script("-runs=5000", "-seed=1")
    (crash,) = tmp_path.glob("crash-*")
    assert found.returncode != 0
    assert b"zero divisor" in found.stderr
    assert script(crash.name).returncode != 0
    monkeypatch.setenv("FLAWS", "")
    assert script(crash.name).returncode == 0
