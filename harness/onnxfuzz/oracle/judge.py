"""The verdict on a case. Campaigns, `check`, triage and the minimiser all ask here."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines import deadline
from onnxfuzz.engines.batch import Batch
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Outcome, Refused, Returned, TimedOut
from onnxfuzz.generate.editor import Example
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.ops.evaluate import Expected, evaluate
from onnxfuzz.ops.recurrent import STEPWISE
from onnxfuzz.oracle import tightness
from onnxfuzz.oracle.exposing import NotExposed
from onnxfuzz.oracle.given import with_given
from onnxfuzz.oracle.outcomes import judge
from onnxfuzz.oracle.passes import LOOSE, passed
from onnxfuzz.oracle.refusals import judge_refusal
from onnxfuzz.oracle.regions import Progress, by_regions
from onnxfuzz.oracle.specials import specials_among, without
from onnxfuzz.oracle.verdict import WHOLE, Verdict

__all__ = ["HANG_FACTOR", "assess", "examine", "judge", "judge_batch"]

HANG_FACTOR = 3
"""A case that times out is run again with this many times the limit."""
_CLOSE_LOOKS = 2
"""Of a batch's runs that are not plainly right, this many are judged. The rest do not count as cases."""
_SMALL_NODES, _SMALL_ELEMENTS = 64, 1 << 22
"""Bounds flow through a whole model only if its nodes, and those times its leaves, stay within these."""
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
    engine: Engine, case: Case, given: Sequence[Array] | None = None, progress: Progress | None = None
) -> Verdict:
    """Run a case of any size and judge each of its nodes. `given` are the outputs that a user expects."""
    outcome = _answer(engine, case, engine.run(case))
    if _is_small(case):
        expected = evaluate(case)
        verdict = _direct(engine, case, expected, outcome)
        if isinstance(outcome, Returned) and not expected.invalid:
            verdict = _closer(engine, case, expected, outcome, verdict, progress)
        if verdict.kind == "mismatch" and (special := _special_needed(engine, case, expected)):
            verdict = replace(verdict, detail=f"{verdict.detail}; needs {special}")
    elif isinstance(outcome, Returned) and not outcome.clobbered:
        try:
            verdict = by_regions(engine, case, outcome, {}, progress)
        except NotExposed as error:
            verdict = _unexposed(judge(case, evaluate(case, keep=False), outcome, engine=engine), error)
    else:
        # Only a refusal is judged by whether the case is valid.
        expected = evaluate(case, keep=False) if isinstance(outcome, Refused) else Expected(case.graph.opset)
        verdict = _direct(engine, case, expected, outcome)
    return with_given(engine, case, verdict, given) if given else verdict


def assess(
    engine: Engine, case: Case, expected: Expected, outcome: Outcome, given: Sequence[Array] | None = None
) -> Verdict:
    """The verdict on a run whose flowing bounds are at hand. It looks at the nodes if those are loose."""
    outcome = _answer(engine, case, outcome)
    verdict = _direct(engine, case, expected, outcome)
    unclear = verdict.kind == "unchecked" or _may_mix_readings(case, expected, verdict)
    if unclear and isinstance(outcome, Returned) and _may_tighten(case, expected):
        verdict = _closer(engine, case, expected, outcome, verdict)
    return with_given(engine, case, verdict, given) if given else verdict


def judge_batch(
    engine: Engine, rows: Rows, batch: Batch, skip: Callable[[Example], bool] | None = None
) -> list[tuple[int, Verdict]]:
    """Each run that was judged, by row, up to the first finding: the others would mostly show it again.

    `skip` says whether a result outside its bounds is not worth judging.
    """
    judged: list[tuple[int, Verdict]] = []
    wrong: Sequence[int] = ()
    rest: Sequence[int] = range(rows.count)
    if rows.together is not None:
        judged, wrong, rest = _together(rows, rows.together, batch)
    for row in rest:
        outcome = batch.outcome(row)
        if outcome is None or (row and outcome is batch.outcome(0)):
            continue
        example = rows.example(row)
        if row in wrong and skip is not None and skip(example):
            break
        judged.append((row, verdict := assess(engine, *example, outcome)))
        if verdict.is_finding:
            break
    return judged


