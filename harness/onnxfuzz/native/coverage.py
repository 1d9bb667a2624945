"""The code inside an engine that has been reached, as the fuzzer sees it."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.native.blocks import DIVISION, FUNCTION, Blocks
from onnxfuzz.native.hits import Hits
from onnxfuzz.native.names import KERNEL, RULE, names_of
from onnxfuzz.native.operands import OperandSites

NO_BLOCKS: Array = np.zeros(0, np.uint32)


class Part(NamedTuple):
    """One source of coverage: a library, a set of inline counters, or a set of Python lines."""

    name: str
    blocks: Blocks
    first: int
    """The index of its first block in the numbering of all parts' blocks."""
    library: Path | None = None

    @property
    def span(self) -> slice:
        return slice(self.first, self.first + len(self.blocks.kinds))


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
    def __init__(self, hits: Hits, parts: Sequence[Part]) -> None:
        self.total = len(hits.seen)
        self._hits, self._parts = hits, parts
        self._taken = hits.count[0]
        self._counted = (0, 0)
        self._sites = [
            OperandSites(library, part.blocks, number, part.first)
            for number, (part, library) in enumerate(self._libraries())
        ]

    @property
    def blocks(self) -> int:
        """The number of blocks reached so far, including by the warm-up model but not by the import."""
        logged = self._hits.count[0]
        if logged != self._counted[0]:
            self._counted = logged, int(np.count_nonzero(self._hits.seen))
        return self._counted[1]

    def reached(self) -> Array:
        return self._hits.seen != 0  # type: ignore[no-any-return]

    def summary(self) -> list[Reach]:
        rows = []
        for part in self._parts:
            kinds = part.blocks.kinds
            reached = kinds[self._hits.seen[part.span] != 0]
            counts = [
                int(np.count_nonzero(k & kind)) for kind in (FUNCTION, DIVISION) for k in (reached, kinds)
            ]
            rows.append(Reach(part.name, len(reached), len(kinds), *counts))
        return rows

    def kernels(self) -> dict[str, bool]:
        """Each kernel class that the libraries name, and whether its `Compute` was entered for any dtype."""
        return self._entered(KERNEL)

    def rules(self) -> dict[str, bool]:
        """Each class of rewrite rule, and whether it was applied."""
        return self._entered(RULE)

    def divisions(self) -> Array:
        """The blocks that begin with an integer division."""
        return np.flatnonzero(np.concatenate([part.blocks.kinds for part in self._parts]) & DIVISION)

    def owners(self, blocks: Array) -> list[str]:
        """Return, for each block, the only kernel or optimiser that leads to it, or ""."""
        found = np.full(len(blocks), "", object)
        for part, library in self._libraries():
            own = (blocks >= part.span.start) & (blocks < part.span.stop)
            found[own] = names_of(library).owners_at(part.blocks.offsets[blocks[own] - part.first])
        return list(found)

    def describe(self, block: int) -> str:
        """Describe a block in words such as "Expand, in libruntime.so+0x1f2e0"."""
        part = next(part for part in self._parts if block < part.span.stop)
        if part.library is None:
            return part.name
        place = f"{part.name}+{part.blocks.offsets[block - part.first]:#x}"
        (owner,) = self.owners(np.array([block]))
        return f"{owner}, in {place}" if owner else place

    def block_at(self, module: str, offset: int) -> int | None:
        """The block that holds the place of a crash."""
        for part, _ in self._libraries():
            if part.name == module and (after := bisect(part.blocks.offsets, offset)):
                return part.first + after - 1
        return None

    def sites(self, blocks: Array | None) -> bytes:
        """The instructions for a worker to watch: those of these blocks, or else all divisions."""
        seen = self._hits.seen
        return b"".join(s.divisions() if blocks is None else s.among(blocks, seen) for s in self._sites)

    def fold(self, counters: Array, run: int) -> None:
        """Count the inline counters that a dying worker left."""
        self._hits.fold(counters, run)

    def take_news(self, count: int) -> tuple[Sequence[int], Array]:
        """Return how many new blocks each run of the last batch reached, and the indexes of those blocks."""
        logged = self._hits.count[0]
        if logged == self._taken:
            return (0,) * count, NO_BLOCKS
        blocks, runs = self._hits.log[self._taken : logged].T
        self._taken = logged
        return np.bincount(np.minimum(runs, count - 1), minlength=count).tolist(), blocks.copy()

    def _libraries(self) -> Iterator[tuple[Part, Path]]:
        return ((part, part.library) for part in self._parts if part.library is not None)

    def _entered(self, kind: str) -> dict[str, bool]:
        entered = {}
        for part, library in self._libraries():
            reached = set(part.blocks.offsets[self._hits.seen[part.span] != 0].tolist())
            for name, entries in names_of(library).entries_of(kind).items():
                entered[name] = not reached.isdisjoint(entries)
        return entered
