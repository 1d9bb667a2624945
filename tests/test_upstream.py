"""The catalogue: its records, cases and rendered reports agree, and the cases still fail."""

import ast
import json
import re
from pathlib import Path

import onnx
import pytest

from onnxfuzz.case import checker, codec
from onnxfuzz.engines.engine import Engine
from onnxfuzz.report import catalogue as pages
from onnxfuzz.report import catalogue_index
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
    assert (REPORTS / "upstream" / "README.md").read_text() == catalogue_index.index(bugs), (
        "run: make catalogue"
    )
    assert len(list(REPORTS.glob("upstream/*/*/report.md"))) == len(bugs)


def model_of_script(record):
    """The ONNX model that the published script builds, or the case's if it loads a file or a LiteRT model."""
    (script,) = re.findall(r"```python\n(.*?)```", pages.report_path(record, REPORTS).read_text(), re.DOTALL)
    if "helper.make_model(" not in script:
        return codec.model_bytes(record.case(REPORTS).graph)
    names = {}
    for statement in ast.parse(script).body:
        # The runtime is not imported, and nothing is run but what builds the model.
        source = ast.unparse(statement)
        builds = re.search(r"helper\.|^def with_attributes|^\w+ = \[\]$", source)
        if builds or re.match(r"(import|from) (numpy|onnx|ml_dtypes|base64|zlib)\b", source):
            exec(compile(ast.Module([statement], []), record.name, "exec"), names)
        if "model" in names:
            return names["model"]


def test_no_script_shows_a_bug_with_a_model_that_the_checker_refuses_unless_that_is_the_bug():
    for record in pages.bugs():
        model = model_of_script(record)
        refusal = checker.refusal(model)
        assert bool(refusal) == bool(record.checker), (record.name, refusal)
        if "No Op registered for SimplifiedLayerNormalization" in refusal:
            assert not checker.refusal(without_simplified_layer_norm(model)), record.name
        elif refusal:
            # No excuse covers a wrongly declared output.
            assert not re.search("existing (shape|elem type)|required but missing", refusal), record.name
            invalid_and_fatal = not record.evidence(REPORTS).defined and record.finding.crash
            same_fault = record.finding.kind == "error" and record.finding.detail.startswith("at load")
            assert invalid_and_fatal or same_fault, record.name


def without_simplified_layer_norm(data):
    """onnxruntime defines that operator in the standard domain. The checker skips it in any other."""
    model = onnx.ModelProto.FromString(data)
    for owner, nodes in [(model, model.graph.node), *((one, one.node) for one in model.functions)]:
        owner.opset_import.add(domain="unchecked", version=1)
        for node in nodes:
            if node.op_type == "SimplifiedLayerNormalization":
                node.domain = "unchecked"
    return model.SerializeToString()


@pytest.mark.parametrize(("name", "must_run"), [("resize-empty-input", False), ("hardmax-empty", True)])
def test_a_crash_on_a_model_of_doubtful_legality_may_be_fixed_with_an_error(name, must_run):
    (record,) = [one for one in records("tract") if one.name == name]
    text = pages.report_text(record, REPORTS)
    assert ("The model is valid, so it should run." in text) == must_run
    assert ("an error would be fine" in text) != must_run


def test_every_bug_has_a_rank_and_every_wrong_result_says_how_wrong():
    for record in pages.bugs():
        assert record.rank, record.name
        assert bool(record.rank.error) == (record.finding.kind == "mismatch"), record.name


def test_the_index_opens_with_twenty_bugs_that_may_be_filed_in_public():
    first = catalogue_index.file_first(records())
    assert [one.review.place for one in first] == list(range(1, len(first) + 1)) and len(first) >= 20
    for one in first:
        assert not (one.minor or one.finding.memory_error) and one.review.seen and one.review.tracker
    links = re.findall(r"\]\(([^)]+/report\.md)\)", (REPORTS / "upstream" / "README.md").read_text())
    assert links[: len(first)] == list(map(catalogue_index.report_link, first))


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
