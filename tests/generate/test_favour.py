"""A campaign on Arm spends its runs on float16 and the quantised operators."""

import numpy as np
import pytest

from onnxfuzz.campaign import corpus
from onnxfuzz.campaign.fuzzer import Fuzzer
from onnxfuzz.campaign.settings import Settings
from onnxfuzz.campaign.targets import source_for
from onnxfuzz.case import codec
from onnxfuzz.engines.engine import Engine
from onnxfuzz.generate import favour, mutate
from support.examples import div
from support.graph_sources import graph_source

pytestmark = pytest.mark.usefixtures("quiet_numpy")


def kept_of(count, cpu, **wanted):
    source = graph_source(0, **wanted)
    source.cpus = (cpu,)
    return list(filter(None, (favour.steered(source, mutate.fresh(source)) for _ in range(count))))


def share(proposals):
    return sum(favour.is_favoured(proposal.case) for proposal in proposals) / len(proposals)


def test_most_cases_on_arm_are_favoured_and_some_are_not():
    assert share(kept_of(200, "avx2")) < 0.5 < 0.7 < share(kept_of(200, "neon")) < 1


@pytest.mark.parametrize(("cpu", "wanted"), [("avx2", {}), ("neon", {"dtypes": ["float32"]})])
def test_nothing_is_dropped_on_x86_or_from_what_the_user_asked_for(cpu, wanted):
    assert len(kept_of(30, cpu, **wanted)) == 30


def test_the_x86_corpus_runs_on_arm_with_its_favoured_entries_first(tmp_path):
    settings = Settings(corpus=tmp_path / "corpus", reports=tmp_path / "reports", seeds=False)
    work = corpus.folders(settings.corpus, "onnxruntime", "graph", shipped=False)[0]
    # The smaller entry would run first on x86.
    corpus.put(work, codec.encode(div([6], [3], np.float32).case))
    corpus.put(work, codec.encode(div([6] * 50, [3] * 50, np.float16).case))
    with Engine("onnxruntime") as engine:
        source = source_for("graph", engine.support, 0)
        source.cpus = ("neon",)
        fuzzer = Fuzzer("graph", source, engine, settings)
        fuzzer._corpus.scan()
        queued = filter(None, (fuzzer._next(1) for _ in range(80)))
        stored = [one.feeds.case for one in queued if one.stored]
    assert [(case.feeds[0].dtype, case.options.cpu) for case in stored] == [
        (np.float16, "neon"),
        (np.float32, "neon"),
    ]
