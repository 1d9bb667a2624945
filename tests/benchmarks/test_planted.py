"""The three defining bugs are found from an empty corpus, within a count of cases, at the right line."""

import importlib.util
from pathlib import Path

import pytest

from onnxfuzz.campaign.campaign import run_campaign
from onnxfuzz.campaign.settings import Settings
from onnxfuzz.native import build
from onnxfuzz.triage.store import Store

_spec = importlib.util.spec_from_file_location(
    "planted", Path(__file__).parents[2] / "benchmarks" / "planted.py"
)
planted = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(planted)

CASES = 3000


def test_every_patch_applies_and_changes_its_kernel(tmp_path):
    assert len(planted.bugs()) >= 25
    texts = {planted.plant(bug, tmp_path).read_text() for bug in planted.bugs()}
    assert len(texts - {source.read_text() for source in build.OWN_SOURCES}) == len(planted.bugs())


@pytest.mark.parametrize(
    ("bug", "kind", "reason", "statements"),
    [
        ("div-no-zero-check", "div-signal", "integer-divide-by-zero", ("= a / b;", "/ divisor)")),
        ("div-constant-check-only", "div-signal", "integer-divide-by-zero", ("= a / b;",)),
        ("lstm-unsigned-stride", "crash", "unsigned-integer-overflow", ("? -x_stride",)),
    ],
)
def test_a_defining_bug_is_found(tmp_path, bug, kind, reason, statements):
    source = planted.plant(bug, tmp_path)
    places = {"corpus": tmp_path / "corpus", "reports": tmp_path / "reports"}
    target, engine = planted.target_of(bug), f"native:{source}"
    run_campaign(Settings((target,), (engine,), None, CASES, 1, seeds=False, stop_at_first=True, **places))
    stored = Store(places["reports"]).all()
    assert stored
    for one in stored:
        finding = one.finding
        file, line = finding.crash.source.split(":")
        assert (finding.kind, finding.crash.reason, file) == (kind, reason, source.name)
        assert any(text in source.read_text().splitlines()[int(line) - 1] for text in statements)
        assert finding.repro_fails
        if bug == "div-constant-check-only":
            graph = one.case().graph
            assert graph.nodes[0].inputs[1] not in graph.constants
