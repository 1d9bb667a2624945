"""Where the specification allows several readings.

A kernel follows the usual reading and asks `chosen` at each fork. When an engine disagrees, the oracle tries
the other readings at the forks that were met, so accepting them costs the bounds none of their tightness.
docs/readings.md lists them.

What only one runtime does is not written in a kernel. The kernel passes the result of a step through
`amended`, and that runtime's adapter supplies the function that widens it (docs/trades.md).
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

_Result = TypeVar("_Result")


class Step(Enum):
    """A result that an engine may amend. The amendment gets that result, then the arguments given here."""

    NODE = auto()
    """The result of a node's kernel.

    The arguments are the node, its kernel, and the `Expected` with its operands.
    """
    RESULTS = auto()
    """An operator's results.

    The arguments are the node, its operands, and a function from operands to results.
    """
    INTEGER_MATMUL = auto()
    """The int32 sums of a matrix product. The arguments are both operands as they are stored."""
    INTEGER_CONV = auto()
    """The int32 sums of a convolution.

    The arguments are the data, its zero point, the weights and the attributes.
    """


Amendments = Mapping[Step, Callable[..., Any]]


class _Reading(NamedTuple):
    alternatives: frozenset[str]
    met: set[str]
    amendments: Amendments


_active: ContextVar[_Reading | None] = ContextVar("readings", default=None)


def chosen(alternative: str) -> bool:
    active = _active.get()
    if active is None:
        return False
    active.met.add(alternative)
    return alternative in active.alternatives


def amended(step: Step, result: _Result, *arguments: Any) -> _Result:
    """The result of a step, widened by the engine that is being judged if it has an amendment for it."""
    active = _active.get()
    if active is not None and step in active.amendments:
        result = active.amendments[step](result, *arguments)
    return result


def trying_readings() -> bool:
    """Whether other readings are being tried.

    In a case's first evaluation, looking for forks would be wasted.
    """
    return _active.get() is not None


@contextmanager
def reading(alternatives: frozenset[str], amendments: Amendments | None = None) -> Iterator[set[str]]:
    """Kernels inside the block take these alternatives. Yields the set that gathers the forks they meet."""
    met: set[str] = set()
    token = _active.set(_Reading(alternatives, met, amendments or {}))
    try:
        yield met
    finally:
        _active.reset(token)
