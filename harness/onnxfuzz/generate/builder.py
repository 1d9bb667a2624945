"""Adds nodes to a case, valid by construction: each one's kernel runs at once, and gives its shape."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from math import prod
from typing import Any

import numpy as np

from onnxfuzz.case.dependencies import needed_for
from onnxfuzz.case.model import Array, Attrs, DType, Graph, Node, Port, Shape, reads
from onnxfuzz.generate import shapes
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.generate.source import Source
from onnxfuzz.generate.values import HARSH, ORDINARY
from onnxfuzz.kernels.dtypes import FLOAT32, INT64
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands, NoKernel, TooLarge
from onnxfuzz.ops.description import Role, Value
from onnxfuzz.ops.drawing import typed
from onnxfuzz.ops.memo import Memo
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.versions import (
    NEGATIVE_AXES_SINCE,
    added_later,
    attribute_for,
    from_the_front,
    has_negative_axis,
    moved,
)

_DEEPEST = 2
"""The deepest nesting of graphs inside graphs."""
_PAIRING = ("Add", "Add", "Sub", "Mul", "Max", "Xor")


class DeadEnd(CannotJudge):
    """The node is legal, but not wanted: the campaign excludes it, or the graph has no room for it."""


class Builder:
    """The `Site` that operators draw from. NumPy's floating-point warnings must be off while it is used."""

    def __init__(self, source: Source, editor: Editor | None = None) -> None:
        rng = self.rng = source.rng
        self.source = source
        self.editor = editor or Editor(rng.choice(source.opsets), source.options())
        self.opset = self.editor.opset
        self.editor.memo = self.editor.memo or Memo()
        self.expected = self.editor.evaluate()
        self.dtype: DType = FLOAT32
        self.focus: Value | None = None
        """The value that the next node should read."""
        self.drawing = ""
        """The operator that was drawn last."""
        self.depth = 0
        """How many nested graphs are open."""
        self.harsh = rng.choice((0.0, 0.0, 0.15, 0.6))
        """The share of tensors that get extreme values. Half of all cases stay well scaled throughout."""
        self.empty = 0.015
        """The share of sizes that are 0."""
        roll = rng.random()
        self.elements = 64 if roll < 0.6 else 1100 if roll < 0.996 else 100_000
        """The most elements that a new tensor of free shape may hold."""

    def node(self, op: str) -> list[Value]:
        """Add a drawn call of `op` on data of `self.dtype`."""
        self.drawing = op
        return self.add(op, *OPS[op].draw(self))

    def last_node(self, op: str) -> list[Value]:
        """Like `node`, but keep a call that the kernel declines. Such a call gives no value to build on."""
        self.drawing = op
        call = OPS[op].draw(self)
        try:
            return self.add(op, *call)
        except (NoKernel, TooLarge, DeadEnd):
            raise
        except CannotJudge:
            if self.depth:
                raise
            self.editor.nodes.append(self.wire(op, *call))
            self.expected.attempt(self.editor.nodes[-1])
            return []

    def add(
        self, op: str, inputs: Sequence[Value | None], attrs: Attrs, outputs: tuple[bool, ...] = (True,)
    ) -> list[Value]:
        """Add exactly this call. If it raises `InvalidOperands` or `CannotJudge`, nothing is added."""
        node = self.wire(op, inputs, attrs, outputs)
        self.expected.apply(node)
        self.editor.nodes.append(node)
        return [self.value(name) for name in node.outputs if name]

    def helper(self, op: str, *inputs: Value | None, **attrs: Any) -> Value:
        if op not in OPS:
            raise NoKernel(f"there is no kernel for {op}")
        try:
            return Builder.add(self, op, inputs, attrs)[0]
        except InvalidOperands as error:
            # For example, If may accept a type that the Identity which has to pass it on does not.
            raise DeadEnd(f"{op} does not fit: {error}") from None

    def allows(self, op: str, dtype: DType) -> bool:
        return op in self.source and dtype in self.source.dtypes(op, self.opset)

    def extended(self, value: Value, other: Value | None = None) -> Value | None:
        ops = [op for op in _PAIRING if self.allows(op, value.dtype)]
        with suppress(InvalidOperands, CannotJudge):
            return self.add(self.rng.choice(ops), [value, other or value], {})[0] if ops else None
        return None

    @contextmanager
    def nested(self) -> Iterator["Scope"]:
        if self.depth == _DEEPEST:
            raise DeadEnd("graphs are nested deeply enough")
        scope, before = Scope(self), (self.focus, self.dtype, list(self.editor.outputs))
        self.depth += 1
        try:
            yield scope
        finally:
            self.depth -= 1
            self.back_to(scope.start)
            for value in scope.inputs:
                del self.expected.values[value.name]
            self.focus, self.dtype, self.editor.outputs = before

    def back_to(self, count: int) -> None:
        """Remove all nodes but the first `count`."""
        editor, expected = self.editor, self.expected
        gone = {name for node in editor.nodes[count:] for name in node.outputs if name}
        del editor.nodes[count:]
        for name in gone:
            del expected.values[name], expected.makers[name]
        editor.outputs = [name for name in editor.outputs if name not in gone]
        expected.hazards = [hazard for hazard in expected.hazards if gone.isdisjoint(hazard[0].outputs)]
        self.focus = None

    def wire(self, op: str, inputs: Sequence[Value | None], attrs: Attrs, outputs: tuple[bool, ...]) -> Node:
        """Return the node for a call, without adding it.

        The call is converted from its newest form to this opset's, and loses the options that came later.
        """
        names = [self.editor.name("t") if wanted else "" for wanted in outputs]
        given = [value.name if value else "" for value in inputs]
        later, count = added_later(op, self.opset)
        stored = {key: as_attribute(value) for key, value in attrs.items() if key not in later}
        for name, move in moved(op, self.opset).items():
            if move.position < len(given) and given[move.position]:
                value = attribute_for(move, self.expected.values[given[move.position]].pick())
                stored |= {} if value is None else {name: value}
                given[move.position] = ""
        if self.opset < NEGATIVE_AXES_SINCE and has_negative_axis(stored):
            rank = self.expected.values[given[0]].ndim
            stored = from_the_front(stored, rank + len(stored["axes"]) if op == "Unsqueeze" else rank)
        return Node(OPS[op].name, _listed(op, given[:count]), trimmed(names), stored, OPS[op].domain)

    def value(self, name: str) -> Value:
        bounds = self.expected.values[name]
        return Value(name, bounds.dtype, bounds.shape)

    def leaf(self, values: Array, fed: bool) -> Value:
        name = self.editor.name("x" if fed else "c")
        self.editor.tensors[name] = values
        if fed or values.dtype.names:
            self.editor.fed.add(name)
        self.expected.give(name, values)
        return Value(name, values.dtype, values.shape)

    def seal(self) -> Example:
        self.close()
        return self.editor.seal(self.expected)

    def close(self) -> None:
        """Make every result that nothing reads a further output, and drop the leaves that nothing reads."""
        editor = self.editor
        taken = {name for node in editor.nodes for name in reads(node)}.union(editor.outputs)
        editor.outputs += [
            name for node in editor.nodes for name in node.outputs if name and name not in taken
        ]
        editor.prune()

    def size(self, most: int = 1024, least: int = 0) -> int:
        return shapes.size(self.rng, most, least, self.empty)

    def upstream(self, min_rank: int = 0, max_rank: int = 6) -> Value | None:
        value = self.focus
        return (
            value
            if value and value.dtype == self.dtype and min_rank <= len(value.shape) <= max_rank
            else None
        )

    def data(self, min_rank: int = 0, max_rank: int = 6) -> Value:
        value = self.upstream(min_rank, max_rank)
        return value or self.operand(shapes.shape(self.rng, min_rank, max_rank, self.elements, self.empty))

    def partner(self, value: Value, dtype: DType | None = None, *, widen: bool = True) -> Value:
        shape = shapes.broadcastable(self.rng, value.shape, widen, self.elements)
        return self.operand(shape, value.dtype if dtype is None else dtype)

    def operand(self, shape: Shape, dtype: DType | None = None, role: Role = "data") -> Value:
        rng = self.rng
        dtype = self.dtype if dtype is None else dtype
        if role == "data" and self.editor.nodes and rng.random() < 0.3:
            earlier = [
                name for name, x in self.expected.values.items() if x.shape == shape and x.dtype == dtype
            ]
            if earlier:
                return self.value(rng.choice(earlier))
        if role == "positive":
            style = "positive"
        elif rng.random() < (self.harsh if role == "data" else self.harsh / 4):
            style = rng.choice(HARSH)
        elif role == "weight":
            # Smaller weights for longer sums keep results away from saturation.
            style = (
                rng.choice(("unit", "small"))
                if prod(shape) < 100
                else "small"
                if prod(shape) < 2000
                else "tiny"
            )
        else:
            style = rng.choice(ORDINARY)
        fed = rng.random() < (0.3 if role != "data" else 0.6 if self.editor.fed else 0.9)
        return self.leaf(self.source.values.draw(shape, dtype, style), fed)

    def literal(self, values: Any, dtype: DType | None = None) -> Value:
        return self.leaf(typed(values, INT64 if dtype is None else dtype), self.rng.random() < 0.15)

    def either(self, values: Array) -> Value:
        return self.leaf(values, self.rng.random() < 0.5)


