"""How far one tensor is from another."""

import math
from typing import NamedTuple

import numpy as np

from onnxfuzz.case import containers
from onnxfuzz.case.model import Array
from onnxfuzz.kernels.dtypes import FORMATS, INT8, UINT8

_MASKED, _SURELY_MASKED = -9e3, -1e30
"""Attention masks add a number below these. Converters to float16 replace it with -1e4, -65504 or -inf."""
_CHUNK = 1 << 18


class Gap(NamedTuple):
    error: float
    largest: float = 0.0
    note: str = ""
    discrete: bool = False
    """Whether the elements are ids, flags or text. If so, `error` is the share of them that differ."""


def gap(first: Array, second: Array, *, masks: bool = False) -> Gap:
    """The relative error in the Euclidean norm or in the maximum norm, whichever is larger.

    With `masks`, elements that both sides have masked are left out, as their size would hide all the others.
    """
    if first.dtype.names or second.dtype.names:
        return _of_containers(first, second)
    if first.shape != second.shape:
        return Gap(math.inf, math.inf, f"its shape is {list(second.shape)} against {list(first.shape)}")
    if not any(x.dtype in (*FORMATS, INT8, UINT8) or x.dtype.kind == "c" for x in (first, second)):
        count = np.count_nonzero(first != second)
        note = f"{count:,} of its {first.size:,} elements differ" if count else ""
        numbers = count and first.dtype.kind in "iub" and second.dtype.kind in "iub"
        largest = float(np.abs(first.astype(float) - second).max()) if numbers else float(bool(count))
        return Gap(count / max(first.size, 1), largest, note, discrete=True)
    if first.dtype.hasobject or second.dtype.hasobject:
        return Gap(math.inf, math.inf, "it is text on one side only")
    with np.errstate(all="ignore"):
        return _of_numbers(first.reshape(-1), second.reshape(-1), masks)


def _of_containers(first: Array, second: Array) -> Gap:
    if not (first.dtype.names and second.dtype.names):
        return Gap(math.inf, math.inf, "it is a plain tensor on one side only")
    ours, theirs = containers.parts(second), containers.parts(first)
    if len(ours) != len(theirs):
        return Gap(math.inf, math.inf, f"it has {len(ours)} parts against {len(theirs)}")
    gaps = map(gap, theirs, ours)
    return max(gaps, key=lambda one: (one.discrete and one.error > 0, one.error), default=Gap(0.0))


def _of_numbers(first: Array, second: Array, masks: bool) -> Gap:
    wide = np.complex128 if "c" in (first.dtype.kind, second.dtype.kind) else np.float64
    apart, size, other = [(0.0, 0.0)], [(0.0, 0.0)], [(0.0, 0.0)]
    for start in range(0, first.size, _CHUNK):
        a, b = (x[start : start + _CHUNK].astype(wide) for x in (first, second))
        kept = ~((np.isinf(a) & (a == b)) | (np.isnan(a) & np.isnan(b)))
        if masks and wide is np.float64:
            low, high = np.minimum(a, b), np.maximum(a, b)
            surely = (low <= _SURELY_MASKED) & (np.isfinite(low) | (high <= _SURELY_MASKED))
            kept &= ~((high <= _MASKED) & (surely | (high - low <= -high / 100)))
        if not kept.all():
            a, b = a[kept], b[kept]
        if (odd := ~(np.isfinite(a) & np.isfinite(b))).any():
            return Gap(math.inf, math.inf, f"it holds {b[odd][0]:.6g} against {a[odd][0]:.6g}")
        apart.append(_norms(a - b))
        size.append(_norms(a))
        other.append(_norms(b))
    length, largest = _joined(apart)
    if not largest:
        return Gap(0.0)
    # If the first side is all zeros, the second gives the scale.
    whole, peak = _joined(size) if _joined(size)[1] else _joined(other)
    error = max(length / whole, largest / peak)
    return Gap(math.inf if math.isnan(error) else error, largest)


def _norms(values: Array) -> tuple[float, float]:
    peak = float(np.abs(values).max(initial=0))
    return (float(np.linalg.norm(values / peak)) * peak if 0 < peak < math.inf else peak), peak


def _joined(norms: list[tuple[float, float]]) -> tuple[float, float]:
    return math.hypot(*(length for length, _ in norms)), max(peak for _, peak in norms)


def in_words(error: float) -> str:
    return "without bound" if math.isinf(error) else f"by {error:.1%}" if error >= 1e-3 else f"by {error:.1e}"
