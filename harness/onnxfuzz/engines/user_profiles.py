"""The profiles that the user has chosen. An `Engine` takes those that are for it when it is made.

A command starts engines in many places: for jobs, triage, pruning, bisection and baselines. The choice
therefore holds for the whole process, and a campaign's `Settings` carry it to other processes and machines.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from onnxfuzz.engines.profile import Profile

_chosen: ContextVar[tuple[Profile, ...]] = ContextVar("profiles", default=())


def in_use() -> tuple[Profile, ...]:
    return _chosen.get()


@contextmanager
def using(profiles: Sequence[Profile]) -> Iterator[None]:
    token = _chosen.set(tuple(profiles))
    try:
        yield
    finally:
        _chosen.reset(token)
