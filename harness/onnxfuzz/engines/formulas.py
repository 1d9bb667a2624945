"""The formulas from which a profile says that a function inherits its accuracy (docs/profiles.md)."""

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from onnxfuzz.kernels import arithmetic, elementwise, pointwise, trigonometry
from onnxfuzz.kernels.bounds import Bounds

OPERANDS = ("x", "y", "z")
RESULT = "result"

_FUNCTIONS: dict[str, Callable[..., Bounds]] = {
    "Abs": elementwise.absolute,
    "Atan": trigonometry.atan,
    "Cos": trigonometry.cos,
    "Exp": elementwise.exp,
    "Log": elementwise.log,
    "Sign": pointwise.sign,
    "Sin": trigonometry.sin,
    "Sqrt": elementwise.sqrt,
}
_SIGNS: dict[type[ast.operator], str] = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Div: "Div"}
_KERNELS: dict[str, Callable[..., Bounds]] = {
    **_FUNCTIONS,
    "Add": arithmetic.add,
    "Sub": arithmetic.sub,
    "Mul": arithmetic.mul,
    "Div": arithmetic.divide,
    "Neg": arithmetic.neg,
}


class FormulaCall(NamedTuple):
    op: str
    arguments: tuple["Formula", ...]


Formula = FormulaCall | str | float
Widen = Callable[[str, Bounds, Sequence[Bounds]], Bounds]
"""Takes a step's operator, result and operands, and gives the result with that operator's allowances."""


@cache
def parsed(text: str) -> Formula:
    """Parse a formula, without executing it. Raise `ValueError` with the part that is not understood."""
    try:
        return _formula(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, OverflowError):
        raise ValueError("this is not a formula such as (Exp(x) + Exp(-x)) * 0.5") from None


def _formula(tree: ast.expr) -> Formula:
    match tree:
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.Name(name) if name in (*OPERANDS, RESULT):
            return name
        case ast.UnaryOp(ast.USub(), operand):
            return FormulaCall("Neg", (_formula(operand),))
        case ast.BinOp(left, sign, right) if type(sign) in _SIGNS:
            return FormulaCall(_SIGNS[type(sign)], (_formula(left), _formula(right)))
        case ast.Call(ast.Name(name), [operand], []) if name in _FUNCTIONS:
            return FormulaCall(name, (_formula(operand),))
    raise ValueError(
        f"a formula cannot hold {ast.unparse(tree)!r}, only numbers, x, y, z, result, + - * / "
        f"and the functions {', '.join(_FUNCTIONS)}"
    )


def bounds_of(formula: Formula, values: Mapping[str, Bounds], widen: Widen) -> Bounds:
    """Evaluate a formula over bounds. Raise `KeyError` if it names an operand that the node lacks."""
    if isinstance(formula, float):
        return Bounds.scalar(formula, values[RESULT].dtype)
    if isinstance(formula, str):
        return values[formula]
    operands = [bounds_of(argument, values, widen) for argument in formula.arguments]
    return widen(formula.op, _KERNELS[formula.op](*operands), operands)
