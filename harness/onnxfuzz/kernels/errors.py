"""What a kernel raises."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import prod

MOST_ELEMENTS = ContextVar("most elements", default=1 << 27)
"""The largest result that a kernel works out. A generator lowers it."""


class InvalidOperands(ValueError):
    """The operands or attributes break the operator's specification."""


class UndefinedResult(ArithmeticError):
    """The specification defines no value for some element: an integer x / 0 or MIN / -1."""


class CannotJudge(Exception):
    """The operands may be legal, but no bounds can be given.

    Raised directly, and not as a subclass, it means that the specification leaves the call's legality in
    doubt.
    """


class NoKernel(CannotJudge):
    """We lack the operator, or this version of it. Nothing casts doubt on the call itself."""


class Uncertain(CannotJudge):
    """An operand that decides a shape or a choice is only known within bounds."""


class TooLarge(CannotJudge):
    """The result is too large for our kernels.

    It may be too large for an engine too, so it is never drawn.
    """


def require(condition: object, message: str) -> None:
    if not condition:
        raise InvalidOperands(message)


@contextmanager
def results_within(elements: int) -> Iterator[None]:
    """Inside the block, a larger result, or a loop that costs as much, is `TooLarge`."""
    usual = MOST_ELEMENTS.set(elements)
    try:
        yield
    finally:
        MOST_ELEMENTS.reset(usual)


def extent(shape: Iterable[int]) -> int:
    """The number of elements with each empty axis taken as 1, which a reduction or a mutation can make it."""
    return prod([int(size) or 1 for size in shape])


def affordable(shape: Iterable[int]) -> None:
    """Raise `TooLarge` for a result of this shape if it is past the limit. Call it before allocating."""
    if extent(shape) > MOST_ELEMENTS.get():
        raise TooLarge(f"a result of more than {MOST_ELEMENTS.get()} elements")
