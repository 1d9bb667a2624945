"""`tools/catalogue.py` keeps every record ranked, and the index follows the ranks."""

import runpy
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from onnxfuzz.case import checker, codec
from onnxfuzz.case.model import Port
from onnxfuzz.report.catalogue_index import file_first, ranked
from onnxfuzz.triage import catalogue
from onnxfuzz.triage.rank import BugRank
from onnxfuzz.triage.store import Store
from support.findings import add, finding
from support.paths import ROOT

BUGS = {one.name: one for one in catalogue.records("onnxruntime")}
WRONG, CRASH, ERROR = "gather-strings-first-only", "recurrent-empty-batch", "squeeze-omitted-axes"
INVALID, MEMORY = "stft-zero-frame-length", "roialign-empty-image"


@pytest.fixture
def tool(tmp_path, monkeypatch):
    """Runs the tool on a catalogue of a few bugs that have no rank yet."""
    cases = {name: BUGS[name].case(ROOT / "reports") for name in (WRONG, CRASH, INVALID, MEMORY)}
    monkeypatch.setattr(catalogue, "FOLDER", tmp_path / "catalogue")
    for name, case in cases.items():
        catalogue.save(replace(BUGS[name], rank=None, review=None, checker=""), case, tmp_path / "reports")
    names = runpy.run_path(str(ROOT / "tools" / "catalogue.py"))
    names["store"].__globals__.update(ROOT=tmp_path, REPORTS=tmp_path / "reports")
    return lambda *words: CliRunner().invoke(names["main"], words)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((CRASH, "--title", "A title"), "--exporter"),
        ((WRONG, "--exporter", "torch"), "--error large"),
        ((CRASH, "--exporter", "torch", "--error", "small"), "--error large"),
        ((CRASH, "--exporter", "none", "--common"), "cannot be common"),
        ((INVALID, "--exporter", "none"), "frame_length must be greater than 0"),
        ((CRASH, "--exporter", "torch", "--checker", "No reason."), "accepts the model"),
    ],
)
def test_a_bug_that_lacks_what_it_must_state_is_refused_and_left_as_it_was(tool, words, message):
    before = catalogue.records()
    result = tool("edit", *words)
    assert result.exit_code == 2 and message in result.output
    assert catalogue.records() == before


def test_a_providers_finding_cannot_overwrite_a_record_of_the_cpu_provider(tool, tmp_path):
    before = catalogue.records()
    stored = add(Store(tmp_path / "hunt"), finding(engine="onnxruntime:WebGPU"))
    result = tool("same", str(stored.path), WRONG)
    assert result.exit_code == 2 and "triage the finding there first" in result.output
    assert catalogue.records() == before


def test_an_edit_keeps_the_labels_that_it_does_not_name(tool):
    assert tool("edit", WRONG, "--exporter", "torch", "--error", "small").exit_code == 0
    assert tool("edit", WRONG, "--common").exit_code == 0
    assert [one.rank for one in catalogue.records() if one.rank] == [BugRank("torch", "model", True, "small")]


def test_the_list_to_file_first_makes_room_and_takes_no_memory_error(tool):
    def review(name, place):
        result = tool("review", name, "--place", place, "--seen", "A loop.", "--tracker", "Nothing.")
        return result.exit_code, [(one.review.place, one.name) for one in file_first(catalogue.records())]

    review(WRONG, "1")
    assert review(CRASH, "1") == (0, [(1, CRASH), (2, WRONG)])
    assert review(MEMORY, "1") == (2, [(1, CRASH), (2, WRONG)])
    assert review(CRASH, "0") == (0, [(1, WRONG)])


def test_bugs_are_ranked_by_their_exporter_and_then_by_their_effect():
    def bug(name, exporter, **labels):
        return replace(BUGS[name], rank=BugRank(exporter, "model", **labels), review=None)

    major = [
        bug(WRONG, "torch", common=True, error="large"),
        bug(CRASH, "torch", common=True),
        bug(ERROR, "torch", common=True),
        bug(WRONG, "torch", common=True, error="small"),
        bug(MEMORY, "none"),
        bug(WRONG, "torch", error="large"),
        bug(ERROR, "torch"),
    ]
    minor = [
        bug(WRONG, "torch", error="large", doubtful=True),
        bug(WRONG, "torch", error="small"),
        bug(WRONG, "none", error="large"),
    ]
    assert ranked(reversed(major + minor)) == major + minor
    assert [one for one in major + minor if one.minor] == minor


@pytest.mark.parametrize("shape", [None, (None,) * 4])
def test_an_output_that_is_declared_wrongly_is_declared_as_onnx_infers_it(shape):
    case = BUGS[WRONG].case(ROOT / "reports")
    outputs = (Port(case.graph.outputs[0].name, np.dtype(np.uint16), shape),)
    stale = case._replace(graph=replace(case.graph, outputs=outputs, serialised=None))
    assert checker.refusal(codec.model_bytes(stale.graph))
    assert not checker.refusal(codec.model_bytes(checker.redeclared(stale).graph))
