"""The blocks of a transformer as exporters write them, which an optimiser folds into fused operators."""

from math import sqrt

import numpy as np

from onnxfuzz.case.model import Array, Shape
from onnxfuzz.generate.graph_builder import GraphBuilder
from onnxfuzz.generate.patterns.layers import spelled_layer_norm
from onnxfuzz.generate.patterns.template import (
    along,
    axis_of,
    call,
    cast,
    drawn,
    number,
    pattern,
    weight,
    with_axes,
)
from onnxfuzz.kernels.dtypes import INT32, INT64
from onnxfuzz.ops.description import Value
from onnxfuzz.ops.heads import whole_numbers

_ATTENTION = "com.microsoft.Attention"
_SKIP_NORMS = ("com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization")


def _linear(g: GraphBuilder, x: Value, size: int) -> Value:
    y = call(g, "MatMul", x, weight(g, (x.shape[-1], size)))
    return call(g, "Add", y, weight(g, (size,)) if not g.misses() else along(g, y, -1))


def _normalised(g: GraphBuilder, x: Value) -> Value:
    axis = axis_of(g, x, -1) if g.misses() else -1
    if not g.allows("LayerNormalization", x.dtype):
        return spelled_layer_norm(g, x, [axis], x.dtype)
    return call(g, "LayerNormalization", x, weight(g, x.shape[axis:]), weight(g, x.shape[axis:]), axis=axis)


def _padding_mask(g: GraphBuilder, shape: Shape) -> Array:
    """True for the tokens at the start of each sequence."""
    return np.arange(shape[1]) < whole_numbers(g, (shape[0], 1), 1, shape[1])


def _heads(g: GraphBuilder, x: Value, shape: list[int], perm: Shape) -> Value:
    return call(g, "Transpose", call(g, "Reshape", _linear(g, x, x.shape[2]), g.literal(shape)), perm=perm)


def _tokens(g: GraphBuilder, values: Array) -> Value:
    """An input whose batch and steps usually have no declared size."""
    value = g.leaf(values, not g.misses())
    if value.name in g.editor.fed and g.rng.random() < 0.8:
        g.editor.symbolic[value.name] = (0, 1)
    return value


@pattern(
    "ReduceMean Pow Sqrt MatMul Add Reshape Transpose Div Softmax Sub Mul",
    also="Unsqueeze Cast",
    nodes=36,
    usual=range(11, 13),
    floats=True,
)
def self_attention(g: GraphBuilder) -> Value:
    """BERT's self-attention, from one normalisation to the residual connection, with a mask for padding."""
    rng = g.rng
    heads, size = rng.randint(1, 3), rng.randint(1, 5)
    batch, steps = rng.randint(1, 2), rng.randint(1, 5)
    x = _normalised(g, _tokens(g, g.source.values.draw((batch, steps, heads * size), g.dtype, "unit")))
    shape = rng.choice(
        ([0, 0, heads, size], [0, 0, heads, size], [0, -1, heads, size], [batch, steps, -1, size])
    )
    query, key, value = (_heads(g, x, shape, perm) for perm in ((0, 2, 1, 3), (0, 2, 3, 1), (0, 2, 1, 3)))
    mask = _tokens(g, _padding_mask(g, x.shape).astype(rng.choice((INT64, INT32, x.dtype))))
    mask = with_axes(g, "Unsqueeze", with_axes(g, "Unsqueeze", mask, [1]), [2])
    mask = mask if mask.dtype == x.dtype else cast(g, mask, x.dtype)
    mask = call(g, "Sub", number(g, 1, x, scalar=True), mask)
    mask = call(g, "Mul", mask, number(g, rng.choice((-1e4, -1e4, -3e4)), x, scalar=True))
    scores = call(g, "Div", call(g, "MatMul", query, key), number(g, sqrt(size), x, scalar=True))
    scores = call(g, "Add", scores, mask)
    y = call(
        g, "MatMul", call(g, "Softmax", scores, axis=axis_of(g, scores, -1) if g.opset >= 13 else 3), value
    )
    y = call(g, "Reshape", call(g, "Transpose", y, perm=(0, 2, 1, 3)), g.literal([0, 0, heads * size]))
    return call(g, "Add", _linear(g, y, heads * size), x)


@pattern(f"ReduceMean Pow Sqrt Sub Div Mul Gather Add {_ATTENTION}", nodes=8, floats=True)
def embeddings(g: GraphBuilder) -> Value:
    """The sum of word, position and segment embeddings, on its way to the first attention."""
    rng = g.rng
    shape, hidden, dtype = (
        (rng.randint(1, 3), rng.randint(1, 5)),
        rng.randint(1, 9),
        rng.choice((INT64, INT32)),
    )

    def looked_up(ids: Array, rows: int, fed: bool) -> Value:
        return call(g, "Gather", weight(g, (rows, hidden)), g.leaf(ids.astype(dtype), fed != g.misses()))

    def drawn_ids(rows: int) -> Value:
        return looked_up(whole_numbers(g, shape, -rows if g.misses() else 0, rows - 1), rows, True)

    positions = np.broadcast_to(np.arange(shape[1]), (rng.choice((1, shape[0])), shape[1]))
    y = call(g, "Add", drawn_ids(rng.randint(1, 9)), looked_up(positions, shape[1] + rng.randrange(3), False))
    y = _normalised(g, call(g, "Add", y, drawn_ids(2)) if rng.random() < 0.7 else y)
    mask = g.leaf(_padding_mask(g, shape).astype(INT32), True) if rng.random() < 0.7 else None
    return call(
        g, _ATTENTION, y, weight(g, (hidden, 3 * hidden)), weight(g, (3 * hidden,)), mask, num_heads=1
    )


@pattern(f"{_SKIP_NORMS[0]} MatMul Add", nodes=3, weight=1, floats=True)
def projection_into_residual(g: GraphBuilder) -> Value:
    x = g.upstream(2, 3) or _tokens(
        g, g.source.values.draw((g.size(3), g.size(5), g.size(9, 1)), g.dtype, "unit")
    )
    y = _linear(g, x, g.size(16, 1))
    if g.rng.random() < 0.4:
        return drawn(g, _SKIP_NORMS, y)
    return call(g, _SKIP_NORMS[0], y, g.operand(y.shape), weight(g, y.shape[-1:]), weight(g, y.shape[-1:]))
