"""Layers spelled out as exporters write them, which an optimiser folds into one operator."""

from math import pi, sqrt

from onnxfuzz.case.model import DType
from onnxfuzz.generate.graph_builder import GraphBuilder
from onnxfuzz.generate.patterns.template import (
    along,
    axis_of,
    call,
    cast,
    drawn,
    maybe,
    number,
    one_of,
    pattern,
    weight,
    with_axes,
)
from onnxfuzz.kernels.dtypes import FLOAT16, FLOAT32, FLOAT64
from onnxfuzz.ops.description import Value
from onnxfuzz.ops.registry import OPS

_EPSILONS = (1e-5, 1e-5, 1e-12, 1e-2, 0.5)
_RECURRENT = ("LSTM", "GRU", "RNN")


def _trailing_axes(g: GraphBuilder, x: Value) -> list[int]:
    if g.rng.random() < 0.7:
        return [axis_of(g, x, -1)]
    rank = len(x.shape)
    if g.rng.random() < 0.3:
        return g.rng.sample(range(-rank, 0), g.rng.randint(1, rank))
    offset = g.rng.choice((0, rank))
    return [axis + offset for axis in range(-g.rng.randint(1, rank), 0)]


def _widened(g: GraphBuilder, x: Value) -> Value:
    """Sometimes cast `x` to another float type, as mixed precision does."""
    other = g.rng.choice((FLOAT16, FLOAT64)) if x.dtype == FLOAT32 else FLOAT32
    wanted = g.rng.random() < (0.06 if x.dtype == FLOAT32 else 0.4)
    return cast(g, x, other) if wanted and g.allows("Cast", x.dtype) and g.allows("Cast", other) else x


def _over_deviation(g: GraphBuilder, x: Value, axes: list[int], twin: Value | None = None) -> Value:
    square = call(g, "Mul", x, x) if g.rng.random() < 0.12 else call(g, "Pow", x, number(g, 2, x))
    variance = with_axes(g, "ReduceMean", square, axes)
    deviation = call(g, "Sqrt", call(g, "Add", variance, number(g, g.rng.choice(_EPSILONS), variance)))
    return call(g, "Div", twin or x, deviation)


def _parameter(g: GraphBuilder, x: Value, axes: list[int]) -> Value:
    if not g.misses() and (len(axes) > 1 or g.rng.random() > g.variety):
        return weight(g, x.shape[-len(axes) :], x.dtype)
    return along(g, x, -1)


@pattern("Sqrt ReduceMean Sub Pow Add Div Mul", nodes=9, weight=3)
def layer_norm(g: GraphBuilder) -> Value:
    given = g.data(1, 4)
    x = _widened(g, given)
    return spelled_layer_norm(g, x, _trailing_axes(g, x), given.dtype)


def spelled_layer_norm(g: GraphBuilder, x: Value, axes: list[int], dtype: DType) -> Value:
    mean = with_axes(g, "ReduceMean", x, axes)
    twin = call(g, "Sub", x, mean) if g.rng.random() < 0.15 else None
    y = _over_deviation(g, call(g, "Sub", x, mean), _trailing_axes(g, x) if g.misses() else axes, twin)
    y = y if y.dtype == dtype else cast(g, y, dtype)
    return call(g, "Add", call(g, "Mul", y, _parameter(g, y, axes)), _parameter(g, y, axes))


@pattern("Sqrt ReduceMean Pow Add Div Mul", nodes=6)
def rms_norm(g: GraphBuilder) -> Value:
    given = g.data(1, 4)
    axes = _trailing_axes(g, given)
    y = _over_deviation(g, _widened(g, given), axes)
    y = y if y.dtype == given.dtype else cast(g, y, given.dtype)
    return call(g, "Mul", y, _parameter(g, y, axes))


@pattern("LayerNormalization Add", nodes=3, weight=3)
def skip_layer_norm(g: GraphBuilder) -> Value:
    """A residual connection, with or without a bias, before a normalisation."""
    rng = g.rng
    x = g.data(3, 3) if rng.random() < 0.7 else g.data(1, 4)
    if rng.random() < 0.3 and g.allows("MatMul", x.dtype):
        x = call(g, "MatMul", x, weight(g, (x.shape[-1], g.size(16, 1))))
    if rng.random() < 0.5:
        x = call(g, "Add", x, along(g, x, -1))
    x = call(g, "Add", x, g.operand(x.shape) if rng.random() < 0.75 else g.partner(x))
    if rng.random() < 0.25:
        return drawn(g, "LayerNormalization", x)
    axis = axis_of(g, x, -1)
    bias = weight(g, x.shape[axis:]) if rng.random() < 0.8 else None
    scale = weight(g, x.shape[axis:])
    return call(g, "LayerNormalization", x, scale, bias, axis=axis, epsilon=rng.choice(_EPSILONS))


def _biased(g: GraphBuilder) -> Value:
    x = g.data()
    return call(g, "Add", x, along(g, x, -1)) if g.rng.random() < 0.4 else x


