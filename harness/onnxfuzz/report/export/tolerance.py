"""One expected value per element and one pair of tolerances, in place of an interval per element.

Test runners accept `abs(actual - expected) <= atol + rtol * abs(expected)`. The pair must accept both ends of
every interval, and must still reject what the faulty engine returned.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.kernels.bounds import Bounds, tensor_pairs, tensors_in
from onnxfuzz.report.export.subject import NotExportable, Subject
from onnxfuzz.report.numbers import rounded_up
from onnxfuzz.report.values import narrowed, plain

_MARGIN = 1.02
"""A safety factor. Runners compare in the output's own dtype, which rounds the tolerance."""
_BFLOAT16_RTOL = 2**-6
"""ONNX's runner never uses a smaller relative tolerance for bfloat16."""


class Tolerance(NamedTuple):
    rtol: float
    atol: float


class FittedOutputs(NamedTuple):
    outputs: tuple[Array, ...]
    tolerance: Tolerance


def fitted(subject: Subject) -> FittedOutputs | None:
    """Choose expected outputs and tolerances.

    Return None if there are none and the test can show the bug without them.
    """
    expected = subject.expected
    if expected is None:
        return None
    with np.errstate(all="ignore"):
        for tolerance in _accepting([tensor for bounds in expected for tensor in tensors_in(bounds)]):
            if not subject.wrong_result or _shows_bug(subject, tolerance, expected):
                return FittedOutputs(tuple(bounds.pick() for bounds in expected), tolerance)
    if subject.wrong_result:
        raise NotExportable(
            "no single tolerance accepts every right result and rejects the wrong one. Use --format pytest, "
            "which has a range for each element."
        )
    return None


def _accepting(tensors: Sequence[Bounds]) -> Iterator[Tolerance]:
    """Yield the tolerances that accept every allowed result, the tightest first.

    There are none if an element may have any value.
    """
    all_sizes, all_errors = [np.zeros(0)], [np.zeros(0)]
    for bounds in tensors:
        if bounds.dtype.kind != "b" and bounds.undefined.any():
            return
        low, high = (end.reshape(-1) for end in narrowed(bounds))
        loose = (low != high) & (low == low)
        if not loose.any():
            continue
        if bounds.dtype.kind in "bO":
            return
        middle = plain(np.asarray(bounds.pick())).reshape(-1)
        low, high, middle = (plain(x[loose]).astype(np.float64) for x in (low, high, middle))
        all_sizes.append(np.abs(middle))
        all_errors.append(np.maximum(np.abs(high - middle), np.abs(middle - low)))
    sizes, errors = np.concatenate(all_sizes), np.concatenate(all_errors) * _MARGIN
    if not np.isfinite(errors).all():
        return
    ratios = errors / sizes
    ratios = ratios[ratios < 1]
    rtols = {0.0, *map(_rounded, np.quantile(ratios, np.linspace(0, 1, 17)) if ratios.size else ())}
    pairs = [Tolerance(rtol, _rounded(np.max(errors - rtol * sizes, initial=0))) for rtol in sorted(rtols)]
    yield from sorted(pairs, key=lambda pair: float(np.log(pair.atol + pair.rtol * sizes).sum()))


def _rounded(number: float) -> float:
    return rounded_up(float(number)) if number > 0 else 0.0


def _shows_bug(subject: Subject, tolerance: Tolerance, expected: Sequence[Bounds]) -> bool:
    """Whether ONNX's runner, which takes integers as float64, is sure to reject the engine's result."""
    if (actual := subject.evidence.actual) is None:
        return subject.evidence.finding.symptom in ("wrong shape", "wrong dtype") or not any(tolerance)
    if len(expected) != len(actual):
        return True
    for whole in zip(expected, actual, strict=True):
        for _, bounds, got in tensor_pairs(*whole):
            if (bounds.dtype, bounds.shape) != (got.dtype, got.shape):
                return True
            want = np.asarray(bounds.pick())
            rtol = max(tolerance.rtol, _BFLOAT16_RTOL * (got.dtype.name == "bfloat16"))
            if got.dtype.hasobject:
                if not np.array_equal(got, want):
                    return True
            elif not np.allclose(plain(got), plain(want), rtol, tolerance.atol, equal_nan=True):
                return True
    return False
