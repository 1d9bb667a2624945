"""A frequent failure hides no other, and a failure that is not looked into is counted."""

import math

import numpy as np
import pytest

from onnxfuzz.campaign import backlog, campaign
from onnxfuzz.campaign.executor import Executor
from onnxfuzz.campaign.failures import FailureQueue
from onnxfuzz.campaign.fuzzer import Fuzzer
from onnxfuzz.campaign.settings import Settings, Tally
from onnxfuzz.campaign.targets import source_for
from onnxfuzz.cli.run import summary_json, summary_text
from onnxfuzz.engines.engine import Engine
from onnxfuzz.generate.feeds import Feeds
from onnxfuzz.report import nightly
from onnxfuzz.triage.pipeline import Pipeline
from support.examples import div, example, lstm, lstm_tensors
from support.paths import SUPPORT


@pytest.fixture(scope="module")
def engine():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLAWS", "floor zero tail clip")
        patch.setenv("PYTHONPATH", str(SUPPORT), prepend=":")
        with Engine("backend:flawed") as started:
            yield started


def add(queue, made):
    (failure,) = Executor(queue.engine, Tally()).execute(made.case).failures
    queue.add(*failure)


def test_the_feeds_after_a_failing_one_are_judged(engine):
    stacks = [np.int32([[-7], [6], [-9]]), np.int32([[2], [3], [2]])]
    feeds = Feeds(div([-7], [2], np.int32).case, 3, stacks, None, frozenset(), {})
    executor = Executor(engine, Tally())
    result = executor.judge(feeds, executor.run(feeds))
    assert [one.case.feeds[0].item() for one, _ in result.failures] == [-7, -9]
    assert executor.tally.verdicts == {"mismatch": 2, "ok": 1}


def test_cases_like_a_frequent_crash_are_still_run(engine, tmp_path):
    settings = Settings(seconds=None, corpus=tmp_path / "corpus", reports=tmp_path, seeds=False)
    fuzzer = Fuzzer("div", source_for("div", engine.support, 0, (), ("int32",)), engine, settings)
    for dividend in range(25):
        add(fuzzer.failures, div([dividend + 1], [0], np.int32))
        fuzzer.failures.work(None, lambda: False)
    assert len(fuzzer.failures.fresh) == 1
    while fuzzer.tally.models < 200:
        fuzzer.step(64)
    assert fuzzer.tally.verdicts["div-signal"] + fuzzer.tally.verdicts["crash"] >= 5


def test_a_frequent_wrong_value_does_not_hide_a_crash_with_its_trigger(engine, tmp_path):
    queue = FailureQueue(engine, tmp_path, Tally(), tuple)
    for dividend in range(25):
        add(queue, div([-2 * dividend - 1], [2], np.int32))
        queue.work(None, lambda: False)
    add(queue, div([-7, -7], [2, 0], np.int32))
    queue.work(None, lambda: False)
    assert [one.finding.symptom for one in queue.fresh] == ["wrong value", "SIGFPE"]


