"""onnxruntime's operators on 8-bit tensors. Most dequantise, apply a standard operator, and quantise."""

from collections.abc import Callable
from typing import Any

import numpy as np

from onnxfuzz.kernels import (
    activations,
    elementwise,
    fusions,
    integer_products,
    normalisation,
    reductions,
    shapes,
    windows,
)
from onnxfuzz.kernels.arithmetic import add, mul
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.casting import convert
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import FLOAT32, INT16, DType
from onnxfuzz.kernels.errors import CannotJudge, Uncertain, require
from onnxfuzz.kernels.integer_products import (
    COLUMNS,
    matmul_sums,
    per_line,
    per_tensor,
    requantised,
    unstacked,
)
from onnxfuzz.kernels.operands import broadcast, flags, present
from onnxfuzz.kernels.quantisation import dequantize, quantize


def _real(x: Bounds, scale: Bounds, zero: Bounds | None) -> Bounds:
    return dequantize(x, *_grid(scale, zero))


def _grid(scale: Bounds, zero: Bounds | None) -> tuple[Bounds, Bounds | None]:
    """Check a scale and zero point.

    The vendor asks for scalars, and covers only scales that a quantiser gives.
    """
    require(scale.size == 1 and (zero is None or zero.size == 1), "a scale or zero point must be a scalar")
    if scale.ndim or (zero is not None and zero.ndim):
        doubt("a scale or zero point that is no scalar")
    if not (scale.lo > 0).all():
        raise (Uncertain if (scale.hi > 0).all() else CannotJudge)("a scale is not positive")
    return per_tensor(scale), zero and per_tensor(zero)


def _levels(y: Bounds, scale: Bounds, zero: Bounds | None, dtype: DType) -> Bounds:
    # Fused kernels add the zero point before they round, so a tie may go either way.
    inexact = mul(y, Bounds.scalar(1, FLOAT32))
    return quantize(inexact, *_grid(scale, zero or Bounds.scalar(0, dtype)))


def binary(
    operation: Callable[[Bounds, Bounds], Bounds],
    A: Bounds,
    a_scale: Bounds,
    a_zero: Bounds | None,
    B: Bounds,
    b_scale: Bounds,
    b_zero: Bounds | None,
    c_scale: Bounds,
    c_zero: Bounds | None = None,
) -> Bounds:
    return _levels(operation(_real(A, a_scale, a_zero), _real(B, b_scale, b_zero)), c_scale, c_zero, A.dtype)


def _unary(
    function: Callable[[Bounds], Bounds],
    X: Bounds,
    x_scale: Bounds,
    x_zero: Bounds | None,
    y_scale: Bounds,
    y_zero: Bounds | None = None,
) -> Bounds:
    return _levels(function(_real(X, x_scale, x_zero)), y_scale, y_zero, X.dtype)


def sigmoid(*operands: Any) -> Bounds:
    return _unary(activations.sigmoid, *operands)


def leaky_relu(*operands: Any, alpha: float = float(np.float32(0.01))) -> Bounds:
    return _unary(lambda x: activations.leaky_relu(x, alpha), *operands)


def softmax(*operands: Any, axis: int = -1, **version: int) -> Bounds:
    """QLinearSoftmax. Its attribute `opset` says which version of Softmax it stands for."""
    return _unary(
        lambda x: normalisation.by_opset(normalisation.softmax, x, axis=axis, opset=version["opset"]),
        *operands,
    )


def average_pool(*operands: Any, channels_last: int = 0, **attrs: Any) -> Bounds:
    def pool(x: Bounds) -> Bounds:
        return windows.average_pool(x, **attrs)

    return _unary(lambda x: _in_layout(channels_last, pool, x), *operands)


def global_average_pool(*operands: Any, channels_last: int = 0) -> Bounds:
    return _unary(lambda x: _in_layout(channels_last, reductions.global_average_pool, x), *operands)


def conv(x: Bounds, *operands: Any, channels_last: int = 0, **attrs: Any) -> Bounds:
    return _in_layout(channels_last, lambda x: integer_products.qlinear_conv(x, *operands, **attrs), x)


def nhwc_max_pool(x: Bounds, **attrs: Any) -> Bounds:
    return _in_layout(1, lambda x: windows.max_pool(x, outputs=1, **attrs)[0], x)


