"""A fuzzing process: one target on one engine, taking turns with the others.

Its standard input is a socket to the campaign. It ends when that closes, so it cannot outlive the campaign.
"""

import gc
import math
import os
import select
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from onnxfuzz.campaign.messages import GRACE, Failed, Finish, FuzzerState, Reached, Report, Start, Turn
from onnxfuzz.campaign.signals import STOPPING
from onnxfuzz.engines import deadline
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.user_profiles import using
from onnxfuzz.errors import OnnxfuzzError, OutOfTime

_REPORT_EVERY = 0.25
_LAST_SECONDS = 5
"""The seconds that the process may take to finish once the campaign has gone."""


class Job:
    def __init__(self, start: Start, channel: "Connection[Any, Any]") -> None:
        self._start, self._settings, self._channel = start, start.settings, channel
        self._engine = Engine(
            start.engine,
            coverage=start.settings.native_coverage,
            asan=start.settings.asan,
            emulates=start.settings.cpus,
        )
        self._stack = ExitStack()
        self._others: list[Engine] | None = None
        self._state = FuzzerState.STARTING
        self._next_report = self._fuzzed = 0.0
        self._deadline = math.inf
        """The time at which triage must stop too."""

    def run(self) -> Report:
        """Take turns until told to finish, and return the last report."""
        # Import this now, while the engine's process is importing its runtime.
        from onnxfuzz.campaign.fuzzer import Fuzzer
        from onnxfuzz.campaign.offered import offered
        from onnxfuzz.campaign.reach import supported
        from onnxfuzz.campaign.targets import source_for
        from onnxfuzz.triage.baseline import baseline_of

        start, settings, engine = self._start, self._settings, self._engine
        for level in settings.cpus:
            engine.require_cpu(level)
        support = offered(engine)
        source = source_for(
            start.target, support, start.seed, settings.ops, settings.dtypes, settings.regions
        )
        if source is None:
            return Report(FuzzerState.IDLE, engine.version)
        # The machine's own level is the one that most users run.
        older = engine.cpus[1:] if settings.every_cpu else ()
        source.cpus = settings.cpus or tuple(level for old in older for level in ("", old)) or ("",)
        engine.self_test()
        baseline = self._stack.enter_context(baseline_of(engine, settings.baseline, settings.reports))
        self._fuzzer = fuzzer = Fuzzer(
            start.target, source, engine, settings, self._other_engines, baseline, start.first
        )
        np.seterr(all="ignore")
        gc.enable()
        gc.freeze()
        gc.set_threshold(20_000)  # Otherwise each queue of cases triggers several useless collections.
        order = self._pause()
        with self._in_time():
            fuzzer.failures.resume()
        while isinstance(order, Turn):
            with self._in_time():
                self._take_turn(order)
            order = self._pause()
        with self._in_time():
            while fuzzer.failures.waiting and not self._must_stop():
                with fuzzer.faults:
                    fuzzer.failures.work(None, self._must_stop)
        if fuzzer.failures.waiting or fuzzer.failures.postponed:
            fuzzer.tally.note(
                f"some failures wait in {settings.reports / 'pending'}; the next run will triage them"
            )
        report = self._report(FuzzerState.DONE, reached := self._reached())
        reached.supported = supported(support)
        with self._in_time():
            reached.code = fuzzer.code_reached()
        return report

    def close(self) -> None:
        self._stack.close()
        for engine in [self._engine, *(self._others or ())]:
            engine.close()

    @contextmanager
    def _in_time(self) -> Iterator[None]:
        """Abandon the block if it is still waiting for an engine nearly one timeout after the
        campaign's end.
        """
        overrun = max(deadline.OVERRUN * self._engine.timeout - GRACE, 0)
        with deadline.within(self._deadline + overrun - time.monotonic()), suppress(OutOfTime):
            yield

    def _take_turn(self, turn: Turn) -> None:
        fuzzer, tally = self._fuzzer, self._fuzzer.tally
        # A campaign that is limited only by `--runs` ignores the clock, so that it can be repeated.
        timed = self._settings.seconds is not None
        ends, budget = time.monotonic() + turn.seconds, tally.cases + turn.cases
        while True:
            began = time.monotonic()
            fuzzer.step(budget - tally.cases, began + _REPORT_EVERY if timed else math.inf)
            self._fuzzed += time.monotonic() - began
            if fuzzer.failures:
                known = len(tally.finding_ids)
                with fuzzer.faults:
                    fuzzer.failures.work(self._fuzzed if timed else None, self._must_stop)
                self._next_report *= len(tally.finding_ids) == known
            found = self._settings.stop_at_first and fuzzer.failures.fresh
            if found or tally.cases >= budget or time.monotonic() >= ends or self._must_stop():
                return

    def _must_stop(self) -> bool:
        """Whether to stop. Long work calls this often, so it also sends progress reports to the campaign."""
        now = time.monotonic()
        if now >= self._next_report:
            self._next_report = now + _REPORT_EVERY
            self._channel.send(self._report(self._state))
        return now > self._deadline or bool(select.select([self._channel], [], [], 0)[0])

    def _pause(self) -> Turn | Finish:
        self._channel.send(self._report(FuzzerState.PAUSED, self._reached()))
        order: Turn | Finish = self._channel.recv()
        self._deadline = time.monotonic() + order.grace
        self._state = FuzzerState.RUNNING if isinstance(order, Turn) else FuzzerState.FINISHING
        return order

    def _other_engines(self) -> list[Engine]:
        if self._others is None:
            self._others = [Engine(spec) for spec in self._settings.engines if spec != self._engine.spec]
        return self._others

    def _reached(self) -> Reached:
        coverage = self._engine.coverage
        blocks = int.from_bytes(np.packbits(coverage.reached()).tobytes()) if coverage else 0
        executor = self._fuzzer.executor
        return Reached(executor.features.counts(), blocks, trials=dict(executor.trials))

    def _report(self, state: FuzzerState, reached: Reached | None = None) -> Report:
        fuzzer, coverage = self._fuzzer, self._engine.coverage
        fuzzer.tally.blocks = coverage.blocks if coverage else 0
        fuzzer.tally.features = len(fuzzer.executor.features)
        return Report(state, self._engine.version, fuzzer.tally, fuzzer.failures.waiting, reached)


def _end_with_the_campaign() -> None:
    """End this process when the campaign ends, even if it is waiting for a stuck engine and cannot read its
    input.
    """
    hang_up = select.poll()
    hang_up.register(0, 0)
    hang_up.poll()
    time.sleep(_LAST_SECONDS)
    os._exit(0)


def main() -> None:
    gc.disable()  # Imports leave no garbage to collect.
    for number in STOPPING:  # The campaign's process handles these signals.
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPPING)
    threading.Thread(target=_end_with_the_campaign, daemon=True).start()
    channel: Connection[Any, Any] = Connection(0)
    job = None
    last: Report | Failed
    try:
        start: Start = channel.recv()
        with using(start.settings.profiles):
            job = Job(start, channel)
            last = job.run()
    except Exception as error:
        last = Failed(str(error) if isinstance(error, OnnxfuzzError | OSError) else traceback.format_exc())
    try:
        if job:
            job.close()
        channel.send(last)
    finally:
        os._exit(0)  # Exit even if the last report could not be sent.


if __name__ == "__main__":
    main()
