"""Writes a model as Python source: the calls of `onnx.helper` that build it."""

import keyword
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from onnxfuzz.case import codec, containers
from onnxfuzz.case.model import UNTYPED, Declared, DType, Function, Graph, Node, Opaque, Port, Reference
from onnxfuzz.report.source import (
    TooLargeToInline,
    array_source,
    assignment,
    collection,
    element_source,
    text,
)

_MAX_NODES = 80
_OWN_ARGUMENTS = ("op_type", "inputs", "outputs", "name", "doc_string", "domain", "overload", "__debug__")
_WITH_ATTRIBUTES = """\
def with_attributes(node, *attributes):
    node.attribute.extend(attributes)
    return node
"""


def model_source(graph: Graph) -> list[str]:
    """Return the lines that build the model and assign its serialised form to `model`."""
    if graph.foreign or sum(1 for _ in graph.all_nodes()) > _MAX_NODES:
        raise TooLargeToInline
    writer = _SourceWriter()
    functions = [writer.function(function) for function in graph.functions]
    writer.graph(graph, "graph", "")
    proto = onnx.ModelProto.FromString(codec.model_bytes(graph))
    arguments = [
        "graph",
        f"opset_imports={_opsets({one.domain: one.version for one in proto.opset_import})}",
        f"ir_version={proto.ir_version}",
        *([f"functions=[{', '.join(functions)}]"] if functions else ()),
    ]
    lines = [
        *writer.lines,
        *assignment("model", f"helper.make_model({', '.join(arguments)}).SerializeToString()"),
    ]
    return [*(_WITH_ATTRIBUTES.split("\n") if writer.has_odd_attributes else ()), *lines]


class _SourceWriter:
    """Writes the source. Each nested graph and function is assigned to a variable before it is used."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.has_odd_attributes = False
        self._taken: set[str] = set()

    def graph(self, graph: Graph, name: str, prefix: str) -> str:
        constants = [
            f"numpy_helper.from_array({array_source(value)}, {text(tensor)})"
            for tensor, value in graph.constants.items()
        ]
        parts = [
            self._list(f"{prefix}nodes", [self._node(node) for node in graph.nodes]),
            text(name),
            self._list(f"{name}_inputs", [_port(port) for port in graph.inputs]) if graph.inputs else "[]",
            self._list(f"{name}_outputs", [_port(port) for port in graph.outputs]),
            *([self._list(f"{prefix}constants", constants)] if constants else ()),
        ]
        self.lines += assignment(name, f"helper.make_graph({', '.join(parts)})")
        return name

    def function(self, function: Function) -> str:
        name = self._fresh("function")
        nodes = self._list(f"{name}_nodes", [self._node(node) for node in function.nodes])
        declared = onnx.ModelProto.FromString(
            codec.model_bytes(Graph((), (), {}, (), function.opset, functions=(function,)))
        ).functions[0]
        arguments = [
            *map(text, (function.domain, function.name)),
            *map(_names, (function.inputs, function.outputs)),
            nodes,
            _opsets({one.domain: one.version for one in declared.opset_import}),
        ]
        defaults = [self._attribute(key, value) for key, value in function.attrs.items() if value is not None]
        arguments += [f"attributes={_names(declared.attribute)}"] if declared.attribute else []
        arguments += [f"attribute_protos=[{', '.join(defaults)}]"] if defaults else []
        arguments += [f"overload={text(function.overload)}"] if function.overload else []
        self.lines += assignment(name, f"helper.make_function({', '.join(arguments)})")
        return name

    def _node(self, node: Node) -> str:
        arguments, odd = [text(node.op), _names(node.inputs), _names(node.outputs)], []
        arguments += [
            f"{key}={text(getattr(node, key))}" for key in ("domain", "overload") if getattr(node, key)
        ]
        for name, value in node.attrs.items():
            if _is_argument(name) and not isinstance(value, Reference | Opaque) and not _is_empty(value):
                arguments.append(f"{name}={self._value(name, value)}")
            else:
                odd.append(self._attribute(name, value))
        made = f"helper.make_node({', '.join(arguments)})"
        self.has_odd_attributes |= bool(odd)
        return f"with_attributes({made}, {', '.join(odd)})" if odd else made

    def _attribute(self, name: str, value: Any) -> str:
        if isinstance(value, Opaque):
            return f"AttributeProto.FromString({value.proto!r})"
        if isinstance(value, Reference):
            refers = f"ref_attr_name={text(value.name)}, type=AttributeProto.{value.kind}"
            return f"AttributeProto(name={text(name)}, {refers})"
        if _is_empty(value):
            return f"AttributeProto(name={text(name)}, type=AttributeProto.INTS)"
        return f"helper.make_attribute({text(name)}, {self._value(name, value)})"

    def _value(self, name: str, value: Any) -> str:
        match value:
            case Graph():
                name = self._fresh(name if name in ("then_branch", "else_branch", "body") else "subgraph")
                return self.graph(value, name, f"{name}_")
            case np.ndarray():
                return f"numpy_helper.from_array({array_source(value)})"
            case np.dtype():
                return _type(value, None)
            case tuple():
                return f"[{', '.join(self._value(name, item) for item in value)}]"
            case str():
                return text(value)
        return element_source(np.array([value], np.float32)) if isinstance(value, float) else str(int(value))

    def _list(self, name: str, items: list[str]) -> str:
        self.lines += assignment(name, collection("[", items, "]"))
        return name

    def _fresh(self, name: str) -> str:
        name = f"{name}{len(self._taken) + 1}" if name in self._taken else name
        self._taken.add(name)
        return name


def _is_argument(name: str) -> bool:
    """Whether `make_node` would take `name=` as an attribute."""
    return (
        name.isascii() and name.isidentifier() and not keyword.iskeyword(name) and name not in _OWN_ARGUMENTS
    )


def _is_empty(value: Any) -> bool:
    return isinstance(value, tuple) and not value


def _names(names: Sequence[str]) -> str:
    return f"[{', '.join(map(text, names))}]"


def _opsets(versions: Mapping[str, int]) -> str:
    return f"[{', '.join(f'helper.make_opsetid({text(domain)}, {n})' for domain, n in versions.items())}]"


def _port(port: Port) -> str:
    if port.dtype == UNTYPED:
        return f"helper.make_empty_tensor_value_info({text(port.name)})"
    if containers.is_container(port.dtype):
        return f"helper.make_value_info({text(port.name)}, {_type(port.dtype, port.element_shape)})"
    return (
        f"helper.make_tensor_value_info({text(port.name)}, {_element_type(port.dtype)}, {_shape(port.shape)})"
    )


def _type(dtype: DType, shape: Declared) -> str:
    kind = containers.kind_of(dtype)
    if kind == "tensor":
        return f"helper.make_tensor_type_proto({_element_type(dtype)}, {_shape(shape)})"
    *key, held = containers.held_by(dtype)
    arguments = ", ".join([*map(_element_type, key), _type(held, shape)])
    return f"helper.make_{'sequence' if kind == 'seq' else kind}_type_proto({arguments})"


def _element_type(dtype: DType) -> str:
    return f"TensorProto.{onnx.TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(dtype))}"


def _shape(shape: Declared) -> str:
    return ascii(None if shape is None else list(shape))
