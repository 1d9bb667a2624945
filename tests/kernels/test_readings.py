"""A reading accepts the values that it names, and no others."""

from itertools import chain, combinations

import numpy as np
import pytest

from onnxfuzz.kernels.readings import reading
from support.drawn_nodes import result

f32, u8, NAN, INF = np.float32, np.uint8, np.nan, np.inf
ROW = f32([[[1, 2, 3, 4, 5]]])
OVERHANG = {"kernel_shape": (2,), "strides": (2,), "ceil_mode": 1}


def accepted(op, operands, attrs, values):
    """Which of the values some combination of readings accepts as the last element."""
    forks, seen = set(), None
    while forks != seen:
        seen, bounds = set(forks), []
        for chosen in chain.from_iterable(combinations(seen, count) for count in range(len(seen) + 1)):
            with reading(frozenset(chosen)) as met:
                bounds.append(result(op, *operands, **attrs).moved(np.ravel)[-1:])
            forks |= met
    return [any(y.contains(np.array([value], y.dtype)).all() for y in bounds) for value in values]


@pytest.mark.parametrize(
    ("op", "operands", "attrs", "right", "wrong"),
    [
        ("Max", (f32(NAN), f32([2])), {}, [NAN], [2, 1000]),
        ("Min", (f32(2), f32(NAN)), {}, [NAN], [2, -1000]),
        ("Relu", (f32(NAN),), {}, [NAN], [0, 1, -1, INF]),
        ("Clip", (f32(NAN), f32(-1), f32(6)), {}, [NAN], [-1, 6, 0, 3, 7]),
        ("Clip", (f32(3), f32(NAN), f32(6)), {}, [NAN], [3, 6, 0, 4]),
        ("HardSigmoid", (f32(NAN),), {}, [NAN], [0, 1, 0.5, 2]),
        ("LeakyRelu", (f32(NAN),), {}, [NAN], [0, 1, -1]),
        ("ThresholdedRelu", (f32(NAN),), {}, [0], [NAN, 1, -1]),
        ("Sign", (f32(NAN),), {}, [NAN], [-1, 0, 1, 2, INF]),
        ("Softsign", (f32(-INF),), {}, [NAN], [-1, 0, 1]),
        ("ReduceMax", (f32([1, NAN, 3]),), {}, [NAN], [1, 3, -INF, 4, 0, INF]),
        ("ReduceMin", (f32([1, NAN, 3]),), {}, [NAN], [1, 3, INF, 4, 0, -INF]),
        ("MaxPool", (f32([[[2, NAN]]]),), {"kernel_shape": (3,), "pads": (0, 1)}, [NAN], [2, 0, 3]),
        ("Sub", (u8(1), u8(2)), {}, [255], [0, 1, 100]),
        ("Mul", (u8(20), u8(20)), {}, [144], [255, 0, 200]),
        ("ReduceSum", (np.uint64([2**63, 2**63, 5]),), {}, [5], [2**64 - 1, 0, 2**63]),
        ("Mod", (f32(1), f32(0.1)), {"fmod": 1}, [0.09999999], [0, -1.4901161e-08, 0.05, 0.01]),
        ("Mod", (f32(1e8), f32(3)), {"fmod": 1}, [1], [0, -2, 2, 10, -20]),
        ("LogSoftmax", (f32([0, -200]),), {}, [-200, -INF], [-90, -150, -1000]),
        ("LogSoftmax", (f32([0, -102]),), {}, [-102, -INF, np.log(np.exp(f32(-102)))], [-90, -110, -1000]),
        ("AveragePool", (ROW,), {**OVERHANG, "count_include_pad": 1}, [5], [2.5]),
        ("Resize", (f32([0, 10]), None, f32([1.25])), {"mode": "linear"}, [7, 10], [5, 8.5]),
        ("MaxPool", (ROW,), {**OVERHANG, "auto_pad": "VALID"}, [5, 4], [3, 0]),
    ],
)
def test_readings_accept_named_values_alone(op, operands, attrs, right, wrong):
    assert accepted(op, operands, attrs, right + wrong) == [True] * len(right) + [False] * len(wrong)


def test_erf_refuses_an_error_of_twenty_roundings():
    y = result("Erf", f32(0.01))
    assert y.contains(y.pick() + f32(4e-7))
    assert not y.contains(y.pick() + f32(1.2e-6))


@pytest.mark.parametrize("opset", [10, 17, 22])
def test_no_window_starts_in_the_padding_at_the_end(opset):
    assert result("MaxPool", ROW, **OVERHANG, pads=(1, 1), opset=opset).hi.tolist() == [[[1, 3, 5]]]
