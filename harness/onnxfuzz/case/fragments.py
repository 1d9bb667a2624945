"""A graph as the bytes of an ONNX model.

Protobuf messages concatenate, so a model is put together from cached fragments, which is several times faster
than building it anew.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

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
    Shape,
    usual_version,
    walk,
)
from onnxfuzz.case.protos import type_proto

# Tags of the length-delimited fields in onnx.proto.
_MODEL_GRAPH, _MODEL_FUNCTION, _TENSOR_RAW_DATA = b"\x3a", b"\xca\x01", b"\x4a"
_NODE_ATTRIBUTE, _ATTRIBUTE_GRAPH, _FUNCTION_NODE, _FUNCTION_DEFAULT = b"\x2a", b"\x32", b"\x3a", b"\x5a"
_GRAPH_NODE, _GRAPH_INITIALIZER, _GRAPH_INPUT, _GRAPH_OUTPUT = b"\x0a", b"\x2a", b"\x5a", b"\x62"
_VALUE_TYPE, _TYPE_TENSOR, _TYPE_SHAPE = b"\x12", b"\x0a", b"\x12"


def is_raw(dtype: DType) -> bool:
    """Whether an array's memory is also its tensor's raw data. It is not for strings and packed types."""
    return (dtype.isbuiltin == 1 and dtype.kind in "biuf") or dtype.name.startswith(("bfloat16", "float8"))


def tensor(name: str, value: Array) -> bytes:
    head = _tensor_head(name, value.dtype)
    if head is None:
        return bytes(numpy_helper.from_array(value, name).SerializeToString())
    return _dims(value.shape) + head + field(_TENSOR_RAW_DATA, value.tobytes())


def model(graph: Graph, stored: Callable[[str, Array], bytes] = tensor) -> bytes:
    """Serialise a graph at the lowest IR version that it allows, so that old runtimes load it.

    `stored` gives the `TensorProto` of each constant of the outermost graph.
    """
    used = {node.domain for node in graph.all_nodes() if node.domain}
    data = _header(graph.opset, tuple(sorted(used - graph.opsets.keys())))
    data += field(_MODEL_GRAPH, _graph("case", graph, stored))
    if graph.opsets:
        data += onnx.ModelProto(opset_import=_imports(graph.opsets)).SerializeToString()
    if graph.functions:
        ir_version = max(_ir_version(graph.opset), *map(_ir_version_for, graph.functions))
        data += onnx.ModelProto(ir_version=ir_version).SerializeToString()
        data += b"".join(field(_MODEL_FUNCTION, _function(f, graph)) for f in graph.functions)
    return data + graph.foreign


def initializers(named: Iterable[tuple[str, Array]]) -> bytes:
    """Return bytes that add these initializers to a model's graph when they are appended to the model."""
    return field(_MODEL_GRAPH, b"".join([field(_GRAPH_INITIALIZER, tensor(*item)) for item in named]))


def _graph(name: str, graph: Graph, stored: Callable[[str, Array], bytes] = tensor) -> bytes:
    parts = [_graph_name(name)]
    parts += [field(_GRAPH_NODE, _node(node)) for node in graph.nodes]
    parts += [field(_GRAPH_INITIALIZER, stored(*item)) for item in graph.constants.items()]
    parts += [_port(_GRAPH_INPUT, port) for port in graph.inputs]
    parts += [_port(_GRAPH_OUTPUT, port) for port in graph.outputs]
    return b"".join(parts)


@lru_cache(maxsize=64)
def _graph_name(name: str) -> bytes:
    return bytes(onnx.GraphProto(name=name).SerializeToString())


def _function(function: Function, graph: Graph) -> bytes:
    used = sorted({node.domain for node in walk(function.nodes) if node.domain})
    opsets = {"": function.opset} | {domain: graph.version(domain) for domain in used} | dict(function.opsets)
    head = onnx.FunctionProto(
        name=function.name,
        domain=function.domain,
        overload=function.overload or None,
        input=function.inputs,
        output=function.outputs,
        attribute=[name for name, default in function.attrs.items() if default is None],
        opset_import=_imports(opsets),
    )
    parts = [field(_FUNCTION_NODE, _node(node)) for node in function.nodes]
    parts += [field(_FUNCTION_DEFAULT, _attribute(*a)) for a in function.attrs.items() if a[1] is not None]
    return bytes(head.SerializeToString()) + b"".join(parts)


@lru_cache(maxsize=1 << 12)
def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def field(tag: bytes, payload: bytes) -> bytes:
    return tag + _varint(len(payload)) + payload


