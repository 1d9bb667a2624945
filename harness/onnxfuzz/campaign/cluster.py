"""A campaign that runs in rounds on Dask's workers.

There is no shared disk, so each round is sent the corpus and the findings, and returns the new files.
"""

import dataclasses
import io
import logging
import math
import tempfile
import time
import uuid
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from onnxfuzz import __version__
from onnxfuzz.campaign import corpus
from onnxfuzz.campaign.campaign import focused, run_campaign
from onnxfuzz.campaign.settings import Settings, Summary
from onnxfuzz.campaign.shards import take_results
from onnxfuzz.campaign.signals import on_signals
from onnxfuzz.engines import registry
from onnxfuzz.engines.user_profiles import using
from onnxfuzz.errors import BadInput, HarnessError
from onnxfuzz.report.history import EngineRun, record_run, timestamp, united
from onnxfuzz.triage.ingest import unpack
from onnxfuzz.triage.store import Store
from onnxfuzz.triage.stored import FAILING

_SHORTEST_ROUND, _LONGEST_ROUND = 5.0, 300.0
_ROUND_CASES = 1_000_000
_CONNECTING = 20
_PATIENCE = 60
"""The seconds to wait for a worker when there is none, and for a round that is overdue."""


class _Round(NamedTuple):
    future: Any
    runs: int
    due: float
    pending: list[Path]
    """The pending failures that this round was given to triage."""


