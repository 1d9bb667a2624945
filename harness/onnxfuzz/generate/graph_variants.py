"""Another model with the nodes and values of a graph that passed.

A runtime has other kernels and another shape inference for each version of an operator. It folds constants,
fuses nodes whose results are not outputs, and plans memory by the declared sizes. A variant changes several
of these at once, since each costs little beside the load.
"""

from copy import copy

import numpy as np

from onnxfuzz.case.model import Case, Node
from onnxfuzz.engines.lacking import covering
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.generate.feeds import Feeds, alone
from onnxfuzz.generate.graphs import loosen
from onnxfuzz.generate.source import Source
from onnxfuzz.ops.evaluate import Expected
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature


def graph_variant(source: Source, group: Feeds) -> Feeds:
    """Return a variant of the group's graph. It keeps the further feeds if their bounds still hold."""
    original = group.example(0)
    editor = Editor.of(original.case, original.expected.memo)
    _change_options(source, editor)
    _change_leaves(source, editor, group.varied)
    if source.rng.random() < 0.25:
        _expose(source, editor, original.expected)
    case, expected = _at_another_opset(source, editor, original) or editor.seal(copy(original.expected))
    pairs = zip(expected.outputs or (), original.expected.outputs or (), strict=False)
    alike = len(case.graph.outputs) == len(original.case.graph.outputs) and all(a is b for a, b in pairs)
    if group.together is None or not alike or not group.varied <= editor.fed:
        return alone(case, expected)
    return _with_rows(group, case, expected)


def _change_options(source: Source, editor: Editor) -> None:
    rng, options = source.rng, source.options()
    if source.support.optimiser and editor.options.optimise and rng.random() < 0.3:
        # The kernels of nodes that were fused or folded have not run yet.
        options = options._replace(optimise=False, disabled=())
    if source.support.threads and rng.random() < 0.1:
        options = options._replace(threads=rng.choice((2, 3, 4)))
    editor.options = options


def _change_leaves(source: Source, editor: Editor, varied: frozenset[str]) -> None:
    """Make all the leaves constants, or all inputs, or change some. At times leave sizes undeclared."""
    rng, names = source.rng, list(editor.tensors)
    roll = rng.random()
    if roll < 0.2 and editor.options.optimise:
        editor.fed = set()
    elif roll < 0.45:
        editor.fed = set(names)
    elif roll < 0.8:
        editor.fed = editor.fed.symmetric_difference(rng.sample(names, min(len(names), 2))) | varied
    editor.symbolic = {name: axes for name, axes in editor.symbolic.items() if name in editor.fed}
    if rng.random() < 0.15:
        loosen(source, editor)


def _expose(source: Source, editor: Editor, expected: Expected) -> None:
    inner = [name for node in editor.nodes for name in node.outputs if name and name not in editor.outputs]
    editor.outputs += [name for name in inner if name in expected.values and source.rng.random() < 0.5]


def _at_another_opset(source: Source, editor: Editor, original: Example) -> Example | None:
    """Move the case to an opset with another version of some operator, if it is just as valid there."""
    old, rng = editor.opset, source.rng
    nodes = [node for node in editor.nodes if node.key in OPS]
    for opset in rng.choices(source.opsets, k=8):
        if any(_differs(node, old, opset) for node in nodes) and all(
            source.dtypes(n.key, opset) for n in nodes
        ):
            moved = copy(editor)
            moved.opset = opset
            example = moved.seal()
            expected = example.expected
            sound = expected.outputs is not None and len(expected.hazards) <= len(original.expected.hazards)
            return example if sound and not covering(source.support.limits, *example) else None
    return None


def _differs(node: Node, old: int, new: int) -> bool:
    return signature(OPS[node.key], old) is not signature(OPS[node.key], new)


def _with_rows(group: Feeds, case: Case, expected: Expected) -> Feeds:
    known = dict(zip([port.name for port in group.case.graph.inputs], group.stacks, strict=True))
    stacks = [
        known[port.name] if port.name in known else np.repeat(feed[None], group.count, 0)
        for port, feed in zip(case.graph.inputs, case.feeds, strict=True)
    ]
    return group._replace(case=case, stacks=stacks, evaluated={0: expected})
