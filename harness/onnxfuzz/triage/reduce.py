"""The minimiser. It takes a predicate, and knows nothing of engines."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from random import Random

import numpy as np

from onnxfuzz.case.model import Array, Graph, Node, Port
from onnxfuzz.generate.editor import Editor, Example, steering
from onnxfuzz.generate.resize import labelled, refit, sizes_of
from onnxfuzz.generate.values import Values
from onnxfuzz.kernels.dtypes import FORMATS, NAMES
from onnxfuzz.triage.facts import LARGE_VALUES, choices_of, dangers_of, facts_of, other_arithmetic
from onnxfuzz.triage.reducers.attributes import fewer_attributes, fewer_operands
from onnxfuzz.triage.reducers.nested import (
    fewer_runs,
    inside,
    less_nesting,
    plainer_control,
    plainer_functions,
)
from onnxfuzz.triage.reducers.nodes import fewer_nodes, merged_nodes, unshared_leaves
from onnxfuzz.triage.reducers.options import (
    default_rewrites,
    plainer_options,
    simpler_dtypes,
    unsigned_quantisation,
    usual_opset,
)
from onnxfuzz.triage.reducers.redraw import leaner_calls
from onnxfuzz.triage.reducers.sizes import no_large_sizes, one_scale, smaller_shapes
from onnxfuzz.triage.reducers.stand_ins import plain_reader, plainer_nodes, typical_nodes
from onnxfuzz.triage.reducers.step import Reducer
from onnxfuzz.triage.reducers.values import ordinary_values, plainer_values, positive_steering

_ROOMY = 3


class Stopped(Exception):
    """Raised by a predicate whose time is up."""


class Minimiser:
    """Greedy reduction towards one canonical case per cause.

    A candidate never has a danger (see `Facts`) that the case before it lacked, and the predicate says
    whether it fails in the same way. Together they keep a failure from sliding into another.
    """

    def __init__(
        self,
        example: Example,
        still_fails: Callable[[Example], bool],
        *,
        by_value: bool = False,
        rewritten: bool = False,
        ports: Mapping[str, Port] | None = None,
        observe: Callable[[Example, str], Array | None] = lambda example, name: None,
    ) -> None:
        """`by_value` says that the failure is a wrong value, which plainer operands may merely hide.

        `rewritten` says that it needs an optimiser, whose rules often take any operator of a kind.
        """
        self.best = example
        self._still_fails = still_fails
        self._by_value = by_value
        self._stand_ins = (plainer_nodes, typical_nodes if rewritten else plain_reader)
        self._retyping = (unsigned_quantisation,) if rewritten else ()
        self._fewer_nodes: Reducer = partial(fewer_nodes, ports=ports or {}, observe=observe)
        self._dangers = dangers_of(example)
        self._exposures: Counter[int] = Counter()
        self._tried = {_fingerprint(Editor.of(example.case))}

    def drop_nodes(self) -> None:
        """Only the first stage of `run`."""
        with suppress(Stopped), np.errstate(all="ignore"):
            self._reduce((fewer_runs, less_nesting))
            while self._step(self._fewer_nodes, expose=False):
                pass

    def run(self) -> bool:
        """Reduce `best`, and say whether that came to its end."""
        in_graphs = (self._fewer_nodes, fewer_attributes, fewer_operands, plainer_nodes)
        nesting: tuple[Reducer, ...] = (
            fewer_runs,
            less_nesting,
            plainer_control,
            plainer_functions,
            partial(inside, reducers=in_graphs),
        )
        nodes: tuple[Reducer, ...] = (self._fewer_nodes, *nesting, merged_nodes, *self._retyping)
        structure = (*nodes, plainer_options, unshared_leaves, positive_steering, one_scale)
        choices = (fewer_attributes, fewer_operands)
        try:
            with np.errstate(all="ignore"):
                self._reduce((*structure, ordinary_values, *choices, smaller_shapes, usual_opset))
                while self._step(leaner_calls, expose=False):
                    self._reduce((*structure, ordinary_values, *choices, smaller_shapes))
                for _ in range(2):
                    self._reduce((no_large_sizes, *choices, *self._stand_ins, simpler_dtypes), self._by_value)
                    self._reduce((*structure, ordinary_values, *choices, smaller_shapes))
                self._reduce(
                    (plainer_values, smaller_shapes, *structure, *choices, simpler_dtypes, usual_opset)
                )
                self._reduce((default_rewrites,))
        except Stopped:
            return False
        return True

    def _reduce(self, reducers: Sequence[Reducer], expose: bool = False) -> None:
        progress = True
        while progress:
            progress = False
            for reducer in reducers:
                while self._step(reducer, expose and reducer not in (typical_nodes, plain_reader)):
                    progress = True

    def _step(self, reducer: Reducer, expose: bool) -> bool:
        for _, editor in reducer(self.best):
            editor.prune()
            key = _fingerprint(editor)
            tried = key in self._tried
            self._tried.add(key)
            # New values get a second chance on a lone node, where they are cheap.
            exposing = expose and self._exposures[key] < (2 if len(editor.nodes) == 1 else 1)
            self._exposures[key] += exposing
            # What was inside a function or a graph goes by another name once it is out, and is not new.
            dangers = None if reducer in (less_nesting, plainer_functions) else self._dangers
            candidate = admitted(editor, self.best, dangers) if exposing or not tried else None
            retyped = reducer is simpler_dtypes and self._by_value
            if candidate is None or (retyped and other_arithmetic(self.best, candidate)):
                continue
            versions: Iterator[Example] = chain(
                [] if tried else [candidate], self._exposed(candidate) if exposing else ()
            )
            if reducer is fewer_attributes and self._by_value and not choices_of(editor) <= self._choices():
                # Large values, given to a choice that the case did not have, may wake a flaw of that choice.
                versions = (v for v in versions if LARGE_VALUES not in facts_of(v).incidental)
            if any(map(self._accept, versions)):
                return True
        return False

    def _choices(self) -> frozenset[str]:
        return choices_of(Editor.of(self.best.case))

    def _accept(self, candidate: Example) -> bool:
        if not self._still_fails(candidate):
            return False
        self.best, self._dangers = candidate, dangers_of(candidate)
        return True

    def _exposed(self, candidate: Example) -> Iterator[Example]:
        """The candidate with room and with generic values.

        A forget gate's flaw shows with an initial cell state, or else from the second step on. Without this,
        the same cause would keep the operand in one run and the second step in another, and get two names.
        """
        large = LARGE_VALUES in facts_of(self.best).incidental
        styles = ["unit", "small", "whole", *(["large", "huge", "huge", "wide"] if large else ["unit"])]
        for number, style in enumerate(styles):
            editor = Editor.of(candidate.case)
            for index, node in enumerate(editor.nodes):
                if axes := labelled(editor, node):
                    small = [
                        label for label, size in sizes_of(editor, node, axes).items() if 0 < size < _ROOMY
                    ]
                    refit(editor, index, node.attrs, dict.fromkeys(small, _ROOMY))
            steers = steering(editor.nodes)
            for name, old in editor.tensors.items():
                # Constants of a larger graph are often what an optimiser matches on.
                kept = name in steers or (name not in editor.fed and len(editor.nodes) > 1)
                if not kept and old.dtype in NAMES and (style != "wide" or old.dtype not in FORMATS):
                    editor.tensors[name] = _GENERIC[number].draw(old.shape, old.dtype, style)
            if other := admitted(editor, self.best, self._dangers):
                self._tried.add(_fingerprint(editor))
                yield other


def neighbours(
    example: Example, ports: Mapping[str, Port], wanted: Callable[[Editor], bool] = lambda editor: True
) -> Iterator[tuple[str, Example]]:
    """Every valid and `wanted` case that is one step simpler, the smallest changes first."""
    dangers = dangers_of(example)
    nodes: Reducer = partial(fewer_nodes, ports=ports, observe=lambda example, name: None)
    reducers = (ordinary_values, fewer_attributes, fewer_operands, plainer_options, smaller_shapes)
    for reducer in (*reducers, plainer_values, nodes, simpler_dtypes):
        for words, editor in reducer(example):
            editor.prune()
            if wanted(editor) and (candidate := admitted(editor, example, dangers)):
                yield words, candidate


def admitted(editor: Editor, before: Example, dangers: frozenset[str] | None) -> Example | None:
    """The edited case, unless it has a danger besides `dangers`, which are those of the case `before`."""
    editor.prune()
    if not editor.nodes or not editor.outputs:
        return None
    candidate = editor.seal_like(before)
    if candidate.expected.unknown and not before.expected.unknown:
        return None
    if before.expected.invalid and not candidate.expected.invalid:
        return candidate  # The kernels never got as far as the hazards of the invalid one.
    if candidate.expected.invalid and not before.expected.invalid:
        return None
    return candidate if dangers is None or dangers_of(candidate) <= dangers else None


def _fingerprint(editor: Editor) -> int:
    """Call `prune` first. It is far cheaper than sealing, and reducers offer most cases several times."""
    leaves = frozenset(
        (k, _plain(x), k in editor.fed, editor.symbolic.get(k)) for k, x in editor.tensors.items()
    )
    earlier = [tuple((name, _plain(x)) for name, x in run.items()) for run in editor.earlier]
    nodes = [*editor.nodes, *(node for function in editor.functions for node in function.nodes)]
    defaults = [repr(function.attrs) for function in editor.functions]
    return hash(
        (*map(_plain, nodes), *defaults, leaves, *earlier, *editor.outputs, editor.opset, editor.options)
    )


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, repr(value.tolist()) if value.dtype.hasobject else value.tobytes()
    if isinstance(value, Node):
        return value.key, value.inputs, value.outputs, *((k, _plain(v)) for k, v in value.attrs.items())
    if isinstance(value, Graph):
        constants = ((name, _plain(x)) for name, x in value.constants.items())
        return *map(_plain, value.nodes), *constants, repr((value.inputs, value.outputs))
    return repr(value)


_GENERIC = [Values(Random(seed)) for seed in range(7)]
