"""Comparing an engine's outputs with their bounds."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from onnxfuzz.case import containers
from onnxfuzz.case.model import Array, DType
from onnxfuzz.engines.outcome import POISON, Returned
from onnxfuzz.kernels.bounds import Bounds, tensor_pairs
from onnxfuzz.oracle.verdict import UNMEASURED, Deviation, Verdict, Worst


def compare(expected: tuple[Bounds, ...], outcome: Returned) -> Verdict | None:
    """Return the first mismatch, or None if every output is inside its bounds."""

    def mismatch(symptom: str, detail: str, worst: Worst | None = None) -> Verdict:
        return Verdict("mismatch", detail, symptom, worst, outcome, expected)

    if len(outcome.outputs) != len(expected):
        return mismatch("wrong shape", f"{len(outcome.outputs)} outputs, expected {len(expected)}")
    pairs = [
        (position, f"output {position}{place}", bounds, actual)
        for position, whole in enumerate(zip(expected, outcome.outputs, strict=True))
        for place, bounds, actual in tensor_pairs(*whole)
    ]
    for _, name, bounds, actual in pairs:
        if actual.dtype != bounds.dtype:
            return mismatch("wrong dtype", f"{name} is {_type(actual.dtype)}, expected {_type(bounds.dtype)}")
        if actual.shape != bounds.shape:
            return mismatch("wrong shape", f"{name} has shape {actual.shape}, expected {bounds.shape}")
    for position, name, bounds, actual in pairs:
        inside = bounds.contains(actual)
        if np.count_nonzero(inside) != inside.size:
            worst = _worst(position, bounds, actual, inside)
            allowed = worst.low if worst.low == worst.high else f"{worst.low} to {worst.high}"
            detail = (
                f"{name} at {list(worst.index)} is {worst.actual}, expected {allowed} "
                f"({worst.wrong} of {actual.size} elements are wrong)"
            )
            unwritten = not actual.dtype.hasobject and _poisoned(actual[~inside])
            verdict = mismatch("unwritten output" if unwritten else "wrong value", detail, worst)
            return replace(verdict, error=_deviation(bounds, worst))
    return None


def _deviation(bounds: Bounds, worst: Worst) -> Deviation:
    """The size of the error in the worst element of a tensor."""
    if bounds.dtype.hasobject:
        return UNMEASURED
    number = float if bounds.is_float else lambda text: int(text == "True" if text.isalpha() else text)
    actual, low, high = map(number, (worst.actual, worst.low, worst.high))
    distance = float(max(low - actual, actual - high, 0))
    if not math.isfinite(distance):
        return UNMEASURED
    with np.errstate(all="ignore"):
        sizes = np.abs(np.asarray(bounds.lo, float) / 2 + np.asarray(bounds.hi, float) / 2)
        sizes = sizes[np.isfinite(sizes)]
        mean = float((sizes / max(sizes.size, 1)).sum())
    return Deviation(distance, distance / mean if mean else math.inf)


def _type(dtype: DType) -> str:
    return containers.spelling(dtype) if dtype.hasobject else str(dtype)


def outside(expected: Sequence[Bounds], outcome: Returned) -> list[Array]:
    """A mask for each output of the elements outside their bounds, or [] for a wrong dtype or shape."""
    if [(x.dtype, x.shape) for x in expected] != [(y.dtype, y.shape) for y in outcome.outputs]:
        return []
    return [~x.contains(y) for x, y in zip(expected, outcome.outputs, strict=True)]


def identical(a: Sequence[Array], b: Sequence[Array]) -> bool:
    """Equal in dtype, shape and every element, where NaN equals NaN."""

    def same(x: Array, y: Array) -> bool:
        if (x.dtype, x.shape) != (y.dtype, y.shape):
            return False
        if containers.is_container(x.dtype):
            return identical(containers.parts(x), containers.parts(y))
        return bool(np.array_equal(_plain(x), _plain(y), equal_nan=not x.dtype.hasobject))

    return len(a) == len(b) and all(map(same, a, b))


def _worst(position: int, bounds: Bounds, actual: Array, inside: Array) -> Worst:
    distance: Array = np.zeros(actual.shape)
    if not actual.dtype.hasobject:
        with np.errstate(all="ignore"):
            lo, hi, value = (
                _plain(np.asarray(x)).astype(np.longdouble) for x in (bounds.lo, bounds.hi, actual)
            )
            distance = np.nan_to_num(np.maximum(lo - value, value - hi), nan=np.inf)
    index = tuple(int(i) for i in np.unravel_index(np.argmax(np.where(inside, -1, distance)), actual.shape))
    low, high = (_text(np.asarray(end)[index], bounds) for end in (bounds.lo, bounds.hi))
    return Worst(position, index, _text(actual[index], bounds), low, high, int(np.count_nonzero(~inside)))


def _plain(values: Array) -> Array:
    return values if values.dtype.kind in "biufO" else values.astype(np.float32)


def _text(number: np.generic, bounds: Bounds) -> str:
    if not bounds.is_float:
        return repr(number) if isinstance(number, str) else str(number)
    return f"{float(number):.{17 if bounds.dtype.itemsize == 8 else 9}g}"


def _poisoned(wrong: Array) -> bool:
    """Whether the wrong elements hold the poison byte, which means that they were never written.

    A small element may match by chance. So all 8-bit elements must match, or most 16-bit ones, or any wider
    one.
    """
    poisoned = (np.ascontiguousarray(wrong).view(np.uint8).reshape(wrong.size, -1) == POISON).all(axis=1)
    if wrong.itemsize == 2:
        return bool(poisoned.mean() > 0.5)
    return bool(poisoned.any() if wrong.itemsize > 1 else poisoned.all())
