"""onnxruntime's operators on weights of a few bits, which are quantised in blocks and packed into bytes."""

from functools import reduce
from math import prod
from statistics import NormalDist

import numpy as np

from onnxfuzz.kernels.arithmetic import Terms, corners, divide, magnitude, mul, narrowed, rounded, widened
from onnxfuzz.kernels.bounds import Bounds, either, select
from onnxfuzz.kernels.casting import convert
from onnxfuzz.kernels.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FORMATS, SMALL_FLOATS, UINT8, Array
from onnxfuzz.kernels.elementwise import absolute
from onnxfuzz.kernels.errors import CannotJudge, NoKernel, affordable, require
from onnxfuzz.kernels.halves import nearest, storage_unit
from onnxfuzz.kernels.operands import axis_of, flags
from onnxfuzz.kernels.reductions import greatest, matmul
from onnxfuzz.kernels.shapes import reshaped

BITS = (2, 4, 8)
_NARROWED = {2: FLOAT16, 3: BFLOAT16}
_INT8 = 4


def _normal_float4() -> Array:
    """Evenly spaced quantiles of the normal distribution, as the QLoRA paper defines them."""
    outermost = 1 - (1 / 30 + 1 / 32) / 2
    below, above = ([NormalDist().inv_cdf(p) for p in np.linspace(0.5, outermost, count)] for count in (8, 9))
    return np.array([x / above[-1] for x in [-x for x in below[:0:-1]] + above])


_FLOAT4 = np.array([0, 0.0625, 8, 12, 4, 6, 2, 3]) / 12
_CODE_BOOKS = (np.concatenate([_FLOAT4, -_FLOAT4]), _normal_float4())


