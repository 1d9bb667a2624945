"""A pass is reused only for the very outputs that passed, against the very same bounds."""

import numpy as np
import pytest

from onnxfuzz.engines.outcome import Returned
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.oracle.precedents import Precedents
from onnxfuzz.oracle.verdict import Verdict

VALUES = np.float32([1, np.nan])
PASSED, AFRESH = Verdict("ok"), Verdict("mismatch", "judged afresh")


def second(first=PASSED, outcome=None, other_bounds=False, between=()):
    precedents, bounds = Precedents(), (Bounds.exactly(VALUES),)
    precedents.verdict(bounds, Returned([VALUES]), lambda: first)
    for values in between:
        precedents.verdict((Bounds.exactly(values),), Returned([values]), lambda: PASSED)
    bounds = (Bounds.exactly(VALUES),) if other_bounds else bounds
    return precedents.verdict(bounds, outcome or Returned([VALUES.copy()]), lambda: AFRESH)


def test_the_same_outputs_are_not_judged_twice():
    assert second(between=[VALUES] * 200) is PASSED


def test_a_pass_under_another_reading_is_reused():
    first = Verdict("ok", readings=frozenset({"clip-cell"}))
    assert second(first) is first


@pytest.mark.parametrize(
    "change",
    [
        {"outcome": Returned([np.nextafter(VALUES, np.float32(2))])},
        {"outcome": Returned([VALUES.astype(np.float64)])},
        {"outcome": Returned([VALUES[None]])},
        {"outcome": Returned([VALUES], clobbered=(0,))},
        {"other_bounds": True},
        {"first": Verdict("mismatch")},
        {"first": Verdict("unchecked")},
        {"first": Verdict("ok", readings=frozenset({"lossy-float16-sums"}))},
        {"between": [VALUES] * 300},
        {"between": [np.zeros(1 << 20, np.int8)]},
    ],
)
def test_anything_else_is_judged_afresh(change):
    assert second(**change) is AFRESH
