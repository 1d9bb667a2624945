"""Reducers that remove attributes and optional operands."""

from collections.abc import Iterator

import numpy as np

from onnxfuzz.case.model import Attrs, Node
from onnxfuzz.generate.builder import trimmed, with_inputs
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.generate.resize import labelled, refit, sizes_of
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature
from onnxfuzz.triage.reducers.step import Step


def fewer_attributes(example: Example) -> Iterator[Step]:
    case = example.case
    for index, node in enumerate(case.graph.nodes):
        if node.key not in OPS:
            continue
        axes = labelled(Editor.of(case), node)
        sizes = sizes_of(Editor.of(case), node, axes) if axes else {}
        for attrs in simpler_attributes(node, sizes, case.graph.opset):
            gone = ", ".join(key for key in {**node.attrs, **attrs} if _differs(node.attrs, attrs, key))
            words = f"{node.op} {'without' if len(attrs) < len(node.attrs) else 'with another'} {gone}"
            # Which half of a bidirectional layer is kept matters.
            for tail in (
                (False, True) if axes and attrs.get("direction") != node.attrs.get("direction") else (False,)
            ):
                editor = Editor.of(case)
                refit(editor, index, attrs, {}, tail)
                yield words, editor


def fewer_operands(example: Example) -> Iterator[Step]:
    case = example.case
    for index, node in enumerate(case.graph.nodes):
        sig = signature(OPS[node.key], case.graph.opset) if node.key in OPS else None
        if sig is None:
            continue
        for position, name in reversed(list(enumerate(node.inputs))):
            if name and (sig.input(position).optional or (sig.variadic and len(node.inputs) > 1)):
                gap = [] if sig.variadic else [""]
                editor = Editor.of(case)
                inputs = [*node.inputs[:position], *gap, *node.inputs[position + 1 :]]
                editor.nodes[index] = with_inputs(node, inputs)
                yield f"{node.op} without its input {sig.input(position).name}", editor
        yield from _usual_outputs(example, index, node, [output.optional for output in sig.outputs])


def _usual_outputs(example: Example, index: int, node: Node, optional: list[bool]) -> Iterator[Step]:
    """Move a node towards its usual outputs.

    Those are all of them for a recurrent operator, and otherwise the required ones.
    """
    lone = len(example.case.graph.nodes) == 1
    for position in range(len(optional)):
        editor = Editor.of(example.case)
        names = [*node.outputs, *[""] * len(optional)]
        if all(optional) and not names[position]:
            names[position] = editor.name("y")
            editor.outputs += [names[position]] if lone else []
        elif not all(optional) and optional[position] and names[position]:
            editor.outputs = [name for name in editor.outputs if name != names[position]]
            names[position] = ""
        else:
            continue
        editor.nodes[index] = node._replace(outputs=trimmed(names))
        if lone:
            editor.outputs = [name for name in names if name in editor.outputs]
        yield f"{node.op} {'with' if names[position] else 'without'} its output {position}", editor


def simpler_attributes(node: Node, sizes: dict[str, int], opset: int) -> Iterator[Attrs]:
    op = OPS[node.key]
    if op.simpler is not None:
        yield from op.simpler(node.attrs)
    for key in node.attrs:
        if key not in sizes:
            yield {name: value for name, value in node.attrs.items() if name != key}
    sig = signature(op, opset)
    for key in sizes.keys() & ((sig and sig.defaults) or {}).keys() - node.attrs.keys():
        yield {**node.attrs, key: sizes[key]}


def _differs(old: Attrs, new: Attrs, key: str) -> bool:
    return key not in old or key not in new or not np.array_equal(old[key], new[key])
