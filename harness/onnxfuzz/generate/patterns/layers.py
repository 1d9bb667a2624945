"""Layers spelled out as exporters write them, which an optimiser folds into one operator."""

from math import pi, sqrt

from onnxfuzz.case.model import DType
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
from onnxfuzz.generate.sketch import Sketch
from onnxfuzz.kernels.dtypes import FLOAT16, FLOAT32, FLOAT64
from onnxfuzz.ops.description import Value
from onnxfuzz.ops.registry import OPS

_EPSILONS = (1e-5, 1e-5, 1e-12, 1e-2, 0.5)
_RECURRENT = ("LSTM", "GRU", "RNN")


def _trailing_axes(s: Sketch, x: Value) -> list[int]:
    if s.rng.random() < 0.7:
        return [axis_of(s, x, -1)]
    rank = len(x.shape)
    if s.rng.random() < 0.3:
        return s.rng.sample(range(-rank, 0), s.rng.randint(1, rank))
    offset = s.rng.choice((0, rank))
    return [axis + offset for axis in range(-s.rng.randint(1, rank), 0)]


def _widened(s: Sketch, x: Value) -> Value:
    """Mixed precision: at times, the work is done in another float type."""
    other = s.rng.choice((FLOAT16, FLOAT64)) if x.dtype == FLOAT32 else FLOAT32
    wanted = s.rng.random() < (0.06 if x.dtype == FLOAT32 else 0.4)
    return cast(s, x, other) if wanted and s.allows("Cast", x.dtype) and s.allows("Cast", other) else x


def _over_deviation(s: Sketch, x: Value, axes: list[int], twin: Value | None = None) -> Value:
    square = call(s, "Mul", x, x) if s.rng.random() < 0.12 else call(s, "Pow", x, number(s, 2, x))
    variance = with_axes(s, "ReduceMean", square, axes)
    deviation = call(s, "Sqrt", call(s, "Add", variance, number(s, s.rng.choice(_EPSILONS), variance)))
    return call(s, "Div", twin or x, deviation)


def _parameter(s: Sketch, x: Value, axes: list[int]) -> Value:
    if not s.slips() and (len(axes) > 1 or s.rng.random() > s.variety):
        return weight(s, x.shape[-len(axes) :], x.dtype)
    return along(s, x, -1)


@pattern("Sqrt ReduceMean Sub Pow Add Div Mul", nodes=9, weight=3)
def layer_norm(s: Sketch) -> Value:
    given = s.data(1, 4)
    x = _widened(s, given)
    return spelled_layer_norm(s, x, _trailing_axes(s, x), given.dtype)


def spelled_layer_norm(s: Sketch, x: Value, axes: list[int], dtype: DType) -> Value:
    mean = with_axes(s, "ReduceMean", x, axes)
    twin = call(s, "Sub", x, mean) if s.rng.random() < 0.15 else None
    y = _over_deviation(s, call(s, "Sub", x, mean), _trailing_axes(s, x) if s.slips() else axes, twin)
    y = y if y.dtype == dtype else cast(s, y, dtype)
    return call(s, "Add", call(s, "Mul", y, _parameter(s, y, axes)), _parameter(s, y, axes))


@pattern("Sqrt ReduceMean Pow Add Div Mul", nodes=6)
def rms_norm(s: Sketch) -> Value:
    given = s.data(1, 4)
    axes = _trailing_axes(s, given)
    y = _over_deviation(s, _widened(s, given), axes)
    y = y if y.dtype == given.dtype else cast(s, y, given.dtype)
    return call(s, "Mul", y, _parameter(s, y, axes))


@pattern("LayerNormalization Add", nodes=3, weight=3)
def skip_layer_norm(s: Sketch) -> Value:
    """A residual connection, with or without a bias, before a normalisation."""
    rng = s.rng
    x = s.data(3, 3) if rng.random() < 0.7 else s.data(1, 4)
    if rng.random() < 0.3 and s.allows("MatMul", x.dtype):
        x = call(s, "MatMul", x, weight(s, (x.shape[-1], s.size(16, 1))))
    if rng.random() < 0.5:
        x = call(s, "Add", x, along(s, x, -1))
    x = call(s, "Add", x, s.operand(x.shape) if rng.random() < 0.75 else s.partner(x))
    if rng.random() < 0.25:
        return drawn(s, "LayerNormalization", x)
    axis = axis_of(s, x, -1)
    bias = weight(s, x.shape[axis:]) if rng.random() < 0.8 else None
    scale = weight(s, x.shape[axis:])
    return call(s, "LayerNormalization", x, scale, bias, axis=axis, epsilon=rng.choice(_EPSILONS))


def _biased(s: Sketch) -> Value:
    x = s.data()
    return call(s, "Add", x, along(s, x, -1)) if s.rng.random() < 0.4 else x


def _gated_half(s: Sketch, x: Value, gate: Value) -> Value:
    """0.5 * x * (1 + gate), with the products in any order."""
    factors = [x, number(s, 0.5, x), call(s, "Add", gate, number(s, 1, x))]
    last = factors.pop(s.rng.choice((0, 1, 1, 2, 2)))
    return call(s, "Mul", call(s, "Mul", *factors), last)


