"""Where in the runtime's source a failure lies, as far as the failure itself tells."""

from onnxfuzz.engines.outcome import Died, Refused
from onnxfuzz.native.location import Location, in_message
from onnxfuzz.oracle.verdict import Verdict


def location_of(verdict: Verdict) -> Location | None:
    """It is None for a wrong result or a hang, and for an error or a crash that names no place."""
    outcome = verdict.outcome
    if isinstance(outcome, Refused):
        return in_message(outcome.message) or outcome.raised_at
    return outcome.crash.location if isinstance(outcome, Died) else None
