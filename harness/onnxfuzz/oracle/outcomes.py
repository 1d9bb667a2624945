"""What one outcome shows when it is laid beside the bounds, without asking the engine anything more."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from onnxfuzz.case.model import Case
from onnxfuzz.engines.outcome import Died, Outcome, Refused, Returned, TimedOut
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FORMATS
from onnxfuzz.kernels.readings import reading
from onnxfuzz.native.crash import Crash
from onnxfuzz.ops.evaluate import Expected, evaluate
from onnxfuzz.ops.lossy import is_lossy, permitted
from onnxfuzz.ops.nesting import without_calls
from onnxfuzz.ops.recurrent import STEPWISE, first_wrong_step
from onnxfuzz.oracle import tightness
from onnxfuzz.oracle.compare import compare, identical, outside
from onnxfuzz.oracle.verdict import Share, Verdict

LOOSE = "the bounds are loose"
UNDEFINED = "every element is undefined"

Evaluator = Callable[[Case], Expected]


def judge(case: Case, expected: Expected, outcome: Outcome, evaluator: Evaluator = evaluate) -> Verdict:
    """`evaluator` gives `expected` again, under other readings."""
    if isinstance(outcome, Died):
        return _death(outcome, expected)
    if isinstance(outcome, TimedOut):
        detail = f"no answer within {outcome.seconds:g} s, at {outcome.phase}"
        return Verdict("hang", detail, "hang", None, outcome, expected.outputs)
    if isinstance(outcome, Refused):
        if outcome.unsupported and not expected.invalid:
            return Verdict("unsupported", outcome.message, outcome=outcome)
        if expected.invalid or expected.undefined or expected.unknown:
            return Verdict("rejected", outcome.message, outcome=outcome)
        if readings := _invalid_under(case, outcome, evaluator):
            return under(Verdict("rejected", outcome.message, outcome=outcome), readings)
        return error(outcome, expected)
    if outcome.unknown:
        return Verdict("unchecked", outcome.unknown, outcome=outcome)
    if outcome.clobbered:
        detail = f"the engine wrote to input {outcome.clobbered[0]}"
        return Verdict("mismatch", detail, "input overwritten", None, outcome, expected.outputs)
    if expected.outputs is None:
        why = f"an invalid case ran ({expected.invalid})" if expected.invalid else expected.unknown
        return Verdict("unchecked", why, outcome=outcome)
    mismatch = compare(expected.outputs, outcome)
    if mismatch is None:
        return _inside(expected, outcome)
    # A lossy rewrite may span the edge of a function.
    case = case._replace(graph=without_calls(case.graph))
    return _under_other_readings(case, outcome, evaluator, expected.outputs) or mismatch


def judge_part(part: Case, outcome: Outcome, inexact: Container[str] | None = None) -> Verdict:
    """`judge` for a region. If it ends in a recurrent node, each step starts from the engine's last one.

    The operands named in `inexact`, and then the engine's steps too, count as rounded from wider values.
    """

    def settle(name: str, x: Bounds) -> Bounds:
        return _unrounded(x) if inexact is not None and name in inexact and name in fed else x

    evaluator = partial(evaluate, settle=settle)
    fed, last = {port.name for port in part.graph.inputs}, part.graph.nodes[-1]
    if (
        last.key not in STEPWISE
        or not isinstance(outcome, Returned)
        or outcome.outputs[0].dtype not in FORMATS
    ):
        return judge(part, evaluator(part), outcome, evaluator)
    Y = Bounds.exactly(outcome.outputs[0])
    evaluator = partial(evaluator, steps=Y if inexact is None else _unrounded(Y))
    verdict = judge(part, evaluator(part), outcome, evaluator)
    if verdict.worst is None or verdict.worst.output or verdict.expected is None:
        return verdict
    # What follows the first wrong step was bounded from a wrong state, and says nothing about the right one.
    step, later = first_wrong_step(last.attrs, ~verdict.expected[0].contains(outcome.outputs[0]))
    bounds = [Bounds.anything(x.shape, x.dtype) for x in verdict.expected[1:]]
    first = compare((verdict.expected[0].undefined_where(later), *bounds), outcome) or verdict
    return replace(first, detail=f"the first wrong step is {step}: {first.detail}")


def _unrounded(x: Bounds) -> Bounds:
    """All the numbers that round to these."""
    fmt = FORMATS.get(x.dtype)
    if fmt is None:
        return x
    with np.errstate(all="ignore"):
        error = np.minimum(np.abs(x.lo), fmt.largest) * fmt.unit + fmt.smallest
        return Bounds(np.minimum(x.lo, fmt.largest) - error, np.maximum(x.hi, -fmt.largest) + error, x.dtype)


def passed(share: Share, outcome: Outcome | None = None, bounds: tuple[Bounds, ...] | None = None) -> Verdict:
    """The verdict on a result with nothing wrong: `ok` only if that proves something."""
    kind, detail = ("ok", "") if share.enough else ("unchecked", LOOSE if share.defined else UNDEFINED)
    return Verdict(kind, detail, outcome=outcome, expected=bounds, share=share)


def under(verdict: Verdict, readings: frozenset[str]) -> Verdict:
    if not readings:
        return verdict
    words = (verdict.detail, f"under the reading {', '.join(sorted(readings))}")
    return replace(verdict, detail="; ".join(filter(None, words)), readings=readings)


def error(outcome: Refused, expected: Expected) -> Verdict:
    detail = f"at {outcome.phase}: {outcome.message}"
    return Verdict("error", detail, "error", None, outcome, expected.outputs)


def _inside(expected: Expected, outcome: Returned) -> Verdict:
    assert expected.outputs is not None
    return passed(tightness.share_of(expected.outputs, expected.undefined), outcome, expected.outputs)


def _invalid_under(case: Case, outcome: Refused, evaluator: Evaluator) -> frozenset[str]:
    """A reading that gives some result another shape, which its reader then cannot take."""
    if outcome.phase != "run" or len(case.graph.nodes) < 2:
        return frozenset()
    with reading(frozenset()) as forks:
        evaluator(case)
    for fork in sorted(fork for fork in forks if not is_lossy(fork)):
        with reading(frozenset({fork})):
            if evaluator(case).invalid:
                return frozenset({fork})
    return frozenset()


def _under_other_readings(
    case: Case, outcome: Returned, evaluator: Evaluator, usual: Sequence[Bounds]
) -> Verdict | None:
    """Try the readings at the forks that the kernels meet, and every combination of those that matter.

    An engine may take one reading in its vector loop and another in the tail, so each element has the choice.
    """
    refused, needed = outside(usual, outcome), frozenset[str]()
    waiting: list[frozenset[str]] = [frozenset()]
    idle: set[str] = set()
    for alternatives in waiting:
        if not idle.isdisjoint(alternatives):
            continue
        with reading(alternatives) as forks:
            expected = evaluator(case)
        if expected.outputs is None:
            continue
        # A lossy rewrite that changes nothing alone may prepare the ground for another.
        alone = len(alternatives) == 1 and not is_lossy(min(alternatives))
        if alone and all(map(_same, expected.outputs, usual)):
            idle |= alternatives
            continue
        if alternatives and compare(expected.outputs, outcome) is None:
            return under(_inside(expected, outcome), alternatives)
        if refused and (still := outside(expected.outputs, outcome)):
            fewer = [a & b for a, b in zip(refused, still, strict=True)]
            if sum(map(np.count_nonzero, fewer)) < sum(map(np.count_nonzero, refused)):
                refused, needed = fewer, needed | alternatives
            if not any(map(np.count_nonzero, refused)):
                return under(_inside(expected, outcome), needed)
        allowed = [fork for fork in sorted(forks) if permitted(fork, case.options)]
        waiting += [more for fork in allowed if (more := alternatives | {fork}) not in waiting]
    return None


def _same(a: Bounds, b: Bounds) -> bool:
    return identical([a.lo, a.hi], [b.lo, b.hi])


def _death(outcome: Died, expected: Expected) -> Verdict:
    crash = outcome.crash
    facts = [crash.division, crash.reason, crash.source, crash.instruction]
    place = f" in {crash.module}+{crash.offset:#x}" if crash.module else ""
    detail = f"{crash.signal} at {crash.phase}{place}" + "".join(f"; {fact}" for fact in facts if fact)
    kind = "div-signal" if crash.division else "crash"
    return Verdict(kind, detail, _symptom(crash), None, outcome, expected.outputs)


def _symptom(crash: Crash) -> str:
    if crash.signal == "memory":
        return "runaway memory"
    sanitized = "Sanitizer" in crash.stderr or "runtime error:" in crash.stderr
    # A plain fault has one name, whether or not a sanitizer was there to print it.
    if sanitized and crash.reason not in ("null pointer", "invalid memory access"):
        return crash.reason or crash.signal
    # Which signal a stray access ends in depends on what happens to lie there.
    return "memory error" if crash.memory_error else crash.signal
