"""A case as bytes: an ONNX model whose inputs have their feeds as initializers.

The metadata key `onnxfuzz` holds the format version and the run options. Protobuf messages concatenate, so
a model is put together from cached fragments, which is several times faster than building it anew.
"""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, helper, numpy_helper

from onnxfuzz.case.model import Array, Case, DType, Graph, Node, Opaque, Options, Port, Shape
from onnxfuzz.errors import BadInput, NewerFormat

FORMAT = 1
METADATA_KEY = "onnxfuzz"
_FIRST_OPTIONS = ("optimise", "threads", "disabled", "runs")
_ONNX_DOMAINS = ("", "ai.onnx")

# Tags of the length-delimited fields in onnx.proto.
_MODEL_GRAPH, _NODE_ATTRIBUTE, _TENSOR_RAW_DATA = b"\x3a", b"\x2a", b"\x4a"
_GRAPH_NODE, _GRAPH_INITIALIZER, _GRAPH_INPUT, _GRAPH_OUTPUT = b"\x0a", b"\x2a", b"\x5a", b"\x62"
_VALUE_TYPE, _TYPE_TENSOR, _TYPE_SHAPE = b"\x12", b"\x0a", b"\x12"
_GRAPH_NAME = onnx.GraphProto(name="case").SerializeToString()


def model_bytes(graph: Graph) -> bytes:
    """The plain ONNX model, at the lowest IR version that its opset allows so that old runtimes load it."""
    if graph.serialised is None:
        parts = [_GRAPH_NAME]
        parts += [_node(node) for node in graph.nodes]
        parts += [_initializer(name, value) for name, value in graph.constants.items()]
        parts += [_port(_GRAPH_INPUT, port) for port in graph.inputs]
        parts += [_port(_GRAPH_OUTPUT, port) for port in graph.outputs]
        domains = () if graph.foreign else tuple(sorted({node.domain for node in graph.nodes if node.domain}))
        body = _field(_MODEL_GRAPH, b"".join(parts))
        graph.serialised = _header(graph.opset, domains) + body + graph.foreign
    return graph.serialised


def encode(case: Case) -> bytes:
    feeds = [_initializer(port.name, feed) for port, feed in zip(case.graph.inputs, case.feeds, strict=True)]
    return model_bytes(case.graph) + _field(_MODEL_GRAPH, b"".join(feeds)) + _metadata(case.options)


def decode(data: bytes) -> Case:
    """The case that `encode` wrote. Anything else raises `BadInput`."""
    try:
        model = onnx.ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError) as error:
        raise BadInput("not an ONNX model, or cut short") from error
    options = stored_options(model)
    if options is None:
        raise BadInput("not a stored case: the model has no onnxfuzz metadata")
    try:
        fed = {value.name for value in model.graph.input}
        feeds = {t.name: to_array(t) for t in model.graph.initializer if t.name in fed}
        graph = to_graph(model, fed)
        return Case(graph, tuple(feeds[port.name] for port in graph.inputs), options)
    except (KeyError, ValueError, TypeError) as error:
        raise BadInput(f"a damaged case: {error}") from error


def stored_options(model: onnx.ModelProto) -> Options | None:
    """The run options of a stored case, or None for any other model."""
    texts = [entry.value for entry in model.metadata_props if entry.key == METADATA_KEY]
    if not texts:
        return None
    try:
        fields = json.loads(texts[-1])
        if fields["format"] > FORMAT:
            raise NewerFormat(
                f"case format {fields['format']} is from a newer onnxfuzz; this one reads {FORMAT}"
            )
        threads, runs = (min(max(int(fields[key]), 1), 64) for key in ("threads", "runs"))
        disabled, settings = (tuple(map(str, fields.get(key, ()))) for key in ("disabled", "settings"))
        lossy, cpu = bool(fields.get("lossy")), str(fields.get("cpu", ""))
        return Options(bool(fields["optimise"]), threads, disabled, runs, lossy, settings, cpu)
    except (KeyError, ValueError, TypeError) as error:
        raise BadInput(f"damaged onnxfuzz metadata: {error}") from error