def run_cluster(
    settings: Settings, address: str, on_progress: Callable[[Summary], None] = lambda _: None
) -> Summary:
    """Each worker runs one round at a time, with `settings.jobs` jobs. A lost worker costs only its round."""
    try:
        import distributed
    except ImportError as error:
        raise HarnessError(
            '--cluster needs Dask: run `pip install ".[cluster]"` in a clone of onnxfuzz'
        ) from error
    logging.getLogger("distributed").setLevel(logging.ERROR)
    settings, store = focused(settings), Store(settings.reports)
    try:
        # Parse the address first. Given a malformed one, a client would wait for its timeout and not say why.
        distributed.comm.get_address_host_port(address)
        client = distributed.Client(address, timeout=_CONNECTING, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise HarnessError(f"no Dask scheduler answers at {address}: {error}") from error
    with client:
        cluster = _Cluster(client, distributed.Event(f"onnxfuzz-{uuid.uuid4().hex}", client), settings, store)
        with on_signals(cluster.summary.interrupt):
            while cluster.step():
                on_progress(cluster.summary)
                time.sleep(0.2)
    if not cluster.summary.cases and not cluster.summary.interrupted:
        raise HarnessError(
            ": ".join([f"no worker at {address} finished a round", *cluster.summary.notes[:1]])
        )
    record_run(settings.reports, cluster.summary)
    return cluster.summary


class _Cluster:
    def __init__(self, client: Any, stop: Any, settings: Settings, store: Store) -> None:
        self.client, self.stop, self.settings, self.store = client, stop, settings, store
        self.summary = Summary(timestamp())
        self.rounds: dict[str, _Round] = {}
        self.broken: set[str] = set()
        self.begun = 0
        self.began = self.last_busy = time.monotonic()
        self.end = self.began + (math.inf if settings.seconds is None else settings.seconds)

    def step(self) -> bool:
        """Collect the rounds that have ended, and start new ones.

        Return False once there is no more to do.
        """
        summary, now = self.summary, time.monotonic()
        summary.seconds = round(now - self.began, 2)
        try:
            workers = set(self.client.nthreads())
        except Exception as error:  # Dask raises several types of error for a lost connection.
            summary.notes.append(f"the scheduler was lost: {error}")
            return False
        for worker, one in list(self.rounds.items()):
            if one.future.done():
                self._take(worker, self.rounds.pop(worker))
            elif worker not in workers or now > one.due:
                self.rounds.pop(worker).future.cancel()
                summary.notes.append(f"the worker {worker} was lost, and its round with it")
        found = any(self.store.state(name) in FAILING for name in summary.finding_ids)
        if summary.interrupted or (self.settings.stop_at_first and found):
            self.stop.set()
            self.rounds = {w: one._replace(due=min(one.due, now + 15)) for w, one in self.rounds.items()}
            return bool(self.rounds)
        idle = sorted(workers - self.broken - self.rounds.keys())
        more = all(self._start(worker, len(idle) - index) for index, worker in enumerate(idle))
        if self.rounds:
            self.last_busy = now
        hopeless = (workers and workers <= self.broken) or now > min(self.end, self.last_busy + _PATIENCE)
        return bool(self.rounds) or (more and not hopeless)

    def _start(self, worker: str, idle: int) -> bool:
        settings, now = self.settings, time.monotonic()
        seconds = runs = None
        if settings.seconds is not None:
            length, left = min(max(settings.seconds / 4, _SHORTEST_ROUND), _LONGEST_ROUND), self.end - now
            if left < min(_SHORTEST_ROUND, settings.seconds) / 2 and self.begun:
                return False
            seconds = length if left > 1.5 * length else max(left, 1)
        if settings.runs is not None:
            unspent = settings.runs - self.summary.cases - sum(one.runs for one in self.rounds.values())
            if (runs := min(-(-unspent // idle), _ROUND_CASES)) <= 0:
                return False
        lent = {path for one in self.rounds.values() for path in one.pending}
        pending = [path for path in corpus.own_entries(settings.reports / "pending") if path not in lent]
        own = dataclasses.replace(
            settings, seconds=seconds, runs=runs, seed=settings.seed + 7919 * self.begun
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            arguments = __version__, own, self._state(pending), self.stop.name
            future = self.client.submit(run_round, *arguments, workers=[worker], pure=False)
        self.rounds[worker] = _Round(future, runs or 0, now + (seconds or math.inf) + 2 * _PATIENCE, pending)
        self.begun += 1
        return True

    def _state(self, pending: list[Path]) -> bytes:
        settings, reports = self.settings, self.settings.reports
        names = {registry.parse(spec).name for spec in settings.engines}
        cases = {path for name in names for path in corpus.stored(settings.corpus, name)}
        files = [reports / "known.toml", reports / "sightings.json", *pending]
        for stored in (*self.store.all(), *self.store.upstream()):
            if stored.finding.engine in names:
                files += corpus.entries(stored.path)
        return _packed(
            [(path, Path("corpus", path.relative_to(settings.corpus))) for path in cases]
            + [(path, Path("reports", path.relative_to(reports))) for path in files]
        )

    def _take(self, worker: str, one: _Round) -> None:
        summary = self.summary
        try:
            theirs, packed = one.future.result()
        except Exception as error:  # Either the worker raised it, or Dask reports that the worker died.
            self.broken.add(worker)
            summary.notes.append(f"the worker {worker} failed: {error}")
            return
        problems: dict[Path, BadInput] = {}
        with tempfile.TemporaryDirectory(prefix="onnxfuzz-") as scratch:
            folder = _unpacked(packed, Path(scratch))
            moved = take_results(
                folder / "reports", folder / "corpus", self.store, self.settings.corpus, problems
            )
            for path in one.pending:
                if not (folder / "reports" / path.relative_to(self.settings.reports)).exists():
                    path.unlink(missing_ok=True)
        theirs.finding_ids = [moved.get(name, name) for name in theirs.finding_ids]
        for name in theirs.finding_ids:
            self.store.seen(name)
        _add(summary, theirs)
        summary.notes = list(dict.fromkeys([*summary.notes, *map(str, problems.values())]))


def _add(summary: Summary, one: Summary) -> None:
    summary.targets = tuple(dict.fromkeys([*summary.targets, *one.targets]))
    summary.engines |= one.engines
    summary.cases += one.cases
    summary.models += one.models
    summary.kept += one.kept
    summary.faults += one.faults
    summary.dropped += one.dropped
    summary.waiting = one.waiting  # Not a sum: each round takes over the earlier rounds' failures.
    summary.cpu_seconds = round(summary.cpu_seconds + one.cpu_seconds, 3)
    summary.verdicts = dict(Counter(summary.verdicts) + Counter(one.verdicts))
    summary.features = dict(Counter(summary.features) + Counter(one.features))
    # Each round first replays what the others kept, so the best round's count is close to that of the union.
    summary.blocks = dict(Counter(summary.blocks) | Counter(one.blocks))
    summary.finding_ids = list(dict.fromkeys([*summary.finding_ids, *one.finding_ids]))
    summary.notes += one.notes
    summary.add_point(len(summary.features))
    for engine, part in one.by_engine.items():
        total = summary.by_engine.setdefault(engine, EngineRun())
        total.trials, total.supported = united(total.trials, part.trials), part.supported or total.supported
        total.timeline = summary.timeline if len(summary.engines) == 1 else part.timeline


def run_round(version: str, settings: Settings, state: bytes, stop_name: str) -> tuple[Summary, bytes]:
    """Run one campaign in a scratch folder on a worker. Return its summary and the files that it wrote."""
    import distributed

    if version != __version__:
        raise HarnessError(f"it has onnxfuzz {__version__}, and not {version}")
    stop = distributed.Event(stop_name)

    def on_progress(summary: Summary) -> None:
        summary.interrupted |= stop.is_set()

    # Dask clears its workers' scratch folders, also after a kill.
    with tempfile.TemporaryDirectory(dir=distributed.get_worker().local_directory) as scratch:
        folder = _unpacked(state, Path(scratch))
        own = dataclasses.replace(settings, corpus=folder / "corpus", reports=folder / "reports")
        before = {(path, path.stat().st_mtime_ns) for path in corpus.entries(folder)}
        with using(own.profiles):
            summary = run_campaign(own, on_progress)
        files = [*corpus.entries(own.corpus), *corpus.entries(own.reports / "findings")]
        files = [path for path in files if (path, path.stat().st_mtime_ns) not in before]
        files += corpus.entries(own.reports / "pending")
        summary.notes = [note.replace(str(own.reports), str(settings.reports)) for note in summary.notes]
        return summary, _packed((path, path.relative_to(folder)) for path in files)


def _packed(files: Iterable[tuple[Path, Path]]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path, name in files:
            with suppress(FileNotFoundError):
                archive.writestr(str(name), path.read_bytes())
    return packed.getvalue()


def _unpacked(packed: bytes, scratch: Path) -> Path:
    def refuse(problem: BadInput) -> None:
        raise problem

    (scratch / "state.zip").write_bytes(packed)
    unpack(scratch / "state.zip", scratch / "state", refuse)
    return scratch / "state"
