"""The verdict on one run of one case."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from onnxfuzz.case.model import Case
    from onnxfuzz.engines.outcome import Outcome
    from onnxfuzz.kernels.bounds import Bounds

FINDING_KINDS = ("div-signal", "crash", "hang", "mismatch", "error")
KINDS = ("ok", *FINDING_KINDS, "rejected", "unsupported", "unchecked")
ENOUGH = 0.9
"""Of the elements that the specification defines, the share that must be tight for `ok`."""


class Share(NamedTuple):
    tight: float
    defined: float = 1.0
    """The share of elements whose value the specification defines."""

    @property
    def enough(self) -> bool:
        return self.defined > 0 and self.tight >= ENOUGH * self.defined - 1e-9


WHOLE, NOTHING = Share(1.0), Share(0.0)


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

    @property
    def widths(self) -> float:
        """How far the element lies outside its bound, in widths of that bound.

        Infinite if that is not measurable.
        """
        try:
            actual, low, high = float(self.actual), float(self.low), float(self.high)
            widths = max(low - actual, actual - high) / (high - low)
        except (ValueError, ZeroDivisionError):
            return math.inf
        return math.inf if math.isnan(widths) else widths

    @property
    def slight(self) -> bool:
        """Whether it has only lost digits: it lies close to its bound, or its first five digits are right."""
        if math.isinf(self.widths):
            return False
        return self.widths <= 10 or math.isclose(float(self.actual), float(self.low), rel_tol=1e-5)


@dataclass(frozen=True)
class Culprit:
    """A node of a model that a verdict names."""

    name: str
    op: str
    index: int
    """Its index in the main graph.

    A node in a branch or a function has the index of the node that holds it.
    """

    def __str__(self) -> str:
        return f"node {self.index} ({self.op}{f' {self.name!r}' if self.name else ''})"


class Deviation(NamedTuple):
    """How far a tensor's worst element lies from the nearest right value."""

    absolute: float
    relative: float
    """The same distance as a share of the correct tensor's mean magnitude."""

    def __str__(self) -> str:
        if math.isinf(self.absolute):
            return "off by an unmeasurable amount"
        share = f" ({self.relative:.2g} times the mean magnitude)" if 0 < self.relative < math.inf else ""
        return f"off by {self.absolute:.2g}{share}"


UNMEASURED = Deviation(math.inf, math.inf)
"""The deviation of a wrong shape, type or string, and of NaN or infinity in place of a number."""


@dataclass(frozen=True)
class WrongNode:
    node: Culprit
    fused: tuple[Culprit, ...]
    """The nodes before it in its kernel, if the result is wrong only when they are fused."""
    tensors: tuple[str, ...]
    """The names of its results."""
    error: Deviation
    detail: str
    trade: str = ""


@dataclass(frozen=True)
class Verdict:
    kind: str
    detail: str = ""
    symptom: str = ""
    """For a finding, how it fails, in words that hold across machines and releases."""
    worst: Worst | None = None
    outcome: Outcome | None = None
    expected: tuple[Bounds, ...] | None = None
    share: Share = NOTHING
    node: Culprit | None = None
    region: Case | None = None
    """The first wrong region with the engine's own operands, if it was seen to fail as a model of its own."""
    readings: frozenset[str] = frozenset()
    """The alternative readings of the specification that the engine needed in order to pass."""
    trade: str = ""
    """For a mismatch, the trade of accuracy for speed that explains it but loses too much."""
    error: Deviation = UNMEASURED
    """For a mismatch, its size."""

    @property
    def judged(self) -> float:
        """The share of elements that had a tight bound, averaged over the nodes."""
        return self.share.tight

    @property
    def is_finding(self) -> bool:
        return self.kind in FINDING_KINDS
