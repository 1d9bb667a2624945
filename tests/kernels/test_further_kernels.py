"""Bounds of the ranking, resizing and scattering kernels where the node tests do not reach."""

import ml_dtypes
import numpy as np
import pytest

from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.errors import InvalidOperands
from onnxfuzz.kernels.readings import reading
from support.drawn_nodes import applied, result

FLOAT32 = np.dtype(np.float32)


def floats(*values):
    return np.array(values, FLOAT32)


def between(lo, hi):
    return Bounds(np.array(lo, np.float64), np.array(hi, np.float64), FLOAT32)


def ends(bounds):
    return bounds.lo.tolist(), bounds.hi.tolist()


def test_arg_max_is_exact_for_a_tie_and_open_where_rounding_decides():
    assert ends(result("ArgMax", floats(1, 5, 5, 0))) == ([1], [1])
    assert ends(result("ArgMax", floats(1, 5, 5, 0), select_last_index=1)) == ([2], [2])
    assert ends(result("ArgMax", between([0, 4, 5, 1], [1, 6, 7, 2]))) == ([1], [2])
    assert ends(result("ArgMax", between([0, 4, 7, 1], [1, 6, 8, 2]))) == ([2], [2])


def test_ranking_is_exact_at_the_ends_of_an_integer_type():
    x = np.array([0, -(2**63), 2**63 - 1, -(2**63)])
    assert ends(result("ArgMin", x)) == ([1], [1])
    assert ends(result("ReduceMin", x)) == ([-(2**63)], [-(2**63)])
    values = applied("TopK", x, [3], outputs=2).values
    assert ends(values["y0"])[0] == [2**63 - 1, 0, -(2**63)]
    assert ends(values["y1"]) == ([2, 0, 1], [2, 0, 1])


def test_a_running_sum_is_undefined_from_where_it_overflows():
    sums = result("CumSum", np.array([2**30, 2**30 - 2, 5], np.int32), 0)
    assert sums.undefined.tolist() == [False, False, True]


