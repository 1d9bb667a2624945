"""Convolutions and pools, with what is fused into them, and in the sizes that get blocked layouts."""

from typing import Any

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
from onnxfuzz.generate.sketch import Sketch
from onnxfuzz.ops.description import Value

_POOLS = ("MaxPool", "AveragePool")
_GLOBAL_POOLS = ("GlobalAveragePool", "GlobalMaxPool")
_BLOCKS = (8, 8, 8, 16, 16, 32, 4, 12)
"""Channel counts that fill vector registers, and two that do not."""


def image(s: Sketch, channels: int = 0) -> Value:
    """A batch of images, most often of two dimensions."""
    x = None if channels else s.upstream(3, 5)
    if x and all(x.shape):
        return x
    rank = 2 if channels and not s.slips() else s.rng.choice((1, 2, 2, 2, 2, 3))
    most = (9, 4, 3)[rank - 1]
    sizes = [s.rng.randint(1, most) for _ in range(rank)]
    if s.rng.random() < 0.15:
        sizes[-1] = s.rng.randint(5, 12)
    return s.operand((s.rng.choice((1, 1, 1, 2)), channels or s.rng.randint(1, 4), *sizes))


def window(s: Sketch, x: Value, *, dilated: bool = True, same: bool = False) -> dict[str, Any]:
    """The attributes of a window that fits `x`. With `same`, the result keeps the size of `x`."""
    rng, sizes = s.rng, x.shape[2:]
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


def filters(s: Sketch, x: Value, maps: int, attrs: dict[str, Any]) -> tuple[int, ...]:
    """The weights' shape for a plain, grouped or depthwise convolution. The group goes into `attrs`."""
    channels, roll = x.shape[1], s.rng.random()
    if roll < 0.25 and channels:
        attrs["group"] = channels
        maps = channels
    elif roll < 0.35 and channels % 2 == maps % 2 == 0:
        attrs["group"] = 2
    return (maps, channels // attrs.get("group", 1), *attrs["kernel_shape"])


def conv(s: Sketch, x: Value, maps: int = 0, *, same: bool = False) -> Value:
    attrs = window(s, x, same=same)
    shape = filters(s, x, maps or s.rng.randint(1, 4), attrs)
    bias = weight(s, shape[:1], x.dtype) if s.rng.random() < 0.5 else None
    return call(s, "Conv", x, weight(s, shape, x.dtype), bias, **attrs)


def pool(s: Sketch, x: Value) -> Value:
    op = one_of(s, _POOLS, x.dtype)
    attrs = window(s, x, dilated=op == "MaxPool" or s.opset >= 19)
    if op == "AveragePool" and s.rng.random() < 0.5:
        attrs["count_include_pad"] = 1
    if "auto_pad" not in attrs and "pads" not in attrs and s.rng.random() < 0.2:
        attrs["ceil_mode"] = 1
    return call(s, op, x, **attrs)


def _follower(s: Sketch, y: Value) -> Value:
    """One node of the kinds that follow a convolution in a network."""
    op = one_of(s, ("Add", "Add", "Mul", "Mul", "BatchNormalization", *ACTIVATIONS[1:5]), y.dtype)
    if op not in ("Add", "Mul"):
        return drawn(s, "BatchNormalization" if op == "BatchNormalization" else ACTIVATIONS, y)
    return call(s, op, y, along(s, y, 1) if s.rng.random() < 0.7 else s.operand(y.shape, y.dtype))


@pattern("Conv Add Mul Relu", nodes=3, weight=6)
def conv_tail(s: Sketch) -> Value:
    y = _follower(s, conv(s, image(s)) if s.rng.random() < 0.8 else drawn(s, "Conv", image(s)))
    return _follower(s, y) if s.rng.random() < 0.5 else y


@pattern("Conv Add Relu", nodes=3, floats=True)
def residual_conv(s: Sketch) -> Value:
    y = conv(s, image(s))
    return maybe(
        s, 0.7, ACTIVATIONS, call(s, "Add", y, s.operand(y.shape) if not s.slips() else s.partner(y))
    )


@pattern("Conv Pad MaxPool", weight=4)
def padded_window(s: Sketch) -> Value:
    rng, x = s.rng, image(s)
    rank = len(x.shape)
    pads = [rng.randint(0, 2) if axis % rank > 1 or s.slips() else 0 for axis in range(2 * rank)]
    if s.slips() and x.shape[-1] > 1:
        pads[-1] = -1
    fill = number(s, rng.choice((0, 0, 0, 1)), x, scalar=True) if rng.random() < 0.4 else None
    mode = {"mode": rng.choice(("constant", "edge"))} if rng.random() < 0.2 else {}
    y = maybe(s, 0.05, "Identity", call(s, "Pad", x, s.literal(pads), fill, **mode))
    if rng.random() < 0.2:
        return drawn(s, ("Conv", *_POOLS), y)
    return conv(s, y) if rng.random() < 0.4 else pool(s, y)


def _branches(s: Sketch, y: Value) -> Value:
    other = conv(s, y, y.shape[1], same=True)
    op = one_of(s, ("Add", "Add", "Sum", "Mul", "Concat"), y.dtype)
    return call(s, op, y, other, axis=1) if op == "Concat" else call(s, op, other, y)


@pattern("Conv Add Mul Relu MaxPool", nodes=4, weight=5)
def blocked_network(s: Sketch) -> Value:
    """A few layers on whole blocks of channels, which a runtime keeps in a layout of its own."""
    rng = s.rng
    y = image(s, rng.choice((*_BLOCKS, 1, 3)))
    if rng.random() < 0.12 and len(y.shape) == 4 and s.allows("Transpose", y.dtype):
        y = call(s, "Transpose", s.operand((y.shape[0], *y.shape[2:], y.shape[1])), perm=(0, 3, 1, 2))
    y = conv(s, y, rng.choice(_BLOCKS)) if rng.random() < 0.8 else pool(s, y)
    for _ in range(rng.randint(0, 3)):
        roll = rng.random()
        if roll < 0.35:
            y = _follower(s, y)
        elif roll < 0.55:
            y = _branches(s, y)
        elif roll < 0.7:
            y = pool(s, y)
        elif roll < 0.8:
            y = conv(s, y, rng.choice(_BLOCKS))
        else:
            y = maybe(s, 1, (*_GLOBAL_POOLS, "Resize"), y)
    if rng.random() < 0.15 and s.allows("Transpose", y.dtype):
        y = call(s, "Transpose", y, perm=(0, *range(2, len(y.shape)), 1))
    return y
