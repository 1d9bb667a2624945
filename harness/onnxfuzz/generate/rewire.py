"""Mutators that change the structure of a graph. Each gives a valid case, or None where it does not apply.

A corpus case may be a user's model, with nodes that our kernels cannot run. Nothing is known of what such a
node accepts, so its operands keep their dtypes and shapes, and all but its float data keep their values.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy

from onnxfuzz.case.model import Node, Opaque
from onnxfuzz.generate.draft import Draft, Trial, reads, steering
from onnxfuzz.generate.enclosing import enclose, nested_graphs, opened, outline, put_back
from onnxfuzz.generate.graphs import grow, loosen, results
from onnxfuzz.generate.patterns.redundant import no_op
from onnxfuzz.generate.sketch import Sketch
from onnxfuzz.generate.source import Source
from onnxfuzz.generate.tweaks import borrow, plant, redraw
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands
from onnxfuzz.ops.description import Value
from onnxfuzz.ops.nesting import inlined, names_in, reading_from
from onnxfuzz.ops.registry import OPS


def _head(whole: Draft, count: int) -> Draft:
    """The first nodes of a draft. Its new names avoid those of the other nodes too."""
    head = copy(whole)
    head.nodes, head.outputs, head.taken = whole.nodes[:count], [], whole.taken | names_in(whole.nodes)
    return head


class _Cut:
    """A draft opened before one of its nodes: the head can be built on, and `close` puts the tail back."""

    def __init__(self, source: Source, draft: Draft, position: int) -> None:
        self.size = len(draft.nodes)
        self.tail = draft.nodes[position:]
        self.foreign = bool(draft.foreign) or any(map(_foreign, draft.nodes))
        self.pinned = _pinned(draft.nodes)
        self.outputs = draft.outputs
        self.renamed: dict[str, str] = {}
        self.sketch = Sketch(source, _head(draft, position))
        self.sketch.limit = max(source.max_nodes, self.size) - len(self.tail)

    def data(self, node: Node) -> list[Value]:
        """The operands of `node` that may take other values."""
        s = self.sketch
        values = [s.value(n) for n in reads(node) if n in s.expected.values and n not in self.pinned]
        return [x for x in values if not self.foreign or s.expected.values[x.name].is_float]

    def fits(self, old: Value, new: Value | None) -> bool:
        return new is not None and (not self.foreign or old[1:] == new[1:])

    def take(self) -> tuple[Node, Value] | None:
        """Take away the first node of the tail, and give it with the result that it had."""
        node, s = self.tail[0], self.sketch
        if _foreign(node) or len(node.outputs) != 1 or node.outputs[0] in self.pinned:
            return None
        hazards = list(s.expected.hazards)
        try:
            s.expected.apply(node)
        except (InvalidOperands, CannotJudge):
            return None
        result = s.value(node.outputs[0])
        is_float = s.expected.values.pop(result.name).is_float
        s.expected.hazards = hazards
        del self.tail[0]
        s.limit += 1
        return (node, result) if is_float or not self.foreign else None

    def close(self) -> Trial | None:
        s, draft = self.sketch, self.sketch.draft
        s.limit += len(self.tail)
        for node in self.tail:
            node = reading_from(node, self.renamed)
            if self.foreign:
                s.expected.attempt(node)
                draft.nodes.append(node)
            elif not _replay(s, node, self.renamed):
                return None
        outputs = [self.renamed.get(name, name) for name in self.outputs]
        made = {name for node in draft.nodes for name in node.outputs}
        draft.outputs = list(dict.fromkeys(name for name in outputs + draft.outputs if name in made))
        return _accepted(s.source, s.seal(), self.size, self.foreign) if draft.nodes else None


def _replay(s: Sketch, node: Node, renamed: dict[str, str]) -> bool:
    """Add `node`, or if its operands no longer fit, another call of its operator on the first of them."""
    known = s.expected.values
    with suppress(InvalidOperands, CannotJudge):
        inputs = [s.value(name) if name else None for name in node.inputs if not name or name in known]
        if len(inputs) == len(node.inputs):
            made = s.add(node.key, inputs, node.attrs, tuple(map(bool, node.outputs)))
            renamed.update(zip(filter(None, node.outputs), (value.name for value in made), strict=True))
            return True
    operands = [s.value(name) for name in node.inputs if name in known]
    start = next((x for x in operands if x.name not in s.draft.tensors), operands[0] if operands else None)
    result = grow(s, start, template=False, ops=[node.key]) if node.key in s.source.ops else None
    if result is not None:
        renamed.update(dict.fromkeys(filter(None, node.outputs), result.name))
    return result is not None


def _foreign(node: Node) -> bool:
    op = OPS.get(node.key)
    return op is None or any(isinstance(v, Opaque) for v in node.attrs.values())


def _pinned(nodes: list[Node]) -> set[str]:
    """The tensors whose values must stay."""
    names = steering(nodes)
    for node in reversed(nodes):
        if _foreign(node):
            names.update(reads(node)[bool(node.inputs) :])
        if node.op != "Shape" and not names.isdisjoint(node.outputs):
            names.update(reads(node))
    return names


def _accepted(source: Source, trial: Trial, size: int, foreign: bool) -> Trial | None:
    nodes, expected = trial.case.graph.nodes, trial.expected
    if expected.invalid or expected.too_large or (expected.unknown and not foreign):
        return None
    return trial if 0 < len(nodes) <= max(source.max_nodes, size) else None


def _anywhere(source: Source, draft: Draft) -> _Cut:
    return _Cut(source, draft, source.rng.randrange(len(draft.nodes) or 1))


def _inserted(source: Source, draft: Draft, make: Callable[[Sketch, Value], Value | None]) -> Trial | None:
    cut = _anywhere(source, draft)
    operands = cut.data(cut.tail[0]) if cut.tail else []
    if not operands:
        return None
    old = source.rng.choice(operands)
    new = make(cut.sketch, old)
    if new is None or not cut.fits(old, new):
        return None
    node = cut.tail[0]
    cut.tail[0] = reading_from(node, {old.name: new.name})
    return cut.close()


def insert_node(source: Source, draft: Draft) -> Trial | None:
    return _inserted(source, draft, lambda s, x: grow(s, x, template=False))


def insert_template(source: Source, draft: Draft) -> Trial | None:
    return _inserted(source, draft, lambda s, x: grow(s, x, template=True))


def insert_no_op(source: Source, draft: Draft) -> Trial | None:
    def make(s: Sketch, x: Value) -> Value | None:
        with s.tentatively():
            return no_op(s, x)
        return None

    return _inserted(source, draft, make)


def append(source: Source, draft: Draft) -> Trial | None:
    """One more node or template, most often at the end."""
    rng, cut = source.rng, _Cut(source, draft, len(draft.nodes))
    earlier = results(cut.sketch)
    if not earlier:
        return None
    start = earlier[-1] if rng.random() < 0.6 else rng.choice(earlier)
    if grow(cut.sketch, start, template=rng.random() < 0.35) is None:
        return None
    if rng.random() < 0.8:
        cut.outputs = [name for name in cut.outputs if name != start.name]
    return cut.close()


def replace_node(source: Source, draft: Draft) -> Trial | None:
    """Another operator on the same operands, or a newly drawn call of the same one."""
    rng, cut = source.rng, _anywhere(source, draft)
    s, taken = cut.sketch, cut.take() if cut.tail else None
    if taken is None:
        return None
    node, old = taken
    operands, new = cut.data(node), None
    if not node.attrs and len(operands) == len(node.inputs) and rng.random() < 0.4:
        peers = [op for op in source.ops if OPS[op].batch == "elementwise" and op != node.key]
        for op in rng.sample(peers, min(len(peers), 6)):
            with s.tentatively():
                new = new or s.add(op, operands, {})[0]
    if new is None:
        same = [node.key] if node.key in source.ops and rng.random() < 0.5 else []
        new = grow(s, operands[0] if operands else None, template=False, ops=same)
    if new is None or not cut.fits(old, new):
        return None
    cut.renamed[old.name] = new.name
    return cut.close()


def remove_node(source: Source, draft: Draft) -> Trial | None:
    """Its readers get its operand, or a new tensor."""
    cut = _anywhere(source, draft)
    taken = cut.take() if cut.size > 1 else None
    if taken is None:
        return None
    node, old = taken
    operands = [x for x in cut.data(node) if cut.fits(old, x)]
    bridged = operands and source.rng.random() < 0.7
    cut.renamed[old.name] = (operands[0] if bridged else cut.sketch.operand(old.shape, old.dtype)).name
    return cut.close()


def swap_operands(source: Source, draft: Draft) -> Trial | None:
    pinned = _pinned(draft.nodes)
    choices = [
        (position, free)
        for position, node in enumerate(draft.nodes)
        if not _foreign(node) and pinned.isdisjoint(node.outputs)
        if len(free := [i for i, name in enumerate(node.inputs) if name and name not in pinned]) > 1
    ]
    if not choices:
        return None
    position, free = source.rng.choice(choices)
    cut = _Cut(source, draft, position)
    node, (i, j) = cut.tail[0], source.rng.sample(free, 2)
    inputs, known = list(node.inputs), {x.name: x for x in cut.data(node)}
    a, b = known.get(inputs[i]), known.get(inputs[j])
    if a is None or a == b or not cut.fits(a, b):
        return None
    inputs[i], inputs[j] = inputs[j], inputs[i]
    cut.tail[0] = node._replace(inputs=tuple(inputs))
    return cut.close()


def rewire_operand(source: Source, draft: Draft) -> Trial | None:
    """An operand becomes another tensor of the graph, of the same shape if there is one."""

    def other(s: Sketch, old: Value) -> Value | None:
        values = [s.value(name) for name, x in s.expected.values.items() if x.dtype == old.dtype]
        values = [x for x in values if x != old]
        values = [x for x in values if x.shape == old.shape] or values
        return s.rng.choice(values) if values else None

    return _inserted(source, draft, other)


def toggle_output(source: Source, draft: Draft) -> Trial | None:
    """A result that a node reads becomes an output too, or stops being one."""
    cut = _Cut(source, draft, len(draft.nodes))
    taken = {name for node in draft.nodes for name in reads(node)}
    inner = [x.name for x in results(cut.sketch) if x.name in taken]
    if not inner:
        return None
    name = source.rng.choice(inner)
    cut.outputs = [n for n in cut.outputs if n != name] if name in cut.outputs else [*cut.outputs, name]
    return cut.close()


def toggle_symbolic(source: Source, draft: Draft) -> Trial | None:
    before = dict(draft.symbolic)
    if before and source.rng.random() < 0.5:
        draft.symbolic.clear()
    else:
        loosen(source, draft)
    return None if draft.symbolic == before else _Cut(source, draft, len(draft.nodes)).close()


def change_nesting(source: Source, draft: Draft) -> Trial | None:
    """Some nodes move into an If, a Loop or a function, or those of a nested graph or a function change."""
    rng, size = source.rng, len(draft.nodes)
    before = draft.evaluate()
    graphs = nested_graphs(draft.nodes)
    calls = [i for i, node in enumerate(draft.nodes) if before.model and before.model.function(node)]
    if graphs and rng.random() < 0.9:
        index, name = rng.choice(graphs)
        inner = opened(draft, index, name)
        outputs, edit = (list(inner.outputs), _edited(source, inner)) if inner else ([], None)
        done = edit is not None and put_back(draft, index, name, outputs, edit)
    elif calls and rng.random() < 0.8:
        case = draft.seal(before).case
        flat = Draft.of(case._replace(graph=inlined(case.graph, rng.choice(calls))))
        draft = _edited(source, flat) or draft
        done = outline(rng, draft)
    elif rng.random() < 0.7:
        return None
    elif source.support.functions and rng.random() < 0.4:
        done = outline(rng, draft)
    else:
        op = rng.choice(("If", "Loop"))
        done = op in source.ops and enclose(rng, draft, before, op)
    return _accepted(source, draft.seal(), size, bool(before.unknown)) if done else None


def _edited(source: Source, draft: Draft) -> Draft | None:
    if source.rng.random() < 0.3:
        return draft if source.rng.choice((borrow, plant, redraw))(source, draft) else None
    trial = source.rng.choice(GRAPH_MUTATORS)(source, draft)
    return Draft.of(trial.case) if trial else None


GRAPH_MUTATORS: Sequence[Callable[[Source, Draft], Trial | None]] = (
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


def splice(source: Source, draft: Draft, other: Draft) -> Trial | None:
    """Crossover: a run of the nodes of `other` goes on from a result of `draft`."""
    rng = source.rng
    cut = _Cut(source, draft, len(draft.nodes))
    s, earlier = cut.sketch, results(cut.sketch)
    if not earlier or s.room <= 0 or not other.nodes:
        return None
    first = rng.randrange(len(other.nodes)) if rng.random() < 0.5 else 0
    run = [node for node in other.nodes[first : first + s.room] if not (_foreign(node) or node.graphs)]
    start, fixed = rng.choice(earlier[-2:]), steering(other.nodes)
    joint = next((name for node in run for name in node.inputs if name and name not in fixed), None)
    if joint is None:
        return None
    renamed = {joint: start.name}
    for node in run:
        for name in node.inputs:
            if name in other.tensors and name not in renamed:
                renamed[name] = s.leaf(other.tensors[name], name in other.fed).name
        # A result from before the run has no counterpart here, which has the node drawn anew.
        inputs = tuple(name and renamed.get(name, "?") for name in node.inputs)
        if not _replay(s, node._replace(inputs=inputs), renamed):
            break
    if len(s.draft.nodes) == cut.size:
        return None
    cut.outputs = [name for name in cut.outputs if name != start.name]
    return cut.close()