def test_nearest_takes_both_neighbours_only_where_rounding_decides():
    halved = result("Resize", floats(1, 2, 3, 4), None, floats(0.5))
    assert ends(halved) == ([1, 3], [1, 3])
    # The middle element lies at 1.5 / 1.5 - 0.5, a tie that the mode decides.
    assert ends(result("Resize", floats(1, 2), None, None, [3])) == ([1, 1, 2], [1, 1, 2])
    ceiled = result("Resize", np.arange(20, dtype=FLOAT32), None, None, [6], nearest_mode="round_prefer_ceil")
    assert ends(ceiled) == ([1, 5, 8, 11, 15, 18],) * 2
    # The third element lies at 2 / (2 / 3), which may round to just below 3.
    floored = {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
    thinned = result("Resize", np.arange(6, dtype=FLOAT32), None, None, [4], **floored)
    assert ends(thinned) == ([0, 1, 2, 4], [0, 1, 3, 4])


def test_a_blend_is_tight():
    y = result("Resize", floats(0, 4), None, floats(2), mode="linear")
    assert y.contains(floats(0, 1, 3, 4)).all()
    assert not y.contains(floats(0, 1, 3, 4) + 1e-4).any()


def test_a_crop_applies_to_an_axis_that_keeps_its_length():
    crop = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
    y = result("Resize", floats(0, 2, 4), floats(0.25, 1.25), None, [3], extrapolation_value=-1.0, **crop)
    assert y.contains(floats(1, 3, -1)).all()
    assert not y.contains(floats(0, 2, 4)).any()


def test_scales_cannot_keep_the_aspect_ratio():
    with pytest.raises(InvalidOperands):
        result("Resize", floats(0, 4), None, floats(2), keep_aspect_ratio_policy="not_larger")


@pytest.mark.parametrize(("reduction", "opset"), [("max", 17), ("mean", 28), ("sum", 21)])
def test_a_reduction_that_the_opset_lacks_is_invalid(reduction, opset):
    with pytest.raises(InvalidOperands, match="unknown reduction"):
        result("ScatterND", floats(1), np.array([[0]]), floats(2), reduction=reduction, opset=opset)


def test_two_updates_of_one_element_are_combined_or_undefined():
    operands = floats(1, 2), [0, -2], floats(3, 4)
    assert result("ScatterElements", *operands, reduction="mul").contains(floats(12, 2)).all()
    assert ends(result("ScatterElements", *operands)) == ([-np.inf, 2], [np.inf, 2])


def test_a_product_of_8_bit_floats_rounds_once():
    one, zero = np.float32(1), np.zeros((), ml_dtypes.float8_e4m3fn)
    a, b = np.array([[1.5, 3]], zero.dtype), np.array([[2], [0.625]], zero.dtype)
    y = result("QLinearMatMul", a, one, zero, b, one, zero, one * 2, zero)
    assert y.contains(np.array([[2.5], [2.25], [2.75]], zero.dtype)).tolist() == [[True], [False], [False]]


def test_an_output_shape_beyond_any_output_padding_may_be_refused():
    x = np.ones((1, 1, 2), FLOAT32)
    assert not applied("ConvTranspose", x, x, strides=(2,), output_shape=(5,)).hazards
    assert applied("ConvTranspose", x, x, output_shape=(4,)).hazards


def test_an_integer_product_of_nothing_is_zero():
    y = result("MatMulInteger", np.zeros((2, 0), np.uint8), np.zeros((0, 1), np.int8), np.uint8(7))
    assert ends(y) == ([[0], [0]], [[0], [0]])


def test_softplus_may_overflow_only_where_its_defining_function_does():
    y = result("Softplus", np.array([5, 1465], np.float16))
    assert y.contains(np.array([5.008, 1465], np.float16)).all()
    with reading(frozenset({"softplus-overflows"})):
        y = result("Softplus", np.array([5, 1465], np.float16))
    assert y.contains(np.full(2, np.inf, np.float16)).tolist() == [False, True]


@pytest.mark.parametrize(
    ("op", "value"),
    [("ReduceSumSquare", 9), ("ReduceL1", 3), ("ReduceL2", 3), ("ReduceLogSumExp", -3), ("ReduceProd", -3)],
)
def test_a_reduction_over_no_axes_still_takes_its_other_steps(op, value):
    y = result(op, floats(-3, -3), np.zeros(0, np.int64), noop_with_empty_axes=1)
    assert y.contains(floats(value, -value)).tolist() == [True, False]


def test_a_product_is_open_where_some_order_overflows_and_may_underflow():
    assert result("ReduceProd", floats(1e30, 1e-30, 1e30, 1e-30)).undefined.all()
    tiny = result("ReduceProd", floats(1e-30, 1e30, 1e-30))
    assert tiny.contains(floats(0, 1e-30, 1e-10)).tolist() == [True, True, False]
    assert ends(result("CumProd", [3**20, 3**19], 0, opset=26)) == ([3**20, 3**39],) * 2


def test_output_padding_may_reach_the_dilation():
    x, w = floats(1, 2, 3)[None, None], floats(1, 10)[None, None]
    y = result("ConvTranspose", x, w, dilations=(2,), output_padding=(1,), pads=(1, 1))
    assert y.pick().tolist() == [[[2, 13, 20, 30]]]
    with pytest.raises(InvalidOperands, match="output_padding"):
        result("ConvTranspose", x, w, dilations=(2,), output_padding=(2,))


@pytest.mark.parametrize(
    "equation", ["ij,jk->ii", "ij,jk->il", "ij->i", "i,jk", "ij,ik", "i..j,jk", "ij,jk->i->k"]
)
def test_an_equation_that_does_not_fit_is_invalid(equation):
    with pytest.raises(InvalidOperands):
        result("Einsum", np.ones((2, 3), FLOAT32), np.ones((3, 4), FLOAT32), equation=equation)


def test_a_region_is_pooled_as_in_fast_rcnn():
    image = np.arange(20, dtype=FLOAT32).reshape(1, 1, 4, 5)
    regions = floats([0, 0, 0, 6, 6], [0, 6.2, 0, 12, 2])
    y = result("MaxRoiPool", image, regions, pooled_shape=(2, 2), spatial_scale=0.5)
    assert ends(y) == ([[[[6, 8], [16, 18]]], [[[4, 0], [9, 0]]]],) * 2


def test_upsample_repeats_or_blends_from_the_first_element():
    assert ends(result("Upsample", floats(1, 3), scales=(2.0,), opset=7)) == ([1, 1, 3, 3],) * 2
    y = result("Upsample", floats(1, 3), floats(2), mode="linear", opset=9)
    assert y.contains(floats(1, 2, 3, 3)).all()
    assert not y.contains(floats(1, 2, 3, 3) + 1e-3).any()


def test_a_sample_halfway_between_two_pixels_takes_the_even_one():
    image, grid = floats(10, 11, 12, 13)[None, None, None], floats([-0.5, 0], [0, 0], [0.5, 0])[None, None]
    assert ends(result("GridSample", image, grid, mode="nearest")) == ([[[[10, 12, 12]]]],) * 2


def test_a_shift_by_the_width_is_defined_from_opset_28():
    operands = np.uint8([200, 200]), np.uint8([1, 8])
    assert ends(result("BitShift", *operands, direction="LEFT", opset=28)) == ([144, 0],) * 2
    assert result("BitShift", *operands, direction="LEFT", opset=11).undefined.tolist() == [False, True]


def test_expm1_and_log1p_keep_small_results():
    for op in ("Expm1", "Log1p"):
        assert result(op, floats(1e-8), opset=29).contains(floats(1e-8, 0)).tolist() == [True, False]


def test_unsorted_top_k_lies_among_the_k_largest():
    values = applied("TopK", floats(1, 7, 5, 2), [2], sorted=0, outputs=2).values
    assert (ends(values["y0"]), ends(values["y1"])) == (([5, 5], [7, 7]), ([1, 1], [2, 2]))


def test_integer_gemm_is_exact_with_whole_factors():
    a = np.array([[3]])
    assert ends(result("Gemm", a, a, a, alpha=2.0, beta=-3.0)) == ([[9]], [[9]])
    assert result("Gemm", a, a, alpha=0.5).undefined.all()
