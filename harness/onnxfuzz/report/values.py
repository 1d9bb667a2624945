"""`values.npz` in a finding's folder: per output N, `low_N` and `high_N` (the bounds) and `actual_N`."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from onnxfuzz.case.feeds import read_tensors
from onnxfuzz.case.model import Array
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.triage.evidence import Evidence

NAME = "values.npz"


class Compared(NamedTuple):
    """One output. Either side may be missing."""

    low: Array | None
    high: Array | None
    expected_dtype: str
    actual: Array | None
    actual_dtype: str

    def wrong(self) -> Array | None:
        """Which elements are outside their bounds; None when the two sides cannot be laid over each other."""
        if (
            self.low is None
            or self.high is None
            or self.actual is None
            or self.low.shape != self.actual.shape
        ):
            return None
        if self.actual.dtype != self.low.dtype:
            return None
        return ~Bounds(self.low, self.high, self.low.dtype).contains(self.actual)


def narrowed(bounds: Bounds) -> tuple[Array, Array]:
    """The least and the greatest allowed value in the output's own dtype: the same test in fewer digits."""
    if not bounds.is_float:
        return np.asarray(bounds.lo), np.asarray(bounds.hi)
    with np.errstate(all="ignore"):
        low, high = (np.asarray(end).astype(bounds.dtype) for end in (bounds.lo, bounds.hi))
        infinity, wide = np.array(np.inf, bounds.dtype), bounds.lo.dtype
        low = np.where(low.astype(wide) < bounds.lo, np.nextafter(low, infinity), low)
        high = np.where(high.astype(wide) > bounds.hi, np.nextafter(high, -infinity), high)
    return low, high


def plain(value: Array) -> Array:
    """The same numbers in a type that NumPy knows by itself."""
    if value.dtype.hasobject:
        return value.astype(str)
    return value.astype(np.float32) if value.dtype.isbuiltin == 2 else value


def write_values(folder: Path, evidence: Evidence) -> None:
    arrays: dict[str, Any] = {}
    for index, bounds in enumerate(evidence.expected or ()):
        arrays[f"low_{index}"], arrays[f"high_{index}"] = map(plain, narrowed(bounds))
        arrays[f"expected_dtype_{index}"] = np.array(bounds.dtype.name)
    for index, actual in enumerate(evidence.actual or ()):
        arrays[f"actual_{index}"] = plain(actual)
        arrays[f"actual_dtype_{index}"] = np.array(actual.dtype.name)
    if arrays:
        np.savez_compressed(folder / NAME, **arrays)


def read_values(folder: Path) -> list[Compared]:
    if not (folder / NAME).exists():
        return []
    arrays = {tensor.name: tensor.value for tensor in read_tensors(folder / NAME)}
    outputs: list[Compared] = []
    while f"low_{(n := len(outputs))}" in arrays or f"actual_{n}" in arrays:
        low, high, actual = (arrays.get(f"{side}_{n}") for side in ("low", "high", "actual"))
        expected_dtype, actual_dtype = (
            str(arrays.get(f"{side}_dtype_{n}", "")) for side in ("expected", "actual")
        )
        outputs.append(Compared(low, high, expected_dtype, actual, actual_dtype))
    return outputs
