"""Queues a fuzzer's failures, and triages them into findings."""

import hashlib
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from pathlib import Path

from onnxfuzz.campaign import corpus
from onnxfuzz.campaign.backlog import Backlog, FailedCase, Queued
from onnxfuzz.campaign.settings import Tally
from onnxfuzz.case import codec
from onnxfuzz.case.model import Case
from onnxfuzz.case.processors import emulated
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import BadInput, OutOfTime
from onnxfuzz.files import write_atomic
from onnxfuzz.generate.editor import Example
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.judge import assess
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.ownership import delete_ours
from onnxfuzz.report.publish import publish
from onnxfuzz.triage.baseline import Baseline
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.likeness import at_a_glance, at_its_core
from onnxfuzz.triage.pipeline import Pipeline
from onnxfuzz.triage.probe import Probe
from onnxfuzz.triage.store import Store
from onnxfuzz.triage.stored import Stored

_UNCONFIRMED = 20
_SHARE = 0.5
"""The largest share of the time that goes to failures which no known cause explains."""
_EXHAUSTED_SHARE = 0.03
"""The largest share that goes to those of a kind whose last failures gave no new cause."""
_RECHECK_SHARE = 0.03
"""The largest share that goes to explained failures, in case a known cause hides a new one."""
_RECHECKS = 8
_RECHECK_SECONDS = 0.5
_ONE_FAILURE = 60.0


