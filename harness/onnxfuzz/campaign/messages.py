"""What a campaign and its fuzzing processes tell each other."""

from dataclasses import dataclass, field
from enum import Enum, auto

from onnxfuzz.campaign.settings import Settings, Tally
from onnxfuzz.report.history import OperatorCounts

GRACE = 2.0
"""The seconds past the campaign's end for which minimising a failure may go on."""


class FuzzerState(Enum):
    """A process goes from `STARTING` to `PAUSED`, alternates between that and `RUNNING`, and ends with
    `FINISHING`.
    """

    STARTING = auto()
    PAUSED = auto()
    RUNNING = auto()
    FINISHING = auto()
    DONE = auto()
    IDLE = auto()
    """The process ended at once, because the engine and the options leave its target nothing to generate."""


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
    """The seconds from now for which triage may run."""


@dataclass(frozen=True)
class Finish:
    """An order to triage the queued failures for at most `grace` seconds, and then exit."""

    grace: float = 0


@dataclass
class Reached:
    """The coverage of one process. It is too large to send with every report."""

    features: dict[str, int] = field(default_factory=dict)
    blocks: int = 0
    """A bit for each native block."""
    supported: dict[str, list[str]] = field(default_factory=dict)
    code: dict[str, dict[str, tuple[int, int]]] = field(default_factory=dict)
    """As in `EngineRun`, but with a bit for each part reached, so that several processes can be combined."""
    trials: dict[str, OperatorCounts] = field(default_factory=dict)


@dataclass
class Report:
    state: FuzzerState
    version: str
    tally: Tally = field(default_factory=Tally)
    waiting: int = 0
    """The number of failures that are queued for triage."""
    reached: Reached | None = None


@dataclass(frozen=True)
class Failed:
    message: str
