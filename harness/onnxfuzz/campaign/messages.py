"""What a campaign and its fuzzing processes tell each other."""

from dataclasses import dataclass, field
from enum import Enum, auto

from onnxfuzz.campaign.settings import Settings, Tally
from onnxfuzz.report.history import OperatorCounts

GRACE = 2.0
"""How long past the end a failure that is being minimised may still take."""


class FuzzerState(Enum):
    """A process goes from `STARTING` to `PAUSED` and `RUNNING` by turns, and then through `FINISHING`."""

    STARTING = auto()
    PAUSED = auto()
    RUNNING = auto()
    FINISHING = auto()
    DONE = auto()
    IDLE = auto()
    """Ended at once: the engine and the focus leave its target nothing to generate."""


@dataclass(frozen=True)
class Start:
    settings: Settings
    target: str
    engine: str
    seed: int
    first: bool
    """Whether it is the first process of its target and engine. Only that one opens with the sweep."""


@dataclass(frozen=True)
class Turn:
    """Fuzz until the seconds or the cases are used up."""

    seconds: float
    cases: int
    grace: float
    """How long from now a failure may be looked into."""


@dataclass(frozen=True)
class Finish:
    """Look into the failures that wait, for at most `grace` seconds, and end."""

    grace: float = 0


@dataclass
class Reached:
    """What one process has reached. It is too large for every report."""

    features: dict[str, int] = field(default_factory=dict)
    blocks: int = 0
    """A bit for each native block."""
    supported: dict[str, list[str]] = field(default_factory=dict)
    code: dict[str, dict[str, tuple[int, int]]] = field(default_factory=dict)
    """As in `EngineRun`, but with a bit for each part reached, so that the processes' can be united."""
    trials: dict[str, OperatorCounts] = field(default_factory=dict)


@dataclass
class Report:
    state: FuzzerState
    version: str
    tally: Tally = field(default_factory=Tally)
    waiting: int = 0
    """The failures that have yet to be looked into."""
    reached: Reached | None = None


@dataclass(frozen=True)
class Failed:
    message: str
