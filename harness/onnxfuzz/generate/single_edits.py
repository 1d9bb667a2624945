"""The edits that change a valid use of an operator or a template in one respect.

Each rule lists every edit of its kind that a case allows. An edit may leave the case invalid, and the caller
finds that out by running the kernels.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from onnxfuzz.case.model import Array, Case, Graph, Node, Shape
from onnxfuzz.generate.editor import Editor, steering
from onnxfuzz.generate.enclosing import enclose, outline
from onnxfuzz.generate.retype import retype
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.dtypes import FORMATS, NAMES
from onnxfuzz.ops.nesting import edited, with_graphs
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import Signature, signature

Edit = Callable[[Editor], object]
Rule = Callable[[Source, Case], Iterator[Edit]]


def _empty_size(source: Source, case: Case) -> Iterator[Edit]:
    return _one_size_becomes(0, case)


def _unit_size(source: Source, case: Case) -> Iterator[Edit]:
    return _one_size_becomes(1, case)


def _one_size_becomes(new: int, case: Case) -> Iterator[Edit]:
    """Change one size in all the data that has it, so that the operands mostly still agree."""
    shapes = {name: x.shape for name, x in _data(case).items()}
    for size in sorted({size for shape in shapes.values() for size in shape} - {0, new}):
        resized = {name: tuple(new if n == size else n for n in shape) for name, shape in shapes.items()}
        yield partial(_reshape, {name: shape for name, shape in resized.items() if shape != shapes[name]})


def _empty_operand(source: Source, case: Case) -> Iterator[Edit]:
    for name, x in case.tensors().items():
        if x.dtype in NAMES and x.size:
            shapes = {(0,), *((*x.shape[:at], 0, *x.shape[at + 1 :]) for at in range(x.ndim))}
            yield from (partial(_reshape, {name: shape}) for shape in sorted(shapes))


def _smaller_operand(source: Source, case: Case) -> Iterator[Edit]:
    """One operand loses its first axis, or has an axis cut to size 1 so that it is broadcast."""
    for name, x in case.tensors().items():
        if x.dtype in NAMES and x.size:
            shapes = {x.shape[1:], *((*x.shape[:at], 1, *x.shape[at + 1 :]) for at in range(x.ndim))}
            yield from (partial(_reshape, {name: shape}) for shape in sorted(shapes - {x.shape}))


def _higher_rank(source: Source, case: Case) -> Iterator[Edit]:
    """One operand gets more axes than any other has, or a scalar becomes a vector of one element."""
    data = _data(case)
    rank = max([x.ndim for x in data.values()], default=0)
    for name, x in data.items():
        yield partial(_reshape, {name: (1,) * (rank + 1 - x.ndim) + x.shape})
    if scalars := [name for name, x in data.items() if not x.ndim]:
        yield partial(_reshape, dict.fromkeys(scalars, (1,)))


def _lowest_ranks(source: Source, case: Case) -> Iterator[Edit]:
    """All the data becomes vectors or scalars. Single values become vectors beside the scalars, or stay."""
    shapes = {name: x.shape for name, x in _data(case).items() if x.size}
    if any(shapes.values()):
        single: dict[str, Shape] = {name: (1,) for name, shape in shapes.items() if not shape}
        for rank in (1, 0):
            lowered = {name: shape[-1:][:rank] for name, shape in shapes.items()}
            yield partial(_reshape, lowered)
            yield partial(_reshape, lowered | single)


def _other_constant(source: Source, case: Case) -> Iterator[Edit]:
    """A constant is negated. A single value is also raised by 1 or, in a float type, made infinite."""
    for name, x in _data(case).items():
        if name in case.graph.constants and x.dtype.kind in "if":
            others = [-x, *([x + x.dtype.type(1)] if x.size == 1 else ())]
            others += [np.full_like(x, np.inf)] if x.size == 1 and x.dtype in FORMATS else []
            yield from (partial(_assign, name, np.asarray(other)) for other in others)


def _other_dtype(source: Source, case: Case) -> Iterator[Edit]:
    """All the data of one dtype is converted to another that its first reader accepts."""
    data, first = _data(case), {}
    for node in reversed(case.graph.nodes):
        if node.key in source and node.inputs and node.inputs[0] in data:
            first[data[node.inputs[0]].dtype] = node.key
    for old, op in first.items():
        for new in dict.fromkeys(source.dtypes(op, case.graph.opset)):
            if new != old and (new in FORMATS) == (old in FORMATS):
                yield partial(retype, old=old, new=new)


def _omitted_operand(source: Source, case: Case) -> Iterator[Edit]:
    """An optional operand gets an empty name, or the list of operands ends before it or is filled up."""
    for index, node, sig in _described(case):
        optional = [at for at, name in enumerate(node.inputs) if name and sig.input(at).optional]
        lists = [(*node.inputs[:at], "", *node.inputs[at + 1 :]) for at in optional]
        lists += [node.inputs[:at] for at in optional if all(one.optional for one in sig.inputs[at:])]
        if len(node.inputs) < len(sig.inputs) and not sig.variadic:
            lists.append((*node.inputs, *[""] * (len(sig.inputs) - len(node.inputs))))
        yield from (partial(_put, index, node._replace(inputs=inputs)) for inputs in lists)


def _omitted_everywhere(source: Source, case: Case) -> Iterator[Edit]:
    """Every node ends before its last operand, if that is optional."""
    shorter = [
        partial(_put, index, node._replace(inputs=node.inputs[:-1]))
        for index, node, sig in _described(case)
        if node.inputs and sig.input(len(node.inputs) - 1).optional
    ]
    if len(shorter) > 1:
        yield partial(_all, shorter)


def _omitted_output(source: Source, case: Case) -> Iterator[Edit]:
    """An optional or variadic output gets an empty name, or the list of outputs ends after the first."""
    for index, node, sig in _described(case):
        names, formal = node.outputs, sig.outputs
        if sum(map(bool, names)) > 1:
            free = [
                at for at in range(len(names)) if len(formal) == 1 or at >= len(formal) or formal[at].optional
            ]
            lists = [(*names[:at], "", *names[at + 1 :]) for at in free if names[at]]
            lists += [names[:1]] if names[0] and 1 in free else []
            yield from (partial(_put, index, node._replace(outputs=outputs)) for outputs in lists)


def _further_output(source: Source, case: Case) -> Iterator[Edit]:
    """A node gives its next optional output too."""
    for index, node, sig in _described(case):
        if len(node.outputs) < len(sig.outputs):
            yield partial(_add_output, index)


def _repeated_output(source: Source, case: Case) -> Iterator[Edit]:
    """A node's nested graphs return their last result twice."""
    for index, node, _ in _described(case):
        if node.graphs:
            yield partial(
                _all, [partial(_put, index, with_graphs(node, _twice)), partial(_add_output, index)]
            )


