"""Replacing the operators that a failure does not need with placeholders.

If any producer or any consumer would do, the finding should not be named after the one that it happened to
have.
"""

from collections.abc import Iterator

import numpy as np

from onnxfuzz.case.model import Array, Node
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.kernels.dtypes import FORMATS, NAMES
from onnxfuzz.ops.registry import OPS
from onnxfuzz.triage.reducers.step import Step

PLAIN = ("Neg", "Abs")
"""The placeholders for any node. Optimisers leave these operators in place."""
TYPICAL = ("Identity", "Reshape", "Sigmoid", "Add")
"""The placeholders for any node that does nothing, moves elements, computes, or combines two operands.

They serve where an optimiser accepts a whole class. Each may replace those after it, and any other operator.
"""


def plainer_nodes(example: Example) -> Iterator[Step]:
    for index, node, result, values in _results(example):
        plain = PLAIN[values.dtype.kind == "u"]
        if node.op in PLAIN[: PLAIN.index(plain) + 1]:
            continue
        operands = [name for name in node.inputs if name in example.expected.values]
        for source in [*dict.fromkeys(operands), ""]:
            editor = Editor.of(example.case)
            if not source:
                source = editor.name("x")
                editor.tensors[source] = np.asarray(-values if plain == "Neg" else values)
                editor.fed.add(source)
            yield _replaced(editor, index, Node(plain, (source,), (result,), {}))
        editor = Editor.of(example.case)
        read = {name for other in editor.nodes if other is not node for name in other.inputs}
        inner = [name for name in operands if name not in editor.tensors or name in read]
        if len(inner) > 1 and result in editor.outputs:
            editor.outputs.remove(result)
            for name in inner:
                editor.outputs.append(editor.name("y"))
                editor.nodes.append(Node(plain, (name,), (editor.outputs[-1],), {}))
            yield f"a {plain} of each operand in place of {node.op}", editor


def typical_nodes(example: Example) -> Iterator[Step]:
    known = example.expected.values
    for index, node, result, values in _results(example):
        if node.op in PLAIN:
            continue
        sources = [name for name in node.inputs if name in known and known[name].dtype == values.dtype]
        for op in TYPICAL[: TYPICAL.index(node.op)] if node.op in TYPICAL else TYPICAL:
            if op == "Add":
                if len(sources) == 2 and node.key in OPS and OPS[node.key].batch == "elementwise":
                    yield _replaced(Editor.of(example.case), index, Node(op, tuple(sources), (result,), {}))
                continue
            for source in dict.fromkeys(sources):
                for editor, operands in _calls(example, op, source, values):
                    yield _replaced(editor, index, Node(op, operands, (result,), {}))


def plain_reader(example: Example) -> Iterator[Step]:
    """Replace the last node by an Add of a same-shaped tensor.

    The failure may need only some node that checks shapes.
    """
    known = example.expected.values
    editor = Editor.of(example.case)
    node, other = editor.nodes[-1], editor.name("x")
    inner = [name for name in node.inputs if name in known and name not in editor.tensors]
    if (
        len(inner) == 1
        and known[inner[0]].dtype in NAMES
        and any(node.outputs[:1])
        and node.op not in (*PLAIN, *TYPICAL)
    ):
        editor.tensors[other] = np.ones(known[inner[0]].shape, known[inner[0]].dtype)
        editor.fed.add(other)
        yield _replaced(editor, len(editor.nodes) - 1, Node("Add", (inner[0], other), node.outputs[:1], {}))


def _calls(example: Example, op: str, source: str, values: Array) -> Iterator[tuple[Editor, tuple[str, ...]]]:
    """Yield ways to apply the unary placeholder `op` to `source`. `values` is the result that it replaces."""
    operand = np.asarray(example.expected.values[source].pick())
    if op == "Identity" and np.array_equal(operand, values):
        yield Editor.of(example.case), (source,)
    if op == "Reshape":
        for shape in dict.fromkeys([(-1,), values.shape if values.size == operand.size else operand.shape]):
            editor = Editor.of(example.case)
            name = editor.name("shape")
            editor.tensors[name] = np.array(shape, np.int64)
            yield editor, (source, name)
    if op == "Sigmoid" and values.dtype in FORMATS:
        yield Editor.of(example.case), (source,)
        editor = Editor.of(example.case)
        leaf = next(
            (node.inputs[0] for node in editor.nodes if source in node.outputs and node.inputs), source
        )
        if operand.shape != values.shape and leaf in editor.tensors:
            editor.tensors[leaf] = np.resize(editor.tensors[leaf], values.shape)
            yield editor, (source,)


def _results(example: Example) -> Iterator[tuple[int, Node, str, Array]]:
    """Yield each numeric result with its node and the node's index. A graph of one node yields nothing."""
    nodes, known = example.case.graph.nodes, example.expected.values
    for index, node in enumerate(nodes if len(nodes) > 1 else ()):
        for name in node.outputs:
            if name in known and known[name].dtype in NAMES and known[name].dtype.kind != "b":
                yield index, node, name, np.asarray(known[name].pick())


def _replaced(editor: Editor, index: int, new: Node) -> Step:
    old, editor.nodes[index] = editor.nodes[index], new
    editor.outputs = [name for name in editor.outputs if name in new.outputs or name not in old.outputs]
    return f"{new.op} in place of {old.op}", editor
