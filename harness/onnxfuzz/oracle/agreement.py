"""Whether two results of one model agree, such as a user's and the engine's, when no tight bound exists.

No error analysis is possible here. An element may differ by a share of the tensor's scale that leaves half of
the dtype's digits. If it differs by more, the model may just be ill-conditioned. So the engine runs it again
on operands that are perturbed by a few roundings, and the spread of those results is allowed too.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from onnxfuzz.case import containers
from onnxfuzz.case.model import Array, Case, Graph
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.generate.editor import steering
from onnxfuzz.kernels.bounds import Bounds, Parts
from onnxfuzz.kernels.dtypes import FORMATS
from onnxfuzz.ops.registry import OPS
from onnxfuzz.oracle import tightness
from onnxfuzz.oracle.compare import compare, identical
from onnxfuzz.oracle.passes import passed
from onnxfuzz.oracle.verdict import WHOLE, Verdict

_JITTERS = range(4, 33)
_JITTERED_BYTES = 1 << 20
"""The number of perturbed runs is this budget divided by the operands' size, limited to `_JITTERS`."""
_MARGIN = 4


def agreement(engine: Engine, case: Case, reference: Sequence[Array], outcome: Returned) -> Verdict:
    """Compare `outcome` with `reference`. The verdict is `unchecked` if the model is too ill-conditioned."""
    if identical(reference, outcome.outputs):
        return passed(WHOLE, outcome)
    bounds = tuple([_near(values, []) for values in reference])
    mismatch = compare(bounds, outcome)
    if mismatch is None:
        return passed(WHOLE, outcome, bounds)
    if mismatch.symptom != "wrong dtype":
        runs = _jittered(engine, case)
        if any(x.shape != y.shape for run in runs for x, y in zip(run, runs[0], strict=False)):
            return Verdict("unchecked", "the shapes depend on rounding", outcome=outcome)
        bounds = tuple([_near(x, [run[i] for run in runs if i < len(run)]) for i, x in enumerate(reference)])
        mismatch = compare(bounds, outcome)
    return mismatch or passed(tightness.share_of(bounds, hazards=False), outcome, bounds)


def draws_at_random(graph: Graph) -> bool:
    """Whether the graph has a random operator. Dropout counts only if it is given `training_mode`."""
    nodes = list(graph.all_nodes())
    dropout = any(node.key == "Dropout" and any(node.inputs[2:]) for node in nodes)
    return dropout or any(node.key in OPS and OPS[node.key].random for node in nodes)


def _jittered(engine: Engine, case: Case) -> list[list[Array]]:
    """Return the results of the case itself, then of copies whose float operands are slightly perturbed."""
    graph, rng = case.graph, np.random.default_rng(0)
    fixed = steering(graph.nodes)

    def jitter(name: str, values: Array) -> Array:
        fmt = FORMATS.get(values.dtype)
        # A whole number on its own is an exponent, a count or a flag.
        if fmt is None or name in fixed or (values.size == 1 and float(values.item()).is_integer()):
            return values
        steps = rng.integers(-2, 3, values.shape, np.int8).astype(values.dtype)
        with np.errstate(all="ignore"):
            moved = values + values * (steps * values.dtype.type(2 * fmt.unit))
        return np.where(np.isfinite(moved), moved, values).astype(values.dtype)

    def moved() -> Case:
        constants = {name: jitter(name, values) for name, values in graph.constants.items()}
        feeds = tuple([jitter(port.name, x) for port, x in zip(graph.inputs, case.feeds, strict=True)])
        return case._replace(graph=replace(graph, constants=constants, serialised=None), feeds=feeds)

    size = sum(values.nbytes for values in case.tensors().values())
    count = min(max(_JITTERED_BYTES // (size + 1), _JITTERS[0]), _JITTERS[-1])
    outcomes = [engine.run(moved() if attempt else case) for attempt in range(count + 1)]
    return [outcome.outputs for outcome in outcomes if isinstance(outcome, Returned)]


def _near(reference: Array, runs: list[Array]) -> Bounds:
    centre = Bounds.exactly(reference)
    if isinstance(centre, Parts):
        others = [containers.parts(run) for run in runs if run.shape == reference.shape]
        parts = enumerate(containers.parts(reference))
        return Parts(centre.dtype, [_near(part, [other[i] for other in others]) for i, part in parts])
    alike = [run.astype(centre.lo.dtype) for run in runs if run.shape == reference.shape]
    if not centre.is_float:
        # A few runs cannot find every integer that rounding may change, so if one changes, allow any to.
        moves = any(not np.array_equal(run, alike[0]) for run in alike)
        return Bounds.anything(reference.shape, reference.dtype) if moves else centre
    with np.errstate(all="ignore"):
        size = np.nan_to_num(np.abs(centre.lo), nan=0, posinf=0)
        margin = _MARGIN * np.sqrt(FORMATS[reference.dtype].unit) * (size + size.sum() / max(size.size, 1))
        if alike:
            spread = np.nan_to_num(np.ptp(alike, axis=0), nan=0, posinf=0)
            margin = margin + _MARGIN * spread.max(initial=0)
        bounds = Bounds(centre.lo - margin, centre.hi + margin, reference.dtype)
    finite = np.isfinite([centre.lo, *alike][bool(alike) :])
    return bounds.undefined_where(finite.any(axis=0) != finite.all(axis=0))
