"""A planted error makes its own cell of the conformance table wrong, and no other."""

import importlib

import pytest

from support.paths import ROOT


def test_an_error_in_an_operator_that_other_cases_hold_marks_only_its_own_cell(monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    benchmark = importlib.import_module("conformance_errors")
    assert benchmark.hosts(["SequenceMap"])["Identity"] == {"SequenceMap"}
    table = benchmark.table("Identity", ["Identity", "SequenceMap", "Tanh"])
    assert {cell: result for cell, result in table.items() if result != "right"} == {
        ("Identity", "float32"): "wrong"
    }
