"""Solves for inputs that give a division or a comparison operands that it has not had yet.

A case is run with a watch on the divisions and undecided comparisons of the blocks that it was first to
reach. It is then run again with each of its integers changed a little. If an operand moves, it is assumed to
be linear in that integer, and the line is solved for a divisor of 0, for MIN / -1, or for equal sides of a
comparison.
"""

from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnxfuzz.campaign import corpus
from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines.batch import Batch
from onnxfuzz.engines.engine import Engine
from onnxfuzz.generate import mutate
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.integers import Integer, integers
from onnxfuzz.generate.mutate import Proposal
from onnxfuzz.generate.source import Source
from onnxfuzz.native.operands import Operands

_WAITING = 500
_BLOCKS = 400
"""The most blocks of one case whose comparisons are watched."""
_PROBES = 10
"""The most integers of one case that are tried."""
_ATTEMPTS = 3
"""How often one site is solved for one goal.

A solution may be too large, or be refused before it reaches the site.
"""
_ADDRESS = 1 << 40
"""A larger operand of a comparison is taken for an address or a hash, which differs from run to run."""

Changes = Mapping[Integer, int]
_Hit = tuple[int, int]
"""A site, and how many times the run had reached it before."""


class _Line(NamedTuple):
    """A linear quantity.

    It is `start` in the case, and changes by `rise` when the integer changes by `run`.
    """

    integer: Integer
    start: int
    rise: int
    run: int

    def solve(self, wanted: int) -> int:
        """The integer's value at which the quantity is `wanted`, or just short of that."""
        return self.integer.value + (wanted - self.start) * self.run // self.rise


class WatchedCase(NamedTuple):
    """A case to run with a watch on `study.blocks`. It differs from the study's in one integer."""

    study: "Study"
    integer: Integer
    step: int


class Study:
    """The probes and results of the solver for one case."""

    def __init__(self, case: Case, blocks: Array, operands: Sequence[Operands]) -> None:
        self.case, self.blocks = case, blocks
        self.before = _by_hit(operands)
        self.dividends: dict[_Hit, _Line] = {}
        self.divisors: dict[_Hit, _Line] = {}


class Solver:
    def __init__(self, source: Source, engine: Engine) -> None:
        self._source, self._engine = source, engine
        self.movable: set[int] = set()
        """The division sites whose divisor depends on some integer of the case."""
        self._attempts: Counter[tuple[int, int]] = Counter()
        # Every case with a new division is studied. Of the others, the latest go first, since they reach
        # deepest.
        self._dividing: deque[tuple[Path, Array]] = deque()
        self._comparing: deque[tuple[Path, Array]] = deque(maxlen=_WAITING)
        self._probes: list[tuple[Study, Integer]] = []
        self._solutions: deque[tuple[Case, Changes]] = deque()

    @property
    def has_work(self) -> bool:
        return bool(self._solutions or self._probes or self._dividing or self._comparing)

    def add(self, entry: Path, blocks: Array, comparisons: bool = True) -> None:
        """Queue a corpus entry that was the first to reach these blocks."""
        divisions = blocks[self._divides[blocks]]
        if len(divisions):
            self._dividing.append((entry, divisions))
        if comparisons and len(blocks):
            self._comparing.append((entry, blocks[-_BLOCKS:]))

    def next(self) -> tuple[Proposal | None, WatchedCase | None]:
        """The next case to run, if this step gives one: a solution, or a probe whose operands we want."""
        if self._solutions:
            return mutate.changed(self._source, *self._solutions.popleft()), None
        if not self._probes:
            self._study(*(self._dividing.popleft() if self._dividing else self._comparing.pop()))
            return None, None
        study, integer = self._probes.pop()
        # Look for a change that keeps the case valid, so that it runs far enough. Doubling keeps a size
        # divisible.
        for step in dict.fromkeys((1, integer.value or 1, -1)):
            proposal = mutate.changed(self._source, study.case, {integer: integer.value + step})
            if proposal and proposal.expected and not proposal.expected.invalid:
                return proposal, WatchedCase(study, integer, step)
        return None, None

    def run(self, case: Case, probe: WatchedCase) -> Batch:
        """Run a probe with its watch, and solve for each operand that moved."""
        study, integer, step = probe
        batch = self._engine.watch(case, study.blocks)
        found: list[Changes] = []
        for hit, new in _by_hit(batch.operands).items():
            old = study.before.get(hit)
            if old is None or old == new:
                continue
            if old.division:
                found += self._trapping(probe, hit, old, new)
            elif max(abs(old.left), abs(old.right)) < _ADDRESS:
                gap = old.left - old.right
                line = _Line(integer, gap, new.left - new.right - gap, step)
                if line.rise and self._untried(old.site, 0):
                    found += [{integer: line.solve(0) + off} for off in (0, 1, -1)]
        tried: list[Changes] = [{integer: integer.value}, {integer: integer.value + step}]
        for changes in found:
            if changes not in tried:
                tried.append(changes)
                self._solutions.append((study.case, changes))
        return batch

    @cached_property
    def _divides(self) -> Array:
        """For each block, whether it is a division."""
        coverage = self._engine.coverage
        divides = np.zeros(coverage.total if coverage else 0, bool)
        divides[coverage.divisions() if coverage else []] = True
        return divides

    def _study(self, entry: Path, blocks: Array) -> None:
        stored = corpus.load(entry)
        case = stored and self._source.on_wanted_cpu(stored)
        choices = integers(Editor.of(case)) if case else []
        if case and choices and (operands := self._engine.watch(case, blocks).operands):
            study = Study(case, blocks, operands)
            chosen = self._source.rng.sample(choices, min(len(choices), _PROBES))
            self._probes = [(study, integer) for integer in chosen]

    def _trapping(self, probe: WatchedCase, hit: _Hit, old: Operands, new: Operands) -> Iterator[Changes]:
        study, integer, step = probe
        if new.right != old.right:
            self.movable.add(old.site)
            line = study.divisors[hit] = _Line(integer, old.right, new.right - old.right, step)
            if self._untried(old.site, 0):
                yield {integer: line.solve(0)}
        elif abs(new.left - old.left) == abs(step):
            study.dividends[hit] = _Line(integer, old.left, new.left - old.left, step)
        dividend, divisor = study.dividends.get(hit), study.divisors.get(hit)
        if old.signed and dividend and divisor and self._untried(old.site, -1):
            least = -(1 << old.bits - 1)
            yield {dividend.integer: dividend.solve(least), divisor.integer: divisor.solve(-1)}

    def _untried(self, site: int, goal: int) -> bool:
        self._attempts[site, goal] += 1
        return self._attempts[site, goal] <= _ATTEMPTS


def _by_hit(operands: Sequence[Operands]) -> dict[_Hit, Operands]:
    hits: dict[int, int] = {}
    found = {}
    for one in operands:
        hits[one.site] = hits.get(one.site, 0) + 1
        found[one.site, hits[one.site]] = one
    return found
