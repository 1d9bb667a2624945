"""Where the triage of a whole model starts: at a wrong region, cut out with the engine's own operands."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from onnxfuzz.case.dependencies import needed_for
from onnxfuzz.case.model import Case, Port
from onnxfuzz.generate.editor import Example
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.judge import examine
from onnxfuzz.triage.probe import Probe
from onnxfuzz.triage.reduce import Stopped

_FEW_NODES, _FEW_BYTES = 16, 1 << 20
"""A case within these limits is minimised whole, so a flaw that needs neighbouring nodes keeps its id."""


def starting_points(probe: Probe) -> Iterator[Example]:
    """The first wrong region of the probe's case, or the case itself; then each later wrong region."""

    def progress(done: int, total: int) -> None:
        if probe.stop():
            raise Stopped

    case: Case | None = probe.original
    if is_minimised_whole(probe.original):
        whole = Example(probe.original, evaluate(probe.original))
        probe.first_verdict = verdict = probe.verdict(whole, fresh=True)
        if verdict.is_finding or len(whole.case.graph.nodes) == 1:
            yield whole
            return
    while case is not None:
        first = case is probe.original
        try:
            probe.engine.refresh()
            verdict = examine(probe.engine, case, probe.given if first else None, progress)
        except Stopped:
            return
        if first:
            probe.first_verdict = verdict
        region = Example(verdict.region, evaluate(verdict.region)) if verdict.region else None
        if region is None or not probe.verdict(region).is_finding:
            # A small case that passed may be flaky, so it is worth trying again.
            if first and (verdict.is_finding or is_minimised_whole(case)):
                yield Example(case, evaluate(case))
            return
        yield region
        case = None if probe.stop() else _with_right_results(case, region)


def is_minimised_whole(case: Case) -> bool:
    size = sum(values.nbytes for values in case.tensors().values())
    return len(case.graph.nodes) <= _FEW_NODES and size <= _FEW_BYTES


def _with_right_results(case: Case, region: Example) -> Case | None:
    """Return the rest of the model, with the region's correct results fed as inputs."""
    graph, names = case.graph, [port.name for port in region.case.graph.outputs]
    others = [node for node in graph.nodes if set(names).isdisjoint(node.outputs)]
    outputs = tuple(port for port in graph.outputs if port.name not in names)
    if region.expected.outputs is None or len(others) == len(graph.nodes) or not outputs or case.earlier:
        return None
    values = [np.asarray(bounds.pick()) for bounds in region.expected.outputs]
    ports = [Port(name, x.dtype, x.shape) for name, x in zip(names, values, strict=True)]
    nodes = tuple(needed_for(others, [port.name for port in outputs])[0])
    graph = replace(graph, nodes=nodes, inputs=(*graph.inputs, *ports), outputs=outputs, serialised=None)
    return case._replace(graph=graph, feeds=(*case.feeds, *values))
