"""The sizes and operands that every kind of attention draws."""

from math import prod
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import Array, Shape
from onnxfuzz.ops.description import Site, Value

SCALES = (1.0, 0.5, 0.125, 0.3, 2.0)
SOFTCAPS = (0.5, 2.0, 50.0)


class Heads(NamedTuple):
    """The sizes of the queries, and the number of heads that keys and values have."""

    batch: int
    heads: int
    steps: int
    size: int
    shared: int

    def flat(self, heads: int, steps: int, size: int) -> Shape:
        return (self.batch, steps, heads * size)

    def apart(self, heads: int, steps: int, size: int) -> Shape:
        return (self.batch, heads, steps, size)


def length(site: Site, least: int = 0) -> int:
    """Draw a number of steps. It is often 1, because a decoder runs one step at a time."""
    roll = site.rng.random()
    return 1 if roll < 0.25 else site.size(8 if roll < 0.95 else 40, least)


def queries(site: Site, *, rank: int = 3, multiple: int = 1, empty: bool = True) -> tuple[Value, Heads]:
    """The main operand, whose head size is a `multiple`, with its heads side by side (rank 3) or apart."""
    rng, x = site.rng, site.upstream(rank, rank)
    if x is None or x.shape[-1] % multiple or not prod(x.shape):
        size = multiple * site.size(max(17 // multiple, 2), 1)
        batch, heads, steps = (
            site.size(3, int(not empty)),
            rng.choice((1, 2, 2, 3, 4, 6)),
            length(site, int(not empty)),
        )
        x = site.operand((batch, steps, heads * size) if rank == 3 else (batch, heads, steps, size))
    elif rank == 3:
        batch, steps, hidden = x.shape
        heads = divisor(site, hidden // multiple)
        size = hidden // heads
    else:
        batch, heads, steps, size = x.shape
    return x, Heads(batch, heads, steps, size, divisor(site, heads))


def flat_or_apart(site: Site, multiple: int = 1) -> tuple[Value, Heads]:
    """Like `queries`, but in the rank of an earlier result if there is one, and otherwise in either rank."""
    flat = site.upstream(3, 3) is not None or (site.upstream(4, 4) is None and site.rng.random() < 0.5)
    return queries(site, rank=3 if flat else 4, multiple=multiple)


def divisor(site: Site, number: int) -> int:
    return site.rng.choice([n for n in range(1, 9) if number % n == 0])


def whole_numbers(site: Site, shape: Shape, least: int, most: int) -> Array:
    """Draw integers from `least` to `most`, with `most` the likeliest."""
    choices = (*range(least, most + 1), *[most] * ((most - least + 1) // 2))
    return np.array(site.rng.choices(choices, k=prod(shape)), np.int64).reshape(shape)


def caches(site: Site, shape: Shape) -> list[Value]:
    """The cosines and the sines of a rotary embedding."""
    return [site.operand(shape, role="weight") for _ in range(2)]


def score_bias(site: Site, h: Heads, total: int) -> Value:
    """Draw a bias to add to the scores, either for each sequence and head or shared by all."""
    batch, heads = (site.rng.choice((size, 1)) for size in (h.batch, h.heads))
    return site.operand((batch, heads, h.steps, total))
