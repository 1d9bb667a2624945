"""Runs one model on its feeds, judges the results, and says which of them reached something new."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

from onnxfuzz.campaign.settings import Tally
from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines.batch import Batch
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Died, TimedOut
from onnxfuzz.generate.editor import Example
from onnxfuzz.generate.feeds import Feeds, alone
from onnxfuzz.native.crash import Crash
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.features import FeatureTable, Use, uses
from onnxfuzz.oracle.judge import judge_batch
from onnxfuzz.oracle.outcomes import judge
from onnxfuzz.oracle.precedents import Precedents
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.report.history import OperatorCounts

IsKnown = Callable[[Example, Verdict], bool]


class Executed(NamedTuple):
    failures: list[tuple[Example, Verdict]]
    passed: bool
    """Whether every run was judged, and nothing was wrong with any."""
    new_blocks: Array
    new_rows: list[int]
    """The feeds that were the first to reach a block or a feature."""


def _known_hang(feeds: Feeds, batch: Batch, is_known: IsKnown) -> list[tuple[int, Verdict]]:
    for row in range(feeds.count):
        if isinstance(outcome := batch.outcome(row), TimedOut):
            verdict = judge(*feeds.example(row), outcome)
            return [(row, verdict)] if is_known(feeds.example(row), verdict) else []
    return []


class Executor:
    def __init__(self, engine: Engine, tally: Tally) -> None:
        self.engine, self.tally = engine, tally
        self.features = FeatureTable()
        self.trials: dict[str, OperatorCounts] = defaultdict(OperatorCounts)
        """The counts for each "OP|dtype"."""
        self.traps: set[int] = set()
        """The blocks whose division has killed a worker."""
        self.lacked: Counter[tuple[str, str]] = Counter()
        """For each operator and dtype that has never run, how often it was unsupported or fell back to the
        CPU.
        """
        self._precedents = Precedents()

    def execute(self, case: Case) -> Executed:
        feeds = alone(case)
        return self.judge(feeds, self.run(feeds))

    def run(self, feeds: Feeds) -> Batch:
        case = feeds.case
        return self.engine.run_batch(case.graph, case.options, feeds.count, feeds.stacks, case.earlier)

    def judge(self, feeds: Feeds, batch: Batch, is_known: IsKnown | None = None) -> Executed:
        """A timeout that `is_known` recognises counts as a hang without the second, longer run."""
        tally = self.tally
        judged = _known_hang(feeds, batch, is_known) if is_known and batch.cut_short else []
        judged = judged or judge_batch(self.engine, feeds, batch, self._precedents)
        verdicts = [verdict.kind for _, verdict in judged]
        failures = [(feeds.example(row), verdict) for row, verdict in judged if verdict.is_finding]
        for suspect in self.engine.suspects:
            failures.append(
                (Example(suspect, evaluate(suspect)), Verdict("crash", symptom="death on release"))
            )
        self.engine.suspects.clear()

        for _, verdict in failures:
            if isinstance(verdict.outcome, Died) and verdict.outcome.crash.division:
                self._note_trap(verdict.outcome.crash)

        tally.models += 1
        tally.cases += len(verdicts)
        for kind in verdicts:
            tally.verdicts[kind] += 1
        new_rows = [row for row, count in enumerate(batch.news) if count]
        basis = feeds.together or feeds.evaluated.get(0)
        used = uses(feeds.case, basis) if verdicts and basis is not None else []
        if used and self.engine.adapter.falls_back:
            used = self._on_provider(feeds.case, used, refused=verdicts[0] == "unsupported")
        self._count(used, verdicts)
        valid = basis is not None and not basis.invalid
        if used and valid and self._has_new_feature(used, verdicts) and 0 not in new_rows:
            new_rows.insert(0, 0)
        passed = verdicts.count("ok") + verdicts.count("unchecked") == feeds.count
        return Executed(failures, passed, batch.blocks, new_rows)

    def _note_trap(self, crash: Crash) -> None:
        coverage = self.engine.coverage
        if coverage and (block := coverage.block_at(crash.module, crash.offset)) is not None:
            self.traps.add(block)

    def _on_provider(self, case: Case, used: list[Use], refused: bool) -> list[Use]:
        """Return the uses that the provider ran itself.

        One that fell back to the CPU counts as unsupported.
        """
        if refused and len(used) == 1:
            return used
        placement = self.engine.placement(case)
        for key in {(used[index].op, used[index].dtype) for index in placement.declined}:
            self.lacked[key] += 1
            self.trials["|".join(key)].refused = True
        return [] if refused else [use for index, use in enumerate(used) if index not in placement.untested]

    def _count(self, used: list[Use], verdicts: list[str]) -> None:
        taken, passed = len(verdicts) - verdicts.count("unsupported"), "ok" in verdicts
        for key in {f"{use.op}|{use.dtype}" for use in used} if taken or len(used) == 1 else ():
            trial = self.trials[key]
            trial.cases += taken
            trial.passed |= passed
            trial.refused |= not taken

    def _has_new_feature(self, used: list[Use], verdicts: list[str]) -> bool:
        if verdicts[0] == "unsupported":
            self.lacked.update((use.op, use.dtype) for use in used if len(used) == 1)
            return False
        if new := self.features.add(used, len(verdicts)):
            self.lacked.update({(use.op, use.dtype): -(10**9) for use in used})
        return new
