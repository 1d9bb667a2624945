"""Plain operators in the place of those that a failure does not need.

Where any producer or any consumer would do, a finding should not be named after the one that it had.
"""

from collections.abc import Iterator

import numpy as np

from onnxfuzz.case.model import Array, Node
from onnxfuzz.generate.draft import Draft, Trial
from onnxfuzz.kernels.dtypes import FORMATS
from onnxfuzz.ops.registry import OPS
from onnxfuzz.triage.reducers.step import Step

PLAIN = ("Neg", "Abs")
"""What stands in where any node would do. Optimisers leave these in place."""
TYPICAL = ("Identity", "Reshape", "Sigmoid", "Add")
"""What stands in where an optimiser takes any node that does nothing, that moves elements, that computes, or
that combines two operands. Each may replace those after it, and any other."""


def plainer_nodes(trial: Trial) -> Iterator[Step]:
    for index, node, result, values in _results(trial):
        plain = PLAIN[values.dtype.kind == "u"]
        if node.op in PLAIN[: PLAIN.index(plain) + 1]:
            continue
        operands = [name for name in node.inputs if name in trial.expected.values]
        for source in [*dict.fromkeys(operands), ""]:
            draft = Draft.of(trial.case)
            if not source:
                source = draft.name("x")
                draft.tensors[source] = np.asarray(-values if plain == "Neg" else values)
                draft.fed.add(source)
            yield _replaced(draft, index, Node(plain, (source,), (result,), {}))
        draft = Draft.of(trial.case)
        read = {name for other in draft.nodes if other is not node for name in other.inputs}
        inner = [name for name in operands if name not in draft.tensors or name in read]
        if len(inner) > 1 and result in draft.outputs:
            draft.outputs.remove(result)
            for name in inner:
                draft.outputs.append(draft.name("y"))
                draft.nodes.append(Node(plain, (name,), (draft.outputs[-1],), {}))
            yield f"a {plain} of each operand in place of {node.op}", draft


def typical_nodes(trial: Trial) -> Iterator[Step]:
    known = trial.expected.values
    for index, node, result, values in _results(trial):
        if node.op in PLAIN:
            continue
        sources = [name for name in node.inputs if name in known and known[name].dtype == values.dtype]
        for op in TYPICAL[: TYPICAL.index(node.op)] if node.op in TYPICAL else TYPICAL:
            if op == "Add":
                if len(sources) == 2 and node.key in OPS and OPS[node.key].batch == "elementwise":
                    yield _replaced(Draft.of(trial.case), index, Node(op, tuple(sources), (result,), {}))
                continue
            for source in dict.fromkeys(sources):
                for draft, operands in _calls(trial, op, source, values):
                    yield _replaced(draft, index, Node(op, operands, (result,), {}))


def plain_reader(trial: Trial) -> Iterator[Step]:
    """Where any node would do that minds its operand's shape: an Add with a tensor of that shape."""
    known = trial.expected.values
    draft = Draft.of(trial.case)
    node, other = draft.nodes[-1], draft.name("x")
    inner = [name for name in node.inputs if name in known and name not in draft.tensors]
    if len(inner) == 1 and any(node.outputs[:1]) and node.op not in (*PLAIN, *TYPICAL):
        draft.tensors[other] = np.ones(known[inner[0]].shape, known[inner[0]].dtype)
        draft.fed.add(other)
        yield _replaced(draft, len(draft.nodes) - 1, Node("Add", (inner[0], other), node.outputs[:1], {}))


def _calls(trial: Trial, op: str, source: str, values: Array) -> Iterator[tuple[Draft, tuple[str, ...]]]:
    """Ways to apply a unary stand-in to `source`, where the readers of its result were given `values`."""
    operand = np.asarray(trial.expected.values[source].pick())
    if op == "Identity" and np.array_equal(operand, values):
        yield Draft.of(trial.case), (source,)
    if op == "Reshape":
        for shape in dict.fromkeys([(-1,), values.shape if values.size == operand.size else operand.shape]):
            draft = Draft.of(trial.case)
            name = draft.name("shape")
            draft.tensors[name] = np.array(shape, np.int64)
            yield draft, (source, name)
    if op == "Sigmoid" and values.dtype in FORMATS:
        yield Draft.of(trial.case), (source,)
        draft = Draft.of(trial.case)
        leaf = next(
            (node.inputs[0] for node in draft.nodes if source in node.outputs and node.inputs), source
        )
        if operand.shape != values.shape and leaf in draft.tensors:
            draft.tensors[leaf] = np.resize(draft.tensors[leaf], values.shape)
            yield draft, (source,)


def _results(trial: Trial) -> Iterator[tuple[int, Node, str, Array]]:
    """Every result that is a number, with its node and that node's index. A lone node stays what it is."""
    nodes, known = trial.case.graph.nodes, trial.expected.values
    for index, node in enumerate(nodes if len(nodes) > 1 else ()):
        for name in node.outputs:
            if name in known and known[name].dtype.kind != "b":
                yield index, node, name, np.asarray(known[name].pick())


def _replaced(draft: Draft, index: int, new: Node) -> Step:
    old, draft.nodes[index] = draft.nodes[index], new
    draft.outputs = [name for name in draft.outputs if name in new.outputs or name not in old.outputs]
    return f"{new.op} in place of {old.op}", draft