@lru_cache(maxsize=256)
def _header(opset: int, domains: tuple[str, ...]) -> bytes:
    imports = _imports({domain: usual_version(domain, opset) for domain in ("", *domains)})
    return bytes(onnx.ModelProto(ir_version=_ir_version(opset), opset_import=imports).SerializeToString())


def _imports(versions: Mapping[str, int]) -> list[onnx.OperatorSetIdProto]:
    return [helper.make_opsetid(domain, version) for domain, version in versions.items()]


def _ir_version(opset: int) -> int:
    try:
        # Before IR 4, every constant had to be an input too.
        return max(4, helper.find_min_ir_version_for(_imports({"": opset})))
    except ValueError:
        return int(onnx.IR_VERSION)


def _ir_version_for(function: Function) -> int:
    """Functions came with IR 8, defaults of their attributes with 9, and overloads with 10."""
    return 10 if function.overload else 9 if any(v is not None for v in function.attrs.values()) else 8


def _port(tag: bytes, port: Port) -> bytes:
    return field(tag, _value_name(port.name) + _value_type(port.dtype, port.shape, port.element_shape))


@lru_cache(maxsize=1 << 10)
def _value_name(name: str) -> bytes:
    return bytes(onnx.ValueInfoProto(name=name).SerializeToString())


@lru_cache(maxsize=1 << 12)
def _value_type(dtype: DType, shape: Declared, element_shape: Declared) -> bytes:
    if dtype == UNTYPED:
        return b""
    if dtype.names:
        return field(_VALUE_TYPE, type_proto(dtype, element_shape).SerializeToString())
    tensor = _element_type(dtype) + (
        b"" if shape is None else field(_TYPE_SHAPE, b"".join(map(_dimension, shape)))
    )
    return field(_VALUE_TYPE, field(_TYPE_TENSOR, tensor))


@lru_cache(maxsize=64)
def _element_type(dtype: DType) -> bytes:
    return bytes(onnx.TypeProto.Tensor(elem_type=helper.np_dtype_to_tensor_dtype(dtype)).SerializeToString())


@lru_cache(maxsize=1 << 12)
def _dimension(size: int | str | None) -> bytes:
    shape = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [size]).tensor_type.shape
    return bytes(shape.SerializeToString())


def _node(node: Node) -> bytes:
    payload = _wiring(node.op, node.inputs, node.outputs, node.domain)
    if node.name or node.overload:
        payload += onnx.NodeProto(name=node.name or None, overload=node.overload or None).SerializeToString()
    for name, value in node.attrs.items():
        payload += field(_NODE_ATTRIBUTE, _attribute(name, value))
    return payload


@lru_cache(maxsize=1 << 12)
def _wiring(op: str, inputs: tuple[str, ...], outputs: tuple[str, ...], domain: str) -> bytes:
    node = onnx.NodeProto(op_type=op, input=inputs, output=outputs, domain=domain or None)
    return bytes(node.SerializeToString())


def _attribute(name: str, value: Any) -> bytes:
    if isinstance(value, Opaque):
        return value.proto
    if isinstance(value, Graph):
        head = AttributeProto(name=name, type=AttributeProto.GRAPH)
        return bytes(head.SerializeToString()) + field(_ATTRIBUTE_GRAPH, _graph(name, value))
    if isinstance(value, np.ndarray):
        return bytes(helper.make_attribute(name, numpy_helper.from_array(value)).SerializeToString())
    if isinstance(value, np.dtype):
        return bytes(helper.make_attribute(name, type_proto(value, None)).SerializeToString())
    element = value[0] if value and isinstance(value, tuple) else value
    return _plain_attribute(name, value, type(element).__name__)


@lru_cache(maxsize=1 << 12)
def _plain_attribute(name: str, value: Any, element: str) -> bytes:
    """`element` is part of the cache key, because 1 and 1.0 are equal keys but different attributes."""
    if isinstance(value, Reference):
        return bytes(AttributeProto(name=name, ref_attr_name=value.name, type=value.kind).SerializeToString())
    kind = AttributeProto.INTS if element == "tuple" else None
    return bytes(helper.make_attribute(name, value, attr_type=kind).SerializeToString())


@lru_cache(maxsize=1 << 12)
def _dims(shape: Shape) -> bytes:
    return bytes(onnx.TensorProto(dims=shape).SerializeToString())


@lru_cache(maxsize=1 << 12)
def _tensor_head(name: str, dtype: DType) -> bytes | None:
    if not is_raw(dtype):
        return None
    return bytes(
        onnx.TensorProto(name=name, data_type=helper.np_dtype_to_tensor_dtype(dtype)).SerializeToString()
    )
