"""Resize and Upsample. Along each axis, an element of the result is a weighted sum of a few of the input."""

from collections.abc import Callable, Sequence
from math import ceil, floor, frexp
from typing import Any

import numpy as np

from onnxfuzz.kernels import integers
from onnxfuzz.kernels.arithmetic import Terms, magnitude
from onnxfuzz.kernels.bounds import Bounds, either, select
from onnxfuzz.kernels.dtypes import FLOAT32, FORMATS, Array
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.operands import axes_of, flags, listed, tractable
from onnxfuzz.kernels.readings import chosen

_POSITION_ERROR = 8 * 2.0**-24
"""The error of a coordinate, relative to its axis's length.

Scales are float32, and a few operations follow.
"""
_WEIGHT_ERROR = 64 * 2.0**-24
"""The error of a weight. It may be float32 whatever the dtype, and a cubic's terms cancel from about 16."""
_WINDOW = 16
"""The elements that a cubic blend over two axes reads."""
_NEAREST: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_TRANSFORMS = {
    "half_pixel": range(11, 1000),
    "half_pixel_symmetric": range(19, 1000),
    "pytorch_half_pixel": range(11, 1000),
    "align_corners": range(11, 1000),
    "asymmetric": range(1000),
    "tf_half_pixel_for_nn": range(11, 13),
    "tf_crop_and_resize": range(11, 1000),
}
"""Each coordinate transformation with the opsets that have it."""


def upsample(x: Bounds, scales: Bounds, *, mode: str = "nearest") -> Bounds:
    require(min(listed(scales, "scales"), default=1) >= 1, "no scale may be below 1")
    return _first_resize(x, scales, mode)


def resize(x: Bounds, *operands: Bounds | None, opset: int, **attrs: Any) -> Bounds:
    if opset >= 11:
        return _resize(x, *operands, opset=opset, **attrs)
    return _first_resize(x, operands[0], attrs.get("mode", "nearest"))


def _first_resize(x: Bounds, scales: Bounds | None, mode: str) -> Bounds:
    """Resize before opset 11, where only the test cases define the positions.

    They round down when they enlarge, and up when they shrink, where either is accepted.
    """
    require(mode in ("nearest", "linear"), "unknown mode")
    return _resize(
        x,
        None,
        scales,
        mode=mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
        opset=10,
    )


