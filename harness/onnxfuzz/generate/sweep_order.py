"""The sweep's cases in the order in which a campaign takes them.

Only what the campaign may generate is swept: its operators and dtypes, as far as the engine has them.
"""

from collections.abc import Iterable, Iterator

from onnxfuzz.generate import mutate
from onnxfuzz.generate.editor import Example
from onnxfuzz.generate.mutate import Proposal
from onnxfuzz.generate.source import Source
from onnxfuzz.generate.sweep import Strand, Sweep, SweepCase, strands
from onnxfuzz.generate.sweep_builder import Variation
from onnxfuzz.kernels.dtypes import FLOAT32

Part = tuple[Strand, Variation]
"""A part holds at most one case, except that the variation of attributes holds several."""

_MAIN = (Variation.NOT_FINITE, Variation.EMPTY, Variation.EXTREME, Variation.ATTRIBUTES)


def opening(source: Source) -> Iterator[Part]:
    """The parts that meet the most bugs for their cost, all at each operator's newest version.

    One dtype of each operator gets most variations. Every other dtype gets extreme values, which show both a
    kernel that is missing and one that computes in a narrower type.
    """
    main: list[Strand] = []
    others: list[Strand] = []
    for op in source.focus or source.ops:
        newest = {strand.data: strand for strand in reversed(_strands(source, op))}
        if newest:
            main.append(newest.pop(FLOAT32 if FLOAT32 in newest else next(reversed(newest))))
            others += newest.values()
    stages = [*((main, variation) for variation in _MAIN), (others, Variation.EXTREME)]
    for group, variation in stages:
        yield from ((strand, variation) for strand in source.rng.sample(group, len(group)))


def shuffled(source: Source) -> Iterator[Part]:
    """The whole sweep. Each campaign takes it in another order, so that a series of campaigns covers it."""
    every = [strand for op in source.focus or source.ops for strand in _strands(source, op)]
    parts = [(strand, variation) for strand in every for variation in Variation]
    yield from source.rng.sample(parts, len(parts))


class SweepOrder:
    def __init__(self, source: Source, parts: Iterable[Part]) -> None:
        self._source, self._parts, self._sweep = source, iter(parts), Sweep(source.support)
        self._cases: Iterator[SweepCase] = iter(())
        self.has_work = True

    def next(self) -> Proposal | None:
        return mutate.as_made(self._source, self._example)

    def _example(self) -> Example | None:
        while (swept := next(self._cases, None)) is None:
            if (part := next(self._parts, None)) is None:
                self.has_work = False
                return None
            if _is_wanted(self._source, part[0]):  # The engine may have turned out to lack it.
                self._cases = self._sweep.cases(part[0], [part[1]])
        case, expected = swept.example
        fits = len(case.graph.nodes) <= self._source.max_nodes
        return Example(self._source.on_current_cpu(case), expected) if fits else None


def _strands(source: Source, op: str) -> list[Strand]:
    return [strand for strand in strands(op, source.support.opsets) if _is_wanted(source, strand)]


def _is_wanted(source: Source, strand: Strand) -> bool:
    return strand.opset in source.opsets and strand.data in source.dtypes(strand.op, strand.opset)
