"""Searching the other readings of the specification for one that explains what an engine did."""

from collections.abc import Callable, Sequence

import numpy as np

from onnxfuzz.case.model import Case
from onnxfuzz.engines.adapter import Adapter
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.readings import reading
from onnxfuzz.ops.evaluate import Expected
from onnxfuzz.ops.lossy import is_lossy, permitted
from onnxfuzz.ops.nesting import without_calls
from onnxfuzz.oracle.compare import compare, identical, outside
from onnxfuzz.oracle.passes import inside, under
from onnxfuzz.oracle.verdict import Verdict

Evaluator = Callable[[Case], Expected]


def explained(
    adapter: Adapter | None, case: Case, outcome: Returned, evaluator: Evaluator, mismatch: Verdict
) -> Verdict:
    """The verdict on a result that is a `mismatch` under the usual readings."""
    assert mismatch.expected is not None
    # A lossy rewrite may span the edge of a function.
    case = case._replace(graph=without_calls(case.graph))
    return _under_other_readings(case, outcome, evaluator, mismatch.expected) or mismatch


def invalid_under(case: Case, evaluator: Evaluator) -> frozenset[str]:
    """A reading that gives some result another shape, which its reader then cannot take."""
    if len(case.graph.nodes) < 2:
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
            return under(inside(expected, outcome), alternatives)
        if refused and (still := outside(expected.outputs, outcome)):
            fewer = [a & b for a, b in zip(refused, still, strict=True)]
            if sum(map(np.count_nonzero, fewer)) < sum(map(np.count_nonzero, refused)):
                refused, needed = fewer, needed | alternatives
            if not any(map(np.count_nonzero, refused)):
                return under(inside(expected, outcome), needed)
        allowed = [fork for fork in sorted(forks) if permitted(fork, case.options)]
        waiting += [more for fork in allowed if (more := alternatives | {fork}) not in waiting]
    return None


def _same(a: Bounds, b: Bounds) -> bool:
    return identical([a.lo, a.hi], [b.lo, b.hi])
