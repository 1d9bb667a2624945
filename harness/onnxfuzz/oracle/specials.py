"""NaN, infinities and subnormals: a disagreement that needs one of them is labelled, and ranked last."""

from collections.abc import Iterable

import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FORMATS

SPECIALS = ("NaN", "infinity", "subnormal")


def special_masks(x: Bounds) -> dict[str, Array]:
    """Return a mask for each kind of special value, of where it is certain.

    An overflow counts as infinity.
    """
    fmt = FORMATS[x.dtype]
    with np.errstate(all="ignore"):
        least = np.where((x.lo > 0) | (x.hi < 0), np.minimum(np.abs(x.lo), np.abs(x.hi)), 0)
        return {
            "NaN": np.isnan(x.lo),
            "infinity": least > fmt.largest,
            "subnormal": (least > 0) & (np.maximum(-x.lo, x.hi) < fmt.smallest_normal),
        }


def specials_among(values: Iterable[Bounds]) -> list[str]:
    found = {name for x in values if x.is_float for name, mask in special_masks(x).items() if mask.any()}
    return [name for name in SPECIALS if name in found]


def without(values: Array, kinds: Iterable[str]) -> Array:
    """Replace those kinds of special value with 1. Return the tensor itself if it has none."""
    if values.dtype not in FORMATS:
        return values
    masks = special_masks(Bounds.exactly(values))
    mask = np.logical_or.reduce([masks[kind] for kind in kinds])
    return np.where(mask, values.dtype.type(1), values) if mask.any() else values
