"""A failing case, and what happens to it under one change at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from onnxfuzz.case import codec
from onnxfuzz.case.model import Case, Node, Port
from onnxfuzz.case.processors import emulated
from onnxfuzz.engines.ort_providers import ALL_ON_THE_CPU
from onnxfuzz.engines.outcome import Died
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.generate.enclosing import nested_graphs, opened, put_back
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.cause import Condition
from onnxfuzz.triage.conditions import Fact, Facts
from onnxfuzz.triage.conditions.edits import alone, excised
from onnxfuzz.triage.reducers.stand_ins import PLAIN
from onnxfuzz.triage.wording import manner

_MOST_PLACES = 6


class Bench(Protocol):
    """An engine, as far as an experiment needs it."""

    tries: int
    """More than 1 if the failure is flaky: a verdict is then that of the first of so many runs to fail."""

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
        # One flaw may kill the process by another signal there, and qemu names no place in the source.
        both_die = all(isinstance(one.verdict.outcome, Died) for one in (self, other))
        return not (both_die or other.manner[:2] == self.manner[:2])

    def natively(self) -> Experiment:
        """A failure that x86 has too is examined there. It is then one finding, and needs no emulator."""
        return self.on_x86 if self.on_x86 and not self.needs_arm else self

    def without_passes(self, passes: Sequence[str]) -> Experiment | None:
        case, expected = self.example
        options = case.options._replace(disabled=(*case.options.disabled, *passes))
        return self._first(("passes", *passes), iter([Example(case._replace(options=options), expected)]))

    def alone(self, index: int) -> Experiment | None:
        """Only this node, on the operands that it has here."""
        if len(self.facts.nodes) == 1:
            return self
        return self._first(("alone", index), self._valid(lambda: alone(self.facts, index)))

    def in_company(self, index: int) -> Experiment | None:
        """Where `alone` would leave a provider with no node: this one, beside a Neg that it does run."""
        for example in self._valid(lambda: alone(self.facts, index)):
            if self.bench.verdict(example).detail.endswith(ALL_ON_THE_CPU):
                return self._first(("in company", index), self._valid(partial(_with_a_neg, example.case)))
        return None

    def excised(self, indices: list[int]) -> Experiment | None:
        """All but these nodes, whose right results are fed."""
        return self._first(("excised", *indices), self._valid(lambda: excised(self.facts, indices)))

    def with_initialiser(self) -> Experiment:
        """A lone Constant node has no operand to edit. An initializer with a plain reader may fail too."""
        node, *others = self.facts.nodes
        if others or node.inputs or not isinstance(value := node.attrs.get("value"), np.ndarray):
            return self
        editor = Editor.of(self.example.case)
        name = editor.name("x")
        editor.tensors[name], editor.nodes = value, [Node(PLAIN[1], (name,), node.outputs, {})]
        other = self._first("initialiser", self._valid(lambda: editor))
        return other if other and other.manner == self.manner else self

    def changed(
        self, editor: Editor, wanted: Callable[[Facts], object] = lambda facts: True
    ) -> Experiment | None:
        return self._first(
            object(), (example for example in self._valid(lambda: editor) if wanted(Facts(example)))
        )

    def without(self, find: Callable[[Facts], list[Fact]]) -> Experiment | None:
        """With the facts that `find` gives taken away, from as many nodes as have an edit for it."""
        found = find(self.facts)
        return self._first(("without", *found), self._cured(find)) if found else None

    def without_inside(self, find: Callable[[Facts], list[Fact]]) -> Experiment | None:
        """`without`, in each nested graph that runs."""
        editor, cured = Editor.of(self.example.case), False
        for index, name in nested_graphs(self.facts.nodes):
            if inner := opened(editor, index, name):
                before = list(inner.outputs)
                if after := next(_steps(Facts(inner.seal()), find), None):
                    cured |= put_back(editor, index, name, before, after.copy())
        # A cure of a graph's operand from outside is lost when the graph is put back.
        return self.changed(editor) if cured and _bytes(editor) != _bytes(self.facts.editor) else None

    def _cured(self, find: Callable[[Facts], list[Fact]]) -> Iterator[Example]:
        """Each valid edit of the first fact that has one, followed by the first valid edit of each other."""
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
        """An edit that the engine does not support says nothing, so the next is tried."""
        if key not in self._done:
            tried = (Experiment(self.bench, example, self._verdict(example)) for example in examples)
            self._done[key] = next((one for one in tried if one.verdict.kind != "unsupported"), None)
        return self._done[key]

    def _verdict(self, edited: Example) -> Verdict:
        """An edit that leaves only the loss of a trade has ended the failure that is being examined."""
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
    """Unless the edit has made the case invalid, undefined or beyond our kernels."""
    editor.prune()
    if not editor.nodes or not editor.outputs:
        return None
    example = editor.seal_like(before)
    old, new = before.expected, example.expected
    if (new.invalid and not old.invalid) or (new.unknown and not old.unknown):
        return None
    hazards = {name for _, name in new.hazards} - {name for _, name in old.hazards}
    return None if hazards and not old.invalid else example
