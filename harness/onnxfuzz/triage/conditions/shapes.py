"""Conditions on the shapes of a node's operands."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from onnxfuzz.case.containers import is_container
from onnxfuzz.case.model import Node
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.resize import companions, labelled, refit, resize_alike
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.ops.drawing import typed
from onnxfuzz.ops.registry import OPS
from onnxfuzz.triage.cause import Condition, Kind
from onnxfuzz.triage.conditions.edits import leaf_of, numbers_under, same_shape, single, with_leaves
from onnxfuzz.triage.conditions.facts import ConditionKind, Facts, about, elementwise


class EmptyConstant(ConditionKind):
    kind = Kind.EMPTY_CONSTANT
    clause, remedy = "{node} reads an empty constant", "make the empty constant a graph input"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        constants = facts.example.case.graph.constants
        if any(x.name in constants and not x.value.size for x in facts.data(node)):
            yield Condition(Kind.EMPTY_CONSTANT, node.key)

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        editor = facts.copy()
        editor.fed |= {
            n for n in facts.nodes[index].inputs if n in editor.tensors and not editor.tensors[n].size
        }
        yield editor


class EmptyTensor(ConditionKind):
    kind = Kind.EMPTY
    clause, remedy = "an input or the result of {node} is empty", "do not run {node} on empty tensors"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        values, steers = facts.example.expected.values, OPS[node.key].structural if node.key in OPS else ()
        data = [x.value for x in facts.operands(node) if x.position not in steers]
        data += [x for name in node.outputs if isinstance(x := values.get(name), Bounds)]
        if any(not x.size for x in data):
            labels = [label for label, size in facts.sizes(node).items() if not size]
            yield from (Condition(Kind.EMPTY, node.key, label) for label in labels or [""])

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        node = facts.nodes[index]
        if condition.name and labelled(facts.editor, node):
            labels = (condition.name, *companions(node, facts.sizes(node), condition.name))
            for size in (1, 2):
                editor = facts.copy()
                refit(editor, index, node.attrs, dict.fromkeys(labels, size))
                yield editor
        steers = numbers_under(facts, index)[1]
        for size in (1, 2):
            editor = facts.copy()
            for name, x in editor.tensors.items():
                if not is_container(x.dtype) and not x.size and name not in facts.steers:
                    editor.tensors[name] = typed(np.ones([n or size for n in x.shape], int), x.dtype)
            yield editor
            editor = facts.copy()
            resize_alike(editor, 0, size)
            yield editor
        for name in steers:
            yield with_leaves(facts, [name], lambda x: np.maximum(x, 1))
            yield with_leaves(facts, [name], np.zeros_like)

    def describe(self, condition: Condition) -> str:
        return super().describe(condition) + f" ({condition.name} is 0)" * bool(condition.name)


class SeveralValues(ConditionKind):
    kind = Kind.SEVERAL
    clause, remedy = "{operand} is not a single value", "make {operand} a scalar"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        for x in facts.data(node) if not elementwise(node.key) and not facts.sizes(node) else ():
            if x.value.size != 1 and x.position:
                yield about(Kind.SEVERAL, node, x)

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        return single(facts, condition, index)


class HigherRank(SeveralValues):
    kind = Kind.HIGHER_RANK
    clause = "{operand} has more axes than the other inputs"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        data = facts.data(node)
        for x in data if len(data) > 1 and elementwise(node.key) else ():
            if x.name in facts.editor.tensors and all(
                x.value.ndim > y.value.ndim for y in data if y is not x
            ):
                yield about(Kind.HIGHER_RANK, node, x)

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        """If a later node needs the result's rank, give the other operands that rank instead."""
        yield from super().remove(facts, condition, index)
        node, tensors = facts.nodes[index], facts.editor.tensors
        rank = tensors[node.inputs[condition.position]].ndim
        others = [x.name for x in facts.data(node) if x.name in tensors]
        yield with_leaves(facts, others, lambda x: x.reshape((1,) * (rank - x.ndim) + x.shape))


class BroadcastOperand(ConditionKind):
    kind = Kind.BROADCAST
    clause, remedy = (
        "{operand} has fewer elements than another input",
        "expand {operand} to the full shape first",
    )

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        data = facts.data(node)
        most = max((x.value.size for x in data), default=0)
        if not facts.sizes(node):
            yield from (about(Kind.BROADCAST, node, x) for x in data if x.value.size < most)

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        shapes = sorted(
            (x.value.shape for x in facts.operands(facts.nodes[index])), key=np.prod, reverse=True
        )
        for shape in (shapes[0], shapes[0][-1:]):
            if names := leaf_of(facts, condition, index):
                yield with_leaves(facts, names, partial(np.resize, new_shape=shape))

    def advise(self, condition: Condition, before: Facts, after: Facts) -> str:
        """Advise expanding only for elementwise operators.

        Others have inputs of different sizes by nature.
        """
        return super().advise(condition, before, after) if elementwise(condition.op) else ""


class Rank(ConditionKind):
    kind = Kind.RANK
    clause = "{operand} has rank {values}"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        yield from (about(Kind.RANK, node, x, x.value.ndim) for x in facts.data(node) if x.value.ndim != 2)

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        node, tensors = facts.nodes[index], facts.editor.tensors
        for name in leaf_of(facts, condition, index):
            alike = [n for n in node.inputs if n in tensors and same_shape(tensors[n], tensors[name])]
            for names in dict.fromkeys([(name,), tuple(dict.fromkeys(alike))]):
                if tensors[name].ndim > 2:
                    yield with_leaves(
                        facts, list(names), lambda x: x.reshape(len(x) * x.shape[1], *x.shape[2:])
                    )
                    continue
                yield with_leaves(facts, list(names), lambda x: x[np.newaxis])
                yield with_leaves(facts, list(names), lambda x: x[..., np.newaxis])
                if tensors[name].shape == (1,):
                    yield with_leaves(facts, list(names), lambda x: x[0])


class LongAxis(ConditionKind):
    kind = Kind.SIZE

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        longest = max((size for x in facts.data(node) for size in x.value.shape), default=0)
        for label, size in (facts.sizes(node) or {"": longest}).items():
            if size > 1:
                yield Condition(Kind.SIZE, node.key, label, (str(size),))

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        node, size = facts.nodes[index], int(condition.values[0])
        editor = facts.copy()
        if condition.name:
            labels = (condition.name, *companions(node, facts.sizes(node), condition.name))
            refit(editor, index, node.attrs, dict.fromkeys(labels, 1))
        else:
            resize_alike(editor, size, 1)
        yield editor

    def describe(self, condition: Condition) -> str:
        """Say only "above 1", because `remove` sets the size to 1 and the sizes in between are not tested."""
        return f"the {condition.op.rpartition('.')[2]} has {condition.name} above 1"
