"""A multi-armed bandit.

It picks each option in proportion to the cube of its recent gain per unit of cost.
"""

from bisect import bisect
from itertools import accumulate
from random import Random
from typing import Generic, TypeVar

T = TypeVar("T")
_GREED = 3


class Arm(Generic[T]):
    """One option of a bandit, and its record."""

    __slots__ = ("_bandit", "_cost", "_gain", "_index", "_pulls", "option")

    def __init__(self, bandit: "Bandit[T]", index: int, option: T, promise: float) -> None:
        self.option = option
        self._bandit, self._index = bandit, index
        self._gain, self._cost, self._pulls = promise, 1.0, 0

    def reward(self, gain: float, cost: float) -> None:
        """Record one result.

        New coverage gets rarer over time, so the n-th result has n times the weight of the first.
        """
        self._pulls += 1
        fading = self._pulls / (self._pulls + 1)
        self._gain = self._gain * fading + gain
        self._cost = self._cost * fading + cost
        self._bandit.weigh(self._index, self._gain / self._cost)


class Bandit(Generic[T]):
    def __init__(self, rng: Random, least: float = 0) -> None:
        """`least` is the share of choices that are made uniformly, whatever the arms' records."""
        self._rng, self.least = rng, least
        self.arms: list[Arm[T]] = []
        self._weights: list[float] = []
        self._sums: list[float] = []

    def add(self, option: T, promise: float = 1) -> Arm[T]:
        """Add an option. `promise` is the gain expected from its first try."""
        self.arms.append(Arm(self, len(self.arms), option, promise))
        self._weights.append(promise**_GREED)
        self._sums = []
        return self.arms[-1]

    def weigh(self, index: int, rate: float) -> None:
        self._weights[index] = rate**_GREED
        self._sums = []

    def several(self, count: int) -> list[Arm[T]]:
        """Choose several arms, which are all different unless too few have any weight."""
        drawn = [self.choose() for _ in range(2 * count - 1)]
        return [*dict.fromkeys(drawn), *drawn][:count]

    def choose(self) -> Arm[T]:
        random = self._rng.random
        if random() < self.least:
            return self.arms[int(random() * len(self.arms))]
        sums = self._sums = self._sums or list(accumulate(self._weights))
        return self.arms[bisect(sums, random() * sums[-1], hi=len(sums) - 1)]
