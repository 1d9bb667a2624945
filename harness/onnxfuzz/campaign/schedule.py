"""What to try next. Effort goes where new coverage has lately come from, for the time that it took.

Each choice is a bandit's: the strategy; for an aimed graph, its operator or template and then its dtype; for
a mutant, its parent. A case's result is credited to every choice that led to it.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from onnxfuzz.campaign import corpus
from onnxfuzz.campaign.bandit import Arm, Bandit
from onnxfuzz.campaign.solver import Probe, Solver
from onnxfuzz.case.model import DType
from onnxfuzz.generate import aims, mutate
from onnxfuzz.generate.aims import Aim, Style
from onnxfuzz.generate.mutate import Proposal
from onnxfuzz.generate.source import Source

T = TypeVar("T")
Credit = tuple[Arm[Any], ...]
_PROMISE = 8
"""More than most cases gain, so that everything is tried before anything is tried often."""
_BURST = 4
"""A strategy makes this many cases in a row, so that a parent is not read and decoded for only one."""


class Choice(NamedTuple):
    proposal: Proposal | None
    """None if nothing came of it, which costs time all the same."""
    credit: Credit = ()
    probe: Probe | None = None
    """If it is one, the solver must be told the operands that the engine met."""


class Schedule:
    def __init__(self, source: Source, solver: Solver, guided: bool) -> None:
        self._source, self._solver, self._guided = source, solver, guided
        self._strategies = Bandit[Callable[[], Iterator[Choice]]](source.rng, least=0.2)
        self._strategies.add(self._fresh)
        self._parents = Bandit[Path](source.rng, least=0.1)
        self._aims = self._bandit(aims.aims(source) if guided and source.max_nodes > 1 else ())
        self._forms: dict[Aim, tuple[Bandit[DType], Bandit[Style]]] = {}
        if guided:
            self._strategies.add(self._mutants)
            self._strategies.add(self._solved)
        if self._aims.arms:
            self._strategies.add(self._aimed)

    def __iter__(self) -> Iterator[Choice]:
        while True:
            strategy = self._strategies.choose()
            for proposal, credit, probe in islice(strategy.option(), _BURST):
                yield Choice(proposal, (strategy, *credit), probe)

    def add_parent(self, path: Path, size: int, gain: float) -> None:
        self._parents.add(path, 0.3 * gain * min(corpus.BULKY / size, 1))

    def _fresh(self) -> Iterator[Choice]:
        while True:
            yield Choice(mutate.fresh(self._source))

    def _aimed(self) -> Iterator[Choice]:
        while True:
            arm = self._aims.choose()
            aim = arm.option
            if aim not in self._forms:
                self._forms[aim] = self._bandit(aims.dtypes(self._source, aim)), self._bandit(Style)
            dtypes, styles = self._forms[aim]
            if not dtypes.arms:
                yield Choice(None, (arm,))
                continue
            style = styles.choose()
            chosen = [dtypes.choose() for _ in range(aims.copies(aim, style.option))]
            proposal = mutate.aimed(self._source, aim, [dtype.option for dtype in chosen], style.option)
            yield Choice(proposal, (arm, style, *chosen))

    def _bandit(self, options: Iterable[T]) -> Bandit[T]:
        bandit = Bandit[T](self._source.rng, least=0.05)
        for option in options:
            bandit.add(option, _PROMISE)
        return bandit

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
