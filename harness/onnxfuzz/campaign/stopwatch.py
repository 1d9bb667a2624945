"""Measures what a case costs in CPU time. Wall time would mostly measure how busy the machine is."""

import time

from onnxfuzz.engines.engine import Engine

_NEW_WORKER = 0.02
"""About the seconds that it takes to see a worker die, and to fork and warm up the next."""


class Stopwatch:
    """Counts the CPU time of this process and of the engine's worker."""

    def __init__(self, engine: Engine) -> None:
        self._supervisor = engine.supervisor
        self._own, self._worker, self._theirs = time.process_time(), 0, 0.0

    def lap(self, ran: bool = True) -> float:
        """Return the CPU seconds since the last lap. `ran` says whether the engine was used."""
        before, self._own = self._own, time.process_time()
        return self._own - before + (self._worker_lap() if ran else 0)

    def _worker_lap(self) -> float:
        earlier, self._worker = self._worker, self._supervisor.process.worker
        before = self._theirs if earlier == self._worker else 0
        try:
            # The id that clock_getcpuclockid gives, which Python does not wrap.
            self._theirs = time.clock_gettime(~self._worker << 3 | 2) if self._worker else 0
        except OSError:
            self._theirs = before
        return self._theirs - before + _NEW_WORKER * bool(earlier and earlier != self._worker)
