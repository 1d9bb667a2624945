"""Working out which input gives an instruction the operands that it has not had yet.

A case is run with a watch on the divisions and undecided comparisons of the blocks that it was first to
reach, and again with each of its integers changed a little. Where an operand moves, it is taken to be linear
in that integer, and the line is solved: for a divisor of 0, for MIN / -1, or for equal sides of a comparison.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.generate import mutate
from onnxfuzz.generate.draft import Draft
from onnxfuzz.generate.integers import Integer, integers
from onnxfuzz.generate.mutate import Proposal
from onnxfuzz.generate.source import Source
from onnxfuzz.native.operands import Operands

_PROBES = 10
"""The most integers of one case that are tried."""
_ATTEMPTS = 3
"""How often one site is solved for one goal. The case may turn out too large, or be refused before it."""
_ADDRESS = 1 << 40
"""An operand of a comparison that is larger is an address or a hash, which differs from run to run."""

Changes = Mapping[Integer, int]
_Hit = tuple[int, int]
"""A site, and how often the run had been there before."""


class _Line(NamedTuple):
    """A quantity that is `start` in the case, and moves by `rise` when the integer does by `run`."""

    integer: Integer
    start: int
    rise: int
    run: int

    def solve(self, wanted: int) -> int:
        """The integer's value at which the quantity is `wanted`, or just short of that."""
        return self.integer.value + (wanted - self.start) * self.run // self.rise


class Probe(NamedTuple):
    """A case to run with a watch on `study.blocks`. It differs from the study's in one integer."""

    study: "Study"
    integer: Integer
    step: int


class Study:
    """What is known of one case."""

    def __init__(self, case: Case, blocks: Array, operands: Sequence[Operands]) -> None:
        self.case, self.blocks = case, blocks
        self.before = _by_hit(operands)
        self.dividends: dict[_Hit, _Line] = {}
        self.divisors: dict[_Hit, _Line] = {}


class Solver:
    def __init__(self, source: Source, engine: Engine) -> None:
        self._source, self._engine = source, engine
        self.movable: set[int] = set()
        """The division sites whose divisor follows some integer."""
        self._attempts: Counter[tuple[int, int]] = Counter()

    def probes(self, case: Case, blocks: Array) -> Iterator[tuple[Proposal, Probe]]:
        rng, choices = self._source.rng, integers(Draft.of(case))
        if not choices:
            return
        study = Study(case, blocks, self._engine.watch(case, blocks).operands)
        for integer in rng.sample(choices, min(len(choices), _PROBES)) if study.before else ():
            # A valid case gets furthest. Doubling keeps a size divisible.
            steps = dict.fromkeys((1, integer.value or 1, -1))
            made = ((mutate.changed(self._source, case, {integer: integer.value + n}), n) for n in steps)
            for proposal, step in made:
                if proposal and proposal.expected and not proposal.expected.invalid:
                    yield proposal, Probe(study, integer, step)
                    break

    def solutions(self, probe: Probe, operands: Sequence[Operands]) -> list[Changes]:
        """What to change in the study's case, now that the probe has shown these operands."""
        study, integer, step = probe
        found: list[Changes] = []
        for hit, new in _by_hit(operands).items():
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
        tried = [{integer: integer.value}, {integer: integer.value + step}]
        return [changes for at, changes in enumerate(found) if changes not in tried + found[:at]]

    def _trapping(self, probe: Probe, hit: _Hit, old: Operands, new: Operands) -> Iterator[Changes]:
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
