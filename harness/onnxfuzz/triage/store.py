"""The findings under a reports folder, and the state of each.

A finding's folder says what fails. Its state lives beside it: people's decisions in `known.toml`, and what
runs have seen since in `sightings.json`.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from onnxfuzz.case.documents import FINDING_FORMAT, build, document_text, read_document
from onnxfuzz.errors import BadInput, NewerFormat
from onnxfuzz.files import locked, write_atomic
from onnxfuzz.ownership import require_folders, require_ours
from onnxfuzz.triage import contents
from onnxfuzz.triage.catalogue import record_of, records
from onnxfuzz.triage.cause import Cause
from onnxfuzz.triage.finding import SEVERITIES, Finding
from onnxfuzz.triage.known import ID, Entry, read_decisions
from onnxfuzz.triage.stored import CLOSED, Stored

_SIGHTINGS_FORMAT = 1
_SUBFOLDERS = ("findings", "nights", "pending", "runs", "unconfirmed")


@dataclass(frozen=True)
class _Sighting:
    state: str
    """One of `CLOSED` once a replay did not show the finding, and "regressed" once it failed after that."""
    under: str
    """The finding's entry in `known.toml` at the time. A new mark changes it, and so voids this sighting."""
    reason: str = ""


def finding_text(finding: Finding, options: dict[str, Any], defined: bool) -> str:
    more = {"severity": finding.severity, "options": options, "defined": defined}
    return document_text(FINDING_FORMAT, {**asdict(finding), **more})


def ranked(findings: Iterable[Stored]) -> list[Stored]:
    """Sort the most severe first. Within a severity, flaky findings and those with special values go last."""

    def rank(one: Finding) -> tuple[Any, ...]:
        return -SEVERITIES.index(one.severity), one.flaky, bool(one.special), one.title, one.id

    return sorted(findings, key=lambda stored: rank(stored.finding))


