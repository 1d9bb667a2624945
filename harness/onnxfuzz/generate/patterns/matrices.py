"""Matrix products with the neighbours that an optimiser takes into them."""

from onnxfuzz.generate.patterns.template import (
    ACTIVATIONS,
    along,
    call,
    cast,
    drawn,
    factor,
    maybe,
    one_of,
    pattern,
    permutation,
    reshaped,
    weight,
)
from onnxfuzz.generate.sketch import Sketch
from onnxfuzz.kernels.dtypes import FLOAT16, FLOAT32
from onnxfuzz.ops.description import Value

_GEMM_ACTIVATIONS = (*ACTIVATIONS, "Elu", "Selu", "Softplus", "Softsign", "ThresholdedRelu")


def _left(s: Sketch) -> Value:
    return s.data(2, 2) if s.rng.random() < 0.4 else s.data(1, 4)


def _right(s: Sketch, left: Value) -> Value:
    roll, inner = s.rng.random(), left.shape[-1]
    batch = left.shape[:-2] if roll > 0.8 else ()
    shape = (inner,) if roll < 0.08 else (*batch, inner, s.size(20))
    return weight(s, shape, left.dtype) if s.rng.random() < 0.6 else s.operand(shape, left.dtype)


def _scaled(s: Sketch, x: Value) -> Value:
    return call(s, s.rng.choice(("Mul", "Div")), x, factor(s, x))


def _transposed(s: Sketch, shape: tuple[int, ...], perm: list[int]) -> Value:
    """A value of this shape that is the result of a Transpose."""
    source = s.operand(tuple(shape[perm.index(axis)] for axis in range(len(shape))))
    return call(s, "Transpose", source, perm=perm)


def _matrix_order(s: Sketch, rank: int) -> list[int]:
    """Swaps the matrix axes, moves the first axis behind the batch, or both."""
    if rank < 2 or s.slips():
        return permutation(s, rank)
    axes = list(range(rank))
    if rank > 2 and s.rng.random() < 0.4:
        axes = [*axes[1:-1], 0, rank - 1]
        if s.rng.random() < 0.5:
            return axes
    return [*axes[:-2], axes[-1], axes[-2]]


@pattern("MatMul Mul Div", nodes=3, weight=4)
def scaled_matmul(s: Sketch) -> Value:
    places = s.rng.choice((1, 2, 4, 4, s.rng.randint(1, 7)))
    left = _left(s)
    right = _right(s, left)
    y = call(
        s, "MatMul", _scaled(s, left) if places & 1 else left, _scaled(s, right) if places & 2 else right
    )
    return _scaled(s, y) if places & 4 else y


@pattern("MatMul Add", nodes=3, weight=3)
def matmul_bias(s: Sketch) -> Value:
    left = _left(s)
    y = call(s, "MatMul", left, _right(s, left))
    y = call(s, "Add", y, along(s, y, -1) if s.rng.random() < 0.7 else s.partner(y))
    return maybe(s, 0.5, _GEMM_ACTIVATIONS, y)


@pattern("MatMul Transpose", nodes=3, weight=3)
def transposed_matmul(s: Sketch) -> Value:
    rng, left = s.rng, s.data(1, 4)
    sides = rng.randint(1, 3)
    if sides & 1:
        left = call(s, "Transpose", left, perm=_matrix_order(s, len(left.shape)))
    if rng.random() < 0.1 and s.allows("Cast", left.dtype) and s.allows("MatMul", FLOAT16):
        left = cast(s, left, FLOAT16 if left.dtype == FLOAT32 else FLOAT32)
        s.dtype = left.dtype
    right = _right(s, left)
    if sides & 2:
        shape = (*left.shape[:-2], *right.shape[-2:]) if len(right.shape) > 1 else right.shape
        right = _transposed(s, shape, _matrix_order(s, len(shape)))
    y = call(s, "MatMul", left, right)
    if rng.random() < 0.3 and s.allows("Mul", y.dtype) and s.allows("Div", y.dtype):
        y = _scaled(s, y)
    return maybe(s, 0.25, ("Transpose", *ACTIVATIONS), y)


@pattern("BatchNormalization MatMul Reshape Transpose", nodes=3)
def matmul_batch_norm(s: Sketch) -> Value:
    left = s.data(2, 2) if s.rng.random() < 0.8 else s.data(2, 4)
    y = call(s, "MatMul", left, weight(s, (left.shape[-1], s.size(20))))
    roll = s.rng.random()
    if roll < 0.2:
        y = call(s, "Reshape", y, s.literal(y.shape if roll < 0.1 else [*reshaped(s, y.shape), 1]))
    elif roll < 0.3:
        y = drawn(s, "Transpose", y)
    return drawn(s, "BatchNormalization", y)


@pattern("Gemm Transpose Add", nodes=3, weight=4)
def gemm_neighbours(s: Sketch) -> Value:
    """Gemm with transposes on any side, then a sum or an activation."""
    rng, a = s.rng, s.data(2, 2)
    if rng.random() < 0.35:
        a = call(s, "Transpose", a, perm=_matrix_order(s, 2))
    attrs: dict[str, float] = {key: 1 for key in ("transA", "transB") if rng.random() < 0.3}
    attrs |= {key: rng.choice((0.0, 0.5, 2.0, -1.0)) for key in ("alpha", "beta") if rng.random() < 0.25}
    rows, inner = a.shape[::-1] if "transA" in attrs else a.shape
    columns = s.size(20)
    shape = (columns, inner) if "transB" in attrs else (inner, columns)
    b = _transposed(s, shape, _matrix_order(s, 2)) if rng.random() < 0.35 else weight(s, shape)
    c = s.partner(Value("", a.dtype, (rows, columns)), widen=False) if rng.random() < 0.4 else None
    y = call(s, "Gemm", a, b, c, **attrs)
    roll = rng.random()
    if roll < 0.3:
        y = call(s, "Transpose", y, perm=_matrix_order(s, 2))
    elif roll < 0.65:
        y = call(s, one_of(s, ("Sum", "Sum", "Add"), y.dtype), y, s.partner(y))
    return maybe(s, 0.5, _GEMM_ACTIVATIONS, y)
