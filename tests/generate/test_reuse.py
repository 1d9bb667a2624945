"""Bounds that are reused must be those that a whole evaluation gives."""

import numpy as np
import pytest

from onnxfuzz.campaign.targets import source_for
from onnxfuzz.case import codec
from onnxfuzz.case.model import Node, Options
from onnxfuzz.engines.adapter import Support
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.feeds import more_feeds
from onnxfuzz.generate.mutate import fresh, mutant
from onnxfuzz.generate.rows import bounds_of_rows, cheap_to_vary
from onnxfuzz.generate.variants import variants
from onnxfuzz.kernels.bounds import tensors_in
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.ops.memo import Memo
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature
from support.graph_sources import checker_error

pytestmark = pytest.mark.usefixtures("quiet_numpy")


def editor_of(nodes, opset=13, **tensors):
    editor = Editor(opset, Options())
    editor.nodes, editor.tensors, editor.fed, editor.memo = nodes, tensors, set(tensors), Memo()
    editor.outputs = [nodes[-1].outputs[0]]
    return editor


def valid_graphs(count):
    source = source_for("graph", Support(threads=True, optimiser=True), 5)
    proposals = [fresh(source) for _ in range(count)]
    return source, [one for one in proposals if one.expected and one.expected.outputs is not None]


def assert_as_evaluated(case, expected):
    own = evaluate(codec.decode(codec.encode(case)))
    assert (own.invalid, own.unknown) == (expected.invalid, expected.unknown)
    assert [hazard for _, hazard in own.hazards] == [hazard for _, hazard in expected.hazards]
    for ours, theirs in zip(own.outputs or (), expected.outputs or (), strict=True):
        for a, b in zip(tensors_in(ours), tensors_in(theirs), strict=True):
            np.testing.assert_array_equal((a.lo, a.hi), (b.lo, b.hi))


def assert_rows_hold(group):
    for row in range(group.count):
        for batched, own in zip(group.together.outputs, evaluate(group.at(row)).outputs, strict=True):
            ours = batched[row, ...]
            assert (ours.shape, ours.dtype) == (own.shape, own.dtype)
            assert not np.any((ours.lo > own.hi) | (ours.hi < own.lo))


def test_only_the_nodes_downstream_of_an_edit_are_evaluated_again():
    nodes = [Node("Exp", ("a",), ("e",), {}), Node("Add", ("e", "b"), ("y",), {})]
    editor = editor_of(nodes, a=np.zeros(2), b=np.ones(2))
    before, after = editor.evaluate(), editor.evaluate({"b": np.full(2, 5.0)})
    assert after.values["e"] is before.values["e"]
    np.testing.assert_allclose(after.values["y"].pick(), 6)


def test_a_remembered_call_keeps_its_hazard():
    editor = editor_of([Node("Div", ("a", "b"), ("y",), {})], a=np.int32([1]), b=np.int32([0]))
    assert editor.evaluate().hazards == editor.evaluate().hazards != []


def test_a_call_is_not_reused_at_an_opset_where_it_means_something_else():
    editor = editor_of([Node("Softmax", ("x",), ("y",), {"axis": 1})], x=np.zeros((1, 2, 2), np.float32))
    np.testing.assert_allclose(editor.evaluate().values["y"].pick(), 0.5, 1e-4)
    editor.opset = 11
    np.testing.assert_allclose(editor.evaluate().values["y"].pick(), 0.25, 1e-4)


def test_mutants_of_one_parent_get_their_own_bounds():
    source, parents = valid_graphs(40)
    for case, expected in (mutant(source, parent.case) for parent in parents for _ in range(3)):
        if expected is not None:
            assert_as_evaluated(case, expected)


def test_further_feeds_vary_the_inputs_that_have_only_elementwise_nodes_downstream():
    nodes = [
        Node("Neg", ("a",), ("n",), {}),
        Node("Softmax", ("n",), ("s",), {}),
        Node("Mul", ("s", "b"), ("y",), {}),
    ]
    example = editor_of(nodes, a=np.zeros((1, 2)), b=np.array(2.0)).seal()
    assert cheap_to_vary(example.case.graph) == {"b"}
    together = bounds_of_rows(example, {"b": np.array([2.0, 6, -8])}, 3)
    np.testing.assert_allclose(together.outputs[0].pick(), [[[1, 1]], [[3, 3]], [[-4, -4]]])


def test_variants_and_further_feeds_of_drawn_graphs():
    source, originals = valid_graphs(250)
    batches = kept = moved = exposed = refused = 0
    for case, expected in originals:
        group = more_feeds(source, case, 4, 1, expected)
        if group.together:
            batches += 1
            assert_rows_hold(group)
        for variant in variants(source, group):
            assert_as_evaluated(*variant.example(0))
            moved += variant.case.graph.opset != case.graph.opset
            exposed += len(variant.case.graph.outputs) > len(case.graph.outputs)
            refused += bool(checker_error(variant.case) and not checker_error(case))
            if variant.together:
                kept += 1
                assert_rows_hold(variant)
    assert min(batches, kept, moved, exposed) >= 10
    assert not refused


def test_opsets_share_a_signature_exactly_if_they_share_a_version_of_the_operator():
    div = {opset: signature(OPS["Div"], opset) for opset in (7, 12, 13, 14, 20)}
    assert div[7] is div[12] and div[14] is div[20]
    assert div[12] is not div[13] and div[13] is not div[14]
