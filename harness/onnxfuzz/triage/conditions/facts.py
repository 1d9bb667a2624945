"""The facts of a case, and the base class of the kinds of condition that find them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from onnxfuzz.case.model import Node
from onnxfuzz.generate.editor import Editor, Example, steering
from onnxfuzz.generate.resize import labelled, sizes_of
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import Signature, signature
from onnxfuzz.triage.cause import Condition, Kind, listed

WHOLE = -1
"""The node index used for a condition on the whole case."""
KINDS: dict[str, ConditionKind] = {}


class Fact(NamedTuple):
    """A condition, with the index of the node that it is true of."""

    condition: Condition
    at: int


class NodeOperand(NamedTuple):
    position: int
    formal: str
    name: str
    value: Bounds


class ConditionKind:
    """Detects one kind of condition, removes it and describes it. The rules hold for any operator."""

    kind: ClassVar[Kind]
    clause = ""
    """The words that follow "when", with the fields that `_worded` fills in."""
    remedy = ""
    """How to remove the condition, as an instruction. It is empty if nobody could do that in a real model."""

    def __init_subclass__(cls) -> None:
        KINDS[cls.kind] = cls()

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        yield from ()

    def detect_in_case(self, facts: Facts) -> Iterator[Condition]:
        yield from ()

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        """Yield edited cases that lack the condition, the least changed first. Some may be invalid."""
        yield from ()

    def alternatives(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        """Yield the case with each other value in place of the condition's, if the values can be listed."""
        yield from ()

    def describe(self, condition: Condition) -> str:
        return _worded(self.clause, condition)

    def advise(self, condition: Condition, before: Facts, after: Facts) -> str:
        """The edit that removed the condition, as an instruction."""
        return _worded(self.remedy, condition)


def _worded(template: str, condition: Condition) -> str:
    node, name = f"the {condition.op.rpartition('.')[2]}", condition.name
    operand = f"the input of {node}" if name == "input" else f"input {name} of {node}"
    return template.format(node=node, name=name, operand=operand, values=listed(condition.values, "or"))


class Facts:
    """The conditions that are true of one case. Each kind is worked out when it is first asked for."""

    def __init__(self, example: Example) -> None:
        self.example = example
        self.nodes = example.case.graph.nodes
        self.ops = {node.key for node in self.nodes}
        self._found: dict[tuple[str, int], list[Fact]] = {}

    def at(self, kind: str, index: int) -> list[Fact]:
        if (kind, index) not in self._found:
            one = KINDS.get(kind, ConditionKind())
            with np.errstate(all="ignore"):
                found = one.detect_in_case(self) if index == WHOLE else one.detect(self, self.nodes[index])
                self._found[kind, index] = [Fact(condition, index) for condition in dict.fromkeys(found)]
        return self._found[kind, index]

    def edits(self, fact: Fact) -> Iterator[Editor]:
        """Yield the edits that may remove a fact."""
        return KINDS[fact.condition.kind].remove(self, *fact)

    def copy(self) -> Editor:
        return Editor.of(self.example.case)

    def data(self, node: Node) -> list[NodeOperand]:
        """The operands that hold data, as opposed to axes, shapes and the like."""
        return [x for x in self.operands(node) if x.name not in self.steers]

    def of(self, kind: str) -> list[Fact]:
        return [fact for index in range(WHOLE, len(self.nodes)) for fact in self.at(kind, index)]

    @cached_property
    def editor(self) -> Editor:
        """The case as an editor, for reading only. Use `copy` to get one to edit."""
        return Editor.of(self.example.case)

    @cached_property
    def steers(self) -> set[str]:
        return steering(self.nodes)

    def signature(self, node: Node) -> Signature | None:
        return signature(OPS[node.key], self.example.case.graph.opset) if node.key in OPS else None

    def is_required(self, condition: Condition) -> bool:
        """Whether the condition is about a required attribute, such as the `to` of a Cast."""
        sig = signature(OPS[condition.op], self.example.case.graph.opset) if condition.op in OPS else None
        return condition.kind == Kind.ATTRIBUTE and sig is not None and condition.name in sig.required

    def operands(self, node: Node) -> list[NodeOperand]:
        """Return the node's operands that are tensors whose values our kernels know."""
        sig, values = self.signature(node), self.example.expected.values
        return [
            NodeOperand(
                position, sig.input(position).name if sig and sig.inputs else str(position), name, value
            )
            for position, name in enumerate(node.inputs)
            if isinstance(value := values.get(name), Bounds)
        ]

    def tensors(self, node: Node) -> list[Bounds]:
        """Return the bounds of the node's operands and results."""
        values = self.example.expected.values
        return [x for name in (*node.inputs, *node.outputs) if isinstance(x := values.get(name), Bounds)]

    def sizes(self, node: Node) -> dict[str, int]:
        """Return the sizes of the node's labelled axes, whether its operands are leaves or computed."""
        if node.key not in OPS or OPS[node.key].axes is None:
            return {}
        editor = Editor(self.editor.opset, self.editor.options)
        editor.tensors = {operand.name: operand.value.lo for operand in self.operands(node)}
        axes = labelled(editor, node)
        return sizes_of(editor, node, axes) if axes else {}


def about(kind: Kind, node: Node, operand: NodeOperand, *values: object) -> Condition:
    return Condition(kind, node.key, operand.formal, tuple(map(str, values)), operand.position)


def elementwise(op: str) -> bool:
    return op in OPS and OPS[op].batch == "elementwise"
