"""Comparing with another build: what it does too is inherited, and fails nothing."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace

from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.oracle.judge import examine
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.cause import ANY
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.matching import related
from onnxfuzz.triage.store import INHERITED, Stored

_TRIES, _UNSTEADY_TRIES = 3, 30
_DEATHS = ("crash", "div-signal")


def shares(baseline: Engine, case: Case, verdict: Verdict, given: Sequence[Array] | None = None) -> bool:
    """Whether the baseline fails on the case as `verdict` says. An error that became a crash is news."""
    return _alike(examine(baseline, case, given), verdict.kind)


def inherited(baseline: Engine, finding: Finding, case: Case, given: Sequence[Array] | None = None) -> bool:
    """`shares`, in fresh processes. What a stray access or a flaky failure does is partly chance."""
    unsteady = finding.flaky or finding.memory_error or finding.kind in _DEATHS
    for _ in range(_UNSTEADY_TRIES if unsteady else _TRIES):
        baseline.refresh()
        verdict = examine(baseline, case, given)
        if _alike(verdict, finding.kind) or (finding.memory_error and verdict.is_finding):
            return True
        if verdict.kind == "hang":
            break
    return False


def for_this_run(findings: Iterable[Stored], baseline: str = "", ops: Sequence[str] = (), asan: bool = False) -> list[Stored]:
    """The findings as a run with this `--baseline` and these `--op` counts them. See `Stored.fails`."""
    findings = [replace(one, aside=bool(ops) and not needs_any(one.finding, ops)) for one in findings]
    with Engine(baseline, asan=asan) if baseline else nullcontext() as engine:
        if engine is None:
            return findings
        engine.self_test()
        return [
            replace(one, state=INHERITED) if one.failing and inherited(engine, one.finding, one.case(), one.given()) else one
            for one in findings
        ]


def needs_any(finding: Finding, ops: Sequence[str]) -> bool:
    """Whether the flaw lies in one of these operators, and did not just turn up beside it."""
    own = {*finding.ops, *(op for cause in finding.causes for op in (*cause.site.ops, *cause.site.sharers))}
    lone = [cause.site.ops[0] for cause in finding.causes if cause.cure and len(cause.site.ops) == 1]
    return not (own - {ANY}).isdisjoint(ops) or any(related(one, op, False) for one in lone for op in ops)


def _alike(verdict: Verdict, kind: str) -> bool:
    return verdict.is_finding and (verdict.kind == kind or {verdict.kind, kind} <= set(_DEATHS))
