"""`onnxfuzz conformance`, on a runtime that knows only Sin and Div."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from onnxfuzz.campaign.conformance import ConformanceRun
from onnxfuzz.engines.engine import Engine
from onnxfuzz.generate.sweep import Sweep
from onnxfuzz.report.conformance import Cell, ConformanceTable, read_tables, table_path, write_table
from onnxfuzz.report.conformance_text import tables_markdown
from onnxfuzz.triage.store import Store
from support.findings import add, cli, finding
from support.paths import ROOT

SPEC = "backend:changing_backend"
FLOATS = ["conformance", "--engine", SPEC, "--dtype", "float32"]
REPORTS = Path("reports")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    shutil.copy(ROOT / "tests/support/changing_backend.py", tmp_path)
    monkeypatch.chdir(tmp_path)


def results(cells):
    return {cell.op: cell.result for cell in cells}


def test_a_cell_is_right_wrong_or_unsupported_and_is_stored(monkeypatch):
    monkeypatch.setenv("SIN", "wrong")
    done = cli(*FLOATS, "--op", "Sin", "--op", "Div", "--op", "Cos", "--json")
    assert done.exit_code == 1
    sin, div, cos = json.loads(done.stdout)
    assert set(sin) >= {"op", "dtype", "result", "opsets", "cases", "findings"}
    assert (sin["result"], div["result"], cos["result"]) == ("wrong", "right", "unsupported")
    assert sin["findings"] == [one.finding.id for one in Store(REPORTS).all()] != []
    assert (div["opsets"], cos["opsets"], cos["cases"]) == ([13, 14], [], 0)
    (table,) = read_tables(REPORTS, {})
    assert table.complete
    assert results(table.cells) == {"Sin": "wrong", "Div": "right", "Cos": "unsupported"}


@pytest.mark.parametrize("form", [[], ["--markdown"]])
def test_two_engines_stand_side_by_side(form):
    done = cli(*FLOATS, "--engine", "reference", "--op", "Div", "--op", "Cos", *form)
    rows = [line.replace("|", " ").split() for line in done.stdout.splitlines()]
    assert done.exit_code == 0
    assert ["Cos", "float32", "unsupported", "right"] in rows
    assert ["Div", "float32", "right", "right"] in rows


def test_a_run_that_is_stopped_hides_no_failure_and_calls_nothing_right_unseen(monkeypatch):
    monkeypatch.setenv("SIN", "wrong")
    with Engine(SPEC) as engine:
        run = ConformanceRun(engine, Sweep(engine.support, ["Sin", "Div"], ["float32"]), REPORTS)
        table = run.run(stop=lambda: run.tally.cases == 1)
    assert not table.complete
    assert results(table.cells) == {"Sin": "wrong", "Div": "untested"}
    assert len(list(REPORTS.glob("pending/*/*.onnx"))) == 1


def test_an_error_is_a_finding_where_the_engine_claims_the_cell(monkeypatch):
    monkeypatch.setenv("SIN", "error")
    with Engine(SPEC) as engine:
        support = replace(engine.support, dtypes=frozenset({"float32"}))
        table = ConformanceRun(engine, Sweep(support, ["Sin"], ["float32", "float64"]), REPORTS).run()
    assert [cell.result for cell in table.cells] == ["wrong", "unsupported"]


def test_a_run_that_judges_nothing_is_no_pass():
    done = cli(*FLOATS, "--op", "Cos")
    assert done.exit_code == 2
    assert "nothing was tested" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--op", "Sine"], "there is no operator 'Sine'"),
        (["--op", "Not"], "no operator of --op takes a dtype of --dtype"),
        (["--json", "--markdown"], "not both"),
    ],
)
def test_bad_usage_is_named(arguments, words):
    done = cli(*FLOATS, *arguments)
    assert done.exit_code == 2
    assert words in done.stderr


def test_a_users_file_is_left_alone():
    path = table_path(REPORTS, "backend-changing_backend")
    path.parent.mkdir(parents=True)
    path.write_text("{}")
    assert "in the way" in cli(*FLOATS, "--op", "Div").stderr
    assert path.read_text() == "{}"


def test_a_partial_sweep_keeps_the_other_cells_of_its_own_release_only():
    def store(version, *cells):
        write_table(table_path(REPORTS, "e"), ConformanceTable("e", version, "", 1, True, list(cells)))
        return results(read_tables(REPORTS, {})[0].cells)

    store("1", Cell("Sin", "float32", "wrong"), Cell("Div", "float32", "right"))
    assert store("1", Cell("Sin", "float32", "right")) == {"Sin": "right", "Div": "right"}
    assert store("2", Cell("Sin", "float32", "right")) == {"Sin": "right"}


def test_markdown_ties_no_memory_error_to_an_operator():
    stored = add(Store(REPORTS), finding(symptom="unwritten output"))
    cell = Cell("Div", "int32", "wrong", findings=(stored.finding.id,))
    text = tables_markdown([ConformanceTable("e", "1", "", 1, True, [cell])], [stored])
    assert "| Div | int32 | wrong |" in text
    assert stored.finding.id not in text
