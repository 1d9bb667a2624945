"""The causes that are known so far, and which of them a failure comes down to."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from onnxfuzz.generate.draft import Trial
from onnxfuzz.triage.cause import Cause, Kind
from onnxfuzz.triage.conditions import Facts
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.matching import Match
from onnxfuzz.triage.sameness import belongs, may_belong
from onnxfuzz.triage.wording import family

_MOST_CAUSES = 4
_FATAL_HITS, _FREQUENT_HITS = 3, 20
_DANGERS = (Kind.INVALID, Kind.HAZARD, Kind.EMPTY_CONSTANT, Kind.EMPTY)


class _Known(NamedTuple):
    finding: Finding
    cause: Cause


class Recognised(NamedTuple):
    findings: list[Finding]
    rest: Experiment | None
    """What still fails without their triggers, and belongs to no known cause."""


class Recogniser:
    def __init__(self, findings: Iterable[Finding] = ()) -> None:
        self.findings: dict[str, Finding] = {}
        self._known: list[_Known] = []
        self._by_op: dict[str, set[int]] = {}
        self._hits: Counter[int] = Counter()
        self._fatal: list[Match] = []
        self._frequent: list[Match] = []
        for finding in findings:
            self.learn(finding)

    def learn(self, finding: Finding) -> None:
        have = {known.cause for known in self._known if known.finding.id == finding.id}
        self.findings[finding.id] = finding
        self._known += [_Known(finding, cause) for cause in finding.causes if cause not in have]
        self._by_op.clear()

    def recognise(self, failure: Experiment, wanted: Callable[[Finding], bool] = lambda finding: True) -> Recognised:
        """Only the `wanted` findings are tried."""
        return self._recognise(failure, wanted, _MOST_CAUSES)

    def surely_fatal(self, trial: Trial) -> bool:
        """Whether the case has all that a crash or hang needs which has been met several times."""
        return self._any_holds(self._fatal, trial)

    def familiar(self, trial: Trial) -> bool:
        """Whether the case has all that a wrong value needs which has been met very often."""
        return self._any_holds(self._frequent, trial)

    def _recognise(self, failure: Experiment, wanted: Callable[[Finding], bool], depth: int) -> Recognised:
        masked = []
        candidates = [index for index in self._candidates(failure) if wanted(self._known[index].finding)]
        for index in candidates if depth else ():
            finding, cause = self._known[index]
            answer = belongs(failure, cause)
            if answer.belongs:
                self._count(index, failure)
                more = self._recognise(answer.rest, wanted, depth - 1) if answer.rest else Recognised([], None)
                return Recognised([self.findings[finding.id], *more.findings], more.rest)
            masked += [answer.rest] if answer.rest else []
        # Where two known flaws give one symptom, neither cure ends it alone.
        for rest in masked[:2] if len(masked) > 1 else ():
            if (more := self._recognise(rest, wanted, depth - 1)).rest is None:
                return more
        return Recognised([], failure)

    def _candidates(self, failure: Experiment) -> list[int]:
        """Those that fail in the same manner first, and among them the most particular."""
        near = set().union(*map(self._involving, failure.with_initialiser().facts.ops))

        def order(index: int) -> tuple[bool, bool, int, int]:
            cause = self._known[index].cause
            other = failure.manner != (family(cause.symptom), cause.site.message)
            return other, not failure.facts.ops.issuperset(cause.site.ops), -len(cause.trigger), index

        return sorted((index for index in near if may_belong(failure, self._known[index].cause)), key=order)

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

    def _any_holds(self, matches: list[Match], trial: Trial) -> bool:
        if not matches:
            return False
        facts = Facts(trial)
        return any(match.own_operators(facts) and match.holds(facts) for match in matches)
