"""Deciding the verdict on a case, for campaigns, `check`, triage and the minimiser alike.

`assess` holds the whole policy. `examine` runs the case and calls it, and `judge_batch` calls it only for the
runs that are not plainly inside tight bounds. What it may excuse is listed in `excuses.py`.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol, TypeGuard

import numpy as np

from onnxfuzz.case.limits import is_small
from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines import arm, deadline
from onnxfuzz.engines.batch import Batch
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Outcome, Refused, Returned, TimedOut
from onnxfuzz.generate.editor import Example
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.ops.evaluate import Expected, evaluate
from onnxfuzz.ops.recurrent import STEPWISE
from onnxfuzz.oracle import excuses
from onnxfuzz.oracle.exposing import LOOPS, NotExposed
from onnxfuzz.oracle.fallback import without_fallback
from onnxfuzz.oracle.given import with_given
from onnxfuzz.oracle.outcomes import judge
from onnxfuzz.oracle.passes import LOOSE, passed
from onnxfuzz.oracle.precedents import Precedents
from onnxfuzz.oracle.regions import Ledger, Progress, by_regions
from onnxfuzz.oracle.rewrites import by_rewritten_regions
from onnxfuzz.oracle.specials import specials_among, without
from onnxfuzz.oracle.verdict import WHOLE, Verdict

HANG_FACTOR = 3
"""A case that times out is run again with this many times the limit."""
_UNDEFINED_LOOKS = 2
"""Only this many of a batch's refused runs with an undefined result are judged and counted."""
_OK = passed(WHOLE)


class Rows(Protocol):
    """Cases that differ only in their feeds."""

    @property
    def count(self) -> int: ...

    @property
    def together(self) -> Expected | None:
        """The kernels' one pass over all the rows, if there was one. Its outputs have the rows first."""

    def example(self, row: int) -> Example: ...


def examine(
    engine: Engine,
    case: Case,
    given: Sequence[Array] | None = None,
    progress: Progress | None = None,
    ledger: Ledger | None = None,
) -> Verdict:
    """Run a case of any size and judge each of its nodes. `given` are the outputs that a user expects."""
    outcome, expected = engine.run(case), evaluate(case) if is_small(case) else None
    verdict = assess(
        engine, case, expected, outcome, given, every_node=True, progress=progress, ledger=ledger
    )
    if (
        expected
        and verdict.kind == "mismatch"
        and (special := _special_needed(engine, case, expected, given))
    ):
        return replace(verdict, detail=f"{verdict.detail}; needs {special}")
    return verdict


def assess(
    engine: Engine,
    case: Case,
    expected: Expected | None,
    outcome: Outcome,
    given: Sequence[Array] | None = None,
    *,
    every_node: bool = False,
    progress: Progress | None = None,
    ledger: Ledger | None = None,
) -> Verdict:
    """Return the verdict on a run. `expected` has the bounds propagated from the inputs, if there are any.

    The model is also judged region by region if those bounds leave the verdict open, or if `every_node` is
    set.
    """
    outcome = _answer(engine, case, outcome)

    def flowing() -> Verdict:
        # A death or a hang is a finding whatever the case should have given.
        needed = isinstance(outcome, Refused | Returned)
        bounds = expected or (evaluate(case, keep=False) if needed else Expected(case.graph.opset))
        return judge(case, bounds, outcome, engine=engine)

    rewritten = outcome.rewritten if isinstance(outcome, Returned) else None
    direct = flowing() if expected or not (rewritten or _has_results(outcome, case)) else None
    # What a trade loses is measured at the node that made it.
    open_ = direct is None or ((direct.kind == "unchecked" or bool(direct.trade)) and _is_deep(case))
    closer = (every_node or open_) and not (expected and expected.invalid)
    if closer and rewritten:
        regional = by_rewritten_regions(case, rewritten, progress)
        direct = _combined(case, direct, regional) if direct else regional
    elif closer and _has_results(outcome, case):
        try:
            regional = by_regions(
                engine, case, outcome, expected.values if expected else {}, progress, ledger
            )
            direct = _combined(case, direct, regional) if direct else regional
        except NotExposed as error:
            direct = direct or flowing()
            direct = replace(direct, detail=f"{LOOSE}, and {error}") if direct.detail == LOOSE else direct
    assert direct is not None
    direct = excuses.for_lacked_feature(engine.profile, case, direct)
    direct = with_given(engine, case, direct, given) if given else direct
    return without_fallback(engine, case, direct, ledger)


def judge_batch(
    engine: Engine, rows: Rows, batch: Batch, precedents: Precedents | None = None
) -> list[tuple[int, Verdict]]:
    """Return the verdict on each run with its row.

    A failure in one row does not stop later rows being judged.
    """
    # Where a provider may leave nodes to the CPU, what a pass proves differs from model to model.
    precedents = Precedents() if precedents is None or engine.adapter.falls_back else precedents
    judged: list[tuple[int, Verdict]] = []
    rest: Sequence[int] = range(rows.count)
    if rows.together is not None:
        judged, rest = _together(rows, rows.together, batch, precedents)
        if judged and engine.adapter.falls_back:
            case = rows.example(0).case
            judged = [(row, without_fallback(engine, case, verdict)) for row, verdict in judged]
    for row in rest:
        outcome = batch.outcome(row)
        if outcome is None or (row and outcome is batch.outcome(0)):
            continue
        case, expected = rows.example(row)
        closely = partial(assess, engine, case, expected, outcome)
        judged.append(
            (row, precedents.verdict(expected.outputs, outcome, closely, hidden=_hides_tensors(case)))
        )
    return judged


