"""Getting an engine to show the tensors of every trip of a loop, by making them further scan outputs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.containers import is_container
from onnxfuzz.case.model import Array, Case, Graph, Node, Port
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.kernels.dtypes import INT64
from onnxfuzz.ops.nesting import edited

_MOST_BYTES = 256 << 20
"""The most bytes in the tensors of all trips together."""
_PER_SCAN_OUTPUT = ("scan_output_axes", "scan_output_directions")


class Recording(NamedTuple):
    trips: int
    stacks: Mapping[str, Array]
    """Each tensor of the body, with the trips along its first axis."""
    outputs: list[Array]
    """The loop's own outputs in the same run."""

    def trip(self, index: int) -> dict[str, Array]:
        return {name: stack[index, ...] for name, stack in self.stacks.items()}


def record(engine: Engine, loop: Case, body: Graph, first: Mapping[str, Array]) -> Recording | None:
    """Run a model of one Loop or Scan with the nodes of `body`, and record the tensors that `first` names.

    `first` holds their values on the first trip. The result is None if they cannot be scan outputs: one is a
    sequence or changes its shape, they are too large, or the engine refuses.
    """
    batched = loop.graph.nodes[0].key == "Scan" and loop.graph.opset < 9
    if batched or any(is_container(x.dtype) for x in first.values()):
        return None
    shapes = _scanned(engine, loop, body, "Shape", [Port(n, INT64, (x.ndim,)) for n, x in first.items()])
    if shapes is None or any(np.any(stack != stack[:1]) for stack in shapes.stacks.values()):
        return None
    if shapes.trips * sum(x.nbytes for x in first.values()) > _MOST_BYTES:
        return None
    return _scanned(engine, loop, body, "Identity", [Port(n, x.dtype, x.shape) for n, x in first.items()])


def _scanned(engine: Engine, loop: Case, body: Graph, op: str, ports: Sequence[Port]) -> Recording | None:
    """Record `op` of each tensor that `ports` name. The ports declare the results of `op`."""
    graph, node = loop.graph, loop.graph.nodes[0]
    original = node.graphs["body"]
    inner = [port._replace(name=f"{port.name}/this trip") for port in ports]
    outer = [Port(f"{port.name}/every trip", port.dtype, None) for port in ports]
    taps = [Node(op, (port.name,), (tap.name,), {}) for port, tap in zip(ports, inner, strict=True)]
    own = [old._replace(name=new.name) for old, new in zip(original.outputs, body.outputs, strict=True)]
    attrs = {**node.attrs, "body": edited(original, nodes=(*body.nodes, *taps), outputs=(*own, *inner))}
    attrs |= {name: (*attrs[name], *[0] * len(ports)) for name in _PER_SCAN_OUTPUT if name in attrs}
    node = node._replace(outputs=(*node.outputs, *(port.name for port in outer)), attrs=attrs)
    tapped = edited(graph, nodes=(node,), outputs=(*graph.outputs, *outer), opsets=body.opsets)
    outcome = engine.run(loop._replace(graph=tapped))
    if not isinstance(outcome, Returned) or len(outcome.outputs) != len(tapped.outputs):
        return None
    results, count = [x.copy() for x in outcome.outputs], len(graph.outputs)
    stacks = {port.name: x for port, x in zip(ports, results[count:], strict=True)}
    trips = results[-1].shape[:1]
    if not trips or any(stacks[port.name].shape != (*trips, *(port.shape or ())) for port in ports):
        return None
    return Recording(trips[0], stacks, results[:count])
