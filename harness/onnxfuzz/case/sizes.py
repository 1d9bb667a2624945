"""Sizes for the dimensions that a model's inputs leave free.

A size comes from the graph wherever a node demands one. Only the others are guessed from their names.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import onnx

from onnxfuzz.case import codec, containers
from onnxfuzz.case.model import Array, Declared, Graph, Node, Port, Shape

SYMBOL_SIZE = 2
"""The size given to a symbolic dimension. At 1, broadcasting would hide mistakes."""
_TOKENS = 16
_SPATIAL_SIZES = {3: 64, 4: 64, 5: 16}
"""The spatial size by rank, for a model with convolutions or pooling.

A kernel must still fit after several layers have halved the input.
"""
_IMAGE_SIZE = 224
"""The size for a model that cuts an image into patches.

Its position embeddings fit one size, usually this.
"""
_LARGEST_SHAPE_OPERAND = 64
"""Shape inference gets the values of constants up to this many elements, and only the shapes of others."""
_BROADCASTING = frozenset(("Add", "Sub", "Mul", "Div"))
_CACHES = {"GroupQueryAttention": (3, 4), "MultiHeadAttention": (6, 7), "Attention": (4, 5)}
"""The positions of the cached keys and values, whose axes are batch, heads, steps and head size."""

Demand = tuple[str, int, int | None]
"""A tensor, one of its axes, and the size that a node needs there if that is known."""


class Sizes:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._nodes = graph, list(graph.all_nodes())
        self.constants: dict[str, Array] = dict(graph.constants)
        """All constants, including those of nested graphs and of Constant nodes."""
        for node in self._nodes:
            for inner in node.graphs.values():
                self.constants.update(inner.constants)
            if node.key == "Constant" and isinstance(value := node.attrs.get("value"), np.ndarray):
                self.constants.update(dict.fromkeys(node.outputs, value))
        self._declared = {port.name: _declared(port) for port in graph.inputs}
        self._makers = {name: node for node in self._nodes for name in node.outputs if name}
        self._windows = any("Conv" in node.op or node.op.endswith("Pool") for node in self._nodes)
        self._chosen: dict[str | tuple[str, int], int] = {}
        """The sizes chosen so far, by symbol, or by input and axis for a dimension that has no name."""
        self._caches = self._cache_axes()
        free = {name for name, shape in self._declared.items() if not all(isinstance(n, int) for n in shape)}
        for node in self._nodes:
            if not free.isdisjoint(map(self._source_of, node.inputs)):
                for name, axis, size in self._demands(node):
                    self._choose(name, axis, size)
        for name, axis in self._caches.items():
            self._choose(name, axis, _TOKENS)
        self.past = next((self._size(name, axis) for name, axis in self._caches.items()), 0)
        """The number of earlier tokens whose keys and values the model is given."""
        ids = [name for name, shape in self._declared.items() if "input_ids" in name and len(shape) == 2]
        ids += [node.inputs[0] for node in self._nodes if node.op == "GroupQueryAttention" and node.inputs]
        self.tokens = self.past + 1
        """The number of earlier and new tokens together. There is one new token, unless an input has more."""
        self.tokens += next(filter(None, (self.steps(name, 1) for name in ids)), 1) - 1

    def shape(self, name: str) -> Shape:
        """Return the shape chosen for an input. For a container, it is that of the innermost tensors."""
        return tuple(self._size(name, axis) for axis in range(len(self._declared[name])))

    def steps(self, name: str, axis: int) -> int | None:
        """The size of an axis of any tensor, if it is fixed or is one of the inputs' dimensions."""
        shape = self._shape_of(name)
        if not -len(shape) <= axis < len(shape):
            return None
        if name in self._declared:
            return self._size(name, axis)
        size = shape[axis]
        return self._chosen.get(size) if isinstance(size, str) else size

    def _cache_axes(self) -> dict[str, int]:
        """The inputs that hold a decoder's earlier keys and values, each with its axis of steps."""
        axes = {name: 2 for node in self._nodes for name in _caches_of(node) if name in self._declared}
        for name, shape in self._declared.items():
            named = [axis for axis, size in enumerate(shape) if re.match(r"past[^+]*$", str(size))]
            if named:
                axes[name] = named[0]
            elif "past" in name and "encoder" not in name and len(shape) > 3:
                axes[name] = len(shape) - 2
        return {name: axis for name, axis in axes.items() if axis < len(self._declared[name])}

    def _source_of(self, name: str) -> str:
        """The tensor that this one is a copy or a cast of, or else itself."""
        maker = self._makers.get(name)
        return maker.inputs[0] if maker and maker.key in ("Identity", "Cast") and maker.inputs else name

    def _choose(self, name: str, axis: int, size: int | None) -> None:
        """Set the size of a free dimension of an input, unless it has one already."""
        name = self._source_of(name)
        shape = self._declared.get(name, ())
        if size and size > 0 and -len(shape) <= axis < len(shape) and not isinstance(shape[axis], int):
            self._chosen.setdefault(str(shape[axis]) if shape[axis] else (name, axis % len(shape)), size)

    def _size(self, name: str, axis: int) -> int:
        shape = self._declared[name]
        size, axis = shape[axis], axis % len(shape)
        if isinstance(size, int):
            return size
        if (key := size or (name, axis)) in self._chosen:
            return self._chosen[key]
        alone = not size or sum(size in other for other in self._declared.values()) == 1
        if self._caches and alone and 0 < axis == len(shape) - 1 and _covers_the_past(name, size):
            return self._chosen.setdefault(key, self.tokens)
        usual = _SPATIAL_SIZES.get(len(shape), SYMBOL_SIZE) if axis and self._windows else SYMBOL_SIZE
        if self._caches and axis == 1 and re.search("(input|position)_ids", name):
            usual = 1
        return self._symbol(size, usual) if size else usual

    def _symbol(self, text: str, usual: int) -> int:
        """Choose a size from a dimension's name, which may be a sum such as "past_sequence_length + 1"."""
        if "+" in text:
            return sum(self._symbol(term.strip(), usual) for term in text.split("+"))
        if re.fullmatch(r"[0-9]{1,9}", text):
            return int(text)
        if text not in self._chosen and self._caches and "total" in text:
            return self.tokens
        if usual == SYMBOL_SIZE and re.search("seq|token", text, re.IGNORECASE):
            usual = 1 if self._caches and not re.search("past|encoder", text) else _TOKENS
        return self._chosen.setdefault(text, usual)

    def _demands(self, node: Node) -> Iterator[Demand]:
        x, other = (*node.inputs, "", "")[:2]
        if _caches_of(node):
            yield from self._attention_demands(node)
        elif node.op == "Conv" and len(weights := self._shape_of(other)) > 2:
            yield x, 1, (self._fixed(other, 1) or 0) * (_number(node, "group") or 1)
            patch = self._fixed(other, 2) or 0
            if len(weights) == 4 and patch > 8 and node.attrs.get("strides") == weights[2:]:
                yield from ((x, axis, _IMAGE_SIZE) for axis in (2, 3))
        elif node.op in ("MatMul", "MatMulInteger", "Gemm"):
            left = 0 if _number(node, "transA") else -1
            right = -1 if _number(node, "transB") or len(self._shape_of(other)) == 1 else -2
            yield x, left, self._fixed(other, right)
            yield other, right, self._fixed(x, left)
        elif node.op == "MatMulNBits":
            yield x, -1, _number(node, "K")
        elif node.op in ("LSTM", "GRU", "RNN"):
            yield x, -1, self._fixed(other, -1)
            for state in node.inputs[5:7]:
                yield state, -1, _number(node, "hidden_size")
                yield state, _number(node, "layout"), self._fixed(other, 0)
        elif node.op in ("BatchNormalization", "InstanceNormalization"):
            yield x, 1, self._fixed(other, 0)
        elif node.op == "Concat" and not self._declared.keys().isdisjoint(node.inputs):
            rank = max(len(self._shape_of(name)) for name in node.inputs)
            for axis in {*range(rank)} - {_number(node, "axis") % max(rank, 1)}:
                size = next(filter(None, (self._fixed(name, axis) for name in node.inputs)), None)
                yield from ((name, axis, size) for name in node.inputs)
        elif node.op in _BROADCASTING or node.op.endswith(("LayerNormalization", "RMSNormalization")):
            for one, partner in ((x, other), (other, x)):
                for axis in range(-len(self._declared.get(one, ())), 0):
                    size = self._fixed(partner, axis)
                    yield one, axis, None if size == 1 else size

    def _attention_demands(self, node: Node) -> Iterator[Demand]:
        """Yield the sizes that an attention node with a cache needs. A batch may allow only one new token."""
        query, key, value, _, _, lengths, total = (*node.inputs, *[""] * 7)[:7]
        heads = _number(node, "num_heads") or _number(node, "q_num_heads")
        shared = _number(node, "kv_num_heads") or heads
        if len(self._shape_of(query)) == 4:
            shared, size, steps = self._fixed(key, 1) or 0, self._fixed(query, -1), 2
        else:
            packed = 0 if key else 2 * shared
            size, steps = self._width(query) // max(heads + packed, 1), 1
        for cache, new in zip(_caches_of(node), (key, value), strict=False):
            yield cache, 1, shared
            own = self._width(new) // max(shared, 1) if steps == 1 else self._fixed(new, -1)
            yield cache, 3, own or size
        yield query, steps, 1
        if node.op == "GroupQueryAttention":
            yield query, 0, self._fixed(lengths, 0)
            if total in self.constants and self.constants[total].size == 1:
                with suppress(TypeError, ValueError, OverflowError):
                    past = int(self.constants[total].item()) - (self._fixed(query, 1) or 1)
                    yield from ((cache, 2, past) for cache in _caches_of(node))

    def _width(self, name: str) -> int:
        """The size of a projection's last axis, or 0. ONNX infers nothing past a vendor's operator."""
        maker = self._makers.get(name)
        if (size := self._fixed(name, -1)) or maker is None:
            return size or 0
        if maker.op in ("MatMul", "Add") and len(maker.inputs) == 2:
            return self._fixed(maker.inputs[1], -1) or 0
        return _number(maker, "N")

    def _fixed(self, name: str, axis: int) -> int | None:
        shape = self._shape_of(name)
        size = shape[axis] if -len(shape) <= axis < len(shape) else None
        return size if isinstance(size, int) else None

    def _shape_of(self, name: str) -> tuple[int | str | None, ...]:
        if name in self._declared:
            return self._declared[name]
        if name in self.constants:
            return self.constants[name].shape
        return self._inferred.get(name, ()) if name else ()

    @cached_property
    def _inferred(self) -> dict[str, tuple[int | str | None, ...]]:
        """The shapes that ONNX infers for computed tensors. The weights are not copied for that."""
        graph = self._graph
        small = {name: x for name, x in graph.constants.items() if x.size <= _LARGEST_SHAPE_OPERAND}
        large = [Port(name, x.dtype, x.shape) for name, x in graph.constants.items() if name not in small]
        light = replace(graph, inputs=(*graph.inputs, *large), constants=small, serialised=None)
        try:
            graphs = [onnx.shape_inference.infer_shapes(codec.model_bytes(light), data_prop=True).graph]
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
            return {}  # The engine will say what is wrong with the model.
        for one in graphs:
            graphs += [a.g for node in one.node for a in node.attribute if a.HasField("g")]
        return {
            value.name: tuple(d.dim_value or d.dim_param or None for d in value.type.tensor_type.shape.dim)
            for one in graphs
            for value in (*one.value_info, *one.output)
        }


def _declared(port: Port) -> tuple[int | str | None, ...]:
    """Return a port's declared shape, with None for a free dimension, which some exporters write as -1."""
    shape: Declared = port.element_shape if containers.is_container(port.dtype) else port.shape
    return (None,) if shape is None else tuple(None if isinstance(n, int) and n < 0 else n for n in shape)


def _caches_of(node: Node) -> list[str]:
    """Return a node's key and value caches.

    The vendor's Attention is skipped, as it packs both in one tensor.
    """
    positions = () if node.op == "Attention" and node.domain else _CACHES.get(node.op, ())
    return [node.inputs[i] for i in positions if i < len(node.inputs) and node.inputs[i]]


def _covers_the_past(name: str, symbol: str | None) -> bool:
    """Whether an input is a decoder's mask, which has an entry for each earlier token and each new one."""
    return "mask" in name and "encoder" not in f"{name} {symbol}" and "+" not in (symbol or "")


def _number(node: Node, attribute: str) -> int:
    value = node.attrs.get(attribute)
    return value if isinstance(value, int) else 0
