"""A finding with the cases and values that show it: what triage hands to the store and to reports."""

from collections.abc import Sequence
from dataclasses import dataclass

from onnxfuzz.case.model import Array, Case
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.ops.evaluate import Expected
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.related import Related


@dataclass(frozen=True)
class Evidence:
    finding: Finding
    case: Case
    """The smallest failing case."""
    original: Case
    expected: tuple[Bounds, ...] | None
    """The bounds of each output, or None if the case is invalid or nothing could judge its values."""
    actual: tuple[Array, ...] | None
    """The engine's outputs, or None if it returned nothing."""
    defined: bool
    """The case is valid and every element is defined, so that a clean error is a failure too."""
    passing: Case | None = None
    """The nearest passing case."""
    given: Sequence[Array] | None = None
    """The outputs that the user expects. They are kept only while `case` is the user's unchanged case."""
    related: Sequence[Related] = ()
    """The stored and published findings that share its site or trigger, and that a report may name."""


def is_defined(expected: Expected) -> bool:
    """Whether a runtime must run the case. It may refuse one whose legality the specification leaves open."""
    return not (expected.invalid or expected.undefined or expected.declined)