def to_graph(model: onnx.ModelProto, fed: set[str]) -> Graph:
    """The graph of a model, with the inputs named in `fed`, and other initializers as constants."""
    own = [entry.version for entry in model.opset_import if entry.domain in _ONNX_DOMAINS]
    others = [entry for entry in model.opset_import if entry.domain not in _ONNX_DOMAINS]
    foreign = onnx.ModelProto(opset_import=others, functions=model.functions)
    if model.functions:
        foreign.ir_version = model.ir_version
    if model.graph.sparse_initializer:
        foreign.graph.sparse_initializer.extend(model.graph.sparse_initializer)
    return Graph(
        nodes=tuple(_to_node(node) for node in model.graph.node),
        inputs=tuple(to_port(value) for value in model.graph.input if value.name in fed),
        constants={t.name: to_array(t) for t in model.graph.initializer if t.name not in fed},
        outputs=tuple(to_port(value) for value in model.graph.output),
        opset=own[0] if own else 13,
        foreign=foreign.SerializeToString(),
    )


def to_array(tensor: onnx.TensorProto) -> Array:
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise ValueError(f"tensor {tensor.name!r} refers to external data")
    return numpy_helper.to_array(tensor)


def to_port(value: onnx.ValueInfoProto) -> Port:
    tensor = value.type.tensor_type
    if not tensor.elem_type:
        raise ValueError(f"{value.name!r} is not declared as a tensor")
    dims = tuple(d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in tensor.shape.dim)
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return Port(value.name, dtype, dims if tensor.HasField("shape") else None)


def _to_node(node: onnx.NodeProto) -> Node:
    attrs = {attribute.name: _to_attr(attribute) for attribute in node.attribute}
    domain = "" if node.domain in _ONNX_DOMAINS else node.domain
    return Node(node.op_type, tuple(node.input), tuple(node.output), attrs, domain)


def _to_attr(attribute: AttributeProto) -> Any:
    match attribute.type:
        case AttributeProto.INT:
            return attribute.i
        case AttributeProto.FLOAT:
            return attribute.f
        case AttributeProto.INTS:
            return tuple(attribute.ints)
        case AttributeProto.FLOATS if attribute.floats:
            return tuple(attribute.floats)
        case AttributeProto.STRING if attribute.s.isascii():
            return attribute.s.decode()
        case AttributeProto.STRINGS if attribute.strings and all(s.isascii() for s in attribute.strings):
            return tuple(s.decode() for s in attribute.strings)
        case AttributeProto.TENSOR:
            return to_array(attribute.t)
    return Opaque(attribute.SerializeToString(), tuple(_names_read(attribute)))


def _names_read(attribute: AttributeProto) -> Iterator[str]:
    for graph in [attribute.g, *attribute.graphs]:
        yield from (value.name for value in graph.output)
        for node in graph.node:
            yield from node.input
            for inner in node.attribute:
                yield from _names_read(inner)


@lru_cache(maxsize=1 << 12)
def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _field(tag: bytes, payload: bytes) -> bytes:
    return tag + _varint(len(payload)) + payload


@lru_cache(maxsize=256)
def _header(opset: int, domains: tuple[str, ...]) -> bytes:
    imports = [helper.make_opsetid("", opset), *(helper.make_opsetid(domain, 1) for domain in domains)]
    try:
        # Before IR 4, every constant had to be an input too.
        ir_version = max(4, helper.find_min_ir_version_for(imports[:1]))
    except ValueError:
        ir_version = onnx.IR_VERSION
    return bytes(onnx.ModelProto(ir_version=ir_version, opset_import=imports).SerializeToString())