@pattern("Erf Div Add Mul", nodes=6, weight=3, floats=True)
def gelu(s: Sketch) -> Value:
    x = _biased(s)
    op, constant = ("Div", sqrt(2)) if s.rng.random() < 0.85 else ("Mul", sqrt(0.5))
    return _gated_half(s, x, call(s, "Erf", call(s, op, x, number(s, constant, x))))


@pattern("Tanh Pow Add Mul", nodes=9)
def tanh_gelu(s: Sketch) -> Value:
    x = _biased(s)
    cubic, outer = number(s, 0.044715, x), number(s, sqrt(2 / pi), x)
    if s.rng.random() < 0.5:
        cube = call(s, "Pow", x, number(s, 3, x))
        inner = call(s, "Mul", call(s, "Add", x, call(s, "Mul", cube, cubic)), outer)
    else:
        series = call(s, "Add", call(s, "Mul", call(s, "Mul", x, cubic), x), number(s, 1, x))
        inner = call(s, "Mul", call(s, "Mul", x, outer), series)
    return _gated_half(s, x, call(s, "Tanh", inner))


@pattern("Gelu Add", weight=1)
def bias_gelu(s: Sketch) -> Value:
    x = s.data(1)
    return drawn(s, "Gelu", call(s, "Add", x, along(s, x, -1)))


@pattern("Sigmoid Mul", nodes=3)
def sigmoid_gate(s: Sketch) -> Value:
    """x * sigmoid(alpha * x): Swish and QuickGelu, at times as the gate of another value."""
    x = s.data()
    scaled = call(s, "Mul", x, number(s, s.rng.choice((1.702, 1, -2)), x)) if s.rng.random() < 0.6 else x
    gate = call(s, one_of(s, ("Sigmoid", "Sigmoid", "Sigmoid", "HardSigmoid"), x.dtype), scaled)
    return maybe(s, 0.3, "Mul", call(s, "Mul", x, gate))


@pattern("Exp ReduceSum ReduceMax Sub Div", nodes=5, weight=1)
def softmax(s: Sketch) -> Value:
    x = s.data(1)
    axes = [axis_of(s, x)]
    if s.rng.random() < 0.7:
        x = call(s, "Sub", x, with_axes(s, "ReduceMax", x, axes))
    powers = call(s, "Exp", x)
    total = with_axes(s, "ReduceSum", powers, [axis_of(s, x)] if s.slips() else axes)
    return maybe(s, 0.2, "Log", call(s, "Div", powers, total))


@pattern("Softmax Add", nodes=3, weight=1)
def masked_softmax(s: Sketch) -> Value:
    y = drawn(s, "Softmax", drawn(s, "Add", s.data(1)))
    return maybe(s, 0.5, ("Dropout", "Log"), y)


@pattern("Softmax MatMul Transpose Div Add", nodes=6, weight=1)
def attention(s: Sketch) -> Value:
    query = s.data(2, 4)
    rank, steps = len(query.shape), s.size(8, 1)
    key, value = (s.operand((*query.shape[:-2], steps, query.shape[-1])) for _ in range(2))
    scores = call(s, "MatMul", query, call(s, "Transpose", key, perm=(*range(rank - 2), rank - 1, rank - 2)))
    scores = call(s, "Div", scores, number(s, sqrt(query.shape[-1] or 1), scores))
    if s.rng.random() < 0.5:
        scores = call(s, "Add", scores, s.partner(scores, widen=False))
    return call(s, "MatMul", call(s, "Softmax", scores, axis=axis_of(s, scores, -1)), value)


@pattern("LSTM Reshape Transpose", nodes=4, weight=1)
def recurrent_stack(s: Sketch) -> Value:
    """A layer on the outputs of another, with the directions side by side as exporters have them."""
    y = drawn(s, _RECURRENT, s.data(3, 3))
    if len(y.shape) == 4 and y.shape[1] == 1 and s.allows("Squeeze", y.dtype) and s.rng.random() < 0.7:
        y = with_axes(s, "Squeeze", y, [1])
    elif len(y.shape) == 4:
        y = call(s, "Transpose", y, perm=(0, 2, 1, 3))
        y = call(s, "Reshape", y, s.literal([0, 0, y.shape[2] * y.shape[3] or -1]))
    return drawn(s, _RECURRENT, y)


@pattern("LSTM", weight=1)
def recurrent_chain(s: Sketch) -> Value:
    """A layer that starts from the final state of another, with the same weights."""
    s.focus = s.data(3, 3)
    op = one_of(s, _RECURRENT, s.dtype)
    inputs, attrs, wanted = OPS[op].draw(s)
    _, *state = s.add(op, inputs, attrs, (True,) * len(wanted))
    x = s.operand(s.focus.shape)
    return s.add(op, [x, *inputs[1:5], *state, *inputs[7:]], attrs, wanted)[0]
