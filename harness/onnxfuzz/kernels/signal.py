"""Fourier transforms, the windows that they use, and the mel filter bank."""

import numpy as np

from onnxfuzz.kernels.arithmetic import Terms, accumulator, mul, narrowed, widened
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.casting import convert, dtype_of
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import BOOL, FLOAT32, FORMATS, NAMES, Array
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.operands import axis_of, flags, scalar

_TWIDDLES = 32
"""Roundings besides those of the sum: of an angle's sine and cosine, and of a complex product."""
_PER_SAMPLE = 8
"""The roundings of an angle that grows by up to 2π with each sample."""
_UNREDUCED = 8
"""Angles may grow unreduced over this many samples. A longer transform must reduce them, or lose digits."""
_UNIT = float(FORMATS[FLOAT32].unit)


def _number(x: Bounds, name: str) -> int:
    return int(scalar(x, name).known())


def dft(
    x: Bounds,
    dft_length: Bounds | None = None,
    given_axis: Bounds | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Bounds:
    axis = axis_of(-2 if given_axis is None else _number(given_axis, "axis"), x.ndim)
    require(axis != x.ndim - 1, "the last axis holds the real and imaginary parts")
    usual = 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]
    return _transform(
        x, axis, usual if dft_length is None else _number(dft_length, "dft_length"), inverse, onesided
    )


