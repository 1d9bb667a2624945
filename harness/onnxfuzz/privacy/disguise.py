"""Makes a disguise: a case like a user's, without its names, metadata, weights or inputs.

The case is rebuilt from its parts, so anything that this module does not copy is left out. Operators, shapes,
settings such as `axis` or `epsilon`, and small operands that control an operator are kept.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import AttributeProto

from onnxfuzz.case import codec, containers
from onnxfuzz.case.model import ML, Array, Case, Function, Graph, Node, Opaque, Port, Reference, walk
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature
from onnxfuzz.privacy.redraw import Redrawer


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PUBLIC_DOMAINS = {"", ML, "tflite"} | _words(
    "ai.onnx.preview ai.onnx.preview.training com.microsoft com.microsoft.nchwc com.ms.internal.nhwc"
)
_STEERING = _words(
    "K M Pads axes axis block_shape cond delta depth dft_length ends frame_length frame_step image_shape k "
    "limit max_output_boxes_per_class num_mel_bins output_shape pads past_sequence_length position "
    "query_seqlens ratio repeats roi scales seqlens_k sequence_lens shape size sizes split start starts "
    "steps total_sequence_length training_mode"
)
"""Of the operands that `Op.structural` lists, those that hold sizes or settings rather than data."""
_FREE = _words("B boxes data scores zero_points")
"""The structural operands that may take any value."""
_MOST_STEERING = 32
_SHAPE_ARITHMETIC = _words(
    "Add Cast Ceil Concat Div Equal Floor Gather Identity Max Min Mod Mul Neg Reshape Slice Squeeze Sub "
    "Transpose Unsqueeze Where"
)
_SETTINGS = _words("activation_alpha activation_beta activations kernel_params nodes_modes scales")
"""The attributes that are settings, among lists of floats or strings and tensors.

The others are learnt data.
"""
_DATA = _words(
    "default_float default_int64 default_string delimiter imputed_value_int64s pattern replaced_value_float "
    "replaced_value_int64 threshold value_float value_int value_ints value_string values_int64s"
)
"""The attributes that are data, among single values and lists of integers.

