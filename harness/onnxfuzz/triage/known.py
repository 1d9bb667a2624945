"""`known.toml`: what people have decided about findings. They edit it by hand too."""

import codecs
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from datetime import UTC, date, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from onnxfuzz.case.text import decode_text, printable
from onnxfuzz.errors import BadInput, NewerFormat
from onnxfuzz.files import locked, write_atomic

FORMAT = 3
STATES = ("known", "wontfix", "fixed")
ID = re.compile(r"[0-9a-f]{12}")

_FRESH = f"""\
# Findings that do not fail a run. Edit this by hand or with `onnxfuzz mark`.
format = {FORMAT}
"""

WITH_CATALOGUE = f"""\
{_FRESH}
# The bugs that onnxfuzz has published count as known.
catalogue = true
"""
"""The text of the `known.toml` that `onnxfuzz init` writes."""


@dataclass(frozen=True)
class Entry:
    id: str
    state: str
    title: str = ""
    engine: str = ""
    issue: str = ""
    note: str = ""
    marked: str = ""
    """When the state was last set."""
    also: tuple[str, ...] = ()
    """The ids of variants of the same cause, which share this entry."""


class Accepted(NamedTuple):
    """An engine's baseline."""

    engine: str
    """A spec as `--baseline` takes it.

    `NAME<=RELEASE` means the older of RELEASE and the installed release.
    """
    build: str = ""
    """A digest by which the accepted build is recognised, so that it need not be installed a second time."""


class Decisions(NamedTuple):
    entries: dict[str, Entry]
    """The entries by id. The id of a variant maps to the entry that lists it."""
    baselines: dict[str, Accepted]
    """The baselines by engine name."""
    catalogue: bool = False
    """Whether the published bugs count as known."""
    format: int = FORMAT
    """In format 1 an id covers every failure that is given that id. From format 2 on, it names one cause."""
    profiles: tuple[str, ...] = ()
    """The paths of engine profiles, relative to the folder of `known.toml`."""


_TABLES = ("findings", "baselines")
_KEYS = [field.name for field in fields(Entry) if field.name != "id"]


class _Typo(Exception):
    """A mistake in `known.toml`.

    The arguments are the message, then the words that `_line_of` searches for.
    """


def read_known(path: Path) -> dict[str, Entry]:
    """Return the entries by id, including the ids of variants. A missing file has no entries."""
    return dict(read_decisions(path).entries)


def read_decisions(path: Path) -> Decisions:
    return _parse(path, _read(path)[1])


def mark(path: Path, finding_id: str, state: str, **texts: str | None) -> Entry:
    """Set the state of a finding, or of the entry that lists it under `also`, and any `texts` not None.

    A title or an engine that is there already stays, as does everything else that a person wrote.
    """
    if state not in STATES:
        raise BadInput(f"unknown state {state!r}: use {', '.join(STATES)}")
    with _editing(path, "findings") as document:
        if (before := read_known(path).get(finding_id)) is None:
            document["findings"][finding_id] = {"state": state}
        entry = document["findings"][before.id if before else finding_id]
        entry["state"] = state
        for key, value in texts.items():
            if value is not None and not (key in ("title", "engine") and key in entry):
                entry[key] = printable(value, keep="\n\t")
        entry["marked"] = datetime.now(UTC).replace(microsecond=0)
    return read_known(path)[finding_id]


def set_baseline(path: Path, name: str, accepted: Accepted) -> None:
    with _editing(path, "baselines") as document:
        document["baselines"].setdefault(name, {}).update(accepted._asdict())
        if document.get("format") == 2:  # Format 1 stays, because its ids mean something else.
            document["format"] = FORMAT


def add_profile(path: Path, profile: str) -> None:
    with _editing(path) as document:
        paths = list(dict.fromkeys([*read_decisions(path).profiles, profile]))
        document["profile"] = paths if len(paths) > 1 else profile
        if document.get("format") == 2:
            document["format"] = FORMAT


@contextmanager
def _editing(path: Path, table: str = "") -> Iterator[Any]:
    """Yield the TOML document for editing, with `table` created if needed, and then save it.

    The file keeps its comments and line endings.
    """
    import tomlkit

    with locked(path.with_name(".lock")):
        data, text = _read(path)
        _parse(path, text)
        document = tomlkit.parse(text if text.strip() else _FRESH)
        if table:
            document.setdefault(table, tomlkit.table(is_super_table=True))
        yield document
        _parse(path, text := tomlkit.dumps(document))
        if b"\r\n" in data or b"\r\0\n" in data:
            text = text.replace("\n", "\r\n")
        write_atomic(
            path.resolve(), text.encode("utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8")
        )


