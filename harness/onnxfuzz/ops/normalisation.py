"""Softmax and the normalisations."""

from collections.abc import Iterator, Sequence
from typing import Any

from onnxfuzz.case.model import Attrs, Shape
from onnxfuzz.kernels import normalisation
from onnxfuzz.kernels.dtypes import FLOAT16, FLOAT32, FLOAT64
from onnxfuzz.ops.description import Call, Op, Site
from onnxfuzz.ops.drawing import EMPTY_MEAN, maybe, simpler_axis, spelled

_EPSILONS = (1e-5, 1e-3, 1e-12, 0.1, 1.0, 0.0)


def _draw_softmax(site: Site) -> Call:
    x = site.data(1)
    return Call([x], maybe(site, 0.7, axis=range(-len(x.shape), len(x.shape))))


def _draw_layer(site: Site) -> Call:
    rng, x = site.rng, site.data(1)
    rank = len(x.shape)
    axis = rank - 1 if rng.random() < 0.5 else rng.randrange(rank)
    attrs = maybe(site, 0.4, epsilon=_EPSILONS) | maybe(site, 0.15, stash_type=(1, 1, 1, 16))
    if axis < rank - 1 or rng.random() < 0.5:
        attrs["axis"] = spelled(site, axis, rank)
    scale, shift = (
        site.operand(x.shape[axis:], role="weight") if rng.random() < 0.75 else site.partner(x, widen=False)
        for _ in range(2)
    )
    wanted = (True, rng.random() < 0.25, rng.random() < 0.25)
    return Call([x, scale, shift if rng.random() < 0.7 else None], attrs, wanted)


def _draw_instance(site: Site) -> Call:
    x = site.data(3, 5)
    weights = [site.operand(x.shape[1:2], role="weight") for _ in range(2)]
    return Call([x, *weights], maybe(site, 0.4, epsilon=_EPSILONS))


def _draw_batch(site: Site) -> Call:
    rng, x = site.rng, site.data(1 if site.rng.random() < 0.1 else 2, 5)
    channels = x.shape[1:2] or (1,)
    attrs = maybe(site, 0.3, epsilon=_EPSILONS, momentum=(0.9, 0.5, 0.0, 1.0))
    if site.opset >= 14:
        attrs |= maybe(site, 0.25, training_mode=(0, 1, 1))
    other = rng.choice((FLOAT32, FLOAT64) if x.dtype.itemsize == 2 else (FLOAT32, FLOAT64, FLOAT16))
    weights, moments = (
        other if site.opset >= since and rng.random() < 0.08 else x.dtype for since in (15, 14)
    )
    inputs = [site.operand(channels, dtype, "weight") for dtype in (weights, weights, moments)]
    inputs.append(site.operand(channels, moments, "positive"))
    return Call([x, *inputs], attrs, (True,) * (3 if attrs.get("training_mode") else 1))


def _simpler_axis(attrs: Attrs) -> Iterator[Attrs]:
    """The default, the last axis, is the simplest."""
    return simpler_axis(attrs) if "axis" in attrs else iter(())


def _empty(sizes: Shape) -> list[str]:
    return [EMPTY_MEAN] if 0 in sizes else []


def _batch_hazards(inputs: Sequence[Any], attrs: Attrs) -> list[str]:
    return _empty(inputs[0].shape[:1] + inputs[0].shape[2:]) if attrs.get("training_mode") else []


_STANDARD = "The result is (x - mean) / sqrt(variance + epsilon) * scale + B, with "

OPS = [
    Op(
        "Softmax",
        normalisation.softmax,
        _draw_softmax,
        "The result is exp(x) / sum(exp(x)) along the axis.",
        simpler=_simpler_axis,
    ),
    Op(
        "LogSoftmax",
        normalisation.log_softmax,
        _draw_softmax,
        "The result is x - log(sum(exp(x))) along the axis.",
        simpler=_simpler_axis,
    ),
    Op(
        "LayerNormalization",
        normalisation.layer_normalization,
        _draw_layer,
        _STANDARD
        + "the moments taken over the axis and all after it; Scale and B broadcast to the shape of X.",
        simpler=_simpler_axis,
        hazards=lambda inputs, attrs: _empty(inputs[0].shape[attrs.get("axis", -1) :]),
        since=17,
    ),
    Op(
        "InstanceNormalization",
        normalisation.instance_normalization,
        _draw_instance,
        _STANDARD + "the moments taken over the spatial axes of each instance and channel.",
        hazards=lambda inputs, _: _empty(inputs[0].shape[2:]),
        since=6,
    ),
    Op(
        "BatchNormalization",
        normalisation.batch_normalization,
        _draw_batch,
        _STANDARD + "the given moments of each channel, or in training those of the batch, which then update "
        "the running ones as old * momentum + new * (1 - momentum).",
        hazards=_batch_hazards,
        since=9,
    ),
]
