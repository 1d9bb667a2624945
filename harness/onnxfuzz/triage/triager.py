"""From one engine's failures to stored findings, for campaigns, nights and `triage` alike."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from onnxfuzz.case.folder import Loaded
from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.files import locked
from onnxfuzz.generate.editor import Example
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.baseline import Baseline
from onnxfuzz.triage.catalogue import Record, records
from onnxfuzz.triage.cause import Cause
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.investigate import Investigation
from onnxfuzz.triage.memory import Memory
from onnxfuzz.triage.privacy import Door
from onnxfuzz.triage.probe import Probe
from onnxfuzz.triage.recognise import Recognised, Wanted
from onnxfuzz.triage.store import FAILING, Store, Stored
from onnxfuzz.triage.stored import CLOSED
from onnxfuzz.triage.wording import family


class Publish(Protocol):
    def __call__(self, store: Store, evidence: Evidence, engine: Engine) -> Stored: ...


class Triager:
    def __init__(
        self,
        engine: Engine,
        store: Store,
        publish: Publish,
        others: Callable[[], Sequence[Engine]] = tuple,
        baseline: Baseline | None = None,
    ) -> None:
        self.engine, self.store, self.others, self.baseline = engine, store, others, baseline
        self.memory = Memory(store, engine.name)
        self.met: dict[str, Stored] = {}
        """The findings that have failed so far, in order."""
        self.meetings = 0
        """How often a failure has come down to one of them."""
        self._publish = publish
        self._ready: dict[str, bool] = {}
        self._inherited: dict[str, bool] = {}

    def is_news(self, case: Case, verdict: Verdict, given: Sequence[Array] | None = None) -> bool:
        """Whether there is a baseline, and it does not fail like this."""
        return self.baseline is not None and not self.baseline.shares(case, verdict, given)

    def settle(self, example: Example, verdict: Verdict) -> Recognised:
        """Put a failure down to known causes as far as that goes without minimising it."""
        probe = Probe(self.engine, example.case)
        probe.hanging = verdict.kind == "hang"
        return self.settled(Experiment(probe, example, verdict))

    def settled(self, failure: Experiment) -> Recognised:
        among = self.wanted(failure)
        with np.errstate(all="ignore"):
            found = self.memory.recognise(failure, lambda finding: among(finding) and self._is_ready(finding))
        for finding, _ in found.causes:
            self.meetings += 1
            if finding.id not in self.met:
                self._meet(finding)
        return found

    def wanted(self, failure: Experiment) -> Wanted:
        """What the baseline does not do is none of the findings that it has."""
        if self.is_news(failure.example.case, failure.verdict):
            return lambda finding: not self.is_inherited(finding)
        return lambda finding: True

    def investigation(
        self, case: Case, given: Sequence[Array] | None, stop: Callable[[], bool], quick: bool = False
    ) -> Investigation:
        """Pass what it gives to `keep`. With `quick`, a known cause is only counted, and not minimised."""
        return _Looking(self, Probe(self.engine, case, given, stop, self.baseline), quick)

    def door(self, loaded: Loaded, stop: Callable[[], bool]) -> Door:
        """For a case from a file, which may be a user's own. Pass its evidence to `keep`."""

        def apart(case: Case, given: Sequence[Array] | None) -> Investigation:
            other = Triager(self.engine, self.store, self._publish, self.others, self.baseline)
            return other.investigation(case, given, stop)

        return Door(loaded, partial(self.investigation, stop=stop), apart)

    def keep(self, evidence: Evidence) -> Stored:
        finding = evidence.finding
        # Or two processes that found one cause at once would each store it.
        with locked(self.store.reports / "pending" / ".triage.lock"):
            if finding.id not in self.store.names() and (twin := self._stored_meanwhile(evidence)):
                finding = replace(finding, id=twin.id).joined([finding.id])
            if self.memory.is_stored(finding) and finding.id in self.store.names():
                self.store.amend(finding.id, finding.aliases, () if finding.private else finding.causes)
                stored = self.store.seen(finding.id)
            else:
                stored = self._publish(self.store, replace(evidence, finding=finding), self.engine)
        self.memory.keep(stored)
        self.meetings += 1
        self._ready[finding.id] = stored.finding.minimal
        self.met[finding.id] = stored
        return stored

    def _stored_meanwhile(self, evidence: Evidence) -> Finding | None:
        before = set(self.memory.findings)
        self.memory.refresh()
        if self.memory.findings.keys() == before or evidence.finding.kind == "hang":
            return None
        failure = self._run(evidence.case)
        found = (
            self.memory.recognise(failure, lambda one: one.id not in before).causes if failure.fails else []
        )
        return found[0].finding if found else None

    def _is_ready(self, finding: Finding) -> bool:
        """Whether a failure may be put down to the finding without being minimised.

        A fixed one must be shown afresh before it counts as regressed. So must one that would fail the run
        and is not stored yet: its minimal case may give an id that `known.toml` lists. The verdict itself
        names a trade, so that needs no such proof.
        """
        if finding.id not in self._ready:
            place = self.memory.places.get(finding.id)
            if place is None or place.state in CLOSED:
                self._ready[finding.id] = False
            elif self.memory.is_stored(finding) or finding.trade:
                self._ready[finding.id] = True
            else:
                self._ready[finding.id] = place.state not in FAILING and self._fails_here(place)
        return self._ready[finding.id]

    def _fails_here(self, place: Stored) -> bool:
        """A case from elsewhere stands for its bug only if it fails on this release and machine too."""
        case = self.memory.case_of(place.finding)
        if case is None or not place.finding.minimal:
            return False
        return self._run(case, place.finding).manner[0] == family(place.finding.symptom)

    def _meet(self, finding: Finding) -> None:
        place = self.memory.places[finding.id]
        if place.path.is_dir():
            stored = self.store.seen(self.store.copy_in(place).finding.id)
        else:
            assert place.record is not None
            stored = self._publish(self.store, self.evidence_of(place.record), self.engine)
        self.memory.keep(stored)
        self.met[finding.id] = stored

    def evidence_of(self, record: Record) -> Evidence:
        """A published bug as a finding of this release."""
        evidence = record.evidence(self.store.reports)
        assert evidence is not None
        return replace(evidence, finding=replace(evidence.finding, version=self.engine.version, found=""))

    def is_inherited(self, finding: Finding) -> bool:
        if self.baseline is None:
            return False
        if finding.id not in self._inherited:
            case = self.memory.case_of(finding)
            self._inherited[finding.id] = case is not None and self.baseline.has(finding, case)
        return self._inherited[finding.id]

    def _run(self, case: Case, like: Finding | None = None) -> Experiment:
        probe = Probe(self.engine, case)
        probe.hanging = like is not None and like.kind == "hang"
        return Experiment(probe, Example(case, evaluate(case)))


class _Looking(Investigation):
    def __init__(self, triager: Triager, probe: Probe, quick: bool) -> None:
        super().__init__(probe, triager.memory, triager.others())
        self._triager, self._quick = triager, quick

    def settles(self, failure: Experiment) -> Cause | None:
        if not self._quick or not failure.fails:
            return None
        found = self._triager.settled(failure)
        return found.causes[0].cause if found.causes and found.rest is None else None

    def published_trade(self, failure: Experiment) -> Evidence | None:
        if not failure.verdict.trade:
            return None
        for record in records(self.probe.engine.name):
            if record.finding.trade == failure.verdict.trade and self.wanted(failure)(record.finding):
                return self._triager.evidence_of(record)
        return None

    def wanted(self, failure: Experiment) -> Wanted:
        return self._triager.wanted(failure)

    def wants_report(self, finding: Finding) -> bool:
        return not self._triager.memory.is_stored(finding)

    def is_news(self, finding_ids: set[str]) -> bool:
        met = [self._triager.met[name] for name in finding_ids if name in self._triager.met]
        return any(one.failing and not self._triager.is_inherited(one.finding) for one in met)
