"""The fuzzing loop of one target on one engine: propose, run, judge, keep.

Each step is done for a whole queue of cases at a time. If the generator, the runtime and the oracle took
turns case by case, they would evict each other from the processor's caches.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from onnxfuzz.campaign import corpus, reach
from onnxfuzz.campaign.branches import Branches
from onnxfuzz.campaign.executor import Executed, Executor
from onnxfuzz.campaign.failures import FailureQueue
from onnxfuzz.campaign.faults import Faults
from onnxfuzz.campaign.schedule import Credit, Schedule
from onnxfuzz.campaign.settings import Settings, Tally
from onnxfuzz.campaign.solver import Solver, WatchedCase
from onnxfuzz.campaign.stopwatch import Stopwatch
from onnxfuzz.campaign.varying import feeds_for, variants_for
from onnxfuzz.case import codec
from onnxfuzz.case.model import Array, Case
from onnxfuzz.case.processors import emulated
from onnxfuzz.engines.batch import Batch
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import TimedOut
from onnxfuzz.errors import BadInput, OutOfTime
from onnxfuzz.generate import favour, mutate
from onnxfuzz.generate.departures import Listener
from onnxfuzz.generate.feeds import Feeds, alone
from onnxfuzz.generate.source import Source
from onnxfuzz.triage.baseline import Baseline

_QUEUE = 64
_RECENT = 50_000
_LACKED = 12
_RESCAN_SECONDS = 2
_STORED_SHARE, _DEFERRED_SHARE = 0.7, 0.1
_CPU_TURN = 1000
"""How many models run in a row under one instruction set.

The first turns are shorter, so that each set gets one.
"""
_USUAL_SECONDS = 0.002
"""The rough time that one model takes. Costs are given to the schedule in this unit."""


@dataclass(slots=True)
class _Queued:
    feeds: Feeds
    credit: Credit = ()
    """The schedule's choices that produced this case. A variant and a corpus entry have none."""
    stored: Path | None = None
    """The case's file, if it comes from the corpus."""
    probe: WatchedCase | None = None
    new_branch: bool = False
    seconds: float = 0
    listen: Listener | None = None


def _for_the_corpus(case: Case) -> Case:
    """Remove an emulated CPU level, so that the corpus can be replayed and pruned without an emulator.

    A campaign on Arm sets the level again.
    """
    return case._replace(options=case.options._replace(cpu="")) if emulated(case.options.cpu) else case


