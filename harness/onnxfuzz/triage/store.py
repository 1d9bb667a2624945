"""The findings under a reports folder, and the state of each.

A finding's folder is written whole, and only gains aliases and causes. The rest lives beside it: people's
decisions in `known.toml`, and what runs have seen since in `sightings.json`.
"""

from __future__ import annotations

import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from onnxfuzz.case.documents import FINDING_FORMAT, build, document_text, read_document
from onnxfuzz.errors import BadInput, NewerFormat
from onnxfuzz.files import locked, write_atomic
from onnxfuzz.ownership import in_the_way, require_folders, require_ours
from onnxfuzz.triage import contents
from onnxfuzz.triage.catalogue import record_of, records
from onnxfuzz.triage.cause import Cause
from onnxfuzz.triage.finding import SEVERITIES, Finding
from onnxfuzz.triage.known import ID, Entry, read_decisions
from onnxfuzz.triage.stored import CLOSED
from onnxfuzz.triage.stored import FAILING as FAILING
from onnxfuzz.triage.stored import Stored as Stored

_SIGHTINGS_FORMAT = 1
_ABANDONED_SECONDS = 3600
_SCRATCH = re.compile(r"\.[0-9a-f]{12}\.[0-9a-f]{8}\.tmp")
_SUBFOLDERS = ("findings", "nights", "pending", "runs", "unconfirmed")


@dataclass(frozen=True)
class _Sighting:
    state: str
    """One of `CLOSED` once a replay did not show the finding, and "regressed" once it failed after that."""
    under: str
    """The entry of `known.toml` at the time. Marking the finding anew voids the sighting, with no clocks."""
    reason: str = ""


def finding_text(finding: Finding, options: dict[str, Any], defined: bool) -> str:
    more = {"severity": finding.severity, "options": options, "defined": defined}
    return document_text(FINDING_FORMAT, {**asdict(finding), **more})


def ranked(findings: Iterable[Stored]) -> list[Stored]:
    """The most severe first. Flaky ones, and those that need a special value, follow their peers."""

    def rank(stored: Stored) -> tuple[Any, ...]:
        finding = stored.finding
        return (
            -SEVERITIES.index(finding.severity),
            finding.flaky,
            bool(finding.special),
            finding.title,
            finding.id,
        )

    return sorted(findings, key=rank)


def _set_aside(path: Path) -> str | None:
    """The id of the finding, if `path` is a folder that `Store._put` moved out of the way."""
    named = path.suffix == ".old" and ID.fullmatch(path.name[1:-4])
    return path.name[1:-4] if named and not path.is_symlink() and (path / "finding.json").is_file() else None


def _is_abandoned(path: Path) -> bool:
    scratch = _SCRATCH.fullmatch(path.name) and not path.is_symlink() and path.is_dir()
    return bool(scratch) and time.time() - path.stat().st_mtime > _ABANDONED_SECONDS


