"""Comparing with another build: what it does too is inherited, and fails nothing."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import BadInput
from onnxfuzz.oracle.judge import examine
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.cause import ANY
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.matching import related
from onnxfuzz.triage.replay import failing_case, replay, shows_fixed
from onnxfuzz.triage.stored import CLOSED, INHERITED, Stored

_TRIES, _UNSTEADY_TRIES = 3, 100
_DEATHS = ("crash", "div-signal")


def shares(baseline: Engine, case: Case, verdict: Verdict, given: Sequence[Array] | None = None) -> bool:
    """Whether the baseline fails on the case as `verdict` says. An error that became a crash is news."""
    return _alike(examine(baseline, baseline.loadable(case), given), verdict.kind)


def inherited(baseline: Engine, finding: Finding, case: Case, given: Sequence[Array] | None = None) -> bool:
    """`shares`, in fresh processes. What a stray access or a flaky failure does is partly chance."""
    unsteady = finding.flaky or finding.memory_error or case.options.threads > 1
    case = baseline.loadable(case)
    for _ in range(_UNSTEADY_TRIES if unsteady else _TRIES):
        baseline.refresh()
        verdict = examine(baseline, case, given)
        if _alike(verdict, finding.kind) or (finding.memory_error and verdict.is_finding):
            return True
        if verdict.kind in ("hang", "unsupported"):
            break
    return False


def against(baseline: Engine, findings: Iterable[Stored], failed: Container[str] = ()) -> list[Stored]:
    """With the state `inherited` for each that the baseline has too, but no fixed one unless it `failed`."""
    return [
        replace(one, state=INHERITED)
        if (one.state not in CLOSED or one.finding.id in failed) and _has(baseline, one)
        else one
        for one in findings
    ]


def _has(baseline: Engine, stored: Stored) -> bool:
    try:
        loaded = failing_case(stored)
    except BadInput:
        if stored.finding.private:
            return False  # Its case is on another machine.
        raise
    return inherited(baseline, stored.finding, loaded.case, loaded.given)


def mended(engine: Engine, baseline: Engine, findings: Iterable[Stored]) -> list[Stored]:
    """Those whose cases fail on the baseline and pass on the engine. A bug is named once."""
    found: dict[str, Stored] = {}
    for one in findings:
        finding = one.finding
        name = one.record.finding.id if one.record else finding.id
        if name in found or finding.flaky or finding.kind == "hang" or finding.asan > engine.asan:
            continue
        try:
            if shows_fixed(finding, replay(engine, one)) and replay(baseline, one).is_finding:
                found[name] = one
        except BadInput:
            continue  # A memory error that is not public ships without its case.
    return list(found.values())


def within_focus(findings: Iterable[Stored], ops: Sequence[str]) -> list[Stored]:
    """With those set aside that need none of the operators of `--op`. See `Stored.fails`."""
    return [replace(one, aside=bool(ops) and not needs_any(one.finding, ops)) for one in findings]


def needs_any(finding: Finding, ops: Sequence[str]) -> bool:
    """Whether the flaw lies in one of these operators, and did not just turn up beside it."""
    own = {*finding.ops, *(op for cause in finding.causes for op in (*cause.site.ops, *cause.site.sharers))}
    names = {op.rpartition(".")[2] for op in own - {ANY}}
    lone = [cause.site.ops[0] for cause in finding.causes if cause.cure and len(cause.site.ops) == 1]
    return any(op.rpartition(".")[2] in names or any(related(one, op, False) for one in lone) for op in ops)


def _alike(verdict: Verdict, kind: str) -> bool:
    return verdict.is_finding and (verdict.kind == kind or {verdict.kind, kind} <= set(_DEATHS))
