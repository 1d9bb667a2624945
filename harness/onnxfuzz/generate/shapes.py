"""Sizes, shapes and broadcast forms."""

from math import prod
from random import Random

from onnxfuzz.case.model import Shape

_SMALL = (1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6)
_THRESHOLDS = tuple(
    width + step for width in (8, 8, 16, 16, 32, 32, 64, 128, 256, 512, 1024) for step in (-1, 0, 1)
)
_RANKS = (0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 6)


def size(rng: Random, most: int = 1024, least: int = 0, empty: float = 0.015) -> int:
    """Draw a size: usually small, else 0, next to a vector width or blocking threshold, or in between."""
    roll = rng.random()
    if roll < empty:
        return least
    if roll > 0.82:
        large = (
            _THRESHOLDS[int(rng.random() * len(_THRESHOLDS))] if roll > 0.88 else int(6 * 12 ** rng.random())
        )
        if least <= large <= most:
            return large
    return max(least, min(most, _SMALL[int(rng.random() * len(_SMALL))]))


def threshold(rng: Random, most: int) -> int:
    return rng.choice([size for size in _THRESHOLDS if size <= most])


def shape(rng: Random, min_rank: int, max_rank: int, elements: int, empty: float = 0.015) -> Shape:
    rank = _RANKS[int(rng.random() * len(_RANKS))]
    if not min_rank <= rank <= max_rank:
        rank = rng.randint(min_rank, max_rank)
    sizes = []
    for _ in range(rank):
        sizes.append(size(rng, elements, 0, empty))
        elements = max(elements // (sizes[-1] or 1), 1)
    if rank and elements > 2048 and rng.random() < 0.5:
        # Long enough for a runtime to split the work among threads.
        sizes[0] *= elements - rng.randrange(64)
    # The first size drawn has the most room, and the last axis is the one that gets vectorised.
    return tuple(sizes[::-1] if rng.random() < 0.7 else sizes)


def broadcastable(rng: Random, other: Shape, widen: bool, elements: int) -> Shape:
    """A shape that broadcasts with `other`; without `widen`, the result keeps the shape of `other`."""
    roll = rng.random()
    if roll < 0.3:
        return other
    if roll < 0.45:
        return (1,) * rng.choice((0, 0, 1, rng.randint(0, len(other) + widen))) if other or widen else ()
    sizes = [1 if rng.random() < 0.35 else n for n in other]
    if not widen or roll < 0.75:
        return tuple(sizes[rng.randint(0, len(sizes)) if rng.random() < 0.5 else 0 :])
    room = max(elements // max(prod(other), 1), 2)
    padded = other
    if len(other) < 6 and rng.random() < 0.4:
        sizes, padded = [1, *sizes], (1, *other)
    for axis, n in enumerate(padded):
        if n == 1:
            sizes[axis] = size(rng, room)
            room = max(room // (sizes[axis] or 1), 1)
    return tuple(sizes)
