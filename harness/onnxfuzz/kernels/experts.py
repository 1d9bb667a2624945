"""onnxruntime's mixture of experts."""

from collections.abc import Callable
from math import prod

import numpy as np

from onnxfuzz.kernels import activations, pointwise
from onnxfuzz.kernels.arithmetic import add, clamp, magnitude, mul, narrowed, widened
from onnxfuzz.kernels.bounds import Bounds, either
from onnxfuzz.kernels.dtypes import FORMATS
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.fused_attention import not_covered
from onnxfuzz.kernels.fusions import STANDARD_OPSET
from onnxfuzz.kernels.gated import swish
from onnxfuzz.kernels.halves import storage_error, storage_unit, within
from onnxfuzz.kernels.normalisation import softmax
from onnxfuzz.kernels.operands import flags
from onnxfuzz.kernels.reductions import gemm, total
from onnxfuzz.kernels.shapes import reshaped

ACTIVATIONS: dict[str, Callable[[Bounds], Bounds]] = {
    "relu": activations.relu,
    # The text does not say which form of Gelu is meant.
    "gelu": lambda x: either(pointwise.gelu(x), pointwise.gelu(x, approximate="tanh")),
    "silu": swish,
    "identity": lambda x: x,
}


def mixture(
    x: Bounds,
    router_probs: Bounds,
    fc1: Bounds,
    fc1_bias: Bounds | None,
    fc2: Bounds,
    fc2_bias: Bounds | None = None,
    *,
    k: int = 1,
    normalize_routing_weights: int = 0,
    activation_type: str = "relu",
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    swiglu_fusion: int = 0,
    swiglu_limit: float | None = None,
    swiglu_limit_after_activation: int = 0,
    use_sparse_mixer: int = 0,
) -> Bounds:
    """In spite of its name, `router_probs` holds the scores before the softmax."""
    flags(normalize_routing_weights=normalize_routing_weights)
    not_covered(swiglu_limit_after_activation=swiglu_limit_after_activation)
    gated = activation_type == "swiglu"
    if use_sparse_mixer or not (swiglu_fusion in (1, 2) if gated else activation_type in ACTIVATIONS):
        raise CannotJudge("the kernel does not cover this activation or mixer")
    require(x.ndim in (2, 3) and fc2.ndim == 3, "an operand has the wrong rank")
    tokens, (experts, hidden, inner) = prod(x.shape[:-1]), fc2.shape
    require(
        x.shape[-1] == hidden and router_probs.shape == (tokens, experts),
        "the input or the scores do not fit",
    )
    require(fc1.shape == (experts, inner * (1 + gated), hidden), "the first weights do not fit")
    for weights, bias in ((fc1, fc1_bias), (fc2, fc2_bias)):
        require(bias is None or bias.shape == weights.shape[:2], "a bias does not fit its weights")
    require(0 < k <= experts, "k must be from 1 to the number of experts")
    affordable((tokens, k, hidden + inner))

    ranking = np.argsort(-router_probs.hi, 1)
    ranked = router_probs.moved(lambda values: np.take_along_axis(values, ranking, 1))
    shares = softmax(ranked[:, :k]) if normalize_routing_weights else softmax(ranked)[:, :k]
    # Experts may be chosen by their scores or by their rounded shares, and no rule breaks a tie.
    order = softmax(ranked)
    unclear = ~(order.lo[:, :k].min(1) > order.hi[:, k:].max(1, initial=-np.inf))

    results = Bounds.anything((tokens, k, hidden), x.dtype)
    for expert in np.unique(ranking[:, :k]):
        token, rank = np.nonzero(ranking[:, :k] == expert)
        y = _layer(reshaped(x, (tokens, hidden))[token], fc1, fc1_bias, expert)
        if gated:
            gate, linear = (y[:, ::2], y[:, 1::2]) if swiglu_fusion == 1 else (y[:, :inner], y[:, inner:])
            y = _swiglu(gate, linear, activation_alpha, activation_beta, swiglu_limit)
        else:
            y = ACTIVATIONS[activation_type](y)
        activated, y = y, _layer(y, fc2, fc2_bias, expert)
        if storage_unit(x.dtype):
            # The hidden layer may be stored in the dtype, before and after its activation.
            y = within(y, 2 * storage_error(activated, fc2[expert].moved(np.transpose), x.dtype))
            y = y.undefined_where(~(magnitude(activated) < FORMATS[x.dtype].largest).all(1, keepdims=True))
        y = narrowed(y, x.dtype)
        results.lo[token, rank], results.hi[token, rank] = y.lo, y.hi
    y = total(mul(results, shares[:, :, None]), (1,))[:, 0]
    return reshaped(y.undefined_where(unclear[:, None] | ~np.isfinite(magnitude(y))), x.shape)


def _layer(x: Bounds, weights: Bounds, bias: Bounds | None, expert: int) -> Bounds:
    return gemm(
        widened(x), widened(weights[expert]), bias and widened(bias[expert]), transB=1, opset=STANDARD_OPSET
    )


def _swiglu(gate: Bounds, linear: Bounds, alpha: float, beta: float, limit: float | None) -> Bounds:
    if limit is not None:
        if not limit > 0:
            raise CannotJudge("swiglu_limit is not positive")
        gate, linear = clamp(gate, -np.inf, limit), clamp(linear, -limit, limit)
    return mul(swish(gate, alpha=alpha), add(linear, Bounds.scalar(beta, gate.dtype)))
