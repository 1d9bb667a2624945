"""Checks that the operands and attributes of many operators share."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import BOOL, Array
from onnxfuzz.kernels.errors import (
    MOST_ELEMENTS,
    CannotJudge,
    InvalidOperands,
    TooLarge,
    affordable,
    extent,
    require,
)

MAX_RANK = 24

_broadcast_shapes = lru_cache(maxsize=1 << 12)(np.broadcast_shapes)


def check_operands(a: Bounds, b: Bounds) -> None:
    """Require that the operands of an arithmetic operator share a numeric dtype, and broadcast."""
    if a.dtype != b.dtype or a.dtype == BOOL:
        raise InvalidOperands(f"the operands must share a numeric dtype, not {a.dtype} and {b.dtype}")
    broadcast(a.shape, b.shape)


def broadcast(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that multidirectional broadcasting gives."""
    try:
        shape = _broadcast_shapes(*shapes)
    except ValueError:
        raise InvalidOperands(f"shapes {' and '.join(map(str, shapes))} do not broadcast") from None
    if shape not in shapes:
        affordable(shape)
    return shape


def axis_of(axis: int, rank: int) -> int:
    """The axis, counted from the front."""
    if not -rank <= axis < rank:
        raise InvalidOperands(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def axes_of(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    found = tuple([axis_of(axis, rank) for axis in axes])
    if len(set(found)) != len(found):
        raise CannotJudge("an axis is repeated")
    return found


def listed(x: Bounds, name: str) -> list[int]:
    """The values of a 1-D operand that steers the operator."""
    require(x.ndim == 1, f"{name} must have rank 1")
    values: list[int] = x.known().tolist()
    return values


def scalar(x: Bounds, name: str) -> Bounds:
    require(x.size == 1, f"{name} must be a scalar")
    if not x.ndim:
        return x
    doubt("one element where a scalar is due")
    return x[(0,) * x.ndim + (...,)]


def flags(**values: int) -> None:
    for name, value in values.items():
        if value not in (0, 1):
            raise CannotJudge(f"{name} is neither 0 nor 1")


def present(operands: Sequence[Bounds | None]) -> list[Bounds]:
    """The operands of a variadic operator, none of which may be omitted."""
    given = [x for x in operands if x is not None]
    require(len(given) == len(operands), "an input is missing")
    return given


def holdable(shape: Sequence[int]) -> None:
    """Like `affordable`, but also limit the rank, for a result whose rank comes from an operand's values."""
    if len(shape) > MAX_RANK:
        raise TooLarge(f"a result of rank above {MAX_RANK}")
    affordable(shape)


def tractable(*sizes: int) -> None:
    """Raise `TooLarge` if a kernel needs too many multiplications.

    Their number is the product of `sizes`, and the limit is that of the largest square matrix product.
    """
    most = int(MOST_ELEMENTS.get() ** 1.5)
    if extent(sizes) > most:
        raise TooLarge(f"more than {most} multiplications")


def uncertain(*operands: Bounds) -> Array:
    """Return a mask of where some operand is not known exactly."""
    mask: Array = np.zeros((), bool)
    for x in operands:
        if x.lo is not x.hi:
            mask = mask | (x.lo < x.hi)
    return mask
