"""Compares expected with actual outputs, and stores both in a finding's `values.npz`.

For each tensor N, that file has `low_N` and `high_N` (the bounds) and `actual_N`. The tensors are the outputs
in order. A sequence, an optional or a map is replaced by the tensors inside it, and `name_N` identifies each.
"""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from onnxfuzz.case import containers
from onnxfuzz.case.feeds import read_tensors
from onnxfuzz.case.model import Array
from onnxfuzz.kernels.bounds import Bounds, Parts
from onnxfuzz.report.listing import dtype_text, element_text
from onnxfuzz.report.numbers import allowed
from onnxfuzz.triage.evidence import Evidence

NAME = "values.npz"


class Compared(NamedTuple):
    """The expected and actual values of one tensor, in NumPy's built-in dtypes. Either may be missing."""

    name: str
    low: Array | None
    high: Array | None
    expected_dtype: str
    actual: Array | None
    actual_dtype: str

    def wrong(self) -> Array | None:
        """A mask of the elements outside their bounds, or None if the two sides cannot be compared element by
        element.
        """
        low, high, actual = self.low, self.high, self.actual
        if low is None or high is None or actual is None:
            return None
        if (low.shape, self.expected_dtype) != (actual.shape, self.actual_dtype):
            return None
        if low.dtype.kind == "f":
            return ~Bounds(low, high, low.dtype).contains(actual)
        return np.asarray((actual < low) | (actual > high))


class ShownElement(NamedTuple):
    place: str
    expected: str
    actual: str
    wrong: bool


class Table(NamedTuple):
    name: str
    expected: str
    actual: str
    """The dtype and shape of the actual value. `expected` has the same form."""
    wrong: int
    size: int
    elements: list[ShownElement]


def narrowed(bounds: Bounds) -> tuple[Array, Array]:
    """Round the bounds inwards to the output's dtype.

    They accept the same values, and print with fewer digits.
    """
    if not bounds.is_float:
        return np.asarray(bounds.lo, bounds.dtype), np.asarray(bounds.hi, bounds.dtype)
    # The smallest floats cannot hold an infinity, which stands for "no limit".
    dtype = bounds.dtype if bounds.dtype.itemsize > 1 else np.dtype(np.float32)
    with np.errstate(all="ignore"):
        low, high = (np.asarray(end).astype(dtype) for end in (bounds.lo, bounds.hi))
        infinity, wide = np.array(np.inf, dtype), bounds.lo.dtype
        low = np.where(low.astype(wide) < bounds.lo, np.nextafter(low, infinity), low)
        high = np.where(high.astype(wide) > bounds.hi, np.nextafter(high, -infinity), high)
    return low, high


def plain(value: Array) -> Array:
    """Convert a value to one of NumPy's built-in dtypes. For a container, return the types of its parts."""
    if containers.is_container(value.dtype):
        return np.array([dtype_text(part.dtype) for part in containers.parts(value)], str)
    if value.dtype.hasobject:
        return value.astype(str)
    if value.dtype.isbuiltin == 2:
        return value.astype(np.int8 if "int" in value.dtype.name else np.float32)
    return value


def compared(evidence: Evidence) -> Iterator[Compared]:
    names = [port.name for port in evidence.case.graph.outputs]
    for index, (bounds, actual) in enumerate(zip_longest(evidence.expected or (), evidence.actual or ())):
        name = names[index] if index < len(names) else f"output {index}"
        yield from _compared(name, bounds, actual)


def _compared(name: str, bounds: Bounds | None, actual: Array | None) -> Iterator[Compared]:
    """Compare one output. A container of the wrong type or length is yielded whole, and then part by part."""
    expected_parts = bounds.parts if isinstance(bounds, Parts) else None
    actual_parts = (
        containers.parts(actual) if actual is not None and containers.is_container(actual.dtype) else None
    )
    sides = [side for side in (bounds, actual) if side is not None]
    if not (expected_parts or actual_parts) or len({(side.dtype, side.shape) for side in sides}) > 1:
        low, high = (None, None) if bounds is None else map(plain, narrowed(bounds))
        dtypes = ["" if side is None else dtype_text(side.dtype) for side in (bounds, actual)]
        yield Compared(name, low, high, dtypes[0], None if actual is None else plain(actual), dtypes[1])
    is_map = any(containers.kind_of(side.dtype) == "map" for side in sides)
    for index, pair in enumerate(zip_longest(expected_parts or (), actual_parts or ())):
        place = (".keys", ".values")[index] if is_map and index < 2 else f"[{index}]"
        yield from _compared(name + place, *pair)


def write_values(folder: Path, evidence: Evidence) -> None:
    arrays: dict[str, Any] = {
        f"{field}_{index}": np.asarray(value)
        for index, tensor in enumerate(compared(evidence))
        for field, value in tensor._asdict().items()
        if value is not None
    }
    if arrays:
        np.savez_compressed(folder / NAME, **arrays)


def read_values(folder: Path) -> list[Compared]:
    if not (folder / NAME).exists():
        return []
    arrays = {tensor.name: tensor.value for tensor in read_tensors(folder / NAME)}
    outputs: list[Compared] = []
    while f"low_{(n := len(outputs))}" in arrays or f"actual_{n}" in arrays:
        low, high, actual = (arrays.get(f"{side}_{n}") for side in ("low", "high", "actual"))
        name, expected_dtype, actual_dtype = (
            str(arrays.get(f"{key}_{n}", "")) for key in ("name", "expected_dtype", "actual_dtype")
        )
        outputs.append(Compared(name or f"output {n}", low, high, expected_dtype, actual, actual_dtype))
    return outputs


def table(tensor: Compared, rows: int) -> Table:
    """Tabulate at most `rows` elements: the first wrong ones, and their neighbours."""
    low, high, actual, wrong = tensor.low, tensor.high, tensor.actual, tensor.wrong()
    size = max(side.size for side in (low, actual) if side is not None)
    positions = list(range(min(size, rows)))
    if wrong is not None and size > rows:
        bad = np.flatnonzero(wrong)[: rows * 2 // 3].tolist()
        start = max(min((bad or [0])[0] - 2, size - rows), 0)
        positions = sorted(list(dict.fromkeys([*bad, *range(start, start + rows)]))[:rows])
    elements = [
        ShownElement(
            str([int(i) for i in np.unravel_index(at, wrong.shape)]) if wrong is not None else f"#{at}",
            _allowed(low, high, at),
            element_text(actual.flat[at]) if actual is not None and at < actual.size else "",
            wrong is not None and bool(wrong.flat[at]),
        )
        for at in positions
    ]
    expected_type = "" if low is None else f"{tensor.expected_dtype}{list(low.shape)}"
    actual_type = "" if actual is None else f"{tensor.actual_dtype}{list(actual.shape)}"
    count = 0 if wrong is None else int(wrong.sum())
    return Table(tensor.name, expected_type, actual_type, count, size, elements)


def _allowed(low: Array | None, high: Array | None, at: int) -> str:
    if low is None or high is None or at >= min(low.size, high.size):
        return ""
    least, greatest = low.flat[at], high.flat[at]
    whole = (
        (np.iinfo(low.dtype).min, np.iinfo(low.dtype).max) if low.dtype.kind in "iu" else (-np.inf, np.inf)
    )
    return "anything" if (least, greatest) == whole else allowed(element_text(least), element_text(greatest))
