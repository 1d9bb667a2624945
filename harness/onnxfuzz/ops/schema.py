"""What ONNX's own schemas say about an operator: its dtypes, operands and attributes at each opset."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import onnx.defs
from onnx import helper

from onnxfuzz.case.containers import is_container, spelled
from onnxfuzz.case.model import ML, DType, Graph, Opaque, usual_version
from onnxfuzz.kernels.dtypes import BY_NAME, NAMES
from onnxfuzz.kernels.errors import InvalidOperands
from onnxfuzz.ops.description import Op
from onnxfuzz.ops.versions import schema_at

NEWEST_OPSET = onnx.defs.onnx_opset_version()
_KINDS = {int: "INT", float: "FLOAT", str: "STRING", Graph: "GRAPH", Opaque: "OPAQUE"}
_ORDER = {name: position for position, name in enumerate(BY_NAME)}


class Operand(NamedTuple):
    name: str
    optional: bool
    dtypes: tuple[DType, ...]
    """The allowed dtypes that have arithmetic, the simplest first. If there are none, all allowed dtypes."""
    group: str
    """Operands of one group share a dtype."""
    rare: tuple[DType, ...] = ()
    """The other allowed types: strings, the small types, and containers."""
    mixed: bool = False
    """Whether it is variadic, and each repetition may have another type."""

    def allows(self, dtype: DType) -> bool:
        return dtype in self.dtypes or dtype in self.rare


class Signature(NamedTuple):
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    variadic: bool
    """Whether the last input is variadic."""
    defaults: dict[str, Any] | None
    """The default of every attribute, or None where it has none. The whole is None if there is no schema."""
    required: frozenset[str]
    kinds: dict[str, str]
    """Each attribute's type, as `attribute_kind` spells it."""

    def input(self, position: int) -> Operand:
        return self.inputs[min(position, len(self.inputs) - 1)]

    @property
    def data(self) -> int | None:
        """The position of the data, which is the first input that has a choice of dtypes.

        It is None if only the output has a choice of tensor types, or if there is no input.
        """
        for position, operand in enumerate(self.inputs):
            if len(operand.dtypes + operand.rare) > 1:
                return position
        free = any(len(out.dtypes) > 1 and not is_container(out.dtypes[0]) for out in self.outputs)
        return None if free or not self.inputs else 0

    @property
    def main(self) -> Operand:
        """The operand whose dtype is said to be the node's."""
        position = self.data
        if position is None:
            return next((out for out in self.outputs if len(out.dtypes) > 1), self.outputs[0])
        return self.inputs[position]

    @property
    def dtypes(self) -> tuple[DType, ...]:
        return self.main.dtypes


def signature(op: Op, opset: int, version: int | None = None) -> Signature | None:
    """Return an operator's signature, or None if the opset lacks it.

    `version` is that of the operator's own domain, if the model states one. Opsets that have the same version
    of the operator give the same object.
    """
    if op.schema is not None:
        return _signature(op.schema)
    if not op.domain:
        return _registered(op.name, min(opset, NEWEST_OPSET), "")
    if op.domain == ML:
        return _registered(op.name, version or usual_version(ML, opset), ML)
    return _foreign(op.operands, op.dtypes)


def result_operand(name: str, opset: int) -> Operand:
    """The first output of a standard operator that the opset has."""
    return _signature_at(name, opset).outputs[0]


def accepts(name: str, opset: int, dtype: DType) -> bool:
    """Whether the first input of a standard operator that the opset has may be of this type."""
    return _signature_at(name, opset).inputs[0].allows(dtype)


def _signature_at(name: str, opset: int) -> Signature:
    found = _registered(name, min(opset, NEWEST_OPSET), "")
    if found is None:
        raise InvalidOperands(f"opset {opset} does not have {name}")
    return found


@cache
def _foreign(operands: tuple[str, ...], dtypes: tuple[DType, ...]) -> Signature:
    inputs = tuple(Operand(name.rstrip("?"), name.endswith("?"), dtypes, name) for name in operands)
    return Signature(inputs, (), False, None, frozenset(), {})


@cache
def _registered(name: str, version: int, domain: str) -> Signature | None:
    schema = schema_at(name, version, domain)
    return None if schema is None or schema.deprecated else _signature(schema)


@cache
def _signature(schema: onnx.defs.OpSchema) -> Signature:
    option = onnx.defs.OpSchema.FormalParameterOption
    constraints = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}

    def operand(formal: Any) -> Operand:
        types = [spelled(text) for text in constraints.get(formal.type_str, [formal.type_str])]
        allowed = sorted((dtype for dtype in types if NAMES[dtype] in _ORDER), key=_simplicity)
        dtypes = tuple(dtype for dtype in allowed if dtype in NAMES) or tuple(allowed)
        rare = tuple(dtype for dtype in allowed if dtype not in dtypes)
        optional = formal.option == option.Optional or (
            formal.option == option.Variadic and not formal.min_arity
        )
        return Operand(formal.name, optional, dtypes, formal.type_str, rare, not formal.is_homogeneous)

    return Signature(
        inputs=tuple(map(operand, schema.inputs)),
        outputs=tuple(map(operand, schema.outputs)),
        variadic=any(formal.option == option.Variadic for formal in schema.inputs),
        defaults={key: _default(attribute.default_value) for key, attribute in schema.attributes.items()},
        required=frozenset(key for key, attribute in schema.attributes.items() if attribute.required),
        kinds={key: str(attribute.type).rpartition(".")[2] for key, attribute in schema.attributes.items()},
    )


def _simplicity(dtype: DType) -> tuple[int, int, str]:
    nesting = "".join(dtype.names or ())
    return nesting.count("("), _ORDER[NAMES[dtype]], nesting


def _default(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute) if attribute.type else None
    return value.decode() if isinstance(value, bytes) else value


def attribute_kind(value: Any) -> str:
    if type(value) is tuple:
        return _KINDS.get(type(value[0]), "") + "S" if value else "EMPTY"
    return _KINDS.get(type(value)) or ("TYPE_PROTO" if isinstance(value, np.dtype) else "TENSOR")


def violation(sig: Signature, dtypes: tuple[DType | None, ...], attributes: Mapping[str, str]) -> str:
    """How a call with these input dtypes and attribute kinds breaks the schema, or ""."""
    if len(dtypes) > len(sig.inputs) and not sig.variadic:
        return "too many inputs"
    if sig.variadic and len(dtypes) < len(sig.inputs) - 1:
        return f"input {sig.inputs[len(dtypes)].name} must be listed, if only by an empty name"
    for position, operand in enumerate(sig.inputs):
        if not operand.optional and (position >= len(dtypes) or dtypes[position] is None):
            return f"input {operand.name} is missing"
    if sig.defaults is None:
        return ""
    groups: dict[str, DType] = {}
    for position, dtype in enumerate(dtypes):
        operand = sig.input(position)
        if dtype is None:
            continue
        if not operand.allows(dtype) or not (
            operand.mixed or groups.setdefault(operand.group, dtype) == dtype
        ):
            return f"input {operand.name} cannot be {dtype.names[0] if dtype.names else NAMES[dtype]}"
    if unknown := set(attributes) - sig.defaults.keys():
        return f"there is no attribute {min(unknown)}"
    for name, kind in attributes.items():
        if kind != sig.kinds[name] and not (kind == "EMPTY" and sig.kinds[name].endswith("S")):
            return f"attribute {name} must be of type {sig.kinds[name]}"
    missing = sig.required - set(attributes)
    return f"attribute {min(missing)} is missing" if missing else ""
