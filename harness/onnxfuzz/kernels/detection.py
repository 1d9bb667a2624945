"""The operators of object detectors: pooling over regions of interest, and non-maximum suppression."""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from math import ceil, copysign, floor

import numpy as np

from onnxfuzz.kernels.arithmetic import accumulator, extreme, magnitude, rounded
from onnxfuzz.kernels.bounds import Bounds, either, select
from onnxfuzz.kernels.dtypes import FLOAT32, FORMATS, INT64, Array
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.operands import flags, listed, tractable
from onnxfuzz.kernels.readings import chosen
from onnxfuzz.kernels.reductions import greatest, mean
from onnxfuzz.kernels.sampling import interpolate, pixels_at
from onnxfuzz.kernels.shapes import reshaped

_ROUNDINGS = 8
"""The number of roundings between a region's corners and a position in it."""
_FARTHEST = 1 << 20


def _scaled_corners(corners: Array, scale: float, x: Bounds) -> tuple[Array, Array]:
    """The corners in pixels, and per region how far a position that is computed from them may be off."""
    scaled = corners * scale
    if not (np.abs(scaled) < _FARTHEST).all() or 0 in x.shape[2:]:
        raise CannotJudge("a region lies far outside the image, or the image is empty")
    unit = max(FORMATS[dtype].unit for dtype in (accumulator(x.dtype), FLOAT32))
    return scaled, _ROUNDINGS * unit * (np.abs(scaled).max(1, initial=0) + 1)


def roi_align(
    X: Bounds,
    rois: Bounds,
    batch_indices: Bounds,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    opset: int,
) -> Bounds:
    """Where the text is silent, this follows ONNX's test cases, which come from Mask R-CNN."""
    require(mode in ("avg", "max"), f"unknown mode {mode!r}")
    require(coordinate_transformation_mode in ("half_pixel", "output_half_pixel"), "unknown transformation")
    images, bins = listed(batch_indices, "batch_indices"), np.array([output_height, output_width])
    require(
        X.ndim == 4 and rois.shape == (len(images), 4), "X must have rank 4, and rois four numbers an index"
    )
    require(all(0 <= image < X.shape[0] for image in images), "a batch index is out of range")
    require(
        bins.min() > 0 and sampling_ratio >= 0, "the output must not be empty, nor sampling_ratio negative"
    )
    shape = (len(images), X.shape[1], output_height, output_width)
    affordable(shape)
    shifted = opset >= 16 and coordinate_transformation_mode == "half_pixel"
    y = Bounds.anything(shape, X.dtype)
    corners, errors = _scaled_corners(rois.known(), spatial_scale, X)
    for at, ((x1, y1, x2, y2), error) in enumerate(zip(corners, errors, strict=True)):
        starts, lengths = np.array([y1, x1]) - shifted / 2, np.array([y2 - y1, x2 - x1])
        # Along each axis, the length is exact if the corners have few bits.
        doubt = error * ((np.array([[y1, y2], [x1, x2]]) * 16 % 1).any(1) | (error > 2**-5))
        shortest, lengths, longest = (
            np.maximum(lengths + step, -np.inf if shifted else 1) for step in (-doubt, 0, doubt)
        )
        fewest, most = (sampling_ratio or np.ceil(length / bins) for length in (shortest, longest))
        # An engine takes these samples even where their exact number is in doubt.
        tractable(*shape, *(max(int(count), 1) for count in np.broadcast_to(most, 2)), 1 << 10)
        if np.any(fewest != most) or np.min(fewest) <= 0:
            continue
        counts = [int(count) for count in np.broadcast_to(fewest, 2)]
        affordable((*shape[1:], *counts))
        axes = [
            start + (np.arange(n * count) + 0.5) * length / (n * count)
            for start, length, n, count in zip(starts, lengths, bins, counts, strict=True)
        ]
        samples = _samples(X[images[at], None], np.meshgrid(*axes, indexing="ij"), error, mode)
        samples = reshaped(samples, (X.shape[1], output_height, counts[0], output_width, counts[1]))
        pooled = reshaped((mean if mode == "avg" else greatest)(samples, (2, 4)), shape[1:])
        y.lo[at], y.hi[at] = pooled.lo, pooled.hi
    return y


