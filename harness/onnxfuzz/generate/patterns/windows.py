"""Convolutions and pools, with what is fused into them, and in the sizes that get blocked layouts."""

from typing import Any

from onnxfuzz.generate.graph_builder import GraphBuilder
from onnxfuzz.generate.patterns.template import (
    ACTIVATIONS,
    along,
    call,
    drawn,
    maybe,
    number,
    one_of,
    pattern,
    weight,
)
from onnxfuzz.ops.description import Value

_POOLS = ("MaxPool", "AveragePool")
_GLOBAL_POOLS = ("GlobalAveragePool", "GlobalMaxPool")
_BLOCKS = (8, 8, 8, 16, 16, 32, 4, 12)
"""Channel counts that fill vector registers, and two that do not."""


def image(g: GraphBuilder, channels: int = 0) -> Value:
    """A batch of images, most often of two dimensions."""
    x = None if channels else g.upstream(3, 5)
    if x and all(x.shape):
        return x
    rank = 2 if channels and not g.misses() else g.rng.choice((1, 2, 2, 2, 2, 3))
    most = (9, 4, 3)[rank - 1]
    sizes = [g.rng.randint(1, most) for _ in range(rank)]
    if g.rng.random() < 0.15:
        sizes[-1] = g.rng.randint(5, 12)
    return g.operand((g.rng.choice((1, 1, 1, 2)), channels or g.rng.randint(1, 4), *sizes))


