"""Inputs made up for a model that came without any: ordinary values, the same each time."""

import math
import re
from collections.abc import Iterator

import numpy as np

from onnxfuzz.case import containers
from onnxfuzz.case.limits import check_bytes, check_shape
from onnxfuzz.case.model import Array, DType, Graph, Node, Shape
from onnxfuzz.case.sizes import SYMBOL_SIZE, Sizes

_SAMPLE_RATE = 16_000
_ARITHMETIC = frozenset(
    ("Add", "Sub", "Mul", "Div", "Mod", "Neg", "Abs", "Min", "Max", "Equal", "Less", "Greater")
)
_PASSING = frozenset(("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"))
_EMBEDDING_TABLES = {0: 2, 1: 4, 8: 3}
"""For each operand of EmbedLayerNormalization that holds ids, the position of the table that they index."""
_POSITIONS = {("GroupQueryAttention", 9), ("EmbedLayerNormalization", 8)}
_MASKS = {("EmbedLayerNormalization", 7)}


def made_up(graph: Graph) -> tuple[Array, ...]:
    maker = _Maker(graph)
    shapes = [maker.sizes.shape(port.name) for port in graph.inputs]
    for port, shape in zip(graph.inputs, shapes, strict=True):
        check_shape(f"input {port.name!r}", shape)
    sizes = [math.prod(shape) * port.dtype.itemsize for port, shape in zip(graph.inputs, shapes, strict=True)]
    check_bytes("the set of inputs", sum(sizes))
    return tuple(maker.value(p.name, p.dtype, shape) for p, shape in zip(graph.inputs, shapes, strict=True))


class _Maker:
    def __init__(self, graph: Graph) -> None:
        self.sizes = Sizes(graph)
        self.nodes = list(graph.all_nodes())
        self.ops = {node.op for node in self.nodes}
        self.random = np.random.default_rng(0)

    def value(self, name: str, dtype: DType, shape: Shape) -> Array:
        """Make up a value of any type. For a container, `shape` is that of the innermost tensors."""
        kind = containers.kind_of(dtype)
        if kind == "tensor":
            return np.asarray(self._elements(name, dtype, shape)).astype(dtype)
        held = containers.held_by(dtype)
        if kind == "map":
            keys = self._known(name, held[0]) or self._elements(name, held[0], (1,)).tolist()
            values = self.value("", held[1], (len(keys),))
            return containers.from_python(dict(zip(keys, values, strict=True)), dtype)
        count = SYMBOL_SIZE if kind == "seq" else 1
        return containers.container(dtype, [self.value(name, held[0], shape) for _ in range(count)])

    def _elements(self, name: str, dtype: DType, shape: Shape) -> Array:
        random = self.random
        if re.search(r"attention_?mask|input_?mask", name, re.IGNORECASE) and not dtype.hasobject:
            return np.ones(shape, np.int8)
        uses = {(node.op, position) for node, position in self._readers(name)}
        if dtype.kind in "iu" and (re.search(r"(\b|_)mask$", name) or uses & _MASKS):
            return np.ones(shape, np.int8)
        if dtype.kind == "b" and "use_cache" in name:
            return np.full(shape, self.sizes.past > 0)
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
        if (length := self._length(name)) is not None:
            return np.full(shape, length)
        rows = self._table_rows(name)
        if shape and (re.search("position_?ids|cache_position", name) or uses & _POSITIONS):
            positions = self.sizes.past + np.arange(shape[-1])
            return np.broadcast_to(positions % rows if rows else positions, shape).copy()
        if rows:
            return np.asarray(random.integers(0, min(rows, 1 << 8 * dtype.itemsize - 1), shape))
        # Where an integer is only an operand of arithmetic, any value but 0 is valid. Elsewhere it may be an
        # index or a length, and 1 is the likeliest to be valid as both.
        indexing = dtype.itemsize > 2 and not _ARITHMETIC.issuperset(self.ops)
        return np.asarray(random.integers(1, 2 if indexing else 8, shape, dtype=np.int8))

    def _length(self, name: str) -> int | None:
        """If an input gives a node's sequence lengths, return the length that fills the node's tensors."""
        for node, position in self._readers(name):
            if node.op == "GroupQueryAttention" and position in (5, 6):
                return self.sizes.tokens - (position == 5)  # seqlens_k holds the last position.
            if node.op in ("LSTM", "GRU", "RNN") and position == 4:
                return self.sizes.steps(node.inputs[0], int(node.attrs.get("layout") == 1))
        return None

    def _table_rows(self, name: str) -> int:
        """The row count of the smallest constant table that an input indexes, as token ids do, or 0."""
        names: list[str] = []
        for node, position in self._readers(name):
            if node.op.startswith("Gather") and node.op != "GatherND" and position == 1:
                names += () if node.attrs.get("axis") else node.inputs[:1]
            elif node.op == "EmbedLayerNormalization" and position in _EMBEDDING_TABLES:
                names += node.inputs[_EMBEDDING_TABLES[position] :][:1]
        tables = map(self.sizes.constants.get, names)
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
        """Yield each node that reads an input, directly or rearranged, with the operand's position."""
        names = {name} - {""}
        for node in self.nodes:
            for position, operand in enumerate(node.inputs):
                if operand in names:
                    yield node, position
                    names.update(node.outputs if node.op in _PASSING and not position else ())
