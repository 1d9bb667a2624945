"""From a failing case to its causes: confirm, minimise, name, and look for what the first cause hid."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from onnxfuzz.case.model import Array, Case, Port
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import OutOfTime
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage import attribution
from onnxfuzz.triage.cause import Cause
from onnxfuzz.triage.characterise import described, named
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.facts import SCALES, dangers_of, facts_of
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.probe import Confirmed, Probe, after
from onnxfuzz.triage.recognise import Recogniser, Wanted
from onnxfuzz.triage.reduce import Minimiser, admitted
from onnxfuzz.triage.reducers.nodes import beginnings
from onnxfuzz.triage.reducers.stand_ins import typical_nodes
from onnxfuzz.triage.regions import starting_points
from onnxfuzz.triage.sameness import remainder
from onnxfuzz.triage.wording import family, manner

_ATTEMPTS = 3
_FLAKY_ATTEMPTS = 12
_MOST_CAUSES = 4


def investigate(
    engine: Engine,
    case: Case,
    *,
    given: Sequence[Array] | None = None,
    seconds: float = 30,
    others: Sequence[Engine] = (),
) -> list[Evidence]:
    """One piece of evidence per cause; none if the case does not fail in a fresh process."""
    probe = Probe(engine, case, given, after(seconds))
    return list(Investigation(probe, Recogniser(), others).of_model())


class Investigation:
    """Gives the causes of a failure one at a time. When told to stop, it gives the cause as far as it got.

    A cause that is `known` gets that finding's id, and `known` learns each of the others.
    """

    def __init__(self, probe: Probe, known: Recogniser, others: Sequence[Engine] = ()) -> None:
        self.probe, self.known, self.others = probe, known, others
        self._seen: set[str] = set()

    def settles(self, failure: Experiment) -> Cause | None:
        """The known cause that wholly explains a failure, which then is neither minimised nor given."""
        return None

    def published_trade(self, failure: Experiment) -> Evidence | None:
        """The catalogue's entry for the trade that explains a failure, which then is not minimised."""
        return None

    def wanted(self, failure: Experiment) -> Wanted:
        """Which of the known findings a failure may be."""
        return lambda finding: True

    def wants_report(self, finding: Finding) -> bool:
        return True

    def is_news(self, finding_ids: set[str]) -> bool:
        """Whether these findings are reason enough to look no further into a large model."""
        return True

    def of_model(self) -> Iterator[Evidence]:
        """Of the probe's case, which may be of any size."""
        for example in starting_points(self.probe):
            first = self.probe.first_verdict if example.case is self.probe.original else None
            yield from self.of(example, first if first and first.kind == "hang" else None)
            if self.is_news(self._seen):
                return

    def of(self, start: Example, hang: Verdict | None = None) -> Iterator[Evidence]:
        """A `hang` has been waited for twice already, and is not confirmed again."""
        self.probe.start_at(start)
        example: Example | None = start
        for number in range(_MOST_CAUSES):
            if example is None:
                return
            with np.errstate(all="ignore"):
                found = self._first_cause(example, Confirmed(hang, 1, 1) if hang and not number else None)
            if isinstance(found, Evidence):
                finding = found.finding
                if number and not finding.minimal:
                    return
                if not set(found.case.options.disabled) <= set(start.case.options.disabled):
                    return  # It fails only because the optimiser of an earlier cause was taken away.
                if finding.id not in self._seen:
                    self._seen.add(finding.id)
                    self.known.learn(finding, found.case)
                    yield found
                found = None if finding.flaky else finding.cause
            example = self._rest(example, found) if found else None

    def _rest(self, example: Example, cause: Cause) -> Example | None:
        """A case like `example` that lacks the cause's trigger, and fails all the same."""
        if self.probe.hanging or self.probe.stop():
            return None
        with np.errstate(all="ignore"):
            rest = remainder(Experiment(self.probe, example), cause)
            return None if rest is None or self.settles(rest) else rest.example

    def _first_cause(self, example: Example, confirmed: Confirmed | None = None) -> Evidence | Cause | None:
        """A bare cause is one that `settles` gave."""
        probe = self.probe
        confirmed = confirmed or _confirm(probe, example)
        if confirmed is None:
            # State that leaks from one run into the next shows only on a second run.
            case = example.case._replace(options=example.case.options._replace(runs=3))
            example = Example(case, example.expected)
            confirmed = _confirm(probe, example)
        if confirmed is None:
            return None
        try:
            trade = self.published_trade(Experiment(probe, example, confirmed.verdict))
            return trade or self._minimised(example, confirmed)
        except OutOfTime:
            return self._evidence(example, confirmed, minimal=False)

    def _minimised(self, example: Example, confirmed: Confirmed) -> Evidence | Cause:
        probe, region = self.probe, confirmed.verdict.region
        part_of = region and len(region.graph.nodes) < len(example.case.graph.nodes)
        if region and part_of and (found := self._first_cause(Example(region, evaluate(region)))):
            return found
        probe.hold_to(example, confirmed.verdict)
        for fresh in (False, True):
            # The second round is for a failure that leaned on what earlier cases left in the process.
            shrinking = _Shrinking(probe, example, confirmed, fresh)
            if (part := shrinking.fewer_nodes()) and (cause := self.settles(Experiment(probe, part))):
                return cause
            best, like, minimal = shrinking.finish()
            root = _earlier_failure(probe, best, like) if minimal else None
            if root is not None and (found := self._first_cause(root)):
                return found
            smallest = _tidied(probe, best, like)
            again = confirmed if probe.hanging and probe.stop() else _confirm(probe, smallest, like)
            if again is not None:
                example, confirmed = smallest, again
                break
        else:
            minimal = False
        return self._evidence(example, confirmed, minimal)

    def _evidence(self, example: Example, confirmed: Confirmed, minimal: bool) -> Evidence:
        evidence = named(self.probe, example, confirmed, minimal)
        failure = Experiment(self.probe, example, confirmed.verdict)
        if example.case.graph is self.probe.original.graph:
            evidence = replace(evidence, given=self.probe.given)
        try:
            finding = self.known.identify(failure, evidence.finding, self.wanted(failure))
        except OutOfTime:  # It has no cause yet, so a later look must be able to replace it.
            return replace(evidence, finding=replace(evidence.finding, minimal=False))
        evidence = replace(evidence, finding=finding)
        if finding.id not in self._seen and self.wants_report(finding):
            with suppress(OutOfTime):
                return described(self.probe, example, confirmed, evidence, self.others)
        return evidence


