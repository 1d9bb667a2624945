"""The minimiser. It takes a predicate, and knows nothing of engines."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from random import Random

import numpy as np

from onnxfuzz.case.codec import encode
from onnxfuzz.case.model import Array, Port
from onnxfuzz.generate.draft import Draft, Trial, steering
from onnxfuzz.generate.resize import labelled, refit, sizes_of
from onnxfuzz.generate.values import Values
from onnxfuzz.kernels.dtypes import FORMATS, NAMES
from onnxfuzz.triage.facts import LARGE_VALUES, choices_of, dangers_of, facts_of, other_arithmetic
from onnxfuzz.triage.reducers.attributes import fewer_attributes, fewer_operands
from onnxfuzz.triage.reducers.nodes import fewer_nodes, plainer_nodes, unshared_leaves
from onnxfuzz.triage.reducers.options import plainer_options, simpler_dtypes, usual_opset
from onnxfuzz.triage.reducers.redraw import leaner_calls
from onnxfuzz.triage.reducers.sizes import no_large_sizes, smaller_shapes
from onnxfuzz.triage.reducers.step import Reducer
from onnxfuzz.triage.reducers.values import ordinary_values, plainer_values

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
        trial: Trial,
        still_fails: Callable[[Trial], bool],
        *,
        by_value: bool = False,
        ports: Mapping[str, Port] | None = None,
        observe: Callable[[Trial, str], Array | None] = lambda trial, name: None,
    ) -> None:
        """`by_value` says that the failure is a wrong value, which plainer operands may merely hide."""
        self.best = trial
        self._still_fails = still_fails
        self._by_value = by_value
        self._fewer_nodes: Reducer = partial(fewer_nodes, ports=ports or {}, observe=observe)
        self._dangers = dangers_of(trial)
        self._tried = {hash(encode(trial.case))}

    def run(self) -> bool:
        """Reduce `best`, and say whether that came to its end."""
        structure = (self._fewer_nodes, plainer_options, unshared_leaves)
        choices = (fewer_attributes, fewer_operands)
        try:
            with np.errstate(all="ignore"):
                self._reduce((*structure, ordinary_values, *choices, smaller_shapes, usual_opset))
                while self._step(leaner_calls, expose=False):
                    self._reduce((*structure, ordinary_values, *choices, smaller_shapes))
                for _ in range(2):
                    self._reduce((no_large_sizes, *choices, plainer_nodes, simpler_dtypes), self._by_value)
                    self._reduce((*structure, ordinary_values, *choices, smaller_shapes))
                self._reduce(
                    (plainer_values, smaller_shapes, *structure, *choices, simpler_dtypes, usual_opset)
                )
        except Stopped:
            return False
        return True

    def neighbours(self) -> Iterator[tuple[str, Trial]]:
        """Every valid case that is one step simpler than `best`, the smallest changes first."""
        reducers = (ordinary_values, fewer_attributes, fewer_operands, plainer_options, smaller_shapes)
        for reducer in (*reducers, plainer_values, self._fewer_nodes, simpler_dtypes):
            for words, draft in reducer(self.best):
                if candidate := self._admitted(draft):
                    yield words, candidate

    def _reduce(self, reducers: Sequence[Reducer], expose: bool = False) -> None:
        progress = True
        while progress:
            progress = False
            for reducer in reducers:
                while self._step(reducer, expose):
                    progress = True

    def _step(self, reducer: Reducer, expose: bool) -> bool:
        for _, draft in reducer(self.best):
            candidate = self._admitted(draft)
            retyped = reducer is simpler_dtypes and self._by_value
            if candidate is None or (retyped and other_arithmetic(self.best, candidate)):
                continue
            versions: Iterator[Trial] = chain([candidate], self._exposed(candidate) if expose else ())
            if reducer is fewer_attributes and self._by_value and not choices_of(draft) <= self._choices():
                # Large values, given to a choice that the case did not have, may wake a flaw of that choice.
                versions = (v for v in versions if LARGE_VALUES not in facts_of(v).incidental)
            if any(map(self._accept, versions)):
                return True
        return False

    def _choices(self) -> frozenset[str]:
        return choices_of(Draft.of(self.best.case))

    def _admitted(self, draft: Draft) -> Trial | None:
        draft.prune()
        if not draft.nodes or not draft.outputs:
            return None
        candidate = draft.seal()
        if candidate.expected.unknown and not self.best.expected.unknown:
            return None
        if self.best.expected.invalid and not candidate.expected.invalid:
            return candidate  # The kernels never got as far as the hazards of the invalid one.
        return candidate if dangers_of(candidate) <= self._dangers else None

    def _accept(self, candidate: Trial) -> bool:
        key = hash(encode(candidate.case))
        if key in self._tried:
            return False
        self._tried.add(key)
        if not self._still_fails(candidate):
            return False
        self.best, self._dangers = candidate, dangers_of(candidate)
        return True

    def _exposed(self, candidate: Trial) -> Iterator[Trial]:
        """The candidate with room and with generic values.

        A forget gate's flaw shows with an initial cell state, or else from the second step on. Without this,
        the same cause would keep the operand in one run and the second step in another, and get two names.
        """
        large = LARGE_VALUES in facts_of(self.best).incidental
        styles = ["unit", "small", "whole", *(["large", "huge", "huge", "wide"] if large else ["unit"])]
        for number, style in enumerate(styles):
            draft = Draft.of(candidate.case)
            for index, node in enumerate(draft.nodes):
                if axes := labelled(draft, node):
                    small = [
                        label for label, size in sizes_of(draft, node, axes).items() if 0 < size < _ROOMY
                    ]
                    refit(draft, index, node.attrs, dict.fromkeys(small, _ROOMY))
            steers = steering(draft.nodes)
            for name, old in draft.tensors.items():
                # Constants of a larger graph are often what an optimiser matches on.
                kept = name in steers or (name not in draft.fed and len(draft.nodes) > 1)
                if not kept and old.dtype in NAMES and (style != "wide" or old.dtype not in FORMATS):
                    draft.tensors[name] = _GENERIC[number].draw(old.shape, old.dtype, style)
            if other := self._admitted(draft):
                yield other


_GENERIC = [Values(Random(seed)) for seed in range(7)]
