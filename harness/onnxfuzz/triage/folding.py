"""Merging the findings of separate runs, which may give one id to two causes, or two ids to one cause."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

from onnxfuzz.engines.engine import Engine
from onnxfuzz.generate.editor import Example
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.triage import contents
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.index import Index, next_id
from onnxfuzz.triage.probe import Probe
from onnxfuzz.triage.replay import own_engine
from onnxfuzz.triage.store import Store
from onnxfuzz.triage.stored import Stored


def take_findings(store: Store, theirs: Store) -> dict[str, str]:
    """Copy another run's findings. Return a map from old id to new id for those whose id was taken."""
    ours, moved = {one.finding.id: one.finding for one in store.all()}, {}
    for stored in theirs.all():
        new, name = stored.finding, stored.finding.id
        while (old := ours.get(name)) and old.causes and new.causes and {*old.causes}.isdisjoint(new.causes):
            name = moved[new.id] = next_id(name, new)
        # A decision on an id covers every finding with that alias, so two findings must never share an id.
        others = [one for one in ours.values() if one.id != name]
        for one in others if name not in ours and name not in store.known else ():
            if name in one.aliases:
                store.drop_alias(one.id, name)
        taken = {alias for one in others for alias in one.ids}.difference(store.known)
        new = replace(new, id=name, aliases=tuple(alias for alias in new.aliases if alias not in taken))
        store.add(new, partial(_copy_as, stored, new))
        ours[name] = store.amend(name, new.aliases, new.causes).finding
    return moved


def _copy_as(stored: Stored, finding: Finding, folder: Path) -> None:
    contents.copy(stored.path, folder)
    contents.update(folder, {"id": finding.id, "aliases": finding.aliases})
    if finding.id != stored.finding.id and (report := folder / "report.md").exists():
        report.write_bytes(report.read_bytes().replace(stored.finding.id.encode(), finding.id.encode()))


def fold(store: Store, arrivals: Collection[str]) -> dict[str, str]:
    """Merge the findings in `arrivals` that have the same cause. The survivor takes the other ids as aliases.

    Each run has already compared its findings with the older and the published ones, so those are not
    compared again. Return a map from each removed id to the survivor's id. An engine is started only if it
    has at least two new findings.
    """
    findings = [one for one in store.all() if one.finding.id in arrivals and one.failing]
    findings.sort(key=lambda one: (not one.finding.minimal, one.finding.found))
    heirs = {}
    for name in dict.fromkeys(one.finding.engine for one in findings):
        own = [one for one in findings if one.finding.engine == name]
        if len(own) < 2:
            continue
        known = Index()
        with Engine(own_engine(own[0].finding)) as engine:
            for stored in own:
                finding, case = stored.finding, stored.case()
                if known.findings and finding.kind != "hang":
                    failure = Experiment(Probe(engine, case), Example(case, evaluate(case)))
                    if same := known.find(failure, partial(_same_line, finding)):
                        store.amend(same.finding.id, finding.ids)
                        store.remove(finding.id)
                        heirs[finding.id] = same.finding.id
                        continue
                known.learn(finding)
    return heirs


def _same_line(one: Finding, other: Finding) -> bool:
    here, there = one.location, other.location
    return not (here and there and here.differs_from(there, same_build=True))
