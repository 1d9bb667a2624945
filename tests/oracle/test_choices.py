"""Every reading is declared with its reason, is accepted, and hides no real error at the same place."""

import re
from pathlib import Path

import numpy as np
import pytest

import onnxfuzz
from onnxfuzz.case.containers import map_of
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.kernels.bounds import Bounds, Parts
from onnxfuzz.kernels.choices import CHOICES
from onnxfuzz.kernels.ml_features import cast_map
from onnxfuzz.kernels.readings import reading
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.outcomes import judge
from support.drawn_nodes import result
from support.examples import example, lstm, lstm_tensors
from support.paths import ROOT

f16, f32, i64, NAN, INF = np.float16, np.float32, np.int64, np.nan, np.inf
ROW, IMAGE = f32([[[1, 2, 3, 4, 5]]]), f32([[[[1, 2], [3, 5]]]])


def node(op, *operands, opset=21, **attrs):
    names = tuple("" if x is None else f"x{position}" for position, x in enumerate(operands))
    tensors = {name: x for name, x in zip(names, operands, strict=True) if name}
    return example([(op, names, ("y",), attrs)], tensors, opset=opset)


def two_products(x, a, b):
    return example([("Mul", ("x", "a"), ("t",)), ("Mul", ("t", "b"), ("y",))], {"x": x, "a": a, "b": b})


def recurrent(omit=(), replace=None, steps=1, **attrs):
    tensors = {name: x for name, x in lstm_tensors(steps=steps).items() if name not in omit}
    return lstm({**tensors, **(replace or {})}, **attrs)


def rnn(x, **attrs):
    one = f32([[[1]]])
    return node("RNN", f32([[[x]]]), one, one, hidden_size=1, **attrs)


def cells(value):
    return {"initial_c": np.full((1, 2, 4), value, f32)}


CASES = {
    "regrouped": two_products(f32([1e-30]), f32([1e30]), f32([1e30])),
    "mod-by-formula": node("Mod", f32([1]), f32([0.1]), fmod=1, opset=28),
    "softplus-overflows": node("Softplus", f32([100])),
    "log-of-softmax": node("LogSoftmax", f32([0, -200])),
    "softmax-subnormal": node("LogSoftmax", f32([0, -102])),
    "exponentials-unshifted": node("ReduceLogSumExp", f32([800, 1])),
    "deviation-without-epsilon": node("MeanVarianceNormalization", f32([-1e-9, 1e-9]), axes=(0,)),
    "zero-range-scale": example([("DynamicQuantizeLinear", ("x",), ("y", "s", "z"))], {"x": f32([0, 0])}),
    "same-pads-negative": node("MaxPool", ROW, kernel_shape=(1,), strides=(5,), auto_pad="SAME_UPPER"),
    "same-pads-floored": node("MaxPool", ROW, kernel_shape=(1,), strides=(3,), auto_pad="SAME_UPPER"),
    "valid-rounds-down": node("MaxPool", ROW, kernel_shape=(2,), strides=(2,), ceil_mode=1, auto_pad="VALID"),
    "corners-fractional": node(
        "Resize",
        f32([0, 10]),
        None,
        f32([1.75]),
        mode="linear",
        coordinate_transformation_mode="align_corners",
    ),
    "scale-of-lengths": node("Resize", f32([0, 10]), None, f32([1.25]), mode="linear"),
    "scales-of-crop": node(
        "Resize",
        f32([0, 10, 20, 40]),
        f32([0.25, 0.75]),
        f32([2]),
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
    ),
    "unpool-then-pad": node(
        "MaxUnpool", f32([[[[7]]]]), i64([[[[3]]]]), i64([1, 1, 3, 3]), kernel_shape=(2, 2), strides=(2, 2)
    ),
    "roi-max-interpolates": node(
        "RoiAlign", IMAGE, f32([[0, 0, 2, 2]]), i64([0]), mode="max", sampling_ratio=1
    ),
    "score-threshold-exclusive": node(
        "NonMaxSuppression",
        f32([[[0, 0, 1, 1], [2, 2, 3, 3]]]),
        f32([[[1, 0.5]]]),
        i64(2),
        f32(0.5),
        f32(0.5),
    ),
    "clip-cell": recurrent(replace=cells(3), clip=0.5),
    "coupled-from-forget": recurrent(input_forget=1),
    "parameter-slots": recurrent(activations=("Sigmoid", "LeakyRelu", "Tanh"), activation_alpha=(0.1, 0.9)),
    "unit-defaults": rnn(2, activations=("Affine",)),
    "threshold-inclusive": rnn(2, activations=("ThresholdedRelu",), clip=1.0),
    "absent-state-skipped": recurrent(omit=["initial_h"], replace={"R": np.full((1, 16, 4), NAN, f32)}),
    "absent-peepholes-zero": recurrent(omit=["P"], replace=cells(INF)),
    "empty-keeps-state": recurrent(replace={"sequence_lens": np.int32([0, 1])}),
}


