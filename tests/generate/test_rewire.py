"""Structural mutators and crossover, on our own graphs and on a user's model."""

from itertools import pairwise

import numpy as np
import pytest
from onnx import TensorProto, helper

from onnxfuzz.case.codec import encode, model_bytes
from onnxfuzz.case.model import Case, Graph, Node, Opaque, Port
from onnxfuzz.generate import rewire
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.illegal import break_one
from onnxfuzz.generate.mutate import in_focus
from onnxfuzz.generate.rewire import GRAPH_MUTATORS, splice
from support.graph_sources import checker_error, data_dtypes, graph_source, graphs, same_expectation

FLOAT32 = np.dtype(np.float32)


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(scope="module")
def parents():
    return [example.case for example in graphs(graph_source(1), 120)]


def mutants(mutator, source, cases):
    pairs = [(case, mutator(source, Editor.of(case))) for case in cases]
    return [(case, example) for case, example in pairs if example]


@pytest.mark.parametrize("mutator", GRAPH_MUTATORS)
def test_a_mutant_is_valid_and_new_and_its_parent_untouched(mutator, parents):
    before = [(case.graph.nodes, case.graph.outputs, list(case.tensors())) for case in parents]
    made = mutants(mutator, graph_source(2), parents)
    assert len(made) > len(parents) / (4 if mutator is rewire.change_nesting else 2)
    assert sum(bool(checker_error(example.case)) for _, example in made) <= 1
    assert all(same_expectation(example) and len(example.case.graph.nodes) <= 12 for _, example in made)
    assert sum(encode(case) != encode(example.case) for case, example in made) > 0.9 * len(made)
    assert before == [(case.graph.nodes, case.graph.outputs, list(case.tensors())) for case in parents]


@pytest.mark.parametrize(
    ("mutator", "sign"),
    [(rewire.insert_node, 1), (rewire.insert_template, 1), (rewire.append, 1), (rewire.remove_node, -1)],
)
def test_the_graph_grows_or_shrinks(mutator, sign, parents):
    made = mutants(mutator, graph_source(3), parents)
    changes = [np.sign(len(example.case.graph.nodes) - len(case.graph.nodes)) for case, example in made]
    assert changes.count(sign) > 0.9 * len(changes)


def test_a_cross_holds_operators_of_both(parents):
    source, mixed, strange = graph_source(4), 0, 0
    for case, other in pairwise(parents):
        if example := splice(source, Editor.of(case), Editor.of(other)):
            assert not checker_error(example.case)
            assert same_expectation(example)
            mixed += set(example.case.graph.ops) > set(case.graph.ops)
            strange += not set(example.case.graph.ops) <= {*case.graph.ops, *other.graph.ops, "Constant"}
    # A node that does not fit is drawn anew, and may then compute an operand.
    assert mixed > len(parents) / 2 and strange < len(parents) / 10


def test_generations_of_mutants_keep_to_the_campaign():
    source = graph_source(5, focus=["Div"], dtypes=["int32"], max_nodes=5)
    example, accepted = graphs(source, 1)[0], 0
    for _ in range(500):
        child = source.rng.choice(GRAPH_MUTATORS)(source, Editor.of(example.case))
        if child and in_focus(source, child.case):
            example, accepted = child, accepted + 1
            assert len(example.case.graph.nodes) <= 5
            assert {name for _, name in data_dtypes(example)} <= {"int32"}
    assert accepted > 150


@pytest.mark.parametrize("seed", [6, 14, 21, 32])
def test_an_invalid_parent_never_gives_an_invalid_mutant(seed):
    source = graph_source(seed)
    broken = [made.case for example in graphs(source, 60) if (made := break_one(source, example))]
    made = [example for mutator in GRAPH_MUTATORS for _, example in mutants(mutator, source, broken)]
    made += filter(None, (splice(source, Editor.of(case), Editor.of(case)) for case in broken))
    assert made
    assert all(example.expected.outputs is not None for example in made)


def users_model():
    """Operators that we lack, one of them with a subgraph that reads a result from outside."""
    result = helper.make_tensor_value_info("inner", TensorProto.FLOAT, (2, 3))
    branch = helper.make_graph([helper.make_node("Identity", ["t2"], ["inner"])], "branch", [], [result])
    branches = {
        key: Opaque(helper.make_attribute(key, branch).SerializeToString(), ("t2",))
        for key in ("then_branch", "else_branch")
    }
    nodes = (
        Node("Add", ("x", "bias"), ("t1",), {}),
        Node("Relu", ("t1",), ("t2",), {}),
        Node("Mul", ("t2", "x"), ("t3",), {}),
        Node("Unheard", ("t3",), ("t4",), {}, "example"),
        Node("If", ("flag",), ("t5",), branches),
        Node("Sub", ("t4", "t5"), ("y",), {}),
    )
    constants = {"bias": np.ones(3, FLOAT32), "flag": np.array(True)}
    graph = Graph(nodes, (Port("x", FLOAT32, (2, 3)),), constants, (Port("y", FLOAT32, (2, 3)),), 17)
    return Case(graph, (np.arange(6, dtype=FLOAT32).reshape(2, 3),))


def test_a_users_model_stays_valid_around_the_operators_that_we_lack(parents):
    source, case = graph_source(7), users_model()
    assert not checker_error(case)
    made = [example for mutator in GRAPH_MUTATORS for _, example in mutants(mutator, source, [case] * 20)]
    made += filter(None, (splice(source, Editor.of(case), Editor.of(other)) for other in parents[:20]))
    assert len({model_bytes(example.case.graph) for example in made}) > 40
    assert [error for example in made if (error := checker_error(example.case))] == []
    assert all({"Unheard", "If"} <= {node.op for node in example.case.graph.all_nodes()} for example in made)
