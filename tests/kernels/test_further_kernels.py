"""Bounds of the ranking, resizing and scattering kernels where the node tests do not reach."""

import numpy as np
import pytest

from drawn import applied, result
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands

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


def test_two_updates_of_one_element_are_judged_only_with_a_reduction():
    operands = floats(1, 2), [0, -2], floats(3, 4)
    assert result("ScatterElements", *operands, reduction="mul").contains(floats(12, 2)).all()
    with pytest.raises(CannotJudge):
        result("ScatterElements", *operands)


def test_an_integer_product_of_nothing_is_zero():
    y = result("MatMulInteger", np.zeros((2, 0), np.uint8), np.zeros((0, 1), np.int8), np.uint8(7))
    assert ends(y) == ([[0], [0]], [[0], [0]])


def test_softplus_may_overflow_only_where_its_defining_function_does():
    y = result("Softplus", np.array([5, 1465], np.float16))
    assert y.contains(np.array([5.008, 1465], np.float16)).all()
    assert y.contains(np.full(2, np.inf, np.float16)).tolist() == [False, True]
