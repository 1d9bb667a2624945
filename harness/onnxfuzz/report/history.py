"""What earlier campaigns did: one small file each under `runs/`, of which only the latest are kept."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from onnxfuzz.case.documents import build, document_text, read_document
from onnxfuzz.errors import BadInput
from onnxfuzz.files import write_atomic

FORMAT = 1
KEPT = 100
_MAX_POINTS = 240
T = TypeVar("T")


@dataclass(frozen=True)
class Point:
    """Totals so far."""

    seconds: float
    cases: int = 0
    blocks: int = 0
    features: int = 0


@dataclass(frozen=True)
class Run:
    started: str
    """ISO 8601, in UTC."""
    seconds: float = 0
    targets: tuple[str, ...] = ()
    engines: dict[str, str] = field(default_factory=dict)
    """Name to version."""
    cases: int = 0
    models: int = 0
    cpu_seconds: float = 0
    verdicts: dict[str, int] = field(default_factory=dict)
    finding_ids: tuple[str, ...] = ()
    blocks: dict[str, int] = field(default_factory=dict)
    """Native blocks reached, by engine."""
    timeline: tuple[Point, ...] = ()
    features: dict[str, int] = field(default_factory=dict)
    """Cases judged, by "OP|dtype|aspect|value"."""


def record_run(reports: Path, summary: Mapping[str, Any]) -> Path:
    """`summary` has the fields of `Run`. `started` may be a Unix time too."""
    content = {key: value for key, value in summary.items() if key in Run.__dataclass_fields__}
    if isinstance(content["started"], int | float):
        content["started"] = datetime.fromtimestamp(content["started"], UTC).isoformat(timespec="seconds")
    points = list(content.get("timeline", ()))
    content["timeline"] = points[:: -(len(points) // _MAX_POINTS + 1)][::-1]
    return append(reports / "runs", content)


def read_runs(reports: Path, problems: dict[Path, BadInput] | None = None) -> list[Run]:
    """The oldest first."""
    return read_all(reports / "runs", Run, problems)


def append(folder: Path, content: dict[str, Any]) -> Path:
    """Names sort by time, and never collide, so folders from several machines can be poured together."""
    path = folder / f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:6]}.json"
    write_atomic(path, document_text(FORMAT, content, indent=None))
    trim(folder)
    return path


def trim(folder: Path) -> None:
    for path in files(folder)[:-KEPT]:
        path.unlink(missing_ok=True)


def files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9]*.json"))


def read_all(folder: Path, kind: type[T], problems: dict[Path, BadInput] | None = None) -> list[T]:
    records = []
    for path in files(folder):
        try:
            records.append(build(kind, read_document(path, FORMAT), path))
        except BadInput as error:
            if problems is not None:
                problems[path] = error
    return records