class Store:
    """The findings on disk.

    Several processes may use it at once. It creates nothing until it stores something.
    """

    def __init__(self, reports: Path) -> None:
        """Open the store.

        Raise `BadInput` if a user's file is where we keep our state, so that a command stops at its start.
        """
        self.reports = reports
        self.folder = reports / "findings"
        self.known_path = reports / "known.toml"
        self._sightings_path, self._lock = reports / "sightings.json", reports / ".lock"
        self.problems: dict[Path, BadInput] = {}
        """What could not be read so far, and why. Commands pass these on to the user."""
        self._opened: dict[str, Finding] = {}
        require_folders(*(reports / name for name in _SUBFOLDERS))
        self.reload()

    def reload(self) -> None:
        """Read `known.toml` and `sightings.json` again, as other processes may have changed them."""
        decisions = read_decisions(self.known_path)
        self.known, self.catalogue, self.known_format = (
            decisions.entries,
            decisions.catalogue,
            decisions.format,
        )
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
        """Return the ids of the findings that open.

        A damaged one is left out, so finding it again repairs it.
        """
        return {stored.finding.id for stored in self._open_each(self._folders().values())}

    def all(self) -> list[Stored]:
        """Return every stored finding, most severe first. Those that cannot be opened go to `problems`."""
        self.reload()
        return ranked(self._open_each(self._folders().values()))

    def names(self) -> set[str]:
        """Return the ids of the findings' folders, without opening them."""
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
        """Look up a stored, upstream or published finding by a prefix of any of its ids."""
        name = self.resolve(prefix)
        if (stored := self.find(name)) is None:
            raise BadInput(
                f"{name} is listed in {self.known_path}, but its case is not stored in {self.folder}"
            )
        return stored

    def find(self, name: str) -> Stored | None:
        """Like `get`, but for a whole id. Return None if no finding has it, even if `known.toml` lists it."""
        if folder := self._folders().get(name):
            return self._open_patiently(folder)
        findings = self._everything()
        own = (one for one in findings if one.finding.id == name and one.path.is_dir())
        return next(chain(own, (one for one in findings if name in one.ids)), None)

    def resolve(self, prefix: str) -> str:
        """Return the one id that starts with `prefix`.

        Ids stored here or listed in `known.toml` take priority.
        """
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
        return self._standing(finding_id)[1].state

    def with_old_id(self, finding: Finding, label: str) -> Finding:
        """The migration of `known.toml` in format 1, where an id covers every failure that is given it.

        `label` is the id that the finding's minimal case gives. If such a file lists it, it becomes an alias.
        """
        return finding.joined([label]) if self.known_format == 1 and label in self.known else finding

    def amend(self, finding_id: str, aliases: Iterable[str] = (), causes: Iterable[Cause] = ()) -> Stored:
        """Add aliases and causes to a stored finding."""
        self._change(finding_id, lambda old: old.joined(aliases, causes))
        return self.get(finding_id)

    def drop_alias(self, finding_id: str, alias: str) -> None:
        self._change(finding_id, lambda old: replace(old, aliases=tuple(filter(alias.__ne__, old.aliases))))

    def record_flaky(self, finding_id: str, runs: int) -> None:
        """Record that a finding's case has failed only in the last of several runs."""
        if finding_id in self._folders():
            self._change(finding_id, lambda old: old.after_runs(runs))

    def _change(self, finding_id: str, change: Callable[[Finding], Finding]) -> None:
        with locked(self._lock):
            stored = self.open(self._folders()[finding_id])
            if (new := change(stored.finding)) != stored.finding:
                contents.update(stored.path, asdict(new))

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
        if (fails and before in CLOSED) or (not fails and before != "fixed"):
            with self._changing_sightings() as sightings:
                entry, standing = self._standing(finding_id)
                state = "regressed" if fails else "closed" if reason else "fixed"
                sightings[finding_id] = _Sighting(state, standing.under, reason)
                if fails and entry is not None and entry.state == "wontfix":
                    del sightings[finding_id]
        return self.state(finding_id)

    def forget_sightings(self, finding_ids: Iterable[str]) -> None:
        with self._changing_sightings() as sightings:
            for name in finding_ids:
                sightings.pop(name, None)

    def wants(self, finding: Finding) -> bool:
        """Whether `finding` should be stored.

        It should if its id is free, or the stored copy is damaged, not minimal or older.
        """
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
        """Store a finding if `wants` or `replace` says so.

        `write` fills a scratch folder, which is then renamed.
        """
        if self.wants(finding) or replace:
            with contents.scratch_folder(self.folder / finding.id) as scratch:
                write(scratch)
                earlier = self._open_each(filter(None, [self._folders().get(finding.id)])) if replace else []
                revision = earlier[0].finding.revision + 1 if earlier else finding.revision
                contents.update(scratch, {"revision": revision, "files": contents.names(scratch)})
                with locked(self._lock):
                    if self.wants(finding) or replace:
                        contents.put(scratch, self.folder / finding.id)
        return self.get(finding.id)

    def copy_in(self, stored: Stored) -> Stored:
        """Copy a finding from another of our stores if `wants` says so.

        Files that a user added are not copied.
        """
        return self.add(stored.finding, lambda scratch: contents.copy(stored.path, scratch))

    def remove(self, finding_id: str) -> None:
        with locked(self._lock):
            contents.remove(self.folder / finding_id)

    def _folders(self) -> dict[str, Path]:
        return contents.by_id(self.folder)

    def open(self, folder: Path) -> Stored:
        """Open a finding's folder, which need not be in this store."""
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
        entry, standing = self._standing(finding.id)
        return Stored(finding, standing.state, path, entry, defined, reason=standing.reason)

    def _standing(self, finding_id: str) -> tuple[Entry | None, _Sighting]:
        """Return the `known.toml` entry for any of a finding's ids, and its state.

        A later sighting overrides it.
        """
        finding = self._opened.get(finding_id)
        record = record_of(finding) if finding else None
        ids = (*(finding.ids if finding else [finding_id]), *(record.finding.ids if record else ()))
        if entry := next((self.known[name] for name in ids if name in self.known), None):
            decided = _Sighting(entry.state, f"{entry.state} {entry.marked}")
        elif record and self.catalogue:
            decided = _Sighting("wontfix" if record.deliberate else "known", "")
        else:
            decided = _Sighting("new", "")
        seen = self._sightings.get(finding_id, decided)
        return entry, seen if seen.under == decided.under else decided

    def _everything(self) -> list[Stored]:
        return [*self._open_each(self._folders().values()), *self.upstream(), *self.published()]

    def _open_patiently(self, folder: Path) -> Stored:
        """Open a folder, and on failure try again under the lock, as a writer may be replacing the folder."""
        try:
            return self.open(folder)
        except BadInput:
            if folder.parent != self.folder or not os.access(self.reports, os.W_OK):
                raise
        with locked(self._lock):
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

    @contextmanager
    def _changing_sightings(self) -> Iterator[dict[str, _Sighting]]:
        with locked(self._lock):
            self.reload()
            before = dict(self._sightings)
            yield self._sightings
            if self._sightings != before:
                content = {name: asdict(sighting) for name, sighting in self._sightings.items()}
                write_atomic(self._sightings_path, document_text(_SIGHTINGS_FORMAT, {"findings": content}))
