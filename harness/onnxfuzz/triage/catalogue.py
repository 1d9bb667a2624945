"""The published bugs, which ship in the package: per bug `ENGINE/NAME.json` and its case, `ENGINE/NAME.onnx`.

`onnxfuzz list` reads the records, so NumPy is imported only when a case is asked for.
"""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxfuzz.case.documents import build, document_text, read_document
from onnxfuzz.files import write_atomic
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.rank import BugRank, Review

if TYPE_CHECKING:
    from onnxfuzz.case.model import Array, Case
    from onnxfuzz.triage.evidence import Evidence

FORMAT = 2
FOLDER = Path(__file__).parents[1] / "catalogue"
BUILT_FROM = {"onnxruntime-web": "onnxruntime", "onnxruntime:*": "onnxruntime"}
"""Maps each other build or provider of a runtime to that runtime, whose published bugs it shares."""


@dataclass(frozen=True)
class Record:
    name: str
    """Such as "relu-clip-fusion-bound". It is unique within its engine."""
    title: str
    explanation: str
    """The cause, in a sentence or two."""
    finding: Finding
    """The failure as it was seen, with its id, aliases and causes."""
    releases: str = ""
    """The releases that were tried and fail, such as "1.15.0 to 1.32.0"."""
    link: str = ""
    """The upstream thread."""
    rank: BugRank | None = None
    """How much it matters. Only a deliberate deviation has none."""
    review: Review | None = None
    """What was checked upstream. Only the bugs that we recommend filing first have a review."""
    checker: str = ""
    """Why the bug cannot be shown with a model that ONNX's checker accepts, if it cannot."""
    deliberate: bool = False
    """The runtime's authors intend this deviation or would not fix it. It is recognised, but is not a bug."""
    actual: tuple[str, ...] = ()
    """The outputs that the engine returned, each as an ONNX protobuf message in base64.

    For a sequence, an optional or a map, its type and a space come before the message.
    """
    compared: str = ""
    """For a bug that was seen under the emulator: what was compared in order to rule the emulator out."""
    published_for: str = ""
    """If this record is a copy made for another build of a runtime, the engine it was published for."""

    @property
    def minor(self) -> bool:
        """A memory error is never minor, because an attacker can write any model."""
        return self.rank is not None and self.rank.minor and not self.finding.memory_error

    @property
    def private(self) -> bool:
        """Whether the case is left out of the package, as it shows a memory error with no public thread."""
        return self.finding.memory_error and not self.link

    @property
    def folder(self) -> str:
        return folder_of(self.published_for or self.finding.engine)

    def case_path(self, reports: Path) -> Path:
        """Return the path of the case. A private case is kept in the project's own reports folder."""
        if self.private:
            return reports / "upstream" / self.folder / self.name / "case.onnx"
        return FOLDER / self.folder / f"{self.name}.onnx"

    def case(self, reports: Path) -> Case | None:
        from onnxfuzz.case import codec

        path = self.case_path(reports)
        return codec.decode(path.read_bytes()) if path.is_file() else None

    def evidence(self, reports: Path) -> Evidence | None:
        """Return all that a report needs, without running the engine, or None if the case file is missing."""
        case = self.case(reports)
        return None if case is None else self.evidence_of(case)

    def evidence_of(self, case: Case) -> Evidence:
        from onnxfuzz.ops.evaluate import evaluate
        from onnxfuzz.triage.evidence import Evidence, is_defined

        expected = evaluate(case)
        actual = tuple(map(_decoded, self.actual))
        return Evidence(self.finding, case, case, expected.outputs, actual or None, is_defined(expected))


def encoded(outputs: Sequence[Array]) -> tuple[str, ...]:
    """Encode outputs in the form that `Record.actual` stores."""
    from onnxfuzz.case.protos import value_proto

    values = (x.astype(object) if x.dtype.kind in "TU" else x for x in outputs)
    return tuple(
        " ".join([*(x.dtype.names or ()), base64.b64encode(value_proto(x).SerializeToString()).decode()])
        for x in values
    )


def _decoded(text: str) -> Array:
    from onnx import TensorProto, numpy_helper

    from onnxfuzz.case.containers import spelled
    from onnxfuzz.case.protos import parse_value

    container, _, message = text.rpartition(" ")
    data = base64.b64decode(message)
    return (
        parse_value(data, spelled(container))
        if container
        else numpy_helper.to_array(TensorProto.FromString(data))
    )


def folder_of(engine: str) -> str:
    """Return the name of an engine's catalogue folder, which has no colon, as some file systems refuse one.

    For "rewrite:MODULE:FUNCTION" the name is the module.
    """
    return engine.split(":")[1] if engine.startswith("rewrite:") else engine.replace(":", "-")


def records(engine: str | None = None) -> list[Record]:
    """Return the published bugs that apply to `engine`, or every published bug once if it is None."""
    folders = [one for one in sorted(FOLDER.glob("*/")) if engine is None or one.name == folder_of(engine)]
    own = [record for one in folders for record in _read(one) if engine in (None, record.finding.engine)]
    if engine is None or (source := _built_from(engine)) is None:
        return own
    return own + [_for_build(record, engine) for record in records(source)]


def _built_from(engine: str) -> str | None:
    return next((source for pattern, source in BUILT_FROM.items() if fnmatchcase(engine, pattern)), None)


def _for_build(record: Record, engine: str) -> Record:
    """Copy a record for another build of its runtime.

    The copy has its own ids, because each engine's finding is stored, fixed and decided on separately.

    Users' `known.toml` files hold these ids, so the way in which they are made must never change.
    """
    finding = record.finding
    own, *aliases = (hashlib.sha256(f"{engine} {name}".encode()).hexdigest()[:12] for name in finding.ids)
    copy = replace(
        finding, id=own, aliases=tuple(aliases), engine=engine, version="", engines={}, releases={}
    )
    return replace(record, finding=copy, releases="", published_for=finding.engine)


def record_of(finding: Finding) -> Record | None:
    """Return the published bug that has the finding's id, if any. A new cause never gets a record's id."""
    by_id = _by_id(FOLDER, finding.engine)
    # A finding that was stored before its bug was published has the record's id among its aliases.
    later = (by_id[name] for name in finding.aliases if name in by_id and by_id[name].finding.id == name)
    return by_id.get(finding.id) or next(later, None)


def save(record: Record, case: Case | None, reports: Path) -> Path:
    """Write a record, and its case if one is given."""
    from onnxfuzz.case import codec

    path = FOLDER / record.folder / f"{record.name}.json"
    if case is not None:
        write_atomic(record.case_path(reports), codec.encode(case))
    write_atomic(path, document_text(FORMAT, _lean(record)))
    _read.cache_clear()
    _by_id.cache_clear()
    return path


def _lean(value: Any) -> Any:
    """Convert a value to JSON types, leaving out dataclass fields that have their default."""
    if isinstance(value, tuple | list):
        return list(map(_lean, value))
    if not is_dataclass(value):
        return value
    given = ((field, getattr(value, field.name)) for field in fields(value))
    return {field.name: _lean(x) for field, x in given if x != field.default and x != {}}


@cache
def _read(folder: Path) -> list[Record]:
    return [build(Record, read_document(path, FORMAT), path) for path in sorted(folder.glob("*.json"))]


@cache
def _by_id(folder: Path, engine: str) -> dict[str, Record]:
    own = records(engine)
    aliases = {name: record for record in own for name in record.finding.aliases}
    return aliases | {record.finding.id: record for record in own}
