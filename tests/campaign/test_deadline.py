"""`--time` holds when an engine hangs. The deadline's clock moves only as the engine is waited for."""

import numpy as np
import pytest

from onnxfuzz.campaign.executor import Executor
from onnxfuzz.campaign.failures import FailureQueue
from onnxfuzz.campaign.settings import Tally
from onnxfuzz.engines import deadline
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.needs import Resources
from onnxfuzz.engines.process import Process
from onnxfuzz.errors import OutOfTime
from onnxfuzz.generate.feeds import alone
from onnxfuzz.oracle.judge import examine
from onnxfuzz.report import rerun
from onnxfuzz.triage.finding import Finding
from support.examples import div
from support.investigation import investigate
from support.paths import SUPPORT

TIMEOUT = 1.0
HANGS, PASSES = div([6, 8], [3, 2], np.uint8), div([6], [3], np.int32)


@pytest.fixture
def waits(monkeypatch):
    """The limits of the waits that timed out. Their sum is the deadline's clock."""
    limits, wait = [], Process.wait

    def counted(*args, **options):
        reply = wait(*args, **options)
        limits.extend(reply[1:] if reply[0] == "timeout" else ())
        return reply

    monkeypatch.setattr(Process, "wait", counted)
    monkeypatch.setattr(deadline, "monotonic", lambda: sum(limits))
    return limits


@pytest.fixture(scope="module")
def engine():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLAWS", "hang")
        patch.setenv("PYTHONPATH", str(SUPPORT), prepend=":")
        with Engine("backend:flawed", timeout=TIMEOUT) as started:
            yield started


def test_an_inner_deadline_is_never_the_later_one(waits):
    with deadline.within(5):
        with deadline.within(9):
            assert deadline.left() == 5
        with deadline.within(2):
            assert deadline.left() == 2
    assert deadline.left() == float("inf")


def test_a_run_that_is_cut_short_has_no_verdict_and_the_engine_goes_on(engine, waits):
    with deadline.within(0), pytest.raises(OutOfTime):
        examine(engine, HANGS.case)
    assert waits == []
    assert examine(engine, PASSES.case).kind == "ok"


def test_one_timeout_alone_is_no_hang(engine, waits):
    with deadline.within(TIMEOUT), pytest.raises(OutOfTime):
        examine(engine, HANGS.case)
    assert waits == [TIMEOUT]


@pytest.mark.parametrize(("seconds", "second_limit"), [(100, 3), (4, 2), (2, 1)])
def test_the_second_run_of_a_hang_fits_the_time_left(engine, waits, seconds, second_limit):
    with deadline.within(seconds):
        verdict = examine(engine, HANGS.case)
    assert (verdict.kind, waits) == ("hang", [TIMEOUT, second_limit])
    assert f"within {second_limit} s" in verdict.detail


def test_a_confirmed_hang_is_a_finding_with_no_time_left_to_minimise(engine, waits):
    with deadline.within(2 * TIMEOUT):
        (evidence,) = investigate(engine, HANGS.case, seconds=1e6)
    assert (evidence.finding.kind, evidence.finding.minimal, waits) == ("hang", False, [TIMEOUT] * 2)


def test_a_campaign_keeps_a_case_until_there_is_time_to_show_that_it_hangs(engine, waits, tmp_path):
    FailureQueue(engine, tmp_path, Tally(), tuple).postpone(HANGS.case)
    hurried = FailureQueue(engine, tmp_path, Tally(), tuple)
    with deadline.within(0):
        hurried.resume()
        hurried.work(None, lambda: False)
    assert hurried.postponed
    assert not hurried.waiting

    later = FailureQueue(engine, tmp_path, Tally(), tuple)
    with deadline.within(2 * TIMEOUT):
        later.resume()
        later.work(None, lambda: False)
    assert [(one.finding.kind, one.finding.repro_fails) for one in later.fresh] == [("hang", None)]
    assert waits == [TIMEOUT] * 2
    assert not list((tmp_path / "pending").rglob("*.onnx"))


def test_only_an_unknown_hang_is_waited_for_a_second_time(engine, waits, tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "timeout", 0.25)
    monkeypatch.setattr("onnxfuzz.triage.probe._QUICK_HANG", 0.1)
    monkeypatch.setattr("onnxfuzz.engines.engine.needs_of", lambda case: Resources(0, 0))
    monkeypatch.setattr(rerun, "fails", lambda *_, **__: None)
    failures, executor = FailureQueue(engine, tmp_path, Tally(), tuple), Executor(engine, Tally())

    def meet(example):
        feeds = alone(*example)
        batch, before = executor.run(feeds), len(waits)
        (failure,) = executor.judge(feeds, batch, failures.is_known).failures
        assert failure[1].kind == "hang"
        return failure, max(waits[before:], default=0) > engine.timeout

    failure, waited_again = meet(div(6, 3, np.uint8))
    assert waited_again
    failures.add(*failure)
    failures.work(None, lambda: False)
    assert not meet(HANGS)[1]


def test_a_script_that_is_cut_short_neither_fails_nor_passes(engine, waits, tmp_path):
    (tmp_path / "repro.py").write_text("import time\ntime.sleep(20)\n")
    with deadline.within(0):
        assert rerun.fails(tmp_path, engine, Finding("", "hang", "", (), "", "", (), ""), "", 60) is None
