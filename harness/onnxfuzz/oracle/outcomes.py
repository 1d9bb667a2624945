"""Judging one outcome against one set of bounds."""

from collections.abc import Container
from dataclasses import replace
from functools import partial

import numpy as np

from onnxfuzz.case.model import Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Died, Outcome, Refused, Returned, TimedOut
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FORMATS
from onnxfuzz.native.crash import Crash
from onnxfuzz.ops.evaluate import Expected, evaluate
from onnxfuzz.ops.recurrent import STEPWISE, first_wrong_step
from onnxfuzz.oracle import excuses
from onnxfuzz.oracle.compare import compare
from onnxfuzz.oracle.passes import inside
from onnxfuzz.oracle.readings import Evaluator
from onnxfuzz.oracle.refusals import Refusal
from onnxfuzz.oracle.verdict import Verdict


def judge(
    case: Case,
    expected: Expected,
    outcome: Outcome,
    evaluator: Evaluator = evaluate,
    engine: Engine | None = None,
) -> Verdict:
    """Return the verdict on an outcome that `engine` gave.

    `evaluator` recomputes `expected` when other readings of the specification are tried.
    """
    if isinstance(outcome, Died):
        return _death(outcome, expected)
    if isinstance(outcome, TimedOut):
        detail = f"no answer within {outcome.seconds:g} s, at {outcome.phase}"
        detail += f"; the last line that it printed was: {outcome.last_words}" * bool(outcome.last_words)
        return Verdict("hang", detail, "hang", None, outcome, expected.outputs)
    if isinstance(outcome, Refused):
        excuse = excuses.for_error(Refusal(engine, case, expected, outcome, evaluator))
        detail = f"at {outcome.phase}: {outcome.message}"
        return excuse or Verdict("error", detail, "error", None, outcome, expected.outputs)
    if outcome.clobbered:
        detail = f"the engine wrote to input {outcome.clobbered[0]}"
        return Verdict("mismatch", detail, "input overwritten", None, outcome, expected.outputs)
    if (why := excuses.unjudged(expected, outcome)) or expected.outputs is None:
        return Verdict("unchecked", why, outcome=outcome)
    mismatch = compare(expected.outputs, outcome)
    if mismatch is None:
        return inside(expected, outcome)
    return excuses.for_values(engine.adapter if engine else None, case, outcome, evaluator, mismatch)


def judge_part(
    engine: Engine, part: Case, outcome: Outcome, inexact: Container[str] | None = None
) -> Verdict:
    """Like `judge`, but for a region. In a recurrent node, each step starts from the engine's previous one.

    If `inexact` is given, the operands that it names and the engine's steps count as rounded from wider
    values.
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
        return judge(part, evaluator(part), outcome, evaluator, engine)
    Y = Bounds.exactly(outcome.outputs[0])
    evaluator = partial(evaluator, steps=Y if inexact is None else _unrounded(Y))
    verdict = judge(part, evaluator(part), outcome, evaluator, engine)
    if verdict.worst is None or verdict.worst.output or verdict.expected is None:
        return verdict
    # Steps after the first wrong one were bounded from a wrong state, so leave them out of the report.
    step, later = first_wrong_step(last.attrs, ~verdict.expected[0].contains(outcome.outputs[0]))
    bounds = [Bounds.anything(x.shape, x.dtype) for x in verdict.expected[1:]]
    first = compare((verdict.expected[0].undefined_where(later), *bounds), outcome) or verdict
    return replace(first, detail=f"the first wrong step is {step}: {first.detail}")


def _unrounded(x: Bounds) -> Bounds:
    """Widen the bounds to include every number that rounds to a value in them."""
    fmt = FORMATS.get(x.dtype)
    if fmt is None:
        return x
    with np.errstate(all="ignore"):
        error = np.minimum(np.abs(x.lo), fmt.largest) * fmt.unit + fmt.smallest
        return Bounds(np.minimum(x.lo, fmt.largest) - error, np.maximum(x.hi, -fmt.largest) + error, x.dtype)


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
