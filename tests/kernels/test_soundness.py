"""The float kernels against mpmath, and against the formulas that runtimes really use."""

import mpmath as mp
import numpy as np
import pytest

from onnxfuzz.kernels.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FORMATS
from support.drawn_nodes import result

DTYPES = pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64, FLOAT16, BFLOAT16], ids=str)
EPSILON = 2.0**-10
SHAPE = (2, 3, 4)
CHANNEL = (slice(None), None)


def each(function):
    return lambda *operands: np.frompyfunc(function, len(operands), 1)(*operands)


def standardised(x, axes):
    deviation = x - x.mean(axes, keepdims=True)
    return deviation / each(mp.sqrt)((deviation * deviation).mean(axes, keepdims=True) + EPSILON)


def softmax(x):
    return each(mp.exp)(x) / each(mp.exp)(x).sum(-1, keepdims=True)


def batch_normalised(x, scale, shift, mean, variance):
    return (x - mean[CHANNEL]) * (scale / each(mp.sqrt)(variance + EPSILON))[CHANNEL] + shift[CHANNEL]


def convolved(x, w, b):
    return np.stack([(x[:, None, :, at : at + 2] * w).sum((2, 3)) + b for at in range(3)], -1)


def spread(x, w):
    """ConvTranspose with a stride of 2."""
    y = np.zeros((2, 2, 9), object)
    for at, tap in np.ndindex(4, 3):
        y[..., 2 * at + tap] += x[..., at] @ w[..., tap]
    return y


def fourier(x):
    turns = each(mp.expjpi)(-mp.mpf(2) / 5 * np.outer(range(5), range(5)).astype(object))
    y = (x[..., 0] + x[..., 1] * mp.j) @ turns
    return np.stack([each(mp.re)(y), each(mp.im)(y)], -1)


def determinants(x):
    return sum(
        x[:, 0, k] * (x[:, 1, k - 2] * x[:, 2, k - 1] - x[:, 1, k - 1] * x[:, 2, k - 2]) for k in range(3)
    )


def gelu(x):
    return x / 2 * (1 + each(mp.erf)(x / mp.sqrt(2)))


def rows(x):
    return x.sum(keepdims=True)


