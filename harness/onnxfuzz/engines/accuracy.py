"""Widening a node's bounds by the accuracy that its engine's maker documents in a profile."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from math import inf
from typing import Any

import numpy as np

from onnxfuzz.case.model import Array, Node
from onnxfuzz.engines import formulas
from onnxfuzz.engines.profile import Accuracy
from onnxfuzz.engines.trades import PREFIX, Consent, Trade, Trades
from onnxfuzz.kernels.arithmetic import magnitude
from onnxfuzz.kernels.bounds import Bounds, either, select
from onnxfuzz.kernels.casting import convert
from onnxfuzz.kernels.dtypes import FORMATS, Format
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands
from onnxfuzz.kernels.readings import Amendments, Step, chosen

DOCUMENTED = Trade(
    f"{PREFIX}documented-accuracy",
    "a function is only as accurate as the engine's profile says",
    "nothing turns it off",
    Consent.ASKED,
)

_Operands = Sequence[Bounds | None]


def with_accuracy(trades: Trades, entries: Sequence[Accuracy]) -> Trades:
    if not entries:
        return trades
    amendments: Amendments = {**trades.amendments, Step.RESULTS: partial(_widened, entries)}
    return trades._replace(possible=(*trades.possible, DOCUMENTED), amendments=amendments)


def _widened(
    entries: Sequence[Accuracy],
    results: Sequence[Any],
    node: Node,
    operands: _Operands,
    again: Callable[[_Operands], Sequence[Any]],
) -> Sequence[Any]:
    """Widen a node's results by the profile's allowances. This is the amendment for `Step.RESULTS`."""
    own = [entry for entry in entries if entry.is_for(node.key)]
    if not own or not chosen(DOCUMENTED.name):
        return results
    seen = [x and _as_held(x, own) for x in operands]
    if any(new is not old for new, old in zip(seen, operands, strict=True)):
        # An operand that decides a shape must be exact, and then the usual bounds stand.
        with suppress(CannotJudge, InvalidOperands):
            results = [
                either(a, b) if a and b and a.shape == b.shape else a
                for a, b in zip(results, again(seen), strict=True)
            ]
    return [y and _result(entries, node.key, y, seen) for y in results]


def _result(entries: Sequence[Accuracy], op: str, y: Bounds, operands: _Operands) -> Bounds:
    """Widen one result of an operator, or of a step of a formula, by all that the entries allow."""
    own = [entry for entry in entries if entry.is_for(op)]
    allowed = _allowed(y, operands, own)
    for entry in _for(y, own):
        if entry.inherits:
            # Leave this entry out, so that a formula cannot recurse into itself.
            others = [other for other in entries if other is not entry]
            inherited = _inherited(entry.inherits, others, y, operands)
            allowed = select(_by_input(entry, operands, y)[0], either(allowed, inherited), allowed)
    return _as_held(allowed, own)


def _inherited(formula: str, entries: Sequence[Accuracy], y: Bounds, operands: _Operands) -> Bounds:
    """Return the bounds that the formula gives for `y`, or `y` itself if the operands do not fit it."""
    values = {formulas.RESULT: y}
    for name, x in zip(formulas.OPERANDS, operands, strict=False):
        if x is not None and (x.is_float or x.dtype.kind in "iu") and _spreads_over(x, y):
            values[name] = convert(x, y.dtype)
    try:
        return formulas.bounds_of(formulas.parsed(formula), values, partial(_result, entries))
    except KeyError:
        return y


def _as_held(x: Bounds, entries: Sequence[Accuracy]) -> Bounds:
    """Widen a tensor for an engine that flushes subnormals or assumes finite values.

    Return `x` itself if no entry changes it.
    """
    own = _for(x, entries)
    if any(entry.flushes_subnormals for entry in own):
        x = _flushed(x)
    if not x.finite and any(entry.assumes_finite for entry in own):
        x = x.undefined_where(~np.isfinite(magnitude(x)) & ~x.undefined)
    return x


def _for(x: Bounds, entries: Sequence[Accuracy]) -> list[Accuracy]:
    return [entry for entry in entries if x.is_float and (not entry.dtypes or x.dtype.name in entry.dtypes)]


def _flushed(x: Bounds) -> Bounds:
    """Widen the bounds to include zero wherever they include a subnormal number."""
    normal = FORMATS[x.dtype].smallest_normal
    low, high = (x.lo > 0) & (x.lo < normal), (x.hi < 0) & (x.hi > -normal)
    if not np.count_nonzero(low | high):
        return x
    return Bounds(np.where(low, 0.0, x.lo), np.where(high, -0.0, x.hi), x.dtype, x.finite)


def _allowed(y: Bounds, operands: _Operands, entries: Sequence[Accuracy]) -> Bounds:
    """Widen each element by the largest allowance of the entries whose range its input may lie in."""
    if not (own := [entry for entry in _for(y, entries) if entry.has_allowance]):
        return y
    fmt, below, above = FORMATS[y.dtype], np.zeros_like(y.lo), np.zeros_like(y.hi)
    for entry in own:
        applies, size = _by_input(entry, operands, y)
        ulps = entry.ulps + entry.ulps_per_input * size
        below = np.maximum(below, np.where(applies, ulps * _ulp(y.lo, fmt) + entry.absolute, 0))
        above = np.maximum(above, np.where(applies, ulps * _ulp(y.hi, fmt) + entry.absolute, 0))
    lo, hi = y.lo - below, y.hi + above
    lo, hi = np.where(lo < -fmt.largest, -inf, lo), np.where(hi > fmt.largest, inf, hi)
    return Bounds(lo, hi, y.dtype).undefined_where(np.isinf(below))


def _by_input(entry: Accuracy, operands: _Operands, y: Bounds) -> tuple[Array, Array]:
    """Return, for each element of the result, whether the entry applies and the input's magnitude.

    The magnitude is 0 where the input is not finite.
    """
    x = operands[entry.operand] if entry.operand < len(operands) else None
    everywhere = entry.inputs == (-inf, inf) and entry.outside is None
    if x is None or not x.size or not (x.is_float or x.dtype.kind in "iu"):
        return np.array(everywhere), np.array(0)
    applies = (x.hi >= entry.inputs[0]) & (x.lo <= entry.inputs[1])
    if entry.outside is not None:
        applies = applies & ((x.lo < entry.outside[0]) | (x.hi > entry.outside[1]))
    size = magnitude(Bounds(x.lo.astype(y.lo.dtype), x.hi.astype(y.lo.dtype), y.dtype))
    size = np.where(np.isfinite(size), size, 0)
    if not _spreads_over(x, y):
        # The input does not broadcast to the result, so use its worst element everywhere.
        applies, size = np.asarray(applies.any()), size.max()
    return np.asarray(applies | everywhere), np.asarray(size)


def _spreads_over(x: Bounds, y: Bounds) -> bool:
    return x.ndim <= y.ndim and all(n in (1, m) for n, m in zip(x.shape[::-1], y.shape[::-1], strict=False))


def _ulp(values: Array, fmt: Format) -> Array:
    """Return the spacing of the format's numbers at each value. It is finite even at infinity and NaN."""
    size = np.fmax(np.fmin(np.abs(values), fmt.largest), fmt.smallest_normal)
    gap: Array = np.ldexp(fmt.unit, np.frexp(size)[1])
    return gap
