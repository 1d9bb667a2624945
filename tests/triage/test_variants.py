"""A published bug is recognised in forms that were not published, and is not taken for its neighbours."""

from dataclasses import replace

import numpy as np
import pytest

from onnxfuzz.engines.engine import Engine
from onnxfuzz.triage.catalogue import records
from onnxfuzz.triage.cause import Cause, Condition, FlawSite, Kind
from onnxfuzz.triage.index import Index
from onnxfuzz.triage.memory import Memory
from onnxfuzz.triage.probe import failure_of
from onnxfuzz.triage.store import Store
from onnxfuzz.triage.variants import common_causes
from support.examples import example
from support.paths import ROOT

PUBLISHED = {record.name: record for record in records("onnxruntime")}
NAN = Condition(Kind.SPECIAL, "Max", "NaN")
COMPUTED = Condition(Kind.COMPUTED, "Max", "data_0")
LINEAR, CUBIC = (Condition(Kind.ATTRIBUTE, "Max", "mode", (mode,)) for mode in ("linear", "cubic"))
FIRST, SECOND = (Condition(Kind.RANK, "Max", "data_0", (rank,)) for rank in "13")


def wrong(*trigger):
    return Cause(FlawSite(ops=("Max",)), "wrong value", trigger, trigger[0])


def error(message, inner):
    return Cause(FlawSite(ops=("If",), message=message, inner=(inner,)), "error")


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


def layer_norm(sub, div):
    nodes = [
        ("ReduceMean", ("x",), ("mean",), {"axes": (-1,)}),
        ("Sub", sub, ("centred",)),
        ("Pow", ("centred", "two"), ("squares",)),
        ("ReduceMean", ("squares",), ("variance",), {"axes": (-1,)}),
        ("Add", ("variance", "epsilon"), ("padded",)),
        ("Sqrt", ("padded",), ("deviation",)),
        ("Div", div, ("normal",)),
        ("Mul", ("normal", "scale"), ("scaled",)),
        ("Add", ("scaled", "bias"), ("y",)),
    ]
    constants = {"two": 2, "epsilon": 1e-5, "scale": [2, 3, 4], "bias": [1, 2, 3]}
    tensors = {"x": [[1, 2, 6], [3, 9, 4]], **constants}
    return example(nodes, {name: np.float32(x) for name, x in tensors.items()}, constants).case


def test_a_reversed_div_is_not_taken_for_a_reversed_sub(engine):
    reversed_sub = failure(engine, layer_norm(("mean", "x"), ("centred", "deviation")))
    reversed_div = failure(engine, layer_norm(("x", "mean"), ("deviation", "centred")))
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
        ("tree-nan-not-equal", "tree-member-truncates"),
    ],
)
def test_a_published_bug_does_not_hide_its_neighbour(engine, tmp_path, name, neighbour):
    failing, memory = failure(engine, PUBLISHED[name].case(ROOT / "reports")), Memory(Store(tmp_path), engine)

    def belongs_to(bug):
        wanted = PUBLISHED[bug].finding.id
        return memory.find(failing, lambda one: one.id == wanted and not memory.may_hide(one, failing))

    assert belongs_to(name) and not belongs_to(neighbour)
