"""A stored finding, with its location and its state.

`onnxfuzz list` must start quickly, so NumPy is imported only when a case is asked for.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxfuzz.errors import BadInput
from onnxfuzz.triage.catalogue import Record, record_of
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.known import Entry

if TYPE_CHECKING:
    from onnxfuzz.case.model import Array, Case

FAILING = ("new", "regressed")
"""The states that fail a run."""
CLOSED = ("fixed", "closed")
"""The states of a finding that no longer shows. If it fails again, it has regressed."""
CLOSING = {
    "unchecked": "is now unchecked",
    "unsupported": "is now unsupported",
    "fails differently": "now fails differently",
}
"""The reasons for the state "closed", each with what it says of the case."""
INHERITED = "inherited"
"""The state, for one run, of a finding that the baseline has too."""


@dataclass(frozen=True)
class Stored:
    finding: Finding
    state: str
    path: Path
    """The finding's folder. For a published bug that has not been met here, this is the file of its case."""
    entry: Entry | None = None
    """What `known.toml` says of it."""
    defined: bool = False
    """The case is valid and its result is defined, so that a clean error is a failure too."""
    aside: bool = False
    """Whether it is set aside, because `--op` limited the run to other operators."""
    unseen: bool = False
    """Whether this run was the first to see it."""
    remark: str = ""
    """Why it is not inherited: a sentence on what the baseline does with its case."""
    reason: str = ""
    """Why it is closed: a key of `CLOSING`."""

    @property
    def failing(self) -> bool:
        return self.state in FAILING

    @property
    def fails(self) -> bool:
        """Whether it fails the run."""
        return self.failing and not self.aside

    @property
    def discovered(self) -> bool:
        """Whether it is an old bug of the baseline that nobody has seen before this run."""
        return self.state == INHERITED and self.unseen

    @property
    def record(self) -> Record | None:
        """The catalogue's record of this bug, if it is published."""
        return record_of(self.finding)

    @property
    def ids(self) -> tuple[str, ...]:
        """Every id and alias of the finding and of its published record."""
        return (*self.finding.ids, *(self.record.finding.ids if self.record else ()))

    def as_json(self) -> dict[str, Any]:
        finding, record = self.finding, self.record
        return {
            "id": finding.id,
            "kind": finding.kind,
            "engine": finding.engine,
            "ops": list(finding.ops),
            "title": finding.title,
            "state": self.state,
            "reason": self.reason,
            "flaky": finding.flaky,
            "unseen": self.unseen,
            "baseline": self.remark,
            "path": str(self.path),
            "severity": finding.severity,
            "location": finding.location and asdict(finding.location),
            "published": record and {"name": record.name, "title": record.title, "link": record.link},
        }

    def case(self) -> Case:
        """The smallest failing case, with the options under which it failed."""
        from onnxfuzz.case import codec
        from onnxfuzz.case.folder import read_folder

        if self.path.suffix != ".onnx":
            return read_folder(self.path)[0].case
        if not self.path.exists():
            raise BadInput(
                f"{self.finding.id} is a memory error that is not public, so its case does not ship"
            )
        return codec.decode(self.path.read_bytes())

    def given(self) -> tuple[Array, ...] | None:
        """The expected outputs, for a case that our kernels cannot judge."""
        from onnxfuzz.case.folder import read_folder

        return read_folder(self.path)[0].given if self.path.suffix != ".onnx" else None

    def original(self) -> Case:
        """The case as it was found."""
        from onnxfuzz.case.reading import read_cases

        path = self.path / "original.onnx"
        return read_cases(path)[0].case if path.exists() else self.case()


def marked_unseen(findings: Iterable[Stored], before: Container[str]) -> list[Stored]:
    """Set `unseen` on each finding whose id is not in `before`, the ids stored when the run began."""
    return [replace(one, unseen=one.finding.id not in before) for one in findings]


def news_first(findings: Iterable[Stored]) -> list[Stored]:
    """Sort the findings: those that fail the run, then newly discovered inherited bugs, then the others."""
    return sorted(findings, key=lambda one: (not one.fails, not one.discovered))
