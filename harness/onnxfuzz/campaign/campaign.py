"""A campaign: it shares the time among targets and engines, and adds up what their fuzzers report."""

import os
import select
import time
from collections import Counter
from collections.abc import Callable

from onnxfuzz.campaign.handle import Handle
from onnxfuzz.campaign.lanes import Lane
from onnxfuzz.campaign.messages import GRACE, FuzzerState, Start, Turn
from onnxfuzz.campaign.settings import Settings, Summary, Tally
from onnxfuzz.campaign.signals import on_signals
from onnxfuzz.errors import BadInput
from onnxfuzz.report.history import EngineRun, Point, record_run, timestamp, united
from onnxfuzz.triage.store import Store
from onnxfuzz.triage.stored import FAILING

DEFAULT_TARGETS = ("div", "lstm", "graph")
_AT_WORK = (FuzzerState.PAUSED, FuzzerState.RUNNING, FuzzerState.FINISHING)
_TURN = 3.0
_TURN_CASES = 2000
_FOREVER = 1e9
_PATIENCE = 300.0
"""The seconds to wait for a fuzzer that is stuck.

One that only waits for its engine stops at its own deadline.
"""
_START_UP = 3.0
"""At most this many seconds of the first start count towards `--time`.

The rest is one-off work that is cached.
"""


def run_campaign(
    settings: Settings, on_progress: Callable[[Summary], None] = lambda summary: None
) -> Summary:
    """Fuzz until the time or the cases are used up. SIGINT and SIGTERM end it early, with nothing lost."""
    for folder in (settings.corpus, settings.reports):
        folder.mkdir(parents=True, exist_ok=True)
    campaign = _Campaign(focused(settings), on_progress)
    with on_signals(campaign.summary.interrupt):
        try:
            campaign.run()
        finally:
            campaign.close()
    summary = campaign.summary
    if summary.cases:
        record_run(settings.reports, summary)
    return summary


def focused(settings: Settings) -> Settings:
    """Turn the user's own models, if there are any, into seeds, and limit the settings to them."""
    if not settings.models:
        return settings
    # This import is slow, because it loads all the kernels.
    from onnxfuzz.campaign.around import around_models

    return around_models(settings)


