"""MatMulInteger."""

from onnxfuzz.kernels import integer_products
from onnxfuzz.kernels.dtypes import INT8, UINT8
from onnxfuzz.ops.description import Call, Op, Site


def _draw(site: Site) -> Call:
    rng, a = site.rng, site.data(2, 4)
    dtype, columns = rng.choice((a.dtype, a.dtype, INT8, UINT8)), site.size(40)
    b = site.operand((a.shape[-1], columns), dtype, "weight" if rng.random() < 0.6 else "data")
    a_zero = site.operand((), a.dtype, "weight") if rng.random() < 0.7 else None
    b_zero = site.operand(rng.choice(((), (), (columns,))), dtype, "weight") if rng.random() < 0.6 else None
    return Call([a, b, a_zero, b_zero], {})


OPS = [
    Op(
        "MatMulInteger",
        integer_products.matmul_integer,
        _draw,
        "The result is the exact int32 product of A and B, each less its zero point.",
        since=10,
    )
]
