"""The findings of one engine that a reports folder and the catalogue hold, and where each is kept."""

from collections.abc import Iterable
from dataclasses import replace

from onnxfuzz.case.model import Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Died
from onnxfuzz.errors import BadInput
from onnxfuzz.generate.editor import Example
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.located import location_of
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.catalogue import record_of
from onnxfuzz.triage.cpu_provider import on_the_cpu_provider
from onnxfuzz.triage.derive import cause_of
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.index import Index, Known, Wanted
from onnxfuzz.triage.matching import Match
from onnxfuzz.triage.naming import named_ops
from onnxfuzz.triage.probe import UNSTEADY_TRIES, Probe
from onnxfuzz.triage.store import Store
from onnxfuzz.triage.stored import Stored
from onnxfuzz.triage.wording import family, says_the_same


def _is_shared(finding: Finding) -> bool:
    """Whether a provider's finding is a bug of the CPU provider."""
    record = record_of(finding)
    return bool(record.published_for) if record else finding.on_the_cpu


def _is_its_first_error(finding: Finding, failure: Experiment) -> bool:
    """Whether an error has the words of the finding's own case, and is not a variant in those words."""
    first, *variants = finding.causes
    said = failure.manner[1]
    alike = (Match(cause, said=True) for cause in variants if cause.site.message == said)
    return (
        failure.verdict.kind == "error"
        and says_the_same(said, first.site.message)
        and not any(match.holds(failure.facts) for match in alike)
    )


