"""Judging a user's model that has operators we lack: by its expected outputs, or by the optimiser off.

No error analysis is possible here. An element may differ by a share of the tensor's scale that leaves half of
the dtype's digits, and by as much as the engine's own results move when the inputs move by a few roundings.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FORMATS, NAMES
from onnxfuzz.oracle.compare import compare
from onnxfuzz.oracle.verdict import Verdict

_JITTERS = 4
_RANDOM_OPS = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}


def judge_without_kernels(
    engine: Engine, case: Case, outcome: Returned, given: Sequence[Array] | None, why: str
) -> Verdict:
    if not _RANDOM_OPS.isdisjoint(case.graph.ops):
        return Verdict("unchecked", "the model draws random numbers", outcome=outcome)
    plain = case._replace(options=case.options._replace(optimise=False))
    reference, against = given, "the given outputs"
    if not reference and case.options.optimise and engine.support.optimiser:
        unoptimised = engine.run(plain)
        reference = unoptimised.outputs if isinstance(unoptimised, Returned) else None
        against = "the optimiser off"
    if not reference or any(values.dtype not in NAMES for values in reference):
        return Verdict("unchecked", why, outcome=outcome)
    verdict = compare(tuple(_near(values, []) for values in reference), outcome)
    if verdict.is_finding and (runs := _jittered(engine, plain)):
        moved = [[run[i] for run in runs if i < len(run)] for i in range(len(reference))]
        verdict = compare(tuple(map(_near, reference, moved)), outcome)
    if verdict.is_finding:
        return replace(verdict, detail=f"against {against}: {verdict.detail}")
    return replace(
        verdict, kind=verdict.kind if given else "unchecked", detail=f"{why}; agrees with {against}"
    )


def _jittered(engine: Engine, case: Case) -> list[list[Array]]:
    rng = np.random.default_rng(0)

    def jitter(feed: Array) -> Array:
        fmt = FORMATS.get(feed.dtype)
        if fmt is None:
            return feed
        with np.errstate(all="ignore"):
            return np.asarray(feed * (1 + 4 * float(fmt.unit) * rng.choice((-1, 1), feed.shape))).astype(
                feed.dtype
            )

    cases = [case, *(case._replace(feeds=tuple(map(jitter, case.feeds))) for _ in range(_JITTERS))]
    return [outcome.outputs for outcome in map(engine.run, cases) if isinstance(outcome, Returned)]


def _near(reference: Array, runs: list[Array]) -> Bounds:
    centre = Bounds.exactly(reference)
    alike = [run.astype(centre.lo.dtype) for run in runs if run.shape == reference.shape]
    if not centre.is_float:
        return centre.undefined_where(np.logical_or.reduce([run != alike[0] for run in alike]))
    with np.errstate(all="ignore"):
        size = np.nan_to_num(np.abs(centre.lo), nan=0, posinf=0)
        margin = 4 * np.sqrt(FORMATS[reference.dtype].unit) * (size + (size.mean() if size.size else 0))
        if alike:
            margin = margin + 4 * np.nan_to_num(np.ptp(alike, axis=0), nan=0, posinf=0)
        return Bounds(centre.lo - margin, centre.hi + margin, reference.dtype)
