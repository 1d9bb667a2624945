"""A fuzzer's failures on their way to becoming findings."""

import hashlib
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from onnxfuzz.campaign.corpus import slug
from onnxfuzz.campaign.settings import Tally
from onnxfuzz.case import codec
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import BadInput
from onnxfuzz.files import write_atomic
from onnxfuzz.generate.draft import Trial
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.judge import assess
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.report.publish import publish
from onnxfuzz.triage.causes import Causes
from onnxfuzz.triage.investigate import causes
from onnxfuzz.triage.store import FAILING, Store, Stored

_WAITING = 64
_UNCONFIRMED = 20
_SHARE = 0.5
"""Of the time, the most that goes to failures that no known cause explains."""
_RECHECK_SHARE = 0.03
"""And to explained ones, in case a known cause hides a new one."""
_RECHECKS = 8
_RECHECK_SECONDS = 0.5
_ONE_FAILURE = 60.0


class _Failure(NamedTuple):
    trial: Trial
    verdict: Verdict
    file: Path | None


class Inbox:
    def __init__(
        self, engine: Engine, reports: Path, tally: Tally, others: Callable[[], Sequence[Engine]]
    ) -> None:
        self.engine = engine
        self.store = Store(reports)
        self.causes = Causes(engine)
        self.fresh: list[Stored] = []
        """The new and regressed findings so far."""
        self._tally = tally
        self._others = others
        self._folder = reports / "pending" / slug(engine.name)
        self._waiting: deque[_Failure] = deque()
        self._rechecks: deque[_Failure] = deque(maxlen=_RECHECKS)
        self._spent = self._rechecked = 0.0
        published = self.store.upstream()
        self._published = {stored.finding.id: stored for stored in reversed(published)}
        for stored in [*self.store.all(), *published]:
            # A fixed finding must be shown afresh before it counts as regressed.
            if stored.finding.engine == engine.name and stored.state != "fixed":
                self.causes.learn(stored.finding)

    def __bool__(self) -> bool:
        return bool(self._waiting or self._rechecks)

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def resume(self) -> None:
        """Take up the failures that an earlier campaign was stopped before it could look into."""
        for path in sorted(self._folder.glob("*.onnx"))[:_WAITING]:
            try:
                case = codec.decode(path.read_bytes())
            except (BadInput, OSError):
                continue
            trial = Trial(case, evaluate(case))
            self._waiting.append(_Failure(trial, assess(self.engine, *trial, self.engine.run(case)), path))

    def add(self, trial: Trial, verdict: Verdict) -> None:
        if not self._explained(trial, verdict) and len(self._waiting) < _WAITING:
            data = codec.encode(trial.case)
            path = self._folder / f"{hashlib.sha1(data).hexdigest()}.onnx"
            write_atomic(path, data)
            self._waiting.append(_Failure(trial, verdict, path))

    def work(self, fuzzed: float | None, stop: Callable[[], bool]) -> None:
        """Look into failures as far as the seconds spent fuzzing allow; into all that wait, if None."""
        while (
            self._waiting
            and not stop()
            and (fuzzed is None or self._spent * (1 - _SHARE) <= (fuzzed + 2) * _SHARE)
        ):
            started, failure = time.monotonic(), self._waiting.popleft()
            if self._explained(failure.trial, failure.verdict) or self._investigate(failure, stop):
                if failure.file is not None:
                    failure.file.unlink(missing_ok=True)
            else:
                self._waiting.appendleft(failure)
            self._spent += time.monotonic() - started
        spare = 0 if fuzzed is None else fuzzed * _RECHECK_SHARE - self._rechecked
        if self._rechecks and spare > _RECHECK_SECONDS:
            started = time.monotonic()
            failure = min(
                self._rechecks, key=lambda one: sum(x.size for x in one.trial.case.tensors().values())
            )
            self._rechecks = deque((one for one in self._rechecks if one is not failure), _RECHECKS)
            self._investigate(failure, lambda: stop() or time.monotonic() > started + 2 * spare)
            self._rechecked += time.monotonic() - started

    def _explained(self, trial: Trial, verdict: Verdict) -> bool:
        cause = self.causes.explain(trial, verdict)
        if cause is None:
            return False
        if cause.finding.id not in self._tally.finding_ids:
            self._seen(cause.finding.id)
        if cause.hits & (cause.hits - 1) == 0 and verdict.kind != "hang":
            self._rechecks.append(_Failure(trial, verdict, None))
        return True

    def _investigate(self, failure: _Failure, stop: Callable[[], bool]) -> bool:
        """False if it was stopped, and the failure should wait for another time."""
        deadline = time.monotonic() + _ONE_FAILURE
        confirmed = False
        for evidence in causes(
            self.engine,
            failure.trial.case,
            lambda: stop() or time.monotonic() > deadline,
            others=self._others(),
            stored=self._is_stored,
            explained=self._explained,
        ):
            # Half minimised, it could get a name of its own. That beats silence, but not a later look.
            if not evidence.finding.minimal and stop() and (self._tally.finding_ids or failure.file is None):
                return False
            if self._is_stored(evidence.finding.id):
                finding = self._seen(evidence.finding.id).finding
            else:
                finding = self._note(publish(self.store, evidence, self.engine)).finding
            self.causes.learn(finding)
            # A later cause had no say in the verdict, unless the case passes only without its optimiser too.
            if not confirmed or finding.optimiser:
                self.causes.learn_variant(evidence.finding, evidence.case, failure.trial, failure.verdict)
            confirmed = True
        if not confirmed and failure.file is not None and failure.verdict.is_finding:
            self._keep_unconfirmed(failure.file)
        return True

    def _is_stored(self, finding_id: str) -> bool:
        return finding_id in self._published or self.store.has_minimal(finding_id)

    def _seen(self, finding_id: str) -> Stored:
        if published := self._published.get(finding_id):
            self.store.copy_in(published)
        return self._note(self.store.seen(finding_id))

    def _note(self, stored: Stored) -> Stored:
        if stored.finding.id not in self._tally.finding_ids:
            self._tally.finding_ids.append(stored.finding.id)
            if stored.state in FAILING:
                self.fresh.append(stored)
        return stored

    def _keep_unconfirmed(self, file: Path) -> None:
        folder = self.store.reports / "unconfirmed"
        if len(list(folder.glob("*.onnx"))) < _UNCONFIRMED and file.exists():
            write_atomic(folder / file.name, file.read_bytes())
        note = f"some failures did not come back in a fresh process, so they are no findings; see {folder}"
        if note not in self._tally.notes:
            self._tally.notes.append(note)
