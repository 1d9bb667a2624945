"""A fuzzing process. libFuzzer never returns, so each target and engine gets its own, and takes turns.

It reads orders from standard input and writes reports to standard output, one JSON object a line. It ends
when its input does, so it cannot outlive the campaign.
"""

import base64
import json
import os
import select
import signal
import sys
import threading
import time
import traceback
import zlib
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from onnxfuzz.campaign.settings import Settings
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import OnnxfuzzError

_REPORT_EVERY = 0.25
_LAST_SECONDS = 5
"""How long it may take to finish once the campaign is gone."""


class Job:
    def __init__(self, settings: Settings, target: str, spec: str, seed: int) -> None:
        self.settings, self.target, self.seed = settings, target, seed
        self._out = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
        self._engine = Engine(spec, coverage=settings.native_coverage, asan=settings.asan)
        self._others: list[Engine] | None = None
        self._turn_ends = self._next_report = self._turn_began = self._fuzzed = 0.0
        self._deadline = float("inf")
        """When even an investigation must stop."""

    def run(self) -> NoReturn:
        # The engine imports its runtime meanwhile.
        from onnxfuzz.campaign import corpus
        from onnxfuzz.campaign.fuzzer import FLAGS, Fuzzer
        from onnxfuzz.campaign.targets import source_for

        settings, engine = self.settings, self._engine
        source = source_for(self.target, engine.support, self.seed, settings.ops, settings.dtypes)
        if source is None:
            self.end({"event": "idle", "version": engine.version})
        engine.self_test()
        self._fuzzer = fuzzer = Fuzzer(source, engine, settings, self._other_engines)
        folders = corpus.folders(settings.corpus, engine.name, self.target, shipped=settings.seeds)
        self._send({"event": "ready", "version": engine.version})
        self._await_turn()
        fuzzer.inbox.resume()
        quiet = [
            "-verbosity=0",
            f"-exact_artifact_path={os.devnull}",
            "-handle_int=0",
            "-handle_term=0",
            f"-reload={int(settings.jobs > 1)}",
        ]
        fuzzer.fuzz(
            ["onnxfuzz", *FLAGS, *quiet, f"-seed={self.seed % 2**31 + 1}", *map(str, folders)], self._step
        )

    def fail(self, error: BaseException) -> NoReturn:
        known = isinstance(error, OnnxfuzzError | OSError)
        self.end({"event": "error", "message": str(error) if known else traceback.format_exc()})

    def end(self, event: dict[str, Any]) -> NoReturn:
        for engine in [self._engine, *(self._others or ())]:
            engine.close()
        self._send(event)
        os._exit(0)

    def _step(self, data: bytes) -> None:
        fuzzer = self._fuzzer
        try:
            fuzzer.execute(data)
            if fuzzer.owes_credit:
                return
            now = time.monotonic()
            if fuzzer.inbox and fuzzer.tally.cases:
                self._triage(now)
                now = time.monotonic()
            if now >= self._turn_ends or fuzzer.tally.cases >= fuzzer.budget or self._found_enough():
                self._fuzzed += now - self._turn_began
                self._send(self._report("paused", whole=True))
                self._await_turn()
            elif now >= self._next_report:
                self._next_report = now + _REPORT_EVERY
                self._send(self._report("progress"))
                if self._has_order():
                    self._await_turn()
            if self.settings.seconds is not None:
                fuzzer.yield_by = self._next_report + _REPORT_EVERY
        except Exception as error:
            self.fail(error)

    def _triage(self, now: float) -> None:
        # A campaign that is bounded by cases alone does not look at the clock, so that it can be repeated.
        timed = self.settings.seconds is not None
        known = len(self._fuzzer.tally.finding_ids)
        self._fuzzer.inbox.work(self._fuzzed + now - self._turn_began if timed else None, self._must_stop)
        self._turn_began += time.monotonic() - now
        if len(self._fuzzer.tally.finding_ids) > known:
            self._next_report = 0

    def _found_enough(self) -> bool:
        return self.settings.stop_at_first and bool(self._fuzzer.inbox.fresh)

    def _must_stop(self) -> bool:
        now = time.monotonic()
        if now >= self._next_report:
            self._next_report = now + _REPORT_EVERY
            self._send(self._report("progress"))
        return now > self._deadline or self._has_order()

    def _has_order(self) -> bool:
        return bool(select.select([0], [], [], 0)[0])

    def _await_turn(self) -> None:
        order = _read_order()
        now = time.monotonic()
        self._turn_began = now
        self._deadline = now + order.get("grace", 0)
        if "seconds" in order:
            self._turn_ends = now + order["seconds"]
            self._fuzzer.budget = self._fuzzer.tally.cases + order["cases"]
            return
        inbox = self._fuzzer.inbox
        inbox.work(None, self._must_stop)
        if inbox.waiting:
            note = f"some failures wait in {self.settings.reports / 'pending'}; the next run looks into them"
            self._fuzzer.tally.notes.append(note)
        self.end(self._report("done", whole=True))

    def _other_engines(self) -> list[Engine]:
        if self._others is None:
            self._others = [Engine(spec) for spec in self.settings.engines if spec != self._engine.spec]
        return self._others

    def _report(self, event: str, whole: bool = False) -> dict[str, Any]:
        tally, coverage = self._fuzzer.tally, self._engine.coverage
        tally.blocks = coverage.blocks if coverage else 0
        tally.features = len(self._fuzzer.executor.features)
        report = {"event": event, "tally": vars(tally), "waiting": self._fuzzer.inbox.waiting}
        if whole:
            report["features"] = self._fuzzer.executor.features.counts()
        if whole and coverage:
            report["reached"] = base64.b64encode(
                zlib.compress(np.packbits(coverage.reached()).tobytes(), 1)
            ).decode()
        return report

    def _send(self, event: dict[str, Any]) -> None:
        try:
            self._out.write(json.dumps(event) + "\n")
            self._out.flush()
        except BrokenPipeError:
            os._exit(0)


def _read_order() -> dict[str, Any]:
    """Unbuffered, so that `select` tells the truth. The end of input is the order to finish at once."""
    line = b""
    while not line.endswith(b"\n") and (byte := os.read(0, 1)):
        line += byte
    order: dict[str, Any] = json.loads(line) if line.endswith(b"\n") else {}
    return order


def _end_with_the_campaign() -> None:
    """For a fuzzer that cannot read its input, because it waits for an engine that is stuck."""
    hang_up = select.poll()
    hang_up.register(0, 0)
    hang_up.poll()
    time.sleep(_LAST_SECONDS)
    os._exit(0)


def main() -> None:
    threading.Thread(target=_end_with_the_campaign, daemon=True).start()
    # The campaign decides what an interrupt means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    fields, target, spec, seed = json.loads(sys.argv[1])
    fields = {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}
    settings = Settings(**{**fields, "corpus": Path(fields["corpus"]), "reports": Path(fields["reports"])})
    out = os.dup(1)
    try:
        job = Job(settings, target, spec, seed)
    except (OnnxfuzzError, OSError) as error:
        os.write(out, json.dumps({"event": "error", "message": str(error)}).encode() + b"\n")
        return
    os.close(out)
    try:
        job.run()
    except Exception as error:
        job.fail(error)


if __name__ == "__main__":
    main()