class FailureQueue:
    def __init__(
        self,
        engine: Engine,
        reports: Path,
        tally: Tally,
        others: Callable[[], Sequence[Engine]],
        baseline: Baseline | None = None,
    ) -> None:
        """Failures that the `baseline` does not share are triaged first, and are never matched with ones that
        it shares.
        """
        self.engine = engine
        self.store = Store(reports)
        self.pipeline = Pipeline(engine, self.store, publish, others, baseline)
        self.fresh: list[Stored] = []
        """The new and regressed findings so far."""
        self.postponed = False
        """Whether a case was saved for the next campaign because the deadline had come."""
        self._tally = tally
        self._folder = reports / "pending" / corpus.slug(engine.name)
        self._backlog = Backlog()
        self._rechecks: deque[FailedCase] = deque(maxlen=_RECHECKS)
        self._hits: Counter[str] = Counter()
        self._spent = self._spent_on_exhausted = self._rechecked = 0.0

    def __bool__(self) -> bool:
        return bool(self.waiting or self._rechecks)

    @property
    def waiting(self) -> int:
        return len(self._backlog.entries)

    def resume(self) -> None:
        """Queue the failures that an earlier campaign saved because it had no time to triage them."""
        self._backlog.entries += map(Queued, corpus.own_entries(self._folder))

    def is_known(self, example: Example, verdict: Verdict) -> bool:
        """Whether known causes explain all of a failure. This counts and stores nothing."""
        probe = Probe(self.engine, example.case)
        probe.hanging = verdict.kind == "hang"
        return self.pipeline.explain(Experiment(probe, example, verdict)).rest is None

    def add(self, example: Example, verdict: Verdict) -> None:
        failure = FailedCase(example, verdict)
        try:
            rest = self._like_the_last(failure) or self._unexplained(failure)
        except OutOfTime:
            self.postpone(example.case)
            return
        if rest is None:
            return
        entry = Queued(self._save(rest[0].example.case))
        entry.hold(*rest)
        self._queue(entry)

    def _like_the_last(self, failure: FailedCase) -> tuple[FailedCase, bool] | None:
        """Take a further feed of the model that was queued last as unexplained too, if it fails alike.

        A look-up that finds nothing is the most costly, and this one gets its own when its turn comes.
        """
        last, (example, verdict) = next(reversed(self._backlog.entries), None), failure
        if last is None or last.failure is None or last.failure.example.case.graph is not example.case.graph:
            return None
        if last.likeness != at_a_glance(example, verdict):
            return None
        return failure, last.urgent or self.pipeline.is_news(example.case, verdict)

    def _queue(self, entry: Queued) -> None:
        if dropped := self._backlog.add(entry):
            if all(one.file != dropped.file for one in self._backlog.entries):
                delete_ours(dropped.file)
            self._tally.dropped += 1

    def postpone(self, case: Case) -> None:
        self._save(case)
        self.postponed = True

    def _save(self, case: Case) -> Path:
        corpus.put(self._folder, data := codec.encode(case), ".onnx")
        return self._folder / f"{hashlib.sha1(data).hexdigest()}.onnx"

    def work(self, fuzzed: float | None, stop: Callable[[], bool]) -> None:
        """Triage queued failures, within a share of the `fuzzed` seconds.

        If `fuzzed` is None, triage them all.
        """
        backlog = self._backlog
        while backlog.entries:
            entry, started = backlog.first(), time.monotonic()
            exhausted = backlog.is_exhausted(entry)
            if not entry.hangs and (stop() or not (fuzzed is None or self._affords(fuzzed, exhausted))):
                break
            backlog.entries.remove(entry)
            try:
                if not self._triage(entry, stop):
                    self._queue(entry)
            except OutOfTime:
                self.postponed = True  # Its file stays in the pending folder.
                return
            self._spent += (seconds := time.monotonic() - started)
            self._spent_on_exhausted += seconds * exhausted
        spare = 0 if fuzzed is None else fuzzed * _RECHECK_SHARE - self._rechecked
        if self._rechecks and spare > _RECHECK_SECONDS:
            started = time.monotonic()
            failure = min(
                self._rechecks, key=lambda one: sum(x.size for x in one.example.case.tensors().values())
            )
            self._rechecks = deque((one for one in self._rechecks if one is not failure), _RECHECKS)
            probe = self._probe(failure, lambda: stop() or time.monotonic() > started + 2 * spare)
            self._investigate(probe, failure, None, stop)
            self._rechecked += time.monotonic() - started

    def _affords(self, fuzzed: float, exhausted: bool) -> bool:
        if exhausted and self._spent_on_exhausted > fuzzed * _EXHAUSTED_SHARE:
            return False
        return self._spent * (1 - _SHARE) <= (fuzzed + 2) * _SHARE

    def _triage(self, entry: Queued, stop: Callable[[], bool]) -> bool:
        """Triage a queued failure. Return False if it must wait again.

        It must if its triage was stopped, or if a closer look shows that it is of a kind examined before.
        """
        if (failure := entry.failure or self._run_again(entry.file)) is None:
            return True
        if (rest := self._unexplained(failure)) is None:
            delete_ours(entry.file)
            return True
        ranked_as = entry.likeness
        entry.hold(*rest)
        probe = self._probe(failure := rest[0], stop)
        if not entry.located:
            entry.likeness, entry.located = at_its_core(probe, *failure), True
            if entry.likeness != ranked_as and self._backlog.is_repeat(entry) and not entry.hangs:
                return False
        known = len(findings := self.pipeline.memory.index.findings)
        if not self._investigate(probe, failure, entry.file, stop):
            return False
        self._backlog.record({entry.likeness, at_a_glance(*failure)}, len(findings) > known)
        delete_ours(entry.file)
        return True

    def _run_again(self, file: Path) -> FailedCase | None:
        """Return None if another process has triaged the saved case, or it cannot be run here."""
        try:
            case = codec.decode(file.read_bytes())
        except (BadInput, OSError):
            return None
        if emulated(case.options.cpu) and case.options.cpu not in self.engine.cpus:
            return None  # It waits for the next campaign on Arm.
        example = Example(case, evaluate(case))
        return FailedCase(example, assess(self.engine, *example, self.engine.run(case)))

    def _unexplained(self, failure: FailedCase) -> tuple[FailedCase, bool] | None:
        """Take the known causes out. Return what still fails and whether that is urgent, or else None."""
        if not failure.verdict.is_finding:
            return failure, False
        found = self.pipeline.settle(*failure)
        self._note()
        if (rest := found.rest) is not None:
            # Failures that x86 shares can be found without the emulator, so those that need Arm go first.
            urgent = rest.needs_arm or rest.verdict.kind == "hang"
            urgent = urgent or self.pipeline.is_news(rest.example.case, rest.verdict)
            return FailedCase(rest.example, rest.verdict), urgent
        self._hits[name := found.causes[0].finding.id] += 1
        if self._hits[name].bit_count() == 1 and failure.verdict.kind != "hang" and not failure.verdict.trade:
            self._rechecks.append(failure)
        return None

    def _probe(self, failure: FailedCase, stop: Callable[[], bool]) -> Probe:
        end = time.monotonic() + _ONE_FAILURE
        return self.pipeline.probe(failure.example.case, None, lambda: stop() or time.monotonic() > end)

    def _investigate(
        self, probe: Probe, failure: FailedCase, file: Path | None, stop: Callable[[], bool]
    ) -> bool:
        """Take one failure through the pipeline. One that has no `file` is a recheck of an explained failure.

        Return False if that was stopped, and the failure should be tried again later.
        """
        hang, recheck = failure.verdict.kind == "hang", file is None
        met = self.pipeline.meetings.total()
        try:
            for evidence in self.pipeline.causes(
                probe, failure.example, failure.verdict if hang else None, thorough=recheck
            ):
                # A partly minimised case may hide that its cause is known. Store it only if nothing else was
                # found.
                if not evidence.finding.minimal and not hang and (recheck or (stop() and self.pipeline.met)):
                    return False
                self.pipeline.keep(evidence)
        finally:
            self._note()
        if self.pipeline.meetings.total() == met and file is not None and failure.verdict.is_finding:
            self._keep_unconfirmed(file)
        return True

    def _note(self) -> None:
        ids = self._tally.finding_ids
        for name, stored in self.pipeline.met.items() if len(self.pipeline.met) > len(ids) else ():
            if name not in ids:
                ids.append(name)
                if self.pipeline.fails_run(name):
                    self.fresh.append(stored)

    def _keep_unconfirmed(self, file: Path) -> None:
        folder = self.store.reports / "unconfirmed"
        if len(corpus.own_entries(folder)) < _UNCONFIRMED and file.exists():
            corpus.put(folder, file.read_bytes(), ".onnx")
            if not (ignore := folder / ".gitignore").exists():
                write_atomic(ignore, "*\n")
        note = f"some failures did not recur in a fresh process, so they are not findings; see {folder}"
        if note not in self._tally.notes:
            self._tally.notes.append(note)
