"""What earlier campaigns did: one small file each under `runs/`, of which only the latest are kept."""

import uuid
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypedDict, TypeVar

from onnxfuzz.case.documents import build, document_text, read_document
from onnxfuzz.errors import BadInput
from onnxfuzz.files import write_atomic
from onnxfuzz.ownership import RECORD_NAME, delete_ours

FORMAT = 1
KEPT = 100
_MAX_POINTS = 240
T = TypeVar("T")


class Point(TypedDict):
    """Totals so far."""

    seconds: float
    cases: int
    blocks: int
    features: int


@dataclass
class EngineRun:
    """One engine's part of a campaign."""

    timeline: list[Point] = field(default_factory=list)
    features: dict[str, int] = field(default_factory=dict)
    """Cases judged, by "OP|dtype|aspect|value"."""
    supported: dict[str, list[str]] = field(default_factory=dict)
    """By operator, the dtypes that we can generate and the engine claims: what there is to test."""
    code: dict[str, dict[str, list[int]]] = field(default_factory=dict)
    """By "kernels", "optimisers" or "divisions", then by name: [parts reached, parts in all]."""


@dataclass
class Run:
    started: str
    """A `timestamp`."""
    seconds: float = 0
    targets: tuple[str, ...] = ()
    engines: dict[str, str] = field(default_factory=dict)
    """Name to version."""
    cases: int = 0
    models: int = 0
    cpu_seconds: float = 0
    verdicts: dict[str, int] = field(default_factory=dict)
    finding_ids: list[str] = field(default_factory=list)
    blocks: dict[str, int] = field(default_factory=dict)
    """Native blocks reached, by engine."""
    timeline: list[Point] = field(default_factory=list)
    features: dict[str, int] = field(default_factory=dict)
    """As in `EngineRun`, for all engines together."""
    by_engine: dict[str, EngineRun] = field(default_factory=dict)

    def parts(self) -> dict[str, EngineRun]:
        """By engine. The first release stored only the sums, which then stand under all the names at once."""
        return self.by_engine or {" + ".join(self.engines): EngineRun(self.timeline, self.features)}


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def record_run(reports: Path, run: Run) -> Path:
    content = {one.name: getattr(run, one.name) for one in fields(Run)}
    content["timeline"] = _thinned(run.timeline)
    content["by_engine"] = {
        name: {**asdict(part), "timeline": _thinned(part.timeline)} for name, part in run.by_engine.items()
    }
    return append(reports / "runs", content)


def _thinned(timeline: list[Point]) -> list[Point]:
    return timeline[:: -(len(timeline) // _MAX_POINTS + 1)][::-1]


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
        delete_ours(path)


def files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.json") if RECORD_NAME.fullmatch(path.name))


def read_all(folder: Path, kind: type[T], problems: dict[Path, BadInput] | None = None) -> list[T]:
    records = []
    for path in files(folder):
        try:
            records.append(build(kind, read_document(path, FORMAT), path))
        except BadInput as error:
            if problems is not None:
                problems[path] = error
    return records
