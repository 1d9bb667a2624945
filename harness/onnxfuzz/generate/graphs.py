"""Fresh graphs: single operators and templates, each grown on an earlier result."""

from collections.abc import Sequence
from functools import lru_cache

from onnxfuzz.case.model import DType
from onnxfuzz.generate.builder import DeadEnd
from onnxfuzz.generate.editor import Editor, Example, steering
from onnxfuzz.generate.enclosing import outline
from onnxfuzz.generate.graph_builder import GraphBuilder
from onnxfuzz.generate.patterns.catalogue import Usable, usable
from onnxfuzz.generate.patterns.template import maybe
from onnxfuzz.generate.sessions import enlarge, run_before
from onnxfuzz.generate.source import Source
from onnxfuzz.generate.tied import tie_weights
from onnxfuzz.ops.description import Value

_LENGTHS = (1, 1, *[2] * 18, *[3] * 9, 4, 4, 4, 4, 5, 5, 6, 8, 12)
"""The lengths at which a graph stops growing. A template is never cut short to fit one."""
_TEMPLATES = 0.45
"""The share of steps that add a template."""


class GrowingBuilder(GraphBuilder):
    """A graph builder that also uses templates when it extends a value inside a nested graph."""

    def extended(self, value: Value, other: Value | None = None) -> Value | None:
        if other is not None:
            return super().extended(value, other)
        return grow(self, value, template=self.rng.random() < 0.3)


def fresh_graph(source: Source) -> Example:
    """A valid case of 1 to `source.max_nodes` nodes. Raises `CannotJudge` on a dead end, which is rare."""
    rng = source.rng
    needed = source.focus or source.ops
    opsets = source.opsets
    if len(needed) < 8:
        opsets = [opset for opset in opsets if any(source.dtypes(op, opset) for op in needed)]
    g = GrowingBuilder(source, Editor(rng.choice(opsets), source.options()))
    nodes = g.editor.nodes
    length = min(rng.choice(_LENGTHS), source.max_nodes)
    if source.focus:
        g.limit -= 1
        _grow_to(g, rng.randrange(length) // 2)
        g.limit += 1
        _grow_to(g, len(nodes) + 1, source.focus)
    _grow_to(g, length)
    if not nodes or (source.focus and not any(node.key in source.focus for node in nodes)):
        raise DeadEnd("no wanted operator could be added")
    return finish(g)


def finish(g: GraphBuilder) -> Example:
    """Seal the case. A few get another output or symbolic sizes first.

    A few also get one of these: an earlier run, large tensors, a function or tied weights.
    """
    rng, source, editor = g.rng, g.source, g.editor
    if len(editor.nodes) > 1 and rng.random() < 0.12 and (known := results(g)):
        g.expose(rng.choice(known))
    if rng.random() < 0.12:
        loosen(source, editor)
    roll = rng.random()
    if roll > 0.14 or g.expected.unknown:
        return g.seal()
    g.close()
    if roll < 0.06:
        run_before(source, editor)
        return editor.seal(g.expected)
    if roll < 0.065:
        changed = enlarge(source, editor)
    elif roll < 0.1:
        changed = source.support.functions and not source.focus and outline(rng, editor)
    else:
        changed = tie_weights(source, editor)
    example = editor.seal(None if changed else g.expected)
    if example.expected.outputs is None:
        raise DeadEnd("it is too large")
    return example


def _grow_to(g: GraphBuilder, length: int, ops: Sequence[str] = ()) -> None:
    for _ in range(length + 6):
        if len(g.editor.nodes) >= length or g.expected.unknown:
            break
        earlier = results(g)
        roll = g.rng.random()
        start = None if not earlier or roll < 0.02 else earlier[-1] if roll < 0.8 else g.rng.choice(earlier)
        grow(g, start, template=g.rng.random() < _TEMPLATES, ops=ops)


def results(g: GraphBuilder) -> list[Value]:
    """Return the results of the nodes so far that our kernels could compute."""
    known = g.expected.values
    return [g.value(name) for node in g.editor.nodes for name in node.outputs if name in known]


def grow(g: GraphBuilder, start: Value | None, *, template: bool, ops: Sequence[str] = ()) -> Value | None:
    """Add one operator or one template, on `start` where that fits, and with one of `ops` if any are named.

    Return the last result, or None if nothing was added or the kernel declined the node.
    """
    count = len(g.editor.nodes)
    with g.tentatively():
        g.focus = start
        chosen = _template(g, start, ops) if template else None
        if chosen is not None:
            g.dtype = start.dtype if start else g.pick_dtype(chosen.dtypes)
            g.variety = min(3 / chosen.pattern.nodes, 1)
            result = chosen.pattern.build(g)
            # Many rewrites leave a node alone if its result is an output.
            result = maybe(g, 0.3, ("Neg", "Abs"), result)
        else:
            made = _operator(g, start, ops)
            if not made:
                return None
            result = made[0]
        added = g.editor.nodes[count:]
        if not added or (ops and not any(node.key in ops for node in added)):
            raise DeadEnd("nothing wanted was added")
        # Runtimes often crash on undefined results, so keep some.
        if g.rng.random() < 0.85 - g.harsh and not g.informative(result):
            raise DeadEnd("most of the result is undefined")
        return result
    return None


def _operator(g: GraphBuilder, start: Value | None, ops: Sequence[str]) -> list[Value]:
    fitting = [] if start is None or ops else _taking(g.source, g.opset, start.dtype)
    if ops:
        fitting = [op for op in ops if start is not None and g.allows(op, start.dtype)]
    if fitting and start is not None and g.allows(op := g.rng.choice(fitting), start.dtype):
        g.dtype = start.dtype
        return g.last_node(op)
    ops = ops or g.source.ops
    op = g.rng.choice(ops)
    dtypes = g.source.dtypes(op, g.opset)
    if not dtypes:
        raise DeadEnd(f"opset {g.opset} does not have {op}")
    g.dtype = g.pick_dtype(dtypes)
    return g.last_node(op)


@lru_cache(maxsize=1 << 11)
def _taking(source: Source, opset: int, dtype: DType) -> list[str]:
    return [op for op in source.ops if dtype in source.dtypes(op, opset)]


def _template(g: GraphBuilder, start: Value | None, ops: Sequence[str]) -> Usable | None:
    choices = usable(g.source, g.opset)
    if ops:
        choices = [c for c in choices if any(op in ops for op in (*c.pattern.ops, *c.pattern.also))]
    for _ in range(6 if choices else 0):
        choice = g.rng.choice(choices)
        if choice.pattern.nodes <= g.room and (start is None or start.dtype in choice.dtypes):
            return choice
    return None


def loosen(source: Source, editor: Editor) -> bool:
    """Leave some sizes of the inputs undeclared. False if there is no such input."""
    rng, fixed = source.rng, steering(editor.nodes)
    share = rng.choice((0.3, 0.6, 1.0))
    names = [
        name for name, x in editor.tensors.items() if name in editor.fed and x.ndim and name not in fixed
    ]
    for name in names:
        editor.symbolic[name] = tuple(
            axis for axis in range(editor.tensors[name].ndim) if rng.random() < share
        )
    return bool(names)
