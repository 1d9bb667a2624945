"""The order in which waiting failures are triaged, and which of them are dropped when there are too many."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from onnxfuzz.generate.editor import Example
from onnxfuzz.oracle.specials import specials_among
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.likeness import Likeness, at_a_glance

_ROOM = 128
"""With more failures than this, repeats are dropped and the others are kept only in their files."""
_MISSES = 2
"""A kind is exhausted once this many of its failures in a row have come down to no new cause."""


class FailedCase(NamedTuple):
    example: Example
    verdict: Verdict


@dataclass(eq=False)
class Queued:
    file: Path
    failure: FailedCase | None = None
    """None if the case must be read from its file and run again."""
    likeness: Likeness | None = None
    """None for a case that an earlier campaign saved, until it has been run."""
    nodes: int = 1
    urgent: bool = False
    """Whether it is a hang, needs Arm, or is not shared by the baseline."""
    special: bool = False
    """Whether it is a wrong result in a case with NaN, infinity or a subnormal, which is the least severe."""
    located: bool = False
    """Whether `likeness` is that of the nodes which the failure needs, and not of its whole graph."""

    def hold(self, failure: FailedCase, urgent: bool) -> None:
        self.failure, self.urgent = failure, urgent
        self.nodes = sum(1 for _ in failure.example.case.graph.all_nodes())
        values = failure.example.expected.values.values()
        self.special = failure.verdict.kind == "mismatch" and bool(specials_among(values))
        if not self.located:
            self.likeness = at_a_glance(*failure)

    @property
    def hangs(self) -> bool:
        return self.failure is not None and self.failure.verdict.kind == "hang"


class Backlog:
    def __init__(self) -> None:
        self.entries: list[Queued] = []
        self._examined: Counter[Likeness | None] = Counter()
        self._misses: Counter[Likeness | None] = Counter()
        self._manners: Counter[tuple[str, str, str]] = Counter()
        """How often each message or source location has been examined, with any operators."""

    def add(self, entry: Queued) -> Queued | None:
        """Queue a failure. If there are then too many, drop a repeat and return it.

        That is the largest failure of the commonest kind. The only one of a kind that is not exhausted is
        never dropped.
        """
        self.entries.append(entry)
        if len(self.entries) <= _ROOM:
            return None
        alike: Counter[Likeness | None] = Counter(one.likeness for one in self.entries if one.likeness)
        repeats = [one for one in self.entries[::-1] if alike[one.likeness] > 1 or self.is_exhausted(one)]
        dropped = max(
            repeats,
            key=lambda one: (not one.urgent, self.is_exhausted(one), alike[one.likeness], one.nodes),
            default=None,
        )
        if dropped:
            self.entries.remove(dropped)
        if sum(one.failure is not None for one in self.entries) > _ROOM and not entry.hangs:
            entry.failure = None
        return dropped

    def first(self) -> Queued:
        """The next to triage: an urgent failure, else the smallest of the least examined kind."""
        return min(self.entries, key=self._rank)

    def _rank(self, entry: Queued) -> tuple[int, ...]:
        kind = entry.likeness
        echoes = self._manners[kind.manner] if kind else 0
        tried = self._examined[kind] + self._misses[kind]
        group = not entry.hangs, not entry.urgent, self.is_exhausted(entry)
        return *group, tried, echoes, entry.special, entry.nodes

    def is_repeat(self, entry: Queued) -> bool:
        return self._examined[entry.likeness] > 0

    def is_exhausted(self, entry: Queued) -> bool:
        return self._misses[entry.likeness] >= _MISSES and not entry.urgent

    def record(self, kinds: set[Likeness | None], found: bool) -> None:
        """Note that a failure of these kinds has been triaged, and whether that gave a new cause."""
        for kind in kinds:
            self._examined[kind] += 1
            self._misses[kind] = 0 if found else self._misses[kind] + 1
        self._manners.update({kind.manner for kind in kinds if kind and kind.is_telling})
