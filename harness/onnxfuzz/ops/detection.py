"""RoiAlign, MaxRoiPool and NonMaxSuppression."""

import numpy as np

from onnxfuzz.kernels import detection
from onnxfuzz.kernels.dtypes import FLOAT32, Array
from onnxfuzz.ops.description import Call, Op, Site, Value
from onnxfuzz.ops.drawing import maybe, uniform
from onnxfuzz.ops.windows import small_image

_SCALES = (1.0, 0.5, 0.25, 0.3, 2.0)


def _regions(site: Site, scale: float) -> tuple[Value, Array, list[int]]:
    """A batch of images, regions that at times reach outside them, and the image of each."""
    x = small_image(site, 2)
    x = x if x.shape[0] else site.operand((1, *x.shape[1:]))
    count, margin = site.size(4), site.rng.choice((0, 0, 3))
    ends = [np.sort(uniform(site, (2, count), -margin, size + margin), 0) for size in x.shape[:1:-1]]
    return (
        x,
        np.transpose(ends, (2, 1, 0)).reshape(count, 4) / scale,
        site.rng.choices(range(x.shape[0]), k=count),
    )


def _draw_roi_align(site: Site) -> Call:
    attrs = maybe(site, 0.7, output_height=(1, 2, 3), output_width=(1, 2, 4, 5))
    attrs |= maybe(site, 0.5, mode=("avg", "max"), sampling_ratio=(0, 1, 2, 3), spatial_scale=_SCALES)
    if site.opset >= 16:
        attrs |= maybe(site, 0.5, coordinate_transformation_mode=("half_pixel", "output_half_pixel"))
    x, corners, images = _regions(site, attrs.get("spatial_scale", 1))
    return Call([x, site.literal(corners, x.dtype), site.literal(images)], attrs)


def _draw_max_roi_pool(site: Site) -> Call:
    attrs = {"pooled_shape": (site.size(3, 1), site.size(4, 1)), **maybe(site, 0.5, spatial_scale=_SCALES)}
    x, corners, images = _regions(site, attrs.get("spatial_scale", 1))
    return Call([x, site.literal(np.column_stack([images, corners]), x.dtype)], attrs)


def _draw_non_max_suppression(site: Site) -> Call:
    rng, (batch, kinds, count) = site.rng, (site.size(2, 1), site.size(3, 1), site.size(20))
    # The corners have few bits, so that no overlap depends on rounding.
    boxes = np.round(uniform(site, (batch, count, 4), 0, rng.choice((2, 8))) * 8) / 8
    scores = np.reshape(rng.sample(range(-20, 180), batch * kinds * count), (batch, kinds, count)) / 128
    settings = [
        site.literal([rng.randint(0, count + 1)]),
        site.literal([rng.choice((0, 0.125, 0.25, 0.5, 1))], FLOAT32) if rng.random() < 0.8 else None,
        site.literal([rng.choice((0, 0.25, 0.5))], FLOAT32) if rng.random() < 0.5 else None,
    ]
    tensors = [site.literal(values, FLOAT32) for values in (boxes, scores)]
    return Call([*tensors, *settings], maybe(site, 0.5, center_point_box=(0, 1, 1)))


OPS = [
    Op(
        "RoiAlign",
        detection.roi_align,
        _draw_roi_align,
        "Each bin of a region is the mean or the largest of a grid of samples, read by bilinear "
        "interpolation.",
        structural=(1, 2),
    ),
    Op(
        "MaxRoiPool",
        detection.max_roi_pool,
        _draw_max_roi_pool,
        "Each bin of a region is the largest pixel that it touches, or 0 for none, as in Fast R-CNN.",
        structural=(1,),
        since=1,
    ),
    Op(
        "NonMaxSuppression",
        detection.non_max_suppression,
        _draw_non_max_suppression,
        "Per image and class, boxes are selected by falling score, unless their intersection over union with "
        "a selected one is above iou_threshold.",
        structural=(0, 1, 2, 3, 4),
    ),
]
