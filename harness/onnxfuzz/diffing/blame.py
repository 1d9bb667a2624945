"""Decides what causes a difference. Each step's error points to the models, and the judge to an engine."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from onnxfuzz.case.model import Case, Port
from onnxfuzz.diffing.measure import in_words
from onnxfuzz.diffing.result import Reason
from onnxfuzz.diffing.sides import Side
from onnxfuzz.diffing.tracing import QUANTISED, TraceStep
from onnxfuzz.oracle.dataflow import CONVERSIONS
from onnxfuzz.oracle.pairing import Sketched
from onnxfuzz.oracle.regions import Progress
from onnxfuzz.oracle.survey import survey
from onnxfuzz.oracle.verdict import Culprit, WrongNode

_SHARE_OF_LARGEST = 0.1
"""A loss of precision is reported if it is at least this share of the largest error that any step adds."""
_NAMED = 4
_SLIGHT = 1e-4
"""A kernel whose relative error is below this has only lost its last digits."""
# The order of reasons. Within a rank, the earliest in the graph comes first.
_DECISIVE, _GRADUAL, _ASIDE = range(3)


class Fault(NamedTuple):
    """What an engine got wrong."""

    node: Culprit | None
    detail: str
    error: float
    """The size of the error, relative to the result's mean magnitude."""
    places: frozenset[int] = frozenset()
    """The indices of the nodes that the wrong kernel stands for."""

    @classmethod
    def of(cls, wrong: WrongNode) -> "Fault":
        """Describe a wrong node.

        A fused kernel is named after its operator, not after its final quantiser.
        """
        nodes = [*wrong.fused, wrong.node]
        operators = [node for node in nodes if node.op not in CONVERSIONS]
        node = operators[-1] if operators and wrong.node.op in CONVERSIONS else wrong.node
        fused = f", fused as {'+'.join(node.op for node in nodes)}," if wrong.fused else ""
        places = frozenset({node.index, wrong.node.index})
        return cls(node, f"{node}{fused} is {wrong.error}", wrong.error.relative, places)


class Judged(NamedTuple):
    side: Side
    faults: list[Fault]
    unjudged: str
    """Why the other nodes could not be fully judged, or "" if they were."""

    @property
    def places(self) -> set[int]:
        return {place for fault in self.faults for place in fault.places}


def _before_all_is_nan(case: Case, shown: Sketched) -> Case:
    """Cut off the nodes that only pass NaN on, since they are slow to judge and prove nothing."""
    flow, sketches, graph = shown.flow, shown.sketches, case.graph
    lost = {name for name, sketch in sketches.items() if sketch.all_nan}
    if shown.nodes is not graph.nodes or lost.isdisjoint(port.name for port in graph.outputs):
        return case
    passing = {
        index
        for index, node in enumerate(graph.nodes)
        if lost.intersection(node.outputs) and lost.intersection(node.inputs)
    }
    bits = sum(1 << index for index in passing)
    spared = [name for name in sketches if name in flow.makers and not flow.behind[name] & bits]
    own = {port.name for port in graph.outputs}
    ends = [
        Port(name, sketches[name].dtype, None)
        for name in spared
        if name in own
        or any(flow.behind.get(graph.nodes[i].outputs[0], 0) & bits for i in flow.readers[name])
    ]
    return case._replace(graph=replace(graph, outputs=tuple(ends), serialised=None)) if ends else case


def judged(side: Side, shown: Sketched | None, progress: Progress | None) -> Judged:
    case = side.case if shown is None else _before_all_is_nan(side.case, shown)
    surveyed = survey(side.engine, case, progress=progress)
    verdict = surveyed.verdict
    faults = list(map(Fault.of, surveyed.wrong))
    if verdict.is_finding and not faults:
        faults = [Fault(None, verdict.detail, verdict.error.relative)]
    if surveyed.spoiled and (first := surveyed.not_finite):
        return Judged(side, faults, f"{first.node} makes {first.what}, so what follows it cannot be judged")
    return Judged(side, faults, "" if faults or verdict.kind == "ok" else verdict.detail or verdict.kind)


def reasons(first: Judged, second: Judged, steps: Sequence[TraceStep]) -> list[Reason]:
    """Explain why the outputs differ, with the most important reason first."""
    ranked = [*_of_models(second.side.label, steps), *_of_engines(first, second, steps)]
    if all(rank == _ASIDE for rank, _, _ in ranked):
        ranked.append((_GRADUAL, 0, _without_a_culprit(first, second, steps)))
    return [reason for _, _, reason in sorted(ranked, key=lambda item: item[:2])]


