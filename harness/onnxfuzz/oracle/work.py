"""Estimating the work of a model's loops before any engine runs it.

Only the nodes that decide a trip count or a condition are evaluated. What cannot be worked out cheaply counts
as no work, so a model is refused only if it is sure to exceed a limit.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from onnxfuzz.case.dependencies import needed_for
from onnxfuzz.case.limits import MAX_NODE_RUNS, MAX_TRIPS
from onnxfuzz.case.model import Array, Case, Graph, Node
from onnxfuzz.errors import BadInput
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.errors import results_within
from onnxfuzz.ops.evaluate import Expected
from onnxfuzz.ops.nesting import called

_MOST_STEERING_NODES, _MOST_STEERING_ELEMENTS = 256, 1 << 22
"""A trip count that depends on more nodes than this, or on a larger result, is not worked out."""
_FOREVER = 2**63 - 1


def check_work(case: Case) -> None:
    """Raises `BadInput` for a loop of too many trips, or for too many runs of nodes in all."""
    graph = case.graph
    if not any(node.key in ("Loop", "Scan") for node in graph.all_nodes()):
        return
    with np.errstate(all="ignore"), results_within(_MOST_STEERING_ELEMENTS):
        runs = _Scope(graph, graph.nodes, case.tensors()).runs()
    if runs > MAX_NODE_RUNS:
        raise BadInput(f"its loops run {runs:,} nodes, past the limit of {MAX_NODE_RUNS:,}")


def _certain(x: Bounds | None) -> int | None:
    """The value of a count or a condition, if it is known."""
    return int(x.lo.item()) if x is not None and x.size == 1 and x.lo.item() == x.hi.item() else None


class _Scope:
    """A graph or a function's body, whose values are worked out when they are asked for."""

    def __init__(
        self,
        model: Graph,
        nodes: Sequence[Node],
        leaves: Mapping[str, Array],
        outer: _Scope | None = None,
        outer_names: Mapping[str, str] | None = None,
    ) -> None:
        """`outer_names` gives, for each name that comes from `outer`, what it is called there."""
        self.model, self.nodes, self.leaves = model, nodes, leaves
        self.outer, self.outer_names = outer, outer_names or {}
        self.known = Expected(model.opset, model)

    def runs(self) -> int:
        """Return a lower bound on how many nodes run."""
        return sum(1 + self._runs_inside(node) for node in self.nodes)

    def value(self, name: str) -> Bounds | None:
        values = self.known.values
        if name in values:
            return values[name]
        nodes, names = needed_for(self.nodes, [name])
        if len(nodes) > _MOST_STEERING_NODES:
            return None
        for leaf in names - values.keys():
            if leaf in self.leaves:
                self.known.give(leaf, self.leaves[leaf])
            elif self.outer and leaf in self.outer_names and (x := self.outer.value(self.outer_names[leaf])):
                values[leaf] = x
        for node in nodes:
            if values.keys().isdisjoint(node.outputs):
                self.known.attempt(node)
        return values.get(name)

    def _inner(self, graph: Graph) -> _Scope:
        return _Scope(self.model, graph.nodes, graph.constants, self, {n: n for n in graph.outer_names()})

    def _runs_inside(self, node: Node) -> int:
        if function := self.model.function(node):
            operands = dict(zip(function.inputs, node.inputs, strict=False))
            return _Scope(self.model, called(function, node), {}, self, operands).runs()
        graphs = node.graphs
        if node.key == "If" and node.inputs and (taken := _certain(self.value(node.inputs[0]))) is not None:
            branch = graphs.get("then_branch" if taken else "else_branch")
            return self._inner(branch).runs() if branch else 0
        if node.key not in ("Loop", "Scan") or "body" not in graphs:
            return 0
        body = self._inner(graphs["body"])
        trips = self._loop_trips(node, body) if node.key == "Loop" else self._scan_trips(node)
        if trips > MAX_TRIPS:
            raise BadInput(f"a {node.op} makes more trips than the limit of {MAX_TRIPS:,}")
        return trips and trips * body.runs()

    def _scan_trips(self, node: Node) -> int:
        axes = node.attrs.get("scan_input_axes", (int(self.model.opset < 9),))
        last = self.value(node.inputs[-1]) if node.inputs else None
        with suppress(IndexError, TypeError):  # The node is invalid, and the engine will report that.
            return last.shape[axes[-1]] if last else 0
        return 0

    def _loop_trips(self, node: Node, body: _Scope) -> int:
        count, condition = (*node.inputs, "", "")[:2]
        most = max(_certain(self.value(count)) or 0, 0) if count else _FOREVER
        graph = node.graphs["body"]
        if not condition or not most:
            return most
        if len(graph.inputs) != len(node.inputs) or len(graph.outputs) < len(graph.inputs) - 1:
            return 0
        return self._trips_while_true(node, graph, body, min(most, MAX_TRIPS + 1))

    def _trips_while_true(self, node: Node, graph: Graph, body: _Scope, most: int) -> int:
        """Follow the condition, and the carried values that it depends on, from trip to trip."""
        counter, *carried = (port.name for port in graph.inputs)
        results = dict(zip(carried, (port.name for port in graph.outputs), strict=False))
        followed, names = list[str](), {carried[0]}
        while followed != (followed := [name for name in carried if name in names]):
            nodes, names = needed_for(graph.nodes, [results[name] for name in followed])
            names.update(followed)
        fixed = {name: x for name in names - {counter, *carried} if (x := body.value(name))}
        nodes = [inner for inner in nodes if fixed.keys().isdisjoint(inner.outputs)]
        first = dict(zip(carried, node.inputs[1:], strict=True))
        state = {name: x for name in followed if (x := self.value(first[name]))}
        for trip in range(most):
            if not _certain(state.get(carried[0])):
                return trip
            scope = self.known.inner(self.model.opset, fixed | state)
            scope.give(counter, np.array(trip, np.int64))
            for inner in nodes:
                scope.attempt(inner)
            state = {name: x for name in followed if (x := scope.values.get(results[name]))}
        return most
