"""The causes that are known so far, and which of them a failure comes down to."""

import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from onnxfuzz.case.model import Case
from onnxfuzz.generate.editor import Example
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.triage.cause import Cause, Kind
from onnxfuzz.triage.conditions import Facts
from onnxfuzz.triage.derive import cause_of
from onnxfuzz.triage.experiment import Bench, Experiment
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.matching import Match
from onnxfuzz.triage.sameness import agree, belongs, encloses, may_belong
from onnxfuzz.triage.wording import family

_MOST_CAUSES = 4
_FATAL_HITS, _FREQUENT_HITS = 3, 20
_DANGERS = (Kind.INVALID, Kind.HAZARD, Kind.EMPTY_CONSTANT, Kind.EMPTY)

Wanted = Callable[[Finding], bool]


class Known(NamedTuple):
    finding: Finding
    cause: Cause


class Recognised(NamedTuple):
    causes: list[Known]
    rest: Experiment | None
    """What still fails without their triggers, and belongs to no known cause."""


class Recogniser:
    def __init__(self) -> None:
        self.findings: dict[str, Finding] = {}
        self._cases: dict[str, Case] = {}
        self._known: list[Known] = []
        self._by_op: dict[str, set[int]] = {}
        self._hits: Counter[int] = Counter()
        self._fatal: list[Match] = []
        self._frequent: list[Match] = []

    def learn(self, finding: Finding, case: Case | None = None) -> None:
        old = self.findings.get(finding.id)
        self.findings[finding.id] = finding if old is None else old.joined(finding.aliases, finding.causes)
        self._known += [
            Known(finding, cause) for cause in finding.causes if not old or cause not in old.causes
        ]
        self._by_op.clear()
        if case is not None and old is None:
            self._cases[finding.id] = case

    def case_of(self, finding: Finding) -> Case | None:
        return self._cases.get(finding.id)

    def recognise(self, failure: Experiment, wanted: Wanted = lambda finding: True) -> Recognised:
        """Only the `wanted` findings are tried."""
        return self._recognise(failure, wanted, _MOST_CAUSES)

    def identify(self, failure: Experiment, new: Finding, wanted: Wanted = lambda finding: True) -> Finding:
        """`new`, whose case is `failure`, with its cause and the id of the finding that it is, or else with
        an id that no other has. Its own cause comes first."""
        namesakes = [one for one in self.findings.values() if new.id in one.ids]
        for among in (lambda one: new.id in one.ids and wanted(one), wanted):
            if found := self.recognise(failure, among).causes:
                return _as(found[0].finding, new, found[0].cause)
        cause = cause_of(failure, new.passes) if new.minimal or failure.verdict.trade else None
        for one in filter(wanted, namesakes):
            if one.trade != failure.verdict.trade:
                continue
            if cause is None or not self._stands_apart(failure, one, new, cause):
                return _as(one, new, cause)
        if cause is not None and not new.flaky and not cause.trade:
            for finding, own in self._known:
                if agree(own, cause) and wanted(one := self.findings[finding.id]):
                    return _as(one, new, cause)
            for finding, own in self._known:
                if encloses(failure, cause, own) and wanted(one := self.findings[finding.id]):
                    return _as(one, new, None)  # Its own cause speaks only of what encloses the flaw.
            for one in filter(wanted, self._within(cause)):
                if (replayed := self._replayed(failure.bench, one)) and belongs(replayed, cause).belongs:
                    return _as(one, new, cause)
        name = hashlib.sha256(repr((new.id, cause)).encode()).hexdigest()[:12] if namesakes else new.id
        return replace(new, id=name, causes=(cause,) if cause else ())

    def _stands_apart(self, failure: Experiment, old: Finding, new: Finding, cause: Cause) -> bool:
        """Whether experiments tell two findings of one id apart. Those on a stray access prove little."""
        if any(one.flaky or one.memory_error or not one.minimal for one in (old, new)) or cause in old.causes:
            return False
        if not old.causes or self.case_of(old) is None:
            return False
        replayed = self._replayed(failure.bench, old)
        return replayed is None or not belongs(replayed, cause).belongs

    def _within(self, cause: Cause) -> list[Finding]:
        """The findings that a cause may be a wider account of."""
        match = Match(cause, cause.trigger)
        near = (
            finding
            for finding, own in self._known
            if set(own.site.passes) >= set(cause.site.passes) and any(map(match.involves, own.site.ops))
        )
        return list({finding.id: self.findings[finding.id] for finding in near}.values())

    def _replayed(self, bench: Bench, finding: Finding) -> Experiment | None:
        """The finding's own case, if it fails here and its cure still ends that. If the cure does not, a new
        flaw has come on top, and the case says nothing about the old one."""
        if (case := self.case_of(finding)) is None:
            return None
        replayed = Experiment(bench, Example(case, evaluate(case)))
        own = replayed.fails and any(belongs(replayed, cause).belongs for cause in finding.causes)
        return replayed if own else None

    def surely_fatal(self, example: Example) -> bool:
        """Whether the case has all that a crash or hang needs which has been met several times."""
        return self._any_holds(self._fatal, example)

    def familiar(self, example: Example) -> bool:
        """Whether the case has all that a wrong value needs which has been met very often."""
        return self._any_holds(self._frequent, example)

    def _recognise(self, failure: Experiment, wanted: Wanted, depth: int) -> Recognised:
        masked = []
        for index in self._candidates(failure, wanted) if depth else ():
            finding, cause = self._known[index]
            answer = belongs(failure, cause)
            if answer.belongs:
                self._count(index, failure)
                more = (
                    self._recognise(answer.rest, wanted, depth - 1) if answer.rest else Recognised([], None)
                )
                return Recognised([Known(self.findings[finding.id], cause), *more.causes], more.rest)
            masked += [answer.rest] if answer.rest else []
        # Where two known flaws give one symptom, neither cure ends it alone.
        for rest in masked[:2] if len(masked) > 1 else ():
            if (more := self._recognise(rest, wanted, depth - 1)).rest is None:
                return more
        return Recognised([], failure)

    def _candidates(self, failure: Experiment, wanted: Wanted) -> list[int]:
        """Those that fail in the same manner first, and among them the most particular."""
        near = set().union(*map(self._involving, failure.with_initialiser().facts.ops))
        near.update(
            i for i, (_, cause) in enumerate(self._known) if cause.site.message == failure.manner[1] != ""
        )

        def order(index: int) -> tuple[bool, bool, int, int]:
            cause = self._known[index].cause
            other = failure.manner != (family(cause.symptom), cause.site.message)
            return other, not failure.facts.ops.issuperset(cause.site.ops), -len(cause.trigger), index

        possible = (index for index in near if may_belong(failure, self._known[index].cause))
        return sorted((i for i in possible if wanted(self.findings[self._known[i].finding.id])), key=order)

    def _involving(self, op: str) -> set[int]:
        if op not in self._by_op:
            matches = (Match(cause, cause.trigger, said=True) for _, cause in self._known)
            self._by_op[op] = {index for index, match in enumerate(matches) if match.involves(op)}
        return self._by_op[op]

    def _count(self, index: int, failure: Experiment) -> None:
        finding, cause = self._known[index]
        self._hits[index] += 1
        if cause.site.passes or not cause.cure:
            return
        match = Match(cause, cause.trigger, cause.circumstances, kin=False)
        if finding.kind in ("crash", "div-signal", "hang"):
            # The facts of each case would cost more than a death now and then.
            if self._hits[index] == (_FATAL_HITS if cause.cure.kind in _DANGERS else _FREQUENT_HITS):
                self._fatal.append(match)
        elif self._hits[index] == _FREQUENT_HITS and cause.symptom == "wrong value":
            self._frequent.append(match)

    def _any_holds(self, matches: list[Match], example: Example) -> bool:
        if not matches:
            return False
        facts = Facts(example)
        return any(match.own_operators(facts) and match.holds(facts) for match in matches)


def _as(old: Finding, new: Finding, cause: Cause | None) -> Finding:
    same = replace(new, id=old.id, causes=(cause,) if cause else (), stray_access=old.stray_access)
    return same.joined((*old.aliases, new.id), old.causes)
