"""The cases that triage derives from a failure are valid, and small enough to build."""

import tracemalloc

import numpy as np
import onnx.parser

from onnxfuzz.case import checker, codec
from onnxfuzz.case.model import Case, Options
from onnxfuzz.case.protos import to_graph
from onnxfuzz.generate.editor import Editor
from onnxfuzz.triage.conditions.edits import with_input
from onnxfuzz.triage.conditions.facts import Facts
from onnxfuzz.triage.conditions.fresh import variations
from support.examples import div

LOOP = """
<ir_version: 8, opset_import: ["": 17]>
g () => (int64[2] y) <int64 trips = {2}, bool go = {1}> {
    y = Loop(trips, go) <body = b (int64 i, bool c) => (bool d, int64 j) { d = Identity(c) j = Identity(i) }>
}
"""


def loop():
    return Editor.of(Case(to_graph(onnx.parser.parse_model(LOOP), set()), (), Options()))


def test_a_loop_that_loses_its_condition_is_still_accepted_by_the_checker():
    example = with_input(loop(), 0, 1, "").seal()
    assert example.case.graph.nodes[0].inputs == ("trips", "")
    assert not example.expected.invalid
    assert checker.refusal(codec.model_bytes(example.case.graph)) == ""


def test_a_loop_that_lists_only_its_trip_count_is_invalid():
    editor = loop()
    editor.nodes[0] = editor.nodes[0]._replace(inputs=("trips",))
    assert "cond must be listed" in editor.seal().expected.invalid


def test_fresh_cases_of_a_high_rank_are_never_built_huge():
    ones = np.ones((1,) * 6)
    facts = Facts(div(ones, ones, np.int32))
    tracemalloc.start()
    try:
        count = sum(1 for _ in variations(facts))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count > 20 and peak < 10 << 20
