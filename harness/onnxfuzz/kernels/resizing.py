"""Resize. Along each axis the result is a matrix of weights times the input."""

from collections.abc import Callable, Sequence
from math import ceil, floor, frexp

import numpy as np

from onnxfuzz.kernels.arithmetic import Terms, magnitude
from onnxfuzz.kernels.bounds import Bounds, either, select
from onnxfuzz.kernels.dtypes import Array
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.operands import axes_of, flags, listed

_POSITION_ERROR = 16 * 2.0**-24
"""Of a coordinate, relative to the length of its axis: scales are float32, and a few operations follow."""
_WINDOW = 16
"""The elements that a cubic blend over two axes reads."""
_NEAREST: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_TRANSFORMS = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")


def resize(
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
) -> Bounds:
    transform = coordinate_transformation_mode
    require(mode in ("nearest", "linear", "cubic") and nearest_mode in _NEAREST, "unknown mode")
    require(transform in (*_TRANSFORMS, "tf_crop_and_resize"), f"unknown transformation {transform!r}")
    flags(exclude_outside=exclude_outside, antialias=antialias)
    if antialias and mode == "nearest":
        raise CannotJudge("antialiasing is defined only for the linear and cubic modes")
    named = axes_of(axes, x.ndim) or tuple(range(x.ndim))
    targets = _targets([x.shape[axis] for axis in named], scales, sizes, keep_aspect_ratio_policy)
    crops = transform == "tf_crop_and_resize"
    region = listed(roi, "roi") if roi and crops else []
    if crops and (len(region) != 2 * len(named) or not (sizes and sizes.size) or antialias or not x.is_float):
        raise CannotJudge("a crop needs floats, a region and sizes, and no antialiasing")
    shape = list(x.shape)
    for axis, (length, _) in zip(named, targets, strict=True):
        shape[axis] = length
        affordable((length, x.shape[axis]))
    affordable(map(max, shape, x.shape))
    if not x.size or 0 in shape:
        raise CannotJudge("an axis is empty")
    # A weight of 0 on an infinity, or a sum that overflows, may or may not spoil an element.
    if mode != "nearest" and not (x.is_float and magnitude(x).max() < 1000):
        return Bounds.anything(tuple(shape), x.dtype)
    beyond = []
    for index, (axis, (length, scale)) in enumerate(zip(named, targets, strict=True)):
        old, ends = x.shape[axis], region[index :: len(named)]
        if scale == 1 and ends in ([], [0, 1]):
            continue
        at = _cropped(ends, old, length) if crops else _positions(transform, old, length, scale)
        if crops:
            beyond.append((np.maximum(-at, at - (old - 1)).reshape(-1, *[1] * (x.ndim - axis - 1)), old))
        if mode == "nearest":
            exact = (
                frexp(scale)[0] == 0.5
                and transform not in ("align_corners", "tf_crop_and_resize")
                and old * scale == length
            )
            x = _nearest(x, axis, at, nearest_mode, 0 if exact else _POSITION_ERROR * old)
        else:
            stretch = min(scale, 1) if antialias else 1
            weights = _weights(at, old, mode, stretch, cubic_coeff_a, bool(exclude_outside))
            x = _blend(x, axis, weights)
    for distance, old in beyond:
        fill, error = Bounds.exactly(np.array(extrapolation_value).astype(x.dtype)), _POSITION_ERROR * old
        if mode != "nearest":
            # An engine that works axis by axis blends the filled elements with each other.
            fill = Terms.of(fill)._replace(length=_WINDOW).total()
        x = select(distance > error, fill, select(distance > -error, either(x, fill), x))
    return x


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
        if any(floor(n * f) != floor(np.float32(n * f)) for n, f in zip(lengths, factors, strict=True)):
            raise CannotJudge("a length depends on rounding")
        return [(floor(n * f), f) for n, f in zip(lengths, factors, strict=True)]
    ratios = [new / (old or 1) for new, old in zip(wanted, lengths, strict=True)]
    if policy == "stretch":
        return list(zip(wanted, ratios, strict=True))
    ratio = min(ratios) if policy == "not_larger" else max(ratios)
    if np.float32(ratio) != np.float64(ratio) and any(abs(n * ratio % 1 - 0.5) < 1e-4 for n in lengths):
        raise CannotJudge("a length depends on rounding")
    return [(floor(n * ratio + 0.5), ratio) for n in lengths]


def _positions(transform: str, old: int, new: int, scale: float) -> Array:
    """Where in the input each element of the result lies."""
    index = np.arange(new)
    if transform == "asymmetric":
        return index / scale
    if transform == "align_corners":
        return index * (old - 1) / (new - 1) if new > 1 else index * 0.0
    if transform == "pytorch_half_pixel" and new == 1:
        return index * 0.0
    offset = old / 2 * (1 - new / (old * scale)) if transform == "half_pixel_symmetric" else 0
    return offset + (index + 0.5) / scale - 0.5


def _nearest(x: Bounds, axis: int, at: Array, rounding: str, error: float) -> Bounds:
    below, above = (
        np.clip(_NEAREST[rounding](at + step), 0, x.shape[axis] - 1).astype(np.intp)
        for step in (-error, error)
    )
    result = x.moved(lambda values: values.take(below, axis))
    if np.array_equal(below, above):
        return result
    return either(result, x.moved(lambda values: values.take(above, axis)))


def _weights(at: Array, old: int, mode: str, stretch: float, a: float, exclude: bool) -> Array:
    reach = ceil((1 if mode == "linear" else 2) / stretch) + 1
    taps = np.floor(at)[:, None] + np.arange(-reach, reach + 1)
    d = np.abs(taps - at[:, None]) * stretch
    if mode == "linear":
        shares = np.maximum(1 - d, 0)
    else:
        shares = np.where(
            d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a * (d < 2)
        )
    if exclude:
        shares = shares * ((taps >= 0) & (taps < old))
    weights = np.zeros((len(at), old))
    columns = np.clip(taps, 0, old - 1).astype(np.intp)
    np.add.at(weights, (np.arange(len(at))[:, None], columns), shares / shares.sum(1, keepdims=True))
    return weights


def _blend(x: Bounds, axis: int, weights: Array) -> Bounds:
    # No weight changes faster than twice the coordinate, and a cubic's own terms cancel from about 16.
    error = np.full(weights.shape, _POSITION_ERROR * (2 * x.shape[axis] + 4))
    matrix = Terms(weights.T, error.T, np.abs(weights.T) + error.T, 1, x.dtype)
    terms = Terms.of(x.moved(lambda values: np.moveaxis(values, axis, -1))).times(matrix)
    # An engine may sum over the window of all axes at once.
    return (
        terms._replace(length=terms.length + _WINDOW)
        .total()
        .moved(lambda values: np.moveaxis(values, -1, axis))
    )
