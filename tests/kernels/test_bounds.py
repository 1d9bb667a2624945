"""The value that is picked from bounds lies within them."""

import numpy as np

from onnxfuzz.kernels.bounds import Bounds


def test_a_pick_near_overflow_does_not_round_out_of_its_bounds():
    lo, hi = np.array([-np.inf, 65423.5, 65400, 1]), np.array([-65423.5, np.inf, np.inf, 3])
    bounds = Bounds(lo, hi, np.dtype(np.float16))
    assert bounds.pick().tolist() == [-np.inf, np.inf, 65408, 2]
    assert bounds.contains(bounds.pick()).all()