def _together(
    rows: Rows, together: Expected, batch: Batch
) -> tuple[list[tuple[int, Verdict]], list[int], list[int]]:
    """The rows that plainly pass, those that returned a wrong result, and those that get a closer look."""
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
        shares = tightness.shares_by_row(bounds, len(returned), together.undefined)
        for row, fine, share in zip(returned, inside, shares, strict=True):
            if fine and not loose and not share.enough and _may_tighten(rows.example(0).case, together):
                loose.append(row)
            elif fine:
                judged.append((row, _OK if share is WHOLE else passed(share)))
    if len(judged) == rows.count:
        return judged, [], []
    done = {row for row, _ in judged}.union(loose)
    rest = [row for row in range(rows.count) if row not in done and batch.outcome(row)]
    # Deaths and wrong values come before refusals, most of which are for a zero divisor.
    rest.sort(key=lambda row: isinstance(batch.outcome(row), Refused))
    wrong = [row for row in rest if isinstance(batch.outcome(row), Returned)]
    return judged, wrong, rest[:_CLOSE_LOOKS] + loose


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
    """A case that timed out runs again with a longer limit, to tell a slow case from a hang.

    Near the deadline the limit leaves one timeout to store the finding, but is never below the usual one.
    """
    if not isinstance(outcome, TimedOut):
        return outcome
    room = max(deadline.left() - engine.timeout, engine.timeout)
    return engine.run(case, timeout=round(min(engine.timeout * HANG_FACTOR, room), 1))


def _direct(engine: Engine, case: Case, expected: Expected, outcome: Outcome) -> Verdict:
    """By the bounds that flow from the inputs."""
    verdict = judge(case, expected, outcome, engine=engine)
    return (
        judge_refusal(engine, case, expected, outcome, verdict) if isinstance(outcome, Refused) else verdict
    )


def _is_small(case: Case) -> bool:
    nodes = sum(1 for _ in case.graph.all_nodes())
    elements = sum(values.size for values in case.tensors().values())
    return nodes == 1 or (nodes <= _SMALL_NODES and nodes * elements <= _SMALL_ELEMENTS)


def _may_tighten(case: Case, expected: Expected) -> bool:
    """Whether bounds flow from one node or step to another."""
    nodes = case.graph.nodes
    deep = len(nodes) > 1 or any(n.key in STEPWISE or n.key == "If" or case.graph.function(n) for n in nodes)
    return deep and not expected.invalid


def _may_mix_readings(case: Case, expected: Expected, direct: Verdict) -> bool:
    """Flowing bounds take a reading at all nodes or none, but one may keep a NaN and the next drop it."""
    several = direct.symptom == "wrong value" and len(case.graph.nodes) > 1
    return several and "NaN" in specials_among(expected.values.values())


def _closer(
    engine: Engine,
    case: Case,
    expected: Expected,
    outcome: Returned,
    direct: Verdict,
    progress: Progress | None = None,
) -> Verdict:
    """The verdict by flowing bounds, `direct`, with what the regions add to it."""
    if direct.symptom == "input overwritten" or len(outcome.outputs) != len(case.graph.outputs):
        return direct
    try:
        regional = by_regions(engine, case, outcome, expected.values, progress)
    except NotExposed as error:
        return _unexposed(direct, error)
    if not regional.is_finding and regional.readings and _may_mix_readings(case, expected, direct):
        return replace(regional, outcome=outcome, expected=direct.expected)
    if direct.is_finding:
        where = (
            f"; the first wrong node is {regional.node}"
            if regional.node and len(case.graph.nodes) > 1
            else ""
        )
        detail = regional.detail if regional.worst and regional.node else direct.detail + where
        return replace(
            direct, detail=detail, node=regional.node, region=regional.region, share=regional.share
        )
    if regional.is_finding:
        # Tight flowing bounds have the last word on the outputs, unless some node is wrong as well.
        return regional if regional.node or direct.kind != "ok" else direct
    best = direct if direct.kind == "ok" and direct.share >= regional.share else regional
    return replace(best, outcome=outcome, expected=direct.expected)


def _unexposed(direct: Verdict, error: NotExposed) -> Verdict:
    return replace(direct, detail=f"{LOOSE}, and {error}") if direct.detail == LOOSE else direct


def _special_needed(engine: Engine, case: Case, expected: Expected) -> str:
    """The special values without which the case passes, or else ""."""
    present = specials_among(expected.values.values())
    if not present:
        return ""
    constants = {name: without(values, present) for name, values in case.graph.constants.items()}
    graph = replace(case.graph, constants=constants, serialised=None)
    plain = case._replace(graph=graph, feeds=tuple(without(feed, present) for feed in case.feeds))
    return (
        "" if assess(engine, plain, evaluate(plain), engine.run(plain)).is_finding else " or ".join(present)
    )
