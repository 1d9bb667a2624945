"""The one deadline that every wait for an engine respects.

Work is asked to stop when the user's time is up. The deadline comes a little later, and is for the work that
cannot stop because an engine does not answer. A run that it ends raises `OutOfTime`, so it has no outcome
that could be taken for a hang or for a pass.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic

OVERRUN = 0.8
"""The share of an engine's timeout by which a wait may exceed `--time`. The rest is left for reports."""

_end = ContextVar("deadline", default=math.inf)


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """Set the deadline for a block. It is never later than that of an enclosing block."""
    token = _end.set(min(_end.get(), monotonic() + seconds))
    try:
        yield
    finally:
        _end.reset(token)


def left() -> float:
    """The seconds until the deadline: infinite if there is none, and 0 once it has passed."""
    return max(_end.get() - monotonic(), 0)
