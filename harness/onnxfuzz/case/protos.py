"""Converting ONNX's protobuf messages to our graphs and values, and our values to messages."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, SequenceProto, helper, numpy_helper

from onnxfuzz.case import containers
from onnxfuzz.case.model import (
    UNTYPED,
    Array,
    Declared,
    DType,
    Function,
    Graph,
    Node,
    Opaque,
    Port,
    Reference,
)

_ONNX_DOMAINS = ("", "ai.onnx")
_MESSAGES: dict[str, Any] = {
    "tensor": onnx.TensorProto,
    "seq": SequenceProto,
    "optional": onnx.OptionalProto,
    "map": onnx.MapProto,
}
_FIELDS = {"tensor": "tensor", "seq": "sequence", "optional": "optional", "map": "map"}
"""What a container's message calls the field for elements of each kind."""


def to_graph(model: onnx.ModelProto, fed: set[str], mapped: Mapping[str, Array] | None = None) -> Graph:
    """The graph of a model, with the inputs named in `fed`, and other initializers as constants.

    `mapped` has the values of the initializers whose data the message does not hold.
    """
    opset, opsets = _opsets(model.opset_import, 13)
    graph = _to_graph(model.graph, opset, fed, mapped or {})
    graph.opsets = opsets
    graph.functions = tuple(to_function(function, opset) for function in model.functions)
    if model.graph.sparse_initializer:
        sparse = onnx.GraphProto(sparse_initializer=model.graph.sparse_initializer)
        graph.foreign = onnx.ModelProto(graph=sparse).SerializeToString()
    for port in graph.inputs:
        if port.dtype == UNTYPED:
            raise ValueError(f"{port.name!r} is not declared as a tensor, a sequence, an optional or a map")
    return graph


def to_function(function: onnx.FunctionProto, opset: int) -> Function:
    """Convert a function. `opset` is used if the function imports no standard opset."""
    opset, opsets = _opsets(function.opset_import, opset)
    attrs = dict.fromkeys(function.attribute) | {a.name: _to_attr(a, opset) for a in function.attribute_proto}
    return Function(
        function.name,
        _domain(function.domain),
        tuple(function.input),
        tuple(function.output),
        tuple(to_node(node, opset) for node in function.node),
        attrs,
        opset,
        opsets,
        function.overload,
    )


def to_node(node: onnx.NodeProto, opset: int) -> Node:
    attrs = {attribute.name: _to_attr(attribute, opset) for attribute in node.attribute}
    # Protobuf gives bytes for a name that is not UTF-8.
    name = node.name if isinstance(node.name, str) else ""
    return Node(
        node.op_type, tuple(node.input), tuple(node.output), attrs, _domain(node.domain), name, node.overload
    )


def to_array(tensor: onnx.TensorProto) -> Array:
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise ValueError(f"tensor {tensor.name!r} refers to external data")
    return numpy_helper.to_array(tensor)


def to_port(value: onnx.ValueInfoProto) -> Port:
    dtype, shape = _to_type(value.type)
    return Port(value.name, dtype, None, shape) if dtype.names else Port(value.name, dtype, shape)


def parse_value(data: bytes, dtype: DType) -> Array:
    """Parse a value from a test folder.

    `dtype` is needed because the bytes do not name their message type.
    """
    return _to_value(_MESSAGES[containers.kind_of(dtype)].FromString(data), dtype)


def value_proto(value: Array, name: str = "") -> Any:
    """A `TensorProto`, `SequenceProto`, `OptionalProto` or `MapProto`."""
    kind = containers.kind_of(value.dtype)
    if kind == "tensor":
        return numpy_helper.from_array(value, name)
    held, parts = containers.held_by(value.dtype), containers.parts(value)
    if kind == "map":
        keys, values = parts
        listed = containers.container(containers.sequence_of(held[1]), [np.array(v, held[1]) for v in values])
        key_type = helper.np_dtype_to_tensor_dtype(held[0])
        entries = {"string_keys": map(str.encode, keys)} if held[0].hasobject else {"keys": keys.tolist()}
        return onnx.MapProto(name=name, key_type=key_type, values=value_proto(listed), **entries)
    field, protos = _FIELDS[containers.kind_of(held[0])], [value_proto(part) for part in parts]
    content = {f"{field}_values": protos} if kind == "seq" else {f"{field}_value": proto for proto in protos}
    message = _MESSAGES[kind]
    return message(name=name, elem_type=getattr(message, field.upper()), **content)


