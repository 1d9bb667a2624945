"""onnxruntime's operators on weights of a few bits."""

from math import prod

import numpy as np

from onnxfuzz.case.model import DType, Shape
from onnxfuzz.kernels import blocked
from onnxfuzz.kernels.dtypes import FLOAT16, FLOAT32, SMALL_FLOATS, UINT8
from onnxfuzz.ops.description import Call, Site, Value
from onnxfuzz.ops.drawing import index_dtype, maybe, spelled
from onnxfuzz.ops.heads import whole_numbers
from onnxfuzz.ops.integer_products import scale
from onnxfuzz.ops.vendor import FLOATS, vendor

_BLOCKS = (16, 16, 32, 32, 64, 128, 256)
_SMALL_FLOATS = "float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz float4e2m1"


def packed(site: Site, shape: Shape, dtype: DType = UINT8) -> Value:
    """Draw a literal of random bits. A 4-bit dtype takes the lowest four bits of each byte."""
    return site.literal(
        np.frombuffer(site.rng.randbytes(prod(shape)), UINT8).reshape(shape).astype(dtype), dtype
    )


def _blocked_size(site: Site, block: int) -> int:
    """Draw a size of whole blocks, or of a few elements more or less."""
    rng = site.rng
    return max(block * rng.randint(1, 1 + 64 // block) + rng.choice((0, 0, 0, 1, -1, 8, -block // 2)), 1)


def _draw_matmul(site: Site) -> Call:
    rng, a = site.rng, site.upstream(1, 4)
    block, bits = rng.choice(_BLOCKS), rng.choice((4, 4, 8, 2))
    if a is None or not a.shape[-1]:
        a = site.operand(
            (*(site.size(5) for _ in range(rng.choice((0, 1, 1, 2)))), _blocked_size(site, block))
        )
    inner, columns = a.shape[-1], site.size(17, 1)
    blocks, roll = -(-inner // block), rng.random()
    zero = None
    if roll < 0.4:
        zero = packed(site, (columns, -(-blocks * bits // 8)))
    elif roll < 0.5:
        zero = site.literal(whole_numbers(site, (columns, blocks), 0, 2**bits) / 2, a.dtype)
    weights = packed(site, (columns, blocks, block * bits // 8))
    scales = scale(site, (columns, blocks), rng.choice((1, 1, -1)) / 2**bits, a.dtype)
    bias = site.operand((columns,), role="weight") if rng.random() < 0.4 else None
    attrs = {"K": inner, "N": columns, "block_size": block} | maybe(site, 0.7 + (bits != 4), bits=(bits,))
    return Call(
        [a, weights, scales, zero, None, bias], attrs | maybe(site, 0.6, accuracy_level=(0, 1, 2, 3, 4, 4, 4))
    )


def _draw_bnb4(site: Site) -> Call:
    rng, a, block = site.rng, site.upstream(1, 4), site.rng.choice(_BLOCKS)
    if a is None or not a.shape[-1]:
        a = site.operand((*(site.size(5) for _ in range(rng.randrange(3))), site.size(70, 1)))
    attrs = maybe(site, 0.3, transB=(0, 1)) | {"block_size": block, "quant_type": rng.randrange(2)}
    attrs["K"], attrs["N"] = (a.shape[-1], site.size(17, 1))[:: 1 if attrs.get("transB", 1) else -1]
    count = attrs["K"] * attrs["N"]
    return Call([a, packed(site, ((count + 1) // 2,)), scale(site, (-(-count // block),), 1, a.dtype)], attrs)


def _draw_gather(site: Site) -> Call:
    rng, in_bytes = site.rng, site.dtype == UINT8
    rank, block = rng.choice((2, 2, 3)), rng.choice(_BLOCKS[:5])
    bits = rng.choice(blocked.BITS) if in_bytes else 4
    gathered, quantised = (0, rank - 1) if in_bytes else rng.choices(range(rank), k=2)
    shape = [_blocked_size(site, block) if axis == quantised else site.size(5, 1) for axis in range(rank)]
    grid = [-(-size // block) if axis == quantised else size for axis, size in enumerate(shape)]
    if site.dtype in SMALL_FLOATS:
        return _draw_float_gather(site, shape, gathered, quantised, rng.choice((0, block)))
    data, zero = (
        packed(site, (*sizes[:-1], -(-sizes[-1] * bits // 8) if in_bytes else sizes[-1]), site.dtype)
        for sizes in (shape, grid)
    )
    rows, places = shape[gathered], tuple(site.size(4) for _ in range(rng.randint(0, 2)))
    indices = site.literal(whole_numbers(site, places, -rows, rows - 1), index_dtype(site))
    scales = scale(site, tuple(grid), 1, rng.choice((FLOAT32, FLOAT32, FLOAT16)))
    attrs = {"gather_axis": spelled(site, gathered, rank), "quantize_axis": spelled(site, quantised, rank)}
    attrs |= {"block_size": block} | ({} if bits == 4 else {"bits": bits})
    return Call([data, indices, scales, zero if rng.random() < 0.6 else None], attrs)


def _draw_float_gather(site: Site, shape: list[int], gathered: int, quantised: int, block: int) -> Call:
    """Float data has no zero points, its block may be a whole axis, and its scales may be broadcast."""
    grid = [site.rng.choice((1, size, size)) for size in shape]
    grid[quantised] = -(-shape[quantised] // block) if block else 1
    data = site.literal((whole_numbers(site, tuple(shape), -12, 12) / 2).astype(site.dtype), site.dtype)
    rows = shape[gathered]
    indices = site.literal(whole_numbers(site, (site.size(4),), -rows, rows - 1), index_dtype(site))
    scales = scale(site, tuple(grid), 1, site.rng.choice((FLOAT32, FLOAT16)))
    attrs = {"gather_axis": gathered, "quantize_axis": quantised, "block_size": block}
    return Call([data, indices, scales], attrs)


OPS = [
    vendor(
        "MatMulNBits",
        blocked.matmul_nbits,
        _draw_matmul,
        "The result is A times (B - zero point) * scale, plus the bias, with a scale and a zero point for "
        "each block. At accuracy_level 4, each block of A may first be rounded to int8.",
        "A:T1 B:uint8 scales:T1 zero_points?:T3 g_idx?:int32 bias?:T1 -> Y:T1",
        {"T1": FLOATS, "T3": f"{FLOATS} uint8"},
        structural=(1, 3, 4),
    ),
    vendor(
        "MatMulBnb4",
        blocked.matmul_bnb4,
        _draw_bnb4,
        "The result is A times the weights, each of which is its code's FP4 or NF4 value times its block's "
        "absmax.",
        "A:T B:uint8 absmax:T -> Y:T",
        {"T": FLOATS},
        structural=(1,),
    ),
    vendor(
        "GatherBlockQuantized",
        blocked.gather_block_quantized,
        _draw_gather,
        "The result is Gather of (data - zero point) * scale, with a scale and a zero point for each block.",
        "data:T1 indices:Tind scales:T2 zero_points?:T1 -> output:T2",
        {"T1": f"uint8 int4 uint4 {_SMALL_FLOATS}", "T2": FLOATS, "Tind": "int32 int64"},
        structural=(0, 1, 3),
    ),
]
