"""A graph inside a node. It is built in the case like any other nodes, and then cut out of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from onnxfuzz.case.model import Array, DType, Graph, Port, Shape
from onnxfuzz.generate.editor import needed_for
from onnxfuzz.ops.description import Value

if TYPE_CHECKING:
    from onnxfuzz.generate.builder import Builder


class Scope:
    """The `Nested` that operators build their graphs in."""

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
        # A graph cannot give an outer value as it is. It may give an input, or one value twice, but few do.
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
