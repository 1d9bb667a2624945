"""What an 8-bit product may lose on x86 without VNNI.

There, one instruction multiplies unsigned bytes by signed ones and adds each two neighbouring products in 16
bits, with saturation.
"""

from math import prod
from typing import Any

import numpy as np

from onnxfuzz.case.model import Attrs
from onnxfuzz.kernels.arithmetic import corners
from onnxfuzz.kernels.bounds import Bounds, either
from onnxfuzz.kernels.dtypes import FLOAT64, INT8, INT16, LIMITS, UINT8
from onnxfuzz.kernels.integer_products import plus
from onnxfuzz.kernels.readings import chosen
from onnxfuzz.kernels.windows import convolve

_LEAST, _MOST = LIMITS[INT16]


def mixes_signs(a: Bounds, b: Bounds) -> bool:
    dtypes = {a.dtype, b.dtype}
    return INT8 in dtypes and dtypes <= {INT8, UINT8}


def may_saturate(a: Bounds, b: Bounds) -> bool:
    return mixes_signs(a, b) and chosen("lossy-saturated-pairs")


def matmul_sums(sums: Bounds, a: Bounds, b: Bounds) -> Bounds:
    """The amendment for `Step.INTEGER_MATMUL`."""
    return plus(sums, matmul_loss(a, b)) if may_saturate(a, b) else sums


def conv_sums(sums: Bounds, x: Bounds, zero: Bounds, w: Bounds, attrs: Attrs) -> Bounds:
    """The amendment for `Step.INTEGER_CONV`."""
    return plus(sums, conv_loss(x, zero, w, **attrs)) if may_saturate(x, w) else sums


def matmul_loss(a: Bounds, b: Bounds) -> Bounds:
    """Bound the error that saturation adds to each element of a product of two stacks of matrices.

    The operands are the stored integers, with zero points not subtracted. If both are signed, `a` is made
    unsigned.
    """
    if b.dtype == UINT8:
        return matmul_loss(b.moved(np.matrix_transpose), a.moved(np.matrix_transpose)).moved(
            np.matrix_transpose
        )
    shift = 128.0 if a.dtype == INT8 else 0.0
    a, b = a.moved(lambda values: values + shift), b.moved(lambda values: values.astype(FLOAT64))
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    below, above = np.zeros(shape), np.zeros(shape)
    sizes = np.maximum(-b.lo, b.hi).max(tuple(range(b.ndim - 2)), initial=0)
    for k in range(0, a.shape[-1] - 1, 2):
        # In real weights, few pairs are large enough to saturate.
        columns = np.flatnonzero((sizes[k] + sizes[k + 1]) * 255 > _MOST)
        if columns.size:
            first, second = (
                corners(np.multiply, a[..., at : at + 1], b[..., at : at + 1, columns]) for at in (k, k + 1)
            )
            below[..., columns] += np.minimum(_MOST - first[1] - second[1], 0)
            above[..., columns] += np.maximum(_LEAST - first[0] - second[0], 0)
    return Bounds(below, above, FLOAT64)


def conv_loss(x: Bounds, zero: Bounds, w: Bounds, **attrs: Any) -> Bounds:
    """Like `matmul_loss`, but for a convolution, whose terms may be ordered by channel or by position.

    The padding holds the zero point.
    """
    centred = Bounds(x.lo - zero.lo.astype(FLOAT64), x.hi - zero.hi.astype(FLOAT64), x.dtype)
    by_position = np.arange(prod(w.shape[1:])).reshape(w.shape[1], prod(w.shape[2:])).T.ravel()

    def loss(weights: Bounds, patches: Bounds) -> Bounds:
        a = Bounds(patches.lo + zero.lo, patches.hi + zero.hi, x.dtype).moved(np.matrix_transpose)
        b = weights.moved(np.matrix_transpose)
        both = either(matmul_loss(a, b), matmul_loss(a[..., by_position], b[:, by_position]))
        return both.moved(np.matrix_transpose)

    return convolve(centred, w, loss, **attrs)
