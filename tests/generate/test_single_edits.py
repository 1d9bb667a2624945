"""The edits that take a valid use of an operator or a template one step from its usual form."""

import numpy as np
import pytest

from onnxfuzz.generate import mutate
from onnxfuzz.generate.departures import Departures, departed
from onnxfuzz.generate.single_edits import OF_OPERATOR, OF_TEMPLATE
from support.examples import example
from support.graph_sources import graph_source


def departures_of(case, rules):
    source = graph_source(0)
    edits = [edit for rule in rules for edit in rule(source, case)]
    return list(filter(None, (departed(case, edit, may_be_invalid=rules is OF_OPERATOR) for edit in edits)))


def test_each_operand_of_an_operator_is_emptied_and_left_out_in_turn():
    tensors = {"x": np.ones((2, 3), np.float32), "low": np.float32(0), "high": np.float32(2)}
    case = example([("Clip", ("x", "low", "high"), ("y",))], tensors).case
    made = [one.case for one in departures_of(case, OF_OPERATOR)]
    shapes = {tuple(x.shape for x in one.tensors().values()) for one in made}
    assert {((0, 3), (), ()), ((2, 0), (), ()), ((2, 3), (0,), ()), ((2, 3), (), (0,))} <= shapes
    assert {("x", "", "high"), ("x", "low", "")} <= {one.graph.nodes[0].inputs for one in made}


def test_a_template_stays_valid_under_each_departure():
    tensors = {
        "x": np.ones((2, 3), np.float32),
        "w": np.ones((3, 4), np.float32),
        "b": np.ones(4, np.float32),
    }
    case = example([("MatMul", ("x", "w"), ("p",)), ("Add", ("p", "b"), ("y",))], tensors, ("w", "b")).case
    made = departures_of(case, OF_TEMPLATE)
    assert all(one.expected.outputs is not None for one in made)
    assert any([port.name for port in one.case.graph.outputs] == ["y", "p"] for one in made)
    through = [one.case.graph for one in made if len(one.case.graph.outputs) == 1]
    assert sum(len(graph.nodes) == 3 and "Identity" in graph.ops for graph in through) == 4
    assert any(one.case.tensors()["b"].shape == (1, 1, 4) for one in made)


def test_a_template_departs_in_its_wiring_constants_attributes_and_dtype():
    nodes = [("Relu", ("x",), ("r",)), ("Sub", ("r", "c"), ("s",)), ("Softmax", ("s",), ("y",))]
    case = example(nodes, {"x": np.ones((2, 3), np.float32), "c": np.float32(2)}, ("c",)).case
    made = [one.case for one in departures_of(case, OF_TEMPLATE)]
    nodes = [node for one in made for node in one.graph.nodes]
    assert {("Sub", ("c", "r")), ("Relu", ("c",)), ("Identity", ("r",))} <= {(n.op, n.inputs) for n in nodes}
    assert {node.attrs.get("axis") for node in nodes if node.op == "Softmax"} == {None, 0, 1}
    assert {"If", "Loop"} <= {node.op for node in nodes}
    tensors = [one.tensors() for one in made]
    assert {float(one["c"].flat[0]) for one in tensors} == {2, -2, 3, np.inf}
    assert {(), (3,), (1, 3), (0, 3)} <= {one["x"].shape for one in tensors}
    assert "float16" in {one["x"].dtype.name for one in tensors}


@pytest.mark.parametrize(("size", "wanted"), [(10, True), (10_000, False)])
def test_only_a_small_use_gets_departures(monkeypatch, size, wanted):
    use = mutate.Proposal(*example([("Abs", ("x",), ("y",))], {"x": np.ones(size, np.float32)}))
    monkeypatch.setattr(mutate, "aimed", lambda *_: use)
    departures = Departures(graph_source(0), ["Abs"])
    assert any(departures.next() for _ in range(3)) == wanted
