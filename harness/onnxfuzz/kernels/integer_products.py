"""MatMulInteger, which is what a dynamically quantised model multiplies with."""

from onnxfuzz.kernels import elementwise, reductions
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import INT32
from onnxfuzz.kernels.errors import CannotJudge


def _centred(x: Bounds, zero: Bounds | None, summed_axis: int) -> Bounds:
    """`x` less its zero point, of which there is one, or one per row or column."""
    wide = _widened(x)
    if zero is None:
        return wide
    if zero.shape not in ((), (1,)):
        if x.ndim < 2 or zero.shape != (x.shape[-3 - summed_axis],):
            raise CannotJudge("the zero point is neither one number nor a vector")
        zero = zero.moved(lambda values: values.reshape((-1, 1) if summed_axis == -1 else (1, -1)))
    return elementwise.sub(wide, _widened(zero))


def _widened(x: Bounds) -> Bounds:
    wide = x.moved(lambda values: values.astype(INT32))
    return Bounds(wide.lo, wide.hi, INT32)


def matmul_integer(
    a: Bounds, b: Bounds, a_zero: Bounds | None = None, b_zero: Bounds | None = None
) -> Bounds:
    if not (a.ndim and b.ndim):
        return reductions.matmul(a, b)
    return reductions.matmul(_centred(a, a_zero, -1), _centred(b, b_zero, -2))
