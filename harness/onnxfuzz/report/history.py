"""The records of earlier campaigns. Each is a small file under `runs/`, and only the latest are kept."""

import uuid
from dataclasses import asdict, dataclass, field, fields, replace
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
    """A campaign's totals at one moment of its timeline."""

    seconds: float
    cases: int
    blocks: int
    features: int


@dataclass
class OperatorCounts:
    """The outcomes of a campaign's cases for one operator and dtype."""

    cases: int = 0
    """The cases that held such a node, and that the engine did not refuse as unsupported."""
    passed: bool = False
    """Whether any of those cases was judged to be right. Failures are recorded as findings, not here."""
    refused: bool = False
    """Whether the engine refused such a node, alone in its model, as unsupported."""


def united(*parts: dict[str, OperatorCounts]) -> dict[str, OperatorCounts]:
    totals: dict[str, OperatorCounts] = {}
    for key, trial in (item for part in parts for item in part.items()):
        old = totals.get(key) or OperatorCounts()
        totals[key] = OperatorCounts(
            old.cases + trial.cases, old.passed or trial.passed, old.refused or trial.refused
        )
    return totals


@dataclass
class EngineRun:
    """One engine's part of a campaign."""

    timeline: list[Point] = field(default_factory=list)
    features: dict[str, int] = field(default_factory=dict)
    """The number of cases run, by "OP|dtype|aspect|value". It is not stored in a record that has `trials`."""
    supported: dict[str, list[str]] = field(default_factory=dict)
    """By operator, the dtypes that we can generate and the engine claims: what there is to test."""
    code: dict[str, dict[str, list[int]]] = field(default_factory=dict)
    """By "kernels", "optimisers" or "divisions", then by name: [parts reached, parts in all]."""
    trials: dict[str, OperatorCounts] = field(default_factory=dict)
    """The counts for each "OP|dtype"."""


@dataclass
class Run:
    started: str
    """When the campaign started, as `timestamp` formats it."""
    seconds: float = 0
    targets: tuple[str, ...] = ()
    engines: dict[str, str] = field(default_factory=dict)
    """Each engine's version, by its name."""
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
        """Return each engine's part of the campaign.

        Records of the first release hold only the sums over all engines, so they give one part under the
        joined names.
        """
        return self.by_engine or {" + ".join(self.engines): EngineRun(self.timeline, self.features)}


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def record_run(reports: Path, run: Run) -> Path:
    return append(reports / "runs", _content(run))


def public_record(path: Path) -> str:
    """Return a record that may be published.

    Cells in which no case passed are removed, because they could reveal where a memory error is.
    """
    run = build(Run, read_document(path, FORMAT), path)
    for part in run.by_engine.values():
        part.trials = {key: one for key, one in part.trials.items() if one.passed or not one.cases}
    return document_text(FORMAT, _content(run), indent=None)


def _content(run: Run) -> dict[str, Any]:
    content = {one.name: getattr(run, one.name) for one in fields(Run)}
    content["timeline"] = _thinned(run.timeline)
    content["by_engine"] = {
        name: asdict(
            replace(part, timeline=_thinned(part.timeline), features={} if part.trials else part.features)
        )
        for name, part in run.by_engine.items()
    }
    return content | ({"features": {}} if run.by_engine else {})


def _thinned(timeline: list[Point]) -> list[Point]:
    return timeline[:: -(len(timeline) // _MAX_POINTS + 1)][::-1]


def read_runs(reports: Path, problems: dict[Path, BadInput] | None = None) -> list[Run]:
    """Read the records of all campaigns, the oldest first."""
    return read_all(reports / "runs", Run, problems)


def append(folder: Path, content: dict[str, Any]) -> Path:
    """Write a new record.

    Its name sorts by time and is unique, so folders from several machines can be merged.
    """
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
