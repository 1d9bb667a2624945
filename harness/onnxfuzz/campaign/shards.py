"""Merges the nights of shards that started from the same corpus and reports."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from onnxfuzz.campaign import corpus
from onnxfuzz.campaign.night_reports import begin
from onnxfuzz.errors import BadInput, NewerFormat, OnnxfuzzError
from onnxfuzz.files import write_atomic
from onnxfuzz.ownership import delete_ours, is_ours
from onnxfuzz.report import history
from onnxfuzz.report.nightly import Night
from onnxfuzz.triage.folding import fold, take_findings
from onnxfuzz.triage.store import Store


def merge_shards(folder: Path, corpus_folder: Path, reports: Path) -> Night:
    """Merge the shards in `folder`. Each subfolder holds one shard's corpus and reports, named like ours.

    If these are all the shards of the latest night, that night is merged again, with the same result.
    """
    store = Store(reports)
    night = begin(store)
    shards = sorted(path for path in folder.iterdir() if path.is_dir()) if folder.is_dir() else []
    if (folder / reports.name).is_dir():
        shards = [folder]
    if not shards:
        night.errors.append(f"{folder} holds no shards, so nothing was tested")
    earlier = history.read_all(reports / "nights", Night)
    offered = {
        one.id for shard in shards for one in history.read_all(shard / reports.name / "nights", Night)[-1:]
    }
    if earlier and earlier[-1].shards and offered.issuperset(earlier[-1].shards):
        first = earlier.pop()
        night = replace(night, id=first.id, started=first.started, before=first.before)
    merged = {name for one in earlier for name in (one.id, *one.shards)}
    pruned: set[str] = set()
    for shard in shards:
        problems: dict[Path, BadInput] = {}
        try:
            cases = shard / corpus_folder.name
            moved = take_results(shard / reports.name, cases, store, corpus_folder, problems)
            theirs = history.read_all(shard / reports.name / "nights", Night, problems)
            if not theirs or theirs[-1].id in merged:
                raise BadInput(
                    "it holds no new night: it did not finish, or was merged into an earlier night"
                )
            _rename(theirs[-1], moved)
            _add(night, theirs[-1])
            pruned.update(theirs[-1].pruned)
        except BadInput as error:
            night.errors.append(f"{shard}: {error}")
        for problem in problems.values():
            (night.errors if isinstance(problem, NewerFormat) else night.notes).append(str(problem))
    # Every shard prunes in the same order, smallest first, so two shards never each drop what the other
    # relied on.
    for path in corpus.entries(corpus_folder / "work"):
        if str(path.relative_to(corpus_folder)) in pruned:
            delete_ours(path)
    _fold(night, store)
    night.passed = [name for name in night.passed if name not in night.closed]
    night.record_failures()
    return night


def _fold(night: Night, store: Store) -> None:
    """Merge findings that two shards stored under different ids for one cause.

    A finding that fails the night is never merged into one that is inherited or outside the focus.
    """
    peers: dict[tuple[bool, bool], list[str]] = {}
    for name in store.names() - night.before.keys() if len(night.shards) > 1 else ():
        peers.setdefault((name in night.inherited, name in night.aside), []).append(name)
    try:
        for names in peers.values():
            _rename(night, fold(store, names))
    except OnnxfuzzError as error:
        night.notes.append(
            f"The shards' new findings were not compared, so one bug may be listed twice: {error}"
        )


def _rename(night: Night, ids: dict[str, str]) -> None:
    def renamed(names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(ids.get(name, name) for name in names))

    night.failed, night.passed = renamed(night.failed), renamed(night.passed)
    night.inherited, night.aside = renamed(night.inherited), renamed(night.aside)
    night.remarks = {ids.get(name, name): remark for name, remark in night.remarks.items()}
    night.closed = {ids.get(name, name): reason for name, reason in night.closed.items()}
    night.regressions = [replace(one, causes=tuple(renamed(one.causes))) for one in night.regressions]


def take_results(
    reports: Path, cases: Path, store: Store, into: Path, problems: dict[Path, BadInput]
) -> dict[str, str]:
    """Copy the findings, records and corpus entries of another of our own runs, without duplicates.

    Returns the new id of each finding whose id was already taken by another cause.
    """
    theirs = Store(reports)
    moved = take_findings(store, theirs)
    problems.update(theirs.problems)
    for path in (*history.files(reports / "runs"), *reports.glob("pending/*/*.onnx")):
        if is_ours(path) and not os.path.lexists(target := store.reports / path.relative_to(reports)):
            write_atomic(target, path.read_bytes())
    history.trim(store.reports / "runs")
    if (cases / "work").is_dir():
        corpus.merge(into, [cases], problems)
    return moved


def _add(night: Night, shard: Night) -> None:
    night.shards.append(shard.id)
    night.seconds = max(night.seconds, shard.seconds)
    night.baseline = night.baseline or shard.baseline
    night.engines |= shard.engines
    night.remarks |= shard.remarks
    night.closed |= shard.closed
    # Shards may differ in their focus. A finding that fails within that of any shard counts.
    within = {name for one in (night, shard) for name in one.failed if name not in one.aside}
    night.aside = [name for name in dict.fromkeys(night.aside + shard.aside) if name not in within]
    night.cases += shard.cases
    night.models += shard.models
    night.dropped += shard.dropped
    night.cpu_seconds += shard.cpu_seconds
    night.verdicts = dict(Counter(night.verdicts) + Counter(shard.verdicts))
    night.blocks = dict(Counter(night.blocks) | Counter(shard.blocks))
    for name in ("names", "failed", "passed", "notes", "errors", "inherited", "mended"):
        setattr(night, name, list(dict.fromkeys(getattr(night, name) + getattr(shard, name))))
    # Where shards disagree about a regression case, prefer a failure, and then any verdict over none.
    replays = sorted(
        night.regressions + shard.regressions, key=lambda one: (bool(one.causes), bool(one.verdict))
    )
    night.regressions = list({(one.engine, one.name): one for one in replays}.values())
