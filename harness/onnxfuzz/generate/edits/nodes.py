"""Rules that change a node's attributes, its lists of operands and outputs, or what it reads."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations

import numpy as np

from onnxfuzz.case.model import Graph, Node
from onnxfuzz.generate.computed import WAYS
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.edits.operands import reshape
from onnxfuzz.generate.edits.original import Edit, Edits, Original, put, together
from onnxfuzz.ops.nesting import edited, with_graphs


def omitted_operand(use: Original) -> Edits:
    """An optional operand gets an empty name, or the list of operands ends before it or is filled up."""
    for index, node, sig in use.described:
        optional = [at for at, name in enumerate(node.inputs) if name and sig.input(at).optional]
        lists = [(*node.inputs[:at], "", *node.inputs[at + 1 :]) for at in optional]
        lists += [node.inputs[:at] for at in optional if all(one.optional for one in sig.inputs[at:])]
        if len(node.inputs) < len(sig.inputs) and not sig.variadic:
            lists.append((*node.inputs, *[""] * (len(sig.inputs) - len(node.inputs))))
        for inputs in lists:
            label = use.places[index], tuple(map(bool, inputs))
            yield label, partial(put, index, node._replace(inputs=inputs))


def omitted_everywhere(use: Original) -> Edits:
    """Every node ends before its last operand, if that is optional."""
    shorter = [
        partial(put, index, node._replace(inputs=node.inputs[:-1]))
        for index, node, sig in use.described
        if node.inputs and sig.input(len(node.inputs) - 1).optional
    ]
    if len(shorter) > 1:
        yield use.operators, partial(together, shorter)


def omitted_output(use: Original) -> Edits:
    """An optional or variadic output gets an empty name, or the list of outputs ends after the first."""
    for index, node, sig in use.described:
        names, formal = node.outputs, sig.outputs
        if sum(map(bool, names)) > 1:
            free = [
                at for at in range(len(names)) if len(formal) == 1 or at >= len(formal) or formal[at].optional
            ]
            lists = [(*names[:at], "", *names[at + 1 :]) for at in free if names[at]]
            lists += [names[:1]] if names[0] and 1 in free else []
            for outputs in lists:
                yield (
                    (use.form, tuple(map(bool, outputs))),
                    partial(put, index, node._replace(outputs=outputs)),
                )


def unread_outputs(use: Original) -> Edits:
    """Of several outputs of the graph only one stays, so that a runtime may reuse the memory of the rest."""
    outputs = use.case.graph.outputs
    for at, port in enumerate(outputs if len(outputs) > 1 else ()):
        yield (use.form, at), partial(_only_output, port.name)


def further_output(use: Original) -> Edits:
    """A node gives its next optional output too, or one more of a variadic output."""
    for index, node, sig in use.described:
        if len(node.outputs) != len(sig.outputs):
            yield (use.places[index], len(node.outputs)), partial(_add_output, index)


def repeated_output(use: Original) -> Edits:
    """A node's nested graphs return their last result twice."""
    for index, node, _ in use.described:
        if node.graphs:
            edits: list[Edit] = [partial(put, index, with_graphs(node, _twice)), partial(_add_output, index)]
            yield use.form, partial(together, edits)


def doubtful_attribute(use: Original) -> Edits:
    """An integer becomes 0, -1, -2 or one more, a float is negated, or a list loses its last element.

    An integer that was left at its default is changed too.
    """
    for index, node, sig in use.described:
        defaults = {name: value for name, value in (sig.defaults or {}).items() if type(value) is int}
        for name, value in {**defaults, **node.attrs}.items():
            others: Sequence[object] = ()
            if type(value) is int:
                others = [0, -1, -2, min(value, 1024) + 1]
            elif type(value) is float:
                others = [-value]
            elif type(value) is tuple and value and type(value[0]) is int:
                others = [(0, *value[1:]), (-1, *value[1:]), (*value[:-1], -1), value[:-1] or value]
            for how, other in enumerate(others):
                if other != value:
                    yield (node.key, name, how), partial(_set, index, name, other)


