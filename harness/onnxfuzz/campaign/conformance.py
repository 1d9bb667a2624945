"""Builds an engine's conformance table from the sweep's verdicts and the findings behind its failures."""

import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnxfuzz.campaign.failures import FailureQueue
from onnxfuzz.campaign.faults import Faults
from onnxfuzz.campaign.settings import Tally
from onnxfuzz.campaign.sweeping import REFUSED, verdicts
from onnxfuzz.case.text import shortened
from onnxfuzz.engines import deadline
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import OutOfTime
from onnxfuzz.generate.editor import Example
from onnxfuzz.generate.sweep import Strand, Sweep, SweepCase
from onnxfuzz.ops.registry import OPS
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.report.conformance import Cell, ConformanceTable, Conformity
from onnxfuzz.report.history import timestamp
from onnxfuzz.triage.baseline import Baseline

_SWEEP_SHARE = 0.7
"""The share of the remaining time for running cases. The rest is for triaging their failures."""
_MOST_POSTPONED = 64
_NOT_REACHED = "The time ran out before it was tried."
_NO_CASE = "onnxfuzz cannot generate a case for it that can be judged."


@dataclass
class _Account:
    """The results of one cell so far."""

    opsets: set[int] = field(default_factory=set)
    right: int = 0
    wrong: int = 0
    findings: set[str] = field(default_factory=set)
    failures: int = 0
    """How many of its failures have been queued for triage."""
    lacked: str = ""
    """The first message with which the engine said that it lacks something."""
    unjudged: str = ""
    """Why the first case that the engine supported could not be judged."""

    def judged(self, opset: int, *, right: bool) -> None:
        self.opsets.add(opset)
        self.right += right
        self.wrong += not right

    def cell(self, op: str, dtype: str, otherwise: str) -> Cell:
        result: Conformity
        if self.wrong:
            result, note = "wrong", "" if self.findings else "The time ran out before it became a finding."
        elif self.right:
            result, note = "right", ""
        elif self.lacked and not self.unjudged:
            result, note = "unsupported", self.lacked
        else:
            result, note = "untested", self.unjudged or otherwise
        opsets, findings = tuple(sorted(self.opsets)), tuple(sorted(self.findings))
        return Cell(op, dtype, result, opsets, self.right + self.wrong, findings, shortened(note, 200))


class _Waiting(NamedTuple):
    rank: int
    """How many earlier failures its cell had. Every cell's first failure is triaged before any second one."""
    swept: SweepCase
    verdict: Verdict


