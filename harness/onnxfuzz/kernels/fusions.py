"""onnxruntime's fused layers, each as the standard operators that it stands for."""

from collections.abc import Callable, Sequence
from math import pi, sqrt
from typing import Any

import numpy as np

from onnxfuzz.kernels import activations, elementwise, gated, pointwise, reductions, windows
from onnxfuzz.kernels.arithmetic import add, mul
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.casting import convert
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import FLOAT32, FORMATS, INT32
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.halves import storage_unit, stored_sum
from onnxfuzz.kernels.normalisation import layer_normalization, root_mean_square
from onnxfuzz.kernels.operands import flags

_EPSILON = 1e-12
STANDARD_OPSET = 17
"""The fused operators follow the standard operators of this opset, whatever the model's opset is."""


def simplified_layer_norm(
    X: Bounds, scale: Bounds, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> list[Bounds]:
    if stash_type != 1:
        raise CannotJudge("stash_type is not float32")
    return root_mean_square(X, scale, axis, epsilon, FLOAT32)


def _check_epsilon(epsilon: float) -> None:
    """Check that epsilon is not negative, as onnxruntime, which defines these operators, requires."""
    if epsilon < 0:
        doubt("a negative epsilon")


def skip_layer_norm(
    x: Bounds,
    skip: Bounds,
    gamma: Bounds,
    beta: Bounds | None = None,
    bias: Bounds | None = None,
    *,
    epsilon: float = _EPSILON,
) -> list[Bounds]:
    _per_element(x, gamma, beta)
    _check_epsilon(epsilon)
    total = _residual(x, skip, bias)
    return [*layer_normalization(total, gamma, beta, epsilon=epsilon), total]


def skip_simplified_layer_norm(
    x: Bounds, skip: Bounds, gamma: Bounds, bias: Bounds | None = None, *, epsilon: float = _EPSILON
) -> list[Bounds]:
    _per_element(x, gamma)
    _check_epsilon(epsilon)
    total = _residual(x, skip, bias)
    y, inverse = root_mean_square(total, gamma, -1, epsilon, FLOAT32)
    # The operator has an output for the mean, although it computes none.
    return [y, Bounds.anything(inverse.shape, FLOAT32), inverse, total]


def _residual(x: Bounds, skip: Bounds, bias: Bounds | None) -> Bounds:
    require(x.ndim in (2, 3), "the input must have rank 2 or 3")
    require(
        skip.shape in (x.shape, x.shape[-2:], (1, *x.shape[-2:])[-x.ndim :]), "skip does not fit the input"
    )
    if not storage_unit(x.dtype):
        return _biased(add(x, skip), bias)
    _per_element(x, bias)
    return stored_sum(x, skip, *([] if bias is None else [bias]))


def _per_element(x: Bounds, *vectors: Bounds | None) -> None:
    for vector in vectors:
        require(
            vector is None or (x.ndim and vector.shape == x.shape[-1:]), "a vector does not fit the last axis"
        )


def _biased(x: Bounds, bias: Bounds | None) -> Bounds:
    _per_element(x, bias)
    return x if bias is None else add(x, bias)


def embed_layer_norm(
    input_ids: Bounds,
    segment_ids: Bounds | None,
    word_embedding: Bounds,
    position_embedding: Bounds,
    segment_embedding: Bounds | None,
    gamma: Bounds,
    beta: Bounds,
    mask: Bounds | None = None,
    position_ids: Bounds | None = None,
    *,
    epsilon: float = _EPSILON,
    mask_index_type: int = 1,
) -> list[Bounds]:
    require(input_ids.ndim == 2 and gamma.ndim == 1, "input_ids must have rank 2, and gamma rank 1")
    require((segment_ids is None) == (segment_embedding is None), "segment_ids and its embedding go together")
    _check_epsilon(epsilon)
    batch, steps = shape = input_ids.shape
    require(
        all(x is None or x.shape == shape for x in (segment_ids, mask)), "an operand differs from input_ids"
    )
    positions = position_ids or Bounds.exactly(np.arange(steps)[None])
    require(positions.shape in (shape, (1, steps)), "position_ids does not fit input_ids")
    affordable((*shape, gamma.size))
    rows = []
    for ids, table in (
        (input_ids, word_embedding),
        (positions, position_embedding),
        (segment_ids, segment_embedding),
    ):
        if ids is not None and table is not None:
            require(table.shape[1:] == gamma.shape == beta.shape, "the hidden sizes differ")
            require(
                ((ids.known() >= 0) & (ids.known() < table.shape[0])).all(), "an id lies outside its table"
            )
            rows.append(table[ids.known()])
    total = stored_sum(*rows) if storage_unit(gamma.dtype) else elementwise.total(*rows)
    words = Bounds.anything((batch,), INT32)
    if mask is not None:
        # The text defines this output both as "the position of the first 0" and as "the number of words".
        kept = mask.known()
        words = Bounds.exactly(kept.sum(1, INT32)).undefined_where(
            (kept != (np.arange(steps) < kept.sum(1)[:, None])).any(1)
        )
    return [layer_normalization(total, gamma, beta, epsilon=epsilon)[0], words, total]


def bias_gelu(x: Bounds, bias: Bounds | None = None) -> Bounds:
    return pointwise.gelu(_biased(x, bias))


def fast_gelu(X: Bounds, bias: Bounds | None = None) -> Bounds:
    x = _biased(X, bias)
    y = mul(mul(x, Bounds.scalar(0.5, x.dtype)), add(tanh_gate(x), Bounds.scalar(1, x.dtype)))
    return y.undefined_where(np.isinf(x.lo) | np.isinf(x.hi))


def tanh_gate(x: Bounds) -> Bounds:
    """FastGelu's approximation of erf(x / sqrt(2)). Its constants may have six decimals, or be exact."""
    unit = 4 * float(FORMATS[x.dtype].unit)
    linear, cubic = (
        Bounds(np.array(low * (1 - unit), x.lo.dtype), np.array(high * (1 + unit), x.lo.dtype), x.dtype)
        for low, high in ((sqrt(2 / pi), 0.797885), (0.035677, 0.044715 * sqrt(2 / pi)))
    )
    return activations.tanh(add(mul(x, linear), mul(mul(mul(x, x), x), cubic)))


def quick_gelu(x: Bounds, *, alpha: float = float(np.float32(1.702))) -> Bounds:
    return gated.swish(x, alpha=alpha)


def fused_matmul(
    A: Bounds,
    B: Bounds,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Bounds:
    flags(transA=transA, transB=transB, transBatchA=transBatchA, transBatchB=transBatchB)
    require(
        not (transBatchA or transBatchB) or A.ndim == B.ndim >= 3, "transBatch needs one rank, of 3 or more"
    )
    a, b = transposed(A, transA, transBatchA), transposed(B, transB, transBatchB)
    if alpha == 1:
        return reductions.matmul(a, b)
    # The factor may be applied to either operand, or to the sums.
    factor = Bounds.scalar(alpha, a.dtype)
    first, last = reductions.matmul(mul(a, factor), b), mul(reductions.matmul(a, b), factor)
    return last.undefined_where(first.undefined | np.isnan(first.lo))


def transposed(x: Bounds, matrices: int, batch: int) -> Bounds:
    """With `batch`, the first axis goes behind the other batch axes; with `matrices`, the last two swap."""
    x = x.moved(lambda values: np.moveaxis(values, 0, -2)) if batch else x
    return x.moved(np.matrix_transpose) if matrices and x.ndim > 1 else x


def _clip(x: Bounds, low: float, high: float) -> Bounds:
    return elementwise.clip(x, *(convert(Bounds.scalar(end, FLOAT32), x.dtype) for end in (low, high)))


CONV_ACTIVATIONS: dict[str, tuple[Callable[..., Bounds], int]] = {
    "Relu": (activations.relu, 0),
    "Tanh": (activations.tanh, 0),
    "Sigmoid": (activations.sigmoid, 0),
    "LeakyRelu": (activations.leaky_relu, 1),
    "HardSigmoid": (activations.hard_sigmoid, 2),
    "Clip": (_clip, 2),
}
"""Each activation with the number of its parameters."""
GEMM_ACTIVATIONS: dict[str, tuple[Callable[..., Bounds], int]] = {
    **{name: row for name, row in CONV_ACTIVATIONS.items() if name != "Clip"},
    "Softsign": (activations.softsign, 0),
    "Softplus": (pointwise.softplus, 0),
    "Elu": (activations.elu, 1),
    "ThresholdedRelu": (lambda x, alpha: pointwise.thresholded_relu(x, alpha=alpha), 1),
    "ScaledTanh": (activations.scaled_tanh, 2),
}


def fused_gemm(
    A: Bounds,
    B: Bounds,
    C: Bounds | None = None,
    *,
    activation: str | None = None,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **attrs: Any,
) -> Bounds:
    given = [value for value in (activation_alpha, activation_beta, activation_gamma) if value is not None]
    if activation_alpha is None and given:
        raise CannotJudge("activation_alpha is missing")
    return _activated(
        reductions.gemm(A, B, C, opset=STANDARD_OPSET, **attrs), GEMM_ACTIVATIONS, activation, given
    )


def fused_conv(
    X: Bounds,
    W: Bounds,
    B: Bounds | None = None,
    Z: Bounds | None = None,
    *,
    activation: str | None = None,
    activation_params: Sequence[float] = (),
    **attrs: Any,
) -> Bounds:
    y = windows.conv(X, W, B, **attrs)
    if Z is not None:
        require(Z.shape == y.shape, "Z must have the shape of the result")
        # The products may be added to Z one by one.
        y = (
            reductions.terms_of(y)
            .plus(reductions.terms_of(Z))
            ._replace(length=W.size // max(W.shape[0], 1))
            .total()
        )
    return y if activation is None else _activated(y, CONV_ACTIVATIONS, activation, activation_params)


def _activated(
    y: Bounds,
    known: dict[str, tuple[Callable[..., Bounds], int]],
    name: str | None,
    parameters: Sequence[float],
) -> Bounds:
    function, count = known.get(name or "", (None, 0))
    if function is None or len(parameters) != count or not y.is_float or not np.isfinite(parameters).all():
        raise CannotJudge("the activation or its parameters are not known")
    # The text is silent on what an activation makes of a NaN.
    return function(y, *parameters).undefined_where(np.isnan(y.lo))