def _transform(x: Bounds, axis: int, length: int, inverse: int, onesided: int) -> Bounds:
    """Bound a DFT as the direct sum with rounded sines and cosines. A fast algorithm has fewer roundings."""
    flags(inverse=inverse, onesided=onesided)
    parts = x.shape[-1]
    require(parts in (1, 2), "the last axis must have size 1 or 2")
    require(not onesided or parts == 1 + inverse, "a one-sided transform has a real signal")
    require(length >= 0 or not x.shape[axis], "the length must be positive")
    if length <= 0 or not x.shape[axis]:
        raise CannotJudge("the signal is empty")
    affordable((*x.shape[:axis], length, *x.shape[axis + 1 : -1], 2))
    to_real = bool(inverse and onesided)
    each = Terms.of(x[(slice(None),) * axis + (slice(length // 2 + 1 if to_real else length),)])
    signal = each.middle[..., 0] + (1j * each.middle[..., 1] if parts == 2 else 0)
    functions = ((np.fft.fft, np.fft.rfft), (np.fft.ifft, np.fft.irfft))
    y = functions[inverse][onesided](signal, length, axis)
    middle = y[..., None] if to_real else np.stack([y.real, y.imag], -1)

    def summed(values: Array) -> Array:
        """No factor exceeds 1. An element of a one-sided spectrum stands for its mirror image too."""
        return np.broadcast_to(values.sum((axis, -1), keepdims=True) * (1 + to_real), middle.shape)

    sums, fmt = each.changed(summed, length * parts), FORMATS[accumulator(x.dtype)]
    # The errors of the sines and cosines are independent, so they add up as a root of squares.
    spread = np.minimum(sums.size / 2, 4 * np.sqrt(summed(each.size**2)))
    radius = spread * (fmt.unit * (_PER_SAMPLE * min(length, _UNREDUCED) + _TWIDDLES))
    if sums.radius is not None:
        radius = radius + sums.radius
    scale = length if inverse else 1
    result = Terms(middle, radius / scale, sums.size / scale, sums.length, x.dtype).total()
    # A transform by way of a longer convolution scales up before it scales down.
    return result.undefined_where(~(sums.size * 4 * length < fmt.largest))


def stft(
    signal: Bounds,
    frame_step: Bounds,
    window: Bounds | None = None,
    frame_length: Bounds | None = None,
    *,
    onesided: int = 1,
) -> Bounds:
    require(signal.ndim == 3, "the signal must have rank 3")
    require(window is None or window.ndim == 1, "the window must have rank 1")
    if window is None and frame_length is None:
        doubt("neither a window nor a frame length")
    step, samples = _number(frame_step, "frame_step"), signal.shape[1]
    length = _number(frame_length, "frame_length") if frame_length else window.size if window else samples
    require(window is None or window.size == length, "the window must be as long as a frame")
    require(
        step > 0 and 0 < length <= samples, "the step must be positive, and a frame lie within the signal"
    )
    count = (samples - length) // step + 1
    affordable((signal.shape[0], count, length))
    frames = signal[:, np.arange(count)[:, None] * step + np.arange(length)]
    if window:
        frames = mul(widened(frames), widened(window)[:, None])
    return narrowed(_transform(frames, 2, length, 0, onesided), signal.dtype)


def _cosine_window(factors: tuple[float, ...], size: Bounds, periodic: int, output_datatype: int) -> Bounds:
    """The sum of factors[k]·cos(2π·k·n / period). ONNX's functions compute it in float32."""
    flags(periodic=periodic)
    count = _number(size, "size")
    require(count >= 0, "size must not be negative")
    if not count:
        doubt("a window of no elements")
    affordable((count,))
    angles = 2 * np.pi * np.arange(count) / (count if periodic else count - 1)
    values = np.sum([factor * np.cos(k * angles) for k, factor in enumerate(factors)], 0)
    error = sum(abs(factor) * (4 + _TWIDDLES * k) for k, factor in enumerate(factors)) * _UNIT
    # A symmetric window of one element divides 0 by 0.
    return _as_output(Bounds(values - error, values + error, FLOAT32), ~np.isfinite(values), output_datatype)


def _as_output(y: Bounds, unclear: Array, code: int) -> Bounds:
    dtype = dtype_of(code)
    require(dtype in NAMES and dtype != BOOL, "output_datatype must be a numeric type")
    return convert(y.undefined_where(unclear), dtype)


def hann_window(size: Bounds, *, periodic: int = 1, output_datatype: int = 1) -> Bounds:
    return _cosine_window((0.5, -0.5), size, periodic, output_datatype)


def blackman_window(size: Bounds, *, periodic: int = 1, output_datatype: int = 1) -> Bounds:
    return _cosine_window((0.42, -0.5, 0.08), size, periodic, output_datatype)


def hamming_window(
    size: Bounds,
    *,
    alpha: float = 0.54,
    beta: float = 0.46,
    periodic: int = 1,
    output_datatype: int = 1,
    opset: int,
) -> Bounds:
    factors = (alpha, -beta) if opset >= 29 else (25 / 46, -21 / 46)
    return _cosine_window(factors, size, periodic, output_datatype)


def mel_weight_matrix(
    num_mel_bins: Bounds,
    dft_length: Bounds,
    sample_rate: Bounds,
    lower_edge_hertz: Bounds,
    upper_edge_hertz: Bounds,
    *,
    output_datatype: int = 1,
) -> Bounds:
    """A triangle for each band. The text leaves their corners open, and these are those of ONNX's test case:
    evenly spaced in mels, one step short of the upper edge, and rounded down to a bin."""
    bands, length = _number(num_mel_bins, "num_mel_bins"), _number(dft_length, "dft_length")
    rate = _number(sample_rate, "sample_rate")
    low, high = (float(scalar(edge, "an edge").known()) for edge in (lower_edge_hertz, upper_edge_hertz))
    require(bands >= 0 and length > 0 and rate > 0, "a count or the sample rate is not positive")
    if not 0 <= low <= high <= rate / 2:
        raise CannotJudge("the edges are not in order within the spectrum")
    affordable((length // 2 + 1, bands))
    mels = np.linspace(np.log1p(low / 700), np.log1p(high / 700), bands + 2, endpoint=False)
    hertz, bins_per_hertz = 700 * np.expm1(mels), (length + 1) / rate
    error = (hertz + 700) * 16 * _UNIT * (1 + mels)
    corners, later = (np.floor(np.maximum(hertz + step, 0) * bins_per_hertz) for step in (-error, error))
    left, peak, right, bins = corners[:-2], corners[1:-1], corners[2:], np.arange(length // 2 + 1)[:, None]
    slopes = np.where(bins < peak, (bins - left) / (peak - left), (right - bins) / (right - peak))
    values = np.where(bins == peak, 1, np.maximum(slopes, 0))
    unsure = corners != later
    error = np.where(bins == peak, 0, values * 4 * _UNIT)
    y = Bounds(values - error, values + error, FLOAT32)
    return _as_output(y, unsure[:-2] | unsure[1:-1] | unsure[2:], output_datatype)
