"""The questions that triage puts to an engine."""

import numpy as np

from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Returned, TimedOut
from onnxfuzz.triage.probe import Probe
from support.examples import example


def negation(size):
    return example([("Neg", ("x",), ("y",), {})], {"x": np.ones(size, np.float32)})


def test_an_edit_that_hangs_gets_one_short_run_but_is_still_a_hang_on_its_own(monkeypatch):
    wrong, hanging, limits = negation(2), negation(1), []

    def run(case, timeout=None):
        if case.feeds[0].size == 2:
            return Returned([case.feeds[0]])
        limits.append(timeout)
        return TimedOut(seconds=timeout or engine.timeout, phase="run")

    with Engine("onnxruntime", timeout=600) as engine:
        monkeypatch.setattr(engine, "run", run)
        probe = Probe(engine, wrong.case)
        mismatch = probe.verdict(wrong)
        assert mismatch.kind == "mismatch"
        assert not probe.fails_like(hanging, mismatch)
        (limit,) = limits
        assert limit < engine.timeout
        assert probe.verdict(hanging).kind == "hang"
