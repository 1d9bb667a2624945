"""Each kind of condition has one class, which detects, removes and describes it."""

from onnxfuzz.triage.conditions import session, shapes, values, wiring
from onnxfuzz.triage.conditions.facts import KINDS, WHOLE, Fact, Facts, elementwise

__all__ = ["KINDS", "WHOLE", "Fact", "Facts", "elementwise", "session", "shapes", "values", "wiring"]
