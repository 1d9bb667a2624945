"""The geometry of the page's pictures. The template turns it into SVG, and escapes the text."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from onnxfuzz.case.model import Case
from onnxfuzz.case.text import printable, shortened
from onnxfuzz.report.describe import attribute_text, node_text, tensor_text

_MAX_NODES = 40
_CHARACTER, _LINE, _PADDING, _GAP, _STEP = 6.8, 15, 10, 14, 34


@dataclass
class Box:
    kind: str
    """"input", "constant", "node" or "output"."""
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
    width: float
    height: float
    boxes: list[Box]
    edges: list[str]
    """SVG paths."""


def draw_graph(case: Case) -> Picture | None:
    """In layers from the top down, with each tensor just above its first reader. None for a large graph."""
    graph, tensors = case.graph, case.tensors()
    if len(graph.nodes) > _MAX_NODES:
        return None
    boxes: list[Box] = []
    makers: dict[str, Box] = {}

    def add(kind: str, lines: list[str], tip: str, layer: int, sources: list[Box]) -> Box:
        lines = [shortened(printable(line), 38) for line in lines]
        boxes.append(Box(kind, lines, shortened(printable(tip), 400), layer, sources))
        return boxes[-1]

    def below(kind: str, lines: list[str], tip: str, reads: Sequence[str]) -> Box:
        layer = 1 + max((makers[name].layer for name in reads if name in makers), default=0)
        for name in reads:
            if name in tensors and name not in makers:
                value = tensors[name]
                label = [shortened(name, 20), f"{value.dtype.name}{list(value.shape)}".replace(" ", "")]
                label += [", ".join(map(str, value.flat))] if 0 < value.size <= 2 else []
                role = "constant" if name in graph.constants else "input"
                makers[name] = add(role, label, f"{role} {name}: {tensor_text(value, 16)}", layer - 1, [])
        return add(kind, lines, tip, layer, [makers[name] for name in reads if name in makers])

    for node in graph.nodes:
        attrs = [f"{name}={attribute_text(value)}" for name, value in node.attrs.items()]
        box = below("node", [node.op, *attrs[:6]], node_text(node), node.inputs)
        makers.update((name, box) for name in node.outputs if name)
    for port in graph.outputs[:_MAX_NODES]:
        below("output", [port.name, port.dtype.name], f"output {port.name}", [port.name])
    width, height = _place(boxes)
    edges = [_edge(source, box, slot) for box in boxes for slot, source in enumerate(box.sources)]
    return Picture(width, height, boxes, edges)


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
    # An edge that skips a layer swings out, or it would run behind the boxes between.
    swing = (
        0 if target.layer - source.layer == 1 else math.copysign(60, x0 + x1 - 2 * target.x - target.width)
    )
    bend = min((y1 - y0) * 0.6, 50)
    controls = f"{x0 + swing:.0f} {y0 + bend:.0f} {x1 + swing:.0f} {y1 - bend:.0f}"
    return f"M{x0:.0f} {y0:.0f}C{controls} {x1:.0f} {y1:.0f}"


class Chart(NamedTuple):
    """A line in a plot area of `PLOT_WIDTH` by `PLOT_HEIGHT`, whose vertical axis starts at zero."""

    title: str
    latest: str
    points: list[tuple[float, float]]
    ticks: list[tuple[float, str]]
    first_label: str
    last_label: str


PLOT_WIDTH, PLOT_HEIGHT = 300, 96


def draw_chart(
    title: str, latest: float, series: Sequence[tuple[float, float]], ends: tuple[str, str]
) -> Chart | None:
    """None where there is no line to draw."""
    series = [(x, y) for x, y in series if math.isfinite(x) and math.isfinite(y)]
    if len(series) < 2 or (peak := max(y for _, y in series)) <= 0 or series[-1][0] <= series[0][0]:
        return None
    magnitude = 10 ** math.floor(math.log10(peak))
    top = next(step * magnitude for step in (1, 2, 3, 4, 6, 8, 10) if step * magnitude >= peak)
    start, span = series[0][0], series[-1][0] - series[0][0]
    points = [
        (round((x - start) / span * PLOT_WIDTH, 1), round((1 - y / top) * PLOT_HEIGHT, 1)) for x, y in series
    ]
    ticks = [((1 - share) * PLOT_HEIGHT, compact(top * share)) for share in (0, 0.5, 1)]
    return Chart(title, f"{latest:,.0f}", points, ticks, *ends)


def compact(number: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}"