# Operator: its definition, the shapes of its operands, the positions of the positive ones, its attributes.
DEFINITIONS = {
    "Add": (np.add, [SHAPE, (4,)], (), {}),
    "Sub": (np.subtract, [SHAPE, (4,)], (), {}),
    "Mul": (np.multiply, [SHAPE, (4,)], (), {}),
    "Reciprocal": (lambda x: 1 / x, [SHAPE], (), {}),
    "Sqrt": (each(mp.sqrt), [SHAPE], (0,), {}),
    "Exp": (each(mp.exp), [SHAPE], (), {}),
    "Log": (each(mp.log), [SHAPE], (0,), {}),
    "Erf": (each(mp.erf), [SHAPE], (), {}),
    "Tanh": (each(mp.tanh), [SHAPE], (), {}),
    "Sigmoid": (each(mp.sigmoid), [SHAPE], (), {}),
    **{
        name: (each(getattr(mp, name.lower())), [SHAPE], (), {})
        for name in ("Sin", "Cos", "Tan", "Atan", "Sinh", "Cosh", "Asinh")
    },
    "Expm1": (each(mp.expm1), [SHAPE], (), {"opset": 29}),
    "Log1p": (each(mp.log1p), [SHAPE], (0,), {"opset": 29}),
    "Celu": (
        each(lambda x: max(x, 0) + min(2 * mp.expm1(x / 2), 0)),
        [SHAPE],
        (),
        {"alpha": 2.0, "opset": 28},
    ),
    "Mish": (each(lambda x: x * mp.tanh(mp.log1p(mp.exp(x)))), [SHAPE], (), {}),
    "Swish": (each(lambda x: x * mp.sigmoid(2 * x)), [SHAPE], (), {"alpha": 2.0, "opset": 24}),
    "SwiGLU": (lambda a, b: a * each(mp.sigmoid)(a) * b, [SHAPE, SHAPE], (), {"opset": 28}),
    "GeGLU": (lambda a, b: gelu(a) * b, [SHAPE, SHAPE], (), {"opset": 29}),
    "ReduceL1": (lambda x: rows(abs(x)), [(2, 3)], (), {}),
    "ReduceL2": (lambda x: each(mp.sqrt)(rows(x * x)), [(2, 3)], (), {}),
    "ReduceSumSquare": (lambda x: rows(x * x), [(2, 3)], (), {}),
    "ReduceLogSum": (lambda x: each(mp.log)(rows(x)), [(2, 3)], (0,), {}),
    "ReduceLogSumExp": (lambda x: each(mp.log)(rows(each(mp.exp)(x))), [(2, 3)], (), {}),
    "ReduceProd": (lambda x: x.prod(keepdims=True), [(2, 3)], (), {}),
    "LogCumSumExp": (
        lambda x: each(mp.log)(each(mp.exp)(x).cumsum(1)),
        [SHAPE],
        (),
        {"axis": 1, "opset": 29},
    ),
    "GlobalLpPool": (lambda x: each(mp.cbrt)((abs(x) ** 3).sum(2, keepdims=True)), [SHAPE], (), {"p": 3}),
    "LpPool": (lambda x: each(mp.hypot)(x[..., 1:], x[..., :-1]), [SHAPE], (), {"kernel_shape": (2,)}),
    "ConvTranspose": (spread, [SHAPE, (3, 2, 3)], (), {"strides": (2,)}),
    "Einsum": (
        lambda a, b, c: a @ b * c,
        [(2, 3), (3, 4), (4,)],
        (),
        {"equation": "ij,jk,k->ik", "opset": 28},
    ),
    "DFT": (fourier, [(2, 5, 2)], (), {}),
    "Det": (determinants, [(4, 3, 3)], (), {}),
    "Pow": (each(mp.power), [SHAPE, (4,)], (0,), {}),
    "Mod": (lambda a, b: a - each(mp.floor)(a / b) * b, [SHAPE, (4,)], (), {"opset": 28}),
    "Mean": (lambda a, b, c: (a + b + c) / 3, [SHAPE, (4,), ()], (), {}),
    "ReduceSum": (lambda x: x.sum(keepdims=True), [(2, 3)], (), {}),
    "ReduceMean": (lambda x: x.mean(1, keepdims=True), [SHAPE], (), {"axes": (1,), "opset": 13}),
    "GlobalAveragePool": (lambda x: x.mean(2, keepdims=True), [SHAPE], (), {}),
    "AveragePool": (lambda x: (x[..., 1:] + x[..., :-1]) / 2, [SHAPE], (), {"kernel_shape": (2,)}),
    "MatMul": (np.matmul, [SHAPE, (4, 2)], (), {}),
    "Gemm": (lambda a, b, c: -3 * a @ b + c / 4, [(2, 4), (4, 3), (3,)], (), {"alpha": -3.0, "beta": 0.25}),
    "Conv": (convolved, [SHAPE, (2, 3, 2), (2,)], (), {}),
    "Softmax": (softmax, [SHAPE], (), {}),
    "LogSoftmax": (lambda x: each(mp.log)(softmax(x)), [SHAPE], (), {}),
    "LayerNormalization": (
        lambda x, scale, shift: standardised(x, -1) * scale + shift,
        [SHAPE, (4,), (4,)],
        (),
        {"epsilon": EPSILON},
    ),
    "InstanceNormalization": (
        lambda x, scale, shift: standardised(x, -1) * scale[CHANNEL] + shift[CHANNEL],
        [SHAPE, (3,), (3,)],
        (),
        {"epsilon": EPSILON},
    ),
    "BatchNormalization": (batch_normalised, [SHAPE, *[(3,)] * 4], (4,), {"epsilon": EPSILON}),
}


def precise(values):
    """Through a ratio, since `float` would drop the last bits of a long double."""
    return each(lambda v: mp.fdiv(*v.as_integer_ratio()) if np.isfinite(v) else mp.mpf(float(v)))(values)