class _Campaign:
    def __init__(self, settings: Settings, on_progress: Callable[[Summary], None]) -> None:
        self.settings, self.on_progress = settings, on_progress
        self.store = Store(settings.reports)
        self.summary = Summary(timestamp())
        targets = dict.fromkeys(settings.targets or DEFAULT_TARGETS)
        self.lanes = [
            Lane(target, engine) for engine in dict.fromkeys(settings.engines) for target in targets
        ]
        self.handles: list[Handle] = []
        self._turns: dict[Handle, Tally] = {}
        """The tally with which each running fuzzer began its turn."""
        self._cpu = sum(os.times()[:4])
        self._began = time.monotonic()
        self._end: float | None = None
        self._grace = 120.0 if settings.seconds is None else GRACE

    def run(self) -> None:
        while not self.summary.interrupted and self._goes_on():
            self._listen()
        deadline = time.monotonic() + self._grace if self._end is None else self._end + self._grace
        self._finish(deadline)
        for lane in () if self.summary.interrupted or self._found_enough() else self.lanes:
            if not any(handle.tally.cases for handle in lane.handles):
                self.summary.notes.append(
                    f"the campaign ended before {lane.target} had a turn on {lane.engine}"
                )

    def close(self) -> None:
        for handle in self.handles:
            handle.close()
        self._add_up()
        self.summary.cpu_seconds = round(sum(os.times()[:4]) - self._cpu, 3)

    def _goes_on(self) -> bool:
        """Hand out turns while a job is free. Return False once there is nothing more to do."""
        settings, now = self.settings, time.monotonic()
        self._settle(now)
        if (
            self._end is None
            and settings.seconds is not None
            and any(h.state is FuzzerState.PAUSED for h in self.handles)
        ):
            self._end = now + max(
                settings.seconds - min(now - self._began, _START_UP), min(settings.seconds, 1) / 2
            )
        # Keep the end of the time for triaging the failures that are still queued.
        reserve = min(sum(handle.waiting for handle in self.handles), (settings.seconds or 0) / 8, 30)
        if (self._end is not None and now >= self._end - reserve) or self._found_enough():
            return False
        while (
            self.lanes
            and self._count(FuzzerState.STARTING, FuzzerState.RUNNING) < settings.jobs
            and self._give_turn(now)
        ):
            pass
        return self._count(FuzzerState.STARTING, FuzzerState.RUNNING) > 0

    def _give_turn(self, now: float) -> bool:
        settings = self.settings
        cases = 1 << 60
        if settings.runs is not None:
            spent = sum(h.allowed if h.state is FuzzerState.RUNNING else h.tally.cases for h in self.handles)
            share = -(-settings.runs // (len(self.lanes) * settings.jobs))
            cases = min(settings.runs - spent, share, _TURN_CASES)
            if cases <= 0:
                return False
        seconds = _FOREVER if settings.seconds is None else min(_TURN, settings.seconds / len(self.lanes) / 4)

        def claim(lane: Lane) -> tuple[bool, float]:
            """Rank a lane for the next turn. One whose processes are all busy comes last."""
            free = not lane.handles or any(h.state is FuzzerState.PAUSED for h in lane.handles)
            return not free, lane.used + sum(h.state is not FuzzerState.PAUSED for h in lane.handles)

        lane = min(self.lanes, key=claim)
        handle = next((h for h in lane.handles if h.state is FuzzerState.PAUSED), None)
        if handle is None:
            seed = settings.seed + 1_000_003 * len(lane.handles)
            lane.handles.append(Handle(Start(settings, lane.target, lane.engine, seed, not lane.handles)))
            self.handles.append(lane.handles[-1])
            return True
        left = _FOREVER if self._end is None else self._end - now
        self._turns[handle] = handle.tally
        handle.take_turn(Turn(min(seconds, left), cases, left + self._grace))
        return True

    def _settle(self, now: float) -> None:
        """Charge finished turns to their lanes, and drop the lanes that have nothing to generate."""
        for lane in list(self.lanes):
            for handle in lane.handles:
                if handle.state is FuzzerState.PAUSED and handle in self._turns:
                    before, after = self._turns.pop(handle), handle.tally
                    lane.record(after.models - before.models, after.kept - before.kept)
                    cost = after.cases - before.cases if self.settings.seconds is None else now - handle.since
                    lane.used += cost / lane.weight(self.lanes)
            if any(handle.state is FuzzerState.IDLE for handle in lane.handles):
                self.lanes.remove(lane)
                focus = " with that --op and --dtype" if self.settings.ops or self.settings.dtypes else ""
                note = f"{lane.engine} supports no case of the target {lane.target}{focus}"
                if not self.lanes:
                    raise BadInput(f"{note}, so nothing was tested")
                if self.settings.targets or not focus:
                    self.summary.notes.append(note)

    def _found_enough(self) -> bool:
        if not self.settings.stop_at_first or not self.summary.finding_ids:
            return False
        self.store.reload()
        return any(self.store.state(finding_id) in FAILING for finding_id in self.summary.finding_ids)

    def _finish(self, deadline: float) -> None:
        """Let the fuzzers triage their queued failures, running as many at a time as there are jobs."""
        hurried: set[Handle] = set()
        patience = deadline + _PATIENCE
        while self._count(*_AT_WORK) and time.monotonic() < patience:
            hurry = self.summary.interrupted or self._found_enough()
            for handle in self.handles:
                if hurry and handle not in hurried and handle.state in _AT_WORK:
                    hurried.add(handle)
                    handle.finish(0)
                    patience = min(patience, time.monotonic() + 5)
                elif handle.state is FuzzerState.PAUSED and (
                    not handle.waiting or self._count(FuzzerState.FINISHING) < self.settings.jobs
                ):
                    handle.finish(deadline - time.monotonic())
            self._listen()

    def _listen(self) -> None:
        alive = [
            handle for handle in self.handles if handle.state not in (FuzzerState.DONE, FuzzerState.IDLE)
        ]
        for handle in select.select(alive, [], [], 0.2)[0]:
            handle.read()
        self._add_up()
        self.on_progress(self.summary)

    def _count(self, *states: FuzzerState) -> int:
        return sum(handle.state in states for handle in self.handles)

    def _add_up(self) -> None:
        summary, tallies = self.summary, [handle.tally for handle in self.handles]
        summary.seconds = round(time.monotonic() - self._began, 2)
        summary.targets = tuple(dict.fromkeys(lane.target for lane in self.lanes))
        summary.engines = {h.engine: h.version for h in self.handles if h.version}
        summary.cases = sum(tally.cases for tally in tallies)
        summary.models = sum(tally.models for tally in tallies)
        summary.kept = sum(tally.kept for tally in tallies)
        summary.faults = sum(tally.faults for tally in tallies)
        summary.dropped = sum(tally.dropped for tally in tallies)
        summary.waiting = sum(handle.waiting for handle in self.handles)
        summary.verdicts = dict(sum((tally.verdicts for tally in tallies), Counter[str]()))
        for tally in tallies:
            summary.finding_ids += [name for name in tally.finding_ids if name not in summary.finding_ids]
            summary.notes += [note for note in tally.notes if note not in summary.notes]
        timeline = summary.timeline
        due = not timeline or summary.seconds >= timeline[-1]["seconds"] + max(0.5, summary.seconds / 200)
        if not due and self._count(*_AT_WORK):
            return
        features: Counter[str] = Counter()
        for engine in summary.engines:
            part = summary.by_engine.setdefault(engine, EngineRun())
            _unite([handle for handle in self.handles if handle.engine == engine], part, summary.seconds)
            summary.blocks[engine] = part.timeline[-1]["blocks"]
            features.update(part.features)
        summary.features = dict(features)
        summary.add_point(max([len(features), *(tally.features for tally in tallies)]))


def _unite(handles: list[Handle], part: EngineRun, seconds: float) -> None:
    """Update an engine's part of the summary from its processes.

    Their tallies are more recent than their reports of what they reached.
    """
    features: Counter[str] = Counter()
    blocks = 0
    code: dict[str, dict[str, tuple[int, int]]] = {}
    for reached in (handle.reached for handle in handles):
        features.update(reached.features)
        blocks |= reached.blocks
        part.supported = reached.supported or part.supported
        for group, names in reached.code.items():
            for name, (bits, total) in names.items():
                code.setdefault(group, {})[name] = bits | code.get(group, {}).get(name, (0, 0))[0], total
    part.features = dict(features)
    part.trials = united(*(handle.reached.trials for handle in handles))
    part.code = {
        group: {name: [bits.bit_count(), total] for name, (bits, total) in names.items()}
        for group, names in code.items()
    }
    tallies = [handle.tally for handle in handles]
    part.timeline.append(
        Point(
            seconds=seconds,
            cases=sum(tally.cases for tally in tallies),
            blocks=max(blocks.bit_count(), *(tally.blocks for tally in tallies)),
            features=max(len(features), *(tally.features for tally in tallies)),
        )
    )
