"""The campaign's handle on one fuzzing process."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import Pipe

from onnxfuzz.campaign.messages import Failed, Finish, FuzzerState, Reached, Report, Start, Turn
from onnxfuzz.campaign.settings import Tally
from onnxfuzz.campaign.signals import STOPPING
from onnxfuzz.errors import HarnessError

_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Handle:
    def __init__(self, start: Start) -> None:
        self.target, self.engine = start.target, start.engine
        self.state = FuzzerState.STARTING
        self.since = time.monotonic()
        """When the process was last sent a message."""
        self.version = ""
        self.tally = Tally()
        self.reached = Reached()
        self.waiting = 0
        self.allowed = 0
        """The number of cases that its tally may reach in this turn."""
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `close`
        self._channel, theirs = Pipe()
        # The child inherits the blocked signals, so a Ctrl-C cannot kill it before it has started to ignore
        # them.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOPPING)
        try:
            # -P stops a user's own `onnx.py` from being imported. A fixed hash seed makes a seeded run
            # repeatable.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "onnxfuzz.campaign.job"],
                stdin=theirs.fileno(),
                stdout=self._log,
                stderr=self._log,
                env={**os.environ, **_ONE_THREAD, "PYTHONHASHSEED": "0"},
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()
        self._order(start, FuzzerState.STARTING)

    def fileno(self) -> int:
        return self._channel.fileno()

    def take_turn(self, turn: Turn) -> None:
        self.allowed = self.tally.cases + turn.cases
        self._order(turn, FuzzerState.RUNNING)

    def finish(self, grace: float) -> None:
        self._order(Finish(grace), FuzzerState.FINISHING)

    def read(self) -> None:
        """Read the next report. Call this when `select` says that one is ready."""
        try:
            report: Report | Failed = self._channel.recv()
        except (EOFError, OSError):
            code = self._process.wait()
            self._log.seek(max(self._log.seek(0, os.SEEK_END) - 2000, 0))
            tail = self._log.read().decode(errors="replace")
            raise HarnessError(
                f"the fuzzer of {self.target} on {self.engine} ended with status {code}:\n{tail}"
            ) from None
        if isinstance(report, Failed):
            raise HarnessError(report.message)
        self.version, self.tally, self.waiting = report.version, report.tally, report.waiting
        self.reached = report.reached or self.reached
        # A report may have been sent before the process got our order to finish.
        if self.state is not FuzzerState.FINISHING or report.state is FuzzerState.DONE:
            self.state = report.state

    def close(self) -> None:
        self._channel.close()
        self._log.close()
        try:
            self._process.wait(3 if self.state in (FuzzerState.DONE, FuzzerState.IDLE) else 0.3)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _order(self, order: Start | Turn | Finish, state: FuzzerState) -> None:
        with suppress(ConnectionError):  # `read` will report why the process has gone.
            self._channel.send(order)
        self.state, self.since = state, time.monotonic()