class Memory:
    def __init__(self, store: Store, engine: Engine) -> None:
        self.store, self.engine, self.index = store, engine, Index()
        self.places: dict[str, Stored] = {}
        """Where each finding is kept: under `findings/`, else under `upstream/`, else in the catalogue."""
        self._folders = store.names()
        self._fails: dict[str, bool] = {}
        self._now: dict[str, Verdict | None] = {}
        self._causeless: list[Finding] = []
        self._untried: list[Stored] = []
        """The published bugs of another build of this runtime, until their cases have run on this one."""
        # Where two old folders hold one cause, the one that somebody has decided on gets its failures.
        self._take(sorted(store.all(), key=lambda stored: stored.failing))
        self._take(store.upstream())
        taken = {record.finding.id for one in self.places.values() if (record := one.record)}
        self._take(one for one in store.published(engine.name) if one.finding.id not in taken)

    def refresh(self) -> set[str]:
        """Load the findings that other processes have stored since the last call, and return their ids."""
        new = self.store.names() - self._folders
        self._folders |= new
        self._take(stored for stored in (self.store.all() if new else ()) if stored.finding.id in new)
        return new

    def keep(self, stored: Stored) -> None:
        """Remember a finding that has just been stored, or has just failed again."""
        self._folders.add(stored.finding.id)
        self._fails[stored.finding.id] = True
        self._take([stored])

    def find(self, failure: Experiment, wanted: Wanted) -> Known | None:
        """Look a failure up in the index.

        Format 1 stored no causes, so an old finding's cause is derived when a failure first shares an
        operator.
        """
        ops = set(failure.example.case.graph.ops)
        for old in [one for one in self._causeless if not ops.isdisjoint(named_ops(one.ops))]:
            if replayed := self._replayed(old):
                self.index.learn(old.joined(causes=[cause_of(replayed, old.passes)]))
            self._causeless.remove(old)
        # Only errors and crashes have messages that can differ between builds.
        if failure.verdict.kind != "mismatch":
            for one in [one for one in self._untried if ops.issuperset(named_ops(one.finding.ops))]:
                self._untried.remove(one)
                self._learn_manner(one)
        return self.index.find(failure, wanted) or self._find_on_the_cpu(failure, wanted)

    def _find_on_the_cpu(self, failure: Experiment, wanted: Wanted) -> Known | None:
        """Look a provider's failure up on the CPU provider, if that has the failure too.

        The rule cannot always be tested on the provider, which does not run a case once an edit has left all
        of its nodes to the CPU.
        """
        if (shared := on_the_cpu_provider(self.engine, failure)) is None:
            return None
        return self.index.find(shared, lambda one: _is_shared(one) and wanted(one))

    def _learn_manner(self, published: Stored) -> None:
        """Run another build's published bug on this build, and adopt the symptom, message and location seen.

        Another compiler words an error differently, and a null pointer does not trap in WebAssembly. The
        operators, trigger and cure stay as published, so a failure must still meet those to be this bug.
        """
        finding = published.finding
        if self.places[finding.id] is not published or finding.kind == "hang" or not (first := finding.cause):
            return
        if (case := self.case_of(finding)) is None:
            return
        here = Experiment(Probe(self.engine, case), Example(case, evaluate(case)))
        if (verdict := here.verdict).kind not in ("error", "crash", "div-signal"):
            return
        causes = tuple(
            replace(cause, symptom=verdict.symptom, site=replace(cause.site, message=here.manner[1]))
            if (cause.symptom, cause.site.message) == (first.symptom, first.site.message)
            else cause
            for cause in finding.causes
        )
        finding = replace(finding, kind=verdict.kind, symptom=verdict.symptom, detail=verdict.detail)
        crash = verdict.outcome.crash if isinstance(verdict.outcome, Died) else None
        finding = replace(finding, causes=causes, crash=crash, location=location_of(verdict))
        self.places[finding.id] = replace(published, finding=finding)
        self._fails[finding.id] = True
        del self.index.findings[finding.id]
        self.index.learn(finding)

    def is_stored(self, finding: Finding) -> bool:
        """Whether a minimal case of the finding is stored under `findings/`."""
        place = self.places.get(finding.id)
        return place is not None and place.path.parent == self.store.folder and place.finding.minimal

    def fails_here(self, finding: Finding) -> bool:
        """Whether the finding's own case fails on this build and machine, and so can represent the bug."""
        if finding.id not in self._fails:
            self._fails[finding.id] = self._replayed(finding) is not None
        return self._fails[finding.id]

    def fails_in_this_build(self, finding: Finding) -> bool:
        """Like `fails_here`, but for a provider the case may fail on the CPU provider instead."""
        if self.fails_here(finding):
            return True
        cpu = self.engine.cpu_provider if _is_shared(finding) else None
        return cpu is not None and self._replayed(finding, cpu) is not None

    def may_hide(self, finding: Finding, failure: Experiment) -> bool:
        """Whether counting a failure as `finding` could hide another bug, as its location or symptom differs.

        Line numbers move between builds, so they are taken from a run of the finding's case on this build.
        """
        if len(finding.causes) > 1 and not _is_its_first_error(finding, failure):
            return False  # The variants of a published bug may each fail in a way of their own.
        verdict = failure.verdict
        here, other_symptom = location_of(verdict), family(verdict.symptom) != family(finding.symptom)
        if here and finding.location and here.differs_from(finding.location, same_build=False):
            return True
        if not (here or other_symptom):
            return False
        if finding.id not in self._now:
            replayed = self._replayed(finding)
            self._now[finding.id] = replayed.verdict if replayed else None
        if (now := self._now[finding.id]) is None:
            # One bug may have several symptoms, but if its stored case now passes, a new symptom is a new
            # bug.
            return other_symptom and self.case_of(finding) is not None
        return bool(here and (there := location_of(now)) and here.differs_from(there, same_build=True))

    def case_of(self, finding: Finding, *, original: bool = False) -> Case | None:
        """Return the finding's minimal case, or with `original` the case in which it was found."""
        try:
            place = self.places.get(finding.id)
            return None if place is None else place.original() if original else place.case()
        except BadInput:
            return None  # A memory error that is not public ships without its case.

    def evidence_of(self, finding: Finding) -> Evidence:
        """Return the evidence of a finding whose case is available.

        A published bug gets this release's version.
        """
        place = self.places[finding.id]
        case = place.case()
        if place.path.is_dir() or place.record is None:
            return Evidence(place.finding, case, case, None, None, place.defined)
        here = replace(place.finding, version=self.engine.version, found="")
        return replace(place.record.evidence_of(case), finding=here)

    def _replayed(self, finding: Finding, engine: Engine | None = None) -> Experiment | None:
        if (case := self.case_of(finding)) is None:
            return None
        probe = Probe(engine or self.engine, case)
        probe.hanging = finding.kind == "hang"
        probe.tries = UNSTEADY_TRIES if finding.flaky or finding.memory_error else 1
        replayed = Experiment(probe, Example(case, evaluate(case)))
        return replayed if replayed.manner[0] == family(finding.symptom) else None

    def _take(self, findings: Iterable[Stored]) -> None:
        for stored in findings:
            finding, record = stored.finding, stored.record
            if finding.engine != self.engine.name or finding.private:
                continue
            if finding.id not in self.places or stored.path.parent == self.store.folder:
                self.places[finding.id] = stored
            self.index.learn(finding.joined(record.finding.ids, record.finding.causes) if record else finding)
            # A provider is part of the same build, so a different symptom there means a flaw in its own
            # kernel.
            other_build = record and record.published_for and not self.engine.adapter.falls_back
            if other_build and not stored.path.is_dir():
                self._untried.append(stored)
            if finding.minimal and not self.index.findings[finding.id].causes:
                self._causeless.append(finding)
