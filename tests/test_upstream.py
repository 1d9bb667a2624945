"""The published bugs: the index, known.toml and the folders agree, and the cases still fail."""

import pytest

from making import ROOT
from onnxfuzz.engines.engine import Engine
from onnxfuzz.triage.replay import replay
from onnxfuzz.triage.store import Store

REPORTS = ROOT / "reports"


def test_every_published_bug_opens_and_is_known_and_indexed():
    store, index = Store(REPORTS), (REPORTS / "upstream" / "README.md").read_text()
    published = store.upstream()
    assert not store.problems
    assert len(published) == index.count("/report.md)") == len(list(REPORTS.glob("upstream/*/*/")))
    for stored in published:
        assert store.known[stored.finding.id].state == "known"
        assert f"({stored.path.relative_to(REPORTS / 'upstream')}/report.md)" in index
        assert stored.case().graph.nodes


def test_onnxruntimes_cases_fail_on_the_release_that_they_were_found_in():
    with Engine("onnxruntime") as engine:
        findings = [(stored, stored.finding) for stored in Store(REPORTS).upstream()]
        steady = [(stored, f) for stored, f in findings if not f.flaky and not f.asan]
        own = [stored for stored, f in steady if (f.engine, f.version) == (engine.name, engine.version)]
        if not own:
            pytest.skip(f"no published bug was found in onnxruntime {engine.version}")
        # Some depend on the processor's vector instructions.
        passing = [stored.path.name for stored in own if not replay(engine, stored).is_finding]
    assert len(passing) <= len(own) // 10, passing
