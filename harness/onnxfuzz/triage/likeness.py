"""A quick guess at which failures share a cause. It orders a campaign's queue, and decides no finding."""

from typing import NamedTuple

from onnxfuzz.generate.editor import Example
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.derive import needs_optimiser
from onnxfuzz.triage.probe import Probe
from onnxfuzz.triage.reduce import Minimiser
from onnxfuzz.triage.wording import manner


class Likeness(NamedTuple):
    """Failures that agree in all of this are of one kind, and are likely to have one cause."""

    manner: tuple[str, str, str]
    ops: frozenset[str]
    optimised: bool = False
    """Whether the failure is known to need an optimiser."""

    @property
    def is_telling(self) -> bool:
        """Whether the runtime gave a message or a source location, which says much even in a large graph."""
        return any(self.manner[1:])


def at_a_glance(example: Example, verdict: Verdict) -> Likeness:
    """The likeness without any run. Nearly every graph of several nodes has one of its own."""
    graph = (verdict.region or example.case).graph
    return Likeness(manner(verdict), frozenset(node.op for node in graph.all_nodes()))


def at_its_core(probe: Probe, example: Example, verdict: Verdict) -> Likeness:
    """The likeness of the nodes that the failure needs. It takes about a twentieth of a whole triage."""
    if len(example.case.graph.nodes) == 1 or verdict.region or verdict.kind == "hang" or not verdict.outcome:
        return at_a_glance(example, verdict)
    minimiser = Minimiser(example, lambda candidate: probe.fails_like(candidate, verdict))
    minimiser.drop_nodes()
    optimised = needs_optimiser(probe, minimiser.best, verdict)
    return at_a_glance(minimiser.best, verdict)._replace(optimised=optimised)