def test_a_flood_is_counted_and_leaves_room_for_another_failure(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(backlog, "_ROOM", 3)
    queue = FailureQueue(engine, tmp_path, tally := Tally(), tuple)
    for dividend in (-3, -5, -7, -9):
        add(queue, div([dividend], [2], np.int32))
    add(queue, lstm(lstm_tensors(), clip=0.25))
    add(queue, div([-11], [2], np.int32))
    assert (queue.waiting, tally.dropped) == (3, 3)
    assert len(list((tmp_path / "pending").rglob("*.onnx"))) == 3
    queue.work(None, lambda: False)
    assert [one.finding.ops for one in queue.fresh] == [("Div",), ("LSTM",)]


def test_dropped_failures_are_reported(tmp_path, monkeypatch):
    read = campaign.Handle.read

    def with_seven_dropped(handle):
        read(handle)
        handle.tally.dropped = 7

    monkeypatch.setattr(campaign.Handle, "read", with_seven_dropped)
    settings = Settings(("div",), ("reference",), None, 1, corpus=tmp_path / "c", reports=tmp_path / "r")
    summary = campaign.run_campaign(settings)
    assert summary_json(summary, settings, [])["dropped"] == 7
    assert "the triage queue was full: 7." in summary_text(summary, settings, [])
    for count in (0, 7):
        text = nightly.summary(nightly.Night(summary.started, dropped=count), [], [], "low")
        assert ("was full: 7." in text, "queue" in text) == (bool(count), bool(count))


def test_a_small_failure_is_looked_into_before_a_large_one(engine, tmp_path):
    queue = FailureQueue(engine, tmp_path, Tally(), tuple)
    nodes = [("Div", ("a", "b"), ("c",)), ("Div", ("c", "one"), ("d",))]
    add(queue, example(nodes, {"a": np.int32([7]), "b": np.int32([0]), "one": np.int32([1])}))
    add(queue, div([-7], [2], np.int32))
    queue.work(None, lambda: False)
    assert [one.finding.symptom for one in queue.fresh] == ["wrong value", "SIGFPE"]


def test_the_only_failure_of_its_kind_is_never_dropped(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(backlog, "_ROOM", 1)
    queue = FailureQueue(engine, tmp_path, tally := Tally(), tuple)
    for made in (div([-7], [2], np.int32), div([7], [0], np.int32), lstm(lstm_tensors(), clip=0.25)):
        add(queue, made)
    assert (queue.waiting, tally.dropped) == (3, 0)
    assert [one.failure is not None for one in queue._backlog.entries] == [True, False, False]
    queue.work(None, lambda: False)
    assert len(queue.fresh) == 3
    assert not list((tmp_path / "pending").rglob("*.onnx"))


@pytest.fixture
def examined(monkeypatch):
    """The operators of each failure that goes through the pipeline, where no look-up recognises any."""
    order, causes = [], Pipeline.causes
    monkeypatch.setattr(Pipeline, "_look_up", lambda *args: None)

    def noted(pipeline, probe, start, *args, **kwargs):
        order.append(" ".join(node.op for node in start.case.graph.nodes))
        return causes(pipeline, probe, start, *args, **kwargs)

    monkeypatch.setattr(Pipeline, "causes", noted)
    return order


def test_a_repeat_in_another_graph_waits_for_a_larger_failure_of_a_new_kind(engine, tmp_path, examined):
    queue = FailureQueue(engine, tmp_path, Tally(), tuple)
    add(queue, div([-7], [2], np.int32))
    nodes = [("LSTM", ("X", "W", "R"), ("Y",), {"hidden_size": 4}), ("Div", ("a", "b"), ("c",))]
    add(queue, example(nodes, {**lstm_tensors(), "a": np.int32([-9]), "b": np.int32([2])}, outputs="Yc"))
    nodes = [("Div", ("a", "b"), ("c",)), ("Div", ("c", "a"), ("d",)), ("Div", ("d", "a"), ("e",))]
    add(queue, example(nodes, {"a": np.int32([7]), "b": np.int32([0])}))
    queue.work(None, lambda: False)
    assert examined == ["Div", "Div Div Div", "LSTM Div"]


def test_an_exhausted_kind_gets_a_small_share_and_the_end_of_the_campaign(engine, tmp_path, examined):
    queue = FailureQueue(engine, tmp_path, Tally(), tuple)
    queue._spent = -math.inf  # The share of the other kinds never runs out.
    for dividend in range(-3, -15, -2):
        add(queue, div([dividend], [2], np.int32))
    queue.work(0, lambda: False)
    assert (len(examined), queue.waiting) == (4, 2)  # One finding, two misses and one more.
    add(queue, div([7], [0], np.int32))
    queue.work(0, lambda: False)
    assert (len(queue.fresh), queue.waiting) == (2, 2)
    queue.work(None, lambda: False)
    assert not queue.waiting


def test_saved_failures_are_run_only_when_their_turn_comes(engine, tmp_path, monkeypatch):
    for made in (div([-7], [2], np.int32), div([7], [0], np.int32)):
        FailureQueue(engine, tmp_path, Tally(), tuple).postpone(made.case)
    first, second = (FailureQueue(engine, tmp_path, Tally(), tuple) for _ in range(2))
    with monkeypatch.context() as patch:
        patch.setattr(engine, "run", lambda case: pytest.fail("a case was run"))
        first.resume()
        second.resume()
    first.work(None, lambda: False)
    monkeypatch.setattr(engine, "run", lambda case: pytest.fail("a case was triaged twice"))
    second.work(None, lambda: False)
    assert (len(first.fresh), second.waiting) == (2, 0)


def test_a_further_feed_of_a_waiting_model_is_looked_up_at_its_turn(engine, tmp_path, monkeypatch):
    stacks = [np.int32([[-7], [-9], [-11]]), np.int32([[2], [2], [2]])]
    feeds = Feeds(div([-7], [2], np.int32).case, 3, stacks, None, frozenset(), {})
    executor, queue = Executor(engine, Tally()), FailureQueue(engine, tmp_path, Tally(), tuple)
    settled, settle = [], queue.pipeline.settle
    monkeypatch.setattr(queue.pipeline, "settle", lambda *args: settled.append(args) or settle(*args))
    for failure in executor.judge(feeds, executor.run(feeds)).failures:
        queue.add(*failure)
    assert (queue.waiting, len(settled)) == (3, 1)
    queue.work(None, lambda: False)
    assert list(queue.pipeline.meetings.values()) == [3]


def test_a_wrong_result_with_a_special_value_goes_after_one_without(engine, tmp_path, examined):
    queue = FailureQueue(engine, tmp_path, Tally(), tuple)
    add(queue, div([np.inf, *range(1, 17)], [1] * 17, np.float32))
    add(queue, lstm(lstm_tensors(), clip=0.25))
    queue.work(None, lambda: False)
    assert examined == ["LSTM", "Div"]
