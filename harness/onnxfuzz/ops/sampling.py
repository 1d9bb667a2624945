"""GridSample, AffineGrid and DeformConv."""

from math import prod

from onnxfuzz.kernels import sampling
from onnxfuzz.kernels.dtypes import FLOAT32, FORMATS
from onnxfuzz.kernels.windows import layout
from onnxfuzz.ops import windows
from onnxfuzz.ops.description import Call, Op, Site
from onnxfuzz.ops.drawing import maybe, uniform
from onnxfuzz.ops.resizing import blends


def _draw_grid_sample(site: Site) -> Call:
    rng = site.rng
    x = windows.small_image(site, 2 if site.opset < 20 else rng.choice((2, 2, 2, 3)))
    rank, prefix = len(x.shape) - 2, "bi" if site.opset < 20 else ""
    modes = ("nearest", prefix + "linear", *(prefix + "cubic",) * (rank == 2))
    attrs = maybe(
        site, 0.7, mode=modes, padding_mode=("zeros", "border", "reflection"), align_corners=(0, 1, 1)
    )
    if not blends(x):
        attrs["mode"] = "nearest"
    shape = (x.shape[0], *(site.size(5, 1) for _ in range(rank)), rank)
    dtype, reach = x.dtype if x.dtype in FORMATS else FLOAT32, rng.choice((1, 1.5, 4))
    fresh = rng.random() < 0.6
    return Call(
        [
            x,
            site.literal(uniform(site, shape, -reach, reach), dtype) if fresh else site.operand(shape, dtype),
        ],
        attrs,
    )


def _draw_affine_grid(site: Site) -> Call:
    rank, batch = site.rng.choice((2, 2, 3)), site.size(3, 1)
    size = [batch, site.size(4, 1), *(site.size(8 if rank == 2 else 4) + 1 for _ in range(rank))]
    return Call(
        [site.operand((batch, rank, rank + 1)), site.literal(size)], maybe(site, 0.6, align_corners=(0, 1, 1))
    )


def _draw_deform_conv(site: Site) -> Call:
    rng, x = site.rng, windows.small_image(site, 2)
    attrs = windows.placement(site, x.shape[2:], dilates=True, pool=False, automatic=False)
    (batch, channels), kernel = x.shape[:2], attrs["kernel_shape"]
    counts = [axis.windows for axis in layout(x.shape[2:], pool=False, **attrs)]
    if rng.random() < 0.5:
        del attrs["kernel_shape"]
    group = windows.draw_group(site, x, attrs)
    attrs |= maybe(site, 0.4, offset_group=[n for n in (1, 2, 3) if channels % n == 0])
    maps, taps = group * site.size(4, 1), attrs.get("offset_group", 1) * prod(kernel)
    weights = site.operand((maps, channels // group, *kernel), role="weight")
    bias = site.operand((maps,), role="weight") if rng.random() < 0.5 else None
    mask = site.operand((batch, taps, *counts)) if rng.random() < 0.5 else None
    return Call([x, weights, site.operand((batch, taps * len(counts), *counts)), bias, mask], attrs)


OPS = [
    Op(
        "GridSample",
        sampling.grid_sample,
        _draw_grid_sample,
        "Each element is the nearest pixel, or a linear or cubic blend of those around the grid's position, "
        "which runs from -1 to 1. A tie goes to the even pixel, and padding_mode gives the pixels outside.",
    ),
    Op(
        "AffineGrid",
        sampling.affine_grid,
        _draw_affine_grid,
        "Each position is theta times (x, y, 1) or (x, y, z, 1), for pixels evenly spaced from -1 to 1.",
        structural=(1,),
    ),
    Op(
        "DeformConv",
        sampling.deform_conv,
        _draw_deform_conv,
        "As Conv, but each element of a window is read at its offset, by linear interpolation with zeros "
        "outside, and multiplied by the mask.",
        traits=windows.window_traits,
    ),
]
