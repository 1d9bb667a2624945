"""Chooses what to try next. Time goes to what has recently found the most new coverage per second.

A bandit makes each choice: the strategy; for an aimed graph, its operator or template and then its dtype; for
a mutant, its parent. A case's result is credited to every choice that led to it.

The opening of the sweep, the departures and the templates have fixed shares instead. They find bugs in code
that has been reached already, so coverage does not measure their worth.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from onnxfuzz.campaign import corpus
from onnxfuzz.campaign.bandit import Arm, Bandit
from onnxfuzz.campaign.solver import Solver, WatchedCase
from onnxfuzz.case.model import DType
from onnxfuzz.case.uses import without_uses
from onnxfuzz.generate import aims, mutate, sweep_order
from onnxfuzz.generate.aims import Aim, Style
from onnxfuzz.generate.departures import Departures, Listener
from onnxfuzz.generate.mutate import Proposal
from onnxfuzz.generate.source import Source
from onnxfuzz.generate.sweep_order import SweepOrder

T = TypeVar("T")
Credit = tuple[Arm[Any], ...]
_PROMISE = 8
"""The gain expected of an untried choice.

It is high, so that every choice is tried before any is repeated often.
"""
_BURST = 6
"""A strategy makes this many cases in a row, so that a parent is not read and decoded for only one."""
_OPENING, _DEPARTURES, _TEMPLATES = 12, 10, 2
"""How many cases of each fixed share come before each burst."""
_INHERITED_USE = 0.25
"""The chance that mutants keep their parent's use of a session, which costs as much as several plain runs."""


class Choice(NamedTuple):
    credit: Credit
    make: Callable[[], tuple[Proposal | None, WatchedCase | None]]
    """Returns the proposed case, or None; and a watched case, if the solver needs to see its operands."""
    listen: Listener | None = None


class Schedule:
    def __init__(self, source: Source, solver: Solver, guided: bool, opening: bool) -> None:
        """With `opening`, the sweep's cases that are most likely to show a bug come first."""
        self._source, self._solver = source, solver
        self._strategies = Bandit[Callable[[], Iterator[Choice]]](source.rng, least=0.12)
        self._strategies.add(self._fresh)
        self._parents = Bandit[Path](source.rng, least=0.1)
        # Aimed and solved cases choose their own operators and attributes, which `--from` does not allow.
        free = guided and not source.regions
        targets = aims.aims(source) if free and source.max_nodes > 1 else []
        self._operators: Bandit[Aim] = self._bandit(
            (aim for aim in targets if isinstance(aim, str)), least=0.05
        )
        self._templates: Bandit[Aim] = self._bandit(
            (aim for aim in targets if not isinstance(aim, str)), least=0.4
        )
        self._forms: dict[Aim, tuple[Bandit[DType], Bandit[Style]]] = {}
        if guided:
            self._strategies.add(self._mutants)
        if free:
            self._strategies.add(self._solved)
        if self._operators.arms:
            self._strategies.add(partial(self._aimed, self._operators))
        self._opening = SweepOrder(source, sweep_order.opening(source) if free and opening else ())
        self._rest = SweepOrder(source, sweep_order.shuffled(source))
        if free:
            self._strategies.add(self._swept)
        self._departures = Departures(source, targets)

    def __iter__(self) -> Iterator[Choice]:
        unranked = (Bandit[None](self._source.rng).add(None),)
        while True:
            opening = self._opening
            yield from (_choice(unranked, opening.next) for _ in range(_OPENING) if opening.has_work)
            for _ in range(_DEPARTURES if self._departures.has_work else 0):
                step = self._departures.next()
                yield _choice(unranked, step.make)._replace(listen=step.listen)
            yield from islice(self._aimed(self._templates), _TEMPLATES)
            strategy = self._strategies.choose()
            for choice in islice(strategy.option(), _BURST):
                yield choice._replace(credit=(strategy, *choice.credit))

    def add_parent(self, path: Path, size: int, gain: float) -> None:
        self._parents.add(path, 0.3 * gain * min(corpus.BULKY / size, 1))

    def _fresh(self) -> Iterator[Choice]:
        return repeat(_choice((), mutate.fresh, self._source))

    def _aimed(self, targets: Bandit[Aim]) -> Iterator[Choice]:
        while targets.arms:
            arm = targets.choose()
            aim = arm.option
            if aim not in self._forms:
                least = targets.least
                self._forms[aim] = (
                    self._bandit(aims.dtypes(self._source, aim), least),
                    self._bandit(Style, least),
                )
            dtypes, styles = self._forms[aim]
            style = styles.choose()
            chosen = dtypes.several(aims.copies(aim, style.option))
            options = [dtype.option for dtype in chosen]
            yield _choice((arm, style, *chosen), mutate.aimed, self._source, aim, options, style.option)

    def _bandit(self, options: Iterable[T], least: float) -> Bandit[T]:
        bandit = Bandit[T](self._source.rng, least)
        for option in options:
            bandit.add(option, _PROMISE)
        return bandit

    def _mutants(self) -> Iterator[Choice]:
        if not self._parents.arms:
            return
        source, arm = self._source, self._parents.choose()
        parent = corpus.load(arm.option)
        parent = parent and source.on_current_cpu(parent)
        if parent and source.rng.random() > _INHERITED_USE:
            parent = parent._replace(options=without_uses(parent.options))
        donor = corpus.load(self._parents.choose().option) if source.rng.random() < 0.2 else None
        while True:
            if parent is None:
                yield _choice((arm,), lambda: None)
            elif donor is not None and source.rng.random() < 0.5:
                yield _choice((arm,), mutate.cross, source, parent, donor)
            else:
                yield _choice((arm,), mutate.mutant, source, parent)

    def _swept(self) -> Iterator[Choice]:
        return repeat(_choice((), self._rest.next))

    def _solved(self) -> Iterator[Choice]:
        while self._solver.has_work:
            yield Choice((), self._solver.next)


def _choice(credit: Credit, make: Callable[..., Proposal | None], *arguments: Any) -> Choice:
    return Choice(credit, lambda: (make(*arguments), None))
