"""Mutators that change the structure of a graph. Each gives a valid case, or None where it does not apply.

A corpus case may be a user's model, with nodes that our kernels cannot run. Nothing is known of what such a
node accepts, so its operands keep their dtypes and shapes, and all but its float data keep their values.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy

from onnxfuzz.case.model import Node, Opaque, reads
from onnxfuzz.generate.editor import Editor, Example, steering
from onnxfuzz.generate.enclosing import enclose, nested_graphs, opened, outline, put_back
from onnxfuzz.generate.graph_builder import GraphBuilder
from onnxfuzz.generate.graphs import GrowingBuilder, grow, loosen, results
from onnxfuzz.generate.patterns.redundant import no_op
from onnxfuzz.generate.source import Source
from onnxfuzz.generate.tweaks import borrow, plant, redraw
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands
from onnxfuzz.ops.description import Value
from onnxfuzz.ops.nesting import inlined, names_in, reading_from
from onnxfuzz.ops.registry import OPS


def _head(whole: Editor, count: int) -> Editor:
    """Return an editor of the first `count` nodes. Its new names avoid those of the later nodes too."""
    head = copy(whole)
    head.nodes, head.outputs, head.taken = whole.nodes[:count], [], whole.taken | names_in(whole.nodes)
    return head


class _Cut:
    """A case opened before one of its nodes: the head can be built on, and `close` puts the tail back."""

    def __init__(self, source: Source, editor: Editor, position: int) -> None:
        self.size = len(editor.nodes)
        self.tail = editor.nodes[position:]
        self.foreign = _has_foreign(editor)
        self.pinned = _pinned(editor.nodes)
        self.outputs = editor.outputs
        self.renamed: dict[str, str] = {}
        self.builder = GrowingBuilder(source, _head(editor, position))
        self.builder.limit = max(source.max_nodes, self.size) - len(self.tail)

    def data(self, node: Node) -> list[Value]:
        """The operands of `node` that may take other values."""
        g = self.builder
        values = [g.value(n) for n in reads(node) if n in g.expected.values and n not in self.pinned]
        return [x for x in values if not self.foreign or g.expected.values[x.name].is_float]

    def fits(self, old: Value, new: Value | None) -> bool:
        return new is not None and (not self.foreign or old[1:] == new[1:])

    def take(self) -> tuple[Node, Value] | None:
        """Remove the first node of the tail, and return it with the result that it had."""
        node, g = self.tail[0], self.builder
        if _foreign(node) or len(node.outputs) != 1 or node.outputs[0] in self.pinned:
            return None
        hazards = list(g.expected.hazards)
        try:
            g.expected.apply(node)
        except (InvalidOperands, CannotJudge):
            return None
        result = g.value(node.outputs[0])
        is_float = g.expected.values.pop(result.name).is_float
        g.expected.hazards = hazards
        del self.tail[0]
        g.limit += 1
        return (node, result) if is_float or not self.foreign else None

    def close(self) -> Example | None:
        g, editor = self.builder, self.builder.editor
        g.limit += len(self.tail)
        for node in self.tail:
            node = reading_from(node, self.renamed)
            if self.foreign:
                g.expected.attempt(node)
                editor.nodes.append(node)
            elif not _replay(g, node, self.renamed):
                return None
        outputs = [self.renamed.get(name, name) for name in self.outputs]
        made = {name for node in editor.nodes for name in node.outputs}
        editor.outputs = list(dict.fromkeys(name for name in outputs + editor.outputs if name in made))
        return _accepted(g.source, g.seal(), self.size, self.foreign) if editor.nodes else None


def _replay(g: GraphBuilder, node: Node, renamed: dict[str, str]) -> bool:
    """Add `node`, or if its operands no longer fit, another call of its operator on the first of them."""
    known = g.expected.values
    with suppress(InvalidOperands, CannotJudge):
        inputs = [g.value(name) if name else None for name in node.inputs if not name or name in known]
        if len(inputs) == len(node.inputs):
            made = g.add(node.key, inputs, node.attrs, tuple(map(bool, node.outputs)))
            renamed.update(zip(filter(None, node.outputs), (value.name for value in made), strict=True))
            return True
    operands = [g.value(name) for name in node.inputs if name in known]
    start = next((x for x in operands if x.name not in g.editor.tensors), operands[0] if operands else None)
    result = grow(g, start, template=False, ops=[node.key]) if node.key in g.source.ops else None
    if result is not None:
        renamed.update(dict.fromkeys(filter(None, node.outputs), result.name))
    return result is not None


def _has_foreign(editor: Editor) -> bool:
    return bool(editor.foreign) or any(map(_foreign, editor.nodes))


def _foreign(node: Node) -> bool:
    op = OPS.get(node.key)
    return op is None or any(isinstance(v, Opaque) for v in node.attrs.values())


def _pinned(nodes: list[Node]) -> set[str]:
    """Return the tensors whose values must not change."""
    names = steering(nodes)
    for node in reversed(nodes):
        if _foreign(node):
            names.update(reads(node)[bool(node.inputs) :])
        if node.op != "Shape" and not names.isdisjoint(node.outputs):
            names.update(reads(node))
    return names


def _accepted(source: Source, example: Example, size: int, foreign: bool) -> Example | None:
    nodes, expected = example.case.graph.nodes, example.expected
    if expected.invalid or expected.too_large or (expected.unknown and not foreign):
        return None
    return example if 0 < len(nodes) <= max(source.max_nodes, size) else None


def _anywhere(source: Source, editor: Editor) -> _Cut:
    return _Cut(source, editor, source.rng.randrange(len(editor.nodes) or 1))


def _inserted(
    source: Source, editor: Editor, make: Callable[[GraphBuilder, Value], Value | None]
) -> Example | None:
    cut = _anywhere(source, editor)
    operands = cut.data(cut.tail[0]) if cut.tail else []
    if not operands:
        return None
    old = source.rng.choice(operands)
    new = make(cut.builder, old)
    if new is None or not cut.fits(old, new):
        return None
    node = cut.tail[0]
    cut.tail[0] = reading_from(node, {old.name: new.name})
    return cut.close()


def insert_node(source: Source, editor: Editor) -> Example | None:
    return _inserted(source, editor, lambda g, x: grow(g, x, template=False))


def insert_template(source: Source, editor: Editor) -> Example | None:
    return _inserted(source, editor, lambda g, x: grow(g, x, template=True))


def insert_no_op(source: Source, editor: Editor) -> Example | None:
    def make(g: GraphBuilder, x: Value) -> Value | None:
        with g.tentatively():
            return no_op(g, x)
        return None

    return _inserted(source, editor, make)


def append(source: Source, editor: Editor) -> Example | None:
    """Add one more node or template, most often at the end."""
    rng, cut = source.rng, _Cut(source, editor, len(editor.nodes))
    earlier = results(cut.builder)
    if not earlier:
        return None
    start = earlier[-1] if rng.random() < 0.6 else rng.choice(earlier)
    if grow(cut.builder, start, template=rng.random() < 0.35) is None:
        return None
    if rng.random() < 0.8:
        cut.outputs = [name for name in cut.outputs if name != start.name]
    return cut.close()


def replace_node(source: Source, editor: Editor) -> Example | None:
    """Replace a node by another operator on the same operands, or by a newly drawn call of the same one."""
    rng, cut = source.rng, _anywhere(source, editor)
    g, taken = cut.builder, cut.take() if cut.tail else None
    if taken is None:
        return None
    node, old = taken
    operands, new = cut.data(node), None
    if not node.attrs and len(operands) == len(node.inputs) and rng.random() < 0.4:
        peers = [op for op in source.ops if OPS[op].batch == "elementwise" and op != node.key]
        for op in rng.sample(peers, min(len(peers), 6)):
            with g.tentatively():
                new = new or g.add(op, operands, {})[0]
    if new is None:
        same = [node.key] if node.key in source.ops and rng.random() < 0.5 else []
        new = grow(g, operands[0] if operands else None, template=False, ops=same)
    if new is None or not cut.fits(old, new):
        return None
    cut.renamed[old.name] = new.name
    return cut.close()


def remove_node(source: Source, editor: Editor) -> Example | None:
    """Remove a node. Its readers get its operand, or a new tensor."""
    cut = _anywhere(source, editor)
    taken = cut.take() if cut.size > 1 else None
    if taken is None:
        return None
    node, old = taken
    operands = [x for x in cut.data(node) if cut.fits(old, x)]
    bridged = operands and source.rng.random() < 0.7
    cut.renamed[old.name] = (operands[0] if bridged else cut.builder.operand(old.shape, old.dtype)).name
    return cut.close()


def swap_operands(source: Source, editor: Editor) -> Example | None:
    pinned = _pinned(editor.nodes)
    choices = [
        (position, free)
        for position, node in enumerate(editor.nodes)
        if not _foreign(node) and pinned.isdisjoint(node.outputs)
        if len(free := [i for i, name in enumerate(node.inputs) if name and name not in pinned]) > 1
    ]
    if not choices:
        return None
    position, free = source.rng.choice(choices)
    cut = _Cut(source, editor, position)
    node, (i, j) = cut.tail[0], source.rng.sample(free, 2)
    inputs, known = list(node.inputs), {x.name: x for x in cut.data(node)}
    a, b = known.get(inputs[i]), known.get(inputs[j])
    if a is None or a == b or not cut.fits(a, b):
        return None
    inputs[i], inputs[j] = inputs[j], inputs[i]
    cut.tail[0] = node._replace(inputs=tuple(inputs))
    return cut.close()


def rewire_operand(source: Source, editor: Editor) -> Example | None:
    """Replace an operand by another tensor of the graph, of the same shape if there is one."""

    def other(g: GraphBuilder, old: Value) -> Value | None:
        values = [g.value(name) for name, x in g.expected.values.items() if x.dtype == old.dtype]
        values = [x for x in values if x != old]
        values = [x for x in values if x.shape == old.shape] or values
        return g.rng.choice(values) if values else None

    return _inserted(source, editor, other)


def toggle_output(source: Source, editor: Editor) -> Example | None:
    """A result that a node reads becomes an output too, or stops being one."""
    cut = _Cut(source, editor, len(editor.nodes))
    taken = {name for node in editor.nodes for name in reads(node)}
    inner = [x.name for x in results(cut.builder) if x.name in taken]
    if not inner:
        return None
    name = source.rng.choice(inner)
    cut.outputs = [n for n in cut.outputs if n != name] if name in cut.outputs else [*cut.outputs, name]
    return cut.close()


def toggle_symbolic(source: Source, editor: Editor) -> Example | None:
    before = dict(editor.symbolic)
    if before and source.rng.random() < 0.5:
        editor.symbolic.clear()
    else:
        loosen(source, editor)
    return None if editor.symbolic == before else _Cut(source, editor, len(editor.nodes)).close()


def change_nesting(source: Source, editor: Editor) -> Example | None:
    """Move some nodes into an If, a Loop or a function, or mutate the inside of one."""
    rng, size = source.rng, len(editor.nodes)
    before = editor.evaluate()
    foreign = bool(before.unknown) and _has_foreign(editor)
    graphs = nested_graphs(editor.nodes)
    calls = [i for i, node in enumerate(editor.nodes) if before.model and before.model.function(node)]
    if graphs and rng.random() < 0.9:
        index, name = rng.choice(graphs)
        inner = opened(editor, index, name)
        outputs, edit = (list(inner.outputs), _edited(source, inner)) if inner else ([], None)
        done = edit is not None and put_back(editor, index, name, outputs, edit)
    elif calls and rng.random() < 0.8:
        case = editor.seal(before).case
        flat = Editor.of(case._replace(graph=inlined(case.graph, rng.choice(calls))))
        editor = _edited(source, flat) or editor
        done = outline(rng, editor)
    elif rng.random() < 0.7:
        return None
    elif source.support.functions and rng.random() < 0.4:
        done = outline(rng, editor)
    else:
        op = rng.choice(("If", "Loop"))
        done = op in source.ops and enclose(rng, editor, before, op)
    return _accepted(source, editor.seal(), size, foreign) if done else None


def _edited(source: Source, editor: Editor) -> Editor | None:
    if source.rng.random() < 0.3:
        return editor if source.rng.choice((borrow, plant, redraw))(source, editor) else None
    example = source.rng.choice(GRAPH_MUTATORS)(source, editor)
    return Editor.of(example.case) if example else None


GRAPH_MUTATORS: Sequence[Callable[[Source, Editor], Example | None]] = (
    insert_node,
    insert_template,
    insert_no_op,
    append,
    replace_node,
    remove_node,
    swap_operands,
    rewire_operand,
    toggle_output,
    toggle_symbolic,
    change_nesting,
)


def splice(source: Source, editor: Editor, other: Editor) -> Example | None:
    """Cross two cases by appending some consecutive nodes of `other` to a result of `editor`."""
    rng = source.rng
    cut = _Cut(source, editor, len(editor.nodes))
    g, earlier = cut.builder, results(cut.builder)
    if not earlier or g.room <= 0 or not other.nodes:
        return None
    first = rng.randrange(len(other.nodes)) if rng.random() < 0.5 else 0
    run = [node for node in other.nodes[first : first + g.room] if not (_foreign(node) or node.graphs)]
    start, fixed = rng.choice(earlier[-2:]), steering(other.nodes)
    joint = next((name for node in run for name in node.inputs if name and name not in fixed), None)
    if joint is None:
        return None
    renamed = {joint: start.name}
    for node in run:
        for name in node.inputs:
            if name in other.tensors and name not in renamed:
                renamed[name] = g.leaf(other.tensors[name], name in other.fed).name
        # An operand from outside these nodes has no counterpart here, so "?" makes `_replay` redraw the node.
        inputs = tuple(name and renamed.get(name, "?") for name in node.inputs)
        if not _replay(g, node._replace(inputs=inputs), renamed):
            break
    if len(g.editor.nodes) == cut.size:
        return None
    cut.outputs = [name for name in cut.outputs if name != start.name]
    return cut.close()
