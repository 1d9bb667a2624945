"""One target on one engine, as libFuzzer's three callbacks.

Cases are queued, then all run, then all judged: a generator, a runtime and an oracle that take turns case by
case drive each other out of the processor's caches. A case that proves worth keeping therefore comes round a
second time as libFuzzer's input, only to be credited.
"""

import gc
import hashlib
import math
import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

import atheris
import numpy as np

from onnxfuzz.campaign.corpus import MAX_CASE_BYTES, put
from onnxfuzz.campaign.executor import Executor
from onnxfuzz.campaign.inbox import Inbox
from onnxfuzz.campaign.libfuzzer import Novelty, instrument_kernels
from onnxfuzz.campaign.proposer import Proposer
from onnxfuzz.campaign.settings import Settings, Tally
from onnxfuzz.case import codec
from onnxfuzz.case.model import Case
from onnxfuzz.engines.engine import Batch, Engine
from onnxfuzz.errors import BadInput, HarnessError, NewerFormat, OnnxfuzzError
from onnxfuzz.generate import mutate
from onnxfuzz.generate.draft import Trial
from onnxfuzz.generate.feeds import Feeds, alone, more_feeds
from onnxfuzz.generate.mutate import Proposal
from onnxfuzz.generate.source import Source
from onnxfuzz.generate.variants import variants
from onnxfuzz.oracle.verdict import Verdict

FLAGS = [
    f"-max_len={MAX_CASE_BYTES}",
    "-len_control=0",
    "-timeout=1000000",
    "-rss_limit_mb=0",
    "-reduce_inputs=0",
]
"""The worker has limits of its own, and a smaller case does not reach the same one-shot blocks again."""

_QUEUE = 64
_RECENT = 50_000
_RETRY = 0.03
"""The share of cases with all that a frequent finding needs which are tried all the same."""
_LACKED = 12


