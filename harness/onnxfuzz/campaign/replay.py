"""Running a stored corpus again: to measure what it covers, and to prune it."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from onnxfuzz.campaign import corpus
from onnxfuzz.campaign.executor import Executed, Executor
from onnxfuzz.campaign.settings import Tally
from onnxfuzz.case.processors import emulated
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import BadInput, HarnessError, NewerFormat


@dataclass
class Replay:
    engine: Engine
    problems: dict[Path, BadInput] = field(default_factory=dict)
    tally: Tally = field(default_factory=Tally)

    def __post_init__(self) -> None:
        self.executor = Executor(self.engine, self.tally)

    def run(self, paths: Sequence[Path]) -> Iterator[tuple[Path, Executed]]:
        """Run each entry, and yield it with its result.

        Entries for the Arm emulator are skipped, as it has no coverage.
        """
        for path, case in corpus.read(paths, self.problems):
            if emulated(case.options.cpu):
                continue
            with np.errstate(all="ignore"):
                result = self.executor.execute(case)
            yield path, result


@dataclass
class Pruned:
    kept: int = 0
    removed: list[Path] = field(default_factory=list)
    problems: dict[Path, BadInput] = field(default_factory=dict)


def prune(folder: Path, engines: Sequence[str], seconds: float | None = None) -> Pruned:
    """Remove the engines' work entries that add no coverage to the smaller ones, or that no longer load.

    Seeds and a user's files stay. So do entries of a newer format, and those there was no time to replay.
    """
    deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
    result = Pruned()
    for spec in engines:
        with Engine(spec, coverage=True) as engine:
            if engine.coverage_note:
                raise HarnessError(
                    f"pruning would lose native coverage, which {spec} lacks here: {engine.coverage_note}"
                )
            work = corpus.own_entries(folder / "work" / corpus.slug(engine.name))
            replay, removed = Replay(engine), []
            for path, replayed in replay.run(sorted(work, key=corpus.size_of)):
                if not replayed.new_rows:
                    removed.append(path)
                if time.monotonic() > deadline:
                    break
        removed += [path for path, error in replay.problems.items() if not isinstance(error, NewerFormat)]
        for path in removed:
            path.unlink(missing_ok=True)
        result.kept += len(work) - len(removed)
        result.removed += removed
        result.problems |= replay.problems
    return result
