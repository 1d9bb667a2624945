"""The causes of one engine that a reports folder and the catalogue hold."""

from collections.abc import Iterable
from dataclasses import replace

from onnxfuzz.case.model import Case
from onnxfuzz.errors import BadInput
from onnxfuzz.generate.editor import Example
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.triage.derive import cause_of
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.naming import named_ops
from onnxfuzz.triage.recognise import Recognised, Recogniser, Wanted
from onnxfuzz.triage.replay import failing_case
from onnxfuzz.triage.store import Store, Stored


class Memory(Recogniser):
    def __init__(self, store: Store, engine: str) -> None:
        super().__init__()
        self.store, self.engine = store, engine
        self.places: dict[str, Stored] = {}
        """Where each finding is kept: under `findings/`, else under `upstream/`, else in the catalogue."""
        self._folders = store.names()
        self._causeless: dict[str, Finding] = {}
        """Those that an older release stored. Each one's cause is derived when a failure may have it."""
        # Where two old folders hold one cause, the one that somebody has decided on gets its failures.
        self._take(sorted(store.all(), key=lambda stored: stored.failing))
        self._take(store.upstream())
        taken = {record.finding.id for one in self.places.values() if (record := one.record)}
        self._take(one for one in store.published(engine) if one.finding.id not in taken)

    def refresh(self) -> None:
        """Take up what other processes have stored since."""
        new, self._folders = self.store.names() - self._folders, self.store.names()
        if new:
            self._take(stored for stored in self.store.all() if stored.finding.id in new)

    def keep(self, stored: Stored) -> None:
        self.places[stored.finding.id] = stored
        self._folders.add(stored.finding.id)

    def is_stored(self, finding: Finding) -> bool:
        """Whether a minimal case of it is under `findings/`."""
        place = self.places.get(finding.id)
        return place is not None and place.path.parent == self.store.folder and place.finding.minimal

    def case_of(self, finding: Finding) -> Case | None:
        try:
            place = self.places.get(finding.id)
            return failing_case(place).case if place else super().case_of(finding)
        except BadInput:
            return None

    def recognise(self, failure: Experiment, wanted: Wanted = lambda finding: True) -> Recognised:
        ops = set(failure.example.case.graph.ops)
        for old in [one for one in self._causeless.values() if not ops.isdisjoint(named_ops(one.ops))]:
            del self._causeless[old.id]
            case = self.case_of(old)
            replayed = case and Experiment(failure.bench, Example(case, evaluate(case)))
            if replayed and replayed.fails:
                self.learn(old.joined(causes=[cause_of(replayed, old.passes)]))
        return super().recognise(failure, wanted)

    def identify(self, failure: Experiment, new: Finding, wanted: Wanted = lambda finding: True) -> Finding:
        self.refresh()
        found = super().identify(failure, new, wanted)
        if (migrated := self.store.with_old_id(found, new.id)) is not found:
            return migrated
        # An id that is decided on as one cause must not bring that decision to another.
        owned = any(new.id in one.ids and one.id != found.id for one in self.findings.values())
        return replace(found, aliases=tuple(n for n in found.aliases if n != new.id)) if owned else found

    def _take(self, findings: Iterable[Stored]) -> None:
        for stored in findings:
            finding, record = stored.finding, stored.record
            if finding.engine != self.engine or finding.private:
                continue
            if finding.id not in self.places or stored.path.parent == self.store.folder:
                self.places[finding.id] = stored
            self.learn(finding.joined(record.finding.ids, record.finding.causes) if record else finding)
            if not finding.causes and not record and finding.minimal and finding.kind != "hang":
                self._causeless[finding.id] = finding
