"""The minimiser: one list of passes, run until none changes the case. It knows nothing of engines."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from random import Random
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import Array, Case, Graph, Node, Port
from onnxfuzz.generate.editor import Editor, Example, steering
from onnxfuzz.generate.resize import labelled, refit, sizes_of
from onnxfuzz.generate.values import Values
from onnxfuzz.kernels.dtypes import FORMATS, NAMES
from onnxfuzz.triage.needs import LARGE_VALUES, choices_of, facts_of, other_arithmetic, risks_of
from onnxfuzz.triage.reducers import attributes, nested, nodes, options, redraw, sizes, stand_ins, values
from onnxfuzz.triage.reducers.step import Reducer, Step

_ROOMY = 3


class Stopped(Exception):
    """Raised by a predicate whose time is up."""


class _Pass(NamedTuple):
    reducer: Reducer
    exposes: bool = False
    """Whether a candidate that passes is tried again with other values, in case the old ones hid the flaw."""
    costly: bool = False
    """Whether the pass is slow, and so is not repeated when only values have changed since its last run."""


class Minimiser:
    """Greedy reduction towards one canonical case per cause.

    A candidate never has a danger (see `Needs`) that the case before it lacked, and the predicate says
    whether it fails in the same way. Together these rules keep a failure from turning into a different one.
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
        """`by_value` says that the failure is a wrong value, which simpler operands may merely hide.

        `rewritten` says that the failure needs an optimiser, whose rules often accept any operator of a kind.
        """
        self.best = example
        self._still_fails = still_fails
        self._by_value = by_value
        self._dangers = risks_of(example)
        self._tried = {_fingerprint(Editor.of(example.case))}
        self._runs: Counter[tuple[_Pass, int]] = Counter()
        fewer_nodes = partial(nodes.fewer_nodes, ports=ports or {}, observe=observe)
        choices = (attributes.fewer_attributes, attributes.fewer_operands)
        first = (options.no_lossy_rewrites, sizes.less_bulk, nested.fewer_runs, nested.less_nesting)
        self._node_passes = [*map(_Pass, first), _Pass(_unrefuted(fewer_nodes))]
        # The order decides which minimal case a failure comes to, and so which id it gets.
        self._passes = [
            *self._node_passes,
            _Pass(nested.plainer_control),
            _Pass(nested.plainer_functions),
            _Pass(partial(nested.inside, reducers=(fewer_nodes, *choices, stand_ins.plainer_nodes))),
            _Pass(nodes.merged_nodes),
            *[_Pass(options.unsigned_quantisation)] * rewritten,
            _Pass(options.plainer_options),
            _Pass(nodes.unshared_leaves),
            _Pass(values.positive_steering),
            _Pass(sizes.one_scale),
            _Pass(values.ordinary_values),
            *map(_Pass, choices),
            _Pass(sizes.smaller_shapes),
            _Pass(options.usual_opset),
            _Pass(redraw.leaner_calls, costly=True),
            *(_Pass(one, by_value, by_value) for one in (sizes.no_large_sizes, *choices)),
            _Pass(stand_ins.plainer_nodes, by_value, by_value),
            _Pass(stand_ins.typical_nodes if rewritten else stand_ins.plain_reader),
            _Pass(options.simpler_dtypes, by_value, by_value),
            _Pass(values.plainer_values),
            _Pass(options.simpler_dtypes),
            _Pass(fewer_nodes),
        ]

    def drop_nodes(self) -> None:
        """Run only the first passes, which are quick and take most of a large case away."""
        with suppress(Stopped):
            self._reduce(self._node_passes)

    def run(self) -> bool:
        """Reduce `best`. Return False if time ran out before the reduction finished."""
        try:
            self._reduce(self._passes)
            # Lossy rewrites go back on last. Otherwise the passes could mistake their error for the failure.
            self._reduce([_Pass(options.default_rewrites)])
        except Stopped:
            return False
        return True

    def _reduce(self, passes: Sequence[_Pass]) -> None:
        """Run the passes in order, and restart from the first whenever one changes the case."""
        with np.errstate(all="ignore"):
            while any(map(self._exhaust, passes)):
                pass

    def _exhaust(self, one: _Pass) -> bool:
        """Run a pass for as long as it changes the case, and say whether it did."""
        start = self.best
        if one.costly:
            self._runs[key := (one, _outline(start.case))] += 1
            # New values get a second chance on a lone node, where they are cheap.
            if self._runs[key] > 1 + (one.exposes and len(start.case.graph.nodes) == 1):
                return False
        while any(map(self._accept, self._candidates(one))):
            pass
        return self.best is not start

    def _candidates(self, one: _Pass) -> Iterator[Example]:
        reducer = one.reducer
        # Inlining a function or a nested graph renames its dangers, so they must not count as new.
        dangers = None if reducer in (nested.less_nesting, nested.plainer_functions) else self._dangers
        for _, editor in reducer(self.best):
            editor.prune()
            tried = (key := _fingerprint(editor)) in self._tried
            self._tried.add(key)
            candidate = admitted(editor, self.best, dangers) if one.exposes or not tried else None
            retyped = reducer is options.simpler_dtypes and self._by_value
            if candidate is None or (retyped and other_arithmetic(self.best, candidate)):
                continue
            versions = chain([] if tried else [candidate], self._exposed(candidate) if one.exposes else ())
            # A new attribute choice combined with large values may trigger a different flaw.
            risky = reducer is attributes.fewer_attributes and self._by_value
            if risky and not choices_of(editor) <= choices_of(Editor.of(self.best.case)):
                yield from (v for v in versions if LARGE_VALUES not in facts_of(v).incidental)
            else:
                yield from versions

    def _accept(self, candidate: Example) -> bool:
        if not self._still_fails(candidate):
            return False
        self.best, self._dangers = candidate, risks_of(candidate)
        return True

    def _exposed(self, candidate: Example) -> Iterator[Example]:
        """Yield the candidate with its short axes lengthened and with generic values.

        A flaw in an LSTM's forget gate shows with an initial cell state, or else from the second step on.
        Without this, one run would keep the operand and another the second step, and the cause would get two
        ids.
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


def _unrefuted(reducer: Reducer) -> Reducer:
    """Leave out the steps that have lost the failure before.

    A node that is needed nearly always stays so, and trying it again after every change would take most
    of the time for a large graph. The last pass tries them all, so the result is still minimal.
    """
    refuted: set[tuple[str, int]] = set()

    def steps(example: Example) -> Iterator[Step]:
        places: Counter[str] = Counter()
        for words, editor in reducer(example):
            places[words] += 1
            if (key := (words, places[words])) not in refuted:
                yield words, editor
                refuted.add(key)  # No further step is asked for once one has been accepted.

    return steps


def neighbours(
    example: Example, ports: Mapping[str, Port], wanted: Callable[[Editor], bool] = lambda editor: True
) -> Iterator[tuple[str, Example]]:
    """Yield every valid and `wanted` case that is one step simpler, the smallest changes first."""
    dangers = risks_of(example)
    reducers: tuple[Reducer, ...] = (
        values.ordinary_values,
        attributes.fewer_attributes,
        attributes.fewer_operands,
        options.plainer_options,
        sizes.smaller_shapes,
        values.plainer_values,
        partial(nodes.fewer_nodes, ports=ports, observe=lambda example, name: None),
        options.simpler_dtypes,
    )
    for reducer in reducers:
        for words, editor in reducer(example):
            editor.prune()
            if wanted(editor) and (candidate := admitted(editor, example, dangers)):
                yield words, candidate


def admitted(editor: Editor, before: Example, dangers: frozenset[str] | None) -> Example | None:
    """Seal the edited case. Return None if it is unusable, or has a danger that is not in `dangers`.

    `dangers` are those of the case `before`, or None to allow any.
    """
    editor.prune()
    if not editor.nodes or not editor.outputs:
        return None
    candidate = editor.seal_like(before)
    if candidate.expected.unknown and not before.expected.unknown:
        return None
    if candidate.expected.too_large and not before.expected.too_large:
        return None  # A Loop that has lost its trip count would run until the timeout.
    if before.expected.invalid and not candidate.expected.invalid:
        # The kernels stopped at the invalid node, so the earlier case's hazards are unknown.
        return candidate
    if candidate.expected.invalid and not before.expected.invalid:
        return None
    return candidate if dangers is None or risks_of(candidate) <= dangers else None


def _fingerprint(editor: Editor) -> int:
    """Hash a pruned editor, to skip the many repeated candidates. This is far cheaper than sealing."""
    leaves = frozenset(
        (k, _plain(x), k in editor.fed, editor.symbolic.get(k)) for k, x in editor.tensors.items()
    )
    earlier = [tuple((name, _plain(x)) for name, x in run.items()) for run in editor.earlier]
    every = [*editor.nodes, *(node for function in editor.functions for node in function.nodes)]
    defaults = [repr(function.attrs) for function in editor.functions]
    return hash(
        (*map(_plain, every), *defaults, leaves, *earlier, *editor.outputs, editor.opset, editor.options)
    )


def _outline(case: Case) -> int:
    """A hash of the nodes and of the leaves' types, without their values."""
    leaves = frozenset((name, x.dtype, x.shape) for name, x in case.tensors().items())
    return hash((*map(_plain, case.graph.nodes), leaves, case.graph.opset, case.options))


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
