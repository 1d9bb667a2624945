"""Fresh graphs and templates: valid, within what the campaign asks for, varied, and worth judging."""

from collections import Counter
from contextlib import suppress

import numpy as np
import pytest

from onnxfuzz.case.codec import encode
from onnxfuzz.engines.adapter import Support
from onnxfuzz.generate.graphs import GrowingBuilder, fresh_graph
from onnxfuzz.generate.patterns.catalogue import PATTERNS, usable
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands
from onnxfuzz.ops.registry import OPS
from support.graph_sources import checker_error, data_dtypes, graph_source, graphs, same_expectation

RECURRENT = {"LSTM", "GRU", "RNN"}


@pytest.fixture(scope="module")
def examples():
    return graphs(graph_source(1), 2000)


def test_dead_ends_are_rare(examples):
    assert len(examples) >= 1990


def test_graphs_pass_the_full_checker(examples):
    errors = [error for example in examples if (error := checker_error(example.case))]
    assert len(errors) <= len(examples) // 100, errors[:3]


def test_the_bounds_built_along_the_way_are_those_of_the_case(examples):
    assert all(same_expectation(example) for example in examples[:500])


def test_most_graphs_have_two_to_six_nodes(examples):
    lengths = Counter(len(example.case.graph.nodes) for example in examples)
    assert set(lengths) == set(range(1, 13))
    assert sum(lengths[n] for n in range(2, 7)) > 0.75 * len(examples)


def test_most_outputs_are_defined_and_small(examples):
    outputs = [bounds for example in examples for bounds in example.expected.outputs or ()]
    assert sum(example.expected.outputs is None for example in examples) < len(examples) // 20
    assert sum(bounds.size > 0 and not bounds.undefined.any() for bounds in outputs) > 0.9 * len(outputs)
    assert np.median([bounds.size for bounds in outputs]) <= 32


def test_every_operator_occurs(examples):
    seen = {node.key for example in examples for node in example.case.graph.all_nodes()}
    rare = set(graph_source(1).ops) - seen
    assert len(rare) < 5
    assert all(graphs(graph_source(1, focus=[op]), 3) for op in rare)


def _structures(graph):
    makers = {name: node for node in graph.nodes for name in node.outputs if name}
    readers = Counter(name for node in graph.nodes for name in set(node.inputs) if name in makers)
    if max(readers.values(), default=0) > 1:
        yield "a result with two readers"
    if any(port.name in readers for port in graph.outputs):
        yield "an output that is read"
    if any(isinstance(size, str) for port in graph.inputs for size in port.shape):
        yield "a symbolic size"
    for node in graph.nodes:
        if node.inputs and set(node.inputs) <= graph.constants.keys() and node.outputs[0] in readers:
            yield "a constant subgraph"
        if node.op == "Constant" and node.outputs[0] in readers:
            yield "a Constant operand"
        if node.op in RECURRENT:
            if any(name in makers and makers[name].op in RECURRENT for name in node.inputs[5:7]):
                yield "chained layers"
            before = makers.get(node.inputs[0])
            while before and before.op in ("Squeeze", "Reshape", "Transpose"):
                before = makers.get(before.inputs[0])
            if before and before.op in RECURRENT:
                yield "stacked layers"


def test_the_structures_that_optimisers_trip_over_occur(examples):
    seen = Counter(name for example in examples for name in set(_structures(example.case.graph)))
    assert len(seen) == 7
    assert min(seen.values()) >= 3, seen


def test_a_seed_gives_the_same_graphs():
    first, second = ([encode(example.case) for example in graphs(graph_source(7), 100)] for _ in range(2))
    assert first == second


@pytest.mark.parametrize("most", [1, 2, 3, 5])
@pytest.mark.parametrize("op", ["Mod", "Conv", "Gelu", "GRU"])
def test_focus_and_length_are_kept(op, most):
    made = graphs(graph_source(2, focus=[op], max_nodes=most), 30)
    assert len(made) >= 27
    assert all(op in example.case.graph.ops and len(example.case.graph.nodes) <= most for example in made)


@pytest.mark.parametrize("dtypes", [["int32"], ["float16"], ["float32", "uint8"]])
def test_data_has_only_the_wanted_dtypes(dtypes):
    made = graphs(graph_source(3, dtypes=dtypes), 200)
    assert len(made) >= 195
    assert {name for example in made for _, name in data_dtypes(example)} == set(dtypes)


def test_only_what_the_engine_claims_is_used():
    claims = {op: frozenset({"float32"}) for op in ("Add", "Mul", "MatMul", "Relu", "Transpose", "Cast")}
    claims["Div"] = frozenset({"float32", "int32"})
    made = graphs(graph_source(4, support=Support(claims)), 400)
    used = {pair for example in made for pair in data_dtypes(example)}
    assert used == {(op, dtype) for op, dtypes in claims.items() for dtype in dtypes}


def test_an_operator_that_cannot_be_added_is_a_dead_end():
    source = graph_source(5, ops=["Add"])
    source.focus = ["Mul"]
    with pytest.raises(CannotJudge), np.errstate(all="ignore"):
        fresh_graph(source)


@pytest.mark.parametrize("name", PATTERNS)
def test_a_template_is_valid_and_varies(name):
    template, made = PATTERNS[name], []
    source = graph_source(6, ops=list(OPS), support=Support(opsets=range(21, 22)), max_nodes=80)
    assert {*template.ops, *template.also} <= OPS.keys()
    dtypes = next(choice.dtypes for choice in usable(source, 21) if choice.pattern is template)
    for _ in range(30):
        with suppress(InvalidOperands, CannotJudge), np.errstate(all="ignore"):
            builder = GrowingBuilder(source)
            builder.dtype = builder.pick_dtype(dtypes)
            template.build(builder)
            made.append(builder.seal())
    assert len(made) >= 24
    assert [error for one in made if not one.expected.hazards and (error := checker_error(one.case))] == []
    assert len({(port.dtype, port.shape) for case, _ in made for port in case.graph.outputs}) >= 8