def type_proto(dtype: DType, shape: Declared) -> onnx.TypeProto:
    """Return the `TypeProto` of a dtype. For a container, `shape` is that of the innermost tensors."""
    kind = containers.kind_of(dtype)
    if kind == "tensor":
        return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), shape)
    held = containers.held_by(dtype)
    inner = type_proto(held[-1], shape)
    if kind == "map":
        return helper.make_map_type_proto(helper.np_dtype_to_tensor_dtype(held[0]), inner)
    return helper.make_sequence_type_proto(inner) if kind == "seq" else helper.make_optional_type_proto(inner)


def _to_value(proto: Any, dtype: DType) -> Array:
    kind = containers.kind_of(dtype)
    if kind == "tensor":
        return to_array(proto)
    held = containers.held_by(dtype)
    if kind == "map":
        keys = [key.decode() for key in proto.string_keys] or proto.keys
        values = [to_array(tensor).item() for tensor in proto.values.tensor_values]
        return containers.from_python(dict(zip(keys, values, strict=True)), dtype)
    field = f"{_FIELDS[containers.kind_of(held[0])]}_value"
    if kind == "seq":
        items = getattr(proto, f"{field}s")
    else:
        items = [getattr(proto, field)] if proto.HasField(field) else []
    return containers.container(dtype, [_to_value(item, held[0]) for item in items])


def _to_type(declared: onnx.TypeProto) -> tuple[DType, Declared]:
    match declared.WhichOneof("value"):
        case "tensor_type" if declared.tensor_type.elem_type:
            tensor = declared.tensor_type
            dims = (d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in tensor.shape.dim)
            return _to_dtype(tensor.elem_type), tuple(dims) if tensor.HasField("shape") else None
        case "sequence_type":
            inner, shape = _to_type(declared.sequence_type.elem_type)
            dtype = containers.sequence_of(inner)
        case "optional_type":
            inner, shape = _to_type(declared.optional_type.elem_type)
            dtype = containers.optional_of(inner)
        case "map_type":
            inner, shape = _to_type(declared.map_type.value_type)
            dtype = containers.map_of(_to_dtype(declared.map_type.key_type), inner)
        case _:
            return UNTYPED, None
    return (UNTYPED, None) if inner == UNTYPED else (dtype, shape)


def _to_dtype(code: int) -> DType:
    return np.dtype(helper.tensor_dtype_to_np_dtype(code))


def _to_graph(graph: onnx.GraphProto, opset: int, fed: set[str], mapped: Mapping[str, Array]) -> Graph:
    constants = [tensor for tensor in graph.initializer if tensor.name not in fed]
    return Graph(
        nodes=tuple(to_node(node, opset) for node in graph.node),
        inputs=tuple(to_port(value) for value in graph.input if value.name in fed),
        constants={t.name: mapped[t.name] if t.name in mapped else to_array(t) for t in constants},
        outputs=tuple(to_port(value) for value in graph.output),
        opset=opset,
    )


def _to_attr(attribute: AttributeProto, opset: int) -> Any:
    if attribute.ref_attr_name:
        return Reference(attribute.ref_attr_name, AttributeProto.AttributeType.Name(attribute.type))
    match attribute.type:
        case AttributeProto.INT:
            return attribute.i
        case AttributeProto.FLOAT:
            return attribute.f
        case AttributeProto.INTS:
            return tuple(attribute.ints)
        case AttributeProto.FLOATS if attribute.floats:
            return tuple(attribute.floats)
        case AttributeProto.STRING if _is_text(attribute.s):
            return attribute.s.decode()
        case AttributeProto.STRINGS if attribute.strings and all(map(_is_text, attribute.strings)):
            return tuple(s.decode() for s in attribute.strings)
        case AttributeProto.TENSOR:
            return to_array(attribute.t)
        case AttributeProto.GRAPH if not attribute.g.sparse_initializer:
            fed = {value.name for value in attribute.g.input} - {t.name for t in attribute.g.initializer}
            return _to_graph(attribute.g, opset, fed, {})
        case AttributeProto.TYPE_PROTO if (dtype := _to_type(attribute.tp)[0]) != UNTYPED:
            return dtype
    return Opaque(attribute.SerializeToString(), tuple(_names_read(attribute)))


def _is_text(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def _names_read(attribute: AttributeProto) -> Iterator[str]:
    for graph in [attribute.g, *attribute.graphs]:
        yield from (value.name for value in graph.output)
        for node in graph.node:
            yield from node.input
            for inner in node.attribute:
                yield from _names_read(inner)


def _opsets(imports: Iterable[onnx.OperatorSetIdProto], default: int) -> tuple[int, dict[str, int]]:
    versions: dict[str, int] = {}
    for entry in imports:
        versions.setdefault(_domain(entry.domain), entry.version)
    return versions.pop("", default), versions


def _domain(name: str) -> str:
    return "" if name in _ONNX_DOMAINS else name
