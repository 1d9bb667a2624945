from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxfuzz.generate.values import boundaries
from onnxfuzz.kernels import InvalidOperands, UndefinedResult, div, div_bounds
from onnxfuzz.kernels.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FORMATS, INTEGERS

FLOATS = (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_truncate_exactly_on_every_pair_of_boundary_values(dtype):
    values, low = np.unique(boundaries(dtype)), np.iinfo(dtype).min
    bounds = div_bounds(values[:, None], values)
    for (i, j), undefined in np.ndenumerate(bounds.undefined):
        a, b = int(values[i]), int(values[j])
        assert undefined == (b == 0 or (a == low and b == -1))
        if not undefined:
            assert bounds.lo[i, j] == bounds.hi[i, j] == int(Fraction(a, b))


def test_undefined_integer_results_raise_and_name_the_element():
    with pytest.raises(UndefinedResult, match=r"division by zero at index \(1,\): 7 / 0"):
        div(np.int32([6, 7]), np.int32([2, 0]))
    with pytest.raises(UndefinedResult, match="overflow"):
        div(np.int8(-128), np.int8(-1))


def test_shapes():
    assert div(np.float32(1), np.float32(4)).shape == ()
    assert div_bounds(np.int64(7), np.int64(-2)).lo == -3
    assert div(np.ones((2, 1, 3), np.int16), np.ones((4, 1), np.int16)).shape == (2, 4, 3)
    assert div(np.ones((0, 3), np.int32), np.zeros(3, np.int32)).shape == (0, 3)


@pytest.mark.parametrize(
    ("a", "b"), [(np.ones(2), np.ones(3)), (np.float32(1), np.float64(1)), (True, True), ("a", "b")]
)
def test_illegal_operands(a, b):
    with pytest.raises(InvalidOperands):
        div(a, b)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_ieee_results_of_all_boundary_pairs_are_inside_and_never_undefined(dtype):
    values = boundaries(dtype)
    bounds, result = div_bounds(values[:, None], values), div(values[:, None], values)
    assert result.dtype == dtype
    assert bounds.contains(result).all()
    assert not bounds.undefined.any()


def test_special_results_are_exact():
    bounds = div_bounds(np.float32([1, 1, 0]), np.float32([0.0, -0.0, 0]))
    assert bounds.contains(np.float32([np.inf, -np.inf, np.nan])).all()
    assert not bounds.contains(np.float32([3.4e38, np.inf, 0])).any()


@given(st.sampled_from(FLOATS), st.data())
def test_float_bounds_hold_the_real_quotient_and_little_more(dtype, data):
    bits = st.integers(0, 2 ** (8 * dtype.itemsize) - 1)
    a, b = (np.array(data.draw(bits), f"u{dtype.itemsize}").view(dtype) for _ in range(2))
    if not (np.isfinite(a) and np.isfinite(b) and b != 0):
        return
    bounds, fmt = div_bounds(a, b), FORMATS[dtype]
    with mpmath.workprec(200):
        real = mpmath.mpf(float(a)) / mpmath.mpf(float(b))
        lo, hi = (
            mpmath.mpf(np.format_float_scientific(end[()], 40, False)) for end in (bounds.lo, bounds.hi)
        )
        assert lo <= real <= hi
        if abs(real) < float(fmt.largest) / 2:
            assert hi - lo <= 9 * float(fmt.unit) * abs(real) + 3 * mpmath.mpf(float(fmt.smallest))
