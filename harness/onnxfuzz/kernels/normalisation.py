"""Softmax and the normalisations."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from onnxfuzz.kernels import norms
from onnxfuzz.kernels.allowances import ERRORS
from onnxfuzz.kernels.arithmetic import (
    Terms,
    accumulator,
    add,
    divide,
    increasing,
    magnitude,
    mul,
    narrowed,
    rounded,
    sub,
    widened,
)
from onnxfuzz.kernels.bounds import Bounds, either, select
from onnxfuzz.kernels.casting import convert, dtype_of
from onnxfuzz.kernels.dtypes import BFLOAT16, FLOAT32, FORMATS, Array, DType
from onnxfuzz.kernels.elementwise import absolute
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.halves import storage_unit
from onnxfuzz.kernels.operands import axes_of, axis_of, broadcast, flags
from onnxfuzz.kernels.powers import power
from onnxfuzz.kernels.readings import chosen
from onnxfuzz.kernels.reductions import Axes, mean
from onnxfuzz.kernels.shapes import reshaped

_EPSILON = 1e-5


def by_opset(function: Callable[..., Bounds], x: Bounds, *, axis: int | None = None, opset: int) -> Bounds:
    """Softmax or LogSoftmax. Before opset 13, they take the axis and all after it as one."""
    if opset >= 13:
        return function(x, axis=-1 if axis is None else axis)
    axis = axis_of(1 if axis is None else axis, x.ndim)
    return reshaped(function(reshaped(x, (prod(x.shape[:axis]), prod(x.shape[axis:]))), axis=1), x.shape)


def softmax(x: Bounds, *, axis: int = -1) -> Bounds:
    logarithm, unclear = _log_shares(x, axis_of(axis, x.ndim))
    result = rounded(np.exp(logarithm.lo), np.exp(logarithm.hi), "exp", widened(logarithm))
    return narrowed(result, x.dtype).undefined_where(unclear)


def log_softmax(x: Bounds, *, axis: int = -1) -> Bounds:
    logarithm, unclear = _log_shares(x, axis_of(axis, x.ndim))
    result = rounded(logarithm.lo, logarithm.hi, "log", logarithm)
    underflows = result.lo < np.log(FORMATS[x.dtype].smallest_normal)
    if np.count_nonzero(underflows) and chosen("log-of-softmax"):
        result = select(underflows, _log_of_underflow(result), result)
    return result.undefined_where(unclear)


def _log_of_underflow(logarithm: Bounds) -> Bounds:
    """The logarithm of a softmax that is flushed to 0, or rounded twice among the subnormal numbers."""
    step, flushed = FORMATS[logarithm.dtype].smallest, Bounds.scalar(-np.inf, logarithm.dtype)
    if not chosen("softmax-subnormal"):
        return flushed
    lo, hi = np.exp(logarithm.lo), np.exp(logarithm.hi)
    kept = rounded(np.log(np.maximum(lo - step, step)), np.log(hi + step), "log", logarithm)
    return select(hi < step / 4, flushed, kept)


def _log_shares(x: Bounds, axis: int) -> tuple[Bounds, Array]:
    """The logarithm of softmax, with the errors before the last step, and the rows without a finite maximum.

    In logarithms nothing overflows, however wide the bounds are, and a relative error is an absolute one.
    """
    peak = x.moved(lambda values: np.maximum.reduce(values, axis, keepdims=True, initial=-np.inf))
    shifted = narrowed(sub(widened(x), widened(Bounds(peak.hi, peak.hi, x.dtype))), x.dtype)
    sums = shifted.moved(lambda values: np.logaddexp.reduce(values, axis, keepdims=True))
    error = share_error(x.shape[axis], x.dtype)
    lo, hi = shifted.lo - sums.hi - error, np.minimum(shifted.hi - sums.lo, 0) + error
    return Bounds(lo, hi, x.dtype), ~np.isfinite(magnitude(peak) + sums.lo)


def share_error(count: int, dtype: DType) -> float:
    """The relative error of dividing an exponential by the sum of `count` of them, of which one is 1."""
    held = accumulator(dtype)
    computed = (count + 2) * ERRORS["sum", held].relative
    computed += ERRORS["exp", held].relative + ERRORS["div", held].relative
    # The dividend, the terms, their sum and its reciprocal may each be stored in the dtype.
    return float(computed + 4 * storage_unit(dtype) + count * FORMATS[dtype].smallest / 2)


def layer_normalization(
    X: Bounds,
    Scale: Bounds,
    B: Bounds | None = None,
    *,
    axis: int = -1,
    epsilon: float = _EPSILON,
    stash_type: int = 1,
) -> tuple[Bounds, ...]:
    axes, stash = tuple(range(axis_of(axis, X.ndim), X.ndim)), dtype_of(stash_type)
    if stash not in (FLOAT32, BFLOAT16):
        raise CannotJudge("stash_type is not a type that Mean may have")
    for operand in (Scale, B or Scale):
        require(broadcast(X.shape, operand.shape) == X.shape, "Scale and B must broadcast to the shape of X")
    x = convert(X, stash)
    centre, variance = _moments(x, axes)
    inverse = _inverse_deviation(variance, epsilon)
    normalised = mul(sub(x, centre), inverse)
    return _scale_and_shift(x, centre, inverse, convert(normalised, X.dtype), Scale, B), centre, inverse


def rms_normalization(
    X: Bounds, scale: Bounds, *, axis: int = -1, epsilon: float = _EPSILON, stash_type: int = 1
) -> Bounds:
    return root_mean_square(X, scale, axis, epsilon, _stash(stash_type))[0]


def root_mean_square(X: Bounds, scale: Bounds, axis: int, epsilon: float, stash: DType) -> list[Bounds]:
    """X over its root mean square, times the scale; and the inverse of that root."""
    require(broadcast(X.shape, scale.shape) == X.shape, "the scale must broadcast to the shape of X")
    x = convert(X, stash)
    inverse = _inverse_deviation(mean(_square(x), tuple(range(axis_of(axis, x.ndim), x.ndim))), epsilon)
    # The standard's text casts the quotient to the type of the scale, and its function body to that of X.
    normalised = convert(convert(mul(x, inverse), X.dtype), scale.dtype)
    y = _scale_and_shift(x, Bounds.scalar(0, stash), inverse, normalised, scale, None)
    return [y.undefined_where(np.isinf(magnitude(normalised))), inverse]


def group_normalization(
    X: Bounds, scale: Bounds, bias: Bounds, *, num_groups: int, epsilon: float = _EPSILON, stash_type: int = 1
) -> Bounds:
    require(X.ndim >= 2, "X must have a channel axis")
    require(num_groups > 0 and X.shape[1] % num_groups == 0, "num_groups must divide the channels")
    affordable((X.shape[0], num_groups, *X.shape[2:]))
    grouped = (X.shape[0], num_groups, X.shape[1] // num_groups, *X.shape[2:])
    x = reshaped(convert(X, _stash(stash_type)), grouped)
    scale, bias = (reshaped(p, (*grouped[1:3], *p.shape[1:])) for p in _per_channel(X, scale, bias))
    centre, variance = _moments(x, tuple(range(2, x.ndim)))
    inverse = _inverse_deviation(variance, epsilon)
    normalised = convert(mul(sub(x, centre), inverse), X.dtype)
    return reshaped(_scale_and_shift(x, centre, inverse, normalised, scale, bias), X.shape)


def mean_variance_normalization(
    X: Bounds, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9, opset: int
) -> Bounds:
    x = _wide(X) if opset >= 29 else X
    centre, variance = _moments(x, axes_of(axes, X.ndim) or tuple(range(X.ndim)))
    if opset < 29 and chosen("deviation-without-epsilon"):
        epsilon = 0
    small = _attribute(epsilon, x.dtype)
    deviation = _at_each_end(lambda end: add(increasing(np.sqrt, "sqrt", end), small), variance)
    return convert(divide(sub(x, centre), deviation), X.dtype)


def lp_normalization(x: Bounds, *, axis: int = -1, p: int = 2) -> Bounds:
    require(p in (1, 2), "p must be 1 or 2")
    axes = (axis_of(axis, x.ndim),)
    norm = norms.l1(x, axes) if p == 1 else norms.l2(x, axes)
    zeros = np.logical_and.reduce((x.lo == 0) & (x.hi == 0), axes, keepdims=True)
    return select(zeros, Bounds.scalar(0, x.dtype), divide(x, norm))


def lrn(X: Bounds, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Bounds:
    """Where the squares of 16-bit floats overflow, ONNX's test cases have them computed in float32."""
    require(X.ndim >= 2 and size > 0, "X must have a channel axis, and size be positive")
    y = _lrn(X, size, alpha, beta, bias)
    if y.finite or X.dtype.itemsize > 2:
        return y
    return select(y.undefined, convert(_lrn(_wide(X), size, alpha, beta, bias), X.dtype), y)