def as_attribute(value: Any) -> Any:
    """The value as a model stores it: floats are float32, and lists are tuples."""
    if type(value) in (int, str):
        return value
    if isinstance(value, float):
        return float(np.float32(value))
    if isinstance(value, list) or type(value) is tuple:
        return tuple(map(as_attribute, value))
    return int(value) if isinstance(value, bool | np.integer) else value


def trimmed(names: Sequence[str]) -> tuple[str, ...]:
    """Return the names without the omitted operands at the end."""
    end = len(names)
    while end and not names[end - 1]:
        end -= 1
    return tuple(names[:end])


def with_inputs(node: Node, names: Sequence[str]) -> Node:
    """Return the node with these inputs, without the omitted ones at the end."""
    return node._replace(inputs=_listed(node.key, names))


def _listed(op: str, names: Sequence[str]) -> tuple[str, ...]:
    """The inputs that a node lists. A Loop must list M and cond even if it omits them."""
    inputs = trimmed(names)
    return inputs + ("",) * (2 - len(inputs)) if op == "Loop" else inputs


class Scope:
    """A graph inside a node. Its nodes are built in the case like any others, and then cut out of it."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.start = len(builder.editor.nodes)
        self.outer_leaves = set(builder.editor.tensors)
        self.inputs: list[Value] = []

    def input(self, shape: Shape, dtype: DType, values: Array | None = None) -> Value:
        builder = self.builder
        name = builder.editor.name("v")
        builder.expected.give(
            name, builder.source.values.draw(shape, dtype, "unit") if values is None else values
        )
        self.inputs.append(builder.value(name))
        return self.inputs[-1]

    def graph(self, outputs: Sequence[Value]) -> Graph:
        builder = self.builder
        rng, editor = builder.rng, builder.editor
        made = {name for node in editor.nodes[self.start :] for name in node.outputs}
        # A graph cannot output an outer value directly. It may output an input, or one value twice, but few
        # do.
        loose = rng.random() < 0.08
        allowed, given = made | {x.name for x in self.inputs if loose}, outputs
        outputs = []
        for x in given:
            plain = x.name in allowed and (loose or x not in outputs)
            outputs.append(x if plain else builder.helper("Identity", x))
        nodes, needed = needed_for(editor.nodes[self.start :], [x.name for x in outputs])
        inside = rng.choice((0, 0.5, 1, 1))
        fresh = [
            n for n in editor.tensors if n in needed and n not in self.outer_leaves and n not in editor.fed
        ]
        constants = {name: editor.tensors.pop(name) for name in fresh if rng.random() < inside}
        for name in constants:
            del builder.expected.values[name]
        roll = rng.random()

        def port(x: Value) -> Port:
            ranked = roll < (0.9 if x.shape else 0.99)
            return Port(
                x.name, x.dtype, x.shape if roll < 0.6 else (None,) * len(x.shape) if ranked else None
            )

        return Graph(
            tuple(nodes), tuple(map(port, self.inputs)), constants, tuple(map(port, outputs)), editor.opset
        )