def outputs_under(name, case):
    if name == "regrouped":
        return [f32([INF])]
    with reading(frozenset({name, "log-of-softmax"})):
        return [np.array(y.pick()) for y in evaluate(case).outputs]


def test_the_kernels_ask_for_the_declared_readings_and_no_others():
    sources = "".join(path.read_text() for path in Path(onnxfuzz.__file__).parent.rglob("*.py"))
    asked = set(re.findall(r'chosen\(\s*"([^"]+)"', sources))
    assert {name for name in asked if not name.startswith("lossy-")} == set(CHOICES)


def test_each_reading_is_documented_and_tested():
    documented = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs" / "readings.md").read_text(), re.MULTILINE)
    assert sorted(documented) == sorted(CHOICES) == sorted([*CASES, "map-as-vector"])


@pytest.mark.usefixtures("quiet_numpy")
@pytest.mark.parametrize("name", CASES)
def test_a_reading_is_accepted_and_an_error_in_its_place_is_reported(name):
    case, expected = CASES[name]
    outputs = outputs_under(name, case)
    verdict = judge(case, expected, Returned(outputs))
    assert not verdict.is_finding
    assert name in verdict.readings
    for index, (y, usual) in enumerate(zip(outputs, expected.outputs, strict=True)):
        explained = ~usual.contains(y) if y.shape == usual.shape else np.ones(y.shape, bool)
        for place in np.flatnonzero(explained):
            wrong, value = y.copy(), y.flat[place]
            wrong.flat[place] = value * 1.05 + np.copysign(0.01, value) if np.isfinite(value) else 1234
            wrong.flat[place] += y.dtype.kind == "i"
            spoilt = [*outputs[:index], wrong, *outputs[index + 1 :]]
            assert judge(case, expected, Returned(spoilt)).kind == "mismatch"


def test_a_map_as_a_vector_keeps_its_values_and_their_order():
    entries = [Bounds.exactly(i64([1, 2])), Bounds.exactly(f32([5, 6]))]
    with reading(frozenset({"map-as-vector"})):
        y = cast_map(Parts(map_of(np.dtype(i64), np.dtype(f32)), entries))
    assert y.shape == (2,)
    assert y.contains(f32([5, 6])).all()
    assert not y.contains(f32([6, 5])).any()


@pytest.mark.parametrize(
    ("case", "right", "wrong"),
    [
        (node("Clip", f32([NAN]), f32(0), f32(6)), f32([NAN]), f32([0])),
        (node("Clip", f32([NAN]), f32(0), f32(6)), f32([NAN]), f32([6])),
        (node("Relu", f32([NAN])), f32([NAN]), f32([0])),
        (node("Max", f32([NAN, 1, 3]), f32([2])), f32([NAN, 2, 3]), f32([2, 2, 3])),
        (node("ThresholdedRelu", f32([NAN])), f32([0]), f32([NAN])),
        (node("Shrink", f32([NAN])), f32([0]), f32([NAN])),
        (node("Gelu", f32([INF])), f32([INF]), f32([NAN])),
        *[(node("ReduceMax", np.roll(f32([NAN, 1, 2, 3]), k)), f32([NAN]), f32([3])) for k in range(4)],
    ],
)
def test_a_wrong_result_from_nan_or_infinity_is_a_finding(case, right, wrong):
    assert not judge(*case, Returned([right])).is_finding
    assert judge(*case, Returned([wrong])).kind == "mismatch"


