"""Telling an element that was never written from one that equals the poison by chance."""

import numpy as np

from onnxfuzz.engines.outcome import POISON, Returned
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.oracle.compare import compare


def test_one_float16_among_many_wrong_ones_may_equal_the_poison():
    right = np.ones(100, np.float16)
    poison = np.full(200, POISON, np.uint8).view(np.float16)

    def symptom(others):
        return compare([Bounds.exactly(right)], Returned([np.append(others[1:], poison[0])])).symptom

    assert symptom(right * 2) == "wrong value"
    assert symptom(right) == symptom(poison) != "wrong value"
