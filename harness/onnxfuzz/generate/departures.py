"""Every way of departing in one respect from a valid use of an operator or a template.

Kernels and optimisers are written for the usual form, and many of their bugs lie one step from it, such as an
empty operand or a result that is also an output. Random edits rarely take a given step, so the steps are
listed, in `single_edits`.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, cycle, zip_longest

from onnxfuzz.case.model import Case
from onnxfuzz.generate import aims, mutate
from onnxfuzz.generate.aims import Aim, Style
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.generate.mutate import Proposal
from onnxfuzz.generate.single_edits import OF_OPERATOR, OF_TEMPLATE, Edit, Rule
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.dtypes import FLOAT32
from onnxfuzz.ops.memo import Memo

_DRAWS = 3
"""An operator is drawn this many times, and the use with the most operands is kept."""
_MOST_OF_OPERATOR, _MOST_OF_TEMPLATE = 24, 4
"""How many departures an operator gets, and how many each node of a template does."""
_SMALL = 8000
"""The most elements in the operands of a use. A larger one can take seconds, and so would each departure."""


class Departures:
    """Alternates between operators and templates.

    For each it proposes a valid use, and then its departures.
    """

    def __init__(self, source: Source, targets: Sequence[Aim]) -> None:
        self._source = source
        operators = [aim for aim in targets if isinstance(aim, str)]
        templates = [aim for aim in targets if not isinstance(aim, str) for _ in range(aim.weight)]
        self._groups = cycle([self._in_rounds(group) for group in (operators, templates) if group])
        self._pending: list[Callable[[], Example | None]] = []
        self.has_work = bool(targets)

    def next(self) -> Proposal | None:
        if self._pending:
            return mutate.as_made(self._source, self._pending.pop())
        return self._use(next(next(self._groups)))

    def _in_rounds(self, targets: Sequence[Aim]) -> Iterator[Aim]:
        while True:
            yield from self._source.rng.sample(targets, len(targets))

    def _use(self, aim: Aim) -> Proposal | None:
        source, lone = self._source, isinstance(aim, str)
        if not (dtypes := aims.dtypes(source, aim)):
            return None
        rng = source.rng
        dtype = FLOAT32 if FLOAT32 in dtypes and rng.random() < 0.6 else rng.choice(dtypes)
        drawn = (mutate.aimed(source, aim, [dtype], Style.PLAIN) for _ in range(_DRAWS if lone else 1))
        valid = [one for one in drawn if one and one.expected and one.expected.outputs is not None]
        small = [one for one in valid if sum(x.size for x in one.case.tensors().values()) <= _SMALL]
        if not small:
            return None
        use = max(small, key=lambda one: len(one.case.tensors()))
        case = use.case._replace(earlier=())
        if not lone and source.support.optimiser:
            case = case._replace(options=case.options._replace(optimise=True))
        most = _MOST_OF_OPERATOR if isinstance(aim, str) else _MOST_OF_TEMPLATE * min(aim.nodes, 10)
        edits, memo = _of_each_kind(source, case, OF_OPERATOR if lone else OF_TEMPLATE)[:most], Memo()
        self._pending = [partial(departed, case, edit, memo, may_be_invalid=lone) for edit in edits]
        return use


def _of_each_kind(source: Source, case: Case, rules: Sequence[Rule]) -> list[Edit]:
    """The edits in a random order in which the rules take turns, so that one with many crowds out none."""
    kinds = [list(rule(source, case)) for rule in source.rng.sample(rules, len(rules))]
    for edits in kinds:
        source.rng.shuffle(edits)
    return [edit for edit in chain.from_iterable(zip_longest(*kinds)) if edit]


def departed(case: Case, edit: Edit, memo: Memo | None = None, *, may_be_invalid: bool) -> Example | None:
    editor = Editor.of(case, memo)
    edit(editor)
    example = editor.seal()
    if example.expected.invalid and may_be_invalid:
        # The loader could refuse declared sizes, so make them symbolic to reach the kernel.
        editor.fed.update(editor.tensors)
        editor.symbolic = {name: tuple(range(x.ndim)) for name, x in editor.tensors.items()}
        example = editor.seal(example.expected)
    unwanted = example.expected.too_large or (example.expected.outputs is None and not may_be_invalid)
    return None if unwanted else example