def _samples(image: Bounds, grids: Sequence[Array], error: float, mode: str) -> Bounds:
    """Sample an image.

    Up to one pixel outside it, a sample takes the border's value, and further out it is 0.
    """
    rows, sizes = [grid.reshape(1, -1) for grid in grids], image.shape[2:]
    outside = reduce(np.maximum, [np.maximum(-1 - at, at - n) for at, n in zip(rows, sizes, strict=True)])
    y = interpolate(image, [Bounds(at - error, at + error, image.dtype) for at in rows], "linear", "border")
    if mode == "max" and not chosen("roi-max-interpolates"):
        y = _largest_share(image, rows, error).undefined_where(y.undefined)
    zero = Bounds.scalar(0, image.dtype)
    return select(outside > error, zero, select(outside > -error, either(y, zero), y)).undefined_where(
        y.undefined
    )


def _largest_share(image: Bounds, rows: list[Array], error: float) -> Bounds:
    """Return the largest of the four weighted pixels, as ONNX's test case does.

    The text speaks of their sum.
    """
    taps = []
    for row, size in zip(rows, image.shape[2:], strict=True):
        at = np.clip(row, 0, size - 1)
        taps.append([(np.floor(at), 1 - at % 1), (np.floor(at) + 1, at % 1)])
    slack = magnitude(image).max((2, 3))[..., None] * 3 * error
    shares = []
    for (row, u), (column, v) in product(*taps):
        pixel = pixels_at(image, (row, column), "border")
        shares.append(rounded(pixel.lo * u * v - slack, pixel.hi * u * v + slack, "round", pixel))
    return reduce(lambda a, b: extreme(np.maximum, a, b), shares)


def max_roi_pool(
    X: Bounds, rois: Bounds, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0
) -> Bounds:
    """The text gives no formula, and ONNX no test case. This is the layer of Fast R-CNN.

    The corners round to pixels, with a tie away from zero, and both belong to the region. A bin holds every
    pixel that it touches, and an empty one gives 0.
    """
    require(
        X.ndim == 4 and rois.ndim == 2 and rois.shape[1] == 5, "X must have rank 4, and a region five numbers"
    )
    require(len(pooled_shape) == 2 and min(pooled_shape) > 0, "pooled_shape must be two positive numbers")
    images = rois.known()[:, 0]
    require(np.isin(images, np.arange(X.shape[0])).all(), "a batch index is out of range")
    require(spatial_scale > 0, "spatial_scale must be positive")
    shape = (len(images), X.shape[1], *pooled_shape)
    affordable(shape)
    tractable(len(images), *pooled_shape, 1 << 16)
    y = Bounds.anything(shape, X.dtype)
    for at, (corners, error) in enumerate(
        zip(*_scaled_corners(rois.known()[:, 1:], spatial_scale, X), strict=True)
    ):
        # A corner that is exactly halfway stays so in the tensor's dtype, if that can hold it.
        tie = (corners % 1 == 0.5) & (corners.astype(X.dtype) == corners)
        if ((np.abs(corners % 1 - 0.5) <= error) & ~tie).any():
            continue
        x1, y1, x2, y2 = (int(corner + copysign(0.5, corner)) for corner in corners)
        rows, columns = _bins(y1, y2, pooled_shape[0]), _bins(x1, x2, pooled_shape[1])
        for (i, row), (j, column) in product(enumerate(rows), enumerate(columns)):
            windows = [X[int(images[at]), :, down, across] for down, across in product(row, column)]
            peaks = (greatest(w, (1, 2))[:, 0, 0] if w.size else Bounds.scalar(0, X.dtype) for w in windows)
            peak = reduce(either, peaks)
            y.lo[at, :, i, j], y.hi[at, :, i, j] = peak.lo, peak.hi
    return y


