"""The verdict on a case."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from onnxfuzz.case.model import Array, Case, Port
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Died, Outcome, Refused, Returned, TimedOut
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.readings import reading
from onnxfuzz.native.crash import Crash
from onnxfuzz.ops.evaluate import Expected, evaluate
from onnxfuzz.oracle import fallback
from onnxfuzz.oracle.compare import compare
from onnxfuzz.oracle.specials import specials_among, without
from onnxfuzz.oracle.verdict import Verdict

HANG_FACTOR = 3
"""A case that times out is run again with this many times the limit."""


def examine(engine: Engine, case: Case, given: Sequence[Array] | None = None) -> Verdict:
    """Run a case and judge it. `given` are a user's expected outputs, used where we have no kernel."""
    expected = evaluate(case)
    verdict = assess(engine, case, expected, engine.run(case), given)
    if verdict.kind == "mismatch" and (special := _special_needed(engine, case, expected)):
        return replace(verdict, detail=f"{verdict.detail}; needs {special}")
    return verdict


def assess(
    engine: Engine, case: Case, expected: Expected, outcome: Outcome, given: Sequence[Array] | None = None
) -> Verdict:
    """`judge`, with the further runs that some outcomes call for."""
    if isinstance(outcome, TimedOut):
        outcome = engine.run(case, timeout=engine.timeout * HANG_FACTOR)
    verdict = judge(case, expected, outcome)
    optimised = case.options.optimise and engine.support.optimiser
    if verdict.kind == "error" and optimised:
        # A rewritten graph may meet a declared limit in other words.
        plain = _unoptimised(engine, case)
        if isinstance(plain, Refused) and plain.unsupported:
            return Verdict("unsupported", plain.message, outcome=plain)
    if expected.invalid or verdict.is_finding:
        return verdict
    if isinstance(outcome, Refused) and not expected.undefined:
        # Whatever the message says, a case that runs without the optimiser is valid and supported.
        runs = optimised and len(case.graph.nodes) > 1 and _runs_as_written(engine, case, expected)
        if runs or (given and not outcome.unsupported):
            return _error(outcome, expected)
    if isinstance(outcome, Returned) and expected.outputs is None:
        return fallback.judge_without_kernels(engine, case, outcome, given, expected.unknown)
    return verdict


def _unoptimised(engine: Engine, case: Case) -> Outcome:
    return engine.run(case._replace(options=case.options._replace(optimise=False)))


def _runs_as_written(engine: Engine, case: Case, expected: Expected) -> bool:
    """Unoptimised, and with every result an output: a runtime may drop the node that it lacks even so."""
    graph = case.graph
    if not isinstance(_unoptimised(engine, case), Returned):
        return False
    inner = {name for node in graph.nodes for name in node.outputs} - {port.name for port in graph.outputs}
    more = [Port(name, x.dtype, (None,) * x.ndim) for name, x in expected.values.items() if name in inner]
    whole = replace(graph, outputs=(*graph.outputs, *more), serialised=None)
    outcome = _unoptimised(engine, case._replace(graph=whole))
    return not (isinstance(outcome, Refused) and outcome.unsupported)


def judge(case: Case, expected: Expected, outcome: Outcome) -> Verdict:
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
        return _error(outcome, expected)
    if outcome.clobbered:
        detail = f"the engine wrote to input {outcome.clobbered[0]}"
        return Verdict("mismatch", detail, "input overwritten", None, outcome, expected.outputs)
    if expected.outputs is None:
        why = f"an invalid case ran ({expected.invalid})" if expected.invalid else expected.unknown
        return Verdict("unchecked", why, outcome=outcome)
    verdict = compare(expected.outputs, outcome)
    return _under_other_readings(case, outcome, verdict) if verdict.is_finding else verdict


def _under_other_readings(case: Case, outcome: Returned, usual: Verdict) -> Verdict:
    """Try the readings at the forks that the kernels meet, and every combination of those that matter."""
    waiting: list[frozenset[str]] = [frozenset()]
    idle: set[str] = set()
    for alternatives in waiting:
        if not idle.isdisjoint(alternatives):
            continue
        with reading(alternatives) as forks:
            outputs = evaluate(case).outputs
        if outputs is None:
            continue
        if len(alternatives) == 1 and all(map(_same, outputs, usual.expected or ())):
            idle |= alternatives
            continue
        if alternatives and not (verdict := compare(outputs, outcome)).is_finding:
            return replace(verdict, detail=f"under the reading {', '.join(sorted(alternatives))}")
        waiting += [more for fork in sorted(forks) if (more := alternatives | {fork}) not in waiting]
    return usual


def _same(a: Bounds, b: Bounds) -> bool:
    return all(np.array_equal(x, y, equal_nan=a.is_float) for x, y in ((a.lo, b.lo), (a.hi, b.hi)))


def _error(outcome: Refused, expected: Expected) -> Verdict:
    detail = f"at {outcome.phase}: {outcome.message}"
    return Verdict("error", detail, "error", None, outcome, expected.outputs)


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


def _special_needed(engine: Engine, case: Case, expected: Expected) -> str:
    """The special values without which the case passes, or else ""."""
    present = specials_among(expected.values.values())
    if not present:
        return ""
    constants = {name: without(values, present) for name, values in case.graph.constants.items()}
    graph = replace(case.graph, constants=constants, serialised=None)
    plain = Case(graph, tuple(without(feed, present) for feed in case.feeds), case.options)
    return "" if judge(plain, evaluate(plain), engine.run(plain)).is_finding else " or ".join(present)
