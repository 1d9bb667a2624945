"""A loss beyond 1% is counted under its trade's catalogue entry, and is not minimised."""

import json

import pytest

from onnxfuzz.campaign.failures import FailureQueue
from onnxfuzz.campaign.settings import Tally
from onnxfuzz.case import codec
from onnxfuzz.engines.engine import Engine
from onnxfuzz.oracle.judge import examine
from onnxfuzz.triage.catalogue import records
from onnxfuzz.triage.reduce import Minimiser
from support.findings import cli
from support.traded import TRADED, needs_the_trades, two_grids


@pytest.fixture(autouse=True)
def no_minimiser(monkeypatch):
    monkeypatch.setattr(Minimiser, "__init__", lambda *args, **kwargs: pytest.fail("it was minimised"))


def test_each_default_trade_has_one_entry():
    entries = sorted(one.finding.trade for one in records("onnxruntime") if one.finding.trade)
    assert entries == sorted([*TRADED, "lossy-float16-sums"])


@needs_the_trades
def test_a_campaign_counts_each_trade_under_its_entry(tmp_path):
    entries = {one.finding.trade: one.finding.id for one in records("onnxruntime")}
    with Engine("onnxruntime") as engine:
        queue = FailureQueue(engine, tmp_path, tally := Tally(), tuple)
        for make, _ in TRADED.values():
            example = make()
            queue.add(example, examine(engine, example.case))
    assert not queue
    assert tally.finding_ids == [entries[name] for name in TRADED]


@needs_the_trades
def test_triage_of_a_users_model_gives_the_entry(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.onnx").write_bytes(codec.model_bytes(two_grids().case.graph))
    (found,) = json.loads(cli("triage", "mine.onnx", "--json").stdout)
    assert found["published"]["name"] == "double-qdq-merged"
    assert not (tmp_path / "reports" / "private").exists()
