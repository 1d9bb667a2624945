"""What a campaign is asked to do, and what it has done."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    targets: tuple[str, ...] = ()
    """None means the default ones, less those that an engine has nothing for."""
    engines: tuple[str, ...] = ("onnxruntime",)
    seconds: float | None = 60
    runs: int | None = None
    seed: int = 0
    jobs: int = 1
    corpus: Path = Path("corpus")
    reports: Path = Path("reports")
    ops: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    asan: bool = False
    native_coverage: bool = True
    seeds: bool = True
    """Whether to start from the seeds that ship with the package."""
    guided: bool = True
    """False generates every case afresh and only measures coverage: the baseline of a benchmark."""
    stop_at_first: bool = False
    """End at the first new or regressed finding."""
    sample: str = ""
    """A folder that gets one in every few of the cases that load a model, for a benchmark's bare loop."""


@dataclass
class Tally:
    """What one fuzzer has done so far."""

    cases: int = 0
    models: int = 0
    verdicts: Counter[str] = field(default_factory=Counter)
    finding_ids: list[str] = field(default_factory=list)
    kept: int = 0
    """The cases that reached something new, not counting those of the corpus that it resumed from."""
    blocks: int = 0
    features: int = 0
    notes: list[str] = field(default_factory=list)


@dataclass
class Summary:
    """A campaign so far. The fields that `report.history.Run` has too mean the same."""

    started: float
    seconds: float = 0
    targets: tuple[str, ...] = ()
    engines: dict[str, str] = field(default_factory=dict)
    cases: int = 0
    models: int = 0
    cpu_seconds: float = 0
    verdicts: dict[str, int] = field(default_factory=dict)
    finding_ids: list[str] = field(default_factory=list)
    blocks: dict[str, int] = field(default_factory=dict)
    timeline: list[dict[str, float]] = field(default_factory=list)
    features: dict[str, int] = field(default_factory=dict)
    kept: int = 0
    notes: list[str] = field(default_factory=list)
    """What the user should be told once."""
    interrupted: bool = False

    @property
    def tested(self) -> int:
        """The cases that an engine really took on."""
        return self.cases - self.verdicts.get("unsupported", 0) - self.verdicts.get("rejected", 0)
