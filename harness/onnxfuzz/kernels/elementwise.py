"""Arithmetic, comparisons and selection, element by element."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from onnxfuzz.kernels import arithmetic, integers
from onnxfuzz.kernels.arithmetic import Terms, increasing, magnitude
from onnxfuzz.kernels.bounds import Bounds, any_zero, either, select
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import BOOL, FLOAT64, FORMATS, Array
from onnxfuzz.kernels.errors import CannotJudge, require
from onnxfuzz.kernels.operands import broadcast, check_operands, present, scalar

_BROADCASTS_SINCE = 8
"""The opset from which Sum, Mean, Min and Max broadcast."""


def add(a: Bounds, b: Bounds) -> Bounds:
    check_operands(a, b)
    return arithmetic.add_or_exact(a, b) if a.is_float else integers.combine(np.add, a, b)


def sub(a: Bounds, b: Bounds) -> Bounds:
    check_operands(a, b)
    return (
        arithmetic.add_or_exact(a, arithmetic.neg(b)) if a.is_float else integers.combine(np.subtract, a, b)
    )


def mul(a: Bounds, b: Bounds) -> Bounds:
    check_operands(a, b)
    return arithmetic.mul(a, b) if a.is_float else integers.combine(np.multiply, a, b)


def neg(x: Bounds) -> Bounds:
    if x.is_float:
        # 0 - x is a usual way to negate, and gives +0 for +0.
        return _zero_open(arithmetic.neg(x))
    result = arithmetic.neg(integers.widened(x))
    return integers.narrowed(result.lo, result.hi, x.dtype)


def absolute(x: Bounds) -> Bounds:
    wide = x if x.is_float else integers.widened(x)
    hi = magnitude(wide)
    lo = hi if x.lo is x.hi else np.maximum(np.maximum(wide.lo, -wide.hi), 0)
    if not x.is_float:
        return integers.narrowed(lo, hi, x.dtype)
    result = _zero_open(Bounds(lo, hi, x.dtype, x.finite))
    return result if x.finite or x.lo is x.hi else result.undefined_where(x.undefined)


def floor(x: Bounds) -> Bounds:
    return _zero_open(x.moved(np.floor))


def _zero_open(x: Bounds) -> Bounds:
    """Like `any_zero`, but keep exact values exact when none is a zero."""
    return x if x.lo is x.hi and np.count_nonzero(x.lo) == x.size else any_zero(x)


def reciprocal(x: Bounds) -> Bounds:
    return arithmetic.divide(Bounds.scalar(1, x.dtype), x)


def sqrt(x: Bounds) -> Bounds:
    return increasing(np.sqrt, "sqrt", x)


def exp(x: Bounds) -> Bounds:
    return increasing(np.exp, "exp", x)


def log(x: Bounds) -> Bounds:
    return increasing(np.log, "log", x)


def expm1(x: Bounds) -> Bounds:
    return increasing(np.expm1, "near zero", x)


def log1p(x: Bounds) -> Bounds:
    return increasing(np.log1p, "near zero", x)


def erf(x: Bounds) -> Bounds:
    return increasing(_erf, "erf", x) if x.is_float else integers.through_floats(erf, x)


def _erf(values: Array) -> Array:
    flat = list(map(math.erf, values.astype(FLOAT64).ravel().tolist()))
    return np.array(flat, values.dtype).reshape(values.shape)


def _variadic(operands: Sequence[Bounds | None], opset: int) -> list[Bounds]:
    given = present(operands)
    shape = broadcast(*[x.shape for x in given])
    if opset < _BROADCASTS_SINCE and any(x.shape != shape for x in given):
        raise CannotJudge(f"the inputs broadcast only from opset {_BROADCASTS_SINCE}")
    return given


def total(*operands: Bounds | None, opset: int = _BROADCASTS_SINCE) -> Bounds:
    return reduce(Terms.plus, map(Terms.of, _variadic(operands, opset))).stepwise()


def mean(*operands: Bounds | None, opset: int = _BROADCASTS_SINCE) -> Bounds:
    whole = total(*operands, opset=opset)
    return arithmetic.divide(whole, Bounds.scalar(len(operands), whole.dtype))


def minimum(*operands: Bounds | None, opset: int = _BROADCASTS_SINCE) -> Bounds:
    return _extreme(np.minimum, _variadic(operands, opset))


def maximum(*operands: Bounds | None, opset: int = _BROADCASTS_SINCE) -> Bounds:
    return _extreme(np.maximum, _variadic(operands, opset))


def _extreme(pick: Callable[[Array, Array], Array], operands: list[Bounds]) -> Bounds:
    result = operands[0]
    for other in operands[1:]:
        if other.is_float:
            result = arithmetic.extreme(pick, result, other)
        elif result.lo is result.hi and other.lo is other.hi:
            result = Bounds.exactly(pick(result.lo, other.lo))
        else:
            both = Bounds(pick(result.lo, other.lo), pick(result.hi, other.hi), other.dtype)
            result = both.undefined_where(result.undefined | other.undefined)
    return result


def relu(x: Bounds) -> Bounds:
    return arithmetic.clamp(x, 0, np.inf) if x.is_float else maximum(x, Bounds.scalar(0, x.dtype))


def clip(x: Bounds, low: Bounds | None = None, high: Bounds | None = None, *, opset: int = 13) -> Bounds:
    """Min(high, Max(x, low)). An omitted limit is the largest finite number, or none: both are accepted."""
    adds_axes = any(limit.ndim > x.ndim for limit in (low, high) if limit)
    low, high = low and scalar(low, "min"), high and scalar(high, "max")
    if adds_axes:  # ONNX's shape inference keeps the input's shape, but its function body broadcasts.
        raise CannotJudge("a limit has more axes than the input")
    if opset < 13 and low and high and low.hi > high.lo:
        doubt("min above max before opset 13")
    if x.is_float and not x.finite:
        fmt = FORMATS[x.dtype]
        outermost = Bounds(np.array(fmt.largest), np.array(np.inf, fmt.wide), x.dtype)
        low, high = low or arithmetic.neg(outermost), high or outermost
    x = x if low is None else _extreme(np.maximum, [x, low])
    return x if high is None else _extreme(np.minimum, [x, high])


def attribute(value: float, x: Bounds) -> Bounds:
    """A float attribute, which may be rounded to the dtype of `x`."""
    ends = np.sort(np.array([value, float(np.array(value).astype(x.dtype))], x.lo.dtype))
    return Bounds(ends[0], ends[1], x.dtype)


def less(a: Bounds, b: Bounds) -> Bounds:
    broadcast(a.shape, b.shape)
    surely = a.hi < b.lo
    return Bounds(surely, surely if a.lo is a.hi and b.lo is b.hi else a.lo < b.hi, BOOL)


def equal(a: Bounds, b: Bounds) -> Bounds:
    broadcast(a.shape, b.shape)
    if a.lo is a.hi and b.lo is b.hi:
        return Bounds.exactly(a.lo == b.lo)
    return Bounds((a.lo == b.hi) & (a.hi == b.lo), (a.lo <= b.hi) & (b.lo <= a.hi), BOOL)


def where(condition: Bounds, a: Bounds, b: Bounds) -> Bounds:
    broadcast(condition.shape, a.shape, b.shape)
    if condition.lo is condition.hi and a.lo is a.hi and b.lo is b.hi:
        values = np.where(condition.lo, a.lo, b.lo)
        result = Bounds(values, values, a.dtype)
    else:
        result = select(condition.lo, a, b)
        unsure = condition.lo != condition.hi
        if np.count_nonzero(unsure):
            result = select(unsure, either(a, b), result)
    return _zero_open(result) if a.is_float else result


def dropout(
    x: Bounds,
    ratio: Bounds | None = None,
    training_mode: Bounds | None = None,
    *,
    seed: int = 0,
    opset: int = 12,
) -> tuple[Bounds, Bounds]:
    """In training, each element is 0 or x / (1 - ratio), and the bounds hold both."""
    if opset < 12:
        # There is no training mode, and the text says nothing of the mask outside it.
        return x, Bounds.anything(x.shape, BOOL if opset >= 10 else x.dtype)
    share = 0.5 if ratio is None else float(scalar(ratio, "ratio").known())
    require(0 <= share < 1, f"ratio must lie in [0, 1), and is {share}")
    if training_mode is None or not scalar(training_mode, "training_mode").known() or share == 0:
        return x, Bounds.exactly(np.ones(x.shape, bool))
    # The factor may be computed in the ratio's type, or in float32.
    unit = max(float(FORMATS[y.dtype].unit) for y in (x, ratio or x)) + 2.0**-24
    kept = np.array([1 - share - 4 * unit, 1 - share + 4 * unit], x.lo.dtype)
    scaled = arithmetic.divide(x, Bounds(kept[0], kept[1], x.dtype))
    result = either(scaled, Bounds.scalar(0, x.dtype)).undefined_where(np.isinf(magnitude(scaled)))
    return result, Bounds.anything(x.shape, BOOL)
