"""Resize and Upsample."""

from math import prod
from typing import Any

from onnxfuzz.kernels import resizing
from onnxfuzz.kernels.dtypes import FLOAT32, FORMATS
from onnxfuzz.ops.description import Call, Op, Site, Value
from onnxfuzz.ops.drawing import maybe, spelled

_TRANSFORMS = ("asymmetric", "asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners")
_ROUNDINGS = ("floor", "floor", "ceil", "round_prefer_ceil", "round_prefer_floor")
_SCALES = (1, 2, 2, 2, 3, 0.5, 0.5, 1.5, 1.25, 0.75, 2.625)


def blends(x: Value) -> bool:
    """Whether the tensor's dtype can be interpolated."""
    return x.dtype in FORMATS or x.dtype.kind in "iu"


def _subject(site: Site) -> tuple[Value, list[int], str]:
    """Draw the input, the axes to resize and the mode. Runtimes interpolate only images and volumes."""
    rng, x = site.rng, site.upstream(2, 5)
    if x is None or not all(x.shape) or prod(x.shape) > 1000:
        leading = [site.size(3, 1) for _ in range(rng.choice((0, 0, 1, 2, 2, 2, 2, 3)))]
        x = site.operand((*leading, site.size(6, 1), rng.randint(1, rng.choice((9, 40)))))
    rank = len(x.shape)
    mode = rng.choice(("nearest", "nearest", "linear", "linear", "cubic")) if blends(x) else "nearest"
    if mode == "cubic" and (rank not in (2, 4) or site.opset < 11):
        mode = "linear"
    if mode == "nearest" and rng.random() < 0.25:
        return x, sorted(rng.sample(range(rank), rng.randint(1, min(rank, 3)))), mode
    if mode == "linear" and rank == 4 and rng.random() < 0.25:
        return x, [1, 2], mode
    return x, list(range(rank - (3 if rank == 5 else 2), rank)), mode


def _scales(site: Site, x: Value, axes: list[int], least: float = 0) -> list[float]:
    choices = [[scale for scale in _SCALES if scale >= max(least, 1 / n)] for n in x.shape]
    return [float(site.rng.choice(scales)) if axis in axes else 1.0 for axis, scales in enumerate(choices)]


def _draw_upsample(site: Site) -> Call:
    x, axes, mode = _subject(site)
    return Call([x, site.literal(_scales(site, x, axes, 1), FLOAT32)], {"mode": mode})


def _modes(site: Site, mode: str) -> dict[str, Any]:
    more = ("half_pixel_symmetric",) * (site.opset >= 19) + ("tf_half_pixel_for_nn",) * (site.opset < 13)
    attrs = {"mode": mode, **maybe(site, 0.7, coordinate_transformation_mode=_TRANSFORMS + more)}
    if mode == "nearest":
        return attrs | maybe(site, 0.7, nearest_mode=_ROUNDINGS)
    if mode == "cubic":
        attrs |= maybe(site, 0.3, cubic_coeff_a=(-0.5,), exclude_outside=(1,))
    return attrs | maybe(site, 0.3 * (site.opset >= 18), antialias=(1,))


def _draw_resize(site: Site) -> Call:
    rng, (x, axes, mode) = site.rng, _subject(site)
    if site.opset < 11:
        return Call([x, site.literal(_scales(site, x, axes), FLOAT32)], {"mode": mode})
    attrs, rank = _modes(site, mode), len(x.shape)
    named = list(range(rank))
    if site.opset >= 18 and rng.random() < 0.3:
        named = rng.sample(axes, len(axes)) if rng.random() < 0.3 else axes
        attrs["axes"] = [spelled(site, axis, rank) for axis in named]

    def omitted() -> Value | None:
        return site.literal([], FLOAT32) if site.opset < 13 else None

    if rng.random() < 0.45:
        scales = _scales(site, x, axes)
        return Call([x, omitted(), site.literal([scales[axis] for axis in named], FLOAT32)], attrs)
    most = 1 if rng.random() < 0.4 else 2
    sizes = [rng.randint(1, most * x.shape[axis] + 1) if axis in axes else x.shape[axis] for axis in named]
    region = omitted()
    if "axes" in attrs and rng.random() < 0.3:
        # One size sets the scale, by a whole factor, so that no length depends on rounding.
        policy, step = rng.choice((("not_larger", 1), ("not_smaller", -1)))
        attrs["keep_aspect_ratio_policy"] = policy
        sizes = [2 * x.shape[axis] + step * (axis != named[0]) for axis in named]
    elif x.dtype in FORMATS and "antialias" not in attrs and rng.random() < 0.15:
        attrs["coordinate_transformation_mode"] = "tf_crop_and_resize"
        attrs |= maybe(site, 0.5, extrapolation_value=(1.0, -8.0))
        ends = [
            rng.choice(at) if axis in axes else at[0]
            for at in ((0, 0.25, -0.25), (1, 0.75, 1.5))
            for axis in named
        ]
        region = site.literal(ends, FLOAT32)
    return Call([x, region, omitted(), site.literal(sizes)], attrs)


OPS = [
    Op(
        "Resize",
        resizing.resize,
        _draw_resize,
        "Each element is the nearest input element, or a linear or cubic blend of those around it, at the "
        "position that coordinate_transformation_mode gives; positions outside take the value of the edge.",
        structural=(1, 2, 3),
    ),
    Op(
        "Upsample",
        resizing.upsample,
        _draw_upsample,
        "Each element is the input element before, or a linear blend of those around, its index over the "
        "scale.",
        structural=(1,),
    ),
]
