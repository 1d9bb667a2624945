"""The campaign's side of a fuzzing process."""

import base64
import json
import os
import subprocess
import sys
import tempfile
import time
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from onnxfuzz.campaign.settings import Settings, Tally
from onnxfuzz.errors import HarnessError

_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Handle:
    """`state` goes from "starting" to "paused" and "running" by turns, and ends as "done" or "idle"."""

    def __init__(self, settings: Settings, target: str, engine: str, seed: int) -> None:
        self.target, self.engine = target, engine
        self.state = "starting"
        self.since = time.monotonic()
        """When the state last changed."""
        self.version = ""
        self.tally = Tally()
        self.features: dict[str, int] = {}
        self.reached = 0
        """The native blocks that it has reached, as bits."""
        self.waiting = 0
        self.allowed = 0
        """The number of cases that its tally may reach in this turn."""
        self._buffer = b""
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `close`
        argument = json.dumps([asdict(settings), target, engine, seed], default=str)
        # -P keeps a user's own `onnx.py` or `random.py` out. A fixed hash seed makes a seeded run repeatable.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "onnxfuzz.campaign.job", argument],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
            env={**os.environ, **_ONE_THREAD, "PYTHONHASHSEED": "0"},
        )

    def fileno(self) -> int:
        assert self._process.stdout is not None
        return self._process.stdout.fileno()

    def take_turn(self, seconds: float, cases: int, grace: float) -> None:
        """`grace` is how long from now an investigation may last."""
        self.allowed = self.tally.cases + cases
        self._order({"seconds": seconds, "cases": cases, "grace": grace}, "running")

    def finish(self, grace: float) -> None:
        self._order({"grace": grace}, "finishing")

    def read(self) -> None:
        """Take in what the process has written. Call it when `select` says so."""
        chunk = os.read(self.fileno(), 1 << 20)
        if not chunk:
            self._log.seek(max(self._log.seek(0, os.SEEK_END) - 2000, 0))
            tail = self._log.read().decode(errors="replace")
            code = self._process.wait()
            raise HarnessError(
                f"the fuzzer of {self.target} on {self.engine} ended with status {code}:\n{tail}"
            )
        *lines, self._buffer = (self._buffer + chunk).split(b"\n")
        for line in lines:
            self._take(json.loads(line))

    def close(self) -> None:
        for stream in (self._process.stdin, self._process.stdout, self._log):
            if stream is not None:
                stream.close()
        try:
            self._process.wait(3 if self.state in ("done", "idle") else 0.3)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _order(self, order: dict[str, Any], state: str) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):  # `read` reports why it is gone.
            self._process.stdin.write(json.dumps(order).encode() + b"\n")
        self.state, self.since = state, time.monotonic()

    def _take(self, event: dict[str, Any]) -> None:
        kind = event["event"]
        if kind == "error":
            raise HarnessError(event["message"])
        self.version = event.get("version", self.version)
        self.features = event.get("features", self.features)
        self.waiting = event.get("waiting", self.waiting)
        if "tally" in event:
            self.tally = Tally(**{**event["tally"], "verdicts": Counter(event["tally"]["verdicts"])})
        if "reached" in event:
            self.reached = int.from_bytes(zlib.decompress(base64.b64decode(event["reached"])))
        if kind in ("done", "idle") or (kind in ("ready", "paused") and self.state != "finishing"):
            self.state = "paused" if kind == "ready" else kind
