"""What storing a finding may cost: a published bug is neither minimised nor has its script run."""

import numpy as np
import pytest

from onnxfuzz.campaign.executor import Executor
from onnxfuzz.campaign.failures import FailureQueue
from onnxfuzz.campaign.settings import Tally
from onnxfuzz.engines.engine import Engine
from onnxfuzz.report import rerun
from onnxfuzz.triage.reduce import Minimiser
from support.examples import div

HAS_THE_BUG = ("1.23.2", "1.32.0")
MIN_BY_MINUS_ONE = "352856d5ec23"


def test_a_published_bug_is_stored_from_its_record(tmp_path, monkeypatch):
    monkeypatch.setattr(Minimiser, "__init__", lambda *args, **kwargs: pytest.fail("it was minimised"))
    monkeypatch.setattr(rerun, "fails", lambda *args: pytest.fail("its script was run"))
    case = div([[5, np.iinfo(np.int64).min], [7, 9]], [3, -1], np.int64).case
    with Engine("onnxruntime") as engine:
        if engine.version not in HAS_THE_BUG:
            pytest.skip(f"this bug is known to be in onnxruntime {HAS_THE_BUG}")
        queue = FailureQueue(engine, tmp_path, Tally(), tuple)
        queue.add(*Executor(engine, Tally()).execute(case).failures[0])
    (stored,) = queue.fresh
    assert (stored.finding.id, stored.finding.repro_fails, queue.waiting) == (MIN_BY_MINUS_ONE, True, 0)
    assert (stored.path / "repro.py").exists()
