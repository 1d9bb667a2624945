"""Resize."""

from math import prod

from onnxfuzz.kernels import resizing
from onnxfuzz.kernels.dtypes import FLOAT32, FORMATS
from onnxfuzz.ops.description import Call, Op, Site
from onnxfuzz.ops.drawing import maybe

_TRANSFORMS = ("asymmetric", "asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners")
_ROUNDINGS = ("floor", "floor", "ceil", "round_prefer_ceil", "round_prefer_floor")


def _draw(site: Site) -> Call:
    rng, x = site.rng, site.upstream(2, 5)
    if x is None or not all(x.shape) or prod(x.shape) > 1000:
        x = site.operand(
            (*(site.size(3, 1) for _ in range(rng.choice((0, 2, 2, 2)))), site.size(6, 1), site.size(9, 1))
        )
    rank = len(x.shape)
    # Runtimes interpolate over the last two axes of a matrix or of a batch of images, and little else.
    blends = x.dtype in FORMATS and rank in (2, 4)
    mode = rng.choice(("nearest", "linear", "linear", "cubic")) if blends else "nearest"
    attrs = {"mode": mode, **maybe(site, 0.7, coordinate_transformation_mode=_TRANSFORMS)}
    if mode == "nearest":
        attrs |= maybe(site, 0.7, nearest_mode=_ROUNDINGS)
    elif mode == "cubic":
        attrs |= maybe(site, 0.3, cubic_coeff_a=(-0.5,), exclude_outside=(1,))
    if mode != "nearest" and site.opset >= 18:
        attrs |= maybe(site, 0.3, antialias=(1,))
    first = 0 if site.opset < 18 or rng.random() < 0.7 else rank - 2
    if first:
        attrs["axes"] = [rank - 2, rank - 1]
    lengths, kept = x.shape[-2:], x.shape[first:-2]
    if rng.random() < 0.5:
        scales = [rng.choice((1, 2, 2, 3, *((0.5, 1.5) if n % 2 == 0 else ()))) for n in lengths]
        return Call([x, None, site.literal([1] * len(kept) + scales, FLOAT32)], attrs)
    sizes, region = [rng.randint(1, 2 * n + 1) for n in lengths], None
    if first and rng.random() < 0.3:
        # One size decides, by a whole factor, so that no length is left to rounding.
        policy, step = rng.choice((("not_larger", 1), ("not_smaller", -1)))
        attrs["keep_aspect_ratio_policy"] = policy
        sizes = [2 * lengths[0], 2 * lengths[1] + step]
    elif blends and "antialias" not in attrs and rng.random() < 0.15:
        attrs["coordinate_transformation_mode"] = "tf_crop_and_resize"
        attrs |= maybe(site, 0.5, extrapolation_value=(1.0, -8.0))
        starts, ends = rng.choices((0, 0.25, -0.25), k=2), rng.choices((1, 0.75, 1.5), k=2)
        region = site.literal([0] * len(kept) + starts + [1] * len(kept) + ends, FLOAT32)
    return Call([x, region, None, site.literal([*kept, *sizes])], attrs)


OPS = [
    Op(
        "Resize",
        resizing.resize,
        _draw,
        "Each element is the nearest input element, or a linear or cubic blend of those around it, at the "
        "position that coordinate_transformation_mode gives; positions outside take the value of the edge.",
        structural=(1, 2, 3),
    )
]