class Store:
    """Safe to use from several processes at once. Nothing is created until something is stored."""

    def __init__(self, reports: Path) -> None:
        """Raises `BadInput` if a user's file is where we keep our state, so a command stops as it starts."""
        self.reports = reports
        self.folder = reports / "findings"
        self.known_path = reports / "known.toml"
        self._sightings_path = reports / "sightings.json"
        self.problems: dict[Path, BadInput] = {}
        """What could not be read so far, and why. Commands pass these on to the user."""
        self._opened: dict[str, Finding] = {}
        require_folders(*(reports / name for name in _SUBFOLDERS))
        self.reload()

    def reload(self) -> None:
        """Take up what others have marked or seen since."""
        self.known, _, self.catalogue, self.known_format = read_decisions(self.known_path)
        self._sightings: dict[str, _Sighting] = {}
        if (path := self._sightings_path).exists():
            try:
                self._sightings = build(
                    dict[str, _Sighting], read_document(path, _SIGHTINGS_FORMAT).get("findings"), path
                )
            except NewerFormat:
                raise
            except BadInput as error:
                self.problems[path] = error
        require_ours(path)

    def ids(self) -> set[str]:
        """Of the findings that open. A damaged one is left out, so that finding it again mends it."""
        return {stored.finding.id for stored in self._open_each(self._folders().values())}

    def all(self) -> list[Stored]:
        """Ranked. Those that do not open go to `problems`."""
        self.reload()
        return ranked(self._open_each(self._folders().values()))

    def names(self) -> set[str]:
        """The ids of the folders, none of which is opened."""
        return set(self._folders())

    def published(self, engine: str | None = None) -> list[Stored]:
        """The catalogue's bugs, whether or not they have been met here."""
        return [self._stored(one.finding, one.case_path(self.reports), False) for one in records(engine)]

    def upstream(self) -> list[Stored]:
        """The findings that people keep under `upstream/`, in folders of any name.

        Several cases may show one id in different ways. The one that lies least deep comes first.
        """
        found = ranked(self._open_each(path.parent for path in self.reports.glob("upstream/**/finding.json")))
        return sorted(found, key=lambda stored: len(stored.path.parts))

    def get(self, prefix: str) -> Stored:
        """By the start of any of its ids: a stored finding, or one under `upstream/`, or a published one."""
        name = self.resolve(prefix)
        if (stored := self.find(name)) is None:
            raise BadInput(
                f"{name} is listed in {self.known_path}, but its case is not stored in {self.folder}"
            )
        return stored

    def find(self, name: str) -> Stored | None:
        """`get` for a whole id. None if only `known.toml` has it."""
        if folder := self._folders().get(name):
            return self._open_patiently(folder)
        findings = self._everything()
        own = (one for one in findings if one.finding.id == name and one.path.is_dir())
        return next(chain(own, (one for one in findings if name in one.ids)), None)

    def resolve(self, prefix: str) -> str:
        """The one id that starts with `prefix`. Those that are stored or listed here go before all others."""
        names = {*self._folders(), *self.known}
        if prefix in names:
            return prefix
        matches = [name for name in names if prefix and name.startswith(prefix.lower())]
        if not matches:
            names = {name for stored in self._everything() for name in stored.ids}
            matches = [name for name in names if prefix and name.startswith(prefix.lower())]
        if not matches:
            raise BadInput(f"no finding in {self.reports} has an id that starts with {prefix!r}")
        if len(matches) > 1:
            raise BadInput(f"{prefix!r} is the start of {len(matches)} ids: {', '.join(sorted(matches)[:8])}")
        return matches[0]

    def state(self, finding_id: str) -> str:
        if finding_id not in self._opened and (folder := self._folders().get(finding_id)):
            self._open_each([folder])
        finding, entry = self._opened.get(finding_id), self._entry(finding_id)
        if sighting := self._sighting(finding_id):
            return sighting.state
        if entry is None and self.catalogue and finding and (record := record_of(finding)):
            return "wontfix" if record.deliberate else "known"
        return entry.state if entry else "new"

    def with_old_id(self, finding: Finding, label: str) -> Finding:
        """The migration of `known.toml` in format 1, where an id covers every failure that is given it.

        `label` is the id that the finding's minimal case gives. If such a file lists it, it becomes an alias.
        """
        return finding.joined([label]) if self.known_format == 1 and label in self.known else finding

    def amend(self, finding_id: str, aliases: Iterable[str] = (), causes: Iterable[Cause] = ()) -> Stored:
        """Add to a stored finding what has been learnt of it since."""
        self._change(finding_id, lambda old: old.joined(aliases, causes))
        return self.get(finding_id)

    def record_flaky(self, finding_id: str, runs: int) -> None:
        """Record that a finding's case has failed only in the last of several runs."""

        def flaky(old: Finding) -> Finding:
            # The experiments behind its trigger took each pass for a cure.
            causes = tuple(replace(cause, trigger=(), cure=None, circumstances=()) for cause in old.causes)
            counted = replace(old, reproduced=old.reproduced + 1, attempts=old.attempts + runs)
            return replace(counted, causes=causes, revision=old.revision + 1)

        if finding_id in self._folders():
            self._change(finding_id, flaky)

    def _change(self, finding_id: str, change: Callable[[Finding], Finding]) -> None:
        with locked(self.reports / ".lock"):
            stored = self.open(self._folders()[finding_id])
            if (new := change(stored.finding)) != stored.finding:
                path = stored.path / "finding.json"
                write_atomic(
                    path, document_text(FINDING_FORMAT, read_document(path, FINDING_FORMAT) | asdict(new))
                )

    def seen(self, finding_id: str) -> Stored:
        """Record that a stored finding has just failed again. A fixed or closed one has then regressed."""
        finding_id = self.get(finding_id).finding.id
        self.observe(finding_id, fails=True)
        return self.get(finding_id)

    def observe(self, finding_id: str, *, fails: bool, reason: str = "") -> str:
        """Record what a run of the finding's case did, and return the state that follows.

        A finding that does not fail is fixed, or with a `reason`, closed.
        """
        self.reload()
        before = self.state(finding_id)
        if before in CLOSED if fails else before != "fixed":
            with locked(self.reports / ".lock"):
                self.reload()
                entry = self._entry(finding_id)
                if fails and entry is not None and entry.state == "wontfix":
                    self._sightings.pop(finding_id, None)
                else:
                    state = "regressed" if fails else "closed" if reason else "fixed"
                    self._sightings[finding_id] = _Sighting(state, self._decision(finding_id), reason)
                self._save_sightings()
        return self.state(finding_id)

    def forget_sightings(self, finding_ids: Iterable[str]) -> None:
        with locked(self.reports / ".lock"):
            self.reload()
            if [name for name in finding_ids if self._sightings.pop(name, None)]:
                self._save_sightings()

    def wants(self, finding: Finding) -> bool:
        """Whether `finding` should replace what has its id: nothing, a wreck, a larger or an earlier case."""
        folder = self._folders().get(finding.id)
        if folder is None:
            return True
        try:
            old = self.open(folder).finding
            return (finding.minimal, finding.revision) > (old.minimal, old.revision)
        except NewerFormat:
            raise
        except BadInput:
            return True

    def add(self, finding: Finding, write: Callable[[Path], None], *, replace: bool = False) -> Stored:
        """Have `write` fill a scratch folder, and put that in place in one step, if it is wanted."""
        if self.wants(finding) or replace:
            scratch = self.folder / f".{finding.id}.{uuid.uuid4().hex[:8]}.tmp"
            try:
                scratch.mkdir(parents=True)
                write(scratch)
                earlier = self._open_each(filter(None, [self._folders().get(finding.id)])) if replace else []
                contents.list_files(scratch, earlier[0].finding.revision + 1 if earlier else finding.revision)
                with locked(self.reports / ".lock"):
                    if self.wants(finding) or replace:
                        self._put(finding.id, scratch)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
        return self.get(finding.id)

    def copy_in(self, stored: Stored) -> Stored:
        """Take a finding from another of our own stores, if it is wanted. Added files stay behind."""

        def added(folder: str, names: list[str]) -> list[str]:
            theirs = {stored.path / name for name in contents.added(stored.path)}
            return [name for name in names if Path(folder, name) in theirs]

        def write(scratch: Path) -> None:
            shutil.copytree(stored.path, scratch, ignore=added, dirs_exist_ok=True)
            scratch.touch()  # With the source's time, it would look abandoned.

        return self.add(stored.finding, write)

    def remove(self, finding_id: str) -> None:
        """A finding stays if its folder is a link, or if somebody has added files to it."""
        with locked(self.reports / ".lock"):
            self._tidy()
            if (self.folder / finding_id).is_symlink() or contents.added(self.folder / finding_id):
                return
            doomed = self.folder / f".{finding_id}.{uuid.uuid4().hex[:8]}.tmp"
            (self.folder / finding_id).rename(doomed)
        contents.clear(doomed)

    def _put(self, finding_id: str, scratch: Path) -> None:
        """A folder cannot replace a folder, so the old one steps aside to a name that readers know too."""
        self._tidy()
        target, aside = self.folder / finding_id, self.folder / f".{finding_id}.old"
        if target.is_symlink() or target.is_file():
            raise in_the_way(target)
        if replacing := target.exists():
            target.rename(aside)
        scratch.rename(target)
        if replacing:
            contents.clear(aside, heir=target)

    def _tidy(self) -> None:
        """Clear up after writers that were killed."""
        for path in self.folder.glob(".*"):
            with suppress(FileNotFoundError):
                if name := _set_aside(path):
                    if (self.folder / name).exists():
                        contents.clear(path, heir=self.folder / name)
                    else:
                        path.rename(self.folder / name)
                elif _is_abandoned(path):
                    contents.clear(path)

    def _folders(self) -> dict[str, Path]:
        folders: dict[str, Path] = {}
        for path in self.folder.iterdir() if self.folder.is_dir() else ():
            if ID.fullmatch(path.name):
                folders[path.name] = path
            elif path.suffix == ".old" and path.name[0] == "." and ID.fullmatch(path.name[1:-4]):
                folders.setdefault(path.name[1:-4], path)
        return folders

    def open(self, folder: Path) -> Stored:
        """A finding's folder, here or anywhere else."""
        path = folder / "finding.json"
        document = read_document(path, FINDING_FORMAT)
        finding = build(Finding, document, path)
        if not ID.fullmatch(finding.id):
            raise BadInput(f"{path}: damaged: {finding.id!r} is not an id")
        if folder.parent == self.folder and finding.id not in folder.name:
            raise BadInput(f"{folder}: damaged: it holds the finding {finding.id}")
        if not (folder / "model.onnx").is_file():
            raise BadInput(f"{folder}: damaged: it has no model.onnx")
        if folder.parent == self.folder:
            self._opened[finding.id] = finding
        return self._stored(finding, folder, document.get("defined") is True)

    def _stored(self, finding: Finding, path: Path, defined: bool) -> Stored:
        self._opened.setdefault(finding.id, finding)
        reason = sighting.reason if (sighting := self._sighting(finding.id)) else ""
        return Stored(finding, self.state(finding.id), path, self._entry(finding.id), defined, reason=reason)

    def _sighting(self, finding_id: str) -> _Sighting | None:
        sighting = self._sightings.get(finding_id)
        return sighting if sighting and sighting.under == self._decision(finding_id) else None

    def _everything(self) -> list[Stored]:
        return [*self._open_each(self._folders().values()), *self.upstream(), *self.published()]

    def _entry(self, finding_id: str) -> Entry | None:
        """What is decided of any of a finding's ids holds for all."""
        finding = self._opened.get(finding_id)
        record = finding and record_of(finding)
        ids = (*(finding.ids if finding else [finding_id]), *(record.finding.ids if record else ()))
        return next((self.known[name] for name in ids if name in self.known), None)

    def _open_patiently(self, folder: Path) -> Stored:
        """A folder is missing for a moment while a writer replaces it, so look again under the lock."""
        try:
            return self.open(folder)
        except BadInput:
            if folder.parent != self.folder or not os.access(self.reports, os.W_OK):
                raise
        with locked(self.reports / ".lock"):
            return self.open(self._folders().get(folder.name.removesuffix(".old").lstrip("."), folder))

    def _open_each(self, folders: Iterable[Path]) -> list[Stored]:
        opened = []
        for folder in folders:
            try:
                opened.append(self._open_patiently(folder))
                self.problems.pop(folder, None)
            except BadInput as error:
                self.problems[folder] = error
        return opened

    def _decision(self, finding_id: str) -> str:
        entry = self._entry(finding_id)
        return f"{entry.state} {entry.marked}" if entry else ""

    def _save_sightings(self) -> None:
        content = {name: asdict(sighting) for name, sighting in self._sightings.items()}
        write_atomic(self._sightings_path, document_text(_SIGHTINGS_FORMAT, {"findings": content}))