def _together(
    rows: Rows, together: Expected, batch: Batch, precedents: Precedents
) -> tuple[list[tuple[int, Verdict]], list[int]]:
    """Return the verdicts of the rows that plainly pass, and the rows that must be judged one by one."""
    assert together.outputs is not None
    bounds, returned, stacked = together.outputs, list(range(rows.count)), batch.stacked
    if stacked is None:
        outcomes = [batch.outcome(row) for row in returned]
        clean = {i: o.outputs for i, o in enumerate(outcomes) if isinstance(o, Returned) and not o.clobbered}
        returned = [row for row, outputs in clean.items() if _alike(bounds, [y[None] for y in outputs])]
        stacked = [np.array([clean[row][i] for row in returned]) for i in range(len(bounds))]
        bounds = tuple([x[returned] for x in bounds])
    judged, loose = [], list[int]()
    if returned and _alike(bounds, stacked):
        inside = _rows_inside(bounds, stacked, len(returned))
        shares = precedents.shares_by_row(bounds, len(returned), together.undefined)
        for row, fine, share in zip(returned, inside, shares, strict=True):
            if fine and not loose and not share.enough and _is_deep(rows.example(0).case):
                loose.append(row)
            elif fine:
                judged.append((row, _OK if share is WHOLE else passed(share)))
    if len(judged) == rows.count:
        return judged, []
    done = {row for row, _ in judged}.union(loose)
    rest = [row for row in range(rows.count) if row not in done and batch.outcome(row)]
    open_rows = np.any([x.undefined.reshape(rows.count, -1).any(axis=1) for x in together.outputs], axis=0)
    # Most refusals are for a zero divisor, and would cost more than all the other rows.
    doubtful = [row for row in rest if open_rows[row] and isinstance(batch.outcome(row), Refused)]
    return judged, [row for row in rest if row not in doubtful] + doubtful[:_UNDEFINED_LOOKS] + loose


def _alike(bounds: tuple[Bounds, ...], stacked: list[Array]) -> bool:
    return len(bounds) == len(stacked) and all(
        x.dtype == y.dtype and x.shape[1:] == y.shape[1:] for x, y in zip(bounds, stacked, strict=True)
    )


def _rows_inside(bounds: tuple[Bounds, ...], stacked: list[Array], count: int) -> Sequence[bool]:
    good = [True] * count
    for x, actual in zip(bounds, stacked, strict=True):
        inside = x.contains(actual)
        if np.count_nonzero(inside) != inside.size:
            good = np.logical_and(inside.reshape(count, -1).all(axis=1), good).tolist()
    return good


def _answer(engine: Engine, case: Case, outcome: Outcome) -> Outcome:
    """Run a case that timed out again with a longer limit, to tell a slow case from a hang.

    Near the deadline the limit shrinks to leave one timeout for storing the finding, but never below the
    usual limit.
    """
    if not isinstance(outcome, TimedOut):
        return outcome
    room = max(deadline.left() / arm.slowdown(case.options.cpu) - engine.timeout, engine.timeout)
    return engine.run(case, timeout=round(min(engine.timeout * HANG_FACTOR, room), 1))


def _has_results(outcome: Outcome, case: Case) -> TypeGuard[Returned]:
    count = len(case.graph.outputs)
    return isinstance(outcome, Returned) and len(outcome.outputs) == count and not outcome.clobbered


def _is_deep(case: Case) -> bool:
    """Whether bounds flow from one node or step to another, so that regions may be tighter."""
    nodes = case.graph.nodes
    return len(nodes) > 1 or any(n.key in STEPWISE or n.graphs or case.graph.function(n) for n in nodes)


def _hides_tensors(case: Case) -> bool:
    """Whether judging by regions may read tensors of the engine's that are not the model's outputs."""
    graph = case.graph
    if len(graph.nodes) != 1 or (node := graph.nodes[0]).graphs or graph.function(node):
        return True
    shown = {port.name for port in graph.outputs}
    return not shown.issuperset([*node.outputs[:1], *filter(None, node.outputs)])


def _combined(case: Case, direct: Verdict, regional: Verdict) -> Verdict:
    """Combine `direct`, the verdict from bounds propagated through the model, with the verdict by regions."""
    if direct.trade and regional.kind == "ok":
        return replace(regional, outcome=direct.outcome, expected=direct.expected)
    if direct.is_finding and not (direct.trade and regional.node):
        located = regional.node and len(case.graph.nodes) > 1
        where = f"; the first wrong node is {regional.node}" if located else ""
        names_a_step = regional.node and (regional.worst or regional.node.op in LOOPS)
        detail = regional.detail if names_a_step else direct.detail + where
        return replace(
            direct, detail=detail, node=regional.node, region=regional.region, share=regional.share
        )
    if regional.is_finding:
        # If the outputs are inside tight propagated bounds, they pass unless a particular node is wrong.
        return regional if regional.node or direct.kind != "ok" else direct
    best = direct if direct.kind == "ok" and direct.share >= regional.share else regional
    return replace(best, outcome=direct.outcome, expected=direct.expected)


def _special_needed(engine: Engine, case: Case, expected: Expected, given: Sequence[Array] | None) -> str:
    """Name the special values without which the case passes, or return "" if it needs none."""
    present = specials_among(expected.values.values())
    if not present or given:
        return ""
    constants = {name: without(values, present) for name, values in case.graph.constants.items()}
    graph = replace(case.graph, constants=constants, serialised=None)
    plain = case._replace(graph=graph, feeds=tuple(without(feed, present) for feed in case.feeds))
    return (
        "" if assess(engine, plain, evaluate(plain), engine.run(plain)).is_finding else " or ".join(present)
    )
