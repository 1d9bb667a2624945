"""Queues a fuzzer's failures, and triages them into findings."""

import hashlib
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from onnxfuzz.campaign import corpus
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
from onnxfuzz.triage.pipeline import Pipeline
from onnxfuzz.triage.store import Store
from onnxfuzz.triage.stored import Stored

_WAITING = 128
_UNCONFIRMED = 20
_SHARE = 0.5
"""The largest share of the time that goes to failures which no known cause explains."""
_RECHECK_SHARE = 0.03
"""The largest share that goes to explained failures, in case a known cause hides a new one."""
_RECHECKS = 8
_RECHECK_SECONDS = 0.5
_ONE_FAILURE = 60.0
_FIXED_COST = 8
"""Confirming and storing a failure take about as long as minimising this many nodes."""


class _Failure(NamedTuple):
    example: Example
    verdict: Verdict
    file: Path | None
    urgent: bool = False

    @property
    def likeness(self) -> tuple[str, str, frozenset[str]]:
        """A key for grouping. Failures with the same key are likely to have the same cause."""
        return self.verdict.kind, self.verdict.symptom, frozenset(self.example.case.graph.ops)

    @property
    def nodes(self) -> int:
        """The number of nodes in the case. The time that minimising takes grows faster than this."""
        return sum(1 for _ in self.example.case.graph.all_nodes())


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
        self._waiting: list[_Failure] = []
        self._examined: Counter[tuple[str, str, frozenset[str]]] = Counter()
        """How many failures of each likeness have been triaged."""
        self._rechecks: deque[_Failure] = deque(maxlen=_RECHECKS)
        self._hits: Counter[str] = Counter()
        self._spent = self._rechecked = 0.0

    def __bool__(self) -> bool:
        return bool(self._waiting or self._rechecks)

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def resume(self) -> None:
        """Queue the failures that an earlier campaign saved because it had no time to triage them."""
        paths = corpus.own_entries(self._folder)
        self.postponed |= len(paths) > _WAITING
        for path in paths[:_WAITING]:
            try:
                case = codec.decode(path.read_bytes())
            except (BadInput, OSError):
                continue
            if emulated(case.options.cpu) and case.options.cpu not in self.engine.cpus:
                continue  # It waits for the next campaign on Arm.
            example = Example(case, evaluate(case))
            try:
                verdict = assess(self.engine, *example, self.engine.run(case))
            except OutOfTime:
                self.postponed = True
                return
            self._waiting.append(_Failure(example, verdict, path))

    def add(self, example: Example, verdict: Verdict) -> None:
        try:
            if (rest := self._unexplained(_Failure(example, verdict, None))) is None:
                return
            urgent = (
                rest.urgent
                or rest.verdict.kind == "hang"
                or self.pipeline.is_news(rest.example.case, rest.verdict)
            )
        except OutOfTime:
            self.postpone(example.case)
            return
        failure = rest._replace(file=self._save(rest.example.case), urgent=urgent)
        self._waiting.append(failure)
        if len(self._waiting) > _WAITING:
            self._drop_one()

    def _drop_one(self) -> None:
        """Drop the largest failure of the commonest kind, so that a flood of one kind leaves
        room for others.
        """
        alike = Counter(one.likeness for one in self._waiting)
        ranks = [(not one.urgent, alike[one.likeness], one.nodes, at) for at, one in enumerate(self._waiting)]
        file = self._waiting[at := max(ranks)[-1]].file
        del self._waiting[at]
        if file is not None and all(one.file != file for one in self._waiting):
            delete_ours(file)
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
        while self._waiting and (
            any(one.verdict.kind == "hang" for one in self._waiting)
            or (not stop() and (fuzzed is None or self._spent * (1 - _SHARE) <= (fuzzed + 2) * _SHARE))
        ):
            self._waiting.sort(key=self._rank)
            started, failure = time.monotonic(), self._waiting.pop(0)
            self._examined[failure.likeness] += 1
            try:
                rest = self._unexplained(failure)
                done = rest is None or self._investigate(rest, stop)
            except OutOfTime:
                self.postponed = True  # Its file stays in the pending folder.
                return
            if not done:
                self._waiting.insert(0, failure)
            elif failure.file is not None:
                delete_ours(failure.file)
            self._spent += time.monotonic() - started
        spare = 0 if fuzzed is None else fuzzed * _RECHECK_SHARE - self._rechecked
        if self._rechecks and spare > _RECHECK_SECONDS:
            started = time.monotonic()
            failure = min(
                self._rechecks, key=lambda one: sum(x.size for x in one.example.case.tensors().values())
            )
            self._rechecks = deque((one for one in self._rechecks if one is not failure), _RECHECKS)
            self._investigate(failure, lambda: stop() or time.monotonic() > started + 2 * spare)
            self._rechecked += time.monotonic() - started

    def _rank(self, failure: _Failure) -> tuple[bool, bool, int]:
        """Order the queue: urgent failures first, then those that are cheap to minimise and unlike any
        triaged so far.
        """
        cost = (failure.nodes + _FIXED_COST) * (1 + self._examined[failure.likeness])
        return failure.verdict.kind != "hang", not failure.urgent, cost

    def _unexplained(self, failure: _Failure) -> _Failure | None:
        """Take the known causes out of a failure, and return what still fails, or None."""
        if not failure.verdict.is_finding:
            return failure
        found = self.pipeline.settle(failure.example, failure.verdict)
        self._note()
        if found.rest is not None:
            # Failures that x86 shares can be found without the emulator, so those that need Arm go first.
            return _Failure(found.rest.example, found.rest.verdict, failure.file, found.rest.needs_arm)
        self._hits[name := found.causes[0].finding.id] += 1
        if self._hits[name].bit_count() == 1 and failure.verdict.kind != "hang" and not failure.verdict.trade:
            self._rechecks.append(failure._replace(file=None))
        return None

    def _investigate(self, failure: _Failure, stop: Callable[[], bool]) -> bool:
        """Triage one failure.

        Return False if that was stopped, and the failure should be tried again later.
        """
        hang, recheck = failure.verdict.kind == "hang", failure.file is None
        began, met = time.monotonic(), self.pipeline.meetings.total()

        def give_up() -> bool:
            return stop() or time.monotonic() - began > _ONE_FAILURE

        probe = self.pipeline.probe(failure.example.case, None, give_up)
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
        if self.pipeline.meetings.total() == met and failure.file is not None and failure.verdict.is_finding:
            self._keep_unconfirmed(failure.file)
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
