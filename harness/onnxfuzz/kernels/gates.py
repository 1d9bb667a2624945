"""onnxruntime's gates, norms and mixers for recurrent language models."""

import numpy as np

from onnxfuzz.kernels import activations, pointwise, reductions, windows
from onnxfuzz.kernels.arithmetic import add, mul
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.casting import convert
from onnxfuzz.kernels.dtypes import FLOAT32
from onnxfuzz.kernels.errors import CannotJudge, require
from onnxfuzz.kernels.fused_attention import not_covered
from onnxfuzz.kernels.gated import swish
from onnxfuzz.kernels.normalisation import root_mean_square
from onnxfuzz.kernels.operands import flags
from onnxfuzz.kernels.shapes import reshaped

_SILU = ("silu", "swish")


def gated_add(X: Bounds, Y: Bounds, gate: Bounds) -> Bounds:
    require(
        X.ndim and X.shape == Y.shape and gate.shape == (*X.shape[:-1], 1), "there must be a gate per row"
    )
    return add(X, mul(Y, gate))


def scaled_silu(X: Bounds, scale: Bounds | None = None, *, alpha: float = 1.0) -> Bounds:
    require(scale is None or not scale.ndim, "the scale must be a scalar")
    factor = convert(scale or Bounds.scalar(alpha, FLOAT32), FLOAT32)
    return swish(convert(mul(convert(X, FLOAT32), factor), X.dtype))


def gated_rms_norm(
    X: Bounds, scale: Bounds, gate: Bounds, *, activation: str = "silu", epsilon: float = 1e-5
) -> Bounds:
    require(activation in (*_SILU, "sigmoid"), "unknown activation")
    require(
        scale.ndim == 1 and X.shape == gate.shape, "the scale must have rank 1, and the gate the shape of X"
    )
    x, scale, gate = (convert(operand, FLOAT32) for operand in (X, scale, gate))
    require(
        X.ndim and scale.size and X.shape[-1] % scale.size == 0, "the scale does not divide the last axis"
    )
    y = root_mean_square(reshaped(x, (x.size // scale.size, scale.size)), scale, -1, epsilon, FLOAT32)[0]
    opened = swish(gate) if activation in _SILU else activations.sigmoid(gate)
    return convert(mul(reshaped(y, X.shape), opened), X.dtype)


def linear_attention_gate(
    a: Bounds, dt_bias: Bounds, decay_scale: Bounds, b: Bounds | None = None
) -> list[Bounds]:
    require(a.ndim == 3 and dt_bias.shape == decay_scale.shape == a.shape[2:], "each head needs its values")
    require(b is None or b.shape == a.shape, "b must have the shape of a")
    decay = convert(mul(decay_scale, pointwise.softplus(add(convert(a, FLOAT32), dt_bias))), a.dtype)
    return [decay] if b is None else [decay, activations.sigmoid(b)]


def branchwise_rms_norm(
    X: Bounds, scale: Bounds | None = None, *, num_branches: int = 0, epsilon: float = 1e-5
) -> Bounds:
    x = _branches(X, num_branches)
    count, size = x.shape[-2:]
    require(
        scale is None or scale.shape in ((count * size,), (count, size), (size,)), "the scale does not fit"
    )
    factor = Bounds.scalar(1, FLOAT32) if scale is None else reshaped(convert(scale, FLOAT32), (-1, size))
    return reshaped(convert(root_mean_square(x, factor, -1, epsilon, FLOAT32)[0], X.dtype), X.shape)


def pre_mix(streams: Bounds, mix: Bounds, *, num_branches: int = 0, reduction_scale: float = 1.0) -> Bounds:
    x = _branches(streams, num_branches)
    sums = reductions.total(mul(x, _gates(mix, x, streams)), (x.ndim - 2,))[..., 0, :]
    return convert(mul(sums, Bounds.scalar(reduction_scale, FLOAT32)), streams.dtype)


def post_mix(
    streams: Bounds,
    block_output: Bounds,
    mix: Bounds,
    stream_mix: Bounds | None = None,
    *,
    num_branches: int = 0,
) -> Bounds:
    x = kept = _branches(streams, num_branches)
    require(block_output.shape == x.shape[:-2] + x.shape[-1:], "block_output does not fit the streams")
    if stream_mix is not None:
        require(stream_mix.shape == (*x.shape[:-1], x.shape[-2]), "stream_mix must be square")
        kept = reductions.matmul(convert(stream_mix, FLOAT32).moved(np.matrix_transpose), x)
    y = add(kept, mul(_gates(mix, x, streams), convert(block_output, FLOAT32)[..., None, :]))
    return reshaped(convert(y, streams.dtype), streams.shape)


def _branches(x: Bounds, count: int) -> Bounds:
    """Reshape to (..., branch, element), in float32."""
    require(count >= 0 and x.ndim >= (1 if count else 2), "the input has too few axes")
    require(not count or x.shape[-1] % count == 0, "num_branches must divide the last axis")
    shape = (*x.shape[:-1], count, x.shape[-1] // count) if count else x.shape
    if 0 in shape[-2:]:
        raise CannotJudge("there is no branch, or it is empty")
    return reshaped(convert(x, FLOAT32), shape)


def _gates(mix: Bounds, x: Bounds, streams: Bounds) -> Bounds:
    each = (*x.shape[:-1], 1)
    require(mix.shape in (each, each[:-1], x.shape, streams.shape), "the gates do not fit the streams")
    return reshaped(convert(mix, FLOAT32), each if mix.shape in (each, each[:-1]) else x.shape)


def causal_conv(
    x: Bounds,
    weight: Bounds,
    bias: Bounds | None = None,
    past_state: Bounds | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
    channels_last: int = 0,
    ndim: int = 1,
    state_window: int = 0,
    state_length: int = 0,
    state_channels_last: int = -1,
    state_update_capacity: int = 0,
    input_channels: int = 0,
    input_channel_offset: int = 0,
) -> list[Bounds]:
    not_covered(state_window=state_window, state_length=state_length, input_channels=input_channels)
    not_covered(state_update_capacity=state_update_capacity, input_channel_offset=input_channel_offset)
    not_covered(state_channels_last=state_channels_last not in (-1, channels_last))
    flags(channels_last=channels_last)
    if ndim != 1 or x.ndim != 3 or not x.size:
        raise CannotJudge("the input is empty, or has more than one spatial axis")
    require(past_state is None or past_state.ndim == 3, "the state must have rank 3")

    def laid_out(values: Bounds) -> Bounds:
        return values.moved(np.matrix_transpose) if channels_last else values

    past = past_state and laid_out(past_state)
    results = windows.causal_conv(laid_out(x), weight, bias, past, activation=activation, dilation=dilation)
    return [laid_out(y) for y in results]
