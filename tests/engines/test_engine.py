"""What the worker promises, whatever the runtime does."""

import os
import signal
import subprocess
import sys

import ml_dtypes
import numpy as np
import psutil
import pytest

from onnxfuzz.case.model import Case, Options
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import POISON, Died, Refused, TimedOut
from onnxfuzz.errors import HarnessError
from support import sample_engine
from support.paths import SUPPORT
from support.sample_engine import MIN, batch, case, graph


@pytest.fixture(scope="module")
def engine():
    with sample_engine.start() as started:
        yield started


def pid(engine):
    return engine.run(case("Pid")).outputs[0].item()


def test_a_batch_comes_back_stacked(engine):
    result = batch(engine, "Div", [[6, 8], [9, -7]], [[2, 4], [3, 2]])
    assert result.stacked[0].tolist() == [[3, 2], [3, -3]]
    assert result.outcome(1).outputs[0].tolist() == [3, -3]
    assert list(result.news) == [0, 0]


def test_runs_that_differ_or_fail_keep_their_own_outcomes(engine):
    result = batch(engine, "Prefix", [[1, 0], [-1, 0], [4, 0]], [[5, 6]] * 3)
    assert result.stacked is None
    assert [result.outcome(run).outputs[0].tolist() for run in (0, 2)] == [[5], [5, 6]]
    assert result.outcome(1).phase == "run"
    assert batch(engine, "Prefix", [[1, 0], [4, 0]], [[5, 6]] * 2).stacked is None


def test_a_death_belongs_to_its_run_and_the_engine_goes_on(engine):
    result = batch(engine, "Div", [[1], [MIN], [1]], [[1], [-1], [1]])
    assert [type(result.outcome(run)) for run in range(3)] == [type(None), Died, type(None)]
    assert engine.run(case("Div", [8], [2])).outputs[0].tolist() == [4]


def test_a_failed_load_is_the_outcome_of_every_run(engine):
    result = batch(engine, "AbortAtLoad", [[1], [1]], [[1], [1]])
    assert [(result.outcome(r).crash.signal, result.outcome(r).crash.phase) for r in (0, 1)] == [
        ("SIGABRT", "load")
    ] * 2


def test_only_a_recognised_refusal_is_unsupported(engine):
    assert engine.run(case("Lacking")) == Refused("load", "NotImplementedError: no such operator", True)
    assert engine.run(case("Unfamiliar")) == Refused("load", "ValueError: this is not supported", False)


def test_a_hang_times_out(engine):
    hang = case("Hang")
    engine.run(hang._replace(feeds=case("Hang", [0]).feeds))  # The model stays loaded.
    assert engine.run(hang, timeout=1) == TimedOut("run", 1)
    assert engine.run(case("Hang", [0])).outputs[0].tolist() == [0]


def test_runaway_memory_is_a_death(engine, monkeypatch):
    monkeypatch.setattr(engine.supervisor, "memory_limit", 32 << 20)
    assert engine.run(case("Grow", [64]), timeout=60).crash.signal == "memory"


def test_the_model_is_kept_for_the_same_graph_and_options(engine):
    counting = case("Runs")
    assert [engine.run(counting).outputs[0].item() for _ in range(2)] == [1, 2]
    assert engine.run(counting._replace(options=Options(runs=3))).outputs[0].item() == 3
    assert engine.run(case("Runs")).outputs[0].item() == 1


def test_refresh_gives_a_new_process(engine):
    first = pid(engine)
    assert pid(engine) == first
    engine.refresh()
    assert pid(engine) != first


def test_a_death_while_freeing_is_not_blamed_on_the_next_case(engine):
    pid(engine)
    guilty = case("FreeingDiv", [6], [2])
    assert engine.run(guilty).outputs[0].tolist() == [3]
    assert engine.run(case("Div", [8], [2])).outputs[0].tolist() == [4]
    assert [suspect.graph for suspect in engine.suspects] == [guilty.graph]
    engine.refresh()
    assert engine.run(engine.suspects.pop()).crash.signal == "SIGABRT"


