"""Matrix products with the neighbours that an optimiser takes into them."""

from onnxfuzz.generate.graph_builder import GraphBuilder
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
from onnxfuzz.kernels.dtypes import FLOAT16, FLOAT32
from onnxfuzz.ops.description import Value

_GEMM_ACTIVATIONS = (*ACTIVATIONS, "Elu", "Selu", "Softplus", "Softsign", "ThresholdedRelu")


def _left(g: GraphBuilder) -> Value:
    return g.data(2, 2) if g.rng.random() < 0.4 else g.data(1, 4)


def _right(g: GraphBuilder, left: Value) -> Value:
    roll, inner = g.rng.random(), left.shape[-1]
    batch = left.shape[:-2] if roll > 0.8 else ()
    shape = (inner,) if roll < 0.08 else (*batch, inner, g.size(20))
    return weight(g, shape, left.dtype) if g.rng.random() < 0.6 else g.operand(shape, left.dtype)


def _scaled(g: GraphBuilder, x: Value) -> Value:
    return call(g, g.rng.choice(("Mul", "Div")), x, factor(g, x))


def _transposed(g: GraphBuilder, shape: tuple[int, ...], perm: list[int]) -> Value:
    """A value of this shape that is the result of a Transpose."""
    source = g.operand(tuple(shape[perm.index(axis)] for axis in range(len(shape))))
    return call(g, "Transpose", source, perm=perm)


def _matrix_order(g: GraphBuilder, rank: int) -> list[int]:
    """Return a permutation that swaps the matrix axes, moves the first axis behind the batch, or both."""
    if rank < 2 or g.misses():
        return permutation(g, rank)
    axes = list(range(rank))
    if rank > 2 and g.rng.random() < 0.4:
        axes = [*axes[1:-1], 0, rank - 1]
        if g.rng.random() < 0.5:
            return axes
    return [*axes[:-2], axes[-1], axes[-2]]


@pattern("MatMul Mul Div", nodes=3, weight=4)
def scaled_matmul(g: GraphBuilder) -> Value:
    places = g.rng.choice((1, 2, 4, 4, g.rng.randint(1, 7)))
    left = _left(g)
    right = _right(g, left)
    y = call(
        g, "MatMul", _scaled(g, left) if places & 1 else left, _scaled(g, right) if places & 2 else right
    )
    return _scaled(g, y) if places & 4 else y


@pattern("MatMul Add", nodes=3, weight=3)
def matmul_bias(g: GraphBuilder) -> Value:
    left = _left(g)
    y = call(g, "MatMul", left, _right(g, left))
    y = call(g, "Add", y, along(g, y, -1) if g.rng.random() < 0.7 else g.partner(y))
    return maybe(g, 0.5, _GEMM_ACTIVATIONS, y)


@pattern("MatMul Transpose", nodes=3, weight=3)
def transposed_matmul(g: GraphBuilder) -> Value:
    rng, left = g.rng, g.data(1, 4)
    sides = rng.randint(1, 3)
    if sides & 1:
        left = call(g, "Transpose", left, perm=_matrix_order(g, len(left.shape)))
    if rng.random() < 0.1 and g.allows("Cast", left.dtype) and g.allows("MatMul", FLOAT16):
        left = cast(g, left, FLOAT16 if left.dtype == FLOAT32 else FLOAT32)
        g.dtype = left.dtype
    right = _right(g, left)
    if sides & 2:
        shape = (*left.shape[:-2], *right.shape[-2:]) if len(right.shape) > 1 else right.shape
        right = _transposed(g, shape, _matrix_order(g, len(shape)))
    y = call(g, "MatMul", left, right)
    if rng.random() < 0.3 and g.allows("Mul", y.dtype) and g.allows("Div", y.dtype):
        y = _scaled(g, y)
    return maybe(g, 0.25, ("Transpose", *ACTIVATIONS), y)


@pattern("BatchNormalization MatMul Reshape Transpose", nodes=3)
def matmul_batch_norm(g: GraphBuilder) -> Value:
    left = g.data(2, 2) if g.rng.random() < 0.8 else g.data(2, 4)
    y = call(g, "MatMul", left, weight(g, (left.shape[-1], g.size(20))))
    roll = g.rng.random()
    if roll < 0.2:
        y = call(g, "Reshape", y, g.literal(y.shape if roll < 0.1 else [*reshaped(g, y.shape), 1]))
    elif roll < 0.3:
        y = drawn(g, "Transpose", y)
    return drawn(g, "BatchNormalization", y)


@pattern("Gemm Transpose Add", nodes=3, weight=4)
def gemm_neighbours(g: GraphBuilder) -> Value:
    """Gemm with transposes on any side, then a sum or an activation."""
    rng, a = g.rng, g.data(2, 2)
    if rng.random() < 0.35:
        a = call(g, "Transpose", a, perm=_matrix_order(g, 2))
    attrs: dict[str, float] = {key: 1 for key in ("transA", "transB") if rng.random() < 0.3}
    attrs |= {key: rng.choice((0.0, 0.5, 2.0, -1.0)) for key in ("alpha", "beta") if rng.random() < 0.25}
    rows, inner = a.shape[::-1] if "transA" in attrs else a.shape
    columns = g.size(20)
    shape = (columns, inner) if "transB" in attrs else (inner, columns)
    b = _transposed(g, shape, _matrix_order(g, 2)) if rng.random() < 0.35 else weight(g, shape)
    c = g.partner(Value("", a.dtype, (rows, columns)), widen=False) if rng.random() < 0.4 else None
    y = call(g, "Gemm", a, b, c, **attrs)
    roll = rng.random()
    if roll < 0.3:
        y = call(g, "Transpose", y, perm=_matrix_order(g, 2))
    elif roll < 0.65:
        y = call(g, one_of(g, ("Sum", "Sum", "Add"), y.dtype), y, g.partner(y))
    return maybe(g, 0.5, _GEMM_ACTIVATIONS, y)
