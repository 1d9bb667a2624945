"""A full report on a user's model. Campaigns and triage need less, and call `examine`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.oracle import tightness
from onnxfuzz.oracle.drift import drift
from onnxfuzz.oracle.judge import examine
from onnxfuzz.oracle.not_finite import FINITE, NAN, NotFinite, worst_in
from onnxfuzz.oracle.regions import Ledger, Progress
from onnxfuzz.oracle.verdict import NOTHING, Deviation, Verdict, WrongNode


@dataclass(frozen=True)
class Survey:
    verdict: Verdict
    wrong: tuple[WrongNode, ...]
    """Every wrong node, in the order of the graph."""
    judged: Mapping[int, float]
    """Per node that was reached, by its index, the share of its elements that had a tight bound."""
    not_finite: NotFinite | None
    """The first node that made NaN or infinity which does harm, or else the first that made any."""
    spoiled: str
    """How NaN or infinity spoils the result, or "". A spoiled model is never `ok`."""


def survey(
    engine: Engine, case: Case, given: Sequence[Array] | None = None, progress: Progress | None = None
) -> Survey:
    """Run a case and judge every node of it, also those that follow a wrong one."""
    ledger = Ledger()
    verdict = examine(engine, case, given, progress, ledger)
    wrong = ledger.wrong if verdict.is_finding else []
    if verdict.node and not wrong:
        tensors = tuple(filter(None, case.graph.nodes[verdict.node.index].outputs))
        wrong = [WrongNode(verdict.node, (), tensors, verdict.error, verdict.detail, verdict.trade)]
    first, shares, spoiled = ledger.trail.first() if ledger.trail else None, ledger.shares, ""
    if any(map(worst_in, given or ())):
        # The user expects such outputs.
        first = first and replace(first, harm="")
    elif ledger.trail and first and first.harm:
        spoiled, shares = str(first), shares | dict.fromkeys(ledger.trail.spoiled(), NOTHING)
    elif spoiled := _untraced(case, verdict):
        shares = dict.fromkeys(shares, NOTHING)
    if spoiled:
        verdict = replace(verdict, share=tightness.mean(list(shares.values()) or [NOTHING]))
        if not verdict.is_finding:
            verdict = replace(verdict, kind="unchecked", detail=spoiled)
    # A branch or a function counts as judged only as well as the loosest of its nodes.
    loosest_last = sorted(shares.items(), key=lambda item: item[1], reverse=True)
    judged = {ledger.origins[index]: share.tight for index, share in loosest_last}
    return Survey(verdict, tuple(wrong), judged, first, spoiled)


def moved(case: Case, verdict: Verdict) -> dict[str, Deviation]:
    """How far a mismatch has moved each output from what correct kernels give."""
    if verdict.kind != "mismatch" or not isinstance(verdict.outcome, Returned):
        return {}
    return drift(case, verdict.outcome.outputs)


def _untraced(case: Case, verdict: Verdict) -> str:
    """Describe an output with NaN that the user did not feed and no node was seen to make, or return ""."""
    if not isinstance(verdict.outcome, Returned) or max(map(worst_in, case.feeds), default=FINITE) == NAN:
        return ""
    for port, values in zip(case.graph.outputs, verdict.outcome.outputs, strict=False):
        if worst_in(values) == NAN:
            return f"the output {port.name!r} holds NaN, and the engine does not show which node made it"
    return ""