def test_a_worker_killed_between_cases_is_not_blamed_on_the_next(engine):
    worker = psutil.Process(pid(engine))
    worker.kill()
    while worker.status() != psutil.STATUS_ZOMBIE:
        os.sched_yield()
    assert engine.run(case("Div", [8], [2])).outputs[0].tolist() == [4]


@pytest.mark.parametrize(
    "feed",
    [
        np.array(1.5, np.float16),
        np.zeros((2, 0, 3), np.int64),
        np.array([True, False]),
        np.array([1.5, -2], ml_dtypes.bfloat16),
        np.array([["a", "é\n"]], object),
        np.array("a", object),
        np.arange(12.0).reshape(3, 4).T,
        np.arange(1 << 18, dtype=np.int64),
    ],
    ids=lambda feed: f"{feed.dtype}{feed.shape}",
)
def test_any_tensor_crosses_unchanged(engine, feed):
    for output in engine.run(Case(graph("Echo", feed.dtype), (feed, feed))).outputs:
        np.testing.assert_array_equal(output, feed, strict=True)


def test_a_write_to_an_input_is_seen(engine):
    result = batch(engine, "Clobber", [[0], [1], [0]], [[5], [5], [5]])
    assert [result.outcome(run).clobbered for run in range(3)] == [(), (1,), ()]


@pytest.mark.parametrize("size", [1, 7, 1024, 100_000])
def test_a_read_past_an_input_faults(engine, size):
    crash = engine.run(case("ReadPastInput", [0] * size, [0] * size)).crash
    assert (crash.signal, crash.reason, crash.memory_error) == ("SIGSEGV", "invalid memory access", True)


@pytest.mark.parametrize("size", [2, 40, 100_000])
def test_an_unwritten_output_shows_the_poison(engine, size):
    (output,) = engine.run(case("SkipLast", [3] * size, [0] * size)).outputs
    assert output[-2] == 3
    assert output[-1:].tobytes() == bytes([POISON] * 4)


def test_asan_catches_a_small_overrun_and_poisons_too():
    with sample_engine.start(asan=True) as engine:
        engine.self_test()
        crash = engine.run(case("WritePastOutput")).crash
        assert (crash.reason, crash.memory_error) == ("heap-buffer-overflow", True)
        assert engine.run(case("SkipLast")).outputs[0].tobytes() == bytes([POISON] * 4)
        assert engine.run(case("Div", [1], [0])).crash.division == "zero-divisor"


def test_the_runtime_prints_nowhere_and_leaves_no_core(capfd):
    with sample_engine.start() as engine:
        worker = psutil.Process(pid(engine))
        assert worker.rlimit(psutil.RLIMIT_CORE) == (0, 0)
        engine.run(case("Chatter"))
        assert engine.run(case("Abort", [7])).crash.stderr == "last words 7\n"
    assert tuple(capfd.readouterr()) == ("", "")


def test_an_interrupt_does_not_hand_its_answer_to_the_next_case(engine):
    def interrupt(*_):
        raise KeyboardInterrupt

    pid(engine)
    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            engine.run(case("Hang"), timeout=60)
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        assert isinstance(engine.run(case("Hang"), timeout=0.2), TimedOut)
        assert engine.run(case("Div", [8], [2])).outputs[0].tolist() == [4]
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


FUZZER = """
import os, signal, support.sample_engine as s
signal.signal(signal.SIGINT, lambda *_: None)
engine = s.start()
pid = lambda: engine.run(s.case("Pid")).outputs[0].item()
first = pid()
os.killpg(0, signal.SIGINT)
signal.signal(signal.SIGALRM, lambda *_: print(first, second, flush=True))
second = pid()
signal.setitimer(signal.ITIMER_REAL, 0.1)
engine.run(s.case("Hang"), timeout=600)
"""


def test_ctrl_c_spares_the_worker_and_a_killed_fuzzer_leaves_no_process(tmp_path):
    environment = {**os.environ, "PYTHONPATH": str(SUPPORT.parent), "TMPDIR": tmp_path}
    with subprocess.Popen(
        [sys.executable, "-c", FUZZER], stdout=subprocess.PIPE, env=environment, start_new_session=True
    ) as fuzzer:
        try:
            first, second = fuzzer.stdout.readline().split()
            family = psutil.Process(fuzzer.pid).children(recursive=True)
        finally:
            fuzzer.kill()
    assert first == second
    assert len(family) == 3
    _, left = psutil.wait_procs(family, timeout=60)
    assert [process for process in left if process.status() != psutil.STATUS_ZOMBIE] == []