class ConformanceRun:
    def __init__(self, engine: Engine, sweep: Sweep, reports: Path, baseline: Baseline | None = None) -> None:
        self.engine, self.sweep, self.tally = engine, sweep, Tally()
        self.failures = FailureQueue(engine, reports, self.tally, tuple, baseline)
        self.waiting: list[_Waiting] = []
        self._accounts = {key: _Account() for key in sweep.cells}
        self._faults = Faults(self.tally)
        self._verdicts = verdicts(engine, sweep, self._faults)
        self._taken: set[Strand] = set()
        self._swept = False
        self._last: SweepCase | None = None

    def run(self, seconds: float | None = None, stop: Callable[[], bool] = bool) -> ConformanceTable:
        """Sweep and triage until all is done, `seconds` have passed, or `stop` returns True.

        `stop` is called often.
        """
        started, began = timestamp(), time.monotonic()
        end = began + (math.inf if seconds is None else seconds)

        def over() -> bool:
            return stop() or time.monotonic() >= end

        overrun = deadline.OVERRUN * self.engine.timeout
        with deadline.within(end - began + overrun), suppress(OutOfTime), np.errstate(all="ignore"):
            while not over() and (self.waiting or not self._swept):
                now = time.monotonic()
                self._sweep_until(now + _SWEEP_SHARE * (end - now), over)
                self._triage(over)
        self._leave_waiting()
        otherwise = _NO_CASE if self._swept else _NOT_REACHED
        cells = [account.cell(*key, otherwise) for key, account in self._accounts.items()]
        took, complete = round(time.monotonic() - began, 1), self._swept and not self.waiting
        return ConformanceTable(self.engine.spec, self.engine.version, started, took, complete, cells)

    def _sweep_until(self, end: float, over: Callable[[], bool]) -> None:
        for swept, verdict in self._verdicts:
            self._note(swept, verdict)
            if over() or (self.waiting and time.monotonic() >= end):
                return
        self._swept = True

    def _note(self, swept: SweepCase, verdict: Verdict) -> None:
        account, strand = self._accounts[swept.op, swept.dtype], swept.strand
        self.tally.cases += 1
        self.tally.models += 1
        self.tally.verdicts[verdict.kind] += 1
        refused = verdict.kind in REFUSED
        if verdict.kind == "unsupported" or (
            refused and not self.sweep.claims(strand) and strand not in self._taken
        ):
            # If the engine refuses something that it never claimed, that is unsupported, whatever the message
            # says.
            account.lacked = account.lacked or verdict.detail or verdict.kind
        elif verdict.is_finding:
            self._queue(swept, verdict)
        elif verdict.kind == "ok" and not self.engine.placement(swept.example.case).untested:
            account.judged(swept.opset, right=True)
        else:
            account.unjudged = account.unjudged or f"{verdict.kind}: {verdict.detail}"
        if not refused:
            self._taken.add(strand)
        for suspect in self.engine.suspects:
            # The previous case is at fault: its model killed the worker when it was freed.
            if self._last and suspect.graph is self._last.example.case.graph:
                self._queue(self._last, Verdict("crash", symptom="death on release"))
        self.engine.suspects.clear()
        self._last = swept

    def _queue(self, swept: SweepCase, verdict: Verdict) -> None:
        account = self._accounts[swept.op, swept.dtype]
        self.waiting.append(_Waiting(account.failures, swept, verdict))
        account.failures += 1
        # The cell is wrong already, and each further hang would cost four timeouts.
        if verdict.kind == "hang":
            self.sweep.dropped.update(self.sweep.cells[swept.op, swept.dtype])

    def _triage(self, over: Callable[[], bool]) -> None:
        self.waiting.sort(key=lambda one: one.rank)
        while self.waiting and not over():
            _, swept, verdict = self.waiting[0]
            account, found = self._accounts[swept.op, swept.dtype], list[str]()
            with self._faults:
                found = self._findings_of(swept.example, verdict, over)
            own = [name for name in found if self._is_about(name, swept)]
            if not own and over():
                return
            del self.waiting[0]
            if own:
                account.findings.update(own)
                account.judged(swept.opset, right=False)
            elif not account.unjudged:
                account.unjudged = (
                    f"Its case failed in another operator: {', '.join(found)}."
                    if found
                    else "Its case failed, but not again in a fresh process."
                )

    def _findings_of(self, example: Example, verdict: Verdict, over: Callable[[], bool]) -> list[str]:
        before = Counter(self.failures.pipeline.meetings)
        self.failures.add(example, verdict)
        self.failures.work(None, over)
        return list(self.failures.pipeline.meetings - before)

    def _is_about(self, finding_id: str, swept: SweepCase) -> bool:
        """Whether a finding concerns the swept operator.

        A case may need other operators, as a loop needs a body, and their bugs belong in their own cells.
        """
        ops = self.failures.pipeline.met[finding_id].finding.ops
        first, *others = swept.example.case.graph.nodes
        return not (others or first.graphs) or OPS[swept.op].name in ops

    def _leave_waiting(self) -> None:
        """Mark the cells of the failures that were not triaged in time as wrong, and save some for the next
        run.
        """
        for place, (_, swept, _) in enumerate(sorted(self.waiting, key=lambda one: one.rank)):
            account = self._accounts[swept.op, swept.dtype]
            if not account.wrong and place < _MOST_POSTPONED:
                self.failures.postpone(swept.example.case)
            account.judged(swept.opset, right=False)
