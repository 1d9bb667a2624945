"""Matching a user's tensors to a model's inputs or outputs, and checking them against what it declares."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.feeds import Named
from onnxfuzz.case.limits import check_bytes
from onnxfuzz.case.model import Array, DType, Port, Shape
from onnxfuzz.errors import BadInput

_NO_NAME = re.compile(r"(arr_\d+)?")
"""`numpy.savez` gives such keys to arrays that were passed without a name."""
_PYTHONS_OWN = (np.dtype(np.float64), np.dtype(np.int64))


class FittedFeeds(NamedTuple):
    feeds: tuple[Array, ...]
    notes: tuple[str, ...]
    """What was done to the user's tensors to make them fit."""


def spelt_as(label: str, names: Collection[str]) -> str | None:
    """Return the name that equals `label`, or else the only one that differs from it just in letter case."""
    if label in names:
        return label
    alike = [name for name in names if name.casefold() == label.casefold()]
    return alike[0] if len(alike) == 1 else None


def match(ports: Sequence[Port], tensors: Sequence[Named], side: str = "input") -> list[Named]:
    """One tensor for each port. Only tensors that have no name fill the remaining ports by position."""
    names = [port.name for port in ports]
    found = [spelt_as(tensor.label, names) for tensor in tensors]
    rest = [tensor for tensor, name in zip(tensors, found, strict=True) if name is None]
    missing = [name for name in names if name not in found]

    def refuse(problem: str) -> BadInput:
        given = [tensor.name or tensor.path.name for tensor in tensors]
        return BadInput(f"{problem}: the model's {side}s are {names}, and the tensors given are {given}")

    for tensor in rest:
        # A test folder may keep a tensor's name from before the export. With one port, it cannot be
        # mismatched.
        if not (_NO_NAME.fullmatch(tensor.name) or (len(ports) == 1 and tensor.path.suffix == ".pb")):
            raise refuse(f"{tensor.path}: {tensor.name!r} is not an {side} of the model")
    for name, count in Counter(filter(None, found)).items():
        if count > names.count(name):
            raise refuse(f"{count} tensors are named for {side} {name!r}")
    if len(rest) != len(missing):
        short = len(rest) < len(missing)
        raise refuse(f"nothing for {side} {missing[len(rest)]!r}" if short else "too many tensors")
    named = dict(zip([*found, *missing], [*tensors, *rest], strict=True))
    return [named[name] for name in names]


def fitted(ports: Sequence[Port], tensors: Sequence[Named]) -> FittedFeeds:
    """The feeds in the order of `ports`, each of the dtype and the shape that the model declares."""
    feeds, notes = [], []
    for port, (_, value, path) in zip(ports, match(ports, tensors), strict=True):
        what = f"{path}: input {port.name!r}"
        value = _as_saved(value, port.dtype)
        if value.dtype != port.dtype:
            notes.append(f"input {port.name!r} was converted from {value.dtype} to {port.dtype}")
            value = _converted(value, port.dtype, what)
        if not _fits(value.shape, port):
            declared = ["?" if size is None else size for size in port.shape or ()]
            raise BadInput(f"{what} has shape {list(value.shape)}, but the model declares {declared}")
        feeds.append(value)
    check_bytes("the set of inputs", sum(feed.nbytes for feed in feeds))
    return FittedFeeds(tuple(feeds), tuple(notes))


def _as_saved(value: Array, dtype: DType) -> Array:
    """Undo NumPy's file encoding. It holds bfloat16 and the like as raw bytes, and text at a fixed width."""
    if (
        value.dtype.name.startswith("void")
        and value.dtype.itemsize == dtype.itemsize
        and dtype.isbuiltin == 2
    ):
        return value.view(dtype)
    if value.dtype.kind in "US" and dtype.hasobject:
        return value.astype(str).astype(object)
    return value


def _converted(value: Array, dtype: DType, what: str) -> Array:
    """Convert float64 or int64 values to `dtype`. A float may be rounded, and all else must be exact."""
    problem = f"{what} is {value.dtype}, but the model declares {dtype}"
    if value.dtype not in _PYTHONS_OWN or dtype.hasobject or dtype.kind == "c":
        raise BadInput(problem)
    with np.errstate(all="ignore"):
        result = value.astype(dtype)
        back = result.astype(np.float64)
        fits = (result.astype(value.dtype) == value) & (back == value)
    if value.dtype.kind == "f" and "float" in dtype.name:
        fits |= (np.isfinite(value) & np.isfinite(back)) | (np.isnan(value) & np.isnan(back))
    if not fits.all():
        raise BadInput(f"{problem}, which cannot hold its value {value[~fits][0]}")
    return result


def _fits(shape: Shape, port: Port) -> bool:
    if port.shape is None:
        return True
    return len(shape) == len(port.shape) and all(
        size == declared for size, declared in zip(shape, port.shape, strict=True) if _is_size(declared)
    )


def _is_size(dimension: int | str | None) -> bool:
    """Whether a declared dimension is fixed. Some exporters write -1 for a dimension that is free."""
    return isinstance(dimension, int) and dimension >= 0
