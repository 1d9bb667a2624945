"""ConvTranspose and MaxUnpool."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from onnxfuzz.case.model import Attrs
from onnxfuzz.kernels import transposed
from onnxfuzz.ops import windows
from onnxfuzz.ops.description import Call, Op, Site

_MOST_ELEMENTS = 4000


def _draw_conv_transpose(site: Site) -> Call:
    rng, x = site.rng, windows.small_image(site)
    automatic = site.opset >= 11 and rng.random() < 0.35
    auto_pad = rng.choice(("SAME_UPPER", "SAME_LOWER", "NOTSET")) if automatic else ""
    shaped = auto_pad == "NOTSET" or (automatic and rng.random() < 0.3)
    shares = {"strides": 0.65, "dilations": 0.3, "output_padding": 0.4, "pads": 0 if automatic else 0.6}
    given = {name for name, share in shares.items() if rng.random() < share}
    rows = []
    for size in x.shape[2:]:
        stride = rng.choice((1, 2, 2, 2, 3)) if "strides" in given else 1
        dilation = rng.choice((1, 2, 2, 3)) if "dilations" in given else 1
        extra = rng.randrange(max(stride, dilation)) if "output_padding" in given else 0
        kernel = max(rng.choice((1, 2, 2, 3, 3, 4)), stride if automatic and not shaped else 1)
        full = stride * (size - 1) + extra + (kernel - 1) * dilation + 1
        before = rng.randrange(min(kernel + 1, full))
        after = rng.randrange(min(kernel + 1, full - before))
        rows.append((kernel, stride, dilation, extra, before, after, full - before - after))
    kernels, strides, dilations, extras, befores, afters, sizes = zip(*rows, strict=True)
    drawn = {"strides": strides, "dilations": dilations, "output_padding": extras, "pads": befores + afters}
    attrs: dict[str, Any] = {name: values for name, values in drawn.items() if name in given}
    if automatic or ("pads" not in given and rng.random() < 0.2):
        attrs["auto_pad"] = auto_pad or "VALID"
    if shaped:
        attrs["output_shape"] = sizes = tuple(map(max, sizes, x.shape[2:]))
    if rng.random() < 0.5:
        attrs["kernel_shape"] = kernels
    group = windows.draw_group(site, x, attrs)
    each = site.size(max(min(_MOST_ELEMENTS // (prod(sizes) * group * (x.shape[0] or 1)), 17), 1), 1)
    weights = site.operand((x.shape[1], each, *kernels), role="weight")
    return Call(
        [x, weights, site.operand((each * group,), role="weight") if rng.random() < 0.6 else None], attrs
    )


def _traits(attrs: Attrs) -> Iterator[str]:
    yield from windows.window_traits(attrs)
    if "output_shape" in attrs:
        yield "output_shape"


def _draw_max_unpool(site: Site) -> Call:
    rng, x = site.rng, windows.small_image(site)
    rank = len(x.shape) - 2
    kernels = [rng.choice((1, 2, 2, 3)) for _ in range(rank)]
    attrs = {"kernel_shape": kernels}
    if rng.random() < 0.8:
        attrs["strides"] = [rng.choice((kernel, kernel, 1, 2)) for kernel in kernels]
    if rng.random() < 0.3:
        attrs["pads"] = [rng.randint(0, (kernel - 1) // 2) for kernel in kernels * 2]
    strides, pads = attrs.get("strides", [1] * rank), attrs.get("pads", [0] * 2 * rank)
    shaped = rng.random() < 0.4
    shape = list(x.shape[:2])
    for size, stride, kernel, before, after in zip(
        x.shape[2:], strides, kernels, pads, pads[rank:], strict=False
    ):
        shape.append((size - 1) * stride + kernel - before - after + shaped * rng.randrange(stride))
    indices = np.array(rng.sample(range(prod(shape)), prod(x.shape)), np.int64).reshape(x.shape)
    return Call([x, site.literal(indices), site.literal(shape) if shaped else None], attrs)


OPS = [
    Op(
        "ConvTranspose",
        transposed.conv_transpose,
        _draw_conv_transpose,
        "Each element of X adds its products with W to a window of the result, the strides apart. The pads "
        "are cut off, and output_padding, which is less than the stride or the dilation, adds elements at "
        "the end.",
        simpler=windows.simpler_window,
        traits=_traits,
        since=1,
    ),
    Op(
        "MaxUnpool",
        transposed.max_unpool,
        _draw_max_unpool,
        "The result is zeros, with each element of X at its index in the flattened result.",
        structural=(1, 2),
        traits=windows.window_traits,
    ),
]
