"""A valid case as the rules of editing see it, and the type of such a rule.

A rule lists every edit of its kind that a use allows. Each edit has a label that says what it changes and
where, without the names and sizes of this one case, so that a campaign can count how often it has tried it.
An edit may leave the case invalid, and the caller finds that out by running the kernels.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property

from onnxfuzz.case.model import Array, Case, Node
from onnxfuzz.generate.editor import Editor, steering
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.dtypes import NAMES
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import Signature, signature

Edit = Callable[[Editor], object]
Edits = Iterator[tuple[Hashable, Edit]]
"""Edits with their labels."""
_FILLERS = frozenset({"Neg", "Abs", "Identity", "Constant"})
"""Generators put these around and between the nodes that matter."""


class Original:
    def __init__(self, source: Source, case: Case) -> None:
        self.source, self.case, self.nodes = source, case, case.graph.nodes
        self.steering = steering(self.nodes)
        self.tensors = {name: x for name, x in case.tensors().items() if x.dtype in NAMES}
        """The leaves that are plain tensors."""
        self.data: dict[str, Array] = {n: x for n, x in self.tensors.items() if n not in self.steering}
        """Those of them that steer no node."""
        self.makers = {name: node for node in self.nodes for name in node.outputs if name}
        self.described: list[tuple[int, Node, Signature]] = [
            (index, node, sig)
            for index, node in enumerate(self.nodes)
            if node.key in OPS and (sig := signature(OPS[node.key], case.graph.opset))
        ]

    @cached_property
    def operators(self) -> frozenset[str]:
        """A label for the case as a whole."""
        every = frozenset(node.key for node in self.nodes)
        return every - _FILLERS or every

    @cached_property
    def form(self) -> Hashable:
        """A finer label for the whole case, with each node's options and optional operands."""
        return frozenset(
            (
                node.key,
                frozenset((key, value) if type(value) is str else key for key, value in node.attrs.items()),
                tuple(map(bool, node.inputs)),
            )
            for node in self.nodes
            if node.key in self.operators
        )

    @cached_property
    def places(self) -> list[Hashable]:
        """A label for each node: its operator, and those of the nodes before and after it."""
        return [
            (
                node.key,
                frozenset(self.makers[name].key for name in node.inputs if name in self.makers) - _FILLERS,
                frozenset(other.key for other in self.nodes if _reads(other, node)) - _FILLERS,
            )
            for node in self.nodes
        ]

    @cached_property
    def slots(self) -> dict[str, Hashable]:
        """A label for each operand: the place of its first reader, and its position there."""
        return {
            name: (self.places[index], position)
            for index, node in reversed(list(enumerate(self.nodes)))
            for position, name in enumerate(node.inputs)
        }

    def has_room(self, *ops: str) -> bool:
        """Whether the campaign allows a further node of each of these operators."""
        source, opset = self.source, self.case.graph.opset
        return len(self.nodes) + len(ops) <= source.max_nodes and all(
            op in source and source.dtypes(op, opset) for op in ops
        )

    def allows(self, op: str, x: Array) -> bool:
        return op in self.source and x.dtype in self.source.dtypes(op, self.case.graph.opset)


Rule = Callable[[Original], Edits]


def _reads(reader: Node, maker: Node) -> bool:
    return any(name and name in reader.inputs for name in maker.outputs)


def together(edits: Sequence[Edit], editor: Editor) -> None:
    for edit in edits:
        edit(editor)


def put(index: int, node: Node, editor: Editor) -> None:
    gone = set(editor.nodes[index].outputs) - set(node.outputs)
    editor.nodes[index] = node
    editor.outputs = [name for name in editor.outputs if name not in gone]
