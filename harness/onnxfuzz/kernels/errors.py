"""What a kernel raises."""


class InvalidOperands(ValueError):
    """The operands or attributes break the operator's specification."""


class UndefinedResult(ArithmeticError):
    """The specification defines no value for some element: an integer x / 0 or MIN / -1."""


class CannotJudge(Exception):
    """The operands may be legal, but no bounds can be given: an uncertain shape operand, an unknown dtype."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InvalidOperands(message)
