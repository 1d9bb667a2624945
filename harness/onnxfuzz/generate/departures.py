"""Every way of departing in one respect from a valid use of an operator or a template.

Kernels and optimisers are written for the usual form, and many of their bugs lie one step from it, such as an
empty operand or a result that is also an output. Random edits rarely take a given step, so the steps are
listed, in `edits`, and counted: the less often a campaign has taken a step, the more likely it is.
"""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import NamedTuple

from onnxfuzz.case.model import Case
from onnxfuzz.generate import aims, mutate
from onnxfuzz.generate.aims import Aim
from onnxfuzz.generate.edits.original import Original
from onnxfuzz.generate.edits.rules import MAY_BREAK, OF_OPERATOR, OF_TEMPLATE, departed
from onnxfuzz.generate.mutate import Proposal
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.dtypes import FLOAT32
from onnxfuzz.ops.memo import Memo
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature

_DRAWS = 3
"""An operator is drawn up to this many times, and the use with the most operands is kept."""
_MOST = 20
"""How many departures one use gets."""
_LONG = 20
"""A use with more nodes gets a quarter as many, because its failures take far longer to minimise."""
_WORN = 30
"""A step's chance is its rule's eagerness over 1 + n, where n counts its earlier tries, up to this number."""
_FAILED = 200
"""The n of a step that has led to a failure. Taking it again would mostly show the same bug."""
_AGAIN = 0.7
"""The chance that an aim is drawn again at once, if its last use got under half of the steps due."""
_HEAVIEST = 3
_LABELS = 500_000
"""The counts are forgotten when there are this many."""
_SMALL = 8000
"""The most elements in the operands of a use. A larger one can take seconds, and so would each departure."""

Listener = Callable[[Case, bool, bool], None]
"""Takes a case as it was run, whether it passed, and whether it failed. A refused case does neither."""


class Departure(NamedTuple):
    make: Callable[[], Proposal | None]
    listen: Listener


class Departures:
    """Alternates between operators and templates.

    For each it proposes a valid use. Its departures follow once the engine has passed it, because those of a
    use that fails or is refused would mostly end in the same way.
    """

    def __init__(self, source: Source, targets: Sequence[Aim]) -> None:
        self._source = source
        operators: dict[Aim, int] = {aim: _weight(source, aim) for aim in targets if isinstance(aim, str)}
        templates: dict[Aim, int] = {aim: aim.weight for aim in targets if not isinstance(aim, str)}
        self._groups = cycle([self._in_rounds(group) for group in (operators, templates) if group])
        self._passed: deque[tuple[Aim, Case]] = deque()
        self._again: deque[Aim] = deque()
        self._steps: Iterator[Departure] = iter(())
        self._taken: Counter[int] = Counter()
        """How often each step has been taken, by the hash of its label."""
        self.has_work = bool(targets)

    def next(self) -> Departure:
        while (step := next(self._steps, None)) is None and self._passed:
            self._steps = self._departures(*self._passed.popleft())
        if step:
            return step
        aim = self._again.popleft() if self._again else next(next(self._groups))
        return Departure(partial(self._use, aim), partial(self._after_use, aim))

    def _in_rounds(self, weights: Mapping[Aim, int]) -> Iterator[Aim]:
        """Each round has every aim once, and then the further turns of those with more weight."""
        further = [aim for aim, weight in weights.items() for _ in range(weight - 1)]
        while True:
            for turns in (list(weights), further):
                yield from self._source.rng.sample(turns, len(turns))

    def _use(self, aim: Aim) -> Proposal | None:
        source, rng = self._source, self._source.rng
        if not (dtypes := aims.dtypes(source, aim)):
            return None
        lone = isinstance(aim, str)
        usual = FLOAT32 in dtypes and rng.random() < (0.5 if lone else 0.8)
        make = partial(aims.usual_graph, source, aim, FLOAT32 if usual else rng.choice(dtypes))
        drawn = (mutate.as_made(source, make) for _ in range(rng.randint(1, _DRAWS) if lone else 1))
        valid = [one for one in drawn if one and one.expected and one.expected.outputs is not None]
        small = [one for one in valid if sum(x.size for x in one.case.tensors().values()) <= _SMALL]
        return max(small, key=lambda one: len(one.case.tensors()), default=None)

    def _after_use(self, aim: Aim, case: Case, passed: bool, failed: bool) -> None:
        if passed:
            self._passed.append((aim, case))

    def _departures(self, aim: Aim, case: Case) -> Iterator[Departure]:
        source, rng, taken, lone = self._source, self._source.rng, self._taken, isinstance(aim, str)
        if len(taken) > _LABELS:
            taken.clear()
        use, memo = Original(source, source.on_current_cpu(case)), Memo()
        due = [
            (rank, key, edit, lone and rule in MAY_BREAK)
            for rule, eagerness in (OF_OPERATOR if lone else OF_TEMPLATE).items()
            for label, edit in rule(use)
            if (rank := rng.random() * (1 + taken[key := _key(rule.__name__, label)]) / eagerness) < 1
        ]
        due.sort(key=lambda one: one[0])
        long = len(use.nodes) > _LONG
        if len(due) > 2 * _MOST and not long and rng.random() < _AGAIN:
            self._again.append(aim)
        for _, key, edit, may_be_invalid in due[: _MOST // 4 if long else _MOST]:
            taken[key] += taken[key] < _WORN
            make = partial(departed, use.case, edit, memo, may_be_invalid=may_be_invalid)
            yield Departure(partial(mutate.as_made, source, make), partial(self._after_step, key))

    def _after_step(self, key: int, case: Case, passed: bool, failed: bool) -> None:
        if failed:
            self._taken[key] = _FAILED


def _weight(source: Source, op: str) -> int:
    """How often an operator is drawn in a round. One with more attributes and options has more forms."""
    sig = signature(OPS[op], source.opsets[-1])
    options = len(sig.kinds) + sum(operand.optional for operand in sig.inputs) if sig else 0
    return min(1 + options // 3, _HEAVIEST)


def _key(rule: str, label: Hashable) -> int:
    return hash((rule, label))
