"""What a rewritten model computes, by our kernels, as an outcome for the judge.

The model and its rewrite each allow a range of results, and agree if those overlap. So the outcome holds a
value from the rewrite's range, and from the overlap wherever there is one.
"""

from functools import lru_cache

import numpy as np
import onnx

from onnxfuzz.case import containers
from onnxfuzz.case.limits import is_small
from onnxfuzz.case.model import Array, Case, Graph
from onnxfuzz.case.protos import to_graph
from onnxfuzz.engines.outcome import Outcome, Refused, Returned
from onnxfuzz.engines.trades import is_trade
from onnxfuzz.kernels.bounds import Bounds, Parts
from onnxfuzz.kernels.readings import reading
from onnxfuzz.ops.evaluate import evaluate

_READINGS_TRIED = 16


def outcome_of(rewritten: bytes, case: Case) -> Outcome:
    feeds = {port.name: feed for port, feed in zip(case.graph.inputs, case.feeds, strict=True)}
    try:
        graph = _graph(rewritten, frozenset(feeds))
    except (ValueError, TypeError, KeyError) as error:
        return Refused("load", f"the result is invalid: {error}", False)
    new = Case(graph, tuple(feeds[port.name] for port in graph.inputs))
    if lost := [name for name in graph.outer_names() if not graph.foreign]:
        return Refused("load", f"the result is invalid: nothing gives {lost[0]!r}", False)
    if not is_small(case):
        return Returned([], unknown="the model is too large to be compared as a whole", rewritten=new)
    outcome = agreeing_outcome(case, new, evaluate(case).outputs)
    return outcome._replace(rewritten=new) if isinstance(outcome, Returned) else outcome


def agreeing_outcome(case: Case, new: Case, wanted: tuple[Bounds, ...] | None) -> Returned | Refused:
    """Return outputs of `new` that lie as near as its bounds allow to `wanted`, the bounds of `case`."""
    found = evaluate(new)
    if found.invalid:
        return Refused("run", f"the result is invalid: {found.invalid}", False)
    if found.outputs is None:
        return Returned([], unknown=f"the result cannot be judged: {found.unknown}")
    if wanted is None or len(wanted) != len(found.outputs):
        return Returned([bounds.pick() for bounds in found.outputs])
    outputs = list(map(_agreeing, found.outputs, wanted))
    return Returned(outputs if _inside(wanted, outputs) else _under_other_readings(case, new) or outputs)


@lru_cache(maxsize=1)
def _graph(rewritten: bytes, fed: frozenset[str]) -> Graph:
    return to_graph(onnx.ModelProto.FromString(rewritten), set(fed))


def _under_other_readings(case: Case, new: Case) -> list[Array] | None:
    """Find outputs that both models allow when either takes another reading of the specification."""
    tried = [_readings(one) for one in (case, new)]
    for wanted in tried[0]:
        for found in tried[1]:
            if _inside(wanted, outputs := list(map(_agreeing, found, wanted))):
                return outputs
    return None


def _readings(case: Case) -> list[tuple[Bounds, ...]]:
    waiting, results = [frozenset[str]()], []
    for alternatives in waiting:
        with reading(alternatives) as forks:
            if (outputs := evaluate(case).outputs) is not None:
                results.append(outputs)
        exact = [fork for fork in sorted(forks) if not is_trade(fork)]
        further = [more for fork in exact if (more := alternatives | {fork}) not in waiting]
        waiting += further[: _READINGS_TRIED - len(waiting)]
    return results


def _inside(wanted: tuple[Bounds, ...], outputs: list[Array]) -> bool:
    pairs = zip(wanted, outputs, strict=True)
    return all((x.dtype, x.shape) == (y.dtype, y.shape) and x.contains(y).all() for x, y in pairs)


def _agreeing(found: Bounds, wanted: Bounds) -> Array:
    """Pick values that `found` allows, and that `wanted` also allows wherever the two overlap."""
    if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
        return found.pick()
    if isinstance(found, Parts) and isinstance(wanted, Parts):
        return containers.container(found.dtype, list(map(_agreeing, found.parts, wanted.parts)))
    with np.errstate(all="ignore"):
        both = Bounds(np.maximum(found.lo, wanted.lo), np.minimum(found.hi, wanted.hi), found.dtype)
        value = found.pick()
        # The middle of an overlap may round to just outside it, and an infinity is only at an end.
        for candidate in (
            wanted.pick(),
            *(np.asarray(end).astype(found.dtype) for end in (both.lo, both.hi)),
            both.pick(),
        ):
            value = np.where(found.contains(candidate) & wanted.contains(candidate), candidate, value)
    return value.astype(found.dtype, copy=False)