def test_closing_ends_both_processes_and_keeps_the_cpu_time():
    descriptors = psutil.Process().num_fds()
    with sample_engine.start() as engine:
        worker = psutil.Process(pid(engine))
        parent = worker.parent()
    assert not worker.is_running() and not parent.is_running()
    assert engine.cpu_seconds() > 0
    assert psutil.Process().num_fds() <= descriptors
    with pytest.raises(HarnessError, match="closed"):
        pid(engine)


def test_the_loss_of_the_parent_is_an_error_and_no_finding():
    with sample_engine.start() as engine:
        psutil.Process(pid(engine)).parent().kill()
        with pytest.raises(HarnessError, match="SIGKILL"):
            engine.refresh()
            pid(engine)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_runtime", "no_such_runtime"),
        ("x = 1", "no function `prepare`"),
        ("import os, sys; print('bad driver', file=sys.stderr); os.abort()", "SIGABRT\nbad driver"),
    ],
)
def test_an_engine_that_cannot_start_names_the_cause(tmp_path, monkeypatch, source, cause):
    (tmp_path / "mine.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    with Engine("backend:mine") as engine, pytest.raises(HarnessError, match=cause):
        engine.self_test()


def test_a_backend_may_be_a_class_on_the_python_path(tmp_path, monkeypatch):
    (tmp_path / "classy.py").write_text(
        "from onnx.backend.base import Backend, BackendRep\n"
        "class Rep(BackendRep):\n"
        "    def run(self, inputs): return inputs[0] - inputs[1]\n"
        "class Mine(Backend):\n"
        "    @classmethod\n"
        "    def prepare(cls, model): return Rep()\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with Engine("backend:classy") as engine:
        assert [o.tolist() for o in engine.run(case("Sub", [5, 7], [1, 2])).outputs] == [[4, 5]]


def test_an_import_that_hangs_is_named(tmp_path, monkeypatch):
    (tmp_path / "sleepy.py").write_text("import time\ntime.sleep(3600)\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ONNXFUZZ_START_SECONDS", "3")
    with (
        Engine("backend:sleepy") as engine,
        pytest.raises(HarnessError, match=r"import .* 2 of .*sleepy\.py"),
    ):
        engine.self_test()


SPAWNING = """
import subprocess, numpy as np
def spawn(alone):
    return subprocess.Popen(["sleep", "600"], start_new_session=alone).pid
at_import = [spawn(False), spawn(True)]
class Model:
    def run(self, inputs): return [np.array([spawn(False), spawn(True), *at_import])]
def prepare(model): return Model()
"""


def test_what_a_backend_starts_ends_with_it(tmp_path, monkeypatch):
    (tmp_path / "spawning.py").write_text(SPAWNING)
    monkeypatch.chdir(tmp_path)
    with Engine("backend:spawning") as engine:
        children = list(map(psutil.Process, engine.run(case("Any")).outputs[0].tolist()))
        engine.refresh()
        children[0].wait(30)  # A worker takes its own group with it.
        assert all(child.is_running() for child in children[1:])
    assert not any(child.is_running() for child in children)


def test_earlier_feeds_run_first_on_the_same_model_and_only_then(engine):
    plain = case("Runs")
    assert engine.run(plain).outputs[0].item() == 1
    assert engine.run(plain._replace(earlier=(plain.feeds,) * 2)).outputs[0].item() == 3
    assert engine.run(plain).outputs[0].item() == 1


def test_a_large_result_stays_whole_after_later_ones(engine):
    feeds = [np.full((3, 1 << 17), n, np.int32)[:, 1:] for n in (1, 2)]
    results = [engine.run(Case(graph("Echo"), (feed, -feed))).outputs for feed in feeds]
    for feed, (first, second) in zip(feeds, results, strict=True):
        assert np.array_equal(first, feed) and np.array_equal(second, -feed)
