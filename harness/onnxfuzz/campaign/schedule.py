"""What to try next. Effort goes where new coverage has lately come from, for the time that it took.

Each choice is a bandit's: the strategy; for an aimed graph, its operator or template and then its dtype; for
a mutant, its parent. A case's result is credited to every choice that led to it.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from onnxfuzz.campaign import corpus
from onnxfuzz.campaign.bandit import Arm, Bandit
from onnxfuzz.campaign.solver import Probe, Solver
from onnxfuzz.case.model import DType
from onnxfuzz.generate import aims, mutate
from onnxfuzz.generate.aims import Aim
from onnxfuzz.generate.mutate import Proposal
from onnxfuzz.generate.source import Source

Credit = tuple[Arm[Any], ...]
_BURST = 4
"""A strategy makes this many cases in a row, so that a parent is not read and decoded for only one."""
_BULKY = 1 << 13
"""A case of more bytes is slow to run, and so would its mutants be."""


class Choice(NamedTuple):
    proposal: Proposal | None
    """None if nothing came of it, which costs time all the same."""
    credit: Credit = ()
    probe: Probe | None = None
    """If it is one, the solver must be told the operands that the engine met."""


class Schedule:
    def __init__(self, source: Source, solver: Solver, guided: bool) -> None:
        self._source, self._solver, self._guided = source, solver, guided
        self._strategies = Bandit[Callable[[], Iterator[Choice]]](source.rng, least=0.4)
        self._strategies.add(self._fresh)
        self._parents = Bandit[Path](source.rng, least=0.1)
        self._aims = Bandit[tuple[Aim, Bandit[DType]]](source.rng, least=0.1)
        if guided:
            self._strategies.add(self._mutants)
            self._strategies.add(self._solved)
        if guided and source.max_nodes > 1:
            self._strategies.add(self._aimed)
            for aim in aims.aims(source):
                self._aims.add((aim, Bandit(source.rng, least=0.1)), 4)

    def __iter__(self) -> Iterator[Choice]:
        while True:
            strategy = self._strategies.choose()
            for proposal, credit, probe in islice(strategy.option(), _BURST):
                yield Choice(proposal, (strategy, *credit), probe)

    def add_parent(self, path: Path, size: int, gain: float) -> None:
        self._parents.add(path, 0.1 * gain * min(_BULKY / size, 1))

    def _fresh(self) -> Iterator[Choice]:
        while True:
            yield Choice(mutate.fresh(self._source))

    def _aimed(self) -> Iterator[Choice]:
        while True:
            arm = self._aims.choose()
            aim, dtypes = arm.option
            for new in () if dtypes.arms else aims.dtypes(self._source, aim):
                dtypes.add(new, 4)
            if not dtypes.arms:
                yield Choice(None, (arm,))
                continue
            dtype = dtypes.choose()
            yield Choice(mutate.aimed(self._source, aim, dtype.option), (arm, dtype))

    def _mutants(self) -> Iterator[Choice]:
        if not self._parents.arms:
            return
        source, arm = self._source, self._parents.choose()
        parent = corpus.load(arm.option)
        parent = parent and source.on_wanted_cpu(parent)
        donor = corpus.load(self._parents.choose().option) if source.rng.random() < 0.2 else None
        while True:
            if parent is None:
                yield Choice(None, (arm,))
            elif donor is not None and source.rng.random() < 0.5:
                yield Choice(mutate.cross(source, parent, donor), (arm,))
            else:
                yield Choice(mutate.mutant(source, parent), (arm,))

    def _solved(self) -> Iterator[Choice]:
        while self._solver.has_work:
            proposal, probe = self._solver.next()
            yield Choice(proposal, (), probe)
