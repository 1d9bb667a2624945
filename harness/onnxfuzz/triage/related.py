"""Findings that share a site or a trigger, and so may be one bug, although the rule keeps them apart.

`onnxfuzz list` must start quickly, so nothing here imports NumPy.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from onnxfuzz.triage.finding import Finding

_MOST = 5


class Related(NamedTuple):
    id: str
    title: str
    shares: str
    """What the two have in common: "site", "trigger" or "site and trigger"."""

    def __str__(self) -> str:
        return f"{self.id} (same {self.shares}): {self.title}"


class Relations:
    """An index of findings by site and trigger. A relation is a hint for people, and decides nothing."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self._sharing: dict[tuple[object, ...], list[Finding]] = defaultdict(list)
        for finding in findings:
            for key in _keys(finding):
                self._sharing[key].append(finding)

    def of(self, finding: Finding) -> list[Related]:
        """Return up to five related findings, starting with those that share both site and trigger."""
        shared: dict[tuple[str, str], set[str]] = defaultdict(set)
        for key in _keys(finding):
            for other in self._sharing.get(key, ()):
                if other.id not in finding.ids:
                    shared[other.id, other.title].add(str(key[0]))
        found = (Related(*other, " and ".join(sorted(parts))) for other, parts in shared.items())
        return sorted(found, key=lambda one: (-len(one.shares), one.id))[:_MOST]


def _keys(finding: Finding) -> Iterator[tuple[object, ...]]:
    """Yield a finding's sites (optimisers, or else operators) and the first condition of each trigger."""
    for cause in finding.causes:
        for site in cause.site.passes or [frozenset(cause.site.ops)] * bool(cause.site.ops):
            yield "site", finding.engine, site
        for first in cause.trigger[:1]:
            yield "trigger", finding.engine, first.kind, first.op, first.name, first.values[:1]