def _of_models(label: str, steps: Sequence[TraceStep]) -> list[tuple[int, int, Reason]]:
    largest = min(max((step.inherent for step in steps), default=0.0), 1.0)
    found = []
    changed = [i for i, step in enumerate(steps) if not step.retyped and step.inherent > step.noise]
    if changed:
        tensor, error = steps[changed[0]].tensor, steps[changed[0]].inherent
        detail = (
            f"The model computes something else at {tensor.node}: on the same operands, "
            f"its result differs {in_words(error)}{_remark(tensor.note, error)}."
        )
        theirs, ours = map(_listed, steps[changed[0]].operators)
        if theirs != ours:
            detail += f" It has {ours} where the first model has {theirs}."
        if later := [str(steps[i].tensor.node) for i in changed[1:]]:
            detail += f" The models also differ at {_listed(later)}."
        outweighed = error < largest * _SHARE_OF_LARGEST and all(steps[i].inherent < largest for i in changed)
        rank = _ASIDE if outweighed else _DECISIVE
        found.append((rank, changed[0], Reason("model", "computation", tensor.node, label, detail)))
    lossy = [
        i for i, step in enumerate(steps) if step.retyped and step.inherent > largest * _SHARE_OF_LARGEST
    ]
    if lossy:
        # An overflow matters more than any rounding before it.
        at = next((i for i in lossy if math.isinf(steps[i].inherent)), lossy[0])
        step, worst = steps[at], max((steps[i] for i in lossy), key=lambda step: step.inherent)
        what = "Quantising" if step.retyped == QUANTISED else f"The model's type, {step.retyped},"
        detail = (
            f"{what} loses accuracy, first at {step.tensor.node}, whose result differs "
            f"{in_words(step.inherent)}{_remark(step.tensor.note, step.inherent)}."
        )
        if worst is not step:
            detail += f" It loses most at {worst.tensor.node}, {in_words(worst.inherent)}."
        rank = _DECISIVE if math.isinf(step.inherent) else _GRADUAL
        found.append((rank, at, Reason("model", "precision", step.tensor.node, label, detail)))
    return found


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more or "no operator"


def _remark(note: str, error: float) -> str:
    return f" ({note})" if note and math.isinf(error) else ""


def _share_engine(first: Judged, second: Judged) -> bool:
    return first.side.engine is second.side.engine and first.side.case.options == second.side.case.options


def _is_alike(step: TraceStep, error: float, other: float, first: Judged, second: Judged) -> bool:
    """Whether both sides' wrong kernels at one node make the same error.

    The step's own error is not enough to tell, because a step that is run alone may not be fused.
    """
    return _share_engine(first, second) or (
        step.tensor.added <= step.noise and math.isclose(error, other, rel_tol=0.1)
    )


def _of_engines(first: Judged, second: Judged, steps: Sequence[TraceStep]) -> list[tuple[int, int, Reason]]:
    found = []
    for which, one, other in ((1, second, first), (0, first, second)):
        for node, said, error, _ in one.faults:
            slight = error < _SLIGHT
            at = next((i for i, x in enumerate(steps) if node and node.index in x.places[which]), len(steps))
            step = steps[at] if at < len(steps) else None
            both = [x for x in other.faults if step and not x.places.isdisjoint(step.places[1 - which])]
            alike = (
                step is not None
                and step.same
                and any(_is_alike(step, error, x.error, first, second) for x in both)
            )
            if both and one is first and (alike or _share_engine(first, second)):
                continue
            detail = f"The engine is outside our bounds on {one.side.label}: {said.rstrip('.')}."
            if alike:
                detail += " Both sides have this error, so it does not make them differ."
            elif slight:
                detail += " This error is only in the last digits."
            reason = Reason("engine", "kernel", node, one.side.label, detail)
            found.append((_ASIDE if alike or slight else _DECISIVE, at, reason))
    return found


def _without_a_culprit(first: Judged, second: Judged, steps: Sequence[TraceStep]) -> Reason:
    """Give the reason when no step or kernel stands out: a small difference grew, or the judge could not
    tell.
    """
    largest = max((step.tensor.added for step in steps), default=0.0)
    parting = [step for step in steps if step.tensor.added > step.noise]
    parting = parting or [step for step in steps if 0 < step.tensor.added >= largest / 2]
    parting = parting or [step for step in steps if step.tensor.error > 0]
    node, label = parting[0].tensor.node if parting else None, second.side.label
    where = f"The two sides first differ at {node}. " if node else ""
    for one in (second, first):
        if one.unjudged:
            detail = f"{where}The judge cannot say who is to blame, as {one.side.label} was not fully judged"
            return Reason(None, "unknown", node, label, f"{detail}: {one.unjudged}.")
    detail = (
        f"{where}No node is wrong by enough to explain the difference: the model turns what the "
        "specification leaves open, such as rounding, into a difference of this size."
    )
    return Reason("model", "precision", node, label, detail)
