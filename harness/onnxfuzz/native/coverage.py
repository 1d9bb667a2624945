"""The code inside an engine that has been reached, as the fuzzer sees it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.native.blocks import DIVISION, FUNCTION
from onnxfuzz.native.hits import Hits


class Reach(NamedTuple):
    """How much of one library was reached. Only machine code has functions and divisions counted."""

    library: str
    blocks: int
    total_blocks: int
    functions: int
    total_functions: int
    divisions: int
    total_divisions: int
    """Integer division instructions, the ones that can trap."""


class Coverage:
    def __init__(self, hits: Hits, parts: Sequence[tuple[str, Array]]) -> None:
        """`parts` name each library and give the kinds of its blocks, in the order of `hits.seen`."""
        self.total = len(hits.seen)
        self._hits, self._parts = hits, parts
        self._taken = hits.count[0]
        self._counted = (0, 0)

    @property
    def blocks(self) -> int:
        """How many were reached so far, by the warm-up model too. The runtime's import does not count."""
        logged = self._hits.count[0]
        if logged != self._counted[0]:
            self._counted = logged, int(np.count_nonzero(self._hits.seen))
        return self._counted[1]

    def reached(self) -> Array:
        return self._hits.seen != 0  # type: ignore[no-any-return]

    def summary(self) -> list[Reach]:
        rows, first = [], 0
        for name, kinds in self._parts:
            reached = kinds[self._hits.seen[first : first + len(kinds)] != 0]
            counts = [
                int(np.count_nonzero(k & kind)) for kind in (FUNCTION, DIVISION) for k in (reached, kinds)
            ]
            rows.append(Reach(name, len(reached), len(kinds), *counts))
            first += len(kinds)
        return rows

    def fold(self, counters: Array, run: int) -> None:
        """Count the inline counters that a dying worker left."""
        self._hits.fold(counters, run)

    def take_news(self, count: int) -> Sequence[int]:
        """Per run of the batch that has just ended, how much it was the first to reach."""
        logged = self._hits.count[0]
        if logged == self._taken:
            return (0,) * count
        runs = np.minimum(self._hits.log[self._taken : logged, 1], count - 1)
        self._taken = logged
        news: list[int] = np.bincount(runs, minlength=count).tolist()
        return news
