"""Conditions on a node's attributes, its optional inputs and outputs, and where its operands come from."""

from collections.abc import Iterator

import numpy as np

from onnxfuzz.case.containers import is_container
from onnxfuzz.case.model import Node, reads
from onnxfuzz.generate.builder import trimmed, with_inputs
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.resize import refit, shape_for
from onnxfuzz.ops.drawing import typed
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.traits import attribute_traits
from onnxfuzz.triage.cause import Condition, Kind, listed
from onnxfuzz.triage.conditions.edits import leaf_of, make_leaf, single, with_input
from onnxfuzz.triage.conditions.facts import ConditionKind, Facts, about
from onnxfuzz.triage.conditions.fresh import drawn_calls
from onnxfuzz.triage.reducers.attributes import simpler_attributes


class AttributeValue(ConditionKind):
    """An attribute that differs from its default. The operator's description gives its name."""

    kind = Kind.ATTRIBUTE
    clause = "{node} has {name}"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        for trait in attribute_traits(node, facts.example.case.graph.opset):
            name, _, value = trait.partition("=")
            yield Condition(Kind.ATTRIBUTE, node.key, name, (value,) if value else ())

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        node = facts.nodes[index]
        if node.key not in OPS:
            return
        named = [key for key in node.attrs if key == condition.name]
        dropped = [{key: x for key, x in node.attrs.items() if key != name} for name in named]
        simpler = list(simpler_attributes(node, facts.sizes(node), facts.editor.opset))
        for attrs in [*simpler, *dropped] if condition.values else [*dropped, *simpler]:
            editor = facts.copy()
            refit(editor, index, attrs, {})
            yield editor
        for attrs in dropped:
            # Some outputs exist only in one mode, and some attributes decide the shape or type of an operand.
            editor = facts.copy()
            editor.nodes[index] = node._replace(attrs=attrs, outputs=node.outputs[:1])
            editor.outputs = [name for name in editor.outputs if name not in node.outputs[1:]] or [
                node.outputs[0]
            ]
            yield editor
        for attrs in dropped:
            for fact in facts.at(Kind.SEVERAL, index)[:1]:
                for editor in single(facts, *fact):
                    editor.nodes[index] = node._replace(attrs=attrs)
                    yield editor

    def alternatives(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        """Yield the case with the attribute at its default, and at each value the generator draws."""
        node, name = facts.nodes[index], condition.name
        if not condition.values or not isinstance(node.attrs.get(name), str | int):
            return
        sig = facts.signature(node)
        known = [(sig and sig.defaults) or {}, *(one.nodes[0].attrs for one in drawn_calls(facts, node, 40))]
        values = dict.fromkeys(x for attrs in known if isinstance(x := attrs.get(name), str | int))
        for value in [x for x in values if x != node.attrs[name]]:
            editor = facts.copy()
            refit(editor, index, {**node.attrs, name: value}, {})
            yield editor

    def describe(self, condition: Condition) -> str:
        return super().describe(condition) + f"={listed(condition.values, 'or')}" * bool(condition.values)

    def advise(self, condition: Condition, before: Facts, after: Facts) -> str:
        if before.is_required(condition):
            # Give no advice: another value of a required attribute would change what the node computes.
            return ""
        pairs = [(x, y) for x, y in zip(before.nodes, after.nodes, strict=False) if x.key == condition.op]
        for old, new in pairs:
            for name in dict.fromkeys((*old.attrs, *new.attrs)):
                attribute = f"the {old.op}'s `{name}` attribute"
                if name not in new.attrs:
                    return f"leave out {attribute}"
                if name not in old.attrs:
                    return f"set {attribute}"
                if not np.array_equal(old.attrs[name], new.attrs[name]):
                    plain = isinstance(value := new.attrs[name], str | int | float)
                    return f"set {attribute} to {value}" if plain else ""
        return ""


class WrittenAttribute(AttributeValue):
    kind = Kind.WRITTEN
    clause = "{node} has the attribute {name}"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        notable = {condition.name for condition in super().detect(facts, node)}
        yield from (Condition(self.kind, node.key, name) for name in node.attrs if name not in notable)


class GivenOutput(ConditionKind):
    kind = Kind.OUTPUT
    clause, remedy = "{node} returns its output {name}", "leave out the output {name} of {node}"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        sig = facts.signature(node)
        for position, (formal, name) in enumerate(
            zip(sig.outputs if sig else (), node.outputs, strict=False)
        ):
            if formal.optional and bool(name) == (self.kind == Kind.OUTPUT):
                yield Condition(self.kind, node.key, formal.name, (), position)

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        editor, node = facts.copy(), facts.nodes[index]
        names, old = list(node.outputs), node.outputs[condition.position]
        names[condition.position] = new = "" if old else editor.name("y")
        editor.nodes[index] = node._replace(outputs=trimmed(names))
        editor.outputs = [name for name in (*editor.outputs, new) if name and name != old]
        yield editor


class OmittedOutput(GivenOutput):
    kind = Kind.NO_OUTPUT
    clause, remedy = "{node} omits its output {name}", "give the output {name} of {node} a name"

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        """Name the output. If its empty name comes last, it can also be left out."""
        yield from super().remove(facts, condition, index)
        editor, node = facts.copy(), facts.nodes[index]
        editor.nodes[index] = node._replace(outputs=trimmed(node.outputs))
        yield editor


class GivenInput(ConditionKind):
    kind = Kind.INPUT
    clause, remedy = "{node} is given its input {name}", "leave out {operand}"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        sig = facts.signature(node)
        for position, formal in enumerate(sig.inputs if sig else ()):
            if formal.optional and any(node.inputs[position : position + 1]) == (self.kind == Kind.INPUT):
                yield Condition(self.kind, node.key, formal.name, (), position)

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        yield with_input(facts.copy(), index, condition.position, "")


class OmittedInput(GivenInput):
    kind = Kind.NO_INPUT
    clause, remedy = "{node} omits its input {name}", "pass zeros as {operand}"

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        """Supply the omitted input as zeros, which is what omitting it usually means."""
        node, others = facts.nodes[index], facts.tensors(facts.nodes[index])
        shapes = [x.shape for x in others[1:2]] + [()]
        if (describe := OPS[node.key].axes) and (sizes := facts.sizes(node)):
            labels = describe(node.attrs)[condition.position : condition.position + 1]
            shapes = [shape_for(x, sizes) for x in labels if all(_sized(n, sizes) for n in x)] or shapes
        sig = facts.signature(node)
        allowed = sig.input(condition.position).dtypes if sig else ()
        for shape in dict.fromkeys(shapes):
            for dtype in dict.fromkeys(
                x.dtype for x in others if x.dtype in allowed and not is_container(x.dtype)
            ):
                editor = facts.copy()
                name = editor.name("x")
                editor.tensors[name] = typed(np.zeros(shape, int), dtype)
                yield with_input(editor, index, condition.position, name)


class EmptyLastInput(ConditionKind):
    """An omitted input that is listed although it could be left off. A kernel may count it as given."""

    kind = Kind.EMPTY_NAME
    clause = 'the last input of {node} is named ""'
    remedy = "remove the empty names from the end of the inputs of {node}"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        if len(with_inputs(node, node.inputs).inputs) < len(node.inputs):
            yield Condition(self.kind, node.key)

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        editor, node = facts.copy(), facts.nodes[index]
        editor.nodes[index] = with_inputs(node, node.inputs)
        yield editor


class ResultIsOutput(ConditionKind):
    kind = Kind.OUTPUT_TOO
    clause = "the result of {node} is both a graph output and read by another node"
    remedy = "take the result of {node} out of the graph's outputs"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        outputs = set(node.outputs).intersection(facts.editor.outputs)
        if outputs and any(not outputs.isdisjoint(reads(other)) for other in facts.nodes):
            yield Condition(Kind.OUTPUT_TOO, node.key)

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        editor = facts.copy()
        read = {name for node in editor.nodes for name in reads(node)} & set(facts.nodes[index].outputs)
        editor.outputs = [name for name in editor.outputs if name not in read]
        yield editor


class SharedOperand(ConditionKind):
    kind = Kind.SHARED
    clause, remedy = "{operand} is also read elsewhere", "make {operand} a tensor of its own"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        read = [name for other in facts.nodes for name in other.inputs]
        yield from (about(Kind.SHARED, node, x) for x in facts.operands(node) if read.count(x.name) > 1)

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        editor, name = facts.copy(), facts.nodes[index].inputs[condition.position]
        copy = editor.name("x")
        if make_leaf(facts, editor, name, copy):
            if name in editor.tensors and name not in editor.fed:
                editor.fed.remove(copy)
            editor.outputs += [name] if condition.kind == Kind.COMPUTED and name not in editor.outputs else []
            yield with_input(editor, index, condition.position, copy)


class ComputedOperand(SharedOperand):
    kind = Kind.COMPUTED
    clause, remedy = "{operand} is computed by another node", "make {operand} a graph input"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        yield from (
            about(self.kind, node, x) for x in facts.operands(node) if x.name not in facts.editor.tensors
        )


class ConstantOperand(ConditionKind):
    kind = Kind.CONSTANT
    clause, remedy = "{operand} is a constant", "make {operand} a graph input"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        for x in facts.operands(node):
            if (x.name in facts.editor.tensors and x.name not in facts.editor.fed) == (
                self.kind == Kind.CONSTANT
            ):
                yield about(self.kind, node, x)

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        for name in leaf_of(facts, condition, index):
            editor = facts.copy()
            editor.fed ^= {name}
            editor.symbolic.pop(name, None)
            yield editor


class FedOperand(ConstantOperand):
    kind = Kind.FED
    clause, remedy = "{operand} is not a constant", "make {operand} a constant"


def _sized(label: str | int, sizes: dict[str, int]) -> bool:
    return isinstance(label, int) or label.rpartition("*")[2] in sizes
