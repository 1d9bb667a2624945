"""What the descriptions of several families share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from onnxfuzz.case.model import Attrs, DType, Shape
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import INT32, INT64, STRING, Array
from onnxfuzz.ops.description import Call, Site

INTEGER_OVERFLOW = "integer overflow"
EMPTY_MEAN = "mean of no elements"
EXACT_INTEGERS = " Integers are exact; signed overflow has no defined value."
ORDERS = (1, 2, 2, 3, 4)
"""The orders to draw for a p-norm."""


def draw_unary(site: Site) -> Call:
    return Call([site.data()], {})


def draw_binary(site: Site) -> Call:
    """Two operands in any broadcast form, with the main one on either side."""
    first = site.data()
    pair = [first, site.partner(first)]
    return Call(pair if site.rng.random() < 0.6 else pair[::-1], {})


def spelled(site: Site, axis: int, rank: int) -> int:
    """Return the axis, counted at random from the front or from the back."""
    return axis - rank if site.rng.random() < 0.4 else axis


def some_axes(site: Site, rank: int, least: int = 1) -> list[int]:
    """Distinct axes counted from the front, usually in order."""
    rng = site.rng
    count = min(rank, 1 if rng.random() < 0.4 else rng.randint(least, max(rank, least)))
    axes = rng.sample(range(rank), count)
    return sorted(axes) if rng.random() < 0.7 else axes


def index_dtype(site: Site) -> DType:
    return INT32 if site.rng.random() < 0.25 else INT64


def typed(numbers: Any, dtype: DType) -> Array:
    """The numbers as a tensor of this dtype. For strings, they are written out."""
    return np.array(np.frompyfunc(str, 1, 1)(numbers) if dtype == STRING else numbers, dtype)


def uniform(site: Site, shape: Shape, low: float, high: float) -> Array:
    """Draw values for a literal operand. At times they are multiples of 1/4, which hit edges and ties."""
    values = np.random.default_rng(site.rng.getrandbits(32)).uniform(low, high, shape)
    return np.clip(np.round(values * 4) / 4, low, high) if site.rng.random() < 0.3 else values


def maybe(site: Site, share: float, **choices: Sequence[Any]) -> dict[str, Any]:
    """Each attribute, with the chance `share`, set to one of its choices."""
    rng = site.rng
    return {name: rng.choice(values) for name, values in choices.items() if rng.random() < share}


def integer_hazard(
    kernel: Callable[..., Bounds], name: str = INTEGER_OVERFLOW
) -> Callable[[Sequence[Any], Attrs], Iterable[str]]:
    """The hazards of an operator whose integer results are undefined for one reason, `name`."""
    return partial(_undefined_integers, kernel, name)


def _undefined_integers(
    kernel: Callable[..., Bounds], name: str, inputs: Sequence[Any], attrs: Attrs
) -> list[str]:
    if inputs[0].is_float:
        return []
    result = kernel(*inputs, **attrs)
    return [name] if result.lo is not result.hi and np.count_nonzero(result.undefined) else []


def no_traits(attrs: Attrs) -> Iterable[str]:
    """Report no traits, for an operator whose attributes are all required or never matter."""
    return ()


def simpler_axis(attrs: Attrs) -> Iterator[Attrs]:
    """Yield attributes with the axis nearer the front, so the minimiser can drop the dimensions behind it."""
    axis = attrs.get("axis", 0)
    for other in range(min(axis, 6) if axis >= 0 else 6):
        yield {**attrs, "axis": other}
