"""What a campaign tries first, and how it shares its time."""

from itertools import islice

import numpy as np
import pytest

from onnxfuzz.campaign.fuzzer import Fuzzer
from onnxfuzz.campaign.lanes import Lane
from onnxfuzz.campaign.settings import Settings
from onnxfuzz.campaign.targets import source_for
from onnxfuzz.engines.engine import Engine
from onnxfuzz.generate import sweep_order
from onnxfuzz.generate.sweep_builder import Variation
from onnxfuzz.oracle.features import FeatureTable, uses
from support.examples import div, example
from support.graph_sources import graph_source


def features_of(made):
    return {feature for use in uses(*made) for feature in use.features()}


def test_a_campaign_opens_with_the_sweep_only_while_its_corpus_is_empty(tmp_path):
    settings = Settings(seconds=None, corpus=tmp_path, reports=tmp_path, seeds=False, triage=False)

    def first_cases(seed, **more):
        source = source_for("graph", engine.support, seed, ("ReduceLogSumExp",), ("float32",))
        fuzzer = Fuzzer("graph", source, engine, settings, **more)
        made = (choice.make()[0] for choice in islice(fuzzer._choices, 3))
        return fuzzer, {repr(one.case.feeds) for one in made if one}

    with Engine("onnxruntime") as engine, np.errstate(all="ignore"):
        fuzzer, opening = first_cases(1)
        assert any("nan" in feeds for feeds in opening)
        assert first_cases(2)[1] == opening
        assert first_cases(1, first=False)[1].isdisjoint(opening)
        fuzzer.step(64)
        assert fuzzer.tally.kept
        assert first_cases(1)[1].isdisjoint(opening)


def test_the_opening_has_every_dtype_and_the_shuffled_sweep_every_version():
    source = graph_source(0, ops=["Abs", "Not"])
    opening = list(sweep_order.opening(source))
    assert {(strand.op, strand.dtype) for strand, _ in opening[:2]} == {("Abs", "float32"), ("Not", "bool")}
    dtypes = {strand.data for strand, _ in opening if strand.op == "Abs"}
    assert dtypes == set(source.newest_dtypes("Abs"))
    whole = list(sweep_order.shuffled(source))
    assert set(opening) < set(whole)
    assert len(whole) == len({strand for strand, _ in whole}) * len(Variation)
    assert whole != list(sweep_order.shuffled(graph_source(1, ops=["Abs", "Not"])))


def test_the_sweep_keeps_to_the_focus_and_ends():
    source = graph_source(0, ops=["Abs", "Neg"], focus=["Neg"], dtypes=["int8"])
    order, made = sweep_order.SweepOrder(source, sweep_order.opening(source)), []
    while order.has_work:
        made += filter(None, [order.next()])
    assert {(one.case.graph.ops[0], one.case.feeds[0].dtype.name) for one in made} == {("Neg", "int8")}


@pytest.mark.parametrize(
    ("values", "dtype", "name"),
    [
        ([1, np.nan], np.float32, "NaN"),
        ([1, -np.inf], np.float16, "infinity"),
        ([1, 300], np.float16, "extreme"),
        ([1, -(2**63)], np.int64, "extreme"),
        ([0, 0], np.float32, "zeros"),
    ],
)
def test_a_class_of_values_is_a_new_feature(values, dtype, name):
    plain, harsh, table = div([1, 2], [3, 4], dtype), div(values, [3, 4], dtype), FeatureTable()
    assert features_of(harsh) - features_of(plain) == {f"Div|{np.dtype(dtype).name}|values|{name}"}
    assert [table.add(uses(*one), 1) for one in (plain, harsh, harsh)] == [True, True, False]


def test_an_undefined_operand_does_not_count_as_extreme():
    nodes = [("Div", ("a", "b"), ("c",)), ("Neg", ("c",), ("d",))]
    assert uses(*example(nodes, {"a": np.int32([1]), "b": np.int32([0])}))[1].values == ("ordinary",)


def test_a_target_that_stops_yielding_keeps_a_small_share():
    lanes = dry, rich, elsewhere = Lane("div", "a"), Lane("graph", "a"), Lane("div", "b")
    for lane in lanes:
        lane.record(1000, 300)
    assert dry.weight(lanes) == 1
    for _ in range(3):
        dry.record(1000, 0)
        elsewhere.record(1000, 0)
        rich.record(1000, 300)
    rich.record(0, 0)  # A turn that triage took up.
    assert [lane.weight(lanes) for lane in lanes] == [0.04, 1, 1]
