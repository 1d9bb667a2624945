"""`--baseline`, `--op` and the catalogue: a run fails only for news."""

import json
from pathlib import Path

import numpy as np
import pytest

from onnxfuzz.case import codec
from support.examples import div, example
from support.findings import cli, division, seed_a_zero_divisor
from support.paths import SUPPORT

FLAWED, OLDER = "backend:flawed", "backend:older"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT))
    Path("older.py").write_text("import flawed\n\nflawed.FLAWS = {'zero'}\nprepare = flawed.prepare\n")
    seed_a_zero_divisor(tmp_path / "corpus")


def fuzz(command, *more):
    result = cli(command, "div", "--runs", 400, "--seed", 1, "--json", *more)
    assert result.stdout, result.stderr
    return result.exit_code, json.loads(result.stdout)


@pytest.mark.parametrize("command", ["run", "ci"])
def test_only_what_the_baseline_lacks_fails(command, monkeypatch):
    monkeypatch.setenv("FLAWS", "zero")
    code, result = fuzz(command, "--engine", FLAWED, "--baseline", OLDER)
    assert (code, [one["state"] for one in result["findings"]]) == (0, ["inherited"])
    monkeypatch.setenv("FLAWS", "zero rough")
    code, result = fuzz(command, "--engine", FLAWED, "--baseline", OLDER)
    assert code == 1
    assert [one["kind"] for one in result["findings"] if one["state"] != "inherited"] == ["mismatch"]


@pytest.mark.parametrize("command", ["run", "ci"])
def test_what_the_new_build_mends_is_listed(command):
    fuzz("run", "--engine", OLDER)
    code, result = fuzz(command, "--engine", FLAWED, "--baseline", OLDER)
    assert code == 0 and len(result["mended"]) == 1 and "zero divisor" in result["mended"][0]


@pytest.mark.parametrize(("command", "key"), [("check", "verdict"), ("triage", "state")])
def test_a_given_case_is_inherited_only_if_the_baseline_fails_alike(command, key, monkeypatch):
    monkeypatch.setenv("FLAWS", "zero floor")
    Path("zero.onnx").write_bytes(codec.encode(division(b=(0, 1))))
    Path("floor.onnx").write_bytes(codec.encode(div([-7], [2], "int32").case))
    for path, code in (("zero.onnx", 0), ("floor.onnx", 1)):
        result = cli(command, path, "--engine", FLAWED, "--baseline", OLDER, "--json")
        (row,) = json.loads(result.stdout)
        assert (result.exit_code, row[key] == "inherited") == (code, not code)


def test_mark_takes_all_that_is_new(monkeypatch):
    monkeypatch.setenv("FLAWS", "zero rough")
    assert fuzz("run", "--engine", FLAWED)[0] == 1
    marked = cli("mark", "--all-new", "known", "--json")
    assert marked.exit_code == 0, marked.stderr
    assert len(json.loads(marked.stdout)) == 2
    assert fuzz("run", "--engine", FLAWED)[0] == 0


def test_a_bug_that_needs_none_of_the_wanted_operators_is_stored_and_fails_nothing(monkeypatch):
    monkeypatch.setenv("FLAWS", "unsigned")
    wanted = ("graph", "--engine", "backend:shared_flaws_backend", "--dtype", "uint8", "--json")
    nodes = [("Add", ("a", "a"), ("b",)), ("Transpose", ("b",), ("c",))]
    Path("corpus/seeds/graph").mkdir()
    Path("corpus/seeds/graph/a.onnx").write_bytes(codec.encode(example(nodes, {"a": np.uint8([3])}).case))
    for op, code in (("Transpose", 0), ("Add", 1)):
        result = cli("run", *wanted, "--runs", 30, "--seed", 1, "--op", op)
        found = json.loads(result.stdout)["findings"]
        assert (result.exit_code, [(one["ops"], one["state"]) for one in found]) == (code, [(["Add"], "new")])