def _doubtful_attribute(source: Source, case: Case) -> Iterator[Edit]:
    """An integer becomes 0, -1 or one more, a float is negated, or a list loses its last element."""
    for index, node, _ in _described(case):
        for name, value in node.attrs.items():
            others: Sequence[object] = ()
            if type(value) is int:
                others = sorted({0, -1, min(value, 1024) + 1})
            elif type(value) is float:
                others = [-value]
            elif type(value) is tuple and value and type(value[0]) is int:
                others = [(0, *value[1:]), (-1, *value[1:]), *([value[:-1]] if len(value) > 1 else ())]
            changed = (node._replace(attrs={**node.attrs, name: other}) for other in others if other != value)
            yield from (partial(_put, index, other) for other in changed)


def _other_attribute(source: Source, case: Case) -> Iterator[Edit]:
    """A flag is switched or an axis is moved, even one that was left at its default."""
    for index, node, sig in _described(case):
        for name, default in (sig.defaults or {}).items():
            if (
                type(default) is int
                and abs(default) <= 1
                and type(now := node.attrs.get(name, default)) is int
            ):
                for other in sorted({0, 1} - {now}):
                    yield partial(_put, index, node._replace(attrs={**node.attrs, name: other}))


def _swapped_operands(source: Source, case: Case) -> Iterator[Edit]:
    fixed = steering(case.graph.nodes)
    for index, node, _ in _described(case):
        free = [at for at, name in enumerate(node.inputs[:3]) if name and name not in fixed]
        for i, j in combinations(free, 2):
            inputs = list(node.inputs)
            inputs[i], inputs[j] = inputs[j], inputs[i]
            if inputs[i] != inputs[j]:
                yield partial(_put, index, node._replace(inputs=tuple(inputs)))


def _moved_producer(source: Source, case: Case) -> Iterator[Edit]:
    """The node that gives a node's first operand is applied to another of its operands instead."""
    nodes, fixed = case.graph.nodes, steering(case.graph.nodes)
    makers = {node.outputs[0]: node for node in nodes if len(node.outputs) == 1 and node.inputs}
    for index, node in enumerate(nodes if len(nodes) < source.max_nodes else ()):
        if node.inputs and node.inputs[0] and (maker := makers.get(node.inputs[0])):
            for position, name in enumerate(node.inputs):
                if position and name and name not in fixed:
                    bypassed = node._replace(inputs=(maker.inputs[0], *node.inputs[1:]))
                    yield partial(
                        _all, [partial(_put, index, bypassed), partial(_pass, maker, index, position)]
                    )