def window(g: GraphBuilder, x: Value, *, dilated: bool = True, same: bool = False) -> dict[str, Any]:
    """The attributes of a window that fits `x`. With `same`, the result keeps the size of `x`."""
    rng, sizes = g.rng, x.shape[2:]
    if same:
        kernel = [rng.choice((1, 3))] * len(sizes)
        return {"kernel_shape": kernel, "pads": [k // 2 for k in kernel] * 2}
    kernel = [1] * len(sizes) if rng.random() < 0.2 else [rng.randint(1, max(min(n, 3), 1)) for n in sizes]
    attrs: dict[str, Any] = {"kernel_shape": kernel}
    roll = rng.random()
    if roll < 0.4:
        attrs["pads"] = [rng.randrange(k) for k in kernel * 2]
    elif roll < 0.5:
        attrs["auto_pad"] = rng.choice(("VALID", "SAME_UPPER", "SAME_LOWER", "NOTSET"))
    if rng.random() < 0.3:
        attrs["strides"] = [rng.randint(1, 2) for _ in sizes]
    if dilated and "auto_pad" not in attrs and rng.random() < 0.15:
        attrs["dilations"] = [2 if 2 * k - 1 <= n else 1 for k, n in zip(kernel, sizes, strict=True)]
    return attrs


def filters(g: GraphBuilder, x: Value, maps: int, attrs: dict[str, Any]) -> tuple[int, ...]:
    """The weights' shape for a plain, grouped or depthwise convolution. The group goes into `attrs`."""
    channels, roll = x.shape[1], g.rng.random()
    if roll < 0.25 and channels:
        attrs["group"] = channels
        maps = channels
    elif roll < 0.35 and channels % 2 == maps % 2 == 0:
        attrs["group"] = 2
    return (maps, channels // attrs.get("group", 1), *attrs["kernel_shape"])


def conv(g: GraphBuilder, x: Value, maps: int = 0, *, same: bool = False) -> Value:
    attrs = window(g, x, same=same)
    shape = filters(g, x, maps or g.rng.randint(1, 4), attrs)
    bias = weight(g, shape[:1], x.dtype) if g.rng.random() < 0.5 else None
    return call(g, "Conv", x, weight(g, shape, x.dtype), bias, **attrs)


def pool(g: GraphBuilder, x: Value) -> Value:
    op = one_of(g, _POOLS, x.dtype)
    attrs = window(g, x, dilated=op == "MaxPool" or g.opset >= 19)
    if op == "AveragePool" and g.rng.random() < 0.5:
        attrs["count_include_pad"] = 1
    if "auto_pad" not in attrs and "pads" not in attrs and g.rng.random() < 0.2:
        attrs["ceil_mode"] = 1
    return call(g, op, x, **attrs)


def _follower(g: GraphBuilder, y: Value) -> Value:
    """One node of the kinds that follow a convolution in a network."""
    op = one_of(g, ("Add", "Add", "Mul", "Mul", "BatchNormalization", *ACTIVATIONS[1:5]), y.dtype)
    if op not in ("Add", "Mul"):
        return drawn(g, "BatchNormalization" if op == "BatchNormalization" else ACTIVATIONS, y)
    return call(g, op, y, along(g, y, 1) if g.rng.random() < 0.7 else g.operand(y.shape, y.dtype))


@pattern("Conv Add Mul Relu", nodes=3, weight=6)
def conv_tail(g: GraphBuilder) -> Value:
    y = _follower(g, conv(g, image(g)) if g.rng.random() < 0.8 else drawn(g, "Conv", image(g)))
    return _follower(g, y) if g.rng.random() < 0.5 else y


@pattern("Conv Add Relu", nodes=3, floats=True)
def residual_conv(g: GraphBuilder) -> Value:
    y = conv(g, image(g))
    return maybe(
        g, 0.7, ACTIVATIONS, call(g, "Add", y, g.operand(y.shape) if not g.misses() else g.partner(y))
    )


@pattern("Conv Pad MaxPool", weight=4)
def padded_window(g: GraphBuilder) -> Value:
    rng, x = g.rng, image(g)
    rank = len(x.shape)
    pads = [rng.randint(0, 2) if axis % rank > 1 or g.misses() else 0 for axis in range(2 * rank)]
    if g.misses() and x.shape[-1] > 1:
        pads[-1] = -1
    fill = number(g, rng.choice((0, 0, 0, 1)), x, scalar=True) if rng.random() < 0.4 else None
    mode = {"mode": rng.choice(("constant", "edge"))} if rng.random() < 0.2 else {}
    y = maybe(g, 0.05, "Identity", call(g, "Pad", x, g.literal(pads), fill, **mode))
    if rng.random() < 0.2:
        return drawn(g, ("Conv", *_POOLS), y)
    return conv(g, y) if rng.random() < 0.4 else pool(g, y)


def _branches(g: GraphBuilder, y: Value) -> Value:
    other = conv(g, y, y.shape[1], same=True)
    op = one_of(g, ("Add", "Add", "Sum", "Mul", "Concat"), y.dtype)
    return call(g, op, y, other, axis=1) if op == "Concat" else call(g, op, other, y)


@pattern("Conv Add Mul Relu MaxPool", nodes=4, weight=5)
def blocked_network(g: GraphBuilder) -> Value:
    """A few layers on whole blocks of channels, which a runtime keeps in a layout of its own."""
    rng = g.rng
    y = image(g, rng.choice((*_BLOCKS, 1, 3)))
    if rng.random() < 0.12 and len(y.shape) == 4 and g.allows("Transpose", y.dtype):
        y = call(g, "Transpose", g.operand((y.shape[0], *y.shape[2:], y.shape[1])), perm=(0, 3, 1, 2))
    y = conv(g, y, rng.choice(_BLOCKS)) if rng.random() < 0.8 else pool(g, y)
    for _ in range(rng.randint(0, 3)):
        roll = rng.random()
        if roll < 0.35:
            y = _follower(g, y)
        elif roll < 0.55:
            y = _branches(g, y)
        elif roll < 0.7:
            y = pool(g, y)
        elif roll < 0.8:
            y = conv(g, y, rng.choice(_BLOCKS))
        else:
            y = maybe(g, 1, (*_GLOBAL_POOLS, "Resize"), y)
    if rng.random() < 0.15 and g.allows("Transpose", y.dtype):
        y = call(g, "Transpose", y, perm=(0, *range(2, len(y.shape)), 1))
    return y
