"""The kernel against a scalar LSTM in mpmath, written apart from it."""

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mpmath import mpf

from onnxfuzz.kernels import Bounds, InvalidOperands, lstm, lstm_bounds, recurrent
from support.examples import lstm_tensors

FUNCTIONS = {
    "Relu": (0, lambda x: max(x, 0)),
    "Tanh": (0, mpmath.tanh),
    "Sigmoid": (0, mpmath.sigmoid),
    "Softsign": (0, lambda x: x / (1 + abs(x))),
    "Softplus": (0, lambda x: x + mpmath.log1p(mpmath.exp(-x)) if x > 0 else mpmath.log1p(mpmath.exp(x))),
    "LeakyRelu": (1, lambda x, a: x if x >= 0 else a * x),
    "ThresholdedRelu": (1, lambda x, a: x if x > a else 0),
    "Elu": (1, lambda x, a: x if x >= 0 else a * mpmath.expm1(x)),
    "Affine": (2, lambda x, a, b: a * x + b),
    "ScaledTanh": (2, lambda x, a, b: a * mpmath.tanh(b * x)),
    "HardSigmoid": (2, lambda x, a, b: min(max(a * x + b, 0), 1)),
}


def real_lstm(tensors, lengths, direction, activations, alphas, betas, clip, input_forget, rounded=mpf):
    """`rounded` is applied after every operation."""
    t = {name: np.vectorize(lambda v: mpf(float(v)), otypes=[object])(x) for name, x in tensors.items()}
    steps, batch, _ = t["X"].shape
    count, _, hidden = t["R"].shape
    alphas, betas, functions = list(alphas), list(betas), []
    for name in activations:
        arity, function = FUNCTIONS[name]
        parameters = [queue.pop(0) for queue in (alphas, betas)[:arity]]
        functions.append(
            lambda x, function=function, parameters=parameters: rounded(function(x, *parameters))
        )
    Y, final = np.zeros((steps, count, batch, hidden), object), np.zeros((2, count, batch, hidden), object)

    def gate(d, x, H, index, peephole):
        products = [*(x * t["W"][d, index]), *(H * t["R"][d, index]), peephole]
        total = mpf(0)
        for term in [*t["B"][d, index :: 4 * hidden], *products] if "B" in t else products:
            total = rounded(total + rounded(term))
        return total if clip is None else max(-clip, min(clip, total))

    for d, row in np.ndindex(count, batch):
        f, g, h = functions[3 * d : 3 * d + 3]
        H, C = (
            t[k][d, row].copy() if k in t else np.zeros(hidden, object) for k in ("initial_h", "initial_c")
        )
        P = t["P"][d] if "P" in t else np.zeros(3 * hidden, object)
        for step in range(lengths[row])[:: -1 if direction == "reverse" or d else 1]:
            x, before = t["X"][step, row], H.copy()
            for n in range(hidden):
                i = f(gate(d, x, before, n, P[n] * C[n]))
                forget = f(gate(d, x, before, 2 * hidden + n, P[2 * hidden + n] * C[n]))
                forget = rounded(1 - i) if input_forget else forget
                C[n] = rounded(rounded(forget * C[n]) + rounded(i * g(gate(d, x, before, 3 * hidden + n, 0))))
                H[n] = rounded(f(gate(d, x, before, hidden + n, P[hidden + n] * C[n])) * h(C[n]))
            Y[step, d, row], final[0, d, row], final[1, d, row] = H, H, C
    return Y, final[0], final[1]