def other_attribute(use: Original) -> Edits:
    """A flag is switched or an axis is moved, even one that was left at its default."""
    for index, node, sig in use.described:
        for name, default in (sig.defaults or {}).items():
            now = node.attrs.get(name, default)
            if type(default) is int and abs(default) <= 1 and type(now) is int:
                for other in sorted({0, 1} - {now}):
                    yield (use.places[index], name, other), partial(_set, index, name, other)


def swapped_operands(use: Original) -> Edits:
    for index, node, _ in use.described:
        free = [at for at, name in enumerate(node.inputs[:3]) if name and name not in use.steering]
        for i, j in combinations(free, 2):
            if node.inputs[i] != node.inputs[j]:
                yield (use.places[index], i, j), partial(_swap, index, i, j)


def result_in_another_position(use: Original) -> Edits:
    """A node reads the result of the one before it as a later operand, and that operand as its first.

    A rewrite that looks for two operators in a row must check this. The data takes the later operand's shape.
    """
    largest = max(use.data.values(), key=lambda x: x.size, default=None)
    for index, node, _ in use.described:
        if largest is not None and node.inputs and node.inputs[0] in use.makers:
            for at, name in enumerate(node.inputs):
                if name in use.tensors and (shape := use.tensors[name].shape) != largest.shape:
                    shapes = {other: shape for other, x in use.data.items() if x.shape == largest.shape}
                    edits: list[Edit] = [partial(reshape, shapes), partial(_swap, index, 0, at)]
                    yield (use.places[index], at), partial(together, edits)


def moved_producer(use: Original) -> Edits:
    """The node that gives a node's first operand is applied to another of its operands instead."""
    for index, node in enumerate(use.nodes if len(use.nodes) < use.source.max_nodes else ()):
        maker = use.makers.get(node.inputs[0]) if node.inputs else None
        if maker and len(maker.outputs) == 1 and maker.inputs:
            bypass = partial(put, index, node._replace(inputs=(maker.inputs[0], *node.inputs[1:])))
            for at, name in enumerate(node.inputs):
                if at and name and name not in use.steering:
                    edits: list[Edit] = [bypass, partial(_pass, maker, index, at)]
                    yield (use.places[index], at), partial(together, edits)


def exposed_result(use: Original) -> Edits:
    outputs = {port.name for port in use.case.graph.outputs}
    for index, node in enumerate(use.nodes):
        for at, name in enumerate(node.outputs):
            if name and name not in outputs:
                yield (use.places[index], at), partial(_expose, name)


def second_reader(use: Original) -> Edits:
    """Another node reads an inner result. Unlike an Identity, it is not removed before other rewrites."""
    outputs = {port.name for port in use.case.graph.outputs}
    for index, node in enumerate(use.nodes if use.has_room("Abs") else ()):
        if node.outputs[0] and node.outputs[0] not in outputs:
            yield use.places[index], partial(_return_through, "Abs", node.outputs[0])


def identity_on_edge(use: Original) -> Edits:
    """An operand passes through an Identity. On a constant, that would only be folded.

    Rewrites visit the nodes in order, so the Identity comes as early or as late as it can.
    """
    identity = Node("Identity", (), (), {})
    for index, node in enumerate(use.nodes if use.has_room("Identity") else ()):
        for at, name in enumerate(node.inputs):
            if name and name not in use.case.graph.constants:
                edits: list[Edit] = [partial(_pass, identity, index, at), *_at_times_early(use, index)]
                yield (use.places[index], at), partial(together, edits)


def computed_operand(use: Original) -> Edits:
    """A leaf becomes the result of a node."""
    for name in _negatable(use):
        yield use.slots.get(name), partial(_compute, name, False)


def copied_operand(use: Original) -> Edits:
    """An input becomes the result of a node, and an Identity returns that result too."""
    for name in _negatable(use):
        if name in use.data and name not in use.case.graph.constants:
            edits: list[Edit] = [partial(_compute, name, True), *_at_times_early(use, -1)]
            yield use.slots.get(name), partial(together, edits)


def _negatable(use: Original) -> list[str]:
    tensors = use.tensors if use.has_room("Identity", "Neg") else {}
    return [name for name, x in tensors.items() if x.dtype.kind in "if" and use.allows("Neg", x)]


