"""The verdict on a result that lies inside its bounds."""

from dataclasses import replace

from onnxfuzz.engines.outcome import Outcome, Returned
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.ops.evaluate import Expected
from onnxfuzz.oracle import tightness
from onnxfuzz.oracle.verdict import Share, Verdict

LOOSE = "the bounds are loose"
UNDEFINED = "every element is undefined"


def passed(share: Share, outcome: Outcome | None = None, bounds: tuple[Bounds, ...] | None = None) -> Verdict:
    """Return the verdict on a result inside its bounds. It is `ok` only if enough bounds are tight."""
    kind, detail = ("ok", "") if share.enough else ("unchecked", LOOSE if share.defined else UNDEFINED)
    return Verdict(kind, detail, outcome=outcome, expected=bounds, share=share)


def under(verdict: Verdict, readings: frozenset[str]) -> Verdict:
    if not readings:
        return verdict
    words = (verdict.detail, f"under the reading {', '.join(sorted(readings))}")
    return replace(verdict, detail="; ".join(filter(None, words)), readings=readings)


def inside(expected: Expected, outcome: Returned) -> Verdict:
    assert expected.outputs is not None
    return passed(tightness.share_of(expected.outputs, expected.undefined), outcome, expected.outputs)