def _lrn(X: Bounds, size: int, alpha: float, beta: float, bias: float) -> Bounds:
    channels = X.shape[1]
    affordable((channels, channels))
    offsets = np.arange(channels) - np.arange(channels)[:, None]
    region = Bounds.exactly(((-((size - 1) // 2) <= offsets) & (offsets <= size // 2)).astype(X.dtype))
    squares = Terms.of(reshaped(_square(X), (*X.shape[:2], prod(X.shape[2:]))))
    sums = reshaped(Terms.of(region).times(squares).total(), X.shape)
    factor = divide(_attribute(alpha, X.dtype), Bounds.scalar(size, X.dtype))
    base = add(Bounds.scalar(bias, X.dtype), mul(factor, sums))
    # A running sum, which adds one channel and drops another, keeps the rounding errors of all earlier ones.
    held = np.add.accumulate(magnitude(X) ** 2, 1) + magnitude(sums)
    step = ERRORS["sum", accumulator(X.dtype)].relative
    drift = (magnitude(factor) * held + abs(bias)) * (2 * channels + 2) * step
    base = Bounds(base.lo - drift, base.hi + drift, X.dtype).undefined_where(~np.isfinite(drift + base.lo))
    divisor, factor = (power(base, Bounds.scalar(exponent, X.dtype)) for exponent in (beta, -beta))
    return either(divide(X, divisor), mul(X, factor))


def instance_normalization(x: Bounds, scale: Bounds, B: Bounds, *, epsilon: float = _EPSILON) -> Bounds:
    require(x.ndim >= 3, "the input must have a spatial axis")
    scale, B = _per_channel(x, scale, B)
    centre, variance = _wide_moments(x, tuple(range(2, x.ndim)))
    inverse = _inverse_deviation(variance, epsilon)
    return _scale_and_shift(x, centre, inverse, mul(sub(x, centre), inverse), scale, B)


def batch_normalization(
    X: Bounds,
    scale: Bounds,
    B: Bounds,
    input_mean: Bounds,
    input_var: Bounds,
    *,
    epsilon: float = _EPSILON,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
    opset: int,
    outputs: int,
) -> tuple[Bounds, ...]:
    flags(training_mode=training_mode, spatial=spatial)
    require(X.ndim, "X must not be a scalar")
    require(opset < 14 or outputs == (3 if training_mode else 1), "training has 3 outputs, and inference 1")
    parameters = [scale, B, input_mean, input_var]
    require(spatial or all(p.shape == X.shape[1:] for p in parameters), "each activation needs its values")
    dtypes = {X.dtype, scale.dtype, input_mean.dtype}
    if sum(dtype.itemsize == 2 for dtype in dtypes) > 1:
        raise CannotJudge("float16 and bfloat16 are mixed")
    # With mixed types, any step may be done in the coarsest of them.
    work = min(dtypes, key=lambda dtype: dtype.itemsize)
    x, scale, B, centre, variance = (
        convert(operand, work) for operand in (X, *(_per_channel(X, *parameters) if spatial else parameters))
    )
    running = []
    if training_mode:
        current = _wide_moments(x, (0, *range(2, X.ndim)))
        keep = _attribute(momentum, work)
        # 1 - momentum may be computed in the float32 of the attribute.
        rest = either(sub(Bounds.scalar(1, work), keep), Bounds.scalar(float(1 - np.float32(momentum)), work))
        for old, new in zip((centre, variance), current, strict=True):
            updated = add(mul(old, keep), mul(new, rest))
            running.append(convert(reshaped(updated, input_mean.shape), input_mean.dtype))
        centre, variance = current
    inverse = _inverse_deviation(variance, epsilon)
    y = _scale_and_shift(x, centre, inverse, mul(sub(x, centre), inverse), scale, B)
    return convert(y, X.dtype), *running


def _stash(code: int) -> DType:
    dtype = dtype_of(code)
    if dtype not in FORMATS:
        raise CannotJudge("stash_type is not a float type")
    return dtype


def _square(x: Bounds) -> Bounds:
    size = absolute(x)
    return mul(size, size)


def _wide(x: Bounds) -> Bounds:
    return convert(x, FLOAT32) if x.dtype.itemsize == 2 else x


def _wide_moments(x: Bounds, axes: Axes) -> list[Bounds]:
    """ONNX asks for the moments of 16-bit floats to be computed in float32, where squares do not overflow."""
    return [convert(moment, x.dtype) for moment in _moments(_wide(x), axes)]


def _per_channel(x: Bounds, *operands: Bounds) -> list[Bounds]:
    channels = x.shape[1] if x.ndim > 1 else 1
    require(all(operand.shape == (channels,) for operand in operands), "there must be one value per channel")
    return [reshaped(operand, (channels,) + (1,) * (x.ndim - 2)) for operand in operands]


def _moments(x: Bounds, axes: Axes) -> tuple[Bounds, Bounds]:
    """The mean and the variance, whether that is computed in two passes, running, or as E[x²] - E[x]².

    The last form can round to less than 0. A variance is never negative, so an engine must prevent that.
    """
    centre = mean(x, axes)
    if not x.size:
        return centre, centre
    deviation = sub(x, centre)
    near, far = np.maximum(np.maximum(deviation.lo, -deviation.hi), 0), magnitude(deviation)
    count = x.size // centre.size
    relative, absolute, safe = ERRORS["sum", accumulator(x.dtype)]
    size = magnitude(x)
    low, high, squares = (np.add.reduce(values * values, axes, keepdims=True) for values in (near, far, size))
    # E[x²] has the error of one sum, and E[x]² has twice the relative error of the mean.
    growth = np.expm1((count + 12) * relative) + 3 * storage_unit(x.dtype)
    error = (squares + 2 * magnitude(centre) * np.add.reduce(size, axes, keepdims=True)) * growth
    error = error + count * (absolute + FORMATS[x.dtype].smallest)
    variance = Bounds(np.maximum(low - error, 0) / count, (high + error) / count, x.dtype)
    largest = np.maximum.reduce(np.maximum(size, far), axes, keepdims=True)
    fits = (high + squares + error < safe) & (largest * largest < ERRORS["mul", x.dtype].safe)
    return centre, variance.undefined_where(~fits)


def _attribute(value: float, dtype: DType) -> Bounds:
    """Bound an attribute.

    A default is a decimal number in the text, but the nearest float32 in the schema.
    """
    low, high = map(FORMATS[dtype].wide.type, sorted((value, float(np.float32(value)))))
    return Bounds(low, high, dtype)


def _inverse_deviation(variance: Bounds, epsilon: float) -> Bounds:
    one, small = Bounds.scalar(1, variance.dtype), _attribute(epsilon, variance.dtype)
    return _at_each_end(lambda end: divide(one, increasing(np.sqrt, "sqrt", add(end, small))), variance)


def _at_each_end(monotonic: Callable[[Bounds], Bounds], variance: Bounds) -> Bounds:
    """Apply a function to each end separately.

    The allowance of a large upper end would take the lower end below 0.
    """
    if variance.lo is variance.hi:
        return monotonic(variance)
    first, second = (monotonic(Bounds(end, end, variance.dtype)) for end in (variance.lo, variance.hi))
    return either(first, second).undefined_where(variance.undefined)


def _scale_and_shift(
    x: Bounds, centre: Bounds, inverse: Bounds, normalised: Bounds, scale: Bounds, shift: Bounds | None
) -> Bounds:
    """normalised·scale + shift, also when it is folded into x·factor + offset.

    The allowance of x - mean is relative to |x| + |mean|, which covers the folded form's rounding. What is
    left is that the factor may underflow, and any partial product overflow.
    """
    y = mul(normalised, scale)
    y = y if shift is None else add(y, shift)
    fmt = FORMATS[x.dtype]
    sizes = (magnitude(x) + magnitude(centre) + 1, magnitude(inverse) + 1)
    error = (sizes[0] + sizes[1]) * fmt.smallest
    largest = sizes[0] * sizes[1] * (magnitude(scale) + 1) + (0 if shift is None else magnitude(shift))
    error = error.astype(y.lo.dtype)
    return Bounds(y.lo - error, y.hi + error, y.dtype, y.finite).undefined_where(~(largest < fmt.largest / 2))
