"""Every way of departing in one respect from a valid use of an operator or a template.

Kernels and optimisers are written for the usual form, and many of their bugs lie one step from it, such as an
empty operand or a result that is also an output. Random edits rarely take a given step, so the steps are
listed.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle

import numpy as np

from onnxfuzz.case.model import Case, Node, Shape
from onnxfuzz.generate import aims, mutate
from onnxfuzz.generate.aims import Aim, Style
from onnxfuzz.generate.editor import Editor, Example, steering
from onnxfuzz.generate.enclosing import outline
from onnxfuzz.generate.mutate import Proposal
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.dtypes import FLOAT32, NAMES
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature

Edit = Callable[[Editor], object]

_DRAWS = 3
"""An operator is drawn this many times, and the use with the most operands is kept."""
_MOST_OF_OPERATOR, _MOST_OF_TEMPLATE = 24, 6
"""How many departures one use gets. A template has many forms, so it is drawn anew sooner."""


class Departures:
    """Alternates between operators and templates.

    For each it proposes a valid use, and then its departures.
    """

    def __init__(self, source: Source, targets: Sequence[Aim]) -> None:
        self._source = source
        operators = [aim for aim in targets if isinstance(aim, str)]
        templates = [aim for aim in targets if not isinstance(aim, str) for _ in range(aim.weight)]
        self._groups = cycle([self._in_rounds(group) for group in (operators, templates) if group])
        self._pending: list[Callable[[], Example | None]] = []
        self.has_work = bool(targets)

    def next(self) -> Proposal | None:
        if self._pending:
            return mutate.as_made(self._source, self._pending.pop())
        return self._use(next(next(self._groups)))

    def _in_rounds(self, targets: Sequence[Aim]) -> Iterator[Aim]:
        while True:
            yield from self._source.rng.sample(targets, len(targets))

    def _use(self, aim: Aim) -> Proposal | None:
        source, lone = self._source, isinstance(aim, str)
        if not (dtypes := aims.dtypes(source, aim)):
            return None
        rng = source.rng
        dtype = FLOAT32 if FLOAT32 in dtypes and rng.random() < 0.6 else rng.choice(dtypes)
        drawn = (mutate.aimed(source, aim, [dtype], Style.PLAIN) for _ in range(_DRAWS if lone else 1))
        valid = [one for one in drawn if one and one.expected and one.expected.outputs is not None]
        if not valid:
            return None
        use = max(valid, key=lambda one: len(one.case.tensors()))
        case = use.case._replace(earlier=())
        edits = list(of_operator(source, case) if lone else of_template(source, case))
        chosen = rng.sample(edits, min(len(edits), _MOST_OF_OPERATOR if lone else _MOST_OF_TEMPLATE))
        self._pending = [partial(departed, case, edit, may_be_invalid=lone) for edit in chosen]
        return use


def departed(case: Case, edit: Edit, *, may_be_invalid: bool) -> Example | None:
    editor = Editor.of(case)
    edit(editor)
    example = editor.seal()
    if example.expected.invalid and may_be_invalid:
        # The loader could refuse declared sizes, so make them symbolic to reach the kernel.
        editor.fed.update(editor.tensors)
        editor.symbolic = {name: tuple(range(x.ndim)) for name, x in editor.tensors.items()}
        example = editor.seal(example.expected)
    unwanted = example.expected.too_large or (example.expected.invalid and not may_be_invalid)
    return None if unwanted else example


def of_operator(source: Source, case: Case) -> Iterator[Edit]:
    """Yield edits that empty, reshape or omit an operand, omit an output, or set an attribute to 0 or -1."""
    yield from _emptied(case)
    for name, x in case.tensors().items():
        if x.dtype in NAMES and x.size:
            shapes = {(0,), x.shape[1:], *((*x.shape[:at], 0, *x.shape[at + 1 :]) for at in range(x.ndim))}
            yield from (partial(_reshape, {name: shape}) for shape in sorted(shapes - {x.shape}))
    index = len(case.graph.nodes) - 1
    yield from (
        partial(_put, index, node) for node in _other_calls(case.graph.nodes[index], case.graph.opset)
    )
    if source.support.functions and not source.focus:
        yield partial(outline, source.rng)


def of_template(source: Source, case: Case) -> Iterator[Edit]:
    """Yield edits of what a rewrite must check: who else reads a result, and what each operand is."""
    graph, tensors = case.graph, case.tensors()
    outputs, fixed = {port.name for port in graph.outputs}, steering(graph.nodes)
    yield from _emptied(case)
    for index, node in enumerate(graph.nodes):
        yield from (partial(_expose, name) for name in node.outputs if name and name not in outputs)
        for position, name in enumerate(node.inputs):
            if name and "Identity" in source and len(graph.nodes) < source.max_nodes:
                yield partial(_pass_through_identity, index, position)
        yield from (partial(_put, index, other) for other in _without_operands(node, graph.opset))
    rank = max([x.ndim for x in tensors.values()], default=0)
    for name, x in tensors.items():
        if x.dtype in NAMES and name not in fixed:
            yield partial(_reshape, {name: (1,) * (rank + 1 - x.ndim) + x.shape})
            if x.size > 1:
                yield partial(_reshape, {name: x.shape[1:]})
            if name in graph.constants and x.dtype.kind in "if":
                yield partial(_negate, name)


def _emptied(case: Case) -> Iterator[Edit]:
    """Yield edits that set one size to 0 in all the data that has it, so the operands mostly still agree."""
    fixed = steering(case.graph.nodes)
    shapes = {name: x.shape for name, x in case.tensors().items() if x.dtype in NAMES and name not in fixed}
    for size in sorted({size for shape in shapes.values() for size in shape if size}):
        having = {name: shape for name, shape in shapes.items() if size in shape}
        yield partial(_reshape, {name: tuple(n * (n != size) for n in s) for name, s in having.items()})


def _other_calls(node: Node, opset: int) -> Iterator[Node]:
    if node.key not in OPS or (sig := signature(OPS[node.key], opset)) is None:
        return
    yield from _without_operands(node, opset)
    if len(node.inputs) < len(sig.inputs) and not sig.variadic:
        yield node._replace(inputs=(*node.inputs, *[""] * (len(sig.inputs) - len(node.inputs))))
    for at in range(len(node.outputs)) if sum(map(bool, node.outputs)) > 1 else ():
        yield node._replace(outputs=(*node.outputs[:at], "", *node.outputs[at + 1 :]))
    for name, value in node.attrs.items():
        for number in (0, -1):
            if type(value) is int and value != number:
                yield node._replace(attrs={**node.attrs, name: number})
            elif type(value) is tuple and value and type(value[0]) is int and value[0] != number:
                yield node._replace(attrs={**node.attrs, name: (number, *value[1:])})


def _without_operands(node: Node, opset: int) -> Iterator[Node]:
    """The node with an empty name for each of its optional operands in turn."""
    sig = signature(OPS[node.key], opset) if node.key in OPS else None
    for at, name in enumerate(node.inputs):
        if name and sig and sig.input(at).optional:
            yield node._replace(inputs=(*node.inputs[:at], "", *node.inputs[at + 1 :]))


def _reshape(shapes: dict[str, Shape], editor: Editor) -> None:
    for name, shape in shapes.items():
        editor.tensors[name] = np.resize(editor.tensors[name], shape)
        editor.symbolic.pop(name, None)


def _negate(name: str, editor: Editor) -> None:
    editor.tensors[name] = np.asarray(-editor.tensors[name])


def _put(index: int, node: Node, editor: Editor) -> None:
    gone = set(editor.nodes[index].outputs) - set(node.outputs)
    editor.nodes[index] = node
    editor.outputs = [name for name in editor.outputs if name not in gone]


def _expose(name: str, editor: Editor) -> None:
    editor.outputs.append(name)


def _pass_through_identity(index: int, position: int, editor: Editor) -> None:
    node, copy = editor.nodes[index], editor.name("t")
    inputs = (*node.inputs[:position], copy, *node.inputs[position + 1 :])
    identity = Node("Identity", (node.inputs[position],), (copy,), {})
    editor.nodes[index : index + 1] = [identity, node._replace(inputs=inputs)]
