"""What a kernel raises."""

from collections.abc import Iterable
from math import prod

MAX_ELEMENTS = 1 << 24


class InvalidOperands(ValueError):
    """The operands or attributes break the operator's specification."""


class UndefinedResult(ArithmeticError):
    """The specification defines no value for some element: an integer x / 0 or MIN / -1."""


class CannotJudge(Exception):
    """The operands may be legal, but no bounds can be given: an uncertain shape operand, an unknown dtype."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InvalidOperands(message)


def affordable(shape: Iterable[int]) -> None:
    """For a kernel whose result may be far larger than its operands."""
    if prod(max(int(size), 1) for size in shape) > MAX_ELEMENTS:
        raise CannotJudge(f"a result of more than {MAX_ELEMENTS} elements")
