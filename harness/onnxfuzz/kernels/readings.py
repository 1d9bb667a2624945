"""Where the specification allows several readings.

A kernel follows the usual reading and asks `chosen` at each fork. When an engine disagrees, the oracle tries
the other readings at the forks that were met, so accepting them costs the bounds none of their tightness.
docs/operators.md lists them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_active: ContextVar[tuple[frozenset[str], set[str]] | None] = ContextVar("readings", default=None)


def chosen(alternative: str) -> bool:
    active = _active.get()
    if active is None:
        return False
    active[1].add(alternative)
    return alternative in active[0]


def trying_readings() -> bool:
    """False in the first evaluation of a case, where looking for forks would be wasted."""
    return _active.get() is not None


@contextmanager
def reading(alternatives: frozenset[str]) -> Iterator[set[str]]:
    """Kernels inside the block take these alternatives. Yields the set that gathers the forks they meet."""
    met: set[str] = set()
    token = _active.set((alternatives, met))
    try:
        yield met
    finally:
        _active.reset(token)
