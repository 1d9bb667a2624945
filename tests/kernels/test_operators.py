"""Edges of the operators that ONNX's node cases leave out."""

import operator

import numpy as np
import pytest

from onnxfuzz.kernels.casting import CODES
from onnxfuzz.kernels.dtypes import FLOAT16, FLOAT32, INT8, INT32, INT64, INTEGERS, LIMITS, UINT8
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands
from onnxfuzz.kernels.readings import reading
from support.drawn_nodes import applied, result

MIN, MAX = LIMITS[INT64]
f32, i64 = np.float32, np.int64
IMAGE = np.ones((1, 2, 4), f32)


def ends(bounds):
    return bounds.lo.tolist(), bounds.hi.tolist()


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("op", ["Add", "Sub", "Mul"])
def test_integer_arithmetic_is_pythons(op, dtype):
    least, most = LIMITS[dtype]
    root = int(most**0.5)
    values = [
        v for v in (least, least + 1, -2, -1, 0, 1, 2, root, root + 1, most // 2 + 1, most) if v >= least
    ]
    expected = applied(op, np.array(values, dtype)[:, None], np.array(values, dtype))
    lo, hi = ends(expected.values["y0"])
    for i, j in np.ndindex(len(values), len(values)):
        real = getattr(operator, op.lower())(values[i], values[j])
        real = real if least else real % (most + 1)
        assert (lo[i][j], hi[i][j]) == ((real, real) if least <= real <= most else (least, most))
    assert expected.undefined == bool(least)


@pytest.mark.parametrize(
    ("op", "operands", "attrs", "value"),
    [
        ("Pow", (i64(3), i64(39)), {}, 3**39),
        ("Pow", (i64(-1), i64(MAX)), {}, -1),
        ("Mod", (i64(MAX), i64(-10)), {}, -3),
        ("Mod", (i64(MIN + 1), i64(10)), {"fmod": 1}, -7),
        ("ReduceSum", (i64([2**62, 2**62 - 1]),), {"keepdims": 0}, MAX),
        ("MatMul", (i64([2**31 + 1, 1]), i64([2**31 + 1, -1])), {}, (2**31 + 1) ** 2 - 1),
        ("MatMul", (np.ones((1, 0), i64), np.ones(0, i64)), {}, [0]),
        ("Cast", (i64(200),), {"to": CODES[INT8]}, -56),
        ("Cast", (f32([-128.9, 127.9]),), {"to": CODES[INT8]}, [-128, 127]),
        ("Range", (i64(MIN), i64(MAX), i64(MAX)), {}, [MIN, -1, MAX - 1]),
        ("Slice", (i64([1, 2]), [MAX], [MIN], [0], [-1]), {}, [2, 1]),
        ("Slice", (i64([1, 2]), [MIN], [MIN], [0], [MIN]), {}, [1]),
        ("Slice", (i64([1, 2]), [1], [MAX], [0], [-1]), {}, []),
        ("QuantizeLinear", (f32([0.5, 1.5, 2.5, np.inf]), f32(1), np.int8(1)), {}, [1, 3, 3, 127]),
        ("MaxPool", (np.int8([[[-5, -7]]]),), {"kernel_shape": (2,), "pads": (1, 1)}, [[[-5, -5, -7]]]),
    ],
)
def test_exact_results(op, operands, attrs, value):
    expected = applied(op, *operands, **attrs)
    assert ends(expected.values["y0"]) == (value, value)
    assert not expected.hazards


@pytest.mark.parametrize(
    ("op", "operands", "attrs", "hazard"),
    [
        ("Neg", (i64(MIN),), {}, "integer overflow"),
        ("Abs", (np.int8(-128),), {}, "integer overflow"),
        ("ReduceSum", (i64([MAX, 1, -1]),), {}, "integer overflow"),
        ("MatMul", (i64([2**32]), i64([2**31])), {}, "integer overflow"),
        ("Pow", (i64(2), i64(63)), {}, "power that is no integer of the type"),
        ("Pow", (i64(2), i64(-1)), {}, "power that is no integer of the type"),
        ("Mod", (i64(1), i64(0)), {}, "zero divisor"),
        ("Mod", (i64(MIN), i64(-1)), {}, "MIN / -1"),
        ("Cast", (f32([np.nan, 2**31, -np.inf]),), {"to": CODES[INT32]}, "cast out of range"),
        ("ReduceMean", (f32([]),), {}, "mean of no elements"),
    ],
)
def test_undefined_results_name_their_hazard(op, operands, attrs, hazard):
    expected = applied(op, *operands, **attrs)
    assert expected.values["y0"].undefined.all()
    assert [name for _, name in expected.hazards] == [hazard]


@pytest.mark.parametrize(
    ("op", "operands", "attrs"),
    [
        ("Conv", (IMAGE, IMAGE), {"strides": (0,)}),
        ("Conv", (IMAGE, IMAGE), {"group": 2}),
        ("AveragePool", (IMAGE,), {"kernel_shape": (0,)}),
        ("MaxPool", (IMAGE,), {"kernel_shape": (9,)}),
        ("Slice", (IMAGE, [0], [1], [0], [0]), {}),
        ("Range", (i64(0), i64(1), i64(0)), {}),
        ("Gather", (IMAGE, [1]), {}),
        ("Reshape", (IMAGE, [3, -1]), {}),
        ("Reshape", (IMAGE[:0], [0, -1]), {}),
        ("Softmax", (IMAGE,), {"axis": 3}),
        ("ReverseSequence", (IMAGE, [1, 2]), {}),
        ("Pad", (f32([1]), [-1, -1]), {}),
        ("Mod", (IMAGE, IMAGE), {}),
        ("DequantizeLinear", (np.int8([[1, 2]]), f32([1, 1, 1])), {}),
    ],
)
def test_illegal_calls_are_refused(op, operands, attrs):
    with pytest.raises(InvalidOperands):
        applied(op, *operands, **attrs)


def test_huge_results_are_not_built():
    for op, operands in [("Expand", (f32(1), [2**20, 2**20])), ("Range", (i64(0), i64(MAX), i64(1)))]:
        with pytest.raises(CannotJudge):
            applied(op, *operands)


def test_a_rounded_value_on_a_step_may_fall_either_way():
    three = result("Mul", f32(10), f32(0.3))
    assert ends(result("Floor", three)) == (2, 3)
    assert ends(result("Cast", three, to=CODES[INT32])) == (2, 3)
    assert ends(result("QuantizeLinear", three, f32(2))) == (1, 2)
    assert ends(result("Where", result("Less", three, f32(3)), i64(5), i64(7))) == (5, 7)
    assert ends(result("Equal", three, f32(3))) == (False, True)
    assert ends(result("Floor", result("Mul", f32(10), f32(0.35)))) == (3, 3)


def test_a_cast_down_and_up_may_be_dropped():
    x = f32([1.0001, 1e5, 1e-9, 0.5])
    back = result("Cast", result("Cast", x, to=CODES[FLOAT16]), to=CODES[FLOAT32])
    assert back.contains(x).all()
    assert back.contains(f32([1, np.inf, 0, 0.5])).all()
    assert not back.contains(f32([1.01, 6e4, 1e-6, 0.50001])).any()


def test_undefined_elements_flow_on():
    unknown = result("Div", np.int32([1, 4]), np.int32([0, 2]))
    for op in ("Abs", "Relu"):
        assert result(op, unknown).undefined.tolist() == [True, False]
    as_float = result("Cast", unknown, to=CODES[FLOAT32])
    for op in ("Abs", "Relu", "Sigmoid", "Erf", "Floor"):
        assert result(op, as_float).undefined.tolist() == [True, False]


def test_the_zero_point_is_an_exact_zero_but_a_computed_zero_has_either_sign():
    zero = result("DequantizeLinear", np.uint8(7), f32(0.1), np.uint8(7))
    infinite = result("Div", f32(1), zero)
    assert ends(result("QuantizeLinear", infinite, f32(0.1))) == (LIMITS[UINT8][1],) * 2
    assert result("Reciprocal", result("Neg", f32(0))).undefined


def test_what_the_specification_leaves_open_is_accepted():
    assert ends(result("ReduceMean", i64([-1, -2]), keepdims=0)) == (-2, -1)
    indices = applied("MaxPool", f32([[[1, 3, 3, 0]]]), kernel_shape=(4,), outputs=2).values["y1"]
    assert ends(indices) == ([[[1]]], [[[2]]])
    assert result("Clip", f32([np.inf] * 2)).contains(f32([np.inf, np.finfo(f32).max])).all()


@pytest.mark.parametrize(
    ("alternative", "op", "operands", "attrs", "value"),
    [
        (
            "same-pads-negative",
            "MaxPool",
            (f32([[[1, 2, 3]]]),),
            {"kernel_shape": (1,), "strides": (3,), "auto_pad": "SAME_UPPER"},
            f32(2),
        ),
    ],
)
def test_another_reading_holds_only_when_chosen(alternative, op, operands, attrs, value):
    assert not result(op, *operands, **attrs).contains(value).all()
    with reading(frozenset({alternative})):
        assert result(op, *operands, **attrs).contains(value).all()
