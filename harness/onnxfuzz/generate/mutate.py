"""Proposing the next case to try: a fresh one, a mutant or a crossover."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from functools import lru_cache
from typing import NamedTuple

from onnxfuzz.case.model import Case, DType, Graph
from onnxfuzz.engines.lacking import covering
from onnxfuzz.generate import tweaks
from onnxfuzz.generate.aims import Aim, Style, aimed_graph
from onnxfuzz.generate.attributes import harsh_attribute
from onnxfuzz.generate.builder import Builder
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.generate.forms import form_of
from onnxfuzz.generate.graphs import fresh_graph
from onnxfuzz.generate.illegal import break_one
from onnxfuzz.generate.integers import Integer
from onnxfuzz.generate.long_axes import long_axis
from onnxfuzz.generate.long_sums import long_sum
from onnxfuzz.generate.resize import labelled, refit
from onnxfuzz.generate.retype import data_dtypes
from onnxfuzz.generate.rewire import GRAPH_MUTATORS, splice
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.dtypes import NAMES
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands, results_within
from onnxfuzz.ops.description import STEPS
from onnxfuzz.ops.evaluate import Expected
from onnxfuzz.ops.memo import Memo
from onnxfuzz.ops.registry import OPS

LARGEST_RESULT = 1 << 18
"""The most elements in one result. Bounds hold many wide copies of it, in a process with no memory limit."""
_LONG_SUM_SHARE = 0.02
"""The share of fresh graphs that are long sums. Each costs as much as several ordinary ones."""
_LONG_AXIS_SHARE = 0.01
"""The share of fresh graphs that have a very long axis."""
_ILLEGAL_SHARE = 0.03
_HARSH_ATTRIBUTE_SHARE = 0.05
"""Of the cases with a float attribute, the share that get a harsh value in it."""
_LACKED_SHARE = 0.02
"""Of the cases that a limit in the engine's profile covers, this share is tried all the same."""


class Proposal(NamedTuple):
    case: Case
    expected: Expected | None
    """None when the kernels have not run yet."""


def fresh(source: Source) -> Proposal:
    for _ in range(10_000):
        if proposal := _attempt(source, lambda: _fresh(source)):
            return proposal
    raise CannotJudge("no valid case can be made from these operators and dtypes")


def aimed(source: Source, aim: Aim, dtypes: Sequence[DType], style: Style) -> Proposal | None:
    return _attempt(source, lambda: aimed_graph(source, aim, dtypes, style))


def mutant(source: Source, parent: Case) -> Proposal:
    for _ in range(8):
        if proposal := _attempt(source, lambda: _mutant(source, parent)):
            return proposal
    return fresh(source)


def cross(source: Source, parent: Case, other: Case) -> Proposal:
    """Cross `parent` with part of `other`: a subgraph, or else attributes and operands."""

    def make() -> Example | Proposal | None:
        if source.regions:
            return None
        editor = _editing(parent)
        if source.max_nodes > 1 and source.rng.random() < 0.8:
            return splice(source, editor, Editor.of(other))
        if not tweaks.borrow(source, editor, Editor.of(other)):
            return None
        return _after_borrowing(editor) if _sized(parent) else _valid(editor.seal())

    return _attempt(source, make) or mutant(source, parent)


def changed(source: Source, case: Case, changes: Mapping[Integer, int]) -> Proposal | None:
    """The case with these integers set, whether or not it is valid then."""
    editor = _editing(case)
    with _small_results():
        for integer, value in changes.items():
            integer.put(editor, value)
        example = editor.seal()
        if example.expected.invalid and source.rng.random() < 0.7:
            # The loader could refuse declared sizes, so make them symbolic to reach the kernel.
            editor.symbolic = {
                name: tuple(range(x.ndim)) for name, x in editor.tensors.items() if name in editor.fed
            }
            example = editor.seal(example.expected)
        return Proposal(*example) if not example.expected.too_large else None
    return None


def in_focus(source: Source, case: Case) -> bool:
    """Whether the case is one that `--op`, `--dtype` and `--from` ask for."""
    if source.regions and form_of(case) not in source.forms:
        return False
    if source.focus and not any(node.key in source.focus for node in case.graph.all_nodes()):
        return False
    wanted = source.wanted_dtypes
    return not wanted or any(NAMES[dtype] in wanted for dtype in data_dtypes(Editor.of(case)))


def as_made(source: Source, make: Callable[[], Example | None]) -> Proposal | None:
    """The case that `make` gives, unchanged, if the campaign wants it."""
    with _small_results():
        made = make()
        return Proposal(*made) if made and _is_wanted(source, made) else None
    return None


def _editing(parent: Case) -> Editor:
    """Return an editor of `parent`.

    Its mutants come in a row, and are evaluated only downstream of a change.
    """
    return Editor.of(parent, _memo_of(parent.graph))


@lru_cache(maxsize=1)
def _memo_of(graph: Graph) -> Memo:
    return Memo()


