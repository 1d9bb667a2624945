"""Conv and the pools."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import prod
from typing import Any

from onnxfuzz.case.model import Attrs, Shape
from onnxfuzz.kernels import windows
from onnxfuzz.ops.description import Call, Op, Site, Value, plain_traits
from onnxfuzz.ops.drawing import ORDERS, maybe

_NEUTRAL = {"strides": 1, "dilations": 1, "pads": 0, "output_padding": 0}
_DEFAULTS = {"auto_pad": "NOTSET", "ceil_mode": 0, "count_include_pad": 0, "storage_order": 0}
_MAX_WORK = 60_000
"""The most multiplications in a convolution."""


def image(site: Site) -> Value:
    x = site.upstream(3, 5)
    if x is not None and 0 not in x.shape[2:]:
        return x
    rng, rank = site.rng, site.rng.choice((1, 1, 2, 2, 2, 2, 2, 3))
    # Channels in multiples of a vector's width take a blocked layout.
    channels = rng.choice((4, 8, 16, 32)) if rng.random() < 0.2 else site.size(20, 1)
    sizes = [site.size(40 if rank == 1 else 9 if rank == 2 else 4, 1) + rng.randrange(3) for _ in range(rank)]
    return site.operand((site.size(3) if channels * prod(sizes) < 200 else 1, channels, *sizes))


def small_image(site: Site, rank: int | None = None) -> Value:
    """Draw a small image, for an operator that does much work per element. `rank` counts the spatial axes."""
    x = image(site)
    if prod(x.shape) <= 300 and rank in (None, len(x.shape) - 2):
        return x
    sizes = [site.size(6, 1) for _ in range(rank or len(x.shape) - 2)]
    return site.operand((site.size(2, 1), site.size(6, 1), *sizes))


def placement(
    site: Site, sizes: Shape, *, dilates: bool, ceils: bool = False, pool: bool, automatic: bool = True
) -> dict[str, Any]:
    """A kernel shape, and attributes under which each of its windows holds an element of the input."""
    rng = site.rng
    auto_pad = (
        rng.choice(("VALID", "SAME_UPPER", "SAME_LOWER", "NOTSET"))
        if automatic and rng.random() < 0.3
        else ""
    )
    same, padded = auto_pad.startswith("SAME"), auto_pad in ("", "NOTSET") and rng.random() < 0.55
    strided, dilated = rng.random() < 0.5, dilates and rng.random() < 0.25
    ceil_mode = int(ceils and rng.random() < 0.3)
    uniform = rng.choice((0, 0, 0, 1, 3))
    rows = []
    for size in sizes:
        kernel = uniform or rng.choice((1, 2, 2, 3, 3, 4, 5, min(size, 8)))
        stride = rng.choice((1, 2, 2, 2, 3, size + 1)) if strided else 1
        dilation = min(rng.choice((1, 2, 2, 3)), size) if dilated else 1
        most = ((kernel - 1) * dilation if pool else kernel) * padded
        before, after = (
            (rng.randint(0, most),) * 2 if rng.random() < 0.5 else rng.choices(range(most + 1), k=2)
        )
        if not same:
            kernel = min(kernel, (size + before + after - 1) // dilation + 1)
        if pool:
            before, after = min(before, (kernel - 1) * dilation), min(after, (kernel - 1) * dilation)
            kernel = kernel if same else min(kernel, (size + before + after - 1) // dilation + 1)
        room = size + before + after - (kernel - 1) * dilation - 1
        # Before opset 22, ONNX's checker counts a last window that starts in the padding.
        if -(-room // stride) * stride >= size + before and (site.opset < 22 or same):
            ceil_mode = 0
        rows.append((kernel, stride, dilation, before, after))
    kernels, strides, dilations, befores, afters = zip(*rows, strict=True)
    drawn = {"strides": strides, "dilations": dilations, "pads": befores + afters}
    given = {"strides": strided, "dilations": dilated, "pads": padded}
    attrs: dict[str, Any] = {name: values for name, values in drawn.items() if given[name]}
    optional = {"auto_pad": auto_pad, "ceil_mode": ceil_mode}
    return attrs | {"kernel_shape": kernels} | {name: value for name, value in optional.items() if value}


def draw_group(site: Site, x: Value, attrs: dict[str, Any]) -> int:
    """The number of groups, which is at times added to `attrs`."""
    channels = x.shape[1]
    if channels and site.rng.random() < 0.35:
        attrs["group"] = site.rng.choice([channels, *(n for n in (1, 2, 3, 4) if channels % n == 0)])
    return int(attrs.get("group", 1))


def convolution(site: Site) -> tuple[Value, Shape, dict[str, Any]]:
    """The input, the shape of the weights, and the attributes."""
    rng, x = site.rng, image(site)
    attrs = placement(site, x.shape[2:], dilates=True, pool=False)
    kernel = attrs["kernel_shape"] if rng.random() < 0.5 else attrs.pop("kernel_shape")
    channels, group = x.shape[1], draw_group(site, x, attrs)
    most = max(_MAX_WORK // max(prod(x.shape) * prod(kernel), 1), 1)
    maps = group * (1 if group == channels and rng.random() < 0.6 else site.size(min(most, 33), 1))
    return x, (maps, channels // group, *kernel), attrs


def _draw_conv(site: Site) -> Call:
    x, shape, attrs = convolution(site)
    weights = site.operand(shape, role="weight")
    return Call(
        [x, weights, site.operand(shape[:1], role="weight") if site.rng.random() < 0.6 else None], attrs
    )


def _draw_average_pool(site: Site) -> Call:
    x = image(site)
    attrs = placement(site, x.shape[2:], dilates=site.opset >= 19, ceils=site.opset >= 10, pool=True)
    return Call([x], attrs | maybe(site, 0.5, count_include_pad=(0, 1, 1)))


def _draw_lp_pool(site: Site) -> Call:
    x = image(site)
    attrs = placement(site, x.shape[2:], dilates=site.opset >= 18, ceils=site.opset >= 18, pool=True)
    return Call([x], attrs | maybe(site, 0.6, p=ORDERS))


def _draw_max_pool(site: Site) -> Call:
    x, indices = image(site), site.opset >= 8 and site.rng.random() < 0.3
    attrs = placement(site, x.shape[2:], dilates=site.opset >= 10, ceils=site.opset >= 10, pool=True)
    if site.opset >= 8:
        attrs |= maybe(site, 0.4 if indices else 0.05, storage_order=(0, 1, 1))
    return Call([x], attrs, (True, indices))


def _draw_causal_conv(site: Site) -> Call:
    rng, x = site.rng, site.data(3, 3)
    attrs = maybe(site, 0.6, activation=("none", "silu", "swish"))
    attrs |= maybe(site, 0.5 * (site.opset >= 29), dilation=(1, 2, 3))
    (batch, channels, _), kernel = x.shape, site.size(5, 1)
    weight = site.operand((channels, 1, kernel), role="weight")
    bias = site.operand((channels,), role="weight") if rng.random() < 0.6 else None
    past = (
        site.operand((batch, channels, (kernel - 1) * attrs.get("dilation", 1)))
        if rng.random() < 0.6
        else None
    )
    return Call([x, weight, bias, past], attrs, (True, True))


def window_traits(attrs: Attrs) -> Iterator[str]:
    chosen = {name: value for name, value in attrs.items() if name in _DEFAULTS}
    # Whether the odd padding goes at the start or the end seldom matters to a cause, so it is left out.
    yield from (
        trait.removesuffix("_UPPER").removesuffix("_LOWER") for trait in plain_traits(chosen, _DEFAULTS)
    )
    for name, neutral in _NEUTRAL.items():
        if any(value != neutral for value in attrs.get(name, ())):
            yield name
    if attrs.get("group", 1) != 1:
        yield "group"


def simpler_window(attrs: Attrs) -> Iterator[Attrs]:
    if attrs.get("auto_pad") == "SAME_LOWER":
        yield {**attrs, "auto_pad": "SAME_UPPER"}
    for name, neutral in (*_NEUTRAL.items(), ("kernel_shape", 1)):
        values: Sequence[int] = attrs.get(name, ())
        for at, value in enumerate(values):
            for smaller in sorted({neutral, value - 1}) if value > neutral else ():
                yield {**attrs, name: (*values[:at], smaller, *values[at + 1 :])}


_PLACEMENT = " Strides, dilations and pads place the windows; SAME padding gives ceil(size / stride) of them."
_window = partial(Op, simpler=simpler_window, traits=window_traits, since=1)

OPS = [
    _window(
        "Conv",
        windows.conv,
        _draw_conv,
        "Each output is the sum of a window's products with W over its group's channels, plus B."
        + _PLACEMENT,
    ),
    Op(
        "CausalConvWithState",
        windows.causal_conv,
        _draw_causal_conv,
        "Each channel of the past state, or zeros, followed by the input is convolved with its kernel. The "
        "new state is the last (kernel - 1) * dilation of those samples.",
    ),
    _window(
        "AveragePool",
        windows.average_pool,
        _draw_average_pool,
        "Each output is the mean of a window, in which padding counts only with count_include_pad."
        + _PLACEMENT,
    ),
    _window(
        "LpPool",
        windows.lp_pool,
        _draw_lp_pool,
        "Each output is the p-th root of the sum of |x| to the power p over a window." + _PLACEMENT,
        since=2,
    ),
    _window(
        "MaxPool",
        windows.max_pool,
        _draw_max_pool,
        "Each output is the largest element of a window, never the padding, and its index is that element's "
        "in the flattened input." + _PLACEMENT,
    ),
]
