"""The one comparison that says whether two builds fail in the same way on one case."""

import re
from itertools import zip_longest

import ml_dtypes
import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.engines.outcome import Died, Refused, Returned
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.oracle.located import location_of
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.wording import complaint, manner

CANNOT_LOAD = "cannot load the case"
_PLACE = re.compile(
    r"(?<!\S)\S+\.(?:cc|cpp|c|hpp|h|rs):\d+\S*"
    r"(?: [\w:<>*&~, ]*::[^()\n]*\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[with [^\]]*\])?)?"
)
"""Matches a source file and a C++ signature in a message. Their spelling varies between builds."""


def difference(new: Verdict, old: Verdict, *, values: bool = True) -> str:
    """Describe how `old` differs from the failure `new`, in words such as "passes".

    Return "" if it does not.
    """
    if not old.is_finding:
        return {"ok": "passes", "unsupported": CANNOT_LOAD}.get(old.kind, "does not fail")
    if new.kind != old.kind:
        return f"fails with another kind of failure ({old.kind})"
    # A verdict that was rebuilt from a stored finding has no outcome, and so no message.
    if manner(new)[0] != manner(old)[0] or (new.outcome and _words(new) != _words(old)):
        return "fails with another symptom or message"
    if _other_site(new, old):
        return "fails at another place in its code"
    if new.node and old.node and new.node != old.node:
        return f"first goes wrong at node {old.node.index}, and not at node {new.node.index}"
    return "returns other values" if values and other_values(new, old) else ""


def _words(verdict: Verdict) -> str:
    outcome = verdict.outcome
    return complaint(_PLACE.sub("", outcome.message)) if isinstance(outcome, Refused) else manner(verdict)[1]


def _other_site(new: Verdict, old: Verdict) -> bool:
    ours, theirs = location_of(new), location_of(old)
    if ours and theirs and ours.differs_from(theirs, same_build=False):
        return True
    if not (isinstance(new.outcome, Died) and isinstance(old.outcome, Died)):
        return False
    a, b = new.outcome.crash, old.outcome.crash
    return (a.phase, a.memory_error) != (b.phase, b.memory_error) or bool(
        a.site and b.site and a.site != b.site
    )


def other_values(new: Verdict, old: Verdict) -> bool:
    """Whether an output that is wrong in `new` differs from that of `old` by more than rounding explains."""
    if not (isinstance(new.outcome, Returned) and isinstance(old.outcome, Returned)):
        return False
    ours, theirs = new.outcome.outputs, old.outcome.outputs
    bounds = (new.expected or ())[: len(ours)]
    return len(ours) != len(theirs) or any(_differ(*three) for three in zip_longest(ours, theirs, bounds))


def _differ(a: Array, b: Array, bounds: Bounds | None = None) -> bool:
    if a.shape != b.shape or a.dtype != b.dtype:
        return True
    if a.dtype.names:  # A sequence or an optional.
        return any(_differ(a[name], b[name]) for name in a.dtype.names)
    if a.dtype == object and any(isinstance(x, np.ndarray) for x in a.flat):
        return any(_differ(np.asarray(x), np.asarray(y)) for x, y in zip(a.flat, b.flat, strict=True))
    bounds = bounds if bounds is not None and (bounds.shape, bounds.dtype) == (a.shape, a.dtype) else None
    alike = np.asarray(a == b) | (bounds.contains(a) if bounds is not None else False)
    if "float" in a.dtype.name:
        # Builds may differ in the last third of the digits, and by the width of the bounds.
        share = float(ml_dtypes.finfo(a.dtype).eps) ** (2 / 3)  # type: ignore[no-untyped-call]
        with np.errstate(all="ignore"):
            room = (
                np.nan_to_num(np.asarray(bounds.hi - bounds.lo, float), posinf=0) if bounds is not None else 0
            )
            alike = alike | np.isclose(a.astype(float), b.astype(float), share, room, equal_nan=True)
    return not alike.all()
