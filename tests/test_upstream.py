"""The published bugs: the index, known.toml and the folders agree, and the cases still fail."""

import pytest

from making import ROOT
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Died, Refused
from onnxfuzz.generate.editor import Example
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage import naming
from onnxfuzz.triage.replay import replay
from onnxfuzz.triage.store import Store

REPORTS = ROOT / "reports"


def test_every_published_bug_opens_and_is_known_and_indexed():
    store, index = Store(REPORTS), (REPORTS / "upstream" / "README.md").read_text()
    published = store.upstream()
    assert not store.problems
    bugs = {stored.path: stored for stored in published if stored.path.parents[1] == REPORTS / "upstream"}
    assert len(bugs) == index.count("/report.md)")
    assert bugs.keys() == {path for path in REPORTS.glob("upstream/*/*/") if path.name != "wontfix"}
    for stored in published:
        assert stored.state == ("wontfix" if stored.path.parent.name == "wontfix" else "known")
        assert stored.case().graph.nodes
        if stored.path in bugs:
            assert f"({stored.path.relative_to(REPORTS / 'upstream')}/report.md)" in index
        elif stored.state == "known":
            assert stored.entry == bugs[stored.path.parents[1]].entry


def test_every_published_id_is_the_one_that_its_case_gets():
    for stored in Store(REPORTS).upstream():
        finding, case = stored.finding, stored.case()
        phase = finding.detail.partition(":")[0].removeprefix("at ")
        refused = Refused(phase, finding.detail, False) if finding.kind == "error" else None
        outcome = Died(finding.crash) if finding.crash else refused
        verdict = Verdict(finding.kind, symptom=finding.symptom, outcome=outcome)
        optimised = naming.OPTIMISER_ON in finding.needs
        name = naming.name_of(
            finding.engine, Example(case, evaluate(case)), verdict, finding.optimiser, optimised
        )
        assert name.id == finding.id, stored.path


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
