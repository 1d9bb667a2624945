"""A report states only the conditions and workarounds that were tested."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from onnxfuzz.case.model import Graph, Node, Port
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Refused
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.report import describe
from onnxfuzz.triage.cause import Cause, Condition, FlawSite, Kind
from onnxfuzz.triage.claims import claims_of
from onnxfuzz.triage.conditions import KINDS
from onnxfuzz.triage.derive import cause_of
from onnxfuzz.triage.experiment import Experiment
from support.examples import example
from support.investigation import investigate

F = np.float32
ERROR = Verdict("error", "no", outcome=Refused(phase="run", message="the buffer is lost", unsupported=False))


class Planted:
    """An engine that raises an error on the cases which a function picks."""

    optimisers, version, tries = (), "1", 1

    def __init__(self, fails):
        self.fails = fails

    def verdict(self, made):
        return ERROR if self.fails(made.case) else Verdict("ok")


def claims(made, fails):
    failure = Experiment(Planted(fails), made)
    assert failure.fails
    return {(x.clause, x.workaround, x.general) for x in claims_of(failure, cause_of(failure, ()))}


def tan(*values):
    return example([("Tan", ("x",), ("y",))], {"x": F(values)})


def test_a_condition_that_fresh_cases_confirm_is_general():
    found = claims(tan(-1), lambda case: any((x < 0).any() for x in case.tensors().values()))
    assert found == {
        ("the input of the Tan holds a negative value", "use no negative value in the input of the Tan", True)
    }


def test_a_condition_that_only_the_minimal_case_needs_is_not_stated():
    def fails(case):
        return any((x != 1).any() for x in case.tensors().values())

    assert Kind.NEGATIVE in {c.kind for c in cause_of(Experiment(Planted(fails), tan(-1)), ()).trigger}
    assert claims(tan(-1), fails) == set()


def test_a_condition_is_only_observed_if_no_fresh_case_fails():
    found = claims(
        tan(-1.2345), lambda case: any(np.array_equal(x, F([-1.2345])) for x in case.tensors().values())
    )
    assert found and not any(general for *_, general in found)


def test_an_attribute_that_fails_with_any_value_is_named_without_one():
    made = example(
        [("DepthToSpace", ("x",), ("y",), {"blocksize": 1, "mode": "CRD"})], {"x": np.ones((1, 1, 1, 1), F)}
    )
    assert claims(made, lambda case: "mode" in case.graph.nodes[0].attrs) == {
        ("the DepthToSpace has the attribute mode", "leave out the DepthToSpace's `mode` attribute", True)
    }


def test_an_empty_name_at_the_end_of_the_inputs_is_a_trigger():
    made = example([("Clip", ("x", ""), ("y",))], {"x": F([1])})
    failure = Experiment(Planted(lambda case: "" in case.graph.nodes[0].inputs), made)
    cause = cause_of(failure, ())
    assert cause.trigger == (cause.cure,) == (Condition(Kind.EMPTY_NAME, "Clip"),)
    assert claims_of(failure, cause)[0].clause == 'the last input of the Clip is named ""'


def test_a_graph_output_that_only_a_branch_reads_is_a_trigger():
    branch = Graph((Node("Neg", ("t",), ("r",), {}),), (), {}, (Port("r", np.dtype(F), (1,)),), 17)
    nodes = [("Abs", ("x",), ("t",)), ("If", ("c",), ("y",), {"then_branch": branch, "else_branch": branch})]
    made = example(nodes, {"x": F([1]), "c": True}, outputs=["t", "y"])
    failure = Experiment(Planted(lambda case: len(case.graph.outputs) == 2), made)
    assert cause_of(failure, ()).cure == Condition(Kind.OUTPUT_TOO, "Abs")


def test_an_omitted_attribute_is_to_be_set():
    tensors = {"X": np.ones((1, 1, 1), F), "W": np.ones((1, 4, 1), F), "R": np.ones((1, 4, 1), F)}
    found = claims(
        example([("LSTM", ("X", "W", "R"), ("Y",))], tensors),
        lambda case: "hidden_size" not in case.graph.nodes[0].attrs,
    )
    assert found == {("the LSTM has no hidden_size", "set the LSTM's `hidden_size` attribute", True)}


@pytest.mark.parametrize("seed", range(8))
def test_a_flaky_failure_gets_no_invented_trigger(seed):
    rng = np.random.default_rng(seed)
    bench = Planted(lambda case: rng.random() < 0.8)
    bench.tries = 8
    made = example([("Tan", ("x",), ("y",))], {"x": np.float64([-20, 3])})
    failure = Experiment(bench, made, ERROR)
    cause = cause_of(failure, ())
    assert cause.trigger == () and claims_of(failure, cause) == ()


def test_every_kind_of_condition_has_its_class():
    assert set(KINDS) == set(Kind) - {Kind.LOSSLESS}


@pytest.mark.skipif(onnx.__version__ not in ("1.24.0",), reason="the bug is known in these releases")
def test_the_reference_roi_align_fails_only_in_old_opsets():
    tensors = {"X": F([[[[1, 2], [3, 4]]]]), "rois": F([[-1, 0, 1, 1]]), "b": np.int64([0])}
    made = example([("RoiAlign", ("X", "rois", "b"), ("y",))], tensors, opset=13)
    with Engine("reference") as engine:
        finding = investigate(engine, made.case, seconds=120)[0].finding
    assert dict(describe.facts(finding))["Fails only when"] == "the opset is 10 to 15"
    assert "negative" not in str(describe.account(finding, None, True))

    # An older release stored a trigger that it had not tested, and no claims.
    negative = Condition(Kind.NEGATIVE, "RoiAlign", "rois")
    old = replace(finding, claims=(), causes=(Cause(FlawSite(ops=("RoiAlign",)), "", (negative,), negative),))
    assert "Fails only when" not in dict(describe.facts(old))
    assert not describe.account(old, None, True).workaround
    assert describe.title(old).startswith("RoiAlign returns 1, expected 1.25")
