"""The native code that an engine has reached, as the fuzzer sees it."""

from collections.abc import Sequence

import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.native.hits import Hits


class Coverage:
    def __init__(self, hits: Hits) -> None:
        self._hits = hits
        self._taken = hits.count[0]
        self.total = len(hits.seen)

    @property
    def blocks(self) -> int:
        return int(np.count_nonzero(self._hits.seen))

    def reached(self) -> Array:
        return self._hits.seen.astype(np.bool_)

    def take_news(self, count: int) -> Sequence[int]:
        """Per run of the batch that has just ended, how much it was the first to reach."""
        logged = self._hits.count[0]
        if logged == self._taken:
            return (0,) * count
        runs = np.minimum(self._hits.log[self._taken : logged, 1], count - 1)
        self._taken = logged
        news: list[int] = np.bincount(runs, minlength=count).tolist()
        return news
