"""GridSample, AffineGrid and DeformConv, which read an image between its pixels.

Positions and weights are computed in the type that accumulates sums, which is float32 for 16-bit floats.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np

from onnxfuzz.kernels import integers
from onnxfuzz.kernels.allowances import ERRORS
from onnxfuzz.kernels.arithmetic import Terms, accumulator, add, magnitude, mul, narrowed, widened
from onnxfuzz.kernels.bounds import Bounds, either
from onnxfuzz.kernels.dtypes import FORMATS, Array
from onnxfuzz.kernels.errors import CannotJudge, require
from onnxfuzz.kernels.halves import storage_unit, stored_terms_error, within
from onnxfuzz.kernels.operands import flags, holdable, listed, tractable
from onnxfuzz.kernels.resizing import weights_at
from onnxfuzz.kernels.shapes import reshaped
from onnxfuzz.kernels.windows import conv_layout, weighted_sums

_OFFSETS = {"linear": (0, 1), "cubic": (-1, 0, 1, 2)}
"""The offsets of the pixels that are read, from the one at or before the position."""
_STEEPEST = {"linear": (2, 1), "cubic": (4, 1.4)}
"""Upper bounds on the summed magnitudes of the weights' slopes, and of the weights themselves."""
_WEIGHT_ROUNDINGS = {"linear": 4, "cubic": 64}
_MARGIN = 4
"""Further outside the image than this, the result no longer changes under zero or border padding."""


def interpolate(x: Bounds, positions: Sequence[Bounds], mode: str, padding: str) -> Bounds:
    """Interpolate floats of shape (batch, channel, *sizes).

    `positions` are in pixels, (batch, point) per axis.

    The result is continuous in the position, so an error in that moves it by at most the steepest slope times
    the largest magnitude among the pixels that may be read.
    """
    sizes, batch = x.shape[2:], len(positions[0].lo)
    tractable(*x.shape[:2], positions[0].shape[1], len(_OFFSETS[mode]) ** len(sizes), 256)
    slope, gain = _STEEPEST[mode]
    weight_error = _WEIGHT_ROUNDINGS[mode] * FORMATS[accumulator(x.dtype)].unit
    taps, spread = [], np.zeros((batch, 1), x.lo.dtype)
    for size, position in zip(sizes, positions, strict=True):
        ends = _near(position, size, padding)
        at = np.nan_to_num(ends.lo / 2 + ends.hi / 2, posinf=0, neginf=0).astype(x.lo.dtype)
        spread = spread + slope * (ends.hi - at).astype(at.dtype) + weight_error
        pixels = [np.floor(at) + offset for offset in _OFFSETS[mode]]
        taps.append([(pixel, weights_at(np.abs(pixel - at), mode)) for pixel in pixels])

    def share(corner: Sequence[tuple[Array, Array]]) -> Terms:
        pixels, weights = zip(*corner, strict=True)
        weight = reduce(np.multiply, weights)[:, None]
        return Terms.of(pixels_at(x, pixels, padding)).times(
            Terms.of(Bounds(weight, weight, x.dtype)), np.multiply, 1
        )

    largest = magnitude(x).max(tuple(range(2, x.ndim)))[..., None]
    # A position that is off by less than a pixel reads only the same pixels and their neighbours.
    around, edge = _largest_around(x), "border" if padding == "zeros" else padding
    corners = product(*([pixel for pixel, _ in (axis[0], axis[-1])] for axis in taps))
    nearby = reduce(np.maximum, (pixels_at(around, corner, edge).lo for corner in corners))
    error = np.where(spread[:, None] < slope, nearby, largest) * spread[:, None] * gain ** len(sizes)
    y = reduce(Terms.plus, map(share, product(*taps))).total()
    return Bounds(y.lo - error, y.hi + error, x.dtype).undefined_where(
        ~(error + largest < FORMATS[x.dtype].largest / 8)
    )


def _largest_around(x: Bounds) -> Bounds:
    """For each pixel, the largest magnitude within one step along every spatial axis."""
    sizes = magnitude(x)
    for axis in range(2, x.ndim):
        at = np.arange(x.shape[axis])
        sizes = reduce(np.maximum, (sizes.take(at + step, axis, mode="clip") for step in (-1, 0, 1)))
    return Bounds(sizes, sizes, x.dtype)