def _attempt(source: Source, make: Callable[[], Example | Proposal | None]) -> Proposal | None:
    with _small_results():
        return _proposal(source, make())
    return None


@contextmanager
def _small_results() -> Iterator[None]:
    """Leave the block, without an error, if the case turns out too large or impossible."""
    with results_within(LARGEST_RESULT), suppress(InvalidOperands, CannotJudge):
        yield


def _is_wanted(source: Source, made: Example | Proposal) -> bool:
    if not made.case.graph.nodes or not in_focus(source, made.case):
        return False
    return not covering(source.support.limits, *made) or source.rng.random() <= _LACKED_SHARE


def _proposal(source: Source, made: Example | Proposal | None) -> Proposal | None:
    if made is None or not _is_wanted(source, made):
        return None
    if not source.regions and source.rng.random() < _ILLEGAL_SHARE:
        broken = break_one(source, Editor.of(made.case, made.expected.memo if made.expected else None).seal())
        # A broken operand replaces the nodes that gave it, and those may be the ones that were asked for.
        return Proposal(*(broken if broken and in_focus(source, broken.case) else made))
    if not source.regions and source.rng.random() < _HARSH_ATTRIBUTE_SHARE:
        editor = Editor.of(made.case, made.expected.memo if made.expected else None)
        harsh = _valid(editor.seal()) if harsh_attribute(source, editor) else None
        return Proposal(*(harsh or made))
    return Proposal(*made)


def _fresh(source: Source) -> Example | Proposal | None:
    if source.regions:
        return _resized(source, source.rng.choice(source.regions))
    if source.max_nodes > 1:
        roll = source.rng.random()
        if roll < _LONG_AXIS_SHARE:
            return long_axis(source)
        return long_sum(source) if roll > 1 - _LONG_SUM_SHARE else fresh_graph(source)
    rng, builder = source.rng, Builder(source)
    op = rng.choice(source.focus or source.ops)
    dtypes = source.dtypes(op, builder.opset)
    if not dtypes:
        return None
    builder.dtype = rng.choice(dtypes)
    if OPS[op].axes and rng.random() < 0.6:
        builder.harsh = 0  # Among so many operands, one extreme value soon leaves the whole result unjudged.
    editor = builder.editor
    editor.nodes.append(builder.wire(op, *OPS[op].draw(builder)))
    editor.outputs = [name for name in editor.nodes[0].outputs if name]
    if builder.harsh and rng.random() < 0.5:
        tweaks.plant(source, editor)
    return _unevaluated(editor)


def _resized(source: Source, parent: Case) -> Example | None:
    """The same nodes at other sizes, on other values or under other options."""
    rng, editor = source.rng, _editing(parent)
    applied = [tweak(source, editor) for tweak in rng.choices(tweaks.KEEPING_FORM, k=rng.randint(1, 4))]
    return _valid(editor.seal()) if any(applied) else None


def _mutant(source: Source, parent: Case) -> Example | Proposal | None:
    if source.regions:
        return _resized(source, parent)
    rng, editor = source.rng, _editing(parent)
    if source.max_nodes > 1 and rng.random() < 0.5:
        return rng.choice(GRAPH_MUTATORS)(source, editor)
    if len(editor.tensors) > 2 and len(editor.nodes) == 1 and rng.random() < 0.8:
        tweaks.calm(source, editor)
    applied = [
        tweak for tweak in rng.choices(tweaks.TWEAKS, k=rng.choice((1, 2, 3, 4))) if tweak(source, editor)
    ]
    if not applied:
        return None
    if not _sized(parent):
        return _valid(editor.seal())
    return _after_borrowing(editor) if tweaks.borrow in applied else _unevaluated(editor)


def _sized(case: Case) -> bool:
    """Whether all output sizes are declared. That implies a valid case, as an invalid one declares none."""
    return all(port.shape and None not in port.shape for port in case.graph.outputs)


def _after_borrowing(editor: Editor) -> Example | Proposal | None:
    """Check a case after borrowing. A lone recurrent node is checked cheaply, on a sequence of no steps."""
    node = editor.nodes[0]
    axes = labelled(editor, node) if len(editor.nodes) == 1 else None
    if axes is None or STEPS not in axes[0]:
        return _valid(editor.seal())
    short = copy(editor)
    short.nodes, short.tensors = [node], dict(editor.tensors)
    refit(short, 0, node.attrs, {STEPS: 0})
    checked = short.evaluate()
    return None if checked.invalid or checked.unknown else _unevaluated(editor)


def _unevaluated(editor: Editor) -> Example | Proposal | None:
    case = editor.unevaluated()
    return _valid(editor.seal()) if case is None else Proposal(case, None)


def _valid(example: Example) -> Example | None:
    """Return the example if it is valid and can be judged, or else None.

    An example with operators that we lack, from a user's seed, is kept too, since it can still crash an
    engine.
    """
    foreign = any(node.key not in OPS for node in example.case.graph.nodes)
    expected = example.expected
    unknown = expected.unknown and not (foreign or expected.declined)
    return None if expected.invalid or expected.too_large or unknown else example
