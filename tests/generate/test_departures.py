"""The edits that take a valid use of an operator or a template one step from its usual form."""

import numpy as np
import pytest

from onnxfuzz.generate import aims
from onnxfuzz.generate.departures import Departures
from onnxfuzz.generate.edits import nodes, operands, surroundings
from onnxfuzz.generate.edits.original import Original
from onnxfuzz.generate.edits.rules import OF_OPERATOR, OF_TEMPLATE, departed
from support.examples import example
from support.graph_sources import checker_error, graph_source


def departures_of(case, rules):
    use = Original(graph_source(0), case)
    edits = [edit for rule in rules for _, edit in rule(use)]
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
    assert sum(len(graph.nodes) == 3 and "Identity" in graph.ops for graph in through) == 2
    assert any(one.case.tensors()["b"].shape == (1, 1, 4) for one in made)


def test_a_template_departs_in_its_wiring_constants_attributes_and_dtype():
    steps = [("Relu", ("x",), ("r",)), ("Sub", ("r", "c"), ("s",)), ("Softmax", ("s",), ("y",))]
    case = example(steps, {"x": np.ones((2, 3), np.float32), "c": np.float32(2)}, ("c",)).case
    made = [one.case for one in departures_of(case, OF_TEMPLATE)]
    every = [node for one in made for node in one.graph.nodes]
    assert {("Sub", ("c", "r")), ("Relu", ("c",)), ("Identity", ("r",))} <= {(n.op, n.inputs) for n in every}
    assert any(node.op == "Abs" and node.inputs == ("s",) for node in every)
    assert {node.attrs.get("axis") for node in every if node.op == "Softmax"} == {None, 0, 1}
    assert {"If", "Loop"} <= {node.op for node in every}
    tensors = [one.tensors() for one in made]
    assert {float(one["c"].flat[0]) for one in tensors} == {2, -2, 3, 0, 2 + 2**-13, 2**-8, 1024, np.inf}
    assert {(), (3,), (1, 3), (0, 3)} <= {one["x"].shape for one in tensors}
    assert "float16" in {one["x"].dtype.name for one in tensors}


def test_a_result_is_read_as_a_later_operand_in_that_operands_shape():
    tensors = {"x": np.ones((2, 3), np.float32), "low": np.float32(0)}
    case = example([("Abs", ("x",), ("a",)), ("Clip", ("a", "low"), ("y",))], tensors).case
    (made,) = departures_of(case, [nodes.result_in_another_position])
    assert (made.case.graph.nodes[1].inputs, made.case.tensors()["x"].shape) == (("low", "a"), ())


def test_a_steering_operand_is_computed_by_its_readers_own_operator():
    tensors = {"x": np.ones((2, 3), np.float32), "s": np.array([3, 2])}
    case = example([("Reshape", ("x", "s"), ("y",))], tensors, ("s",)).case
    first, second = departures_of(case, [nodes.computed_steering])[0].case.graph.nodes
    assert (first.op, second.inputs[1]) == ("Reshape", first.outputs[0])


def test_operands_with_a_type_of_their_own_get_other_dtypes():
    tensors = {"x": np.ones(3, np.float32), "e": np.float32(2)}
    made = departures_of(example([("Pow", ("x", "e"), ("y",))], tensors).case, [operands.mixed_dtypes])
    pairs = {tuple(x.dtype.name for x in one.case.tensors().values()) for one in made}
    assert {("float32", "float16"), ("float32", "float64")} <= pairs


def test_an_operator_keeps_its_result_between_transposes_and_is_valid_between_quantisers():
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4) / 8
    case = example([("Neg", ("x",), ("y",))], {"x": x}).case
    transposed = departures_of(case, [surroundings.between_transposes])
    quantised = departures_of(case, [surroundings.between_quantisers])
    assert len(transposed) >= 2
    for one in transposed:
        assert [node.op for node in one.case.graph.nodes] == ["Transpose", "Neg", "Transpose"]
        assert np.array_equal(one.expected.values["y"].pick(), -x)
    assert {tuple(node.op[0] for node in one.case.graph.nodes) for one in quantised} == {
        ("D", "N", "Q"),
        ("D", "N"),
        ("N", "Q"),
    }
    assert not any(checker_error(one.case) for one in (*transposed, *quantised))


def test_an_edit_has_one_label_whatever_the_names_and_sizes():
    def labels(name, shape):
        case = example([("Abs", (name,), ("y",))], {name: np.ones(shape, np.float32)}).case
        return [label for label, _ in operands.empty_operand(Original(graph_source(0), case))]

    assert labels("x", (2, 3)) == labels("z", (5, 4))
    assert len(set(labels("x", (2, 3)))) == 3


def run(monkeypatch, steps, *, size=10, passes=True, fails=lambda case: False):
    """Take steps from one use of Abs, and return the cases that are not that use."""
    use = example([("Abs", ("x",), ("y",))], {"x": np.ones(size, np.float32)})
    monkeypatch.setattr(aims, "usual_graph", lambda *_: use)
    departures, made = Departures(graph_source(0), ["Abs"]), []
    for _ in range(steps):
        step = departures.next()
        with np.errstate(all="ignore"):
            proposal = step.make()
        if proposal:
            step.listen(proposal.case, passes, fails(proposal.case))
            made += [] if proposal.case is use.case else [proposal.case]
    return made


@pytest.mark.parametrize(
    ("size", "passes", "wanted"), [(10, True, True), (10_000, True, False), (10, False, False)]
)
def test_only_a_small_use_that_passed_gets_departures(monkeypatch, size, passes, wanted):
    assert bool(run(monkeypatch, 3, size=size, passes=passes)) == wanted


def test_a_step_that_led_to_a_failure_is_seldom_taken_again(monkeypatch):
    def is_empty(case):
        return not case.tensors()["x"].size

    assert sum(map(is_empty, run(monkeypatch, 200))) >= 15
    assert 2 <= sum(map(is_empty, run(monkeypatch, 200, fails=is_empty))) <= 6
