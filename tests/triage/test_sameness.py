"""Nothing that is known hides something new, and what may be the same bug is shown as related."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

from onnxfuzz.campaign.executor import Executor
from onnxfuzz.campaign.failures import FailureQueue
from onnxfuzz.campaign.settings import Tally
from onnxfuzz.case import codec
from onnxfuzz.case.model import Case
from onnxfuzz.case.protos import to_graph
from onnxfuzz.engines.engine import Engine
from onnxfuzz.generate.editor import Example
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.compare import _worst
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage import pipeline
from onnxfuzz.triage.catalogue import records
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.index import Index
from onnxfuzz.triage.pipeline import Pipeline
from onnxfuzz.triage.reduce import Minimiser
from support.examples import div, example
from support.findings import cli
from support.paths import ROOT, SUPPORT


@pytest.fixture
def triage(tmp_path, monkeypatch):
    """Gives the exit code and the findings by state, and then marks them all as known."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT))

    def run(flaws, case, backend="overlapping_flaws"):
        monkeypatch.setenv("FLAWS", flaws)
        Path("case.onnx").write_bytes(codec.encode(case))
        result = cli("triage", "case.onnx", "--engine", f"backend:{backend}", "--json")
        cli("mark", "--all-new", "known")
        return result.exit_code, {found["state"]: found for found in json.loads(result.stdout)}

    return run


def gemm(size):
    a = np.arange(1, size * size + 1, dtype=np.float32).reshape(size, size)
    return example([("Gemm", ("a", "b"), ("y",), {"alpha": 2.0})], {"a": a, "b": a + 1}).case


def biased_gemm(size, **attributes):
    a = np.arange(1, size * size + 1, dtype=np.float32).reshape(size, size)
    return example([("Gemm", ("a", "b", "c"), ("y",), attributes)], {"a": a, "b": a + 1, "c": a + 2}).case


def queued(monkeypatch, flaws, *cases):
    """Gives a campaign's queue after it has been given the failure of each case."""
    monkeypatch.setenv("FLAWS", flaws)
    with Engine("backend:overlapping_flaws") as engine:
        executor, queue = Executor(engine, Tally()), FailureQueue(engine, Path("reports"), Tally(), tuple)
        for case in cases:
            queue.add(*executor.execute(case).failures[0])
    return queue


