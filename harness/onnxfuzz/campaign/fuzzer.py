"""One target on one engine, as libFuzzer's three callbacks."""

import hashlib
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
from onnxfuzz.campaign.settings import Settings, Tally
from onnxfuzz.case import codec
from onnxfuzz.case.model import Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import BadInput, HarnessError, NewerFormat, OnnxfuzzError
from onnxfuzz.generate import mutate
from onnxfuzz.generate.draft import Trial
from onnxfuzz.generate.mutate import Proposal
from onnxfuzz.generate.siblings import Siblings, alone, siblings
from onnxfuzz.generate.source import Source
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.verdict import Verdict

FLAGS = [
    f"-max_len={MAX_CASE_BYTES}",
    "-len_control=0",
    "-timeout=1000000",
    "-rss_limit_mb=0",
    "-reduce_inputs=0",
]
"""The worker has limits of its own, and a smaller case does not reach the same one-shot blocks again."""

_CACHE_BYTES = 1 << 24
_CACHE_ENTRY = 8000
_BULKY = 1 << 15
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
    ) -> None:
        self.source, self.engine, self.settings = source, engine, settings
        self.tally = Tally()
        self.inbox = Inbox(engine, settings.reports, self.tally, others)
        self.executor = Executor(engine, self.tally, self._failed)
        self.executor.familiar = lambda trial: (
            source.rng.random() > _RETRY and self.inbox.causes.familiar(trial)
        )
        self.budget = 1 << 62
        """The number of cases that the tally may reach."""
        self.replays_failures = False
        """Whether a failing sibling comes round as libFuzzer's own input, so that a crash file holds it."""
        self._novelty: Novelty | None = None
        self._proposed: tuple[bytes, Proposal, str] | None = None
        self._promoted: deque[tuple[Case, str]] = deque()
        self._decoded: dict[bytes, Case] = {}
        self._decoded_bytes = 0
        self._latest: tuple[bytes, Case | None] = (b"", None)
        """libFuzzer mutates the latest case again several times before it picks another from the corpus."""
        self._recent: set[int] = set()
        self._yields = {"fresh": 0.5, "mutant": 0.5}
        self._current: Case | None = None
        self._faults = 0
        if engine.coverage_note:
            self._note(f"{engine.spec} has Python coverage only: {engine.coverage_note}")

    def fuzz(self, arguments: list[str], callback: Callable[[bytes], None]) -> NoReturn:
        """Hand the process to libFuzzer. `callback` calls `execute`."""
        np.seterr(all="ignore")
        instrument_kernels(self.source.ops)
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
            key = hash(encoded)
            if len(encoded) <= max_size and (key not in self._recent or origin in ("credit", "failure")):
                if len(self._recent) > 50_000:
                    self._recent.clear()
                self._recent.add(key)
                self._proposed = (encoded, proposal, origin)
                self._latest = (encoded, proposal.case)
                return encoded
        return b""

    def _next(self, data: bytes, other: bytes) -> tuple[Proposal, str]:
        if self._promoted:
            case, origin = self._promoted.popleft()
            return Proposal(case, None), origin
        source, yields = self.source, self._yields
        share = min(max(yields["fresh"] / (yields["fresh"] + yields["mutant"]), 0.25), 0.8)
        if len(data) > _BULKY:
            share = 0.95
        parent = self._decode(data) if self.settings.guided and source.rng.random() > share else None
        if parent is None:
            return mutate.fresh(source), "fresh"
        donor = self._decode(other) if other and source.rng.random() < 0.3 else None
        return mutate.mutant(source, parent) if donor is None else mutate.cross(
            source, parent, donor
        ), "mutant"

    def _try(self, proposal: Proposal, origin: str) -> bool:
        case, expected = proposal
        if origin == "credit":
            return True
        if origin == "failure":
            self.executor.execute(alone(case), None)
            return False
        group = self._with_siblings(proposal)
        if group.together is None and expected is None:
            expected = evaluate(case)
        basis = group.together or expected
        assert basis is not None
        if self.inbox.causes.surely_fatal(Trial(case, basis)) and self.source.rng.random() > _RETRY:
            return False
        self._current = case
        rows = self.executor.execute(group, expected)
        self._current = None
        self._yields[origin] += (bool(rows) + 1e-4 - self._yields[origin]) / 500
        self.tally.kept += len(rows)
        self._promoted.extend((group.at(row), "credit") for row in rows if row)
        if self.tally.models % 64 == 0:
            self._avoid_what_is_lacked()
        if self.settings.sample and self.tally.models % 37 == 0:
            put(Path(self.settings.sample), codec.encode(case))
        return 0 in rows

    def _with_siblings(self, proposal: Proposal) -> Siblings:
        case, expected = proposal
        if expected is not None and expected.outputs is None:
            return alone(case)
        slow = self.engine.support.slow_load
        most = min(48 if slow else 6, self.budget - self.tally.cases)
        return siblings(self.source, case, most, 12 if slow else 1 + (self.source.rng.random() < 0.8))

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
        self._recent.add(hash(data))
        return bool(self.executor.execute(alone(case), None))

    def _failed(self, trial: Trial, verdict: Verdict) -> None:
        sibling = self._current is not None and trial.case is not self._current
        if self.replays_failures and sibling and self.inbox.causes.explain(trial, verdict) is None:
            self._promoted.append((trial.case, "failure"))
        else:
            self.inbox.add(trial, verdict)

    def _decode(self, data: bytes) -> Case | None:
        case = self._decoded.get(data) or (self._latest[1] if data == self._latest[0] else None)
        if case is None:
            try:
                case = codec.decode(data)
            except BadInput:
                return None
            self._remember(data, case)
        return case if case.graph.nodes else None

    def _remember(self, data: bytes, case: Case) -> None:
        self._decoded[data] = case
        self._decoded_bytes += len(data) + _CACHE_ENTRY
        while self._decoded_bytes > _CACHE_BYTES:
            oldest = next(iter(self._decoded))
            self._decoded_bytes -= len(oldest) + _CACHE_ENTRY
            del self._decoded[oldest]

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
