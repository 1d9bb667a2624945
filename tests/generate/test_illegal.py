"""Nearly valid cases."""

import numpy as np
import pytest

from onnxfuzz.case.codec import decode, encode
from onnxfuzz.generate.illegal import break_one
from onnxfuzz.ops.evaluate import evaluate
from support.graph_sources import graph_source, graphs


def broken(source, count):
    with np.errstate(all="ignore"):
        return [(example, made) for example in graphs(source, count) if (made := break_one(source, example))]


def differences(old, new):
    """The attributes and input positions in which two nodes differ, with the new values."""
    for name, value in new.attrs.items():
        if name in new.graphs:  # It declares other shapes once an earlier node has changed.
            continue
        if not np.array_equal(value, old.attrs.get(name)) and value is not old.attrs.get(name):
            yield name, value
    yield from ((i, b) for i, (a, b) in enumerate(zip(old.inputs, new.inputs, strict=True)) if a != b)


def test_exactly_one_node_is_changed_and_most_become_illegal():
    pairs = broken(graph_source(1), 600)
    assert len(pairs) > 400
    illegal = 0
    for valid, example in pairs:
        before = {node.outputs: node for node in valid.case.graph.nodes}
        changed = [
            node.op for node in example.case.graph.nodes if any(differences(before[node.outputs], node))
        ]
        assert len(changed) == 1
        illegal += evaluate(decode(encode(example.case))).invalid.startswith(f"{changed[0]}: ")
        most, before = (
            max((x.size for x in one.case.tensors().values()), default=0) for one in (example, valid)
        )
        assert most < 100_000 + 2 * before
    assert illegal > len(pairs) / 2


@pytest.mark.parametrize(
    ("op", "what", "test"),
    [
        ("Conv", "strides", lambda value: 0 in value),
        ("MaxPool", "strides", lambda value: min(value) < 0),
        ("Softmax", "axis", lambda value: abs(value) > 100),
        ("Transpose", "perm", lambda value: len(set(value)) < len(value)),
        ("Slice", 4, lambda value: 0 in value),
        ("Gather", 1, lambda value: np.abs(value).max(initial=0) > 100),
        ("LSTM", 4, lambda value: value.min(initial=0) < 0),
        ("LSTM", 1, lambda value: value.ndim != 3),
        ("Div", 1, lambda value: value.ndim > 0),
    ],
)
def test_each_kind_of_fault_is_reached(op, what, test):
    values = [
        example.case.tensors().get(value, value)
        for valid, example in broken(graph_source(2, ops=[op], max_nodes=1), 300)
        for key, value in differences(valid.case.graph.nodes[0], example.case.graph.nodes[0])
        if key == what
    ]
    assert any(map(test, values))


def test_an_operator_with_nothing_to_break_gets_an_empty_axis():
    made = [example for _, example in broken(graph_source(3, ops=["Relu"], max_nodes=1), 20)]
    assert made and all(not example.expected.outputs[0].size for example in made)


def test_a_case_is_not_broken_twice():
    source = graph_source(4)
    invalid = [example for _, example in broken(source, 20) if example.expected.invalid]
    assert [break_one(source, example) for example in invalid[:5]] == [None] * 5
