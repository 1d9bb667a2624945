"""The outcomes of several runs of one loaded model."""

from collections.abc import Sequence

from onnxfuzz.case.model import Array
from onnxfuzz.engines.outcome import Died, Outcome, Returned, TimedOut
from onnxfuzz.native.coverage import NO_BLOCKS
from onnxfuzz.native.operands import Operands


class Batch:
    __slots__ = ("_outcomes", "blocks", "news", "operands", "stacked")

    def __init__(
        self,
        stacked: list[Array] | None,
        outcomes: Sequence[Outcome | None],
        news: Sequence[int],
        blocks: Array = NO_BLOCKS,
    ) -> None:
        self.stacked = stacked
        """Per output, all runs along a first axis, if each returned cleanly with like shapes and dtypes."""
        self.news = news
        """Per run, the number of native blocks that it was the first to reach. The load counts as run 0."""
        self.blocks = blocks
        """The indexes of all those blocks."""
        self.operands: Sequence[Operands] = ()
        """What `Engine.watch` saw, in the order that it ran."""
        self._outcomes = outcomes

    @property
    def cut_short(self) -> bool:
        """Whether the worker died or hung."""
        return any(isinstance(outcome, Died | TimedOut) for outcome in self._outcomes)

    def outcome(self, index: int) -> Outcome | None:
        """None for a run that was lost to another's death or hang. A failed load is every run's outcome."""
        if self.stacked is not None:
            return Returned([stack[index, ...] for stack in self.stacked])
        return self._outcomes[index]
