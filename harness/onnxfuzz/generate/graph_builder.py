"""A builder for graphs of several nodes. It adds only what the campaign allows, and can undo a step."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from onnxfuzz.case.model import Array, Attrs, DType, Shape
from onnxfuzz.generate.builder import Builder, DeadEnd
from onnxfuzz.generate.computed import WAYS
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import BOOL, FLOAT32, INT64, NAMES
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands
from onnxfuzz.ops.description import Role, Value
from onnxfuzz.ops.drawing import typed
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature

_GROWTH = 8
"""How many times larger than a new tensor a result may be."""


class GraphBuilder(Builder):
    def __init__(self, source: Source, editor: Editor | None = None) -> None:
        super().__init__(source, editor)
        rng = self.rng
        # One extreme value or empty axis spreads to all that follows, so most graphs have none.
        self.harsh = rng.choice((0.0, 0.0, 0.0, 0.0, 0.15, 0.5))
        self.empty = 0.08 if rng.random() < 0.08 else 0.0
        roll = rng.random()
        self.elements = 48 if roll < 0.75 else 300 if roll < 0.99 else 5000
        self.limit = source.max_nodes
        """The most nodes that the case may hold."""
        self.near_miss = rng.choice((0.0, 0.0, 0.04, 0.15))
        """The chance of each single departure from what an optimiser expects."""
        self.variety = 1.0
        """A factor on every such chance.

        It is lower in a long template, which would otherwise hardly ever match.
        """
        self.frozen = False
        """While true, every new leaf is a constant."""

    @property
    def room(self) -> int:
        return self.limit - len(self.editor.nodes)

    def misses(self) -> bool:
        return self.rng.random() < self.near_miss * self.variety

    def pick_dtype(self, choices: Sequence[DType]) -> DType:
        """Pick a dtype, mostly float32, since an engine that lacks one node's dtype refuses the
        whole graph.
        """
        return FLOAT32 if self.rng.random() < 0.55 and FLOAT32 in choices else self.rng.choice(choices)

    def add(
        self, op: str, inputs: Sequence[Value | None], attrs: Attrs, outputs: tuple[bool, ...] = (True,)
    ) -> list[Value]:
        if self.room <= 0 or op not in self.source:
            raise DeadEnd(f"no place for {op}")
        results = super().add(op, inputs, attrs, outputs)
        data = data_position(op, self.opset)
        main = results[0] if data is None else inputs[data] if data < len(inputs) else None
        large = max(self.expected.values[value.name].size for value in results) > self._most()
        if large or (main is not None and not self.allows(op, main.dtype)):
            self.back_to(len(self.editor.nodes) - 1)
            raise DeadEnd(f"{op} gives too large a result" if large else f"{op} is not wanted in this dtype")
        return results

    def _most(self) -> int:
        return max(self.elements * _GROWTH, 4096)

    def leaf(self, values: Array, fed: bool) -> Value:
        fed = fed and not self.frozen
        if not fed and self.rng.random() < 0.02 and self.room > 6 and self.allows("Constant", values.dtype):
            return super().add("Constant", [], {"value": values})[0]
        return super().leaf(values, fed)

    def operand(self, shape: Shape, dtype: DType | None = None, role: Role = "data") -> Value:
        value = super().operand(shape, dtype, role)
        if role != "data" and not self.misses():
            self.editor.fed.discard(value.name)
        return value

    def literal(self, values: Any, dtype: DType | None = None) -> Value:
        array = typed(values, INT64 if dtype is None else dtype)
        computed = self._computed(array) if self.room > 2 and self.misses() and array.dtype in NAMES else None
        return computed or self.leaf(array, self.misses())

    def _computed(self, values: Array) -> Value | None:
        """Produce these values as a node's result.

        The node often has the same operator as its reader, because rewrites look for an operator twice in a
        row.
        """
        op = self.drawing if self.drawing in WAYS and self.rng.random() < 0.4 else self.rng.choice(list(WAYS))
        with self.tentatively():
            if values.dtype == BOOL or not values.size or not self.allows(op, values.dtype):
                raise DeadEnd(f"{op} is not wanted")
            (first, *others), attrs = WAYS[op](values)
            operands = [self.either(first), *(self.leaf(x, False) for x in others)]
            (result,) = self.add(op, operands, attrs)
            if not np.array_equal(self.expected.values[result.name].known(), values):
                raise DeadEnd(f"{op} cannot give these values")
            return result
        return None

    def on(self, op: str, value: Value) -> Value:
        """The first result of a drawn call of `op`, which reads `value` if it can."""
        if not self.allows(op, value.dtype):
            raise DeadEnd(f"{op} is not wanted in this dtype")
        self.focus, self.dtype = value, value.dtype
        return self.node(op)[0]

    def expose(self, value: Value) -> None:
        """Make a node's result an output, whatever else reads it."""
        if value.name not in self.editor.outputs and value.name not in self.editor.tensors:
            self.editor.outputs.append(value.name)

    def informative(self, value: Value) -> bool:
        """Whether a wrong result would show: most elements are defined, and finite."""
        bounds = self.expected.values[value.name]
        return bounds.finite or 2 * _known_elements(bounds) >= bounds.size

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """Undo the nodes added inside the block, if they lead to a dead end."""
        count, before, focus = len(self.editor.nodes), (self.frozen, self.variety), self.focus
        try:
            yield
        except (InvalidOperands, CannotJudge):
            self.back_to(count)
            self.focus = focus
        finally:
            self.frozen, self.variety = before


def data_position(op: str, opset: int) -> int | None:
    """Return the input whose dtype `Source.dtypes` refers to, or None if it refers to the result's."""
    sig = signature(OPS[op], opset)
    return sig.data if sig else None


def _known_elements(bounds: Bounds) -> int:
    if bounds.is_float:
        return int(np.count_nonzero(np.isfinite(bounds.hi - bounds.lo)))
    return bounds.size if bounds.lo is bounds.hi else bounds.size - int(np.count_nonzero(bounds.undefined))
