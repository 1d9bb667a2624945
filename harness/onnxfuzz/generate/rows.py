"""The bounds of further feeds for any graph, from those of its first feed.

Only the nodes downstream of a changed input are evaluated. An elementwise node takes all the feeds in one
call, and any other node takes them in turn.
"""

from collections.abc import Mapping, Sequence
from copy import copy

import numpy as np

from onnxfuzz.case.model import Array, Node, reads
from onnxfuzz.generate.editor import Example
from onnxfuzz.kernels.bounds import Bounds, joined
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands
from onnxfuzz.ops.evaluate import Expected
from onnxfuzz.ops.registry import OPS

_IN_TURN = 3
"""The number of feeds if a node takes them in turn. At most one such node may lie downstream."""
_ELEMENTS = 3000
"""About the most that one result may hold over all the feeds."""


def cheap_to_vary(example: Example, inputs: Sequence[str], most: int) -> tuple[set[str], int]:
    """As many of `inputs` as cost little, earlier ones first, and the number of feeds that they can have."""
    nodes, values = example.case.graph.nodes, example.expected.values
    sources, after = {name: {name} for name in inputs}, {name: set[int]() for name in inputs}
    for index, node in enumerate(nodes):
        origins = {origin for name in reads(node) for origin in sources.get(name, ())}
        sources.update(dict.fromkeys(node.outputs, origins))
        for origin in origins:
            after[origin].add(index)
    calls = [_calls(node) for node in nodes]
    varied, touched, allowed = set[str](), set[int](), 1
    for name in inputs:
        cost = sum([calls[index] for index in touched | after[name]])
        if cost <= allowed:
            varied.add(name)
            touched, allowed = touched | after[name], cost
    if not touched:
        return varied, 1
    size = max([values[name].size for index in touched for name in nodes[index].outputs if name] + [1])
    return varied, min(_IN_TURN if allowed else most, most, _ELEMENTS // size)


def _calls(node: Node) -> int:
    """The kernel calls that one more feed costs, where 2 stands for any larger number."""
    op = OPS.get(node.key)
    if op is None or op.dynamic or callable(op.batch) or node.graphs:
        return 2
    return int(not _elementwise(node))


def _elementwise(node: Node) -> bool:
    op = OPS[node.key]
    return op.batch == "elementwise" and not op.structural


def bounds_of_rows(example: Example, stacks: Mapping[str, Array], count: int) -> Expected | None:
    """`example.expected`, but with `count` rows in each output. The first row of each stack is the example's.

    None unless every row is valid, and gives tensors of the same shapes.
    """
    first, graph = example.expected, example.case.graph
    together = copy(first)
    together.hazards = list(first.hazards)
    later = {name: Bounds.exactly(stack[1:]) for name, stack in stacks.items()}
    for node in graph.nodes:
        if later.keys().isdisjoint(node.inputs):
            continue
        if any(first.values[name].dtype.names for name in node.outputs if name):
            return None
        scope = Expected(first.opset, first.model)
        try:
            later |= (_at_once if _elementwise(node) else _in_turn)(
                scope, node, first.values, later, count - 1
            )
        except (InvalidOperands, CannotJudge):
            return None
        together.hazards += [hazard for hazard in scope.hazards if not _has(together, *hazard)]
    if any(port.dtype.names for port in graph.outputs):
        return None
    outputs = []
    for port in graph.outputs:
        x = first.values[port.name][None]
        rows = [x, later[port.name]] if port.name in later else [x] * count
        outputs.append(_joined(rows))
    together.outputs = tuple(outputs)
    return together


def _has(expected: Expected, node: Node, hazard: str) -> bool:
    return any(at is node and met == hazard for at, met in expected.hazards)


def _joined(rows: list[Bounds]) -> Bounds:
    whole = joined(np.concatenate, rows)
    whole.finite = all(x.finite for x in rows)
    return whole


def _at_once(
    scope: Expected, node: Node, first: Mapping[str, Bounds], later: Mapping[str, Bounds], count: int
) -> dict[str, Bounds]:
    shape = first[node.outputs[0]].shape
    for name in filter(None, node.inputs):
        x = first[name]
        if name in later:
            x = later[name][(slice(None), *(None,) * (len(shape) - x.ndim))]
        scope.values[name] = x
    scope.apply(node)
    return {name: _shaped(scope.values[name], (count, *shape)) for name in node.outputs if name}


def _in_turn(
    scope: Expected, node: Node, first: Mapping[str, Bounds], later: Mapping[str, Bounds], count: int
) -> dict[str, Bounds]:
    rows: dict[str, list[Bounds]] = {name: [] for name in node.outputs if name}
    for row in range(count):
        scope.values = {n: later[n][row, ...] if n in later else first[n] for n in node.inputs if n}
        scope.apply(node)
        for name, results in rows.items():
            results.append(_shaped(scope.values[name], first[name].shape)[None])
    return {name: _joined(results) for name, results in rows.items()}


def _shaped(x: Bounds, shape: tuple[int, ...]) -> Bounds:
    if x.shape != shape:
        raise CannotJudge("the shape of a result depends on the feed")
    return x
