"""What ONNX's own schemas say about an operator: its dtypes, operands and attributes at each opset."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import onnx.defs
from onnx import helper

from onnxfuzz.case.model import DType, Graph, Opaque
from onnxfuzz.kernels.dtypes import NAMES
from onnxfuzz.ops.description import Op

NEWEST_OPSET = onnx.defs.onnx_opset_version()
_KINDS = {int: "INT", float: "FLOAT", str: "STRING", Graph: "GRAPH", Opaque: "OPAQUE"}
_SPELLINGS = {"float32": "float", "float64": "double"}
_TYPES = {f"tensor({_SPELLINGS.get(name, name)})": dtype for dtype, name in NAMES.items()}


class Operand(NamedTuple):
    name: str
    optional: bool
    dtypes: tuple[DType, ...]
    """The simplest first."""
    group: str
    """Operands of one group share a dtype."""


class Signature(NamedTuple):
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    variadic: bool
    """The last input repeats."""
    defaults: dict[str, Any] | None
    """Every attribute, with None where it has no default. None itself for an operator without a schema."""
    required: frozenset[str]
    kinds: dict[str, str]
    """Each attribute's type, as `attribute_kind` spells it."""

    def input(self, position: int) -> Operand:
        return self.inputs[min(position, len(self.inputs) - 1)]

    @property
    def dtypes(self) -> tuple[DType, ...]:
        """Of the data: the first input that has a choice, else the output."""
        choices = [operand.dtypes for operand in (*self.inputs, *self.outputs)]
        return next((dtypes for dtypes in choices if len(dtypes) > 1), choices[0])


def signature(op: Op, opset: int) -> Signature | None:
    """None where the opset lacks the operator."""
    return _foreign(op.operands, op.dtypes) if op.domain else _standard(op.name, min(opset, NEWEST_OPSET))


@cache
def _foreign(operands: tuple[str, ...], dtypes: tuple[DType, ...]) -> Signature:
    inputs = tuple(Operand(name.rstrip("?"), name.endswith("?"), dtypes, name) for name in operands)
    return Signature(inputs, (), False, None, frozenset(), {})


@cache
def _standard(name: str, opset: int) -> Signature | None:
    if not onnx.defs.has(name, opset):
        return None
    schema = onnx.defs.get_schema(name, opset)
    option = onnx.defs.OpSchema.FormalParameterOption

    def operand(formal: Any) -> Operand:
        dtypes = tuple(dtype for spelling, dtype in _TYPES.items() if spelling in formal.types)
        return Operand(formal.name, formal.option == option.Optional, dtypes, formal.type_str)

    return Signature(
        inputs=tuple(map(operand, schema.inputs)),
        outputs=tuple(map(operand, schema.outputs)),
        variadic=any(formal.option == option.Variadic for formal in schema.inputs),
        defaults={key: _default(attribute.default_value) for key, attribute in schema.attributes.items()},
        required=frozenset(key for key, attribute in schema.attributes.items() if attribute.required),
        kinds={key: str(attribute.type).rpartition(".")[2] for key, attribute in schema.attributes.items()},
    )


def _default(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute) if attribute.type else None
    return value.decode() if isinstance(value, bytes) else value


def attribute_kind(value: Any) -> str:
    if type(value) is tuple:
        return _KINDS.get(type(value[0]), "") + "S" if value else "EMPTY"
    return _KINDS.get(type(value), "TENSOR")


def violation(sig: Signature, dtypes: tuple[DType | None, ...], attributes: Mapping[str, str]) -> str:
    """How a call with these input dtypes and attribute kinds breaks the schema, or ""."""
    if len(dtypes) > len(sig.inputs) and not sig.variadic:
        return "too many inputs"
    for position, operand in enumerate(sig.inputs):
        if not operand.optional and (position >= len(dtypes) or dtypes[position] is None):
            return f"input {operand.name} is missing"
    if sig.defaults is None:
        return ""
    groups: dict[str, DType] = {}
    for position, dtype in enumerate(dtypes):
        operand = sig.input(position)
        if dtype is not None and (
            dtype not in operand.dtypes or groups.setdefault(operand.group, dtype) != dtype
        ):
            return f"input {operand.name} cannot be {dtype}"
    if unknown := set(attributes) - sig.defaults.keys():
        return f"there is no attribute {min(unknown)}"
    for name, kind in attributes.items():
        if kind != sig.kinds[name] and not (kind == "EMPTY" and sig.kinds[name].endswith("S")):
            return f"attribute {name} must be of type {sig.kinds[name]}"
    missing = sig.required - set(attributes)
    return f"attribute {min(missing)} is missing" if missing else ""