def _read(path: Path) -> tuple[bytes, str]:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return b"", ""
    try:
        return data, decode_text(data)
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise BadInput(f"{path}, line {line}: not UTF-8; save the file in that encoding") from error


@lru_cache(maxsize=1)  # A campaign reads the file again whenever it meets a finding.
def _parse(path: Path, text: str) -> Decisions:
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r" \(at (?:line (\d+), column \d+|end of document)\)$", str(error))
        line = int(place[1]) if place and place[1] else len(text.splitlines())
        raise BadInput(f"{path}, line {line}: {str(error)[: place.start() if place else None]}") from error
    version = document.get("format", 1)
    if type(version) is int and version > FORMAT:
        raise NewerFormat(f"{path}: format {version} is from a newer onnxfuzz; this one reads {FORMAT}")
    try:
        if type(version) is not int:
            raise _Typo(f"format must be a number, such as {FORMAT}", "format")
        if type(catalogue := document.get("catalogue", False)) is not bool:
            raise _Typo("catalogue must be true or false", "catalogue")
        return Decisions(_entries(document), _baselines(document), catalogue, version, _profiles(document))
    except _Typo as typo:
        message, *words = typo.args
        raise BadInput(f"{path}, line {_line_of(text, words)}: {message}") from None


def _entries(document: dict[str, Any]) -> dict[str, Entry]:
    for key, value in document.items():
        if key not in ("format", "catalogue", "profile") and not (key in _TABLES and isinstance(value, dict)):
            raise _Typo(f"unexpected {key!r}: an entry starts with [findings.ID]", key)
    entries: dict[str, Entry] = {}
    for key, table in document.get("findings", {}).items():
        entry = _entry(key, table)
        for name in (entry.id, *entry.also):
            if not ID.fullmatch(name):
                raise _Typo(f"{name!r} is not a whole id, which has twelve lower-case hex digits", key, name)
            if name in entries:
                raise _Typo(f"{name} is already listed under {entries[name].id}", key, name)
            entries[name] = entry
    return entries


def _profiles(document: dict[str, Any]) -> tuple[str, ...]:
    given = document.get("profile", [])
    paths = given if isinstance(given, list) else [given]
    if not all(isinstance(path, str) and path for path in paths):
        raise _Typo("profile must be a path in quotes, or a list of those", "profile")
    return tuple(paths)


def _baselines(document: dict[str, Any]) -> dict[str, Accepted]:
    for name, table in (tables := document.get("baselines", {})).items():
        if isinstance(table, dict) and "profile" in table:
            raise _Typo(
                "the line `profile` belongs at the top of the file, before any table", name, "profile"
            )
        texts = isinstance(table, dict) and all(isinstance(value, str) for value in table.values())
        if not (texts and table.get("engine") and table.keys() <= set(Accepted._fields)):
            raise _Typo(
                'a baseline is [baselines.NAME], then engine = "NAME==RELEASE" and perhaps build', name
            )
        if table["engine"] == name:
            raise _Typo(f"{name} cannot be its own baseline: name a release with == or a Python with @", name)
    return {name: Accepted(**table) for name, table in tables.items()}


def _entry(name: str, table: Any) -> Entry:
    if not isinstance(table, dict):
        raise _Typo(f"unexpected {name!r}: an entry starts with [findings.ID]", name)
    values: dict[str, Any] = {}
    for key, value in table.items():
        if key not in _KEYS:
            raise _Typo(f"unknown key {key!r}: use {', '.join(_KEYS)}", name, key)
        if key == "also":
            if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
                raise _Typo("also must be a list of ids in quotes", name, key)
            values[key] = tuple(value)
        elif isinstance(value, str) or (key == "marked" and isinstance(value, date)):
            values[key] = str(value)
        else:
            raise _Typo(f"{key} must be text in quotes", name, key)
    if "state" not in values:
        raise _Typo(f"{name} has no state: use {', '.join(STATES)}", name)
    if values["state"] not in STATES:
        raise _Typo(f"unknown state {values['state']!r}: use {', '.join(STATES)}", name, "state")
    return Entry(name, **values)


def _line_of(text: str, words: list[str]) -> int:
    """Find a mistake's line: search for the first word as a key, then for each further word below it.

    This is needed because the TOML readers do not keep positions.
    """
    lines = text.split("\n")
    at = 0
    for depth, word in enumerate(map(re.escape, words)):
        key = rf"""^[\s\[]*((findings|baselines)\s*\.\s*)?["']?{word}["']?\s*[=.\]]"""
        item = rf"""^\s*(also\s*=)?[\s\["'\w,]*["']{word}["']"""
        pattern = re.compile(f"{key}|{item}" if depth else key)
        at = next((number for number in range(at, len(lines)) if pattern.search(lines[number])), at)
    return at + 1
