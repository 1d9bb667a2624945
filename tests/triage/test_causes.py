"""One finding per cause, on planted flaws."""

import json
from pathlib import Path

import numpy as np
import pytest

from onnxfuzz.case import codec
from onnxfuzz.triage.store import Store
from support.examples import div, example
from support.findings import cli
from support.paths import SUPPORT

F = np.float32


@pytest.fixture
def triage(tmp_path, monkeypatch):
    """Gives the ids that each case comes down to, with one reports folder for all."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT))

    def run(backend, flaws, *examples):
        monkeypatch.setenv("FLAWS", flaws)
        ids = []
        for made in examples:
            Path("case.onnx").write_bytes(codec.encode(made.case))
            result = cli("triage", "case.onnx", "--engine", f"backend:{backend}", "--json")
            ids.append({found["id"] for found in json.loads(result.stdout)})
        return ids

    return run


def widened(op, *after):
    return example([(op, ("a", "b"), ("y",)), *after], {"a": F([2, 5]), "b": F([[3]])})


def test_one_flaw_in_a_helper_of_five_operators_is_one_finding(triage):
    ids = triage("shared_flaws_backend", "rank", *map(widened, ("Add", "Sub", "Mul", "Max", "Min")))
    assert len(ids[0]) == 1 and ids == [ids[0]] * 5


@pytest.mark.parametrize("order", [1, -1])
def test_one_flaw_with_two_symptoms_is_one_finding(triage, order):
    error = widened("Add", ("Transpose", ("y",), ("z",), {"perm": (1, 0)}))
    first, second = triage("shared_flaws_backend", "rank", *[widened("Add"), error][::order])
    assert len(first) == 1 and first == second


def test_two_flaws_of_one_operator_are_two_findings(triage):
    tail = div(range(1, 20), [1] * 19, "float32")
    ids = triage("flawed", "floor tail zero", div([-7], [2], "int32"), div([1], [0], "int32"), tail)
    assert [len(one) for one in ids] == [1, 1, 1] and len(set.union(*ids)) == 3


def test_a_known_cause_does_not_hide_a_new_one_in_the_same_node(triage):
    both = example([("Add", ("a", "b"), ("y",))], {"a": np.uint8([3, 5]), "b": np.uint8([[1]])})
    known, found = triage("shared_flaws_backend", "rank unsigned", widened("Add"), both)
    assert len(found) == 2 and known < found


def test_a_size_is_a_trigger_whatever_its_value(triage):
    ((name,),) = triage("flawed", "tail", div(range(1, 20), [1] * 19, "float32"))
    cause = Store(Path("reports")).get(name).finding.cause
    assert (cause.cure.kind, cause.cure.values) == ("size", ("17",))
