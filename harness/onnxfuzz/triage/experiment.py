"""A failing case, and what happens to it under one change at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import Protocol

import numpy as np

from onnxfuzz.case import codec
from onnxfuzz.case.model import Case, Node, Port
from onnxfuzz.case.processors import emulated
from onnxfuzz.case.uses import WEIGHTS_AS_INPUTS, WEIGHTS_EXTERNAL, WEIGHTS_OVERRIDDEN
from onnxfuzz.engines.outcome import Died
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.generate.enclosing import nested_graphs, opened, put_back
from onnxfuzz.ops.nesting import without_calls
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.cause import Condition
from onnxfuzz.triage.conditions import Fact, Facts
from onnxfuzz.triage.conditions.edits import alone, excised
from onnxfuzz.triage.reducers.stand_ins import PLAIN
from onnxfuzz.triage.wording import manner

_MOST_PLACES = 6
_MOST_EDITS = 3


class Bench(Protocol):
    """The part of `Probe` that an experiment needs in order to run cases."""

    tries: int
    """How many runs a case gets in which to fail. It is more than 1 if the failure is flaky."""

    @property
    def optimisers(self) -> Sequence[str]: ...

    def verdict(self, example: Example) -> Verdict: ...


class Experiment:
    """A case with its verdict. Each change gives another experiment, or None if it cannot be made."""

    def __init__(self, bench: Bench, example: Example, verdict: Verdict | None = None) -> None:
        self.bench = bench
        self.example = example
        self.facts = Facts(example)
        self.verdict = verdict or bench.verdict(example)
        self._done: dict[object, Experiment | None] = {}

    @property
    def fails(self) -> bool:
        return self.verdict.is_finding

    @cached_property
    def manner(self) -> tuple[str, str, str]:
        return manner(self.verdict)

    @cached_property
    def on_x86(self) -> Experiment | None:
        """The same case on this machine's own kernels, if it was emulated and they support it."""
        case, expected = self.example
        if not emulated(case.options.cpu):
            return None
        other = Experiment(
            self.bench, Example(case._replace(options=case.options._replace(cpu="")), expected)
        )
        return None if other.verdict.kind == "unsupported" else other

    @property
    def needs_arm(self) -> bool:
        """Whether it was emulated, and does not fail in this way on the machine's own kernels."""
        if (other := self.on_x86) is None:
            return emulated(self.example.case.options.cpu)
        # The same flaw may raise a different signal on x86, and qemu reports no source location.
        both_die = all(isinstance(one.verdict.outcome, Died) for one in (self, other))
        return not (both_die or other.manner[:2] == self.manner[:2])

    def natively(self) -> Experiment:
        """The x86 experiment if x86 has the failure too, so that it is one finding and needs no emulator."""
        return self.on_x86 if self.on_x86 and not self.needs_arm else self

    def restated(self) -> Experiment:
        """The case with a use of the session in place of the way in which a user's file stores its weights.

        Every edit writes the model anew. That would end a failure which needs external data, or weights that
        are also inputs, and so nothing could be learnt from it.
        """
        case, expected = self.example
        if case.graph.origin is None or self.verdict.kind == "hang" or self.verdict.trade:
            return self
        plain = case._replace(graph=replace(case.graph, serialised=None))
        for uses in ((), (WEIGHTS_EXTERNAL,), (WEIGHTS_AS_INPUTS,), (WEIGHTS_OVERRIDDEN,)):
            options = case.options._replace(settings=(*case.options.settings, *uses))
            other = self._first(
                ("restated", *uses), iter([Example(plain._replace(options=options), expected)])
            )
            if other and other.manner == self.manner:
                return other if uses else self
        return self

    def without_passes(self, passes: Sequence[str]) -> Experiment | None:
        case, expected = self.example
        options = case.options._replace(disabled=(*case.options.disabled, *passes))
        return self._first(("passes", *passes), iter([Example(case._replace(options=options), expected)]))

    def alone(self, index: int) -> Experiment | None:
        """Run only this node, with the operand values that it has in this case."""
        if len(self.facts.nodes) == 1:
            return self
        return self._first(("alone", index), self._valid(lambda: alone(self.facts, index)))

    def in_company(self, index: int) -> Experiment | None:
        """Run this node beside a Neg, for when the lone node counts as unsupported.

        A provider may leave all the work to the CPU, and a lone node's missing kernel is no failure.
        """
        for example in self._valid(lambda: alone(self.facts, index)):
            return self._first(("in company", index), self._valid(partial(_with_a_neg, example.case)))
        return None

    def excised(self, indices: list[int]) -> Experiment | None:
        """Run the case without these nodes, feeding their correct results in their place."""
        return self._first(("excised", *indices), self._valid(lambda: excised(self.facts, indices)))

    def with_initialiser(self) -> Experiment:
        """Replace a lone Constant node by an initializer and a plain reader, if that fails in the same way.

        A Constant node has no operand that a cure could edit.
        """
        node, *others = self.facts.nodes
        if others or node.inputs or not isinstance(value := node.attrs.get("value"), np.ndarray):
            return self
        editor = Editor.of(self.example.case)
        name = editor.name("x")
        editor.tensors[name], editor.nodes = value, [Node(PLAIN[1], (name,), node.outputs, {})]
        other = self._first("initialiser", self._valid(lambda: editor))
        return other if other and other.manner == self.manner else self

    def inlined(self) -> Experiment:
        """Replace each call of a function by its body, if that fails in the same way."""
        case = self.example.case
        if not any(map(case.graph.function, self.facts.nodes)) or self.example.expected.invalid:
            return self
        flat = self._valid(lambda: Editor.of(case._replace(graph=without_calls(case.graph))))
        other = self._first("inlined", flat)
        return other if other and other.manner == self.manner else self

    def insides(self) -> Iterator[Experiment]:
        """Run each nested graph on its own, as in its first pass, and yield those that fail."""
        for index, name in nested_graphs(self.facts.nodes):
            inner = self._valid(partial(opened, self.facts.editor, index, name))
            if (other := self._first(("inside", index, name), inner)) and other.fails:
                yield other

    def changed(
        self, editor: Editor, wanted: Callable[[Facts], object] = lambda facts: True
    ) -> Experiment | None:
        return self._first(
            object(), (example for example in self._valid(lambda: editor) if wanted(Facts(example)))
        )

    def without(self, find: Callable[[Facts], list[Fact]]) -> Experiment | None:
        """Run the case without the facts that `find` returns, at every node where an edit removes them."""
        found = find(self.facts)
        return self._first(("without", *found), self._cured(find)) if found else None

    def also_without(self, find: Callable[[Facts], list[Fact]]) -> Iterator[Experiment]:
        """Like `without`, but run the case after each of the next few edits that remove the same facts."""
        found = find(self.facts)
        for number, example in enumerate(islice(self._cured(find), 1, _MOST_EDITS)):
            if other := self._first(("also without", number, *found), iter([example])):
                yield other

    def without_inside(self, find: Callable[[Facts], list[Fact]]) -> Experiment | None:
        """Like `without`, but remove the facts inside each nested graph that runs."""
        editor, cured = Editor.of(self.example.case), False
        for index, name in nested_graphs(self.facts.nodes):
            if inner := opened(editor, index, name):
                before = list(inner.outputs)
                if after := next(_steps(Facts(inner.seal()), find), None):
                    cured |= put_back(editor, index, name, before, after.copy())
        # An edit of a tensor from the outer scope is lost when the graph is put back, so check for a change.
        return self.changed(editor) if cured and _bytes(editor) != _bytes(self.facts.editor) else None

    def _cured(self, find: Callable[[Facts], list[Fact]]) -> Iterator[Example]:
        """Yield one case for each valid edit of a first fact. Every other fact gets its first valid edit."""
        for facts in _steps(self.facts, find):
            for _ in range(_MOST_PLACES):
                if (further := next(_steps(facts, find), None)) is None:
                    break
                facts = further
            yield facts.example

    def _valid(self, make: Callable[[], Editor | None]) -> Iterator[Example]:
        if (editor := make()) and (example := _sealed(editor, self.example)):
            yield example

    def _first(self, key: object, examples: Iterator[Example]) -> Experiment | None:
        """Run the examples until the engine supports one, and cache that experiment under `key`."""
        if key not in self._done:
            tried = (Experiment(self.bench, example, self._verdict(example)) for example in examples)
            self._done[key] = next((one for one in tried if one.verdict.kind != "unsupported"), None)
        return self._done[key]

    def _verdict(self, edited: Example) -> Verdict:
        """Judge an edited case. If only a trade of accuracy is left, the examined failure counts as gone."""
        verdict = self.bench.verdict(edited)
        return Verdict("ok") if verdict.trade else verdict