def _bins(first: int, last: int, count: int) -> list[list[slice]]:
    """Return the pixel ranges that each bin may have.

    If its size is inexact, an end may round one further.
    """
    length = max(last - first + 1, 1)
    doubts = (0,) if length * 1024 % count == 0 else (0, 0.5 / count)
    return [
        [
            slice(
                max(first + floor(at * length / count - doubt * (at > 0)), 0),
                max(first + ceil((at + 1) * length / count + doubt), 0),
            )
            for doubt in doubts
        ]
        for at in range(count)
    ]


def non_max_suppression(
    boxes: Bounds,
    scores: Bounds,
    max_output_boxes_per_class: Bounds | None = None,
    iou_threshold: Bounds | None = None,
    score_threshold: Bounds | None = None,
    *,
    center_point_box: int = 0,
) -> Bounds:
    """NonMaxSuppression. Of boxes with equal scores the earlier goes first, as in ONNX's test cases."""
    flags(center_point_box=center_point_box)
    require(
        scores.ndim == 3 and boxes.shape == (scores.shape[0], scores.shape[2], 4), "each box needs its scores"
    )
    most, overlap = _setting(max_output_boxes_per_class, 0), _setting(iou_threshold, 0)
    least, merits, numbers = _setting(score_threshold, -np.inf), scores.known(), boxes.known()
    require(0 <= overlap <= 1, "iou_threshold must lie in [0, 1]")
    if not ((np.abs(numbers) < 1e15).all() and np.isfinite(merits).all()) or np.isnan(least):
        raise CannotJudge("an area may overflow, or a score is not a number")
    a, b = numbers[..., :2], numbers[..., 2:]
    if center_point_box and (b < 0).any():
        raise CannotJudge("a box has a negative size")
    starts, ends = (a - b / 2, a + b / 2) if center_point_box else (np.minimum(a, b), np.maximum(a, b))
    strict = bool((merits == least).any()) and chosen("score-threshold-exclusive")
    selected = []
    for image, kind in np.ndindex(scores.shape[:2]):
        order = np.argsort(-merits[image, kind], kind="stable")
        left = order[(np.greater if strict else np.greater_equal)(merits[image, kind, order], least)]
        for _ in range(min(int(most), len(left))):
            if len(left):
                selected.append((image, kind, left[0]))
                left = left[1:][~_overlapping(starts[image, left], ends[image, left], overlap)]
    return Bounds.exactly(np.array(selected, INT64).reshape(-1, 3))


def _setting(x: Bounds | None, default: float) -> float:
    """Read a scalar operand. Rank 1 is accepted, because ONNX's test cases have it."""
    require(x is None or x.size == 1, "a threshold or the number of boxes must be a scalar")
    return default if x is None else float(x.known().item())


def _overlapping(starts: Array, ends: Array, threshold: float) -> Array:
    """Whether each later box has an intersection over union with the first that is above the threshold."""
    sides = np.minimum(ends[1:], ends[0]) - np.maximum(starts[1:], starts[0])
    shared, areas = np.maximum(sides, 0).prod(1), (ends - starts).prod(1)
    union = areas[1:] + areas[0] - shared
    reach = np.maximum(np.abs(starts), np.abs(ends)).max(1)
    error = _ROUNDINGS * FORMATS[FLOAT32].unit * np.maximum(reach[1:], reach[0])
    perimeters = (ends - starts).sum(1)
    close = np.abs(shared - threshold * union) <= error * (perimeters[1:] + perimeters[0])
    # If the corners have few bits, only the quotient rounds.
    short = ~((starts * 16 % 1).any(1) | (ends * 16 % 1).any(1)) & (reach < 64)
    exact = short[1:] & short[0]
    if (close & ~exact & (sides > -error[:, None]).all(1)).any():
        raise CannotJudge("an overlap is within rounding of iou_threshold")
    return np.asarray(np.where(exact, (shared / union).astype(FLOAT32), shared / union) > threshold)
