"""A node that a provider left to the CPU was not tested there, however right its result is."""

from dataclasses import replace

from onnxfuzz.case.model import Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.oracle import tightness
from onnxfuzz.oracle.regions import Ledger
from onnxfuzz.oracle.verdict import NOTHING, Culprit, Share, Verdict

_NAMED = 3
_ON_THE_CPU = "; that node ran on the CPU provider"


def without_fallback(engine: Engine, case: Case, verdict: Verdict, ledger: Ledger | None = None) -> Verdict:
    """Count the nodes that fell back as not judged, in the verdict and the ledger.

    A failure stays a failure.
    """
    untested = sorted(engine.placement(case).untested) if verdict.judged else []
    if not untested:
        return verdict
    nodes = case.graph.nodes
    if ledger and ledger.shares:
        lost = set(untested)
        ledger.shares |= {index: NOTHING for index in ledger.shares if ledger.origins[index] in lost}
        share = tightness.mean(list(ledger.shares.values()))
    else:
        # It is not known which nodes had tight bounds, so assume that these did and subtract them in full.
        count = sum(node.key != "Constant" for node in nodes)
        share = Share(max(verdict.judged - len(untested) / count, 0), verdict.share.defined)
    if verdict.is_finding:
        blameless = ledger and verdict.node and verdict.node.index in engine.placement(case).declined
        return replace(verdict, share=share, detail=verdict.detail + _ON_THE_CPU * bool(blameless))
    named = ", ".join(str(Culprit(nodes[i].name, nodes[i].op, i)) for i in untested[:_NAMED])
    more = f" and {len(untested) - _NAMED} more" if len(untested) > _NAMED else ""
    detail = "; ".join(filter(None, (f"{named}{more}: left to the CPU provider", verdict.detail)))
    return replace(verdict, kind=verdict.kind if share.enough else "unchecked", detail=detail, share=share)
