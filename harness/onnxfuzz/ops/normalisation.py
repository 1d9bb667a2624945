"""Softmax and the normalisations."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from onnxfuzz.case.model import Attrs, Shape
from onnxfuzz.kernels import normalisation
from onnxfuzz.kernels.dtypes import FLOAT16, FLOAT32, FLOAT64
from onnxfuzz.ops.description import Call, Op, Site
from onnxfuzz.ops.drawing import EMPTY_MEAN, maybe, simpler_axis, some_axes, spelled

_EPSILONS = (1e-5, 1e-3, 1e-12, 0.1, 1.0, 0.0)


def _draw_softmax(site: Site) -> Call:
    x = site.data(1)
    rank = len(x.shape)
    # The default axis is 1 before opset 13.
    share = 1 if site.opset < 13 and rank == 1 else 0.7
    return Call([x], maybe(site, share, axis=range(-rank, rank)))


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


def _draw_rms(site: Site) -> Call:
    (x, scale, _), attrs, _ = _draw_layer(site)
    return Call([x, scale], {**attrs, **maybe(site, 0.3, stash_type=(10, 11))})


def _draw_group(site: Site) -> Call:
    x = site.data(2, 5)
    channels = x.shape[1]
    groups = site.rng.choice([n for n in range(1, min(channels, 64) + 2) if channels % n == 0])
    attrs = maybe(site, 0.4, epsilon=_EPSILONS) | maybe(site, 0.15, stash_type=(1, 1, 10, 11))
    weights = [site.operand((channels,), role="weight") for _ in range(2)]
    return Call([x, *weights], {"num_groups": groups, **attrs})


def _draw_mean_variance(site: Site) -> Call:
    if site.opset < 29:
        site.dtype = FLOAT32  # ONNX's checker refuses other dtypes, as the function body adds a float32.
    x = site.data(4, 5) if site.rng.random() < 0.4 else site.data(1)
    rank = len(x.shape)
    attrs = maybe(site, 0.3, epsilon=_EPSILONS) if site.opset >= 29 else {}
    if rank < 4 or site.rng.random() < 0.6:
        attrs["axes"] = [spelled(site, axis, rank) for axis in some_axes(site, rank)]
    return Call([x], attrs)


def _draw_lp(site: Site) -> Call:
    x = site.data(1)
    return Call([x], maybe(site, 0.7, axis=range(-len(x.shape), len(x.shape)), p=(1, 1, 2)))


def _draw_lrn(site: Site) -> Call:
    x = site.data(4, 4) if site.rng.random() < 0.9 else site.data(2, 5)
    attrs = maybe(site, 0.7, alpha=(1e-4, 0.01, 0.5, 2.0), beta=(0.5, 0.75, 1.0, 2.0), bias=(0.5, 1.0, 2.0))
    return Call([x], {"size": site.rng.choice((1, 3, 3, 3, 5, 5, 7, 2, 2 * x.shape[1] + 1)), **attrs})


def _draw_instance(site: Site) -> Call:
    x = site.data(3, 5)
    weights = [site.operand(x.shape[1:2], role="weight") for _ in range(2)]
    return Call([x, *weights], maybe(site, 0.4, epsilon=_EPSILONS))


def _draw_batch(site: Site) -> Call:
    rng, x = site.rng, site.data(1 if site.rng.random() < 0.1 else 2, 5)
    channels = x.shape[1:2] or (1,)
    attrs = maybe(site, 0.3, epsilon=_EPSILONS, momentum=(0.9, 0.5, 0.0, 1.0))
    if site.opset < 9 and len(x.shape) > 1:
        attrs |= maybe(site, 0.4, spatial=(0, 0, 1))
        channels = channels if attrs.get("spatial", 1) else x.shape[1:]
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
    """Yield simpler axes, unless the axis is the default, which is the simplest."""
    return simpler_axis(attrs) if "axis" in attrs else iter(())


def _empty(sizes: Shape) -> list[str]:
    return [EMPTY_MEAN] if 0 in sizes else []


def trailing_hazards(inputs: Sequence[Any], attrs: Attrs) -> list[str]:
    return _empty(inputs[0].shape[attrs.get("axis", -1) :])


def _batch_hazards(inputs: Sequence[Any], attrs: Attrs) -> list[str]:
    return _empty(inputs[0].shape[:1] + inputs[0].shape[2:]) if attrs.get("training_mode") else []


_FLATTENED = " Before opset 13, the axis and all after it count as one."
_STANDARD = "The result is (x - mean) / sqrt(variance + epsilon) * scale + B, with "

OPS = [
    Op(
        "Softmax",
        partial(normalisation.by_opset, normalisation.softmax),
        _draw_softmax,
        "The result is exp(x) / sum(exp(x)) along the axis." + _FLATTENED,
        simpler=_simpler_axis,
    ),
    Op(
        "LogSoftmax",
        partial(normalisation.by_opset, normalisation.log_softmax),
        _draw_softmax,
        "The result is x - log(sum(exp(x))) along the axis." + _FLATTENED,
        simpler=_simpler_axis,
    ),
    Op(
        "LayerNormalization",
        normalisation.layer_normalization,
        _draw_layer,
        _STANDARD
        + "the moments taken over the axis and all after it; Scale and B broadcast to the shape of X.",
        simpler=_simpler_axis,
        hazards=trailing_hazards,
        since=17,
    ),
    Op(
        "InstanceNormalization",
        normalisation.instance_normalization,
        _draw_instance,
        _STANDARD + "the moments taken over the spatial axes of each instance and channel.",
        hazards=lambda inputs, _: _empty(inputs[0].shape[2:]),
    ),
    Op(
        "BatchNormalization",
        normalisation.batch_normalization,
        _draw_batch,
        _STANDARD + "the given moments of each channel, or in training those of the batch, which then update "
        "the running ones as old * momentum + new * (1 - momentum).",
        hazards=_batch_hazards,
    ),
    Op(
        "RMSNormalization",
        normalisation.rms_normalization,
        _draw_rms,
        "The result is x / sqrt(mean(x * x) + epsilon) * scale, with the mean over the axis and all after "
        "it.",
        simpler=_simpler_axis,
        hazards=trailing_hazards,
        since=23,
    ),
    Op(
        "GroupNormalization",
        normalisation.group_normalization,
        _draw_group,
        _STANDARD + "the moments taken over each group of channels of each instance.",
        hazards=lambda inputs, _: _empty(inputs[0].shape[1:]),
        since=21,
    ),
    Op(
        "MeanVarianceNormalization",
        normalisation.mean_variance_normalization,
        _draw_mean_variance,
        "The result is (x - mean) / (sqrt(variance) + epsilon), with the moments taken over the axes.",
        hazards=lambda inputs, _: _empty(inputs[0].shape),
        since=9,
    ),
    Op(
        "LpNormalization",
        normalisation.lp_normalization,
        _draw_lp,
        "The result is x over its p-norm along the axis, and 0 where that is 0.",
        simpler=_simpler_axis,
    ),
    Op(
        "LRN",
        normalisation.lrn,
        _draw_lrn,
        "The result is x / (bias + alpha / size * s) ^ beta, where s sums the squares of size channels "
        "around x.",
    ),
]
