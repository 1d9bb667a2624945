"""The outputs that a user expects. They always count, whatever our kernels say."""

from collections.abc import Sequence
from dataclasses import replace

from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Refused, Returned
from onnxfuzz.oracle import tightness
from onnxfuzz.oracle.agreement import agreement, draws_at_random
from onnxfuzz.oracle.compare import compare
from onnxfuzz.oracle.verdict import Verdict


def with_given(engine: Engine, case: Case, verdict: Verdict, given: Sequence[Array]) -> Verdict:
    """Return `verdict`, which is that of our kernels, with the user's given outputs taken into account."""
    outcome = verdict.outcome
    if isinstance(outcome, Refused) and verdict.kind == "rejected" and not outcome.unsupported:
        detail = f"at {outcome.phase}, although outputs are expected: {outcome.message}"
        return Verdict("error", detail, "error", outcome=outcome)
    if verdict.is_finding or not isinstance(outcome, Returned) or draws_at_random(case.graph):
        return verdict
    bounds = verdict.expected
    tight = bounds is not None and tightness.share_of(bounds, hazards=verdict.share.defined < 1).enough
    if bounds is not None and tight and compare(bounds, Returned(list(given))) is None:
        return verdict
    agreed = agreement(engine, case, given, outcome)
    if agreed.is_finding and verdict.kind == "ok":
        detail = f"the given output is the odd one out, as our kernels agree with the engine: {agreed.detail}"
        return replace(agreed, detail=detail, share=verdict.share)
    if agreed.is_finding:
        return replace(agreed, detail=f"against the given outputs: {agreed.detail}", share=verdict.share)
    if verdict.kind == "ok" or agreed.kind != "ok":
        return verdict
    return replace(agreed, detail=f"{verdict.detail}; agrees with the given outputs")