def matmul_nbits(
    A: Bounds,
    B: Bounds,
    scales: Bounds,
    zero_points: Bounds | None = None,
    g_idx: Bounds | None = None,
    bias: Bounds | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Bounds:
    _check_blocks(bits, block_size)
    require(A.ndim and A.shape[-1] == K > 0 and N > 0, "K and N must be positive, and K the last size of A")
    require(0 <= accuracy_level <= _INT8, "unknown accuracy_level")
    require(bias is None or bias.shape == (N,), "the bias must have one value per column")
    blocks = -(-K // block_size)
    if not B.size or g_idx is not None or weight_prepacked:
        raise NoKernel("the kernel does not cover empty or prepacked weights, or g_idx")
    require(B.shape == (N, blocks, block_size * bits // 8), "B has the wrong shape")
    require(scales.shape in ((N, blocks), (N * blocks,)), "there must be one scale per block")
    affordable((*A.shape[:-1], N))
    zero = Bounds.scalar(2 ** (bits - 1), A.dtype)
    if zero_points is not None:
        packed = zero_points.dtype == UINT8
        width = -(-blocks * bits // 8) if packed else blocks
        require(zero_points.shape in ((N, width), (N * width,)), "there must be one zero point per block")
        require(packed or zero_points.dtype == A.dtype, "unpacked zero points must have the type of A")
        zero = reshaped(zero_points, (N, width))
        zero = _numbers(_unpacked(zero.known(), bits)[:, :blocks, None], A) if packed else zero[..., None]
    levels, scale = _numbers(_unpacked(B.known(), bits), A), reshaped(scales, (N, blocks, 1))
    a, zero, scale = widened(A), widened(zero), widened(scale)
    weights = [Terms.of(_dequantised(levels, zero, scale))]
    if storage_unit(A.dtype):
        # The weights may be stored in the type of A before they are multiplied.
        offsets = Bounds(*corners(np.subtract, levels, zero), a.dtype)
        weights.append(Terms.of(nearest(Bounds(*corners(np.multiply, offsets, scale), a.dtype), A.dtype)))

    def product(rows: Bounds, columns: Terms) -> Bounds:
        terms = Terms.of(rows).times(columns.changed(lambda x: x.reshape(N, -1)[:, :K].T, 1))
        return (terms if bias is None else terms.plus(Terms.of(bias))).total()

    results = [product(a, each) for each in weights]
    if accuracy_level == _INT8:
        # In integers, the levels and the zero points are multiplied and summed apart.
        apart = weights[0]._replace(size=(levels.lo + magnitude(zero)) * magnitude(scale))
        results.append(product(through_int8(a, block_size), apart))
    elif accuracy_level in _NARROWED:
        results += [product(nearest(a, _NARROWED[accuracy_level]), each) for each in weights]
    return narrowed(reduce(either, results), A.dtype)


def matmul_bnb4(
    A: Bounds,
    B: Bounds,
    absmax: Bounds,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: int,
    transB: int = 1,
    training_mode: int = 0,
) -> Bounds:
    """Blocks run through the flattened weights. A byte holds its first code in its high half."""
    _check_blocks(4, block_size)
    flags(transB=transB, quant_type=quant_type)
    require(min(K, N) > 0 and B.shape == ((N * K + 1) // 2,), "B must hold a code for each weight")
    require(absmax.shape == (-(-N * K // block_size),), "there must be one absmax per block")
    codes = _unpacked(B.known(), 4).reshape(-1, 2)[:, ::-1].ravel()[: N * K]
    levels = _CODE_BOOKS[quant_type][codes]
    # The tables that runtimes use were computed in float32.
    a, scale = widened(A), widened(absmax)[np.arange(N * K) // block_size]
    error = np.abs(levels) * 2 * FORMATS[a.dtype].unit + 3e-7 * (levels != 0)
    table = Bounds(levels - error, levels + error, a.dtype)
    weights = [mul(table, scale)]
    if storage_unit(A.dtype):
        # The weights may be stored in the type of A, and so may the table.
        products = (corners(np.multiply, each, scale) for each in (table, nearest(table, A.dtype)))
        weights += [nearest(Bounds(*ends, a.dtype), A.dtype) for ends in products]
    results = (matmul(a, reshaped(w, (N, K)).moved(np.transpose if transB else np.asarray)) for w in weights)
    return narrowed(reduce(either, results), A.dtype)


def through_int8(a: Bounds, block_size: int) -> Bounds:
    """Each block of the last axis, rounded to multiples of its largest magnitude over 127."""
    size, wide = a.shape[-1], convert(a, FLOAT32)
    blocks, widths = -(-size // block_size), [(0, 0)] * (a.ndim - 1) + [(0, -size % block_size)]
    x = wide.moved(lambda values: np.pad(values, widths).reshape(prod(a.shape[:-1]), blocks, block_size))
    largest = greatest(absolute(x), (2,))
    step = divide(largest, Bounds.scalar(127, FLOAT32))
    quotient = divide(mul(x, Bounds.scalar(127, FLOAT32)), largest)
    y = mul(quotient.moved(np.rint), step).undefined_where(~(step.lo > FORMATS[FLOAT32].smallest_normal))
    y = select(largest.hi == 0, x, y)
    return convert(reshaped(y, (*a.shape[:-1], blocks * block_size))[..., :size], a.dtype)


def gather_block_quantized(
    data: Bounds,
    indices: Bounds,
    scales: Bounds,
    zero_points: Bounds | None = None,
    *,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    block_size: int = 128,
    bits: int = 4,
) -> Bounds:
    gathered, blocked = axis_of(gather_axis, data.ndim), axis_of(quantize_axis, data.ndim)
    floats = data.dtype in SMALL_FLOATS
    require(not floats or zero_points is None, "float data has no zero points")
    if floats and not block_size:
        block_size = max(data.shape[blocked], 1)
    else:
        _check_blocks(4 if floats else bits, block_size)
    packed = data.dtype == UINT8
    require(
        not packed or (gathered == 0 and blocked),
        "uint8 data is gathered on axis 0, and quantised on another",
    )
    require(packed or floats or bits == 4, "bits must be that of the data's type")
    shape = (*data.shape[:-1], data.shape[-1] * 8 // bits) if packed else data.shape
    if packed and blocked != data.ndim - 1:
        raise CannotJudge("how the zero points are packed is not said")
    grid = (*shape[:blocked], -(-shape[blocked] // block_size), *shape[blocked + 1 :])
    if floats and scales.ndim == data.ndim and scales.shape[blocked] == grid[blocked]:
        require(
            all(n in (1, m) for n, m in zip(scales.shape, grid, strict=True)), "the scales do not broadcast"
        )
        scales = scales.moved(lambda values: np.broadcast_to(values, grid))
    require(scales.shape == grid, "there must be one scale per block")
    stored = (*grid[:-1], -(-grid[-1] * bits // 8)) if packed else grid
    require(zero_points is None or zero_points.shape == stored, "there must be one zero point per block")
    at, rows = indices.known(), shape[gathered]
    if not rows:
        raise CannotJudge("there is nothing to gather")
    affordable((*shape[:gathered], *at.shape, *shape[gathered + 1 :]))
    inside = (at >= -rows) & (at < rows)
    at = np.where(inside, at % rows, 0).ravel()

    def levels(x: Array, rows: Array) -> Array:
        taken = x.take(rows, gathered)
        return _unpacked(taken, bits) if packed else taken

    def spread(x: Array) -> Array:
        return x if gathered == blocked else x.take(np.arange(shape[blocked]) // block_size, blocked)

    cells = at // block_size if gathered == blocked else at
    zero = Bounds.scalar(2 ** (bits - 1) if packed else 0, scales.dtype)
    if zero_points is not None:
        zero = _numbers(spread(levels(zero_points.known(), cells)), scales)
    scale = scales.moved(lambda values: spread(values.take(cells, gathered)))
    taken = _numbers(levels(data.known(), at), scales)
    # No sum is involved, and 16 bits hold a level minus its zero point exactly.
    zero, scale = (Bounds(x.lo, x.hi, FLOAT32, x.finite) for x in (zero, scale))
    y = narrowed(_dequantised(taken, zero, scale), scales.dtype)
    y = reshaped(y, (*shape[:gathered], *inside.shape, *shape[gathered + 1 :]))
    return select(
        inside.reshape(inside.shape + (1,) * (data.ndim - gathered - 1)), y, Bounds.scalar(0, y.dtype)
    )


def _check_blocks(bits: int, block_size: int) -> None:
    require(bits in BITS, "bits must be 2, 4 or 8")
    require(block_size >= 16 and block_size.bit_count() == 1, "block_size must be a power of 2, from 16")


def _unpacked(packed: Array, bits: int) -> Array:
    """The fields of each byte, lowest first, side by side in the last axis."""
    fields: Array = (packed[..., None] >> np.arange(0, 8, bits, dtype=UINT8)) & UINT8.type(2**bits - 1)
    return fields.reshape(*packed.shape[:-1], packed.shape[-1] * 8 // bits)


def _numbers(levels: Array, like: Bounds) -> Bounds:
    values = levels.astype(FLOAT64)
    return Bounds(values, values, like.dtype, levels.dtype.kind != "f")


def _dequantised(levels: Bounds, zero: Bounds, scale: Bounds) -> Bounds:
    size = (magnitude(levels) + magnitude(zero)) * magnitude(scale)
    offsets = Bounds(*corners(np.subtract, levels, zero), scale.dtype)
    y = rounded(*corners(np.multiply, offsets, scale), "dequantize", scale, zero, scale=size)
    return y.undefined_where(~(size < FORMATS[scale.dtype].largest))
