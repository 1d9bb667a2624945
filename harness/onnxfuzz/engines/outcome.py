"""What an engine did with a case. The oracle turns this into a verdict."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from onnxfuzz.case.model import Array, Case
from onnxfuzz.native.crash import Crash
from onnxfuzz.native.location import Location


class Returned(NamedTuple):
    outputs: list[Array]
    """In the order of the graph's outputs."""
    clobbered: tuple[int, ...] = ()
    """Positions of the feeds that the engine wrote to."""
    unknown: str = ""
    """Why there are no outputs to judge, although nothing failed."""
    rewritten: Case | None = None
    """The model that a graph tool made of the case, with its feeds."""


@dataclass(frozen=True)
class Refused:
    """A clean error."""

    phase: str
    message: str
    unsupported: bool
    """Whether the message is known to mean a missing feature. An unfamiliar message never counts as that."""
    raised_at: Location | None = field(default=None, compare=False)
    """The runtime's innermost frame in the Python traceback."""


@dataclass(frozen=True)
class Died:
    crash: Crash


@dataclass(frozen=True)
class TimedOut:
    phase: str
    seconds: float
    last_words: str = field(default="", compare=False)
    """The last line that the runtime printed during the case."""


Outcome = Returned | Refused | Died | TimedOut

POISON = 0xA5
"""The byte that fresh allocations are filled with, so that an output that was never written shows."""
