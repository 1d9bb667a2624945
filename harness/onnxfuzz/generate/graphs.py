"""Fresh graphs: single operators and templates, each grown on an earlier result."""

from collections.abc import Sequence
from functools import lru_cache

from onnxfuzz.case.model import DType
from onnxfuzz.generate.draft import Draft, Trial, steering
from onnxfuzz.generate.enclosing import outline
from onnxfuzz.generate.patterns.catalogue import Usable, usable
from onnxfuzz.generate.patterns.template import maybe
from onnxfuzz.generate.sessions import enlarge, run_before
from onnxfuzz.generate.sketch import DeadEnd, Sketch
from onnxfuzz.generate.source import Source
from onnxfuzz.ops.description import Value

_LENGTHS = (1, 1, *[2] * 18, *[3] * 9, 4, 4, 4, 4, 5, 5, 6, 8, 12)
"""A graph stops growing at one of these, but a template is never cut short for it."""
_TEMPLATES = 0.45
"""The share of steps that add a template."""


def fresh_graph(source: Source) -> Trial:
    """A valid case of 1 to `source.max_nodes` nodes. Raises `CannotJudge` on a dead end, which is rare."""
    rng = source.rng
    needed = source.focus or source.ops
    opsets = source.opsets
    if len(needed) < 8:
        opsets = [opset for opset in opsets if any(source.dtypes(op, opset) for op in needed)]
    s = Sketch(source, Draft(rng.choice(opsets), source.options()))
    nodes = s.draft.nodes
    length = min(rng.choice(_LENGTHS), source.max_nodes)
    if source.focus:
        s.limit -= 1
        _grow_to(s, rng.randrange(length) // 2)
        s.limit += 1
        _grow_to(s, len(nodes) + 1, source.focus)
    _grow_to(s, length)
    if not nodes or (source.focus and not any(node.key in source.focus for node in nodes)):
        raise DeadEnd("no wanted operator could be added")
    return finish(s)


def finish(s: Sketch) -> Trial:
    """The case; at times with another output, symbolic sizes, a function, an earlier run or large tensors."""
    rng, source, draft = s.rng, s.source, s.draft
    if len(draft.nodes) > 1 and rng.random() < 0.12 and (known := results(s)):
        s.expose(rng.choice(known))
    if rng.random() < 0.12:
        loosen(source, draft)
    roll = rng.random()
    if roll > 0.1 or s.expected.unknown:
        return s.seal()
    s.close()
    if roll < 0.06:
        run_before(source, draft)
        return draft.seal(s.expected)
    changed = (
        enlarge(source, draft)
        if roll < 0.065
        else source.support.functions and not source.focus and outline(rng, draft)
    )
    trial = draft.seal(None if changed else s.expected)
    if trial.expected.outputs is None:
        raise DeadEnd("it is too large")
    return trial


def _grow_to(s: Sketch, length: int, ops: Sequence[str] = ()) -> None:
    for _ in range(length + 6):
        if len(s.draft.nodes) >= length or s.expected.unknown:
            break
        earlier = results(s)
        roll = s.rng.random()
        start = None if not earlier or roll < 0.02 else earlier[-1] if roll < 0.8 else s.rng.choice(earlier)
        grow(s, start, template=s.rng.random() < _TEMPLATES, ops=ops)


def results(s: Sketch) -> list[Value]:
    """What the nodes so far give, as far as our kernels know."""
    known = s.expected.values
    return [s.value(name) for node in s.draft.nodes for name in node.outputs if name in known]


def grow(s: Sketch, start: Value | None, *, template: bool, ops: Sequence[str] = ()) -> Value | None:
    """Add one operator or one template, on `start` where that fits, and with one of `ops` if any are named.

    Gives the last result. That is None if nothing came of it, or a node that its kernel declines.
    """
    count = len(s.draft.nodes)
    with s.tentatively():
        s.focus = start
        chosen = _template(s, start, ops) if template else None
        if chosen is not None:
            s.dtype = start.dtype if start else s.pick_dtype(chosen.dtypes)
            s.variety = min(3 / chosen.pattern.nodes, 1)
            result = chosen.pattern.build(s)
            # Many rewrites leave a node alone if its result is an output.
            result = maybe(s, 0.3, ("Neg", "Abs"), result)
        else:
            made = _operator(s, start, ops)
            if not made:
                return None
            result = made[0]
        added = s.draft.nodes[count:]
        if not added or (ops and not any(node.key in ops for node in added)):
            raise DeadEnd("nothing wanted was added")
        # Undefined results are where runtimes die, so some stay.
        if s.rng.random() < 0.85 - s.harsh and not s.informative(result):
            raise DeadEnd("most of the result is undefined")
        return result
    return None


def _operator(s: Sketch, start: Value | None, ops: Sequence[str]) -> list[Value]:
    fitting = [] if start is None or ops else _taking(s.source, s.opset, start.dtype)
    if ops:
        fitting = [op for op in ops if start is not None and s.allows(op, start.dtype)]
    if fitting and start is not None and s.allows(op := s.rng.choice(fitting), start.dtype):
        s.dtype = start.dtype
        return s.last_node(op)
    ops = ops or s.source.ops
    op = s.rng.choice(ops)
    dtypes = s.source.dtypes(op, s.opset)
    if not dtypes:
        raise DeadEnd(f"opset {s.opset} does not have {op}")
    s.dtype = s.pick_dtype(dtypes)
    return s.last_node(op)


@lru_cache(maxsize=1 << 11)
def _taking(source: Source, opset: int, dtype: DType) -> list[str]:
    return [op for op in source.ops if dtype in source.dtypes(op, opset)]


def _template(s: Sketch, start: Value | None, ops: Sequence[str]) -> Usable | None:
    choices = usable(s.source, s.opset)
    if ops:
        choices = [c for c in choices if any(op in ops for op in (*c.pattern.ops, *c.pattern.also))]
    for _ in range(6 if choices else 0):
        choice = s.rng.choice(choices)
        if choice.pattern.nodes <= s.room and (start is None or start.dtype in choice.dtypes):
            return choice
    return None


def loosen(source: Source, draft: Draft) -> bool:
    """Leave some sizes of the inputs undeclared. False if there is no such input."""
    rng, fixed = source.rng, steering(draft.nodes)
    share = rng.choice((0.3, 0.6, 1.0))
    names = [name for name, x in draft.tensors.items() if name in draft.fed and x.ndim and name not in fixed]
    for name in names:
        draft.symbolic[name] = tuple(axis for axis in range(draft.tensors[name].ndim) if rng.random() < share)
    return bool(names)
