"""What matching needs to know of one graph: who makes and reads each tensor, and what each node computes."""

import hashlib
import re
from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from onnxfuzz.case import fragments
from onnxfuzz.case.model import Array, Case, DType, Graph, Node, reads
from onnxfuzz.kernels.dtypes import FORMATS, LIMITS

CONVERSIONS = frozenset({"Cast", "CastLike", "QuantizeLinear", "DequantizeLinear"})
"""The operators whose result stands for the same numbers as their first operand."""
_MARKS = re.compile(
    r"^(QLinear|Fused|DynamicQuantize(?!Linear)|Q(?=[A-Z]))|(Integer(ToFloat)?|NBits|Bnb4|BlockQuantized)$"
)
_QUANTISED = re.compile(r"^Q[A-Z]|[Qq]uantize|Integer|NBits|Bnb4")
_KEEP_SCALE = frozenset(
    {"MaxPool", "Flatten", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Identity", "Slice", "Gather"}
)


class Coding(NamedTuple):
    """How the integers of a quantised tensor stand for real numbers."""

    scale: float
    zero: float


def plain_op(node: Node) -> str:
    """Return the plain operator that a quantised or fused one stands for."""
    return _MARKS.sub("", node.op) or node.op


def is_quantised(node: Node) -> bool:
    return bool(_QUANTISED.search(node.op))


class Dataflow:
    def __init__(self, case: Case) -> None:
        self.graph = graph = case.graph
        self.makers = {name: i for i, node in enumerate(graph.nodes) for name in node.outputs if name}
        self.readers: dict[str, list[int]] = defaultdict(list)
        self.behind = {port.name: 0 for port in graph.inputs}
        """For each tensor that depends on an input, a bit set of the nodes that lead up to it."""
        self.forms: list[str] = []
        """For each node, a digest of its operator, its attributes and its constant operands."""
        self._constants = dict(graph.constants)
        self._digests = {name: _digest(values) for name, values in graph.constants.items()}
        for index, node in enumerate(graph.nodes):
            self._add(index, node)
        self.codings = self._codings()

    def _add(self, index: int, node: Node) -> None:
        operands = [self._digests.get(name, bool(name)) for name in (*node.inputs, *reads(node))]
        attrs = sorted((name, _digest(value)) for name, value in node.attrs.items())
        self.forms.append(_digest((node.key, attrs, operands)))
        behind = 1 << index
        for name in (varying := self.operands(index)):
            self.readers[name].append(index)
            behind |= self.behind[name]
        for position, name in enumerate(node.outputs):
            if name and varying:
                self.behind[name] = behind
            elif node.key == "Constant" and isinstance(value := node.attrs.get("value"), np.ndarray):
                self._constants[name], self._digests[name] = value, _digest(value)
            elif name:
                self._digests[name] = f"{self.forms[index]}:{position}"

    def operands(self, index: int) -> list[str]:
        """Those of a node's operands that depend on an input."""
        return [name for name in reads(self.graph.nodes[index]) if name in self.behind]

    def is_converted(self, name: str) -> bool:
        if name not in self.makers:
            return False
        node = self.graph.nodes[self.makers[name]]
        return node.op in CONVERSIONS and node.inputs[0] in self.behind

    def source(self, name: str) -> str:
        """The tensor before any casts and quantisers that lead up to this one."""
        while self.is_converted(name):
            name = self.graph.nodes[self.makers[name]].inputs[0]
        return name

    def users(self, name: str) -> list[int]:
        """The nodes that read a tensor's values, looking through casts and quantisers."""
        found = []
        for index in self.readers[name]:
            node = self.graph.nodes[index]
            if node.op in CONVERSIONS:
                found += self.users(node.outputs[0])
            elif node.op != "Shape":
                found.append(index)
        return found

    def decoded(self, name: str, values: Array) -> Array:
        """The real numbers that a tensor stands for."""
        coding = self.codings.get(name)
        return values if coding is None else (values.astype(np.float32) - coding.zero) * coding.scale

    def encoded(self, name: str, values: Array, dtype: DType) -> Array:
        """Real numbers as this tensor would hold them."""
        with np.errstate(all="ignore"):
            if (coding := self.codings.get(name)) is not None:
                values = values.astype(np.float32) / coding.scale
                whole = dtype not in FORMATS
                values = np.clip(np.rint(values) + coding.zero, *LIMITS[dtype]) if whole else values
            return np.asarray(values).astype(dtype, copy=False)

    def _codings(self) -> dict[str, Coding]:
        """Find each quantised tensor's scale and zero point.

        An operator takes them right after that tensor.
        """
        codings: dict[str, Coding] = {}
        for node in reversed(self.graph.nodes):
            if node.op in _KEEP_SCALE and node.outputs[0] in codings:
                codings[node.inputs[0]] = codings[node.outputs[0]]
            elif node.op in ("DequantizeLinear", "QGemm") or node.op.startswith("QLinear"):
                for position, name in enumerate(node.inputs):
                    if name in self.behind and (coding := self._coding(*node.inputs[position + 1 :][:2])):
                        codings[name] = coding
        return codings

    def _coding(self, scale: str = "", zero: str = "") -> Coding | None:
        factor, offset = self._constants.get(scale), self._constants.get(zero) if zero else np.zeros(())
        if factor is None or offset is None or factor.size != 1 or offset.size != 1:
            return None
        return Coding(float(factor.item()), float(offset.item()))


def _digest(value: Any) -> str:
    if isinstance(value, Graph):
        return hashlib.sha1(fragments.model(replace(value, serialised=None))).hexdigest()
    if not isinstance(value, np.ndarray):
        return hashlib.sha1(repr(value).encode()).hexdigest()
    digest = hashlib.sha1(repr((value.dtype, value.shape)).encode())
    digest.update(
        repr(value.tolist()).encode() if value.dtype.hasobject else value.ravel().view(np.uint8).data
    )
    return digest.hexdigest()