def parsed(body, shape):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
        g (float[2,3] a, bool k) => (float[{shape}] y) <int64[1] axes = {{0}}> {{ {body} }}""")
    return Case(to_graph(model, {"a", "k"}), (np.float32([[1, 2, 3], [4, 5, 6]]), np.array(True)))


def branch(node):
    return parsed(
        f"""y = If(k) <then_branch = t () => (float[1,3] p) {{ p = {node} }},
            else_branch = e () => (float[1,3] q) {{ q = ReduceMin<axes = [0]>(a) }}>""",
        "1,3",
    )


def test_a_known_wrong_value_does_not_hide_a_crash_with_the_same_trigger(triage):
    old = triage("alpha", gemm(2))[1]["new"]
    code, found = triage("alpha alpha-wild", gemm(5))
    new = found["new"]
    assert (code, new["kind"], new["severity"]) == (1, "crash", "critical")

    (related,) = json.loads(cli("show", new["id"], "--json").stdout)["related"]
    assert (related["id"], related["shares"]) == (old["id"], "site and trigger")
    assert [len(one["related"]) for one in json.loads(cli("list", "--json").stdout)] == [1, 1]
    cli("report")
    texts = [cli("show", new["id"]).stdout, Path(new["path"], "report.md").read_text()]
    texts.append(Path("reports/index.html").read_text())
    assert all(old["id"] in text and "same site and trigger" in text for text in texts)


def test_a_known_wrong_shape_does_not_hide_an_error_in_a_branch(triage):
    assert triage("keepdims", parsed("y = ReduceSum<keepdims = 0>(a, axes)", "3"))[0] == 1
    code, found = triage("keepdims nested-ReduceSum", branch("ReduceSum(a, axes)"))
    assert (code, found["new"]["kind"]) == (1, "error")


def test_a_known_error_in_a_branch_does_not_hide_that_of_another_operator(triage):
    flaws = "nested-ReduceSum nested-ReduceMax"
    old = triage(flaws, branch("ReduceSum(a, axes)"))[1]["new"]
    code, found = triage(flaws, other := branch("ReduceMax<axes = [0]>(a)"))
    assert code == 1 and found["new"]["id"] != old["id"]
    assert triage(flaws, other)[1]["known"]["id"] == found["new"]["id"]


def test_a_known_flaw_of_floats_does_not_hide_one_of_integers(triage):
    triage("rough", div([6], [3], "float32").case, "flawed")
    code, found = triage("rough floor", div([-7], [2], "int32").case, "flawed")
    assert code == 1 and "int" in found["new"]["title"]


def test_a_known_null_pointer_does_not_hide_a_wild_write(triage):
    assert triage("alpha-null", gemm(2))[1]["new"]["severity"] == "high"
    code, found = triage("alpha-wild", gemm(5))
    assert (code, found["new"]["severity"]) == (1, "critical")


@pytest.mark.parametrize(("spoil", "known"), [(lambda y: y, True), (np.zeros_like, False)])
def test_a_known_loss_of_digits_does_not_hide_a_gross_error(spoil, known):
    (record,) = (one for one in records("onnxruntime") if one.name == "dft-other-lengths-lose-digits")
    case = record.case(ROOT / "reports")

    class Bench:
        """A DFT that is wrong on long signals: just outside the bounds, and then spoilt."""

        tries, optimisers = 1, ()

        def verdict(self, example):
            (bounds,) = example.expected.outputs
            if bounds.hi.size < 2 * 257:
                return Verdict("ok")
            actual = spoil(bounds.hi + (bounds.hi - bounds.lo))
            worst = _worst(0, bounds, actual, np.zeros(actual.shape, bool))
            return Verdict("mismatch", symptom="wrong value", worst=worst)

    failure = Experiment(Bench(), Example(case, evaluate(case)))
    assert (Index([record.finding]).find(failure) is not None) == known


def test_a_known_bug_is_not_minimised_again(triage, monkeypatch):
    old = triage("alpha", gemm(2))[1]["new"]
    monkeypatch.setattr(Minimiser, "__init__", lambda *args, **kwargs: pytest.fail("it was minimised"))
    code, found = triage("alpha", gemm(5))
    assert (code, list(found), found["known"]["id"]) == (0, ["known"], old["id"])


def test_another_cause_never_gets_an_id_that_is_taken():
    one, two, three = (record.finding for record in records("onnxruntime")[:3])
    index = Index([one])
    index.learn(second := index.named(replace(two, id=one.id, aliases=())))
    third = index.named(replace(three, id=one.id, aliases=()))
    assert len({one.id, second.id, third.id}) == 3 and not second.aliases
    assert index.named(replace(two, id=one.id, aliases=())).id == second.id


def test_a_failure_that_reduces_to_a_known_bug_takes_its_report(triage, monkeypatch):
    """The look-up is made to miss, as it does when a control of the larger case gets in the way."""
    old = triage("alpha", gemm(2))[1]["new"]
    monkeypatch.setattr(Pipeline, "_look_up", lambda *args: None)
    monkeypatch.setattr(pipeline, "described", lambda *args: pytest.fail("it was described again"))
    with Engine("backend:overlapping_flaws") as engine:
        queue = FailureQueue(engine, Path("reports"), tally := Tally(), tuple)
        queue.add(*Executor(engine, tally).execute(gemm(5)).failures[0])
        assert queue.waiting == 1
        queue.work(None, lambda: False)
    assert (tally.finding_ids, queue.fresh) == ([old["id"]], [])


@pytest.mark.parametrize(("flaws", "waiting"), [("alpha-stale", 0), ("alpha-stale large", 1)])
def test_a_known_flaw_of_later_runs_explains_only_a_case_that_first_passes(triage, flaws, waiting):
    small = gemm(2)
    triage("alpha-stale", small._replace(options=small.options._replace(runs=2)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLAWS", flaws)
        with Engine("backend:overlapping_flaws") as engine:
            executor, case = Executor(engine, Tally()), gemm(5)
            executor.execute(case)
            queue = FailureQueue(engine, Path("reports"), Tally(), tuple)
            queue.add(*executor.execute(case).failures[0])
    assert queue.waiting == waiting


def test_several_known_flaws_in_one_node_are_looked_up_but_do_not_hide_another(triage, monkeypatch):
    attributes = {"alpha": 2.0, "beta": 3.0, "transA": 1}
    known = [triage(name, biased_gemm(2, **{name: x}))[1]["new"]["id"] for name, x in attributes.items()]
    for flaws, met in (("alpha beta", known[:2]), ("alpha beta transA", known), ("alpha beta large", [])):
        queue = queued(monkeypatch, flaws, biased_gemm(5, **attributes))
        assert (queue.waiting, queue.pipeline.meetings) == (not met, dict.fromkeys(met, 1))


def test_a_flaw_met_many_times_does_not_hide_one_that_needs_a_further_condition(triage, monkeypatch):
    triage("alpha-small", gemm(2))
    small, large = (biased_gemm(size, alpha=2.0, transA=1) for size in (2, 5))
    queue = queued(monkeypatch, "alpha-small alpha-transposed", *[small] * 10, large)
    assert (queue.pipeline.meetings.total(), queue.waiting) == (10, 1)


@pytest.mark.parametrize(("flaws", "waiting"), [("alpha", 0), ("alpha large", 1)])
def test_a_known_flaw_is_looked_up_in_a_branch_but_hides_nothing_there(triage, monkeypatch, flaws, waiting):
    triage("alpha", gemm(2))
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        g (float[2,2] a, float[5,5] b, bool k) => (float[2,2] y) {
            y = If(k) <then_branch = t () => (float[2,2] p) { p = Gemm<alpha = 3.0>(a, a) },
                else_branch = e () => (float[2,2] q) { s = ReduceSum(b) q = Add(a, s) }> }""")
    feeds = np.float32([[1, 2], [3, 4]]), np.ones((5, 5), np.float32), np.array(True)
    queue = queued(monkeypatch, flaws, Case(to_graph(model, {"a", "b", "k"}), feeds))
    assert (queue.waiting, queue.pipeline.meetings.total()) == (waiting, 1 - waiting)