The others are settings or structure.
"""
_LABELS = _words(
    "cats_int64s classlabels_int64s classlabels_ints int64_vocabulary keys_int64s keys_tensor pool_int64s"
)
_NUMPY_TYPES: dict[type, Any] = {int: np.int64, float: np.float32, str: object}


def disguised(case: Case, draw: int = 0) -> Case:
    """Return a disguise of the case. It is deterministic, and each value of `draw` gives a different one."""
    return _Disguise(case, draw).case()


class _Disguise:
    def __init__(self, case: Case, draw: int) -> None:
        self._case, self._model = case, case.graph
        secret = hashlib.sha256(f"{draw}".encode() + codec.mapped_model_bytes(case.graph))
        for values in case.tensors().values():
            for tensor in containers.tensors_in(values):
                secret.update(repr(tensor.flat[:256].tolist()).encode())
        self._new = Redrawer(secret.digest())
        self._names: dict[str, dict[str, str]] = {}
        self._indices = {
            name
            for node in case.graph.all_nodes()
            for name, operand in self._structural(node)
            if operand not in _FREE
        }
        """The operands whose values must stay in bounds."""

    def case(self) -> Case:
        case, model = self._case, self._model
        steering = self._steering(model.nodes, fed=[port.name for port in model.inputs])

        def feeds(run: Sequence[Array]) -> tuple[Array, ...]:
            fed = zip((port.name for port in model.inputs), run, strict=True)
            return tuple(self._leaf(name, x, name in steering) for name, x in fed)

        graph = replace(
            self._graph(model),
            functions=tuple(map(self._function, model.functions)),
            opsets={self._domain(domain): version for domain, version in model.opsets.items()},
        )
        return Case(graph, feeds(case.feeds), case.options, tuple(map(feeds, case.earlier)))

    def _name(self, name: str, prefix: str = "t") -> str:
        names = self._names.setdefault(prefix, {})
        return name and names.setdefault(name, f"{prefix}{len(names)}")

    def _all(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(map(self._name, names))

    def _domain(self, domain: str) -> str:
        return domain if domain in _PUBLIC_DOMAINS else self._name(domain, "local")

    def _port(self, port: Port) -> Port:
        shape, element_shape = (
            shape and tuple(self._name(n, "d") if isinstance(n, str) else n for n in shape)
            for shape in (port.shape, port.element_shape)
        )
        return Port(self._name(port.name), port.dtype, shape, element_shape)

    def _graph(self, graph: Graph) -> Graph:
        steering = self._steering(graph.nodes)
        inputs = tuple(map(self._port, graph.inputs))
        constants = {
            self._name(name): self._leaf(name, values, name in steering)
            for name, values in graph.constants.items()
        }
        nodes = self._nodes(graph.nodes)
        return Graph(nodes, inputs, constants, tuple(map(self._port, graph.outputs)), graph.opset)

    def _function(self, function: Function) -> Function:
        attrs = {
            self._name(name, "a"): None if value is None else self._value(self._use(function, name), value)
            for name, value in function.attrs.items()
        }
        return Function(
            self._name(function.name, "F"),
            self._domain(function.domain),
            self._all(function.inputs),
            self._all(function.outputs),
            self._nodes(function.nodes),
            attrs,
            function.opset,
            {self._domain(domain): version for domain, version in function.opsets.items()},
            self._name(function.overload, "o"),
        )

    def _nodes(self, nodes: Sequence[Node]) -> tuple[Node, ...]:
        steering = self._steering(nodes)
        return tuple(self._node(node, not steering.isdisjoint(node.outputs)) for node in nodes)

    def _node(self, node: Node, steers: bool) -> Node:
        function = self._model.function(node)
        public = function is None and node.domain in _PUBLIC_DOMAINS
        attrs = {}
        for name, value in node.attrs.items():
            use = name if public else self._use(function, name) if function else ""
            kept = steers and node.key == "Constant" and _is_small(value)
            if (new := value if kept else self._value(use, value)) is not None:
                attrs[name if public else self._name(name, "a")] = new
        op, domain = node.op if public else self._name(node.op, "F"), self._domain(node.domain)
        overload = self._name(node.overload, "o")
        return Node(op, self._all(node.inputs), self._all(node.outputs), attrs, domain, overload=overload)

    def _use(self, function: Function, name: str) -> str:
        """Return the operator attribute to which a function passes its attribute `name`, or "" if there is
        none.
        """
        for node in walk(function.nodes):
            for key, value in node.attrs.items():
                if isinstance(value, Reference) and value.name == name:
                    inner = self._model.function(node)
                    return self._use(inner, key) if inner else key
        return ""

    def _value(self, name: str, value: Any) -> Any:
        """An attribute's new value, or None to leave it out. `name` is empty where its meaning is unknown."""
        if isinstance(value, Graph):
            return self._graph(value)
        if isinstance(value, Reference):
            return Reference(self._name(value.name, "a"), value.kind)
        if isinstance(value, Opaque):
            attribute = AttributeProto.FromString(value.proto)
            empty_list = AttributeProto(name=name, type=attribute.type)
            return value if attribute == empty_list else None
        if isinstance(value, np.dtype) or name in _SETTINGS or (isinstance(value, tuple) and not value):
            return value
        if isinstance(value, np.ndarray):
            return self._new.labels(value) if name in _LABELS else self._new.tensor(value)
        listed = isinstance(value, tuple)
        kind = type(value[0] if listed else value)
        values = np.array(value, _NUMPY_TYPES[kind])
        if name in _LABELS:
            values = self._new.labels(values)
        elif name == "nodes_featureids":
            values = self._new.tensor(values, indices=True)
        elif not name or name in _DATA or (listed and kind is not int):
            values = self._new.tensor(values)
        else:
            return value
        return tuple(values.tolist()) if listed else values.item()

    def _leaf(self, name: str, values: Array, steers: bool) -> Array:
        if steers and _is_small(values):
            return values
        return self._new.tensor(values, indices=name in self._indices)

    def _steering(self, nodes: Sequence[Node], fed: Sequence[str] = ()) -> set[str]:
        """The names in one scope that hold sizes or settings, and the constants that they come from."""
        direct, sources = set[str](), set[str]()
        for node in reversed(nodes):
            if function := self._model.function(node):
                inner = self._steering(function.nodes)
                direct.update(x for x, own in zip(node.inputs, function.inputs, strict=False) if own in inner)
                continue
            for graph in node.graphs.values():
                direct |= self._steering(graph.nodes).intersection(graph.outer_names())
            for name, operand in self._structural(node):
                if operand in _STEERING or node.key == "ConstantOfShape":
                    direct.add(name)
            if node.key in _SHAPE_ARITHMETIC and any(x in direct or x in sources for x in node.outputs):
                sources.update(node.inputs)
        return (direct | sources.difference(fed)) - {""}

    def _structural(self, node: Node) -> list[tuple[str, str]]:
        """List the operands that cannot be redrawn freely, each with its name in the specification."""
        op = OPS.get(node.key)
        sig = signature(op, self._model.opset) if op else None
        if op is None or sig is None:
            return []
        given = min(len(node.inputs), len(sig.inputs))
        return [(node.inputs[i], sig.inputs[i].name) for i in op.structural if i < given]


def _is_small(value: Any) -> bool:
    """Whether the value has only a few elements, as a shape does."""
    if not isinstance(value, np.ndarray | int | float | tuple) or isinstance(value, Opaque):
        return False
    values = np.asarray(value)
    return values.dtype.kind in "biuf" and values.ndim <= 1 and values.size <= _MOST_STEERING
