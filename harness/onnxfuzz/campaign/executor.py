"""Runs one model on its feeds, judges the results, and says which of them reached something new."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onnxfuzz.campaign.settings import Tally
from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines.batch import Batch
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Died, Refused, Returned
from onnxfuzz.generate.draft import Trial
from onnxfuzz.generate.feeds import Feeds, alone
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.native.crash import Crash
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.features import FeatureTable, uses
from onnxfuzz.oracle.judge import assess
from onnxfuzz.oracle.verdict import Verdict

_SLOW_ROWS = 2
"""Of one batch's runs that need a closer look, this many get it. The rest are not counted as cases."""


class Result(NamedTuple):
    failures: list[tuple[Trial, Verdict]]
    passed: bool
    """Whether every run was judged, and nothing was wrong with any."""
    new_blocks: Array
    new_rows: list[int]
    """The feeds that were the first to reach a block or a feature."""


class Executor:
    def __init__(self, engine: Engine, tally: Tally, skip: Callable[[Trial], bool] | None = None) -> None:
        """`skip` says whether a case outside its bounds is not worth judging, and so does not count."""
        self.engine, self.tally, self._skip = engine, tally, skip
        self.features = FeatureTable()
        self.traps: set[int] = set()
        """The blocks whose division has killed a worker."""
        self.lacked: Counter[tuple[str, str]] = Counter()
        """Per operator and dtype, the lone nodes that were refused as unsupported, if none has ever run."""

    def execute(self, case: Case) -> Result:
        feeds = alone(case)
        return self.judge(feeds, self.run(feeds))

    def run(self, feeds: Feeds) -> Batch:
        case = feeds.case
        return self.engine.run_batch(case.graph, case.options, feeds.count, feeds.stacks, case.earlier)

    def judge(self, feeds: Feeds, batch: Batch) -> Result:
        tally = self.tally
        verdicts: list[str] = []
        failures = []
        rows = self._together(feeds, batch, verdicts) if feeds.together is not None else range(feeds.count)
        if feeds.together is not None:
            rows = rows[:_SLOW_ROWS]
        for row in rows:
            outcome = batch.outcome(row)
            if outcome is None or (row and outcome is batch.outcome(0)):
                continue
            trial = feeds.trial(row)
            if (
                isinstance(outcome, Returned)
                and feeds.together is not None
                and self._skip
                and self._skip(trial)
            ):
                break
            verdict = assess(self.engine, *trial, outcome)
            verdicts.append(verdict.kind)
            if verdict.is_finding:
                failures.append((trial, verdict))
                break  # The other feeds of a model that fails would mostly show the same again.
        for suspect in self.engine.suspects:
            failures.append((Trial(suspect, evaluate(suspect)), Verdict("crash", symptom="death on release")))
        self.engine.suspects.clear()

        for _, verdict in failures:
            if isinstance(verdict.outcome, Died) and verdict.outcome.crash.division:
                self._note_trap(verdict.outcome.crash)

        tally.models += 1
        tally.cases += len(verdicts)
        for kind in verdicts:
            tally.verdicts[kind] += 1
        new_rows = [row for row, count in enumerate(batch.news) if count]
        if verdicts and self._has_new_feature(feeds, verdicts) and 0 not in new_rows:
            new_rows.insert(0, 0)
        passed = verdicts.count("ok") + verdicts.count("unchecked") == feeds.count
        return Result(failures, passed, batch.blocks, new_rows)

    def _note_trap(self, crash: Crash) -> None:
        coverage = self.engine.coverage
        if coverage and (block := coverage.block_at(crash.module, crash.offset)) is not None:
            self.traps.add(block)

    def _has_new_feature(self, feeds: Feeds, verdicts: list[str]) -> bool:
        basis = feeds.together or feeds.evaluated.get(0)
        if basis is None or basis.invalid:
            return False
        used = uses(feeds.case, basis)
        if verdicts[0] == "unsupported":
            self.lacked.update((use.op, use.dtype) for use in used if len(used) == 1)
            return False
        if new := self.features.add(used, len(verdicts)):
            self.lacked.update({(use.op, use.dtype): -(10**9) for use in used})
        return new

    def _together(self, group: Feeds, batch: Batch, verdicts: list[str]) -> list[int]:
        """Pass the rows that plainly are right, and return the others."""
        assert group.together is not None and group.together.outputs is not None
        bounds = group.together.outputs
        if batch.stacked is not None:
            rows, stacked = list(range(group.count)), batch.stacked
        else:
            outcomes = [batch.outcome(row) for row in range(group.count)]
            clean = {
                row: o.outputs
                for row, o in enumerate(outcomes)
                if isinstance(o, Returned) and not o.clobbered
            }
            rows = [row for row, outputs in clean.items() if _alike(bounds, [y[None] for y in outputs])]
            stacked = [np.array([clean[row][i] for row in rows]) for i in range(len(bounds))]
            bounds = tuple([x[rows] for x in bounds])
        passed: list[int] = []
        if rows and _alike(bounds, stacked):
            passed, unchecked = _passing(bounds, stacked, rows)
            verdicts += ["ok"] * (len(passed) - unchecked) + ["unchecked"] * unchecked
        if len(passed) == group.count:
            return []
        rest = sorted(set(range(group.count)).difference(passed))
        # Deaths and wrong values come before refusals, most of which are for a zero divisor.
        return sorted(
            (row for row in rest if batch.outcome(row)),
            key=lambda row: isinstance(batch.outcome(row), Refused),
        )


def _alike(bounds: tuple[Bounds, ...], stacked: list[Array]) -> bool:
    if len(bounds) != len(stacked):
        return False
    return all(
        x.dtype == y.dtype and x.shape[1:] == y.shape[1:] for x, y in zip(bounds, stacked, strict=True)
    )


def _passing(bounds: tuple[Bounds, ...], stacked: list[Array], rows: list[int]) -> tuple[list[int], int]:
    """The rows inside their bounds, and how many of those are undefined throughout."""
    good, blank = None, None
    for x, actual in zip(bounds, stacked, strict=True):
        inside = x.contains(actual)
        if np.count_nonzero(inside) != inside.size:
            whole = inside.reshape(len(rows), -1).all(axis=1)
            good = whole if good is None else good & whole
    filled = [x for x in bounds if x.size]
    if filled and not any(x.finite or x.lo is x.hi for x in filled):
        blank = np.logical_and.reduce([x.undefined.reshape(len(rows), -1).all(axis=1) for x in filled])
    passed = rows if good is None else [row for row, fine in zip(rows, np.asarray(good), strict=True) if fine]
    return passed, 0 if blank is None else int(np.count_nonzero(blank))