class Fuzzer:
    def __init__(
        self,
        source: Source,
        engine: Engine,
        settings: Settings,
        others: Callable[[], Sequence[Engine]] = tuple,
        *,
        one_by_one: bool = False,
    ) -> None:
        """With `one_by_one`, a case fails while it is libFuzzer's input, so that a crash file holds it."""
        self.source, self.engine, self.settings = source, engine, settings
        self.tally = Tally()
        self.inbox = Inbox(engine, settings.reports, self.tally, others)
        self.executor = Executor(engine, self.tally, self._failed)
        self.executor.familiar = lambda trial: (
            source.rng.random() > _RETRY and self.inbox.causes.familiar(trial)
        )
        self.budget = 1 << 62
        """The number of cases that the tally may reach."""
        self.yield_by = math.inf
        """The time on the monotonic clock after which the rest of the queue must wait."""
        self._one_by_one = one_by_one
        self._proposer = Proposer(source, settings.guided)
        self._queue: deque[tuple[Feeds, str]] = deque()
        self._queue_length = 1 if one_by_one or engine.support.slow_load else _QUEUE
        self._queued_cases = 0
        self._novelty: Novelty | None = None
        self._proposed: tuple[bytes, Proposal, str] | None = None
        self._promoted: deque[tuple[Case, str]] = deque()
        self._recent: set[int] = set()
        self._current: Case | None = None
        self._faults = 0
        if engine.coverage_note:
            self._note(f"{engine.spec} has Python coverage only: {engine.coverage_note}")

    @property
    def owes_credit(self) -> bool:
        """Whether a case that reached something new has yet to enter the corpus."""
        return bool(self._promoted)

    def fuzz(self, arguments: list[str], callback: Callable[[bytes], None]) -> NoReturn:
        """Hand the process to libFuzzer. `callback` calls `execute`."""
        np.seterr(all="ignore")
        instrument_kernels(self.source.ops)
        gc.freeze()
        gc.set_threshold(20_000)  # Or each queue of cases would set off several collections in vain.
        atheris.Setup(arguments, callback, custom_mutator=self.mutate, custom_crossover=self.crossover)
        atheris.Fuzz()
        raise SystemExit(0)

    def mutate(self, data: bytes, max_size: int, seed: int) -> bytes:
        return self._propose(data, b"", max_size)

    def crossover(self, data: bytes, other: bytes, max_size: int, seed: int) -> bytes:
        return self._propose(data, other, max_size)

    def execute(self, data: bytes) -> None:
        if self._novelty is None:
            self._novelty = Novelty()
        proposed, self._proposed = self._proposed, None
        try:
            if proposed is not None and proposed[0] == data:
                novel = self._try(*proposed[1:])
            else:
                novel = self._replay(data)
        except (OnnxfuzzError, OSError):
            raise
        except Exception:
            return self._fault()
        if novel and self.settings.guided:
            self._novelty.signal()

    def _propose(self, data: bytes, other: bytes, max_size: int) -> bytes:
        """Never raises and never returns too much: either would hang libFuzzer."""
        for _ in range(20):
            try:
                proposal, origin = self._next(data, other)
                encoded = codec.encode(proposal.case)
            except Exception:
                self._fault(fatal=False)
                continue
            if len(encoded) <= max_size and (self._is_new(encoded) or origin in ("credit", "failure")):
                self._proposed = (encoded, proposal, origin)
                self._proposer.latest = (encoded, proposal.case)
                return encoded
        return b""

    def _next(self, data: bytes, other: bytes) -> tuple[Proposal, str]:
        if self._promoted:
            case, origin = self._promoted.popleft()
            return Proposal(case, None), origin
        return self._proposer.next(data, other)

    def _try(self, proposal: Proposal, origin: str) -> bool:
        if origin == "credit":
            return True
        if origin == "failure":
            self.executor.execute(proposal.case)
            return False
        if (room := self._room()) > 0:
            group = self._with_feeds(proposal, room)
            # The kernels run now, so that libFuzzer gives their branches to this very input.
            for row in () if group.together else range(group.count):
                group.trial(row)
            first = Trial(group.case, group.together or group.evaluated[0])
            if not self.inbox.causes.surely_fatal(first) or self.source.rng.random() < _RETRY:
                self._enqueue(group, origin)
        # The queue starts short, so that even the briefest campaign runs something.
        if len(self._queue) >= min(self._queue_length, self.tally.models) or self._room() <= 0:
            self._work_off()
        return False

    def _room(self) -> int:
        return self.budget - self.tally.cases - self._queued_cases

    def _with_feeds(self, proposal: Proposal, room: int) -> Feeds:
        case, expected = proposal
        if expected is not None and expected.outputs is None:
            return alone(case, expected)
        most, most_apart = (48, 12) if self.engine.support.slow_load else (6, 3)
        return more_feeds(self.source, case, min(most, room), most_apart, expected)

    def _enqueue(self, group: Feeds, origin: str) -> None:
        self._queue.append((group, origin))
        self._queued_cases += group.count

    def _work_off(self) -> None:
        """Run and judge the queue, up to the first case that kills or hangs the worker."""
        ran = []
        while self._queue:
            group, origin = self._queue.popleft()
            self._queued_cases -= group.count
            batch = self.executor.run(group)
            ran.append((group, origin, batch))
            if batch.cut_short or time.monotonic() > self.yield_by:
                break
        sound = [group for group, origin, batch in ran if self._judge(group, origin, batch)]
        for group in sound if self._queue_length > 1 else ():
            for variant in variants(self.source, group):
                if variant.count <= self._room() and self._is_new(codec.encode(variant.case)):
                    self._enqueue(variant, "variant")

    def _judge(self, group: Feeds, origin: str, batch: Batch) -> bool:
        """Whether the group should have variants. Those of a failure would only show it again."""
        tally = self.tally
        self._current, passed = group.case, tally.verdicts["ok"]
        rows = self.executor.judge(group, batch)
        self._current = None
        tally.kept += len(rows)
        self._promoted.extend((group.at(row), "credit") for row in rows)
        if tally.models % 64 == 0:
            self._avoid_what_is_lacked()
        if self.settings.sample and tally.models % 37 == 0:
            put(Path(self.settings.sample), codec.encode(group.case))
        if origin == "variant":
            return False
        self._proposer.reward(origin, bool(rows))
        return tally.verdicts["ok"] - passed == group.count

    def _is_new(self, encoded: bytes) -> bool:
        """Note a case, and say whether it is none of the recent ones."""
        if len(self._recent) > _RECENT:
            self._recent.clear()
        count = len(self._recent)
        self._recent.add(hash(encoded))
        return len(self._recent) > count

    def _replay(self, data: bytes) -> bool:
        """A corpus entry or a crash file. Bytes that are no case seed a fresh one."""
        try:
            case = codec.decode(data)
        except NewerFormat as error:
            self._note(f"some corpus entries were left alone: {error}")
            return False
        except BadInput:
            if not data:
                return False
            state = self.source.rng.getstate()
            self.source.rng.seed(hashlib.sha1(data).digest())
            case = mutate.fresh(self.source).case
            self.source.rng.setstate(state)
        if not case.graph.nodes or not mutate.in_focus(self.source, case):
            return False
        self._is_new(data)
        return self.executor.execute(case)

    def _failed(self, trial: Trial, verdict: Verdict) -> None:
        sibling = self._current is not None and trial.case is not self._current
        if self._one_by_one and sibling and self.inbox.causes.explain(trial, verdict) is None:
            self._promoted.append((trial.case, "failure"))
        else:
            self.inbox.add(trial, verdict)

    def _avoid_what_is_lacked(self) -> None:
        for (op, dtype), refusals in self.executor.lacked.items():
            if refusals >= _LACKED:
                self.source.avoid(op, dtype)

    def _fault(self, fatal: bool = True) -> None:
        """A bug of our own on one case must not end a night's fuzzing, nor pass in silence."""
        self._faults += 1
        if self._faults <= 3:
            self._note(f"onnxfuzz itself failed on a case, and went on:\n{traceback.format_exc(limit=-4)}")
        if fatal and self._faults > 20 + self.tally.models // 100:
            raise HarnessError(f"onnxfuzz itself keeps failing:\n{traceback.format_exc()}")

    def _note(self, note: str) -> None:
        if note not in self.tally.notes:
            self.tally.notes.append(note)