def _gated_half(g: GraphBuilder, x: Value, gate: Value) -> Value:
    """0.5 * x * (1 + gate), with the products in any order."""
    factors = [x, number(g, 0.5, x), call(g, "Add", gate, number(g, 1, x))]
    last = factors.pop(g.rng.choice((0, 1, 1, 2, 2, 2, 2)))
    return call(g, "Mul", call(g, "Mul", *factors), last)


@pattern("Erf Div Add Mul", nodes=6, weight=3, floats=True)
def gelu(g: GraphBuilder) -> Value:
    x = _biased(g)
    op, constant = ("Div", sqrt(2)) if g.rng.random() < 0.85 else ("Mul", sqrt(0.5))
    return _gated_half(g, x, call(g, "Erf", call(g, op, x, number(g, constant, x))))


@pattern("Tanh Pow Add Mul", nodes=9)
def tanh_gelu(g: GraphBuilder) -> Value:
    x = _biased(g)
    cubic, outer = number(g, 0.044715, x), number(g, sqrt(2 / pi), x)
    if g.rng.random() < 0.5:
        cube = call(g, "Pow", x, number(g, 3, x))
        inner = call(g, "Mul", call(g, "Add", x, call(g, "Mul", cube, cubic)), outer)
    else:
        series = call(g, "Add", call(g, "Mul", call(g, "Mul", x, cubic), x), number(g, 1, x))
        inner = call(g, "Mul", call(g, "Mul", x, outer), series)
    return _gated_half(g, x, call(g, "Tanh", inner))


@pattern("Gelu Add", weight=1)
def bias_gelu(g: GraphBuilder) -> Value:
    x = g.data(1)
    return drawn(g, "Gelu", call(g, "Add", x, along(g, x, -1)))


@pattern("Sigmoid Mul", nodes=3)
def sigmoid_gate(g: GraphBuilder) -> Value:
    """x * sigmoid(alpha * x): Swish and QuickGelu, at times as the gate of another value."""
    x = g.data()
    scaled = call(g, "Mul", x, number(g, g.rng.choice((1.702, 1, -2)), x)) if g.rng.random() < 0.6 else x
    gate = call(g, one_of(g, ("Sigmoid", "Sigmoid", "Sigmoid", "HardSigmoid"), x.dtype), scaled)
    return maybe(g, 0.3, "Mul", call(g, "Mul", x, gate))


@pattern("Exp ReduceSum ReduceMax Sub Div", nodes=5, weight=1)
def softmax(g: GraphBuilder) -> Value:
    x = g.data(1)
    axes = [axis_of(g, x)]
    if g.rng.random() < 0.7:
        x = call(g, "Sub", x, with_axes(g, "ReduceMax", x, axes))
    powers = call(g, "Exp", x)
    total = with_axes(g, "ReduceSum", powers, [axis_of(g, x)] if g.misses() else axes)
    return maybe(g, 0.2, "Log", call(g, "Div", powers, total))


@pattern("Softmax Add", nodes=3, weight=1)
def masked_softmax(g: GraphBuilder) -> Value:
    y = drawn(g, "Softmax", drawn(g, "Add", g.data(1)))
    return maybe(g, 0.5, ("Dropout", "Log"), y)


@pattern("Softmax MatMul Transpose Div Add", nodes=6, weight=1)
def attention(g: GraphBuilder) -> Value:
    query = g.data(2, 4)
    rank, steps = len(query.shape), g.size(8, 1)
    key, value = (g.operand((*query.shape[:-2], steps, query.shape[-1])) for _ in range(2))
    scores = call(g, "MatMul", query, call(g, "Transpose", key, perm=(*range(rank - 2), rank - 1, rank - 2)))
    scores = call(g, "Div", scores, number(g, sqrt(query.shape[-1] or 1), scores))
    if g.rng.random() < 0.5:
        scores = call(g, "Add", scores, g.partner(scores, widen=False))
    return call(g, "MatMul", call(g, "Softmax", scores, axis=axis_of(g, scores, -1)), value)


@pattern("LSTM Reshape Transpose", nodes=4, weight=1)
def recurrent_stack(g: GraphBuilder) -> Value:
    """A layer on the outputs of another, with the directions side by side as exporters have them."""
    y = drawn(g, _RECURRENT, g.data(3, 3))
    if len(y.shape) == 4 and y.shape[1] == 1 and g.allows("Squeeze", y.dtype) and g.rng.random() < 0.7:
        y = with_axes(g, "Squeeze", y, [1])
    elif len(y.shape) == 4:
        y = call(g, "Transpose", y, perm=(0, 2, 1, 3))
        y = call(g, "Reshape", y, g.literal([0, 0, y.shape[2] * y.shape[3] or -1]))
    return drawn(g, _RECURRENT, y)


@pattern("LSTM", weight=1)
def recurrent_chain(g: GraphBuilder) -> Value:
    """A layer that starts from the final state of another, with the same weights."""
    g.focus = g.data(3, 3)
    op = one_of(g, _RECURRENT, g.dtype)
    inputs, attrs, wanted = OPS[op].draw(g)
    _, *state = g.add(op, inputs, attrs, (True,) * len(wanted))
    x = g.operand(g.focus.shape)
    return g.add(op, [x, *inputs[1:5], *state, *inputs[7:]], attrs, wanted)[0]
