"""The record of what native code was reached, in memory that the fuzzer shares with all its workers.

Its layout is known to `traps.c` too: a count, a log of that many (block, run) pairs, and a byte per block.
"""

from __future__ import annotations

import mmap
import os

import numpy as np

from onnxfuzz.case.model import Array

_BUCKET_STARTS = (1, 2, 3, 4, 8, 16, 32, 128)
_BUCKETS = np.array([(1 << sum(n >= start for start in _BUCKET_STARTS)) >> 1 for n in range(256)], np.uint8)


class Hits:
    def __init__(self, descriptor: int, total: int) -> None:
        # A breakpoint is logged once, and a counter once per bucket. Pages that are never touched cost
        # nothing.
        capacity = total * len(_BUCKET_STARTS)
        size = 8 + 8 * capacity + total
        os.ftruncate(descriptor, size)
        memory = mmap.mmap(descriptor, size)
        self.count = memoryview(memory)[:4].cast("I")
        self.log: Array = np.ndarray((capacity, 2), np.uint32, memory, 8)
        self.seen: Array = np.ndarray(total, np.uint8, memory, size - total)

    def add(self, block: int, run: int) -> None:
        self.seen[block] = 1
        self.log[self.count[0]] = block, run
        self.count[0] += 1

    def fold(self, counters: Array, run: int) -> None:
        """Log each counter whose value is in a new bucket, and zero the counters.

        They are the first blocks.
        """
        seen, buckets = self.seen[: len(counters)], _BUCKETS.take(counters)
        counters.fill(0)
        (new,) = (buckets & ~seen).nonzero()
        if len(new):
            seen |= buckets
            start = self.count[0]
            self.log[start : start + len(new), 0] = new
            self.log[start : start + len(new), 1] = run
            self.count[0] = start + len(new)