@DTYPES
@pytest.mark.parametrize("op", DEFINITIONS)
def test_bounds_hold_the_real_result_and_are_tight(op, dtype):
    definition, shapes, positive, attrs = DEFINITIONS[op]
    rng, widths = np.random.default_rng(0), []
    for scale in (1, 1, 1, 1e-3, 30):
        drawn = [np.asarray(rng.normal(0, scale, shape)) for shape in shapes]
        operands = [np.asarray(abs(x) if at in positive else x).astype(dtype) for at, x in enumerate(drawn)]
        bounds = result(op, *operands, **{"opset": 22, **attrs})
        with mp.workprec(300):
            real = definition(*(precise(x.astype(FLOAT64)) for x in operands))
            # Beyond the range of the bounds' own type, only the rounded result is held.
            comparable = (abs(real) < mp.mpf("1e300")).astype(bool)
            assert ((precise(bounds.lo) <= real) & (real <= precise(bounds.hi)))[comparable].all()
        with np.errstate(over="ignore"):
            assert bounds.contains(real.astype(FLOAT64).astype(dtype)).all()
        if scale == 1:
            widths.append((bounds.hi - bounds.lo) / np.maximum(abs(real.astype(FLOAT64)), 1))
    # In any type, LayerNormalization standardises in float32, and Gelu has its constants so.
    unit = max(FORMATS[dtype].unit, FORMATS[FLOAT32].unit * (op in ("LayerNormalization", "GeGLU")))
    assert np.median(widths) < (700 if op in ("DFT", "Det") else 150) * unit


@DTYPES
@pytest.mark.parametrize(
    ("op", "low", "high"), [("Asin", -1, 1), ("Acos", -1, 1), ("Atanh", -0.99, 0.99), ("Acosh", 1, 5)]
)
def test_a_function_of_a_limited_domain(op, low, high, dtype):
    x = np.linspace(low, high, 21).astype(dtype)
    bounds = result(op, x, opset=22)
    with mp.workprec(300):
        real = each(getattr(mp, op.lower()))(precise(x.astype(FLOAT64)))
        assert ((precise(bounds.lo) <= real) & (real <= precise(bounds.hi))).all()
    assert (bounds.hi - bounds.lo).max() < 150 * FORMATS[dtype].unit
    assert np.isnan(result(op, np.array(low - 1, dtype), opset=22).lo)


def running_sum(x):
    return np.add.accumulate(x, -1)[..., -1:]


@pytest.mark.parametrize("offset", [0, 3, 50])
def test_variance_may_be_the_difference_of_two_means(offset):
    x = np.random.default_rng(1).normal(offset, 1, (200, 16)).astype(FLOAT32)
    mean = running_sum(x) / 16
    y = (x - mean) / np.sqrt(running_sum(x * x) / 16 - mean * mean + np.float32(1e-5))
    bounds = result("LayerNormalization", x, np.ones(16, FLOAT32))
    assert bounds.contains(y).all()
    unbiased = y * np.float32(15 / 16) ** 0.5
    assert not bounds.contains(unbiased).all()


@DTYPES
def test_batch_normalization_may_be_folded(dtype):
    rng = np.random.default_rng(2)
    x = rng.normal(20, 1, (50, 8)).astype(dtype)
    scale, shift, mean, variance = (
        rng.uniform(*ends, 8).astype(dtype) for ends in [(1, 2), (0, 1), (19, 21), (1, 2)]
    )
    factor = scale / np.sqrt(variance + dtype.type(1e-5))
    assert (
        result("BatchNormalization", x, scale, shift, mean, variance)
        .contains(x * factor + (shift - mean * factor))
        .all()
    )


def test_softmax_may_use_powers_of_two_and_a_reciprocal():
    x = np.random.default_rng(3).normal(100, 10, (200, 9)).astype(FLOAT32)
    log2e = np.float32(np.log2(np.e))
    powers = np.exp2(x * log2e - x.max(-1, keepdims=True) * log2e)
    assert result("Softmax", x).contains(powers * (1 / running_sum(powers))).all()


def test_pow_may_go_through_a_logarithm():
    rng = np.random.default_rng(4)
    x, y = rng.uniform(0.01, 100, 2000).astype(FLOAT32), rng.uniform(-15, 15, 2000).astype(FLOAT32)
    assert result("Pow", x, y).contains(np.exp(y * np.log(x))).all()
