"""Deciding whether a result that is explained by a trade of accuracy for speed passes (docs/trades.md)."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

import numpy as np

from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines.accuracy import with_accuracy
from onnxfuzz.engines.adapter import Adapter
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.engines.trades import Consent, Trade, Trades
from onnxfuzz.kernels.bounds import Bounds, tensor_pairs
from onnxfuzz.kernels.dtypes import FORMATS
from onnxfuzz.oracle.verdict import Verdict

LIMIT = 0.01
"""How far a trade may move an element, as a share of the mean magnitude of the exact tensor."""

FLOAT16_SUMS = Trade(
    "lossy-float16-sums",
    "a sum is accumulated in 16 bits",
    "casting the operands to float32 avoids it",
)
"""Any engine may make this trade."""

_model: ContextVar[Case | None] = ContextVar("model", default=None)


@contextmanager
def regions_of(model: Case) -> Iterator[None]:
    """Declare that the cases judged inside the block are regions of `model`.

    A runtime decides on a rewrite by the whole graph, including the nodes that come after a region.
    """
    token = _model.set(model)
    try:
        yield
    finally:
        _model.reset(token)


def trades_of(adapter: Adapter | None, case: Case) -> Trades:
    """The trades that the engine may make in the case: its own, and those of every engine."""
    own = with_accuracy(adapter.trades(_model.get() or case), adapter.accuracy) if adapter else Trades()
    return own._replace(possible=(*own.possible, FLOAT16_SUMS))


def too_lossy(
    made: Sequence[Trade], exact: Sequence[Bounds], outcome: Returned, mismatch: Verdict
) -> Verdict | None:
    """The mismatch, or None if the trades that were `made` stay within the limit of the `exact` outputs."""
    pairs = [pair for whole in zip(exact, outcome.outputs, strict=True) for pair in tensor_pairs(*whole)]
    loss = max((_loss(bounds, actual) for _, bounds, actual in pairs), default=0.0)
    refused = any(trade.consent is Consent.REFUSED for trade in made)
    if loss <= LIMIT and not refused:
        return None
    size = f"{100 * loss:.3g}% of the mean magnitude" if np.isfinite(loss) else "out of all proportion"
    limit = "the options ask for exact results" if refused else f"{LIMIT:.0%} is allowed"
    causes = " and by ".join(f"the trade {one.name} ({one.what}; {one.remedy})" for one in made)
    detail = f"{mismatch.detail}; explained by {causes}, but the error is {size}, and {limit}"
    return replace(mismatch, detail=detail, trade=made[0].name)


def predicts(traded: Sequence[Bounds], exact: Sequence[Bounds], outcome: Returned) -> bool:
    """Whether the `traded` bounds say something about every wrong element that is finite.

    Where they allow any value, they would fit every bug. Only an overflow then points to the trade.
    """
    for wide, narrow, output in zip(traded, exact, outcome.outputs, strict=True):
        pairs = zip(tensor_pairs(wide, output), tensor_pairs(narrow, output), strict=False)
        for (_, loose, actual), (_, tight, _) in pairs:
            comparable = actual.dtype in FORMATS and loose.shape == tight.shape == actual.shape
            if comparable and (loose.undefined & ~tight.contains(actual) & np.isfinite(actual)).any():
                return False
    return True


def _loss(exact: Bounds, actual: Array) -> float:
    """The largest distance of an element from its bounds, over the mean magnitude of the exact tensor."""
    if (exact.dtype, exact.shape) != (actual.dtype, actual.shape):
        return np.inf
    wrong = ~exact.contains(actual)
    if not wrong.any():
        return 0.0
    if actual.dtype.hasobject:
        return np.inf
    lo, hi, values = (np.asarray(x).astype(np.float64) for x in (exact.lo, exact.hi, actual))
    with np.errstate(all="ignore"):
        # The least magnitude in each interval, so that loose bounds do not raise their own limit.
        least = np.maximum(np.maximum(lo, -hi), 0)
        counted = least[np.isfinite(least) & ~exact.undefined]
        loss = np.maximum(lo - values, values - hi)[wrong].max() / (counted.sum() / max(counted.size, 1))
    return float(np.inf if np.isnan(loss) else loss)