def _near(position: Bounds, size: int, padding: str) -> Bounds:
    """The position, brought near the image where that changes nothing. NaN and infinity become undefined."""
    unclear = ~(magnitude(position) < (2**30 if padding.startswith("reflect") else np.inf))
    if not padding.startswith("reflect"):
        position = position.moved(lambda at: np.clip(at, -_MARGIN, size + _MARGIN))
    return position.undefined_where(unclear)


def pixels_at(x: Bounds, pixels: Sequence[Array], padding: str) -> Bounds:
    """The elements at whole positions, which may lie outside, as (batch, channel, point)."""
    flat, inside = np.zeros((), np.intp), np.ones((), bool)
    for size, pixel in zip(x.shape[2:], pixels, strict=True):
        at = pixel.astype(np.intp)
        inside = inside & (at >= 0) & (at < size)
        if padding.startswith("reflect"):
            # Reflect about the outer edge of the outermost pixels, or about their centres.
            edge = padding == "reflect-edge"
            period = max(2 * (size - 1 + edge), 1)
            at = np.minimum(at % period, period - edge - at % period)
        flat = flat * size + np.clip(at, 0, size - 1)
    rows = (*x.shape[:2], prod(x.shape[2:]))
    taken = x.moved(lambda values: np.take_along_axis(values.reshape(rows), flat[:, None], 2))
    if padding != "zeros":
        return taken
    zero = np.array("" if x.lo.dtype == object else 0, x.lo.dtype)
    return taken.moved(lambda values: np.where(inside[:, None], values, zero))


def grid_sample(
    X: Bounds,
    grid: Bounds,
    *,
    align_corners: int = 0,
    mode: str = "",
    padding_mode: str = "zeros",
    opset: int,
) -> Bounds:
    flags(align_corners=align_corners)
    prefix = "bi" if opset < 20 else ""
    require(mode in ("", "nearest", prefix + "linear", prefix + "cubic"), f"unknown mode {mode!r}")
    require(padding_mode in ("zeros", "border", "reflection"), f"unknown padding_mode {padding_mode!r}")
    require(X.ndim == grid.ndim >= 3 and (opset >= 20 or X.ndim == 4), "X or grid has the wrong rank")
    (batch, channels), sizes, points = X.shape[:2], X.shape[2:], grid.shape[1:-1]
    require(
        grid.shape == (batch, *points, len(sizes)), "grid must hold a position for each point of each image"
    )
    if 0 in sizes:
        raise CannotJudge("a spatial axis is empty")
    holdable((batch, channels, *points))
    mode = mode.removeprefix("bi") or "linear"
    padding = padding_mode if padding_mode != "reflection" else "reflect" if align_corners else "reflect-edge"
    grid = reshaped(grid, (batch, prod(points), len(sizes)))
    # The grid names the innermost axis first.
    positions = [_in_pixels(grid[..., -1 - axis], size, align_corners, X) for axis, size in enumerate(sizes)]
    if mode == "nearest":
        y = _nearest(X, positions, padding)
    elif X.is_float:
        y = interpolate(X, positions, mode, padding)
    else:
        y = interpolate(integers.as_floats(X), positions, mode, padding)
        y = integers.narrowed(np.trunc(y.lo), np.trunc(y.hi), X.dtype)
    return reshaped(y, (batch, channels, *points))


def _in_pixels(at: Bounds, size: int, align_corners: int, X: Bounds) -> Bounds:
    """Convert coordinates from the range -1 to 1 to pixels.

    The steps may round to the accumulator of the grid or of X, but nothing rounds where the numbers have few
    bits.
    """
    unit = max(FORMATS[accumulator(y.dtype)].unit for y in (at, X) if y.is_float)
    reach = (magnitude(at) + 1) * size
    exact = (at.lo == at.hi) & (at.lo * 16 % 1 == 0) & (reach * 32 * unit < 1)
    error = np.where(exact, 0, 4 * unit * reach)
    lo, hi = (
        (end + 1) * (size - align_corners) / 2 - (0 if align_corners else 0.5) for end in (at.lo, at.hi)
    )
    y = Bounds(lo - error, hi + error, at.dtype)
    return y.undefined_where(~(reach < FORMATS[accumulator(at.dtype)].largest))