def _resize(
    x: Bounds,
    roi: Bounds | None = None,
    scales: Bounds | None = None,
    sizes: Bounds | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    antialias: int = 0,
    axes: Sequence[int] = (),
    keep_aspect_ratio_policy: str = "stretch",
    opset: int,
) -> Bounds:
    transform = coordinate_transformation_mode
    require(mode in ("nearest", "linear", "cubic") and nearest_mode in _NEAREST, "unknown mode")
    require(opset in _TRANSFORMS.get(transform, ()), f"unknown transformation {transform!r}")
    flags(exclude_outside=exclude_outside, antialias=antialias)
    if antialias and mode == "nearest":
        raise CannotJudge("antialiasing is defined only for the linear and cubic modes")
    named = axes_of(axes, x.ndim) or tuple(range(x.ndim))
    crops = transform == "tf_crop_and_resize"
    region = listed(roi, "roi") if roi and crops else []
    targets = _targets([x.shape[axis] for axis in named], scales, sizes, keep_aspect_ratio_policy)
    if crops and (len(region) != 2 * len(named) or antialias or not x.is_float):
        raise CannotJudge("a crop needs floats and a region, and no antialiasing")
    if crops and scales and scales.size and chosen("scales-of-crop"):
        shares = np.subtract(region[len(named) :], region[: len(named)])
        narrowed = Bounds.exactly(scales.known() * shares)
        targets = _targets([x.shape[axis] for axis in named], narrowed, None, keep_aspect_ratio_policy)
    shape = list(x.shape)
    for axis, (length, _) in zip(named, targets, strict=True):
        shape[axis] = length
    affordable(shape)
    if any(new and not old for old, new in zip(x.shape, shape, strict=True)):
        raise CannotJudge("no scale gives an empty axis a length")
    if 0 in shape:
        return Bounds.anything(tuple(shape), x.dtype)
    dtype = x.dtype
    if mode != "nearest" and not x.is_float:
        x = integers.as_floats(x)
    # A weight of 0 on an infinity, or a sum that overflows, may or may not spoil an element.
    if mode != "nearest" and not magnitude(x).max() < FORMATS[x.dtype].largest / 64:
        return Bounds.anything(tuple(shape), dtype)
    # The terms of the cubic itself may overflow in float32.
    if mode == "cubic" and 32 * abs(cubic_coeff_a) > FORMATS[FLOAT32].largest:
        return Bounds.anything(tuple(shape), dtype)
    beyond = []
    # The axes that shrink go first, so that no step is larger than both the input and the result.
    for index in sorted(range(len(named)), key=lambda index: targets[index][1]):
        axis, (length, scale) = named[index], targets[index]
        old, ends = x.shape[axis], region[index :: len(named)]
        if scale == 1 and ends in ([], [0, 1]):
            continue
        at = _cropped(ends, old, length) if crops else _positions(transform, old, length, scale)
        error = _POSITION_ERROR * old * (1 + sum(map(abs, ends)))
        if crops:
            outside = np.maximum(-at, at - (old - 1))
            if ends[0] == 0 and length > 1:
                outside[0] = -np.inf  # Nothing rounds in a position that is a sum of products with 0.
            beyond.append((outside.reshape(-1, *[1] * (x.ndim - axis - 1)), error))
        whole = not crops and abs(old * scale - length) <= 1e-9
        # No position rounds when the scale is a power of two.
        exact = whole and frexp(scale)[0] == 0.5 and transform != "align_corners" and max(old, length) < 2**22
        error = 0.0 if exact else error
        if mode != "nearest":
            stretch = min(scale, 1) if antialias else 1
            x = _blend(x, axis, *_taps(at, error, old, mode, stretch, cubic_coeff_a, bool(exclude_outside)))
        elif opset < 11 and scale < 1:
            x = either(*(_nearest(x, axis, at, rounding, error) for rounding in ("floor", "ceil")))
        elif not whole:
            x = _nearest(x, axis, at, nearest_mode, error)
        else:
            # The positions are ratios of whole numbers, and two of the modes exist to decide their ties.
            tie = np.abs(at % 1 - 0.5) < 1e-9
            x = _nearest(x, axis, np.where(tie, np.floor(at) + 0.5, at), nearest_mode, error * ~tie)
    for distance, error in beyond:
        fill = Bounds.exactly(np.array(extrapolation_value).astype(x.dtype))
        if mode != "nearest":
            # An engine that works axis by axis blends the filled elements with each other.
            fill = Terms.of(fill)._replace(length=_WINDOW).total()
        x = select(distance > error, fill, select(distance > -error, either(x, fill), x))
    # Integers may be rounded either way, after each of two axes.
    return x if x.dtype == dtype else integers.narrowed(np.floor(x.lo) - 1, np.ceil(x.hi) + 1, dtype)


def _cropped(ends: list[int], old: int, new: int) -> Array:
    if not all(abs(end) <= 4 for end in ends):
        raise CannotJudge("the region lies far outside the input")
    shares = np.linspace(ends[0], ends[1], new) if new > 1 else np.full(1, sum(ends) / 2)
    return shares * (old - 1)


def _targets(
    lengths: list[int], scales: Bounds | None, sizes: Bounds | None, policy: str
) -> list[tuple[int, float]]:
    """Per axis, the new length and the scale."""
    require(policy in ("stretch", "not_larger", "not_smaller"), f"unknown policy {policy!r}")
    factors = listed(scales, "scales") if scales else []
    wanted = listed(sizes, "sizes") if sizes else []
    require(not (factors and wanted), "only one of scales and sizes may be given")
    require(len(factors or wanted) == len(lengths), "scales or sizes must have a value for each axis")
    require(
        all(0 < f < np.inf for f in factors) and min(wanted, default=0) >= 0, "a scale or size is illegal"
    )
    if factors:
        require(policy == "stretch", "only sizes can keep the aspect ratio")
        affordable([min(ceil(n * f), 1 << 62) for n, f in zip(lengths, factors, strict=True)])
        if any(floor(n * f) != floor(np.float32(n * f)) for n, f in zip(lengths, factors, strict=True)):
            raise CannotJudge("a length depends on rounding")
        return [_scaled(n, floor(n * f), f) for n, f in zip(lengths, factors, strict=True)]
    ratios = [new / (old or 1) for new, old in zip(wanted, lengths, strict=True)]
    if policy == "stretch":
        return list(zip(wanted, ratios, strict=True))
    if 0 in lengths:
        raise CannotJudge("an empty axis has no aspect ratio")
    ratio = min(ratios) if policy == "not_larger" else max(ratios)
    if np.float32(ratio) != np.float64(ratio) and any(abs(n * ratio % 1 - 0.5) < 1e-4 for n in lengths):
        raise CannotJudge("a length depends on rounding")
    return [_scaled(n, floor(n * ratio + 0.5), ratio) for n in lengths]


