"""What a campaign is asked to do, and what it has done."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from onnxfuzz.engines.profile import Profile
from onnxfuzz.engines.user_profiles import in_use
from onnxfuzz.report.history import Point, Run


@dataclass(frozen=True)
class Settings:
    targets: tuple[str, ...] = ()
    """Empty means the default targets, except those for which an engine supports nothing."""
    engines: tuple[str, ...] = ("onnxruntime",)
    seconds: float | None = 60
    runs: int | None = None
    seed: int = 0
    jobs: int = 1
    corpus: Path = Path("corpus")
    reports: Path = Path("reports")
    ops: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    """A user's own models, which the campaign turns into `regions`."""
    regions: tuple[bytes, ...] = field(default=(), repr=False)
    """Encoded cases, in disguise. If there are any, every case is one of them at other sizes and values."""
    baseline: str = ""
    """What `--baseline` gave, which overrides the baselines of `known.toml`."""
    profiles: tuple[Profile, ...] = field(default_factory=in_use, repr=False)
    """The user's profiles, for the campaign's other processes."""
    cpus: tuple[str, ...] = ()
    """The instruction sets to fuzz each engine under. Empty for the machine's own."""
    every_cpu: bool = False
    """Whether to rotate through all the machine's instruction sets when `cpus` is empty."""
    asan: bool = False
    native_coverage: bool = True
    seeds: bool = True
    """Whether to start from the seeds that ship with the package."""
    guided: bool = True
    """If False, every case is generated afresh, and coverage is only measured."""
    triage: bool = True
    """If False, failures are only counted, so that a benchmark can measure the fuzzing alone."""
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
    faults: int = 0
    """The cases on which onnxfuzz itself failed."""
    dropped: int = 0
    """The failures of no known cause that were dropped without triage, because the queue was full."""
    blocks: int = 0
    features: int = 0
    notes: list[str] = field(default_factory=list)

    def note(self, note: str, most: int = 100) -> None:
        """Add a note for the user, unless it is there already or there are `most` notes."""
        if note not in self.notes and len(self.notes) < most:
            self.notes.append(note)


@dataclass
class Summary(Run):
    """The state of a campaign so far. The fields that it adds to `Run` are not stored."""

    kept: int = 0
    faults: int = 0
    dropped: int = 0
    waiting: int = 0
    """The number of failures that are queued for triage."""
    notes: list[str] = field(default_factory=list)
    """What the user should be told once."""
    interrupted: bool = False

    def interrupt(self, *_: object) -> None:
        """A signal handler."""
        self.interrupted = True

    def add_point(self, features: int) -> None:
        blocks = sum(self.blocks.values())
        self.timeline.append(Point(seconds=self.seconds, cases=self.cases, blocks=blocks, features=features))

    @property
    def tested(self) -> int:
        """The number of cases that an engine really tested."""
        return self.cases - self.verdicts.get("unsupported", 0) - self.verdicts.get("rejected", 0)
