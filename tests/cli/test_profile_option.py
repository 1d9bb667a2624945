"""Profiles from the command line: drafting one, and its way to a campaign's jobs and a night."""

import json
from pathlib import Path

import click
import pytest

from onnxfuzz.case import codec
from onnxfuzz.cli.main import main
from onnxfuzz.engines.profile_file import read_profile
from support.findings import cli, division

ENGINE = ("--engine", "backend:partial_runtime")
RUNTIME = """
from onnx.reference import ReferenceEvaluator

class Model:
    def __init__(self, model):
        self.graph, self.evaluator = model.graph, ReferenceEvaluator(model)
        self.types = {port.type.tensor_type.elem_type for port in model.graph.output}

    def run(self, inputs):
        ops = {node.op_type for node in self.graph.node}
        if "Sin" in ops or ("Div" in ops and 6 in self.types):
            raise KeyError("no entry")
        outputs = self.evaluator.run(None, {port.name: x for port, x in zip(self.graph.input, inputs)})
        if "Abs" in ops and not outputs[0].size:
            raise IndexError("a bug")
        if "Neg" in ops and not outputs[0].size:
            raise ValueError("neg.cc:12: size 0 is not supported")
        return [y.astype("float32") if y.dtype == "float64" else y for y in outputs]

prepare = Model
"""
NO_INT32 = 'format = 1\nengine = "backend:partial*"\n[[unsupported]]\nops = ["Div"]\ndtypes = ["int32"]\n'


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("partial_runtime.py").write_text(RUNTIME)
    Path("div.onnx").write_bytes(codec.encode(division()))
    Path("p.toml").write_text(NO_INT32)


def test_every_command_that_takes_an_engine_takes_a_profile():
    commands = [main.get_command(click.Context(main), name) for name in main.list_commands(None)]
    commands += [inner for command in commands for inner in getattr(command, "commands", {}).values()]
    flags = [{flag for option in command.params for flag in option.opts} for command in commands]
    assert {"--profile" in own for own in flags if "--engine" in own} == {True}


def test_a_draft_declares_what_is_lacked_and_not_the_bug():
    ops = ("--op", "Sin", "--op", "Abs", "--op", "Neg")
    assert cli("profile", *ENGINE, *ops, "-o", "draft.toml").exit_code == 0
    draft = read_profile(Path("draft.toml"))
    limits = [(one.ops, one.dtypes, one.excuses) for one in draft.unsupported]
    assert limits == [((), ("float64",), "results"), (("Sin",), (), "errors")]
    assert [(one.pattern, one.about) for one in draft.error] == [(r"size \d+ is not supported", "Neg")]
    assert cli("profile", *ENGINE, "-o", "p.toml").exit_code == 2 and Path("p.toml").read_text() == NO_INT32


def test_check_takes_a_profile_only_for_its_engine():
    assert cli("check", "div.onnx", *ENGINE).exit_code == 1
    (row,) = json.loads(cli("check", "div.onnx", *ENGINE, "--profile", "p.toml", "--json").stdout)
    assert row["verdict"] == "unsupported"
    other = cli("check", "div.onnx", "--profile", "p.toml")
    assert other.exit_code == 2 and "not of onnxruntime" in other.stderr


def test_declaring_a_limit_closes_its_finding_and_reaches_the_jobs():
    assert cli("triage", "div.onnx", *ENGINE).exit_code == 1
    Path("p.toml").write_text(
        NO_INT32 + "ranks = ['>0', 0]\n"
    )  # With ranks, a few such cases are still made.
    assert cli("init", *ENGINE, "--profile", "p.toml", "--baseline", "none", "--source", "x").exit_code == 0
    night = cli("ci", "div", *ENGINE, "--dtype", "int32", "--dtype", "float32", "--runs", 300, "--json")
    (finding,) = json.loads(cli("list", "--state", "closed", "--json").stdout)
    assert (night.exit_code, finding["state"]) == (0, "closed")
    assert "error" not in json.loads(night.stdout)["verdicts"]
    assert cli("triage", "div.onnx", *ENGINE, "--profile", "none").exit_code == 1
