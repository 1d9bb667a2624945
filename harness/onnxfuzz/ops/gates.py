"""onnxruntime's gates, norms and mixers for recurrent language models."""

from onnxfuzz.case.model import Attrs, Shape
from onnxfuzz.kernels import gates
from onnxfuzz.kernels.dtypes import FLOAT32
from onnxfuzz.ops.description import Call, Site, Value
from onnxfuzz.ops.drawing import maybe
from onnxfuzz.ops.heads import divisor, length
from onnxfuzz.ops.vendor import FLOATS, vendor

_EPSILONS = (1e-6, 1e-3, 0.1)
_TYPES = {"T": FLOATS, "M": FLOATS}


def _filled(site: Site, min_rank: int, max_rank: int) -> Value:
    """Data whose last two axes are not empty."""
    x = site.data(min_rank, max_rank)
    return x if 0 not in x.shape[-2:] else site.operand(tuple(size or 1 for size in x.shape))


def _optional(site: Site, shape: Shape) -> Value | None:
    return site.operand(shape, role="weight") if site.rng.random() < 0.6 else None


def _draw_add(site: Site) -> Call:
    x = _filled(site, 1, 4)
    return Call([x, site.operand(x.shape), site.operand((*x.shape[:-1], 1))], {})


def _draw_silu(site: Site) -> Call:
    return Call([site.data(), _optional(site, ())], maybe(site, 0.6, alpha=(0.5, 1.702, -2.0)))


def _draw_gated_norm(site: Site) -> Call:
    x = _filled(site, 1, 4)
    scale = site.operand((x.shape[-1] // divisor(site, x.shape[-1]),), role="weight")
    attrs = maybe(site, 0.5, activation=("silu", "swish", "sigmoid"), epsilon=_EPSILONS)
    return Call([x, scale, site.operand(x.shape)], attrs)


def _draw_decay(site: Site) -> Call:
    a = _filled(site, 3, 3)
    b = _optional(site, a.shape)
    return Call(
        [a, *(site.operand(a.shape[2:], FLOAT32, "weight") for _ in range(2)), b], {}, (True, b is not None)
    )


def _streams(site: Site) -> tuple[Value, Shape, Attrs]:
    """Draw data that holds several branches. Return it, its shape with the branches apart, and attributes."""
    x = _filled(site, 2, 4)
    if site.rng.random() < 0.5:
        return x, x.shape, {}
    count = divisor(site, x.shape[-1])
    return x, (*x.shape[:-1], count, x.shape[-1] // count), {"num_branches": count}


def _mix(site: Site, shape: Shape) -> Value:
    return site.operand(site.rng.choice((shape[:-1], (*shape[:-1], 1), shape)))


def _draw_branch_norm(site: Site) -> Call:
    x, (*_, count, size), attrs = _streams(site)
    scale = _optional(site, site.rng.choice(((count * size,), (count, size), (size,))))
    return Call([x, scale], {**attrs, **maybe(site, 0.5, epsilon=_EPSILONS)})


def _draw_pre_mix(site: Site) -> Call:
    x, shape, attrs = _streams(site)
    return Call([x, _mix(site, shape)], {**attrs, **maybe(site, 0.5, reduction_scale=(0.25, -2.0))})


def _draw_post_mix(site: Site) -> Call:
    x, shape, attrs = _streams(site)
    between = _optional(site, (*shape[:-1], shape[-2])) if shape[-2] < 17 else None
    return Call([x, site.operand(shape[:-2] + shape[-1:]), _mix(site, shape), between], attrs)


def _draw_conv(site: Site) -> Call:
    attrs = maybe(
        site, 0.4, activation=("none", "silu", "swish"), dilation=(1, 2, 3), channels_last=(0, 1, 1)
    )
    order, taps = -1 if attrs.get("channels_last") else 1, site.size(5, 1)
    batch, channels, steps = site.size(3, 1), site.size(17, 1), length(site, 1)
    x = site.operand((batch, *(channels, steps)[::order]))
    past = _optional(site, (batch, *(channels, (taps - 1) * attrs.get("dilation", 1))[::order]))
    weight = site.operand((channels, 1, taps), role="weight")
    return Call([x, weight, _optional(site, (channels,)), past], attrs, (True, True))


OPS = [
    vendor(
        "GatedAdd",
        gates.gated_add,
        _draw_add,
        "The result is X + Y * gate.",
        "X:T Y:T gate:T -> output:T",
        _TYPES,
    ),
    vendor(
        "ScaledSiLU",
        gates.scaled_silu,
        _draw_silu,
        "The result is z * sigmoid(z), where z is X times the scale, or else alpha.",
        "X:T scale?:M -> Y:T",
        _TYPES,
    ),
    vendor(
        "GatedRMSNorm",
        gates.gated_rms_norm,
        _draw_gated_norm,
        "The result is RMSNormalization of each run of X that is as long as the scale, times the gate's "
        "activation.",
        "X:T scale:T gate:T -> Y:T",
        _TYPES,
    ),
    vendor(
        "LinearAttentionGate",
        gates.linear_attention_gate,
        _draw_decay,
        "The decay is decay_scale * softplus(a + dt_bias), and beta is sigmoid(b).",
        "a:T dt_bias:float decay_scale:float b?:T -> decay:T beta?:T",
        _TYPES,
    ),
    vendor(
        "BranchwiseRMSNorm",
        gates.branchwise_rms_norm,
        _draw_branch_norm,
        "The result is RMSNormalization of each branch.",
        "X:T scale?:M -> Y:T",
        _TYPES,
    ),
    vendor(
        "HyperConnectionPreMix",
        gates.pre_mix,
        _draw_pre_mix,
        "The result is reduction_scale times the sum of the branches, each times its gate.",
        "streams:T pre_mix:M -> output:T",
        _TYPES,
    ),
    vendor(
        "HyperConnectionPostMix",
        gates.post_mix,
        _draw_post_mix,
        "Each branch becomes its mixture of all under stream_mix, plus its gate times block_output.",
        "streams:T block_output:T post_mix:M stream_mix?:M -> output:T",
        _TYPES,
    ),
    vendor(
        "CausalConvWithState",
        gates.causal_conv,
        _draw_conv,
        "Each channel is convolved alone, over the state followed by the input, whose end is the next state.",
        "input:T weight:T bias?:T past_state?:T -> output:T present_state:T",
        _TYPES,
    ),
]
