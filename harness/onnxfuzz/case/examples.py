"""Inputs made up for a model that came without any: ordinary values, the same each time."""

import math
import re
from collections.abc import Iterator

import numpy as np

from onnxfuzz.case import containers
from onnxfuzz.case.limits import check_bytes, check_shape
from onnxfuzz.case.model import Array, Declared, DType, Graph, Node, Port, Shape

_SYMBOL_SIZE = 2
"""The size given to a symbolic dimension. At 1, broadcasting would hide mistakes."""
_TOKENS = 16
_SPATIAL_SIZES = {3: 64, 4: 64, 5: 16}
"""By rank, in a model with windows: a kernel must fit, also after several layers have halved the input."""
_IMAGE_SIZE = 224
"""For a model that cuts an image into patches: its position embeddings fit one size, usually this."""
_SAMPLE_RATE = 16_000
_ARITHMETIC = frozenset(
    ("Add", "Sub", "Mul", "Div", "Mod", "Neg", "Abs", "Min", "Max", "Equal", "Less", "Greater")
)
_PASSING = frozenset(("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"))


def made_up(graph: Graph) -> tuple[Array, ...]:
    maker = _Maker(graph)
    shapes = [maker.shape(port) for port in graph.inputs]
    for port, shape in zip(graph.inputs, shapes, strict=True):
        check_shape(f"input {port.name!r}", shape)
    sizes = [math.prod(shape) * port.dtype.itemsize for port, shape in zip(graph.inputs, shapes, strict=True)]
    check_bytes("the set of inputs", sum(sizes))
    return tuple(maker.value(p.name, p.dtype, shape) for p, shape in zip(graph.inputs, shapes, strict=True))


class _Maker:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes = list(graph.all_nodes())
        self.ops = {node.op for node in self.nodes}
        self.random = np.random.default_rng(0)
        self.symbols: dict[str, int] = {}
        self.decoding = any("past" in str(size) for port in graph.inputs for size in port.shape or ())
        """The model takes the keys and values of earlier tokens, and so one new token."""

    def shape(self, port: Port) -> Shape:
        declared: Declared = port.element_shape if containers.is_container(port.dtype) else port.shape
        declared = (None,) if declared is None else declared
        shape = []
        for axis, size in enumerate(declared):
            # Some exporters write -1 for a dimension that is free.
            if not isinstance(size, int) or size < 0:
                free = self._free_size(port.name, axis, len(declared))
                size = self._symbol(size, free) if isinstance(size, str) else free
            shape.append(size)
        return tuple(shape)

    def value(self, name: str, dtype: DType, shape: Shape) -> Array:
        """`shape` is that of the innermost tensors."""
        kind = containers.kind_of(dtype)
        if kind == "tensor":
            return np.asarray(self._elements(name, dtype, shape)).astype(dtype)
        held = containers.held_by(dtype)
        if kind == "map":
            keys = self._known(name, held[0]) or self._elements(name, held[0], (1,)).tolist()
            values = self.value("", held[1], (len(keys),))
            return containers.from_python(dict(zip(keys, values, strict=True)), dtype)
        count = _SYMBOL_SIZE if kind == "seq" else 1
        return containers.container(dtype, [self.value(name, held[0], shape) for _ in range(count)])

    def _symbol(self, text: str, free: int) -> int:
        """Exporters name sizes after what they count, and write sums such as "past_sequence_length + 1"."""
        if "+" in text:
            return sum(self._symbol(term.strip(), free) for term in text.split("+"))
        if re.fullmatch(r"[0-9]{1,9}", text):
            return int(text)
        if self.decoding and "total" in text:
            return _TOKENS + 1
        if free == _SYMBOL_SIZE and re.search("seq|token", text, re.IGNORECASE):
            free = 1 if self.decoding and not re.search("past|encoder", text) else _TOKENS
        return self.symbols.setdefault(text, free)

    def _free_size(self, name: str, axis: int, rank: int) -> int:
        if not axis or not any("Conv" in op or op.endswith("Pool") for op in self.ops):
            return _SYMBOL_SIZE
        for node, _ in self._readers(name):
            weights = (
                self.graph.constants.get(node.inputs[1]) if node.op == "Conv" and node.inputs[1:] else None
            )
            if weights is not None and weights.ndim == rank and node.inputs[0] == name:
                if axis == 1 and isinstance(groups := node.attrs.get("group", 1), int):
                    return int(weights.shape[1]) * groups
                if rank == 4 and weights.shape[2] > 8 and node.attrs.get("strides") == weights.shape[2:]:
                    return _IMAGE_SIZE
        return _SPATIAL_SIZES.get(rank, _SYMBOL_SIZE)

    def _elements(self, name: str, dtype: DType, shape: Shape) -> Array:
        random = self.random
        if re.search(r"attention_?mask|input_?mask", name, re.IGNORECASE) and not dtype.hasobject:
            return np.ones(shape, np.int8)
        if dtype.kind == "b":
            return np.asarray(random.integers(0, 2, shape, dtype=np.int8))
        if known := self._known(name, dtype):
            return np.asarray(random.choice(np.array(known, dtype), shape))
        if dtype.hasobject:
            return np.asarray(random.integers(0, 10, shape, dtype=np.int8)).astype(str)
        if "int" not in dtype.name:
            return np.asarray(random.standard_normal(shape, dtype=np.float32))
        if re.fullmatch(r"sr|sampl(e|ing)_?rate", name):
            return np.full(shape, _SAMPLE_RATE)
        if rows := self._table_rows(name):
            return np.asarray(random.integers(0, min(rows, 1 << 8 * dtype.itemsize - 1), shape))
        # Where an integer is only an operand of arithmetic, any value but 0 is valid. Elsewhere it may be an
        # index or a length, and 1 is the likeliest to be valid as both.
        indexing = dtype.itemsize > 2 and not _ARITHMETIC.issuperset(self.ops)
        return np.asarray(random.integers(1, 2 if indexing else 8, shape, dtype=np.int8))

    def _table_rows(self, name: str) -> int:
        """The size of the smallest constant table that an input picks rows of, as token ids do; else 0."""
        tables = [
            self.graph.constants.get(node.inputs[0])
            for node, position in self._readers(name)
            if node.op.startswith("Gather") and node.op != "GatherND" and position == 1
            if not node.attrs.get("axis")
        ]
        return min((len(table) for table in tables if table is not None and table.ndim), default=0)

    def _known(self, name: str, dtype: DType) -> list[str | int]:
        """The categories or words that the model looks an input up in."""
        kind = str if dtype.hasobject else int if dtype.kind == "i" else None
        nodes = self.nodes if kind is str and name else [node for node, _ in self._readers(name)]
        return [
            item
            for node in nodes
            for key, items in node.attrs.items()
            if re.search("^(keys|cats|pool)_|vocabulary", key) and type(items) is tuple
            for item in items
            if type(item) is kind and (isinstance(item, str) or abs(item) < 1 << 8 * dtype.itemsize - 1)
        ]

    def _readers(self, name: str) -> Iterator[tuple[Node, int]]:
        """The nodes that take an input's values, also once rearranged, each with the operand's position."""
        names = {name} - {""}
        for node in self.nodes:
            for position, operand in enumerate(node.inputs):
                if operand in names:
                    yield node, position
                    names.update(node.outputs if node.op in _PASSING and not position else ())
