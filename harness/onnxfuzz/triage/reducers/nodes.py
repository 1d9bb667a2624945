"""Reducers that remove nodes."""

from collections.abc import Callable, Container, Iterator, Mapping

import numpy as np

from onnxfuzz.case.model import Array, Node, Port, reads
from onnxfuzz.generate.editor import Editor, Example, steering
from onnxfuzz.generate.retype import data_dtypes, retype
from onnxfuzz.kernels.dtypes import FLOAT32, FORMATS
from onnxfuzz.triage.reducers.stand_ins import PLAIN
from onnxfuzz.triage.reducers.step import Step


def fewer_nodes(
    example: Example, ports: Mapping[str, Port], observe: Callable[[Example, str], Array | None]
) -> Iterator[Step]:
    """Yield the case with fewer nodes.

    `ports` and `observe` give the type and the value of a result that our kernels cannot compute.
    """
    case, expected = example
    nodes, outputs = case.graph.nodes, [port.name for port in case.graph.outputs]
    if len(nodes) == 1:
        return

    def value(name: str) -> Array | None:
        return np.asarray(expected.values[name].pick()) if name in expected.values else observe(example, name)

    def ending_at(names: list[str]) -> Editor:
        editor = Editor.of(case)
        editor.declared = {**ports, **editor.declared}
        editor.outputs = names
        return editor

    if expected.invalid:
        # An invalid node's result has no defined type, so use the type of its operand.
        broken = next(
            (node for node in nodes if any(n and n not in expected.values for n in node.outputs)), nodes[0]
        )
        dtype = next(
            (expected.values[n].dtype for n in broken.inputs if n in expected.values), np.dtype(np.float32)
        )
        ports = {**{name: Port(name, dtype, None) for name in broken.outputs if name}, **ports}
    produced = [[name for name in node.outputs if name] for node in nodes]
    typed = [[name for name in names if name in expected.values or name in ports] for names in produced]
    for index, node in enumerate(nodes):
        alone = ending_at(typed[index])
        if typed[index] and all(name in expected.values for name in reads(node)):
            for name in set(reads(node)) - alone.tensors.keys():
                _cut(alone, name, value(name), fed=True)
            yield f"only the {node.op} node", alone
    for name in outputs if len(outputs) > 1 else ():
        yield "one output only", ending_at([name])
    for index in _middle_first(len(nodes) - 1):
        if typed[index]:
            yield f"the graph ends at {nodes[index].op}", ending_at(typed[index])
    for name in outputs if len(outputs) > 2 else ():
        yield "one output less", ending_at([other for other in outputs if other != name])
    for index in _middle_first(len(nodes)):
        inner = [name for name in produced[index] if any(name in node.inputs for node in nodes)]
        values = [value(name) for name in inner]
        for fed in (True, False) if inner and all(x is not None for x in values) else ():
            editor = Editor.of(case)
            editor.outputs = [name for name in outputs if name not in produced[index]]
            for name, held in zip(inner, values, strict=True):
                _cut(editor, name, held, fed)
            yield f"the result of {nodes[index].op} is {'fed' if fed else 'a constant'}", editor
    for index, node in enumerate(nodes):
        for name in dict.fromkeys(filter(None, node.inputs)) if len(produced[index]) == 1 else ():
            editor = Editor.of(case)
            del editor.nodes[index]
            editor.rewire(produced[index][0], name)
            editor.outputs = [output for output in editor.outputs if output not in editor.tensors]
            yield f"without the {node.op} node", editor


def merged_nodes(example: Example) -> Iterator[Step]:
    """Merge duplicate nodes and remove float Casts.

    Each of these needs several edits at once.
    """
    nodes, known = example.case.graph.nodes, example.expected.values
    for index, node in enumerate(nodes):
        for twin in nodes[:index]:
            if (twin.op, twin.inputs) == (node.op, node.inputs) and len(twin.outputs) == len(
                node.outputs
            ) == 1:
                editor = Editor.of(example.case)
                editor.rewire(node.outputs[0], twin.outputs[0])
                yield f"one {node.op} node for two", editor
    casts = [node for node in nodes if node.op == "Cast" and {*node.inputs, *node.outputs} <= known.keys()]
    casts = [node for node in casts if known[node.inputs[0]].is_float and known[node.outputs[0]].is_float]
    if 0 < len(casts) < len(nodes):
        editor = Editor.of(example.case)
        for node in reversed(casts):
            editor.rewire(node.outputs[0], node.inputs[0])
        editor.outputs = [name for name in editor.outputs if name not in editor.tensors]
        for dtype in [dtype for dtype in data_dtypes(editor) if dtype in FORMATS]:
            retype(editor, dtype, FLOAT32)
        yield "float32 throughout, with no Cast", editor


def beginnings(example: Example, ends: Container[str] | None = None) -> Iterator[Editor]:
    """Yield the graph cut off at each intermediate result, earliest first, or only at the operators `ends`.

    Optimisers leave a graph's outputs alone, so each cut is yielded again with a plain node that reads the
    result.
    """
    values, nodes = example.expected.values, example.case.graph.nodes
    for node in nodes[:-1]:
        for name in [name for name in node.outputs if name in values and (ends is None or node.op in ends)]:
            editor = Editor.of(example.case)
            editor.outputs = [name]
            yield editor
            if values[name].dtype.kind != "b" and not (node is nodes[-2] and nodes[-1].op in PLAIN):
                editor = Editor.of(example.case)
                editor.outputs = [editor.name("y")]
                editor.nodes.append(
                    Node(PLAIN[values[name].dtype.kind == "u"], (name,), (*editor.outputs,), {})
                )
                yield editor


def unshared_leaves(example: Example) -> Iterator[Step]:
    """Give each operand its own copy of a shared leaf, so that each can shrink separately."""
    nodes, seen = example.case.graph.nodes, set()
    leaves = example.case.tensors()
    for index, node in enumerate(nodes):
        for position, name in enumerate(node.inputs):
            if name in seen and name in leaves:
                editor = Editor.of(example.case)
                copy = editor.name("x")
                editor.tensors[copy] = leaves[name]
                if name in editor.fed:
                    editor.fed.add(copy)
                editor.nodes[index] = node._replace(
                    inputs=(*node.inputs[:position], copy, *node.inputs[position + 1 :])
                )
                yield f"{node.op} has a copy of its shared operand", editor
            seen.add(name)


def _cut(editor: Editor, name: str, values: Array | None, fed: bool) -> None:
    """Put a leaf in the place of a node's result."""
    assert values is not None
    leaf = editor.name("x")
    if fed and name not in steering(editor.nodes):
        editor.fed.add(leaf)
    editor.tensors[leaf] = values
    editor.rewire(name, leaf)


def _middle_first(count: int) -> Iterator[int]:
    """Yield 0 to count - 1 in bisection order, so that a long graph loses half of its nodes at a time."""
    spans = [(0, count)]
    for start, end in spans:
        if start < end:
            middle = (start + end) // 2
            yield middle
            spans += [(start, middle), (middle + 1, end)]
