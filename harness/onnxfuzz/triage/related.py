"""Findings that share a site or a trigger, and so may be one bug, although the rule keeps them apart.

`onnxfuzz list` must start quickly, so nothing here imports NumPy.
"""

from collections.abc import Iterable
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


def related_to(finding: Finding, others: Iterable[Finding]) -> list[Related]:
    """At most five, and first those that share both. The relation decides nothing."""
    sites, triggers, found = _sites(finding), _triggers(finding), []
    for other in others:
        if other.engine == finding.engine and other.id not in finding.ids:
            shared = ["site"] * bool(sites & _sites(other)) + ["trigger"] * bool(triggers & _triggers(other))
            found += [Related(other.id, other.title, " and ".join(shared))] if shared else []
    return sorted(found, key=lambda one: (-len(one.shares), one.id))[:_MOST]


def _sites(finding: Finding) -> set[frozenset[str]]:
    """Each optimiser, or else the operators together."""
    sites = {frozenset([name]) for cause in finding.causes for name in cause.site.passes}
    sites |= {frozenset(cause.site.ops) for cause in finding.causes if not cause.site.passes}
    return sites - {frozenset()}


def _triggers(finding: Finding) -> set[tuple[str, str, str, tuple[str, ...]]]:
    """The most telling condition of each cause."""
    return {(c.kind, c.op, c.name, c.values[:1]) for cause in finding.causes for c in cause.trigger[:1]}
