"""The account of operators and dtypes that the page and `coverage` share."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from onnxfuzz.campaign import corpus
from onnxfuzz.case.model import Case, Graph, Node, Port
from onnxfuzz.engines.engine import Engine
from onnxfuzz.kernels.dtypes import BY_NAME
from onnxfuzz.native.crash import Crash
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.features import uses
from onnxfuzz.oracle.judge import assess
from onnxfuzz.report.conformance import Cell, ConformanceTable, table_path, write_table
from onnxfuzz.report.history import EngineRun, OperatorCounts, Run, read_runs, record_run, timestamp
from onnxfuzz.report.matrix import engine_accounts, is_operator
from onnxfuzz.triage.catalogue import records
from onnxfuzz.triage.cause import Cause, FlawSite
from onnxfuzz.triage.known import mark
from onnxfuzz.triage.store import Store
from support.findings import add, binary, cli, division, finding


def results(reports, engine="onnxruntime"):
    store = Store(reports)
    (account,) = (a for a in engine_accounts(store, read_runs(reports), store.all()) if a.engine == engine)
    return {(op, d): cell.result for op, cells in account.operators.items() for d, cell in cells.items()}


def campaign(reports, trials, version="1", engine="onnxruntime"):
    part = EngineRun(supported={"Div": ["float32", "int32", "int64"], "Mod": ["int32"]}, trials=trials)
    record_run(reports, Run(timestamp(), engines={engine: version}, by_engine={engine: part}))


def test_no_case_or_finding_of_a_real_campaign_lies_in_an_untested_cell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = cli("run", "graph", "--engine", "reference", "--runs", 300, "--seed", 1, "--jobs", 1)
    assert ran.exit_code in (0, 1), ran.output
    table, store = results(Path("reports"), "reference"), Store(Path("reports"))
    kept = [case for _, case in corpus.read(corpus.stored(Path("corpus"), "reference"), {})]
    with Engine("reference") as engine:
        kept = [
            one for one in kept if assess(engine, one, evaluate(one), engine.run(one)).kind != "unsupported"
        ]
    cases = [*kept, *(stored.case() for stored in store.all())]
    used = {(use.op, use.dtype) for case in cases for use in uses(case, evaluate(case))}
    used = {(op, dtype) for op, dtype in used if is_operator(op) and dtype != "none"}
    assert len(used) > 50 and {table[place] for place in used} <= {"right", "wrong", "undecided"}
    assert {"right", "untested"} <= set(table.values())
    assert all(is_operator(op) and dtype in BY_NAME for op, dtype in table)

    (covered,) = json.loads(cli("coverage", "--engine", "reference", "--json").stdout)
    shown = {(cell["op"], cell["dtype"]): cell["result"] for cell in covered["cells"]}
    # The replay is one more campaign, so it may only add to what was tested.
    assert all(shown[place] == result for place, result in table.items() if result in ("right", "wrong"))


@pytest.mark.parametrize("name", ["string", "float8_e5m2", "int4", "uint2"])
def test_a_rare_dtype_counts_as_itself(name):
    x = np.array(["a"], object) if name == "string" else np.ones(1, BY_NAME[name])
    node = Node("Identity", ("x",), ("y",), {})
    case = Case(Graph((node,), (Port("x", x.dtype, (1,)),), {}, (Port("y", x.dtype, (1,)),), 25), (x,))
    assert [use.dtype for use in uses(case, evaluate(case))] == [name]


def test_an_operator_whose_output_has_the_choice_of_types_counts_under_that():
    node = Node("ConstantOfShape", ("s",), ("y",), {"value": np.int8([1])})
    case = Case(Graph((node,), (), {"s": np.int64([2])}, (Port("y", np.dtype("int8"), (2,)),), 21), ())
    assert [use.dtype for use in uses(case, evaluate(case))] == ["int8"]


def test_a_finding_marks_every_dtype_and_operator_that_fails_alike_until_it_is_fixed(tmp_path):
    campaign(tmp_path, {"Div|float32": OperatorCounts(5, True), "Div|int64": OperatorCounts(5, True)})
    cause = Cause(FlawSite(ops=("Div",), sharers=("Mod",)), "wrong value")
    store, found = Store(tmp_path), finding(dtypes=("int32", "int64"), causes=(cause,))
    add(store, found, division())
    wrong = {place for place, result in results(tmp_path).items() if result == "wrong"}
    assert wrong == {("Div", "int32"), ("Div", "int64"), ("Mod", "int32")}
    mark(store.known_path, found.id, "fixed")
    assert [results(tmp_path)["Div", dtype] for dtype in ("int32", "int64")] == ["undecided", "right"]


def test_each_published_bug_marks_a_cell_wrong(tmp_path):
    store = Store(tmp_path)
    published = [one for one in store.published("tract") if one.path.is_file()]
    (account,) = engine_accounts(store, [], published)
    marked = {
        name for cells in account.operators.values() for cell in cells.values() for name in cell.findings
    }
    assert marked == {one.finding.id for one in published} and "wrong" in account.results("RNN")


def test_only_a_pass_on_the_latest_release_makes_a_cell_right(tmp_path):
    campaign(tmp_path, {"Div|float32": OperatorCounts(5, True)})
    campaign(
        tmp_path, {"Div|int32": OperatorCounts(5), "Div|int64": OperatorCounts(refused=True)}, version="2"
    )
    table = results(tmp_path)
    assert [table["Div", d] for d in ("float32", "int32", "int64")] == [
        "undecided",
        "undecided",
        "unsupported",
    ]


def test_a_failure_of_the_sweep_outweighs_a_campaign_that_passed(tmp_path):
    campaign(tmp_path, {"Div|float32": OperatorCounts(5, True), "Div|int32": OperatorCounts(5, True)})
    cells = [Cell("Div", "float32", "wrong", cases=3), Cell("Div", "int32", "untested")]
    swept = ConformanceTable("onnxruntime", "1", timestamp(), 1, True, cells)
    write_table(table_path(tmp_path, "onnxruntime"), swept)
    assert [results(tmp_path)["Div", dtype] for dtype in ("float32", "int32")] == ["wrong", "right"]


def test_an_older_record_still_counts(tmp_path):
    record_run(
        tmp_path, Run(timestamp(), engines={"tvm": "1"}, features={"StringSplit|other|shape|short": 2})
    )
    assert results(tmp_path, "tvm")["StringSplit", "string"] == "undecided"


def test_no_cell_or_record_of_a_pack_shows_where_a_memory_error_is(tmp_path, monkeypatch):
    monkeypatch.delenv("ONNXFUZZ_PASSPHRASE", raising=False)
    reports, out = tmp_path / "reports", tmp_path / "out"
    campaign(reports, {"Div|float32": OperatorCounts(5, True), "Mod|int32": OperatorCounts(5)})
    wild = replace(finding(kind="crash", ops=("Mod",)), crash=Crash("SIGSEGV", "run", memory_error=True))
    add(Store(reports), wild, binary("Mod", np.int32([1]), np.int32([1])))
    cells = [Cell("Mod", "int32", "wrong", cases=1, findings=(wild.id,))]
    write_table(table_path(reports, "ort"), ConformanceTable("onnxruntime", "1", timestamp(), 1, True, cells))
    assert results(reports)["Mod", "int32"] == "wrong"
    assert cli("pack", out, "--reports", reports, "--corpus", tmp_path / "corpus").exit_code == 0
    table, page = results(out / "reports"), (out / "reports/index.html").read_text()
    assert (table["Mod", "int32"], table["Div", "float32"]) == ("untested", "right")
    assert not re.search(f'title="[^"]*: (wrong|undecided)"|{wild.id}', page) and "leaves out memory" in page
    assert not any("Mod|" in path.read_text() for path in out.rglob("*.json"))


def test_a_published_wrong_container_keeps_what_the_engine_returned(tmp_path):
    wrong = [record for record in records() if record.finding.kind == "mismatch" and not record.private]
    assert [record.name for record in wrong if not record.actual] == []
    (record,) = (one for one in wrong if one.name == "sequence-insert-at-end")
    assert record.evidence(tmp_path).actual[0].dtype.names == ("seq(tensor(uint16))",)
