"""An engine's outputs against their bounds."""

from collections.abc import Sequence

import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.engines.outcome import POISON, Returned
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.oracle.verdict import Verdict, Worst


def compare(expected: tuple[Bounds, ...], outcome: Returned) -> Verdict:
    """`ok`, `mismatch`, or `unchecked` when every element is undefined."""

    def mismatch(symptom: str, detail: str, worst: Worst | None = None) -> Verdict:
        return Verdict("mismatch", detail, symptom, worst, outcome, expected)

    if len(outcome.outputs) != len(expected):
        return mismatch("wrong shape", f"{len(outcome.outputs)} outputs, expected {len(expected)}")
    for position, (bounds, actual) in enumerate(zip(expected, outcome.outputs, strict=True)):
        if actual.dtype != bounds.dtype:
            return mismatch("wrong dtype", f"output {position} is {actual.dtype}, expected {bounds.dtype}")
        if actual.shape != bounds.shape:
            return mismatch(
                "wrong shape", f"output {position} has shape {actual.shape}, expected {bounds.shape}"
            )
    for position, (bounds, actual) in enumerate(zip(expected, outcome.outputs, strict=True)):
        inside = bounds.contains(actual)
        if np.count_nonzero(inside) != inside.size:
            worst = _worst(position, bounds, actual, inside)
            allowed = worst.low if worst.low == worst.high else f"{worst.low} to {worst.high}"
            detail = (
                f"output {position} at {list(worst.index)} is {worst.actual}, expected {allowed} "
                f"({worst.wrong} of {actual.size} elements are wrong)"
            )
            return mismatch(
                "unwritten output" if _poisoned(actual[~inside]) else "wrong value", detail, worst
            )
    if all_undefined(expected):
        return Verdict("unchecked", "every element is undefined", outcome=outcome, expected=expected)
    return Verdict("ok", outcome=outcome, expected=expected)


def all_undefined(expected: Sequence[Bounds]) -> bool:
    filled = [bounds for bounds in expected if bounds.size]
    return bool(filled) and all(not x.finite and x.lo is not x.hi and x.undefined.all() for x in filled)


def _worst(position: int, bounds: Bounds, actual: Array, inside: Array) -> Worst:
    with np.errstate(all="ignore"):
        lo, hi, value = (np.asarray(x).astype(np.longdouble) for x in (bounds.lo, bounds.hi, _plain(actual)))
        distance = np.nan_to_num(np.maximum(lo - value, value - hi), nan=np.inf)
    index = tuple(int(i) for i in np.unravel_index(np.argmax(np.where(inside, -1, distance)), actual.shape))
    low, high = (_text(np.asarray(end)[index], bounds) for end in (bounds.lo, bounds.hi))
    return Worst(position, index, _text(actual[index], bounds), low, high, int(np.count_nonzero(~inside)))


def _plain(values: Array) -> Array:
    return values if values.dtype.kind in "biuf" else values.astype(np.float32)


def _text(number: np.generic, bounds: Bounds) -> str:
    if not bounds.is_float:
        return str(number)
    return f"{float(number):.{17 if bounds.dtype.itemsize == 8 else 9}g}"


def _poisoned(wrong: Array) -> bool:
    """A byte-sized element may hold the poison by chance, so then all the wrong ones must."""
    poisoned = (np.ascontiguousarray(wrong).view(np.uint8).reshape(wrong.size, -1) == POISON).all(axis=1)
    return bool(poisoned.any() if wrong.itemsize > 1 else poisoned.all())