def _scaled(old: int, new: int, scale: float) -> tuple[int, float]:
    """The text defines the scale as the ratio of the lengths, and the test cases take it before rounding."""
    rounded = old and abs(old * scale - new) > 1e-9
    return new, new / old if rounded and chosen("scale-of-lengths") else scale


def _positions(transform: str, old: int, new: int, scale: float) -> Array:
    """Where in the input each element of the result lies."""
    index = np.arange(new)
    if transform == "asymmetric":
        return index / scale
    if transform == "tf_half_pixel_for_nn":
        return (index + 0.5) / scale
    if transform == "align_corners":
        length = old * scale if abs(old * scale - new) > 1e-9 and chosen("corners-fractional") else new
        return index * (old - 1) / (length - 1) if new > 1 else index * 0.0
    if transform == "pytorch_half_pixel" and new == 1:
        return index * 0.0
    offset = old / 2 * (1 - new / (old * scale)) if transform == "half_pixel_symmetric" else 0
    return offset + (index + 0.5) / scale - 0.5


def _nearest(x: Bounds, axis: int, at: Array, rounding: str, error: Array | float) -> Bounds:
    below, above = (
        np.clip(_NEAREST[rounding](at + step), 0, x.shape[axis] - 1).astype(np.intp)
        for step in (-error, error)
    )
    result = x.moved(lambda values: values.take(below, axis))
    if np.array_equal(below, above):
        return result
    return either(result, x.moved(lambda values: values.take(above, axis)))


def weights_at(distance: Array, mode: str, a: float = -0.75) -> Array:
    """The linear or cubic filter, at distances that are not negative."""
    d = distance
    if mode == "linear":
        return np.asarray(np.maximum(1 - d, 0))
    return np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a * (d < 2))


def _taps(
    at: Array, error: float, old: int, mode: str, stretch: float, a: float, exclude: bool
) -> tuple[Array, Array, Array]:
    """Per tap and position: the element that it reads, its weight, and how far that may be off."""
    reach = (1 if mode == "linear" else 2) / stretch + error
    tractable(len(at), ceil(reach), 1 << 10)
    taps = np.ceil(at - reach) + np.arange(floor(2 * reach) + 1)[:, None]
    read = (np.abs(taps - at) <= reach) & ((taps >= 0) & (taps < old) if exclude else True)
    shares = weights_at(np.abs(taps - at) * stretch, mode, a) * read
    slope = 1 if mode == "linear" else 1.5 + abs(a)
    errors, total = (error * stretch * slope + _WEIGHT_ERROR) * read, shares.sum(0)
    weights = shares / total
    errors = (errors + np.abs(weights) * errors.sum(0)) / np.abs(total)
    return np.clip(taps, 0, old - 1).astype(np.intp), weights, errors


def _blend(x: Bounds, axis: int, taps: Array, weights: Array, errors: Array) -> Bounds:
    def weighted(values: Array, factors: Array) -> Array:
        spread = (-1, *[1] * (x.ndim - axis - 1))
        return np.asarray(
            sum(values.take(at, axis) * w.reshape(spread) for at, w in zip(taps, factors, strict=True))
        )

    factors = Terms(weights, errors, np.abs(weights) + errors, 1, x.dtype)
    # An engine may sum over the window of all axes at once.
    return Terms.of(x).times(factors, weighted, len(taps) + _WINDOW).total()