def exactly(condition: Condition) -> Callable[[Facts], list[Fact]]:
    return lambda facts: [fact for fact in facts.of(condition.kind) if fact.condition == condition]


def _with_a_neg(case: Case) -> Editor:
    x, graph = np.ones(1, np.float32), case.graph
    own, negated = (Port(name, x.dtype, x.shape) for name in ("onnxfuzz own", "onnxfuzz negated"))
    graph = replace(
        graph,
        nodes=(*graph.nodes, Node("Neg", (own.name,), (negated.name,), {})),
        inputs=(*graph.inputs, own),
        outputs=(*graph.outputs, negated),
        serialised=None,
    )
    return Editor.of(Case(graph, (*case.feeds, x), case.options))


def _bytes(editor: Editor) -> bytes:
    return codec.model_bytes(editor.seal().case.graph)


def _steps(facts: Facts, find: Callable[[Facts], list[Fact]]) -> Iterator[Facts]:
    found = find(facts)
    for fact in found[:_MOST_PLACES]:
        for editor in facts.edits(fact):
            example = _sealed(editor, facts.example)
            if example is not None and len(find(after := Facts(example))) < len(found):
                yield after


def _sealed(editor: Editor, before: Example) -> Example | None:
    """Seal an edited case. Return None if the edit made it invalid, undefined or unknown to our kernels."""
    editor.prune()
    if not editor.nodes or not editor.outputs:
        return None
    example = editor.seal_like(before)
    old, new = before.expected, example.expected
    if (new.invalid and not old.invalid) or (new.unknown and not old.unknown):
        return None
    if new.too_large and not old.too_large:
        return None  # A Loop that has lost its trip count would run until the timeout.
    hazards = {name for _, name in new.hazards} - {name for _, name in old.hazards}
    return None if hazards and not old.invalid else example