@settings(max_examples=120)
@given(st.data())
def test_bounds_hold_the_real_result_and_one_rounded_at_every_step(data):
    def draw(*choices):
        return data.draw(st.sampled_from(choices))

    dtype, direction = draw(np.float16, np.float32, np.float64), draw("forward", "reverse", "bidirectional")
    count = 1 + (direction == "bidirectional")
    steps, batch = draw(3, 2, 1, 0), draw(2, 1, 0)
    tensors = lstm_tensors(draw(*range(99)), steps, batch, draw(2, 1, 0), draw(2, 1), count, dtype)
    tensors["X"] *= draw(1, 0.01, 30)
    tensors = {name: x for name, x in tensors.items() if name in "XWR" or draw(True, False)}
    lengths = [draw(*range(steps, -1, -1)) for _ in range(batch)]
    names = [draw(usual, usual, *FUNCTIONS) for usual in ("Sigmoid", "Tanh", "Tanh") * count]
    alphas, betas = ([draw(0.5, -0.25, 1.5) for _ in names] for _ in range(2))
    clip, coupled, layout = draw(None, 0.75), draw(0, 1), draw(0, 1)

    laid = {k: x.swapaxes(0, 1) if layout and k[0] in "Xi" else x for k, x in tensors.items()}
    attrs = {"direction": direction, "activations": names, "clip": clip, "input_forget": coupled}
    attrs |= {"activation_alpha": alphas, "activation_beta": betas, "layout": layout}
    bounds = lstm_bounds(**laid, sequence_lens=lengths, **attrs)
    values = lstm(**laid, sequence_lens=lengths, **attrs)
    assert all(y.dtype == dtype and x.contains(y).all() for x, y in zip(bounds, values, strict=True))

    def to_dtype(x):
        with mpmath.workprec(np.finfo(dtype).nmant + 1):
            return +mpf(x)

    with mpmath.workprec(160):
        for rounded in (mpf, to_dtype):
            real = real_lstm(tensors, lengths, direction, names, alphas, betas, clip, coupled, rounded)
            if layout:
                real = (real[0].transpose(2, 0, 1, 3), real[1].swapaxes(0, 1), real[2].swapaxes(0, 1))
            for x, y in zip(bounds, real, strict=True):
                assert x.shape == y.shape
                for lo, value, hi in zip(x.lo.flat, y.flat, x.hi.flat, strict=True):
                    assert _exactly(lo) <= value <= _exactly(hi)


def _exactly(end):
    return mpf(np.format_float_scientific(end, 45, unique=False))


def test_float32_bounds_are_tight():
    for bounds in lstm_bounds(**lstm_tensors()):
        assert (bounds.hi - bounds.lo).max() < 3e-5


def test_parameters_default_to_those_of_the_standalone_operators():
    tensors = lstm_tensors()
    names = ["HardSigmoid", "LeakyRelu", "ThresholdedRelu"]
    spelled = lstm(**tensors, activations=names, activation_alpha=[0.2, 0.01, 1], activation_beta=[0.5])
    np.testing.assert_allclose(lstm(**tensors, activations=names)[2], spelled[2], rtol=1e-6)


def test_an_uncertain_bias_widens_its_own_gates_at_every_step():
    operands = {name: Bounds.exactly(x) for name, x in lstm_tensors().items() if name in "XWRB"}
    exact = recurrent.lstm(**operands)[0]
    operands["B"] = Bounds(operands["B"].lo - 1e-3, operands["B"].hi + 1e-3, exact.dtype)
    loose = recurrent.lstm(**operands)[0]
    assert (loose.hi - loose.lo > 20 * (exact.hi - exact.lo)).all()


def test_no_hidden_units():
    assert lstm(**lstm_tensors(hidden=0))[0].shape == (3, 1, 2, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hidden_size": 5}, "W must have shape"),
        ({"direction": "sideways"}, "direction"),
        ({"sequence_lens": [1, 4]}, "between 0 and 3"),
        ({"activations": ["Tanh"]}, "3 activations"),
        ({"activations": ["Tanh", "Tanh", "Swish"]}, "Swish"),
        ({"P": np.ones((1, 3), np.float32)}, "P must have shape"),
        ({"B": np.ones((1, 32))}, "one float dtype"),
    ],
)
def test_illegal_operands_are_named(change, message):
    with pytest.raises(InvalidOperands, match=message):
        lstm(**{**lstm_tensors(), **change})
