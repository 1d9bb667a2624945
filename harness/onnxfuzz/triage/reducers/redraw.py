"""Escaping a local minimum by drawing new calls of the same operator that use fewer features.

Dropping a convolution's groups, or shortening an axis, may take several operands to change at once. The
operator's own description knows how to make such a call, so this draws new ones.
"""

from collections.abc import Iterator

from onnxfuzz.case.model import Node
from onnxfuzz.engines.adapter import Support
from onnxfuzz.generate.builder import Builder, trimmed, with_inputs
from onnxfuzz.generate.editor import Editor, Example, steering
from onnxfuzz.generate.retype import data_dtypes
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands
from onnxfuzz.ops.registry import OPS
from onnxfuzz.triage.needs import choices_of
from onnxfuzz.triage.reducers.step import Step

_DRAWS = 600


def leaner_calls(example: Example) -> Iterator[Step]:
    start = Editor.of(example.case)
    node, dtypes, choices = start.nodes[0], data_dtypes(start), choices_of(start)
    op = OPS.get(node.key)
    # For an operator with labelled axes, the other reducers can already make all these changes.
    if len(start.nodes) > 1 or op is None or op.axes or example.expected.invalid or len(choices) < 2:
        return
    source = Source(0, [node.key], Support(ops={node.key: frozenset(dtype.name for dtype in dtypes)}))
    if not source.dtypes(node.key, start.opset):
        return
    for _ in range(_DRAWS):
        builder = Builder(source, Editor(start.opset, start.options))
        builder.dtype, builder.elements, builder.harsh = source.dtypes(node.key, start.opset)[0], 64, 0
        builder.empty = 0.2 if any(not x.size for x in start.tensors.values()) else 0
        try:
            drawn = builder.wire(node.key, *op.draw(builder))
        except (InvalidOperands, CannotJudge):
            continue
        editor = builder.editor
        editor.nodes = [_trimmed_to(drawn, node)]
        editor.outputs = [name for name in editor.nodes[0].outputs if name]
        editor.prune()
        editor.fed = editor.tensors.keys() - steering(editor.nodes)
        editor.fed ^= {
            ours
            for ours, theirs in zip(drawn.inputs, node.inputs, strict=False)
            if ours in editor.tensors and theirs and (ours in editor.fed) != (theirs in start.fed)
        }
        if editor.outputs and choices_of(editor) < choices:
            yield f"another {node.key} that uses less", editor


def _trimmed_to(drawn: Node, node: Node) -> Node:
    """Drop the attributes and operands of `drawn` that `node` lacks, and copy its string attributes."""
    attrs = {key: value for key, value in drawn.attrs.items() if key in node.attrs}
    attrs |= {key: value for key, value in node.attrs.items() if isinstance(value, str)}
    inputs, outputs = (
        trimmed([ours if theirs else "" for ours, theirs in zip(a, b, strict=False)])
        for a, b in ((drawn.inputs, node.inputs), (drawn.outputs, node.outputs))
    )
    return with_inputs(drawn, inputs)._replace(outputs=outputs, attrs=attrs)
