"""Tied weights: the same nodes run on a second input, and share their constants with the first copy.

An optimiser that folds, transposes or repacks a constant for one reader must leave it whole for the other.
"""

from onnxfuzz.case.model import reads
from onnxfuzz.generate.editor import Editor, steering
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.dtypes import NAMES
from onnxfuzz.ops.nesting import names_in, renamed


def tie_weights(source: Source, editor: Editor) -> bool:
    """Copy the nodes that depend on one input. Return False if they read no constant, or there is no room."""
    rng, steers = source.rng, steering(editor.nodes)
    fed = [n for n, x in editor.tensors.items() if n in editor.fed and n not in steers and x.dtype in NAMES]
    if not fed:
        return False
    start = rng.choice(fed)
    # At times the nodes that prepare a weight, such as a DequantizeLinear, are copied too.
    whole, reached, nodes = rng.random() < 0.5, {start}, []
    for node in editor.nodes:
        if whole or not reached.isdisjoint(reads(node)):
            reached.update(filter(None, node.outputs))
            nodes.append(node)
    constants = editor.tensors.keys() - editor.fed - steers
    shares = any(not constants.isdisjoint(reads(node)) for node in editor.nodes)
    if not nodes or not shares or len(editor.nodes) + len(nodes) > source.max_nodes:
        return False
    editor.taken |= names_in(editor.nodes)
    names = {start: editor.name("x")} | {name: editor.name("t") for name in sorted(names_in(nodes) - {""})}
    first = editor.tensors[start]
    editor.tensors[names[start]] = source.values.draw(first.shape, first.dtype, "unit")
    editor.fed.add(names[start])
    if start in editor.symbolic:
        editor.symbolic[names[start]] = editor.symbolic[start]
    editor.nodes += [renamed(node, names) for node in nodes]
    editor.taken |= set(names.values())
    editor.outputs = [*editor.outputs, *(names[name] for name in editor.outputs if name in names)]
    return True
