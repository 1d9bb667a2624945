"""How much a pass proves: the share of elements whose bound would refuse a wrong value."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.kernels.bounds import Bounds, tensors_in
from onnxfuzz.kernels.dtypes import FORMATS
from onnxfuzz.oracle.verdict import WHOLE, Share

ERROR = 0.01
"""A bound is tight if it refuses a float that is off by this share of its tensor's typical magnitude."""


def mean(shares: Sequence[Share]) -> Share:
    if len(shares) < 2:
        return shares[0] if shares else WHOLE
    return Share(*(sum(column) / len(shares) for column in zip(*shares, strict=True)))


def share_of(results: Sequence[Bounds], hazards: bool) -> Share:
    return shares_by_row(results, 1, hazards)[0]


def shares_by_row(results: Sequence[Bounds], rows: int, hazards: bool) -> list[Share]:
    """Return one share for each case, given results whose first axis holds `rows` cases.

    An element counts as undefined only if the case has a hazard. Otherwise a bound that accepts any value has
    grown without limit, and counts as loose.
    """
    filled = [x for result in results for x in tensors_in(result) if x.size]
    wide = [x for x in filled if x.lo is not x.hi]
    if not wide:
        return [WHOLE] * rows
    masks = [_tight(x, rows) for x in wide]
    if all(np.count_nonzero(mask) == mask.size for mask in masks):
        return [WHOLE] * rows
    tight = 1 - sum(1 - mask.mean(axis=1) for mask in masks) / len(filled)
    left_open = sum(x.undefined.reshape(rows, -1).mean(axis=1) * hazards for x in wide) / len(filled)
    return list(map(Share, np.asarray(tight).tolist(), np.asarray(1 - left_open).tolist()))


def _tight(x: Bounds, rows: int) -> Array:
    lo, hi = x.lo.reshape(rows, -1), x.hi.reshape(rows, -1)
    fmt = FORMATS.get(x.dtype)
    tight: Array
    if fmt is None:
        # An integer may be off by one, as after rounding. A boolean must be exact.
        tight = lo == hi
        return np.asarray(tight | ((lo < hi) & (lo + 1 == hi)) if x.dtype.kind in "iu" else tight)
    with np.errstate(all="ignore"):
        if not x.finite:
            lo, hi = _finite(lo, fmt.largest), _finite(hi, fmt.largest)
        # Use the least magnitude in each interval, so that loose bounds do not raise their own threshold.
        least = np.maximum(np.maximum(lo, -hi), 0)
        if not x.finite:
            least[least == fmt.largest] = 0
        room = least.sum(axis=1, keepdims=True) * (2 * ERROR / least.shape[1])
        return np.asarray(hi - lo <= room + _underflow(x.dtype))


def _finite(end: Array, largest: float) -> Array:
    """Turn NaN into 0, and limit the rest to ±`largest`. `nan_to_num` and `clip` take five times as long."""
    end = np.minimum(np.maximum(end, -largest), largest)
    end[np.isnan(end)] = 0
    return end


@cache
def _underflow(dtype: np.dtype[np.generic]) -> float:
    """Return the width that the allowance for underflow alone gives to a result of zero."""
    fmt = FORMATS[dtype]
    return float(fmt.smallest_normal * 2 if dtype.itemsize == 2 else np.sqrt(fmt.smallest_normal))
