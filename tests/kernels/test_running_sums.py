"""Long running sums."""

import numpy as np
import pytest

from support.drawn_nodes import result


@pytest.mark.parametrize("term", [0.1, 0.7, 1 / 3])
def test_a_plain_running_sum_of_a_constant_is_right(term):
    x = np.full(4096, term, np.float32)
    bounds = result("CumSum", x, np.int64(0))
    assert bounds.contains(np.cumsum(x)).all()
    assert not bounds.contains(np.cumsum(x) * np.float32(1.001)).any()


def test_running_sums_of_small_whole_numbers_are_exact():
    x = np.random.default_rng(0).integers(1, 9, 4096).astype(np.float32)
    bounds = result("CumSum", x, np.int64(0))
    assert bounds.lo.tolist() == bounds.hi.tolist() == np.cumsum(x).tolist()