class Fuzzer:
    def __init__(
        self,
        target: str,
        source: Source,
        engine: Engine,
        settings: Settings,
        others: Callable[[], Sequence[Engine]] = tuple,
        baseline: Baseline | None = None,
        first: bool = True,
    ) -> None:
        """The `first` fuzzer of a target starts with the sweep, unless the corpus has cases for
        that target.
        """
        self.source, self.engine, self.settings = source, engine, settings
        self.tally = Tally()
        self.failures = FailureQueue(engine, settings.reports, self.tally, others, baseline)
        self.executor = Executor(engine, self.tally)
        self.faults = Faults(self.tally)
        self._branches = Branches()
        self.solver = Solver(source, engine)
        self._corpus = corpus.Shelf(corpus.folders(settings.corpus, engine.name, target, settings.seeds))
        self._schedule = Schedule(source, self.solver, settings.guided, first and not self._corpus.has_work())
        self._choices = iter(self._schedule)
        self._watch = Stopwatch(engine)
        self._next_scan, self._next_cpu = 0.0, 16
        self._queue: deque[_Queued] = deque()
        self._deferred: deque[Path] = deque()
        """Corpus entries that a campaign on Arm runs last, because their kernels differ least from x86's."""
        self._firsts: list[tuple[Path, Array]] = []
        self._recent: set[int] = set()
        lacks = []
        if engine.coverage_note:
            lacks.append(f"{engine.spec} has no native coverage: {engine.coverage_note}")
        if not self._branches.measured:
            lacks.append("without atheris, the branches of onnxfuzz's own kernels do not guide the run")
        if lacks:
            self.tally.note("; ".join(lacks))

    def step(self, room: int, until: float = math.inf) -> None:
        """Propose, run and judge one queue of at most `room` cases.

        Those not run by `until` wait for the next step.
        """
        self._watch.lap()
        if (models := self.tally.models) >= self._next_cpu:
            self._next_cpu = models + min(models // 2 + 16, _CPU_TURN)
            self.source.next_cpu()
        self._fill(room, until)
        # Group the cases by CPU level, because each change of level needs a new worker.
        self._queue = deque(sorted(self._queue, key=lambda queued: queued.feeds.case.options.cpu))
        is_known = self.failures.is_known if self.settings.triage else None
        for queued, batch in self._run(until):
            with self.faults:
                try:
                    result = self.executor.judge(queued.feeds, batch, is_known)
                except OutOfTime:
                    self._postpone(queued.feeds, batch)
                    continue
                for failure in result.failures if self.settings.triage else ():
                    self.failures.add(*failure)
                queued.seconds += self._watch.lap()
                self._learn(queued, result)
        for (op, dtype), refusals in self.executor.lacked.items():
            if refusals >= _LACKED:
                self.source.avoid(op, dtype)

    def code_reached(self) -> reach.Code:
        cases = reach.witnesses(self.engine.coverage, self._firsts)
        return reach.code_reached(self.engine, cases, self.solver.movable, self.executor.traps)

    def _postpone(self, feeds: Feeds, batch: Batch) -> None:
        """Save for the next campaign the runs that there was no time to judge, or the one that timed out."""
        rows = [row for row in range(feeds.count) if batch.outcome(row) is not None]
        hung = [row for row in rows if isinstance(batch.outcome(row), TimedOut)]
        for row in (hung[:1] or rows) if self.settings.triage else ():
            self.failures.postpone(feeds.at(row))

    def _fill(self, room: int, until: float) -> None:
        queue = self._queue
        while (room_left := room - sum([queued.feeds.count for queued in queue])) < 0:
            queue.pop()
        # The queue starts short, so that even the briefest campaign runs something.
        length = 1 if self.engine.support.slow_load else min(_QUEUE, self.tally.models + 1)
        if time.monotonic() >= self._next_scan:
            self._corpus.scan()
            self._next_scan = time.monotonic() + _RESCAN_SECONDS if self.settings.jobs > 1 else math.inf
        for _ in range(4 * _QUEUE):
            if len(queue) >= length or not room_left or time.monotonic() > until:
                break
            with self.faults:
                if queued := self._next(room_left):
                    queue.append(queued)
                    room_left -= queued.feeds.count

    def _next(self, room: int) -> _Queued | None:
        """Choose the next case.

        Corpus entries go first, except under emulation, where they could fill the whole campaign and so take
        turns with new cases.
        """
        source, unread = self.source, self._corpus.unread
        if unread and not (emulated(source.cpus[0]) and source.rng.random() > _STORED_SHARE):
            return self._stored(unread.pop(), favoured_only=favour.steers(source))
        if self._deferred and not unread and source.rng.random() < _DEFERRED_SHARE:
            return self._stored(self._deferred.popleft(), favoured_only=False)
        return self._proposed(room)

    def _stored(self, entry: Path, favoured_only: bool) -> _Queued | None:
        """Load a corpus entry that this process has not run yet."""
        problems: dict[Path, BadInput] = {}
        for path, case in corpus.read([entry], problems):
            if favoured_only and not favour.is_favoured(case):
                self._deferred.append(path)
            elif case.graph.nodes and mutate.in_focus(self.source, case) and self._is_new(case):
                return _Queued(alone(self.source.on_wanted_cpu(case)), stored=path)
        for path, problem in problems.items():
            self.tally.note(f"the corpus entry {path} was skipped: {problem}", most=5)
        return None

    def _proposed(self, room: int) -> _Queued | None:
        (credit, make, listen), branches, queued = next(self._choices), len(self._branches), None
        try:
            proposal, probe = make()
            if proposal and not probe:
                proposal = favour.steered(self.source, proposal)
            if proposal and self._is_new(proposal.case):
                feeds = feeds_for(self.source, *proposal, 1 if probe else room)
                queued = _Queued(feeds, credit, None, probe, len(self._branches) > branches, listen=listen)
        finally:  # Give a proposal that is empty, or that raised, a reward of zero.
            seconds = self._watch.lap(ran=False)
            if queued:
                queued.seconds = seconds
            else:
                self._reward(credit, 0, seconds)
        return queued

    def _run(self, until: float) -> list[tuple[_Queued, Batch]]:
        """Run the queue, stopping after a case that kills or hangs the worker, since that must be triaged
        first.
        """
        ran = []
        while self._queue:
            queued = self._queue.popleft()
            with self.faults:
                try:
                    if queued.probe:
                        batch = self.solver.run(queued.feeds.case, queued.probe)
                    else:
                        batch = self.executor.run(queued.feeds)
                except OutOfTime:
                    break  # This case counts as never run. The cases before it are still judged.
                queued.seconds += self._watch.lap()
                ran.append((queued, batch))
                if batch.cut_short or time.monotonic() > until:
                    break
        return ran

    def _learn(self, queued: _Queued, result: Executed) -> None:
        feeds, settings = queued.feeds, self.settings
        rows = result.new_rows or [0] * queued.new_branch
        # Take the square root: an operator's first case reaches hundreds of blocks, which says little about
        # its next.
        gain = math.sqrt(len(result.new_blocks)) + 0.3 * bool(rows)
        self._reward(queued.credit, gain, queued.seconds)
        if queued.listen:
            queued.listen(feeds.case, result.passed, bool(result.failures))
        if queued.stored is not None:
            # An emulated run has no coverage, so trust that the entry was useful when it was kept on x86.
            if rows or not self._corpus.is_work(queued.stored) or emulated(feeds.case.options.cpu):
                self._schedule.add_parent(queued.stored, len(codec.encode(feeds.case)), max(gain, 1))
                self._first_to_reach(queued.stored, result.new_blocks)
            return
        for row in rows if settings.guided else ():
            if len(data := codec.encode(_for_the_corpus(feeds.at(row)))) <= corpus.MAX_CASE_BYTES:
                entry = self._corpus.keep(data)
                self._schedule.add_parent(entry, len(data), gain / len(rows))
                if row == rows[0]:
                    self._first_to_reach(entry, result.new_blocks)
                self.tally.kept += 1
        if settings.sample and self.tally.models % 37 == 0:
            corpus.put(Path(settings.sample), codec.encode(feeds.case))
        if queued.credit and result.passed:  # The variants of a failure would only show it again.
            self._branches.count(feeds.case)
            # A departure is a variant already, so it gets another only if it reached something new.
            variants = variants_for(self.source, feeds, gain) if gain or not queued.listen else []
            self._queue.extend([_Queued(variant) for variant in variants if self._is_new(variant.case)])

    def _first_to_reach(self, entry: Path, blocks: Array) -> None:
        if len(blocks):
            self._firsts.append((entry, blocks))
            self.solver.add(entry, blocks)

    def _reward(self, credit: Credit, gain: float, seconds: float) -> None:
        # A campaign that is limited only by `--runs` ignores the clock, so that it can be repeated.
        cost = 1 if self.settings.seconds is None else min(seconds / _USUAL_SECONDS, 200)
        for arm in credit:
            arm.reward(gain, cost)

    def _is_new(self, case: Case) -> bool:
        """Remember a case, and return whether it differs from all the recent ones."""
        if len(self._recent) > _RECENT:
            self._recent.clear()
        count = len(self._recent)
        feeds = [(feed.shape, feed.tobytes()) for feed in case.feeds]
        self._recent.add(hash((codec.model_bytes(case.graph), case.options, *feeds)))
        return len(self._recent) > count
