import json
import os
import pty
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest

from making import REGRESSIONS, ROOT, environment, onnxfuzz, run
from onnxfuzz.case.reading import read_cases

has_the_bugs = pytest.mark.skipif(version("onnxruntime") != "1.32.0", reason="bugs of onnxruntime 1.32.0")


def titles(result):
    return {finding["title"] for finding in result["findings"]}


@has_the_bugs
def test_div_finds_the_overflow_trap_and_passes_once_it_is_known(tmp_path):
    code, first = run("div", "--runs", 8000, "--seed", 1, cwd=tmp_path)
    assert (code, titles(first)) == (1, {"Div int32/int64: SIGFPE on MIN / -1"})
    assert first["cases"] == sum(first["verdicts"].values()) == 8000
    assert first["verdicts"].get("unchecked", 0) < 800
    assert first["verdicts"]["div-signal"] < 30
    (finding,) = first["findings"]
    assert onnxfuzz("mark", finding["id"][:5], "known", cwd=tmp_path).returncode == 0

    code, second = run("div", "--runs", 12000, "--seed", 2, cwd=tmp_path)
    assert (code, [f["state"] for f in second["findings"]]) == (0, ["known"])
    assert second["kept"] < first["kept"] / 2, "the resumed corpus is no news"
    assert not list(tmp_path.glob("c[or][ra][es]*")), "no core or crash file"


@has_the_bugs
def test_lstm_finds_the_abort_on_an_empty_batch(tmp_path):
    code, result = run("lstm", "--runs", 5000, "--seed", 1, cwd=tmp_path)
    assert code == 1
    assert "LSTM: SIGABRT with batch_size=0" in titles(result)


def test_a_clean_engine_gives_no_finding(tmp_path):
    code, result = run("div", "lstm", "--engine", "backend:flawed", "--runs", 3000, "--seed", 1, cwd=tmp_path)
    assert (code, result["findings"]) == (0, [])
    assert result["verdicts"]["ok"] > 2400


def test_each_flaw_of_one_operator_is_one_finding_with_the_same_id_for_any_seed(tmp_path, monkeypatch):
    monkeypatch.setenv("FLAWS", "floor tail zero")
    ids = []
    for seed in (1, 2):
        (tmp_path / str(seed)).mkdir()
        arguments = ("div", "--engine", "backend:flawed", "--runs", 2500, "--seed", seed)
        ids.append({f["id"]: f["title"] for f in run(*arguments, cwd=tmp_path / str(seed))[1]["findings"]})
    assert ids[0].keys() == ids[1].keys()
    assert len(ids[0]) == 3, ids


def test_two_jobs_share_the_cases(tmp_path):
    _, result = run("div", "--dtype", "float32", "--jobs", 2, "--runs", 3001, cwd=tmp_path)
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
    done = onnxfuzz("run", *arguments, cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_terminal_gets_the_live_display_and_ctrl_c_the_summary(tmp_path):
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-m", "onnxfuzz", "run", "div", "--dtype", "float32", "--time", "1h"],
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
    # A few blocks depend on timing and on the allocator's state.
    assert after["blocks"] >= 0.99 * before["blocks"] > 10_000
    assert after["features"][0]["judged"] == before["features"][0]["judged"]
    assert "uint64" in after["features"][0]["holes"]["dtype"]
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
