"""Converting between older forms of an operator and the newest, for which kernels and draws are written.

Many operands were attributes once, such as the axes of Squeeze or the limits of Clip. ONNX's schemas say
which: an attribute that the newest version lacks, and that has the name of one of its inputs.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import onnx.defs

from onnxfuzz.case.model import Array, Attrs, DType
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FLOAT32, INT64

NEGATIVE_AXES_SINCE = 11
_RENAMED = {("Pad", "value"): "constant_value", ("TopK", "k"): "K"}
_Kind = onnx.defs.OpSchema.AttrType


class Moved(NamedTuple):
    """An attribute that later became an input."""

    position: int
    is_list: bool
    dtype: DType | None
    """The input's dtype, or None if it is that of the operator's data."""
    rank: int
    """The input's rank."""
    default: Any


@cache
def schema_at(name: str, opset: int, domain: str) -> onnx.defs.OpSchema | None:
    """Return ONNX's schema for an operator, or None if the opset lacks it.

    ONNX returns a new copy at each call. Here, all the opsets that have one version share one object.
    """
    if not onnx.defs.has(name, opset, domain):
        return None
    schema = onnx.defs.get_schema(name, opset, domain)
    return schema if schema.since_version == opset else schema_at(name, schema.since_version, domain)


@cache
def moved(key: str, opset: int) -> Mapping[str, Moved]:
    """The attributes of an operator at `opset` that are inputs in its newest version."""
    if (schema := schema_at(key, opset, "")) is None:
        return {}
    if schema.since_version != opset:
        return moved(key, schema.since_version)
    inputs = onnx.defs.get_schema(key).inputs
    positions = {formal.name: position for position, formal in enumerate(inputs)}
    found = {}
    for name, attribute in schema.attributes.items():
        position = positions.get(_RENAMED.get((key, name), name))
        if position is not None:
            is_list, whole = (attribute.type in pair for pair in _KINDS)
            dtype = INT64 if whole else None if inputs[position].type_str == inputs[0].type_str else FLOAT32
            given = attribute.default_value
            default = onnx.helper.get_attribute_value(given) if given.type else None
            found[name] = Moved(position, is_list, dtype, int(is_list or key == "TopK"), default)
    return found


_KINDS = ((_Kind.INTS, _Kind.FLOATS), (_Kind.INTS, _Kind.INT))


def newest_form(moves: Mapping[str, Moved], inputs: Sequence[Any], attrs: Attrs) -> tuple[list[Any], Attrs]:
    """The operands and attributes of a call, with the attributes in `moves` made operands."""
    operands = list(inputs)
    for name, move in moves.items():
        value = attrs.get(name, move.default)
        if value is not None:
            operands += [None] * (move.position + 1 - len(operands))
            dtype = inputs[0].dtype if move.dtype is None else move.dtype
            operands[move.position] = Bounds.exactly(np.array(value, dtype, ndmin=move.rank))
    return operands, {name: value for name, value in attrs.items() if name not in moves}


def attribute_for(move: Moved, values: Array) -> Any:
    """Return the attribute value that is equivalent to an operand with these values, or None to omit it."""
    numbers = values.astype(INT64 if move.dtype == INT64 else FLOAT32).ravel().tolist()
    return None if not numbers else tuple(numbers) if move.is_list else numbers[0]


def has_negative_axis(attrs: Attrs) -> bool:
    axes = attrs.get("axes", attrs.get("axis", 0))
    return axes < 0 if type(axes) is int else bool(np.min(axes, initial=0) < 0)


def from_the_front(attrs: Attrs, rank: int) -> dict[str, Any]:
    if "axes" in attrs:
        return {**attrs, "axes": tuple(axis + rank * (axis < 0) for axis in attrs["axes"])}
    return {**attrs, "axis": attrs["axis"] + rank}


@cache
def added_later(key: str, opset: int) -> tuple[frozenset[str], int | None]:
    """The attributes that the operator got after `opset`, and how many inputs it had then if it got more."""
    if (old := schema_at(key, opset, "")) is None:
        return frozenset(), None
    if old.since_version != opset:
        return added_later(key, old.since_version)
    new = onnx.defs.get_schema(key)
    count = old.max_input if old.max_input < new.max_input else None
    return frozenset(new.attributes) - frozenset(old.attributes), count
