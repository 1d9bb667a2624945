"""Searching the other readings of the specification for one that explains what an engine did."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from onnxfuzz.case.model import Case
from onnxfuzz.engines.adapter import Adapter
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.engines.trades import Consent, Trades, is_trade
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.readings import reading
from onnxfuzz.ops.evaluate import Expected
from onnxfuzz.ops.nesting import without_calls
from onnxfuzz.oracle.compare import compare, identical, outside
from onnxfuzz.oracle.passes import inside, under
from onnxfuzz.oracle.trades import FLOAT16_SUMS, predicts, too_lossy, trades_of
from onnxfuzz.oracle.verdict import Verdict

Evaluator = Callable[[Case], Expected]


def explained(
    adapter: Adapter | None, case: Case, outcome: Returned, evaluator: Evaluator, mismatch: Verdict
) -> Verdict:
    """Try other readings and trades on a `mismatch`. Return a pass if they explain it, or else a mismatch."""
    assert mismatch.expected is not None
    # Inline the functions, because a trade may involve nodes inside and outside one.
    case = case._replace(graph=without_calls(case.graph))
    trades = trades_of(adapter, case)
    found = _search(case, outcome, evaluator, mismatch.expected, trades)
    if found is None:
        return mismatch
    readings, expected = found
    made = [one for one in trades.possible if one.name in readings and one.consent is not Consent.ASKED]
    if not made:
        return under(inside(expected, outcome), readings)
    with reading(readings - {one.name for one in made}, trades.amendments):
        exact = evaluator(case)
    if exact.outputs is None:
        return mismatch
    # A trade passes only close to the exact bounds, so those decide how much the pass proves.
    passed = replace(inside(exact, outcome), expected=expected.outputs)
    if (lossy := too_lossy(made, exact.outputs, outcome, mismatch)) is None:
        return under(passed, readings)
    return lossy if predicts(expected.outputs or (), exact.outputs, outcome) else mismatch


def invalid_under(case: Case, evaluator: Evaluator) -> frozenset[str]:
    """A reading under which the case is invalid, because a result gets a shape its reader cannot take."""
    if len(case.graph.nodes) < 2:
        return frozenset()
    with reading(frozenset()) as forks:
        evaluator(case)
    for fork in sorted(fork for fork in forks if not is_trade(fork)):
        with reading(frozenset({fork})):
            if evaluator(case).invalid:
                return frozenset({fork})
    return frozenset()


def _search(
    case: Case, outcome: Returned, evaluator: Evaluator, usual: Sequence[Bounds], trades: Trades
) -> tuple[frozenset[str], Expected] | None:
    """Return the readings and trades that explain the outcome, and the bounds under them.

    It tries the alternatives at each fork that the kernels meet, and every combination of those that matter.
    Combinations with fewer trades come first, and a trade that the engine is known to make comes before the
    one that any engine may make. An engine may take one reading in its vector loop and another in the tail,
    so each element may follow a different reading.
    """
    possible = {trade.name for trade in trades.possible}

    def rank(names: frozenset[str]) -> tuple[int, bool]:
        return len(names & possible), FLOAT16_SUMS.name in names

    refused, needed = outside(usual, outcome), frozenset[str]()
    waiting, seen, idle = [frozenset[str]()], set[frozenset[str]](), set[str]()
    while waiting:
        waiting.remove(alternatives := min(waiting, key=rank))
        if not idle.isdisjoint(alternatives):
            continue
        with reading(alternatives, trades.amendments) as forks:
            expected = evaluator(case)
        if expected.outputs is None:
            continue
        # Drop a reading that changes nothing alone. Keep such a trade, since it may enable another.
        alone = len(alternatives) == 1 and not is_trade(min(alternatives))
        if alone and all(map(_same, expected.outputs, usual)):
            idle |= alternatives
            continue
        if alternatives and compare(expected.outputs, outcome) is None:
            return alternatives, expected
        if refused and (still := outside(expected.outputs, outcome)):
            fewer = [a & b for a, b in zip(refused, still, strict=True)]
            if sum(map(np.count_nonzero, fewer)) < sum(map(np.count_nonzero, refused)):
                refused, needed = fewer, needed | alternatives
            if not any(map(np.count_nonzero, refused)):
                return needed, expected
        allowed = [fork for fork in sorted(forks - alternatives) if fork in possible or not is_trade(fork)]
        further = [more for fork in allowed if (more := alternatives | {fork}) not in seen]
        seen.update(further)
        waiting += further
    return None


def _same(a: Bounds, b: Bounds) -> bool:
    return identical([a.lo, a.hi], [b.lo, b.hi])
