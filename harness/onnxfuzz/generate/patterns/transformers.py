"""The blocks of a transformer as exporters write them, which an optimiser folds into fused operators."""

from math import sqrt

import numpy as np

from onnxfuzz.case.model import Array, Shape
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
from onnxfuzz.generate.sketch import Sketch
from onnxfuzz.kernels.dtypes import INT32, INT64
from onnxfuzz.ops.description import Value
from onnxfuzz.ops.heads import whole_numbers

_ATTENTION = "com.microsoft.Attention"
_SKIP_NORMS = ("com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization")


def _linear(s: Sketch, x: Value, size: int) -> Value:
    y = call(s, "MatMul", x, weight(s, (x.shape[-1], size)))
    return call(s, "Add", y, weight(s, (size,)) if not s.slips() else along(s, y, -1))


def _normalised(s: Sketch, x: Value) -> Value:
    axis = axis_of(s, x, -1) if s.slips() else -1
    if not s.allows("LayerNormalization", x.dtype):
        return spelled_layer_norm(s, x, [axis], x.dtype)
    return call(s, "LayerNormalization", x, weight(s, x.shape[axis:]), weight(s, x.shape[axis:]), axis=axis)


def _padding_mask(s: Sketch, shape: Shape) -> Array:
    """True for the tokens at the start of each sequence."""
    return np.arange(shape[1]) < whole_numbers(s, (shape[0], 1), 1, shape[1])


def _heads(s: Sketch, x: Value, shape: list[int], perm: Shape) -> Value:
    return call(s, "Transpose", call(s, "Reshape", _linear(s, x, x.shape[2]), s.literal(shape)), perm=perm)


def _tokens(s: Sketch, values: Array) -> Value:
    """An input whose batch and steps usually have no declared size."""
    value = s.leaf(values, not s.slips())
    if value.name in s.draft.fed and s.rng.random() < 0.8:
        s.draft.symbolic[value.name] = (0, 1)
    return value


@pattern(
    "ReduceMean Pow Sqrt MatMul Add Reshape Transpose Div Softmax Sub Mul",
    also="Unsqueeze Cast",
    nodes=36,
    floats=True,
)
def self_attention(s: Sketch) -> Value:
    """BERT's, from one normalisation to the residual connection, with a mask for padding."""
    rng = s.rng
    heads, size = rng.randint(1, 3), rng.randint(1, 5)
    batch, steps = rng.randint(1, 2), rng.randint(1, 5)
    x = _normalised(s, _tokens(s, s.source.values.draw((batch, steps, heads * size), s.dtype, "unit")))
    shape = rng.choice(
        ([0, 0, heads, size], [0, 0, heads, size], [0, -1, heads, size], [batch, steps, -1, size])
    )
    query, key, value = (_heads(s, x, shape, perm) for perm in ((0, 2, 1, 3), (0, 2, 3, 1), (0, 2, 1, 3)))
    mask = _tokens(s, _padding_mask(s, x.shape).astype(rng.choice((INT64, INT32, x.dtype))))
    mask = with_axes(s, "Unsqueeze", with_axes(s, "Unsqueeze", mask, [1]), [2])
    mask = mask if mask.dtype == x.dtype else cast(s, mask, x.dtype)
    mask = call(s, "Sub", number(s, 1, x, scalar=True), mask)
    mask = call(s, "Mul", mask, number(s, rng.choice((-1e4, -1e4, -3e4)), x, scalar=True))
    scores = call(s, "Div", call(s, "MatMul", query, key), number(s, sqrt(size), x, scalar=True))
    scores = call(s, "Add", scores, mask)
    y = call(
        s, "MatMul", call(s, "Softmax", scores, axis=axis_of(s, scores, -1) if s.opset >= 13 else 3), value
    )
    y = call(s, "Reshape", call(s, "Transpose", y, perm=(0, 2, 1, 3)), s.literal([0, 0, heads * size]))
    return call(s, "Add", _linear(s, y, heads * size), x)


@pattern(f"ReduceMean Pow Sqrt Sub Div Mul Gather Add {_ATTENTION}", nodes=8, floats=True)
def embeddings(s: Sketch) -> Value:
    """The sum of word, position and segment embeddings, on its way to the first attention."""
    rng = s.rng
    shape, hidden, dtype = (
        (rng.randint(1, 3), rng.randint(1, 5)),
        rng.randint(1, 9),
        rng.choice((INT64, INT32)),
    )

    def looked_up(ids: Array, rows: int, fed: bool) -> Value:
        return call(s, "Gather", weight(s, (rows, hidden)), s.leaf(ids.astype(dtype), fed != s.slips()))

    def drawn_ids(rows: int) -> Value:
        return looked_up(whole_numbers(s, shape, -rows if s.slips() else 0, rows - 1), rows, True)

    positions = np.broadcast_to(np.arange(shape[1]), (rng.choice((1, shape[0])), shape[1]))
    y = call(s, "Add", drawn_ids(rng.randint(1, 9)), looked_up(positions, shape[1] + rng.randrange(3), False))
    y = _normalised(s, call(s, "Add", y, drawn_ids(2)) if rng.random() < 0.7 else y)
    mask = s.leaf(_padding_mask(s, shape).astype(INT32), True) if rng.random() < 0.7 else None
    return call(
        s, _ATTENTION, y, weight(s, (hidden, 3 * hidden)), weight(s, (3 * hidden,)), mask, num_heads=1
    )


@pattern(f"{_SKIP_NORMS[0]} MatMul Add", nodes=3, weight=1, floats=True)
def projection_into_residual(s: Sketch) -> Value:
    return drawn(s, _SKIP_NORMS[: s.rng.choice((1, 1, 2))], _linear(s, s.data(2, 3), s.size(16, 1)))