def _nearest(x: Bounds, positions: Sequence[Bounds], padding: str) -> Bounds:
    """Sample the nearest pixel. A tie goes to the even one, either before or after any reflection."""
    choices, unclear = [], np.zeros((), bool)
    for size, position in zip(x.shape[2:], positions, strict=True):
        at = _near(position, size, padding)
        reflected = padding.startswith("reflect") & ((at.lo < 0) | (at.hi > size - 1))
        first, last = np.rint(at.lo - reflected * 1e-6), np.rint(at.hi + reflected * 1e-6)
        unclear = unclear | ~(last - first <= 1)
        choices.append(
            [np.where(last - first <= 1, end, 0) for end in (first, last)[np.array_equal(first, last) :]]
        )
    return reduce(either, (pixels_at(x, pixels, padding) for pixels in product(*choices))).undefined_where(
        unclear[:, None]
    )


def affine_grid(theta: Bounds, size: Bounds, *, align_corners: int = 0) -> Bounds:
    flags(align_corners=align_corners)
    shape = listed(size, "size")
    rank = len(shape) - 2
    require(rank in (2, 3) and min(shape) >= 0, "size must be that of a batch of images or volumes")
    batch, _, *sizes = shape
    require(theta.shape == (batch, rank, rank + 1), "theta must hold a matrix for each image")
    holdable((batch, *sizes, rank))
    steps = [(2 * np.arange(n, dtype=theta.lo.dtype) + 1 - n) / (n - align_corners) for n in sizes]
    places = np.meshgrid(*steps, indexing="ij")
    points = np.stack([*places[::-1], np.ones(sizes)], -1).reshape(-1, rank + 1)
    # ONNX's function finds the places in float32, by adding one step after another, and then casts them.
    unit = max(ERRORS["sum", accumulator(theta.dtype)].relative, 2.0**-24)
    error = np.array([*(n + 4 for n in sizes[::-1]), 0]) * unit + np.abs(points) * FORMATS[theta.dtype].unit
    terms = Terms(points, error, np.abs(points) + error, 1, theta.dtype)
    # With aligned corners, the one place of an axis of size 1 is both -1 and 1.
    y = terms.times(Terms.of(theta.moved(np.matrix_transpose))).total()
    return reshaped(y, (batch, *sizes, rank))


def deform_conv(
    X: Bounds,
    W: Bounds,
    offset: Bounds,
    B: Bounds | None = None,
    mask: Bounds | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    **placement: Any,
) -> Bounds:
    axes = conv_layout(X, W, group, kernel_shape, **placement)
    (batch, channels), maps, kernel = X.shape[:2], len(W.lo), prod(W.shape[2:])
    counts = [axis.windows for axis in axes]
    require(offset_group > 0 and channels % offset_group == 0, "the channels do not match offset_group")
    require(offset.shape == (batch, offset_group * kernel * len(axes), *counts), "offset has the wrong shape")
    require(mask is None or mask.shape == (batch, offset_group * kernel, *counts), "mask has the wrong shape")
    require(B is None or B.shape == (maps,), "B must have one value per output channel")
    holdable((batch, channels, kernel, *counts))
    images, windows = batch * offset_group, prod(counts)
    offset = reshaped(offset, (images, kernel, len(axes), windows))
    taps, starts = (np.indices(shape).reshape(len(axes), -1) for shape in (W.shape[2:], counts))
    work, positions = accumulator(X.dtype), []
    for at, axis in enumerate(axes):
        usual = (taps[at, :, None] * axis.dilation + starts[at] * axis.stride - axis.before).astype(
            X.lo.dtype
        )
        positions.append(
            reshaped(add(Bounds(usual, usual, work), offset[:, :, at]), (images, kernel * windows))
        )
    patches = interpolate(
        reshaped(widened(X), (images, channels // offset_group, *X.shape[2:])), positions, "linear", "zeros"
    )
    if mask is not None:
        patches = mul(patches, reshaped(widened(mask), (images, 1, kernel * windows)))
    length = prod(W.shape[1:])
    weights = reshaped(widened(W), (group, maps // group, length))
    patches = reshaped(patches, (batch, group, length, windows))
    y = weighted_sums(B and widened(B), weights, patches)
    if storage_unit(X.dtype):
        # Each sample may be stored in the dtype, before and after the mask is applied.
        y = within(y, (1 if mask is None else 2) * stored_terms_error(weights, patches, X.dtype))
        y = y.undefined_where(magnitude(patches).max(2, keepdims=True, initial=0) > FORMATS[X.dtype].largest)
    return reshaped(narrowed(y, X.dtype), (batch, maps, *counts))
