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
        """Each output with all runs stacked on a first axis. None unless all runs returned alike arrays."""
        self.news = news
        """Per run, the number of native blocks that it was the first to reach. The load counts as run 0."""
        self.blocks = blocks
        """The indexes of all those blocks."""
        self.operands: Sequence[Operands] = ()
        """The operands that `Engine.watch` logged, in the order of execution."""
        self._outcomes = outcomes

    @property
    def cut_short(self) -> bool:
        """Whether the worker died or hung."""
        return any(isinstance(outcome, Died | TimedOut) for outcome in self._outcomes)

    def outcome(self, index: int) -> Outcome | None:
        """Return the outcome of one run, or None if it was lost because another run died or hung.

        If the load failed, that failure is the outcome of every run.
        """
        if self.stacked is not None:
            return Returned([stack[index, ...] for stack in self.stacked])
        return self._outcomes[index]
