"""Sequences, optionals and maps, held as arrays so that they go wherever a tensor goes.

Such a value is a one-dimensional array of its parts: the elements of a sequence, the one element of an
optional or none, or a map's sorted keys and their values as two tensors. Its dtype is a record whose one
field is named after the whole type, such as "seq(tensor(float))". So dtypes compare as types do, and an empty
sequence knows what it would hold. A tensor of strings has dtype `STRING`, and holds `str`.

Workers import this module, so it needs only NumPy.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, Literal, cast

import numpy as np

from onnxfuzz.case.model import Array, DType

Kind = Literal["tensor", "seq", "optional", "map"]
STRING: DType = np.dtype(object)

# NumPy's names for the element types that ONNX spells in another way.
_NUMPY_NAMES = {
    "float": "float32",
    "double": "float64",
    "string": "object",
    "float8e4m3fn": "float8_e4m3fn",
    "float8e4m3fnuz": "float8_e4m3fnuz",
    "float8e5m2": "float8_e5m2",
    "float8e5m2fnuz": "float8_e5m2fnuz",
    "float8e8m0": "float8_e8m0fnu",
    "float6e2m3": "float6_e2m3fn",
    "float6e3m2": "float6_e3m2fn",
    "float4e2m1": "float4_e2m1fn",
}
_ONNX_NAMES = {numpy_name: name for name, numpy_name in _NUMPY_NAMES.items()}


def is_container(dtype: DType) -> bool:
    return bool(dtype.names)


def kind_of(dtype: DType) -> Kind:
    return cast(Kind, dtype.names[0].partition("(")[0]) if dtype.names else "tensor"


def spelling(dtype: DType) -> str:
    """The type as ONNX writes it: "tensor(float)", "seq(map(int64,tensor(float)))"."""
    return dtype.names[0] if dtype.names else f"tensor({_element_name(dtype)})"


@cache
def spelled(text: str) -> DType:
    """The dtype of a type as ONNX's schemas or onnxruntime write it. Raises TypeError for any other text."""
    kind, _, inside = text.strip().removesuffix(")").partition("(")
    match kind:
        case "seq":
            return sequence_of(spelled(inside))
        case "optional":
            return optional_of(spelled(inside))
        case "map":
            key, _, value = inside.partition(",")
            return map_of(spelled(key), spelled(value))
        case "tensor":
            return spelled(inside)
    name = _NUMPY_NAMES.get(kind, kind)
    if name not in np.sctypeDict:
        import ml_dtypes  # noqa: F401  It teaches NumPy the names of bfloat16 and the small types.
    return np.dtype(name)


def sequence_of(element: DType) -> DType:
    return np.dtype([(f"seq({spelling(element)})", object)])


def optional_of(element: DType) -> DType:
    return np.dtype([(f"optional({spelling(element)})", object)])


def map_of(key: DType, value: DType) -> DType:
    return np.dtype([(f"map({_element_name(key)},{spelling(value)})", object)])


def held_by(dtype: DType) -> tuple[DType, ...]:
    """The type of a container's elements, or those of a map's keys and values."""
    inside = spelling(dtype)[:-1].partition("(")[2]
    return tuple(map(spelled, inside.split(",", 1) if kind_of(dtype) == "map" else [inside]))


def container(dtype: DType, items: Sequence[Any]) -> Array:
    value = np.empty(len(items), dtype)
    field = value[spelling(dtype)]
    for position, item in enumerate(items):
        field[position] = item
    return value


def parts(value: Array) -> list[Array]:
    return list(value[spelling(value.dtype)])


def tensors_in(value: Array) -> Iterator[Array]:
    """A tensor itself, or every tensor inside a container, in order."""
    if is_container(value.dtype):
        for part in parts(value):
            yield from tensors_in(part)
    else:
        yield value


def to_python(value: Array) -> Any:
    """Convert a value to what runtimes take: an array, a list, a dict, or None for an empty optional."""
    match kind_of(value.dtype):
        case "seq":
            return [to_python(part) for part in parts(value)]
        case "optional":
            return to_python(parts(value)[0]) if value.size else None
        case "map":
            keys, values = parts(value)
            return dict(zip(keys.tolist(), values.tolist(), strict=True))
    return value


def from_python(given: Any, dtype: DType) -> Array:
    """The reverse of `to_python`. A tensor keeps its own dtype, so that a wrong one shows."""
    kind = kind_of(dtype)
    if kind == "tensor":
        tensor = np.asarray(given)
        return tensor.astype(STRING) if tensor.dtype.kind == "U" else tensor
    held = held_by(dtype)
    if kind == "map":
        keys = sorted(given)
        return container(dtype, [np.array(keys, held[0]), np.array([given[key] for key in keys], held[1])])
    items = given if kind == "seq" else [] if given is None else [given]
    return container(dtype, [from_python(item, held[0]) for item in items])


def _element_name(dtype: DType) -> str:
    return _ONNX_NAMES.get(dtype.name, dtype.name)
