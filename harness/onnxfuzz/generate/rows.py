"""The bounds of further feeds for any graph, from those of its first feed.

The feeds differ in inputs that have only elementwise nodes downstream. Each of those nodes takes all the
feeds in one call, and the rest of the graph is not evaluated again.
"""

from collections.abc import Mapping
from copy import copy

import numpy as np

from onnxfuzz.case.model import Array, Graph, Node, reads
from onnxfuzz.generate.editor import Example
from onnxfuzz.kernels.bounds import Bounds, joined
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands
from onnxfuzz.ops.evaluate import Expected
from onnxfuzz.ops.registry import OPS


def cheap_to_vary(graph: Graph) -> set[str]:
    """The inputs that have only elementwise nodes downstream."""
    costly = set[str]()
    for node in reversed(graph.nodes):
        if not _is_elementwise(node) or not costly.isdisjoint(node.outputs):
            costly.update(reads(node))
    return {port.name for port in graph.inputs} - costly


def _is_elementwise(node: Node) -> bool:
    op = OPS.get(node.key)
    return op is not None and op.batch == "elementwise" and not op.structural


def bounds_of_rows(example: Example, stacks: Mapping[str, Array], count: int) -> Expected | None:
    """Return `example.expected`, but with `count` rows in each output, or None if some row cannot be judged.

    `stacks` has the feeds of inputs that are cheap to vary. The first row is the example's own, and keeps its
    own bounds: extreme values in another row could widen them. The outputs must be tensors.
    """
    first, graph = example.expected, example.case.graph
    later = {name: Bounds.exactly(stack[1:]) for name, stack in stacks.items()}
    scope = Expected(first.opset, first.model)
    for node in graph.nodes:
        if later.keys().isdisjoint(node.inputs):
            continue
        rank = first.values[node.outputs[0]].ndim
        for name in filter(None, node.inputs):
            x = first.values[name]
            scope.values[name] = (
                later[name][(slice(None), *(None,) * (rank - x.ndim))] if name in later else x
            )
        try:
            scope.apply(node)
        except (InvalidOperands, CannotJudge):
            return None
        later |= {name: scope.values[name] for name in node.outputs if name}
    together, known = copy(first), {(id(node), hazard) for node, hazard in first.hazards}
    together.hazards = first.hazards + [met for met in scope.hazards if (id(met[0]), met[1]) not in known]
    own = {port.name: first.values[port.name][None] for port in graph.outputs}
    together.outputs = tuple(
        [
            _joined([own[p.name], later[p.name]] if p.name in later else [own[p.name]] * count)
            for p in graph.outputs
        ]
    )
    return together


def _joined(rows: list[Bounds]) -> Bounds:
    whole = joined(np.concatenate, rows)
    whole.finite = all(x.finite for x in rows)
    return whole
