"""A published bug is recognised in forms that were not published, and is not taken for its neighbours."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest

from onnxfuzz.case import codec
from onnxfuzz.case.uses import WEIGHTS_AS_INPUTS, WEIGHTS_EXTERNAL, WEIGHTS_OVERRIDDEN
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Died
from onnxfuzz.generate.editor import Example
from onnxfuzz.native.crash import Crash
from onnxfuzz.native.location import Location
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.catalogue import records
from onnxfuzz.triage.cause import Cause, Condition, FlawSite, Kind
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.index import Index
from onnxfuzz.triage.memory import Memory
from onnxfuzz.triage.probe import Confirmed, failure_of
from onnxfuzz.triage.shrinking import Shrinking
from onnxfuzz.triage.store import Store
from onnxfuzz.triage.variants import common_causes
from support.examples import example
from support.findings import cli
from support.paths import ROOT

PUBLISHED = {record.name: record for record in records("onnxruntime")}
NAN = Condition(Kind.SPECIAL, "Max", "NaN")
COMPUTED = Condition(Kind.COMPUTED, "Max", "data_0")
LINEAR, CUBIC = (Condition(Kind.ATTRIBUTE, "Max", "mode", (mode,)) for mode in ("linear", "cubic"))
FIRST, SECOND = (Condition(Kind.RANK, "Max", "data_0", (rank,)) for rank in "13")


def wrong(*trigger):
    return Cause(FlawSite(ops=("Max",)), "wrong value", trigger, trigger[0])


def error(message, inner, *trigger):
    return Cause(FlawSite(ops=("If",), message=message, inner=(inner,)), "error", trigger)


@pytest.mark.parametrize(
    ("one", "other", "common"),
    [
        (wrong(NAN, FIRST), wrong(NAN, SECOND), [wrong(NAN)]),
        (wrong(NAN, LINEAR), wrong(NAN, CUBIC), []),
        (wrong(COMPUTED, FIRST), wrong(COMPUTED, SECOND), []),
        (wrong(NAN, FIRST), replace(wrong(NAN, SECOND), site=FlawSite(("Fusion",), ("Max",))), []),
        (
            error("unsorted", "Abs"),
            error("unsorted", "Cos"),
            [Cause(FlawSite((), ("If",), (), "unsorted"), "error")],
        ),
        (error("unsorted", "Abs"), error("undefined", "Cos"), []),
        (error("unsorted", "Abs", LINEAR), error("unsorted", "Abs", CUBIC), []),
    ],
)
def test_two_variants_give_a_common_cause_only_if_it_still_identifies_the_bug(one, other, common):
    assert list(common_causes((one, other))) == common


@pytest.fixture(scope="module")
def engine():
    with Engine("onnxruntime") as running:
        yield running


def failure(engine, case):
    return failure_of(engine, case) or pytest.skip(
        "onnxruntime 1.32.0 has this bug, but this release does not"
    )


def found(failing, *names):
    known = Index(PUBLISHED[name].finding for name in names).find(failing)
    return known and next(name for name in names if PUBLISHED[name].finding.id == known.finding.id)


def layer_norm(sub=("x", "mean"), div=("centred", "deviation"), exponent=2):
    nodes = [
        ("ReduceMean", ("x",), ("mean",), {"axes": (-1,)}),
        ("Sub", sub, ("centred",)),
        ("Pow", ("centred", "exponent"), ("squares",)),
        ("ReduceMean", ("squares",), ("variance",), {"axes": (-1,)}),
        ("Add", ("variance", "epsilon"), ("padded",)),
        ("Sqrt", ("padded",), ("deviation",)),
        ("Div", div, ("normal",)),
        ("Mul", ("normal", "scale"), ("scaled",)),
        ("Add", ("scaled", "bias"), ("y",)),
    ]
    constants = {"exponent": exponent, "epsilon": 1e-5, "scale": [2, 3, 4], "bias": [1, 2, 3]}
    tensors = {"x": [[1, 2, 6], [3, 9, 4]], **constants}
    return example(nodes, {name: np.float32(x) for name, x in tensors.items()}, constants).case


def test_a_reversed_div_is_not_taken_for_a_reversed_sub(engine):
    reversed_sub = failure(engine, layer_norm(sub=("mean", "x")))
    reversed_div = failure(engine, layer_norm(div=("deviation", "centred")))
    assert found(reversed_sub, "layernorm-fusion-reversed-sub")
    assert not found(reversed_div, "layernorm-fusion-reversed-sub")


@pytest.mark.parametrize(
    ("name", "neighbour"),
    [
        ("attention-short-mask", "attention-mask-broadcast-queries"),
        ("attention-mask-broadcast-queries", "attention-short-mask"),
        ("linear-attention-empty-batch", "attention-no-keys"),
        ("resize-antialias-int8", "resize-antialias-same-length"),
        ("if-repeated-optional-output", "if-repeated-output-unwritten"),
        ("qdq-reduce-old-opset", "qdq-matmul-int32-weight"),
        ("reducesum-int64-rounded", "logsumexp-integers"),
        ("tree-nan-not-equal", "tree-member-truncates"),
    ],
)
def test_a_published_bug_does_not_hide_its_neighbour(engine, tmp_path, name, neighbour):
    failing, memory = failure(engine, PUBLISHED[name].case(ROOT / "reports")), Memory(Store(tmp_path), engine)

    def belongs_to(bug):
        wanted = PUBLISHED[bug].finding.id
        return memory.find(failing, lambda one: one.id == wanted and not memory.may_hide(one, failing))

    assert belongs_to(name) and not belongs_to(neighbour)


def test_a_wrong_exponent_is_recognised_at_another_opset_and_takes_no_other_flaw_of_the_fusion(engine):
    assert found(failure(engine, layer_norm(exponent=4)), "layernorm-fusion-exponent")

    class Bench:
        """An engine whose LayerNormFusion is wrong for every exponent."""

        tries, optimisers = 1, ("LayerNormFusion",)

        def verdict(self, example):
            off = "LayerNormFusion" in example.case.options.disabled
            return Verdict("ok") if off else Verdict("mismatch", symptom="wrong value")

    for case in (layer_norm(), layer_norm(exponent=4)):
        assert not found(Experiment(Bench(), Example(case, evaluate(case))), "layernorm-fusion-exponent")


def test_a_users_file_with_external_data_is_recognised(engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tensors = {"x": np.ones((2, 3), np.float32), "shape": np.int64([3, 2])}
    case = example([("Reshape", ("x", "shape"), ("y",))], tensors, ["shape"]).case
    failure(engine, case._replace(options=case.options._replace(settings=(WEIGHTS_EXTERNAL,))))
    model = onnx.load_from_string(codec.model_bytes(case.graph))
    onnx.save(model, "model.onnx", save_as_external_data=True, size_threshold=0)
    (stored,) = json.loads(cli("triage", "model.onnx", "--json").stdout)
    assert stored["id"] == PUBLISHED["external-shape-tensor"].finding.id


@pytest.mark.parametrize(
    ("place", "needs_use", "known"),
    [
        ("FuseInitializersTransformer", True, True),
        ("FuseInitializersTransformer", False, False),
        ("Tanh", True, False),
    ],
)
def test_an_optimisers_crash_under_a_use_is_one_bug_whatever_the_operator(place, needs_use, known):
    optimiser, location = "FuseInitializers", Location(function="FuseInitializersTransformer")
    use = Condition(Kind.OPTION, name=WEIGHTS_OVERRIDDEN)
    cause = Cause(FlawSite((optimiser,), ("Div",)), "SIGSEGV", (use,), use)
    finding = replace(PUBLISHED["nchwc-after-transpose-cast"].finding, causes=(cause,), location=location)

    class Bench:
        tries, optimisers = 1, (optimiser,)

        def verdict(self, example):
            options = example.case.options
            if optimiser in options.disabled or (needs_use and not options.settings):
                return Verdict("ok")
            crash = Crash("SIGSEGV", "load", location=Location(function=place))
            return Verdict("crash", symptom="SIGSEGV", outcome=Died(crash))

    tile = [("Tile", ("x", "repeats"), ("y",))], {"x": np.float32([1]), "repeats": np.int64([2])}
    failing = Experiment(Bench(), example(*tile, settings=(WEIGHTS_AS_INPUTS,)))
    assert (Index([finding]).find(failing) is not None) == known


def test_another_flaw_of_a_fusion_is_not_minimised_into_that_of_the_exponent(engine):
    failing = failure(engine, layer_norm(div=("deviation", "centred")))
    confirmed = Confirmed(failing.verdict, 1, 1)
    smallest, _ = Shrinking(failing.bench, failing.example, confirmed, fresh=False).finish()
    (power,) = (node for node in smallest.case.graph.nodes if node.op == "Pow")
    assert smallest.case.tensors()[power.inputs[1]] == 2
