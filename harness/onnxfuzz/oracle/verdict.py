"""What is concluded from one run of one case."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnxfuzz.engines.outcome import Outcome
    from onnxfuzz.kernels.bounds import Bounds

FINDING_KINDS = ("div-signal", "crash", "hang", "mismatch", "error")
KINDS = ("ok", *FINDING_KINDS, "rejected", "unsupported", "unchecked")


@dataclass(frozen=True)
class Worst:
    """The element that is furthest outside its bound. Numbers are text, as they may be NaN or 64-bit."""

    output: int
    index: tuple[int, ...]
    actual: str
    low: str
    high: str
    wrong: int
    """How many elements of this output are outside their bounds."""


@dataclass(frozen=True)
class Verdict:
    kind: str
    detail: str = ""
    symptom: str = ""
    """For a finding, how it fails, in words that hold across machines and releases."""
    worst: Worst | None = None
    outcome: Outcome | None = None
    expected: tuple[Bounds, ...] | None = None

    @property
    def is_finding(self) -> bool:
        return self.kind in FINDING_KINDS