def _in_layout(channels_last: int, function: Callable[[Bounds], Bounds], x: Bounds) -> Bounds:
    flags(channels_last=channels_last)
    require(x.ndim >= 3, "the input must have a spatial axis")
    if not channels_last:
        return function(x)
    y = function(x.moved(lambda values: np.moveaxis(values, -1, 1)))
    return y.moved(lambda values: np.moveaxis(values, 1, -1))


def where(
    condition: Bounds,
    X: Bounds,
    x_scale: Bounds,
    x_zero: Bounds,
    Y: Bounds,
    y_scale: Bounds,
    y_zero: Bounds,
    z_scale: Bounds,
    z_zero: Bounds,
) -> Bounds:
    chosen = elementwise.where(condition, _real(X, x_scale, x_zero), _real(Y, y_scale, y_zero))
    return _levels(chosen, z_scale, z_zero, X.dtype)


def concat(y_scale: Bounds, y_zero: Bounds, *operands: Bounds | None, axis: int) -> Bounds:
    given = present(operands)
    wanted = [y_zero.dtype, FLOAT32, y_zero.dtype] * (len(given) // 3)
    require([x.dtype for x in given] == wanted, "each input must be a tensor, its scale and its zero point")
    parts = [_real(*given[at : at + 3]) for at in range(0, len(given), 3)]
    return _levels(shapes.concat(*parts, axis=axis), y_scale, y_zero, y_zero.dtype)


def gemm(
    A: Bounds,
    a_scale: Bounds,
    a_zero: Bounds,
    B: Bounds,
    b_scale: Bounds,
    b_zero: Bounds,
    C: Bounds | None = None,
    y_scale: Bounds | None = None,
    y_zero: Bounds | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Bounds:
    require(A.ndim == B.ndim == 2, "A and B must have rank 2")
    require((y_scale is None) == (y_zero is None), "y_scale and y_zero_point go together")
    integer_products.paired((b_scale, b_zero))
    a, b = A.moved(np.transpose) if transA else A, B.moved(np.transpose) if transB else B
    sums = matmul_sums(a, b, per_tensor(a_zero), b_zero)
    if C is not None:
        require(broadcast(C.shape, sums.shape) == sums.shape, "C must broadcast to the shape of the product")
        sums = elementwise.add(sums, C)
    scale = mul(mul(per_tensor(a_scale), per_line(b_scale, b, COLUMNS)), Bounds.scalar(alpha, FLOAT32))
    return (
        requantised(sums, scale, y_scale, y_zero)
        if y_scale and y_zero
        else mul(convert(sums, FLOAT32), scale)
    )


def matmul_to_float(
    A: Bounds,
    B: Bounds,
    a_scale: Bounds,
    b_scale: Bounds,
    a_zero: Bounds | None = None,
    b_zero: Bounds | None = None,
    bias: Bounds | None = None,
) -> Bounds:
    sums = convert(matmul_sums(A, B, a_zero and per_tensor(a_zero), b_zero), FLOAT32)
    scale = mul(per_tensor(a_scale), per_line(b_scale, B, COLUMNS))
    y = convert(mul(sums, convert(scale, FLOAT32)), a_scale.dtype)
    require(bias is None or bias.shape == y.shape[-1:], "the bias must have one value per column")
    return unstacked(y if bias is None else add(y, bias), A, B)


def dynamic_quantize_matmul(
    A: Bounds, B: Bounds, b_scale: Bounds, b_zero: Bounds | None = None, bias: Bounds | None = None
) -> Bounds:
    levels, scale, zero = integer_products.dynamic_quantize(A)
    return matmul_to_float(levels, B, scale, b_scale, zero, b_zero, bias)


def embed_layer_norm(
    input_ids: Bounds, segment_ids: Bounds | None, *operands: Any, epsilon: float = 1e-12
) -> list[Bounds]:
    """The operands are three tables, gamma and beta; the mask; five scales; and five zero points."""
    stored, mask, scales, zeros = operands[:5], operands[5], operands[6:11], operands[11:]
    triples = list(zip(stored, scales, zeros, strict=True))
    require(
        all(all(triple) or not any(triple) for triple in triples),
        "a table goes with its scale and zero point",
    )
    words, positions, segments, gamma, beta = (triple[0] and _real(*triple) for triple in triples)
    return fusions.embed_layer_norm(
        input_ids, segment_ids, words, positions, segments, gamma, beta, mask, epsilon=epsilon
    )[:2]


def matmul_integer16(A: Bounds, B: Bounds) -> Bounds:
    if not A.dtype == B.dtype == INT16:
        raise CannotJudge("the type of the result is not said for unsigned operands")
    return integer_products.matmul_integer(A, B)
