"""From one engine's failures to stored findings, for campaigns, nights and `triage` alike.

A failure is confirmed, cut down to its wrong region and looked up. If no known cause explains it, it is
reduced, looked up in its minimal form, named and stored. Whatever still fails without that cause comes next.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import OutOfTime
from onnxfuzz.files import locked
from onnxfuzz.generate.editor import Example
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.baseline import Baseline
from onnxfuzz.triage.cause import Cause, Kind
from onnxfuzz.triage.characterise import described, named
from onnxfuzz.triage.derive import cause_of
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.index import Known, Wanted, remainder
from onnxfuzz.triage.memory import Memory
from onnxfuzz.triage.probe import Confirmed, Probe
from onnxfuzz.triage.related import Relations
from onnxfuzz.triage.shrinking import Shrinking, earlier_failure, gained, tidied
from onnxfuzz.triage.store import Store
from onnxfuzz.triage.stored import CLOSED, Stored

_MOST_CAUSES = 4


class Publish(Protocol):
    def __call__(self, store: Store, evidence: Evidence, engine: Engine, *, replace: bool) -> Stored: ...


class Explained(NamedTuple):
    causes: list[Known]
    rest: Experiment | None
    """The part of the case that still fails without those causes, and that no known cause explains."""


def _run_thrice(example: Example) -> Example:
    case = example.case
    return Example(case._replace(options=case.options._replace(runs=3)), example.expected)


def _on_a_later_run(failure: Experiment) -> Experiment | None:
    """The case run three times, if it gives its wrong result then, but passes in a newly loaded model.

    A campaign runs several feeds in one session, so state that leaks between runs spoils all but the first.
    """
    case, expected = failure.example
    if failure.verdict.kind != "mismatch" or case.options.runs > 1:
        return None
    if Experiment(failure.bench, Example(case._replace(graph=copy(case.graph)), expected)).fails:
        return None
    later = Experiment(failure.bench, _run_thrice(failure.example))
    return later if later.manner == failure.manner else None


class Pipeline:
    def __init__(
        self,
        engine: Engine,
        store: Store,
        publish: Publish,
        others: Callable[[], Sequence[Engine]] = tuple,
        baseline: Baseline | None = None,
    ) -> None:
        self.engine, self.store, self.others, self.baseline = engine, store, others, baseline
        self.memory = Memory(store, engine)
        self.met: dict[str, Stored] = {}
        """The findings that have failed so far, in order."""
        self.meetings: Counter[str] = Counter()
        """How many failures each of those findings has explained."""
        self._publish = publish
        self._inherited: dict[str, bool] = {}

    def probe(self, case: Case, given: Sequence[Array] | None, stop: Callable[[], bool]) -> Probe:
        return Probe(self.engine, case, given, stop, self.baseline)

    def causes(
        self, probe: Probe, start: Example, hang: Verdict | None = None, *, thorough: bool = False
    ) -> Iterator[Evidence]:
        """Yield evidence for each cause of a failure. Pass each piece to `keep` before asking for the next.

        `hang` is the verdict of a hang that has already timed out twice, so it is not confirmed again. With
        `thorough`, even a known bug is reduced. If the probe is told to stop, the last piece is not minimal.
        """
        probe.start_at(start)
        example, seen = start, set[str]()
        for _ in range(_MOST_CAUSES):
            with np.errstate(all="ignore"):
                confirmed = Confirmed(hang, 1, 1) if hang else None
                found = self._first_cause(probe, example, thorough, confirmed)
            if found is None or (seen and not found[0].finding.minimal):
                return
            evidence, cause = found
            if seen and not set(evidence.case.options.disabled) <= set(start.case.options.disabled):
                return  # It fails only because the optimiser of an earlier cause was taken away.
            if evidence.finding.id not in seen:
                seen.add(evidence.finding.id)
                yield evidence
            if cause is None or probe.hanging or probe.stop():
                return
            with np.errstate(all="ignore"):
                rest = remainder(Experiment(probe, example), cause)
            if rest is None:
                return
            example = rest.example

    def _first_cause(
        self, probe: Probe, example: Example, thorough: bool, confirmed: Confirmed | None = None
    ) -> tuple[Evidence, Cause | None] | None:
        """The evidence and cause of one failure, or None if the case does not fail in a fresh process."""
        # Confirm. State that leaks from one run into the next shows only on a second run.
        confirmed = confirmed or probe.confirm(example) or probe.confirm(example := _run_thrice(example))
        if not confirmed:
            return None
        # Cut the wrong region out.
        region = confirmed.verdict.region
        if region and len(region.graph.nodes) < len(example.case.graph.nodes):
            part = Example(region, evaluate(region))
            example, confirmed = (part, again) if (again := probe.confirm(part)) else (example, confirmed)
        # Examine it in a form that survives edits, and without the emulator if x86 has the failure too.
        native = Experiment(probe, example, confirmed.verdict).restated().natively()
        if native.example is not example and (again := probe.confirm(native.example)):
            example, confirmed = native.example, again
        probe.hold_to(example, confirmed.verdict)
        minimal = False
        with suppress(OutOfTime):
            # Look it up. A trade is never reduced, because the judge has named it.
            quick = not thorough or bool(confirmed.verdict.trade)
            if quick and (known := self._look_up(Experiment(probe, example, confirmed.verdict))):
                return self.memory.evidence_of(known.finding), known.cause
            # Reduce. The second round uses fresh processes, for a failure that depended on state from earlier
            # cases.
            for fresh in (False, True):
                shrinking = Shrinking(probe, example, confirmed, fresh)
                fewer = shrinking.fewer_nodes()
                if quick and fewer and (known := self._look_up(Experiment(probe, fewer))):
                    return self.memory.evidence_of(known.finding), known.cause
                best, finished = shrinking.finish()
                known = self.memory.find(Experiment(probe, best), lambda one: True) if finished else None
                found_in = known and self.memory.case_of(known.finding, original=True)
                if known and found_in and (barred := gained(known.cause, found_in, fewer or example)):
                    best, finished = Shrinking(probe, fewer or example, confirmed, fresh, barred).finish()
                root = earlier_failure(probe, best, confirmed.verdict) if finished else None
                if root is not None and (found := self._first_cause(probe, root, thorough)):
                    return found
                best = tidied(probe, best, confirmed.verdict)
                late = probe.hanging and probe.stop()
                if again := confirmed if late else probe.confirm(best, confirmed.verdict):
                    example, confirmed, minimal = best, again, finished
                    break
        return self._evidence(probe, example, confirmed, minimal, thorough)

    def _evidence(
        self, probe: Probe, example: Example, confirmed: Confirmed, minimal: bool, thorough: bool
    ) -> tuple[Evidence, Cause | None]:
        """The evidence for a reduced failure, under the known finding that it belongs to or a new id.

        A known finding keeps its own case and report, as it does after a look-up, unless `thorough` is set.
        """
        evidence = named(probe, example, confirmed, minimal)
        if example.case.graph is probe.original.graph:
            evidence = replace(evidence, given=probe.given)
        failure, new = Experiment(probe, example, confirmed.verdict), evidence.finding
        self.memory.refresh()
        try:
            wanted = self._wanted(failure)
            if (known := self.memory.find(failure, wanted)) and not self._needs_more(failure, new, known):
                finding = self.memory.index.renamed(new, known)
                if not thorough and self._can_stand(known.finding):
                    own = self.memory.evidence_of(known.finding)
                    return replace(own, finding=own.finding.joined(finding.aliases)), known.cause
            else:
                causes = (cause_of(failure, new.passes),) if minimal or failure.verdict.trade else ()
                finding = self.memory.index.named(replace(new, causes=causes), wanted)
        # It has no cause yet. Mark it as not minimal, so that a later triage can replace it.
        except OutOfTime:
            finding = self.memory.index.named(replace(new, minimal=False))
        # A report gets pasted in public, so it names no memory error.
        public = Relations(one for one in self.memory.index.findings.values() if not one.memory_error)
        finding = self.store.with_old_id(finding, new.id)
        evidence = replace(evidence, finding=finding, related=public.of(finding))
        if finding.id in self.met and self.memory.is_stored(finding):
            return evidence, finding.cause  # Its report has been written.
        with suppress(OutOfTime):
            evidence = described(probe, example, confirmed, evidence, self._compared())
        return evidence, finding.cause

    def _compared(self) -> Sequence[Engine]:
        """The engines that a report compares with. For a provider, they include its build's CPU provider."""
        others, cpu = self.others(), self.engine.cpu_provider
        return others if cpu is None or any(other.spec == cpu.spec for other in others) else (*others, cpu)

    def _needs_more(self, failure: Experiment, new: Finding, known: Known) -> bool:
        """Whether the failure is a different bug from `known`, given that the known case now passes.

        Having the known trigger is then not enough. The failure counts as the same bug, partly fixed, only if
        it needs nothing new except an opset or a dtype.
        """
        old = known.finding
        if old.trade or self.memory.case_of(old) is None or self.memory.fails_in_this_build(old):
            return False
        had = {(c.kind, c.name) for cause in old.causes for c in (*cause.trigger, *cause.circumstances)}
        needs = cause_of(failure, new.passes).trigger
        return any((c.kind, c.name) not in had and c.kind not in (Kind.OPSET, Kind.DTYPE) for c in needs)

    def keep(self, evidence: Evidence, *, overwrite: bool = False) -> Stored:
        """Store a finding, or note that a stored one has failed again.

        A stored finding whose own case has stopped failing takes the case of `evidence`.
        """
        # Without the lock, two processes that found one cause at once would each store it.
        with locked(self.store.reports / "pending" / ".triage.lock"):
            finding = self._among_newcomers(evidence)
            place = self.memory.places.get(finding.id)
            here = self.memory.is_stored(finding) and finding.id in self.store.names()
            if place and here and finding.minimal and (overwrite or not self.memory.fails_here(finding)):
                finding = replace(finding, found=place.finding.found).joined(place.finding.aliases)
                stored = self._publish(
                    self.store, replace(evidence, finding=finding), self.engine, replace=True
                )
            elif here:
                self.store.amend(finding.id, finding.aliases, () if finding.private else finding.causes)
                stored = self.store.seen(finding.id)
            elif place and place.path.is_dir() and finding == place.finding.joined(finding.aliases):
                self.store.copy_in(place)
                if finding != place.finding:
                    self.store.amend(finding.id, finding.aliases)
                stored = self.store.seen(finding.id)
            else:
                stored = self._publish(
                    self.store, replace(evidence, finding=finding), self.engine, replace=overwrite
                )
        self.memory.keep(stored)
        self.meetings[finding.id] += 1
        self.met[finding.id] = stored
        return stored

    def _among_newcomers(self, evidence: Evidence) -> Finding:
        """Compare the finding with those that other processes stored in the meantime, and settle its id."""
        finding, case, index = evidence.finding, evidence.case, self.memory.index
        was_known, new = finding.id in index.findings, self.memory.refresh()
        if was_known or not new or finding.private:
            return finding
        probe = Probe(self.engine, case)
        probe.hanging = finding.kind == "hang"
        known = index.find(Experiment(probe, Example(case, evaluate(case))), lambda one: one.id in new)
        return index.renamed(finding, known) if known else index.named(finding)

    def explain(self, failure: Experiment) -> Explained:
        """Look up each cause of a failure in turn, without reducing it.

        This takes a few runs and stores nothing.
        """
        causes: list[Known] = []
        rest: Experiment | None = failure
        with np.errstate(all="ignore"):
            while rest and len(causes) < _MOST_CAUSES and (known := self._look_up(rest)):
                causes.append(known)
                rest = remainder(rest, known.cause)
        return Explained(causes, rest)

    def settle(self, example: Example, verdict: Verdict) -> Explained:
        """Count a campaign's failure under the known causes that explain it. Most failures end here."""
        probe = Probe(self.engine, example.case)
        probe.hanging = verdict.kind == "hang"
        found = self.explain(Experiment(probe, example, verdict))
        if found.rest and (later := _on_a_later_run(found.rest)) and (more := self.explain(later)).causes:
            found = Explained(found.causes + more.causes, more.rest)
        for finding, _ in found.causes:
            if finding.id in self.met:
                self.meetings[finding.id] += 1
            else:
                self.keep(self.memory.evidence_of(finding))
        return found

    def _look_up(self, failure: Experiment) -> Known | None:
        """Return a known cause whose stored case can represent the failure, which then needs no reducing."""
        wanted = self._wanted(failure)
        return self.memory.find(failure, lambda one: self._can_stand(one) and wanted(one))

    def _can_stand(self, finding: Finding) -> bool:
        """Whether the finding's stored case can represent a new failure, without that being reduced.

        A closed finding cannot: it must be reproduced in full before it counts as regressed. Nor can an
        unstored published bug under a `known.toml` of format 1, where only the minimal case's id shows
        whether it is listed.
        """
        place = self.memory.places[finding.id]
        if finding.trade:
            return True
        if place.state in CLOSED:
            return False
        old_ids = self.store.known_format == 1 and self.store.known
        if place.failing and old_ids and not self.memory.is_stored(finding):
            return False
        return place.finding.minimal and self.memory.fails_here(finding)

    def _wanted(self, failure: Experiment) -> Wanted:
        """Return a filter for the findings that the failure may be counted under.

        Skip findings that could hide a new bug. If the baseline does not share this failure, skip the
        inherited findings too.
        """
        case, verdict = failure.example.case, failure.verdict
        return lambda one: (
            not (
                self.memory.may_hide(one, failure) or (self.is_inherited(one) and self.is_news(case, verdict))
            )
        )

    def is_news(self, case: Case, verdict: Verdict, given: Sequence[Array] | None = None) -> bool:
        """Whether there is a baseline, and it does not fail on the case in this way."""
        return self.baseline is not None and not self.baseline.shares(case, verdict, given)

    def is_inherited(self, finding: Finding) -> bool:
        if self.baseline is None:
            return False
        if finding.id not in self._inherited:
            if (case := self.memory.case_of(finding)) is None:
                return False
            self._inherited[finding.id] = self.baseline.has(finding, case)
        return self._inherited[finding.id]

    def fails_run(self, finding_id: str) -> bool:
        """Whether the finding has been met, and is new or regressed, and the baseline does not have it."""
        stored = self.met.get(finding_id)
        return stored is not None and stored.failing and not self.is_inherited(stored.finding)
