"""The geometry of the page's pictures of graphs. The template turns it into SVG, and escapes the text."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from onnxfuzz.case.model import UNTYPED, Array, Case, Graph, Node, Port, reads
from onnxfuzz.case.text import printable, shortened
from onnxfuzz.report.listing import (
    attribute_texts,
    dtype_text,
    element_text,
    node_text,
    type_text,
    value_text,
)

_MAX_NODES = 40
_MAX_PICTURES = 12
_MAX_SIDE_BY_SIDE = 3
"""A node with more new operands lists them inside its own box, so that the picture stays narrow."""
_CHARACTER, _LINE, _PADDING, _GAP, _STEP = 6.8, 15, 10, 14, 34


@dataclass
class Box:
    kind: str
    """One of "input", "constant", "node", "output", and "outer" (a value from the enclosing graph)."""
    lines: list[str]
    tip: str
    layer: int
    sources: list["Box"]
    x: float = 0
    y: float = 0

    @property
    def width(self) -> float:
        return round(max(map(len, self.lines)) * _CHARACTER + 2 * _PADDING)

    @property
    def height(self) -> float:
        return len(self.lines) * _LINE + _PADDING


class Picture(NamedTuple):
    title: str
    width: float
    height: float
    boxes: list[Box]
    edges: list[str]
    """SVG paths."""


def draw_case(case: Case) -> list[Picture]:
    """Draw the main graph, its nested graphs and its functions, in that order. Large graphs are skipped."""

    def pictures(title: str, graph: Graph, feeds: Mapping[str, Array]) -> Iterator[Picture]:
        if len(graph.nodes) <= _MAX_NODES:
            yield _draw(title, graph, {**feeds, **graph.constants})
        for node in graph.nodes:
            for name, inner in node.graphs.items():
                yield from pictures(
                    f"{name} of the {node.op} that gives {', '.join(node.outputs)}", inner, {}
                )
        for function in graph.functions:
            inputs, outputs = (
                tuple(Port(name, UNTYPED, None) for name in names)
                for names in (function.inputs, function.outputs)
            )
            body = Graph(function.nodes, inputs, {}, outputs, function.opset)
            yield from pictures(f"The function {function.key}", body, {})

    return list(islice(pictures("", case.graph, case.tensors()), _MAX_PICTURES))


def _draw(title: str, graph: Graph, tensors: Mapping[str, Array]) -> Picture:
    """Lay out a graph in layers from the top down, with each tensor just above its first reader."""
    boxes: list[Box] = []
    makers: dict[str, Box] = {}
    ports = {port.name: port for port in graph.inputs}

    def add(kind: str, lines: list[str], tip: str, layer: int, sources: list[Box]) -> Box:
        lines = [shortened(printable(line), 48) for line in lines if line]
        boxes.append(Box(kind, lines or ["_"], shortened(printable(tip), 400), layer, sources))
        return boxes[-1]

    def leaf(name: str) -> tuple[str, list[str], str]:
        role = "constant" if name in graph.constants else "input" if name in ports else "outer"
        if (value := tensors.get(name)) is None:
            return role, [name, dtype_text(ports[name].dtype) if name in ports else "from outside"], name
        few = 0 < value.size <= 2 and not value.dtype.names
        label = [shortened(name, 24), type_text(value).replace(" ", "")]
        label += [", ".join(map(element_text, value.flat))] if few else []
        return role, label, f"{role} {name} = {value_text(value, 16)}"

    def below(kind: str, lines: list[str], tip: str, names: Sequence[str]) -> Box:
        layer = 1 + max((makers[name].layer for name in names if name in makers), default=0)
        new = [name for name in dict.fromkeys(names) if name not in makers]
        if len(new) > _MAX_SIDE_BY_SIDE:
            lines = [*lines, *(" ".join(leaf(name)[1][:2]) for name in new)]
        else:
            makers.update((name, add(*leaf(name), layer - 1, [])) for name in new)
        return add(kind, lines, tip, layer, [makers[name] for name in names if name in makers])

    for node in graph.nodes:
        box = below("node", _label(node), node_text(node), reads(node))
        makers.update((name, box) for name in node.outputs if name)
    for port in graph.outputs[:_MAX_NODES]:
        below("output", [port.name, dtype_text(port.dtype)], f"output {port.name}", [port.name])
    width, height = _place(boxes)
    edges = [_edge(source, box, slot) for box in boxes for slot, source in enumerate(box.sources)]
    return Picture(title, width, height, boxes, edges)


def _label(node: Node) -> list[str]:
    attrs = [*attribute_texts(node), *(f"{name}: below" for name in node.graphs)]
    return [node.op, *attrs[:6], *([f"and {len(attrs) - 6} more"] if len(attrs) > 6 else ())]


def _place(boxes: list[Box]) -> tuple[float, float]:
    layers = defaultdict(list)
    for box in boxes:
        layers[box.layer].append(box)
    rows = [layers[layer] for layer in sorted(layers)]
    spans = [sum(box.width + _GAP for box in row) - _GAP for row in rows]
    width, top = max(spans, default=0) + 4, 2.0
    for row, span in zip(rows, spans, strict=True):
        left, height = (width - span) / 2, max(box.height for box in row)
        for box in row:
            box.x, box.y = left, top + (height - box.height) / 2
            left += box.width + _GAP
        top += height + _STEP
    return width, top - _STEP + 2


def _edge(source: Box, target: Box, slot: int) -> str:
    x0, y0 = source.x + source.width / 2, source.y + source.height
    x1, y1 = target.x + target.width * (slot + 1) / (len(target.sources) + 1), target.y - 1
    # An edge that skips a layer curves outwards, so that it does not run behind the boxes in between.
    swing = (
        0 if target.layer - source.layer == 1 else math.copysign(60, x0 + x1 - 2 * target.x - target.width)
    )
    bend = min((y1 - y0) * 0.6, 50)
    controls = f"{x0 + swing:.0f} {y0 + bend:.0f} {x1 + swing:.0f} {y1 - bend:.0f}"
    return f"M{x0:.0f} {y0:.0f}C{controls} {x1:.0f} {y1:.0f}"
