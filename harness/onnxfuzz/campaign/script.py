"""A target as a plain atheris script, which takes libFuzzer's flags and stops at the first new finding.

libFuzzer runs the loop and keeps the corpus. Each of its inputs is exactly one case, so a crash file holds
the case that failed.
"""

import hashlib
import os
import random
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn

import atheris
import numpy as np

from onnxfuzz.campaign.branches import instrument_kernels
from onnxfuzz.campaign.corpus import MAX_CASE_BYTES
from onnxfuzz.campaign.executor import Executor
from onnxfuzz.campaign.failures import FailureQueue
from onnxfuzz.campaign.faults import Faults
from onnxfuzz.campaign.libfuzzer import Novelty
from onnxfuzz.campaign.offered import offered
from onnxfuzz.campaign.settings import Tally
from onnxfuzz.campaign.targets import source_for
from onnxfuzz.case import codec
from onnxfuzz.case.model import Case
from onnxfuzz.case.text import printable
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.user_profiles import using
from onnxfuzz.errors import BadInput, NewerFormat, OnnxfuzzError
from onnxfuzz.generate import mutate
from onnxfuzz.generate.feeds import more_feeds
from onnxfuzz.generate.source import Source
from onnxfuzz.triage.profile_choice import chosen_profiles

_FLAGS = [
    f"-max_len={MAX_CASE_BYTES}",
    "-len_control=0",
    "-timeout=1000000",
    "-rss_limit_mb=0",
    "-reduce_inputs=0",
]
"""libFuzzer's limits are off because the worker has its own.

It must not reduce inputs either, because a breakpoint fires only once, so a smaller case would seem to reach
less.
"""


class Found(Exception):
    """Makes libFuzzer write its crash file and stop."""


def run_script(target: str, argv: Sequence[str]) -> NoReturn:
    """`onnxfuzz.fuzzing.fuzz_main` describes the arguments."""
    script, *arguments = argv
    flags = dict(argument.partition("=")[::2] for argument in arguments if argument.startswith("-"))
    paths = [Path(argument) for argument in arguments if not argument.startswith("-")]
    try:
        for path in paths:
            if not path.exists():
                raise BadInput(f"{path}: no such file or folder")
        spec, reports = flags.get("--engine", "onnxruntime"), Path(flags.get("--reports", "reports"))
        with using(chosen_profiles([flags["--profile"]] if "--profile" in flags else [], [spec], reports)):
            engine = Engine(spec, coverage=True)
        seed = int(flags["-seed"]) if flags.get("-seed", "").isdigit() else 0
        source = source_for(target, offered(engine), seed or random.getrandbits(31))
        if source is None:
            raise BadInput(f"{engine.spec} supports no case of the target {target}")
        engine.self_test()
        replaying = bool(paths) and all(path.is_file() for path in paths)
        callbacks = _Callbacks(source, engine, reports, replaying)
    except (OnnxfuzzError, OSError) as error:
        _fail(error)
    np.seterr(all="ignore")
    instrument_kernels(source.ops)
    # -fork and -merge run the script again by this name, through a shell.
    atheris.Setup(
        [os.path.abspath(script), *_FLAGS, *arguments],
        callbacks.test_one_input,
        custom_mutator=lambda data, size, seed: callbacks.mutate(data, b"", size),
        custom_crossover=lambda data, other, size, seed: callbacks.mutate(data, other, size),
    )
    atheris.Fuzz()
    raise SystemExit(0)


class _Callbacks:
    def __init__(self, source: Source, engine: Engine, reports: Path, replaying: bool) -> None:
        self._source, self._replaying = source, replaying
        self._tally = Tally()
        self._executor = Executor(engine, self._tally)
        self._failures = FailureQueue(engine, reports, self._tally, tuple)
        self._faults = Faults(self._tally)
        self._novelty: Novelty | None = None
        self._feeds: Iterator[Case] = iter(())
        """The remaining feeds of the model that is loaded."""
        self._latest: dict[bytes, Case] = {}
        """The last mutant, by its bytes.

        Decoding it again would make a new graph, which the engine would have to load.
        """
        self._told: set[str] = set()
        if engine.coverage_note:
            self._tally.note(f"{engine.spec} has no native coverage: {engine.coverage_note}")

    def mutate(self, data: bytes, other: bytes, max_size: int) -> bytes:
        """Return a mutant. It must not raise or exceed `max_size`, because either would hang libFuzzer."""
        try:
            with self._faults:
                case = next(self._feeds, None) or self._new_model(data, other)
                if len(encoded := codec.encode(case)) <= max_size:
                    self._latest = {encoded: case}
                    return encoded
        except (OnnxfuzzError, OSError) as error:
            _fail(error)
        return b""

    def test_one_input(self, data: bytes) -> None:
        novelty = self._novelty = self._novelty or Novelty()
        failures = []
        try:
            with self._faults:
                if case := self._case(data) or self._seeded(data):
                    result = self._executor.execute(case)
                    if result.new_rows:
                        novelty.signal()
                    for failure in (failures := result.failures):
                        self._feeds = iter(())
                        self._failures.add(*failure)
            self._failures.work(None, lambda: False)
        except (OnnxfuzzError, OSError) as error:
            _fail(error)
        self._tell_news()
        if self._failures.fresh:
            raise Found(printable(self._failures.fresh[0].finding.title))
        if self._replaying and failures:
            raise Found(failures[0][1].kind)

    def _new_model(self, data: bytes, other: bytes) -> Case:
        source = self._source
        parent = self._case(data) if source.rng.random() < 0.5 else None
        if parent is None:
            proposal = mutate.fresh(source)
        elif donor := self._case(other):
            proposal = mutate.cross(source, parent, donor)
        else:
            proposal = mutate.mutant(source, parent)
        count = 12 if source.support.slow_load else 3
        if proposal.expected is None or proposal.expected.outputs is not None:
            feeds = more_feeds(source, proposal.case, count, count)
            self._feeds = map(feeds.at, range(1, feeds.count))
        return proposal.case

    def _case(self, data: bytes) -> Case | None:
        try:
            case = self._latest.get(data) or codec.decode(data)
        except NewerFormat as error:
            self._tally.note(f"some corpus entries were left alone: {error}")
            return None
        except BadInput:
            return None
        return case if case.graph.nodes else None

    def _seeded(self, data: bytes) -> Case | None:
        """Generate a fresh case, using bytes that are not a stored case as the random seed."""
        if not data:
            return None
        rng = self._source.rng
        state = rng.getstate()
        rng.seed(hashlib.sha1(data).digest())
        case = mutate.fresh(self._source).case
        rng.setstate(state)
        return case

    def _tell_news(self) -> None:
        tally = self._tally
        for news in [news for news in (*tally.notes, *tally.finding_ids) if news not in self._told]:
            self._told.add(news)
            stored = self._failures.store.get(news) if news in tally.finding_ids else None
            _say(f"{stored.state} {news} {stored.finding.title} ({stored.path})" if stored else news)


def _say(text: str) -> None:
    print("onnxfuzz: " + printable(text, keep="\n"), file=sys.stderr, flush=True)


def _fail(error: Exception) -> NoReturn:
    """Exit without running libFuzzer's exit hooks, which would report a crash of the target."""
    _say(str(error))
    os._exit(2)