def _exposed_result(source: Source, case: Case) -> Iterator[Edit]:
    outputs = {port.name for port in case.graph.outputs}
    for node in case.graph.nodes:
        yield from (partial(_expose, name) for name in node.outputs if name and name not in outputs)


def _identity_on_edge(source: Source, case: Case) -> Iterator[Edit]:
    identity = Node("Identity", (), (), {})
    for index, node in enumerate(case.graph.nodes if _has_room(source, case, "Identity") else ()):
        yield from (partial(_pass, identity, index, at) for at, name in enumerate(node.inputs) if name)


def _copied_value(source: Source, case: Case) -> Iterator[Edit]:
    """An Identity returns a node's result too. An input that is returned so is first made a result."""
    if _has_room(source, case, "Identity", "Neg"):
        yield from (
            partial(_copy_out, name) for node in case.graph.nodes[:-1] for name in node.outputs if name
        )
        for name, x in _data(case).items():
            if x.dtype.kind in "if" and x.size > 1 and x.dtype in source.dtypes("Neg", case.graph.opset):
                yield partial(_compute_and_copy_out, name)


def _in_function(source: Source, case: Case) -> Iterator[Edit]:
    if source.support.functions and not source.focus:
        yield partial(outline, source.rng)


def _in_nested_graph(source: Source, case: Case) -> Iterator[Edit]:
    for op in ("If", "Loop"):
        if _has_room(source, case, op, "Identity"):
            yield partial(_enclose, source, op)


OF_OPERATOR: Sequence[Rule] = (
    _empty_size,
    _unit_size,
    _empty_operand,
    _smaller_operand,
    _omitted_operand,
    _omitted_output,
    _repeated_output,
    _doubtful_attribute,
    _in_function,
)
"""What a kernel must check."""
OF_TEMPLATE: Sequence[Rule] = (
    _empty_size,
    _smaller_operand,
    _higher_rank,
    _lowest_ranks,
    _other_constant,
    _other_dtype,
    _omitted_operand,
    _omitted_everywhere,
    _further_output,
    _other_attribute,
    _swapped_operands,
    _moved_producer,
    _exposed_result,
    _identity_on_edge,
    _copied_value,
    _in_nested_graph,
)
"""What a rewrite must check: who else reads a result, and what each operand and attribute is."""


def _data(case: Case) -> dict[str, Array]:
    """The plain tensors that steer no node."""
    fixed = steering(case.graph.nodes)
    return {name: x for name, x in case.tensors().items() if x.dtype in NAMES and name not in fixed}


def _described(case: Case) -> Iterator[tuple[int, Node, Signature]]:
    for index, node in enumerate(case.graph.nodes):
        if node.key in OPS and (sig := signature(OPS[node.key], case.graph.opset)):
            yield index, node, sig


def _has_room(source: Source, case: Case, *ops: str) -> bool:
    return len(case.graph.nodes) + len(ops) <= source.max_nodes and all(op in source for op in ops)


def _all(edits: Sequence[Edit], editor: Editor) -> None:
    for edit in edits:
        edit(editor)


def _reshape(shapes: dict[str, Shape], editor: Editor) -> None:
    for name, shape in shapes.items():
        editor.tensors[name] = np.resize(editor.tensors[name], shape)
        editor.symbolic.pop(name, None)


def _assign(name: str, values: Array, editor: Editor) -> None:
    editor.tensors[name] = values


def _put(index: int, node: Node, editor: Editor) -> None:
    gone = set(editor.nodes[index].outputs) - set(node.outputs)
    editor.nodes[index] = node
    editor.outputs = [name for name in editor.outputs if name not in gone]


def _expose(name: str, editor: Editor) -> None:
    editor.outputs.append(name)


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


def _copy_out(name: str, editor: Editor) -> None:
    editor.outputs.append(copy := editor.name("t"))
    editor.nodes.append(Node("Identity", (name,), (copy,), {}))


def _compute_and_copy_out(name: str, editor: Editor) -> None:
    result = editor.name("t")
    editor.rewire(name, result)
    editor.tensors[name] = np.asarray(-editor.tensors[name])
    editor.nodes.insert(0, Node("Neg", (name,), (result,), {}))
    _copy_out(result, editor)


def _enclose(source: Source, op: str, editor: Editor) -> None:
    enclose(source.rng, editor, editor.evaluate(), op)