def computed_steering(use: Original) -> Edits:
    """A steering operand is computed from an input: by its reader's own operator, or by some other.

    Rewrites look for an operator twice in a row, and shape inference follows only some operators.
    """
    for index, node, _ in use.described:
        for at, name in enumerate(node.inputs):
            x = use.tensors.get(name)
            if x is not None and name in use.steering and x.size and x.dtype.kind == "i":
                for op in dict.fromkeys((node.key, use.source.rng.choice(list(WAYS)))):
                    if op in WAYS and use.has_room(op) and use.allows(op, x):
                        yield (use.places[index], at, op == node.key), partial(_compute_by, op, name)


def copied_result(use: Original) -> Edits:
    """An Identity returns a node's result too."""
    for index, node in enumerate(use.nodes[:-1] if use.has_room("Identity") else ()):
        for at, name in enumerate(node.outputs):
            if name:
                edits: list[Edit] = [partial(_return_through, "Identity", name), *_at_times_early(use, -1)]
                yield (use.places[index], at), partial(together, edits)


def _at_times_early(use: Original, index: int) -> list[Edit]:
    return [partial(_move_up, index)] if use.source.rng.random() < 0.65 else []


def _move_up(index: int, editor: Editor) -> None:
    """Move a node to just behind the last node whose result it reads."""
    node = editor.nodes.pop(index)
    makers = [at for at, other in enumerate(editor.nodes) if not set(node.inputs).isdisjoint(other.outputs)]
    editor.nodes.insert(max(makers, default=-1) + 1, node)


def _set(index: int, name: str, value: object, editor: Editor) -> None:
    node = editor.nodes[index]
    editor.nodes[index] = node._replace(attrs={**node.attrs, name: value})


def _swap(index: int, i: int, j: int, editor: Editor) -> None:
    inputs = list(editor.nodes[index].inputs)
    inputs[i], inputs[j] = inputs[j], inputs[i]
    editor.nodes[index] = editor.nodes[index]._replace(inputs=tuple(inputs))


def _expose(name: str, editor: Editor) -> None:
    editor.outputs.append(name)


def _only_output(name: str, editor: Editor) -> None:
    editor.outputs = [name]


def _add_output(index: int, editor: Editor) -> None:
    node, name = editor.nodes[index], editor.name("t")
    editor.nodes[index] = node._replace(outputs=(*node.outputs, name))
    editor.outputs.append(name)


def _twice(graph: Graph) -> Graph:
    return edited(graph, outputs=(*graph.outputs, *graph.outputs[-1:]))


def _pass(through: Node, index: int, position: int, editor: Editor) -> None:
    """Pass one operand of a node through a copy of the node `through`, as its first operand."""
    node, result = editor.nodes[index], editor.name("t")
    before = through._replace(inputs=(node.inputs[position], *through.inputs[1:]), outputs=(result,))
    inputs = (*node.inputs[:position], result, *node.inputs[position + 1 :])
    editor.nodes[index : index + 1] = [before, node._replace(inputs=inputs)]


def _return_through(op: str, name: str, editor: Editor) -> None:
    editor.outputs.append(result := editor.name("t"))
    editor.nodes.append(Node(op, (name,), (result,), {}))


def _compute_by(op: str, name: str, editor: Editor) -> None:
    operands, attrs = WAYS[op](editor.tensors[name])
    leaves = {editor.name("x"): x for x in operands}
    editor.rewire(name, result := editor.name("t"))
    editor.tensors.update(leaves)
    editor.fed.add(next(iter(leaves)))
    editor.nodes.insert(0, Node(op, tuple(leaves), (result,), attrs))
    editor.options = editor.options._replace(optimise=True)


def _compute(name: str, copied: bool, editor: Editor) -> None:
    result = editor.name("t")
    editor.rewire(name, result)
    editor.tensors[name] = np.asarray(-editor.tensors[name])
    editor.nodes.insert(0, Node("Neg", (name,), (result,), {}))
    if copied:
        _return_through("Identity", result, editor)