@lru_cache(maxsize=256)
def _metadata(options: Options) -> bytes:
    # A corpus names its files by their content, so a key that format 1 began without is left out when unset.
    fields = {key: value for key, value in options._asdict().items() if value or key in _FIRST_OPTIONS}
    text = json.dumps({"format": FORMAT, **fields}, separators=(",", ":"))
    entry = onnx.StringStringEntryProto(key=METADATA_KEY, value=text)
    return bytes(onnx.ModelProto(metadata_props=[entry]).SerializeToString())


def _port(tag: bytes, port: Port) -> bytes:
    return _field(tag, _value_name(port.name) + _value_type(port.dtype, port.shape))


@lru_cache(maxsize=1 << 10)
def _value_name(name: str) -> bytes:
    return bytes(onnx.ValueInfoProto(name=name).SerializeToString())


@lru_cache(maxsize=1 << 12)
def _value_type(dtype: DType, shape: tuple[int | str | None, ...] | None) -> bytes:
    tensor = _element_type(dtype) + (
        b"" if shape is None else _field(_TYPE_SHAPE, b"".join(map(_dimension, shape)))
    )
    return _field(_VALUE_TYPE, _field(_TYPE_TENSOR, tensor))


@lru_cache(maxsize=64)
def _element_type(dtype: DType) -> bytes:
    return bytes(onnx.TypeProto.Tensor(elem_type=helper.np_dtype_to_tensor_dtype(dtype)).SerializeToString())


@lru_cache(maxsize=1 << 12)
def _dimension(size: int | str | None) -> bytes:
    shape = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [size]).tensor_type.shape
    return bytes(shape.SerializeToString())


def _node(node: Node) -> bytes:
    payload = _wiring(node.op, node.inputs, node.outputs, node.domain)
    for name, value in node.attrs.items():
        if isinstance(value, Opaque):
            payload += _field(_NODE_ATTRIBUTE, value.proto)
        elif isinstance(value, np.ndarray):
            attribute = helper.make_attribute(name, numpy_helper.from_array(value))
            payload += _field(_NODE_ATTRIBUTE, attribute.SerializeToString())
        else:
            element = value[0] if value and isinstance(value, tuple) else value
            payload += _attribute(name, value, type(element).__name__)
    return _field(_GRAPH_NODE, payload)


@lru_cache(maxsize=1 << 12)
def _wiring(op: str, inputs: tuple[str, ...], outputs: tuple[str, ...], domain: str) -> bytes:
    node = onnx.NodeProto(op_type=op, input=inputs, output=outputs, domain=domain or None)
    return bytes(node.SerializeToString())


@lru_cache(maxsize=1 << 12)
def _attribute(name: str, value: Any, element: str) -> bytes:
    """`element` is part of the cache key, because 1 and 1.0 are equal keys but different attributes."""
    kind = AttributeProto.INTS if element == "tuple" else None
    return _field(_NODE_ATTRIBUTE, helper.make_attribute(name, value, attr_type=kind).SerializeToString())


def _initializer(name: str, value: Array) -> bytes:
    head = _tensor_head(name, value.dtype)
    if head is None:
        return _field(_GRAPH_INITIALIZER, numpy_helper.from_array(value, name).SerializeToString())
    return _field(_GRAPH_INITIALIZER, _dims(value.shape) + head + _field(_TENSOR_RAW_DATA, value.tobytes()))


@lru_cache(maxsize=1 << 12)
def _dims(shape: Shape) -> bytes:
    return bytes(onnx.TensorProto(dims=shape).SerializeToString())


@lru_cache(maxsize=1 << 12)
def _tensor_head(name: str, dtype: DType) -> bytes | None:
    """None for strings and packed types, whose memory is not their raw data."""
    if not (dtype.isbuiltin == 1 and dtype.kind in "biuf") and dtype.name != "bfloat16":
        return None
    return bytes(
        onnx.TensorProto(name=name, data_type=helper.np_dtype_to_tensor_dtype(dtype)).SerializeToString()
    )
