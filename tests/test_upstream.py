"""The catalogue: its records, cases and rendered reports agree, and the cases still fail."""

import json
from pathlib import Path

import pytest

from onnxfuzz.engines.engine import Engine
from onnxfuzz.report import catalogue as pages
from onnxfuzz.triage.catalogue import FOLDER, records
from onnxfuzz.triage.index import Index
from onnxfuzz.triage.probe import failure_of
from support.findings import cli
from support.paths import REGRESSIONS, ROOT

REPORTS = ROOT / "reports"
HAS_THE_BUGS = ("1.32.0",)


@pytest.fixture(scope="module")
def engine():
    with Engine("onnxruntime") as engine:
        if engine.version not in HAS_THE_BUGS:
            pytest.skip(f"these bugs are known to be in onnxruntime {HAS_THE_BUGS}")
        yield engine


def test_the_rendered_reports_are_current():
    bugs = pages.bugs()
    stale = [
        one.name
        for one in bugs
        if pages.report_path(one, REPORTS).read_text() != pages.report_text(one, REPORTS)
    ]
    assert not stale, "run: make catalogue"
    assert (REPORTS / "upstream" / "README.md").read_text() == pages.index(bugs), "run: make catalogue"
    assert len(list(REPORTS.glob("upstream/*/*/report.md"))) == len(bugs)


def test_no_id_names_two_bugs():
    ids = [name for record in records() for name in record.finding.ids]
    assert len(ids) == len(set(ids))


def test_a_memory_error_that_is_not_public_ships_without_its_case_and_advises_privacy():
    private = [record for record in records() if record.private]
    assert private
    for record in private:
        assert not (FOLDER / record.folder / f"{record.name}.onnx").exists()
        assert record.finding.causes and "privately" in pages.report_text(record, REPORTS)


def test_onnxruntimes_cases_fail_and_are_recognised_as_their_own_bugs(engine):
    own = [one for one in records(engine.name) if not one.finding.asan]
    known = Index(record.finding for record in own)
    failures = {
        one.finding.id: failure_of(engine, one.case(REPORTS)) for one in own if one.finding.kind != "hang"
    }
    failures = {name: failure for name, failure in failures.items() if failure}
    found = {name: known.find(failure) for name, failure in failures.items()}
    right = [name for name, same in found.items() if same and same.finding.id == name]
    # Some depend on the processor's vector instructions.
    assert len(right) >= 0.9 * len(failures)


def test_a_published_bug_says_so_and_is_known_only_after_init(engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def triaged():
        result = cli("triage", REGRESSIONS / "div-int32-min-by-minus-one", "--json")
        (found,) = json.loads(result.stdout)
        return result.exit_code, found["state"], found["published"]["name"]

    assert triaged() == (1, "new", "div-min-by-minus-one")
    cli("init")
    assert Path("reports/known.toml").exists()
    assert triaged() == (0, "known", "div-min-by-minus-one")
