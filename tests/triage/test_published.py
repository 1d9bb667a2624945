"""The published bugs that a user's model meets."""

import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from click.testing import CliRunner

import onnxfuzz
from onnxfuzz.case.codec import model_bytes
from onnxfuzz.cli.check import check_command
from onnxfuzz.engines.engine import Engine
from onnxfuzz.oracle.survey import survey
from onnxfuzz.report.published import published_bugs
from onnxfuzz.triage.catalogue import records
from onnxfuzz.triage.memory import Memory
from support.examples import example
from support.paths import ROOT

pytestmark = pytest.mark.skipif(
    onnxruntime.__version__ != "1.32.0", reason="these bugs are known to be in onnxruntime 1.32.0"
)
RECORDS = {record.name: record for record in records("onnxruntime")}
X = np.random.default_rng(0).standard_normal((1, 1, 9)).astype(np.float32)
BEFORE = 20


@pytest.fixture(scope="module")
def ort():
    with Engine("onnxruntime") as engine:
        yield engine


def deep(nodes, x, **constants):
    """The nodes read `t`, which equals `x`. The model is too long to be looked up as a whole."""
    names = ["x", *(f"x{i}" for i in range(1, BEFORE)), "t"]
    chain = [("Neg", (names[i],), (names[i + 1],)) for i in range(BEFORE)]
    return example([*chain, *nodes], {"x": x, **constants}, constants=constants, opset=19).case


def pooled(x, dilation=2):
    attrs = {"kernel_shape": (3,), "dilations": (dilation,), "auto_pad": "SAME_UPPER"}
    return deep([("MaxPool", ("t",), ("y",), attrs)], x)


def divided(x):
    """The optimiser turns (1 / t) * k into k / t, which is another number among integers."""
    nodes = [("Div", ("one", "t"), ("q",)), ("Mul", ("q", "k"), ("y",))]
    return deep(nodes, np.int32(x), one=np.int32(1), k=np.int32(7))


def met(engine, case):
    found = survey(engine, case)
    bugs = published_bugs(engine, case, found)
    return found.verdict.kind, [(bug.name, bug.node.op, bug.values) for bug in bugs]


def test_a_wrong_node_is_matched_and_its_harmless_twin_is_not(ort):
    assert met(ort, pooled(X)) == ("mismatch", [("pool-same-ignores-dilations", "MaxPool", "own")])
    assert met(ort, pooled(X, dilation=1)) == ("ok", [])


def test_a_bug_that_the_given_values_hide_is_shown_with_others(ort):
    assert met(ort, divided([2, 3])) == ("mismatch", [("divmul-fusion-integers", "Mul", "own")])
    assert met(ort, divided([1, 100])) == ("ok", [("divmul-fusion-integers", "Div", "other")])


def test_a_crash_is_traced_to_the_node_whose_values_cause_it(ort):
    nodes = [("Div", ("t", "two"), ("h",)), ("Div", ("h", "by"), ("u",)), ("Div", ("low", "u"), ("y",))]
    case = deep(nodes, np.int32([2]), two=np.int32([2]), by=np.int32([-1]), low=np.int32([-(2**31)]))
    (bug,) = published_bugs(ort, case, found := survey(ort, case))
    assert (found.verdict.kind, bug.name, bug.node.index) == (
        "div-signal",
        "div-min-by-minus-one",
        BEFORE + 2,
    )


def test_a_release_whose_own_case_passes_does_not_have_the_bug(ort, monkeypatch):
    monkeypatch.setattr(Memory, "fails_here", lambda self, finding: False)
    assert met(ort, pooled(X)) == ("mismatch", [])


def test_an_undisclosed_memory_error_is_not_described(ort):
    record = RECORDS["instancenorm-empty-axis"]
    case = record.case(ROOT / "reports")
    (bug,) = published_bugs(ort, case, survey(ort, case))
    assert record.private
    assert replace(bug, node=None) == type(bug)(record.finding.id, bug.title, "", None, "", "own")
    assert "withheld" in bug.title


def test_a_model_that_does_not_load_gets_the_link_and_the_workaround(tmp_path, monkeypatch):
    nodes = [("Relu", ("t",), ("r",)), ("Clip", ("r", "low", "high"), ("y",))]
    case = deep(nodes, np.int32([1, 9]), low=np.int32(0), high=np.int32(6))
    (path := tmp_path / "model.onnx").write_bytes(model_bytes(case.graph))
    monkeypatch.chdir(tmp_path)
    record, result = RECORDS["relu-clip-fusion-types"], onnxfuzz.check(path)
    (bug,) = result.published
    assert (result.verdict, bug.name, bug.title, bug.link) == (
        "error",
        record.name,
        record.title,
        record.link,
    )
    assert bug.node.index in (BEFORE, BEFORE + 1)
    assert "FuseReluClip" in bug.workaround
    (row,) = json.loads(CliRunner().invoke(check_command, [str(path), "--json"]).stdout)
    assert row["published"][0].keys() == {"name", "title", "link", "node", "workaround", "values"}
    assert row["published"][0]["node"].keys() == {"name", "op", "index"}
    printed = CliRunner().invoke(check_command, [str(path)]).stdout
    assert all(text in printed for text in (record.name, record.link, bug.workaround))
    assert list(tmp_path.iterdir()) == [path]