class _Shrinking:
    """The minimiser, held to the manner of a failure and to the optimisers that it needs."""

    def __init__(self, probe: Probe, example: Example, confirmed: Confirmed, fresh: bool) -> None:
        self.probe, self.example, self.fresh = probe, example, fresh
        self.like, reproduced, attempts = confirmed
        self.tries = 1 if reproduced == attempts else min(2 * attempts // reproduced + 1, 8)
        self.optimised = confirmed.steady and attribution.needs_optimiser(probe, example, self.like)
        self.at_fault = attribution.optimisers_at_fault(probe, example, self.like) if self.optimised else []
        self.disabled = (*example.case.options.disabled, *self.at_fault)
        self.minimiser = self._minimiser(example, self.like)

    def fewer_nodes(self) -> Example | None:
        """The first stage, which is quick. None if no node could go."""
        self.minimiser.drop_nodes()
        return None if self.minimiser.best is self.example else self.minimiser.best

    def finish(self) -> tuple[Example, Verdict, bool]:
        """The smallest case, how it fails, and whether minimisation came to its end."""
        minimal, best, probe = self.minimiser.run(), self.minimiser.best, self.probe
        # Each kernel has its own words for scales that the optimiser should not have handed it. It is the
        # same cause if the optimiser does that to a stand-in too, and only with such scales.
        refused = minimal and self.at_fault and self.like.kind == "error"
        scales = facts_of(best).incidental.intersection(SCALES) if refused else None
        for _, editor in typical_nodes(best) if scales else ():
            other = admitted(editor, best, dangers_of(best))
            if other is None or (verdict := probe.verdict(other)).kind != "error":
                continue
            if not probe.verdict(other, disabled=self.disabled).is_finding:
                plainer = self._minimiser(other, verdict)
                if plainer.run() and facts_of(plainer.best).incidental.intersection(SCALES) == scales:
                    return plainer.best, verdict, True
        return best, self.like, minimal

    def _minimiser(self, start: Example, like: Verdict) -> Minimiser:
        return Minimiser(
            start,
            partial(self._still_fails, like),
            by_value=family(like.symptom) == "wrong value",
            # None is at fault as long as two optimisers would each do the harm.
            rewritten=self.optimised and bool(self.probe.engine.optimisers),
            ports=self.probe.ports,
            observe=self.probe.observe,
        )

    def _still_fails(self, like: Verdict, candidate: Example) -> bool:
        probe = self.probe
        if not probe.fails_like(candidate, like, tries=self.tries, fresh=self.fresh):
            return False
        if not self.at_fault or manner(probe.verdict(candidate, disabled=self.disabled)) != manner(like):
            return True
        # An optimiser that merely led to a faulty kernel, as constant folding does, is not the cause.
        return like.kind != "mismatch" and not attribution.needs_optimiser(probe, candidate, like)


def _earlier_failure(probe: Probe, minimal: Example, like: Verdict) -> Example | None:
    """A first part of the minimal case that fails in another manner.

    A wrong shape makes the next node raise an error, and a wrong index makes it crash. As the case is
    minimal, that node passes on right operands, so the earlier failure is the cause.
    """
    for editor in beginnings(minimal):
        part = editor.seal()
        if not part.expected.invalid and (verdict := probe.verdict(part)).is_finding:
            return None if manner(verdict) == manner(like) else part
    return None


def _confirm(probe: Probe, example: Example, like: Verdict | None = None) -> Confirmed | None:
    failures: list[Verdict] = []
    attempts = 0
    while attempts < (_ATTEMPTS if len(failures) == attempts else _FLAKY_ATTEMPTS):
        verdict = probe.verdict(example, fresh=True)
        attempts += 1
        if verdict.is_finding and manner(verdict) == manner(like := like or verdict):
            failures.append(verdict)
        if verdict.kind == "hang" or (probe.stop() and (failures or attempts >= _ATTEMPTS)):
            break
    return Confirmed(failures[0], len(failures), attempts) if failures else None


def _tidied(probe: Probe, example: Example, like: Verdict) -> Example:
    """With no optimiser left disabled, and a lone node's operands named as the specification names them."""
    case = example.case._replace(options=example.case.options._replace(disabled=()))
    node = case.graph.nodes[0]
    sig = signature(OPS[node.key], case.graph.opset) if node.key in OPS else None
    if len(case.graph.nodes) == 1 and sig is not None and sig.outputs and not sig.variadic:
        formal = [*zip(node.inputs, sig.inputs, strict=False), *zip(node.outputs, sig.outputs, strict=False)]
        names = {"": ""} | {name: operand.name for name, operand in formal if name}
        if len(set(names.values())) == len(names) and names.keys() >= {*node.inputs, *node.outputs}:
            editor = Editor.of(case)
            editor.nodes = [
                node._replace(
                    inputs=tuple(map(names.__getitem__, node.inputs)),
                    outputs=tuple(map(names.__getitem__, node.outputs)),
                )
            ]
            editor.tensors = {names[name]: editor.tensors[name] for name in node.inputs if name}
            editor.fed = {names[name] for name in editor.fed if name in names}
            editor.symbolic = {names[name]: axes for name, axes in editor.symbolic.items() if name in names}
            editor.declared = {names[n]: Port(names[n], *editor.declared[n][1:]) for n in editor.outputs}
            editor.outputs = list(editor.declared)
            case = editor.seal().case
    tidy = Example(case, evaluate(case))
    return tidy if like.kind == "hang" or manner(probe.verdict(tidy)) == manner(like) else example