@pytest.mark.parametrize(
    ("case", "right", "wrong"),
    [
        (node("Add", np.uint8([200]), np.uint8([100])), np.uint8([44]), np.uint8([255])),
        (node("Mod", f32([1e8]), f32([3]), fmod=1), f32([1]), f32([0])),
        (node("Mod", f32([1]), f32([0.1]), fmod=1, opset=28), f32([0]), f32([-1.4901161e-08])),
        (node("DequantizeLinear", np.int8([75]), f32(0.02), np.int8(75)), f32([0]), f32([-3.35276127e-08])),
        (node("DequantizeLinear", np.uint8([129]), f16(1), np.uint8(128)), f16([1]), f16([1.02])),
        (node("DequantizeLinear", np.uint16([40001]), f16(1), np.uint16(40000)), f16([1]), f16([0])),
        (node("Softplus", f32([100])), f32([100]), f32([105])),
        (rnn(2, clip=0.0), f32([[[[0]]]]), np.tanh(f32([[[[2]]]]))),
        (two_products(f16([0.001]), f16([500]), f16([500])), f16([250]), f16([INF])),
    ],
)
def test_what_the_specification_settles_has_no_other_reading(case, right, wrong):
    assert not judge(*case, Returned([right])).is_finding
    assert judge(*case, Returned([wrong])).kind == "mismatch"


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
def test_a_window_wider_than_its_input_leaves_no_window_unless_the_size_is_rounded_up(op):
    column, placement = f32([[[[2], [2]]]]), {"kernel_shape": (1, 2), "strides": (1, 2)}
    floored, ceiled = (node(op, column, ceil_mode=mode, **placement) for mode in (0, 1))
    empty = np.zeros((1, 1, 2, 0), f32)
    assert judge(*floored, Returned([empty])).kind == judge(*ceiled, Returned([column])).kind == "ok"
    assert judge(*floored, Returned([column])).symptom == "wrong shape"
    assert judge(*ceiled, Returned([empty])).symptom == "wrong shape"
    assert judge(*ceiled, Returned([column * f32(1.001)])).symptom == "wrong value"


def test_a_crop_with_scales_is_judged_by_value_and_has_one_of_two_lengths():
    case = CASES["scales-of-crop"]
    whole, region = (np.interp(np.linspace(0.75, 2.25, n), range(4), [0, 10, 20, 40]) for n in (8, 4))
    assert [judge(*case, Returned([f32(y)])).kind for y in (whole, region)] == ["ok", "ok"]
    assert all(judge(*case, Returned([f32(y)])).kind == "mismatch" for y in (whole * 1.001, whole[:6]))


def test_a_crop_that_starts_at_the_edge_does_not_extrapolate_there():
    operands = (f32([5, 7, 9]), f32([0, 0.5]), None, i64([2]))
    case = node("Resize", *operands, mode="linear", coordinate_transformation_mode="tf_crop_and_resize")
    assert [judge(*case, Returned([f32([first, 7])])).kind for first in (5, 0)] == ["ok", "mismatch"]


def test_cubic_grid_sample_repeats_the_border_for_each_pixel_that_it_reads():
    image, grid = f32([[[[0, 8, 0, 0]]]]), f32([[[[-1.125, 0]]]])
    case = node("GridSample", image, grid, mode="cubic", padding_mode="border")
    assert judge(*case, Returned([f32([[[[-0.28125]]]])])).kind == "ok"
    assert judge(*case, Returned([f32([[[[0]]]])])).kind == "mismatch"


@pytest.mark.parametrize(("direction", "first"), [("forward", 0), ("reverse", 1)])
def test_an_omitted_state_leaves_the_first_step_of_a_sequence_judged(direction, first):
    operands = (np.ones((3, 1, 1), f32), f32([[[1]]]), f32([[[NAN]]]), None, np.int32([2]))
    with reading(frozenset({"absent-state-skipped"})):
        y = result("RNN", *operands, hidden_size=1, direction=direction)[:2]
    assert y[first].contains(np.tanh(f32([[[1]]]))).all()
    assert not y[first].contains(np.tanh(f32([[[1.001]]]))).any()
    assert y[1 - first].contains(f32([[[NAN]]])).all()


def test_a_factor_may_be_folded_into_an_exact_sum_and_only_rounds():
    tensors = {"x": f32([[3, -1, -2]]), "w": f32([[1], [1], [1]]), "s": f32(0.001)}
    case = example([("MatMul", ("x", "w"), ("t",)), ("Mul", ("t", "s"), ("y",))], tensors)
    assert not judge(*case, Returned([f32([[2e-10]])])).is_finding
    assert judge(*case, Returned([f32([[1e-7]])])).kind == "mismatch"
