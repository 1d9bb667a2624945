"""Tensors and models as Python source that rebuilds them bit for bit. Any text goes in through `ascii`."""

import keyword
import math
from typing import Any

import numpy as np
import onnx
from onnx import helper

from onnxfuzz.case import codec
from onnxfuzz.case.model import Array, DType, Graph, Node, Opaque, Port

_MAX_ELEMENTS = 96
_MAX_NODES = 16


class TooLarge(Exception):
    """It cannot be written out in a few readable lines, so the script must read it from a file."""


def array_source(value: Array) -> str:
    dtype = dtype_source(value.dtype)
    if value.size == 0:
        return f"np.zeros({value.shape}, {dtype})"
    flat = value.reshape(-1)
    if value.size > 4 and not value.dtype.hasobject and flat.tobytes() == flat[:1].tobytes() * value.size:
        return f"np.full({value.shape}, {_element(flat[:1])}, {dtype})"
    if value.size > _MAX_ELEMENTS:
        raise TooLarge
    items = [_element(flat[index : index + 1]) for index in range(value.size)]
    if value.ndim > 2 or (value.ndim == 2 and value.shape[0] > 4):
        return f"np.array([{', '.join(items)}], {dtype}).reshape{value.shape}"
    for size in reversed(value.shape):
        items = [f"[{', '.join(items[start : start + size])}]" for start in range(0, len(items), size)]
    return f"np.array({items[0]}, {dtype})"


def dtype_source(dtype: DType) -> str:
    if dtype.isbuiltin == 2:
        return f"ml_dtypes.{dtype.name}"
    return {"b": "bool", "O": "object"}.get(dtype.kind, f"np.{dtype.name}")


def _element(one: Array) -> str:
    """`one` has a single element. The shortest spelling that comes back as the same bits."""
    if one.dtype.hasobject:
        return ascii(one[0])
    if one.dtype.kind in "biu" or "int" in one.dtype.name:
        return repr(one.item())
    if one.dtype.kind == "c":
        raise TooLarge
    with np.errstate(all="ignore"):
        exact = float(one[0])
        sign = "-" if math.copysign(1, exact) < 0 else ""
        for text in (f"{sign}nan",) if math.isnan(exact) else (repr(float(str(one[0]))), repr(exact)):
            if np.array([float(text)], one.dtype).tobytes() == one.tobytes():
                return text.replace("nan", "np.nan").replace("inf", "np.inf")
    bits = one.view(f"u{one.itemsize}")[0]  # A NaN with a payload.
    return f"np.uint{one.itemsize * 8}({bits:#x}).view({dtype_source(one.dtype)})"


def model_source(graph: Graph) -> list[str]:
    """Lines that leave the serialised model in `model`."""
    proto = onnx.ModelProto.FromString(codec.model_bytes(graph))
    if len(graph.nodes) > _MAX_NODES or proto.functions or proto.graph.sparse_initializer:
        raise TooLarge
    constants = [
        f"numpy_helper.from_array({array_source(v)}, {text(name)})" for name, v in graph.constants.items()
    ]
    arguments = "graph_inputs, graph_outputs" + (", constants" if constants else "")
    opsets = ", ".join(
        f"helper.make_opsetid({text(one.domain)}, {one.version})" for one in proto.opset_import
    )
    return [
        *listing("nodes = [", [_node(node) for node in graph.nodes], "]"),
        *listing("graph_inputs = [", [_port(port) for port in graph.inputs], "]"),
        *listing("graph_outputs = [", [_port(port) for port in graph.outputs], "]"),
        *(listing("constants = [", constants, "]") if constants else ()),
        f'graph = helper.make_graph(nodes, "repro", {arguments})',
        f"model = helper.make_model(graph, opset_imports=[{opsets}], ir_version={proto.ir_version})"
        ".SerializeToString()",
    ]


def listing(opening: str, items: list[str], closing: str) -> list[str]:
    """On one line where that is short, else an item to a line, aligned under the first."""
    line = opening + ", ".join(items) + closing
    if len(line) <= 120:
        return [line]
    return (opening + (",\n" + " " * len(opening)).join(items) + closing).split("\n")


def text(name: str) -> str:
    quoted = ascii(name)
    return f'"{quoted[1:-1]}"' if '"' not in name and "'" not in name else quoted


def _names(names: tuple[str, ...]) -> str:
    return f"[{', '.join(map(text, names))}]"


def _node(node: Node) -> str:
    arguments = [text(node.op), _names(node.inputs), _names(node.outputs)]
    if node.domain:
        arguments.append(f"domain={text(node.domain)}")
    for name, value in node.attrs.items():
        if not _is_argument(name):
            raise TooLarge
        arguments.append(f"{name}={_attribute(value)}")
    return f"helper.make_node({', '.join(arguments)})"


def _is_argument(name: str) -> bool:
    """Whether `make_node` would take `name=` as an attribute."""

    own = ("op_type", "inputs", "outputs", "name", "doc_string", "domain", "overload", "__debug__")
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name) and name not in own


def _attribute(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"numpy_helper.from_array({array_source(value)})"
    if isinstance(value, Opaque) or (isinstance(value, tuple) and not 0 < len(value) <= _MAX_ELEMENTS):
        raise TooLarge
    if isinstance(value, tuple):
        return f"[{', '.join(map(_attribute, value))}]"
    if isinstance(value, str):
        return text(value)
    return _element(np.array([value], np.float32)) if isinstance(value, float) else str(int(value))


def _port(port: Port) -> str:
    kind = onnx.TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(port.dtype))
    shape = None if port.shape is None else list(port.shape)
    return f"helper.make_tensor_value_info({text(port.name)}, TensorProto.{kind}, {shape!a})"
