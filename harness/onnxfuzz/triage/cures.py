"""The edits that take a condition away from a node, and change as little else as they can."""

from collections.abc import Callable, Iterator

import numpy as np

from onnxfuzz.case.model import Array, Options
from onnxfuzz.generate.builder import trimmed
from onnxfuzz.generate.draft import Draft
from onnxfuzz.generate.resize import companions, labelled, refit, resize_alike, resized, shape_for
from onnxfuzz.generate.retype import retype
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import BY_NAME, FLOAT32, FORMATS, INT8, INT32, UINT8
from onnxfuzz.ops.registry import OPS
from onnxfuzz.oracle.specials import SPECIALS, without
from onnxfuzz.triage.cause import Condition, Kind
from onnxfuzz.triage.conditions import Fact, Facts
from onnxfuzz.triage.reducers.attributes import simpler_attributes
from onnxfuzz.triage.reducers.values import tamed

Edit = Callable[[Facts, Condition, int], Iterator[Draft]]
"""Takes the index of the node. It offers drafts, the least changed first; not all need be valid."""


def edits(facts: Facts, fact: Fact) -> Iterator[Draft]:
    return _EDITS[fact.condition.kind](facts, *fact)


def alone(facts: Facts, index: int) -> Draft | None:
    """The node by itself, on the operands that it has in the case. None if our kernels lack one."""
    draft, node = _copy(facts), facts.nodes[index]
    for name in filter(None, node.inputs):
        if name not in draft.tensors and not _make_leaf(facts, draft, name):
            return None
    draft.nodes, draft.outputs = [node], [name for name in node.outputs if name]
    return draft


def excised(facts: Facts, indices: list[int]) -> Draft | None:
    """The rest of the case, with these nodes' right results fed. What they read becomes an output."""
    draft, nodes = _copy(facts), [facts.nodes[index] for index in indices]
    draft.nodes = [node for index, node in enumerate(facts.nodes) if index not in indices]
    read = {name for node in draft.nodes for name in node.inputs}
    made = {name for node in draft.nodes for name in node.outputs} & facts.trial.expected.values.keys()
    if not all(_make_leaf(facts, draft, name) for node in nodes for name in read & set(node.outputs) if name):
        return None
    ends = [*draft.outputs, *(name for node in nodes for name in node.inputs if name not in read)]
    draft.outputs = [name for name in dict.fromkeys(ends) if name in made]
    return draft


def _copy(facts: Facts) -> Draft:
    return Draft.of(facts.trial.case)


def _make_leaf(facts: Facts, draft: Draft, name: str, leaf: str = "") -> bool:
    """A result of constants alone becomes a constant, as a runtime would fold it."""
    value = facts.trial.expected.values.get(name)
    if not isinstance(value, Bounds):
        return False
    draft.tensors[leaf or name] = np.asarray(value.pick())
    sources = _leaves_under(facts, [name])
    if leaf or not facts.draft.fed.isdisjoint(sources):
        draft.fed.add(leaf or name)
        if not facts.draft.symbolic.keys().isdisjoint(sources) and name not in facts.steers:
            draft.symbolic[leaf or name] = tuple(range(value.ndim))
    return True


def _leaves_under(facts: Facts, names: list[str] | tuple[str, ...]) -> list[str]:
    """The tensors from which these are computed."""
    needed = set(names)
    for node in reversed(facts.nodes):
        if not needed.isdisjoint(filter(None, node.outputs)):
            needed.update(node.inputs)
    return [name for name, x in facts.draft.tensors.items() if name in needed and isinstance(x, np.ndarray)]


def _with_input(draft: Draft, index: int, position: int, name: str) -> Draft:
    node = draft.nodes[index]
    inputs = [*node.inputs, *[""] * (position + 1 - len(node.inputs))]
    inputs[position] = name
    draft.nodes[index] = node._replace(inputs=trimmed(inputs))
    return draft


def _with_leaves(facts: Facts, names: list[str], change: Callable[[Array], Array]) -> Draft:
    draft = _copy(facts)
    for name in names:
        old = draft.tensors[name]
        draft.tensors[name] = new = np.asarray(change(old))
        if new.ndim != old.ndim:
            draft.symbolic.pop(name, None)
    return draft


def _leaf(facts: Facts, condition: Condition, index: int) -> list[str]:
    """The condition's operand, if it is a leaf."""
    name = facts.nodes[index].inputs[condition.position]
    return [name] if name in facts.draft.tensors else []


def _numbers_under(facts: Facts, index: int) -> tuple[list[str], list[str]]:
    """The numeric leaves that a node depends on: those that hold data, and those that steer."""
    tensors, under = facts.draft.tensors, _leaves_under(facts, facts.nodes[index].inputs)
    names = [name for name in under if tensors[name].dtype in FORMATS or tensors[name].dtype.kind in "iu"]
    return [name for name in names if name not in facts.steers], [n for n in names if n in facts.steers]


def _end_before(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    known = facts.trial.expected.values
    lost = [at for at, node in enumerate(facts.nodes) if known.keys().isdisjoint(node.outputs)]
    if draft := excised(facts, lost):
        yield draft


def _ones(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    data, steers = _numbers_under(facts, index)
    for names in (*([name] for name in reversed([*data, *steers])), data):
        yield _with_leaves(facts, names, np.ones_like)


def _no_special(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    names = [name for names in _numbers_under(facts, index) for name in names]
    yield _with_leaves(facts, names, lambda x: without(x, [condition.name]))
    yield from _moderate(facts, condition, index)


def _moderate(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    data, steers = _numbers_under(facts, index)

    def plain(x: Array) -> Array:
        return tamed(without(x, SPECIALS))

    yield _with_leaves(facts, data, plain)
    yield _with_leaves(facts, [*data, *steers], lambda x: plain(x) if x.dtype in FORMATS else _clipped(x))
    yield _with_leaves(
        facts, data, lambda x: plain(x) / x.dtype.type(8) if x.dtype in FORMATS else _clipped(x)
    )
    yield from _ones(facts, condition, index)


def _clipped(values: Array) -> Array:
    far = np.abs(values.astype(np.float64)) > 100
    return np.where(far, np.sign(values) * values.dtype.type(9), values)


def _filled(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    node = facts.nodes[index]
    if condition.name and labelled(facts.draft, node):
        labels = (condition.name, *companions(node, facts.sizes(node), condition.name))
        for size in (1, 2):
            draft = _copy(facts)
            refit(draft, index, node.attrs, dict.fromkeys(labels, size))
            yield draft
    steers = _numbers_under(facts, index)[1]
    for size in (1, 2):
        draft = _copy(facts)
        for name, x in draft.tensors.items():
            if isinstance(x, np.ndarray) and not x.size and name not in facts.steers:
                draft.tensors[name] = np.ones([n or size for n in x.shape], x.dtype)
        yield draft
        draft = _copy(facts)
        resize_alike(draft, 0, size)
        yield draft
    for name in steers:
        yield _with_leaves(facts, [name], lambda x: np.maximum(x, 1))
        yield _with_leaves(facts, [name], np.zeros_like)


def _fed_empties(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    draft = _copy(facts)
    draft.fed |= {n for n in facts.nodes[index].inputs if n in draft.tensors and not draft.tensors[n].size}
    yield draft


def _usual_option(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    options, usual = facts.draft.options, Options()
    changes = [
        options._replace(**{name: getattr(usual, name)}) for name in ("optimise", "threads", "runs", "cpu")
    ]
    changes.append(options._replace(settings=tuple(s for s in options.settings if s != condition.name)))
    yield from (Draft.of(facts.trial.case._replace(options=new)) for new in changes if new != options)


def _static(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    draft = _copy(facts)
    draft.symbolic.clear()
    yield draft


def _other_opset(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    for opset in (17, 19, 21, 14, 13):
        draft = _copy(facts)
        draft.opset = opset
        yield draft


def _fewer_attributes(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    node = facts.nodes[index]
    if node.key not in OPS:
        return
    named = [key for key in node.attrs if key == condition.name]
    dropped = [{key: x for key, x in node.attrs.items() if key != name} for name in named]
    simpler = list(simpler_attributes(node, facts.sizes(node), facts.draft.opset))
    for attrs in [*simpler, *dropped] if condition.values else [*dropped, *simpler]:
        draft = _copy(facts)
        refit(draft, index, attrs, {})
        yield draft
    for attrs in dropped:
        # Some outputs exist only in one mode, and some attributes decide the shape or type of an operand.
        draft = _copy(facts)
        draft.nodes[index] = node._replace(attrs=attrs, outputs=node.outputs[:1])
        draft.outputs = [name for name in draft.outputs if name not in node.outputs[1:]] or [node.outputs[0]]
        yield draft
    for attrs in dropped:
        for fact in facts.at(Kind.SEVERAL, index)[:1]:
            for draft in _single(facts, *fact):
                draft.nodes[index] = node._replace(attrs=attrs)
                yield draft


def _toggled_output(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    draft, node = _copy(facts), facts.nodes[index]
    names, old = list(node.outputs), node.outputs[condition.position]
    names[condition.position] = new = "" if old else draft.name("y")
    draft.nodes[index] = node._replace(outputs=trimmed(names))
    draft.outputs = [name for name in (*draft.outputs, new) if name and name != old]
    yield draft


def _inner_only(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    draft = _copy(facts)
    read = {name for node in draft.nodes for name in node.inputs} & set(facts.nodes[index].outputs)
    draft.outputs = [name for name in draft.outputs if name not in read]
    yield draft


def _own_copy(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    draft, name = _copy(facts), facts.nodes[index].inputs[condition.position]
    copy = draft.name("x")
    if _make_leaf(facts, draft, name, copy):
        if name in draft.tensors and name not in draft.fed:
            draft.fed.remove(copy)
        draft.outputs += [name] if condition.kind == Kind.COMPUTED and name not in draft.outputs else []
        yield _with_input(draft, index, condition.position, copy)


def _first(values: Array, shape: tuple[int, ...]) -> Array:
    return resized(values.reshape(-1), 0, 1).reshape(shape)


def _single(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    """Operands of one shape, such as a scale and its zero point, may have to change together."""
    node, tensors = facts.nodes[index], facts.draft.tensors
    for name in _leaf(facts, condition, index):
        later = [n for n in node.inputs[condition.position :] if n in tensors and n not in facts.steers]
        alike = [n for n in later if np.shape(tensors[n]) == tensors[name].shape]
        for names in dict.fromkeys([(name,), tuple(alike)]):
            yield _with_leaves(facts, list(names), lambda x: _first(x, ()))
        draft = _with_leaves(facts, alike, lambda x: _first(x, ()))
        draft.nodes[index] = node._replace(attrs={})
        if node.attrs:
            yield draft


def _spread(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    shapes = sorted((x.value.shape for x in facts.operands(facts.nodes[index])), key=np.prod, reverse=True)
    for shape in (shapes[0], shapes[0][-1:]):
        if names := _leaf(facts, condition, index):
            yield _with_leaves(facts, names, lambda x, shape=shape: np.resize(x, shape))  # type: ignore[misc]


def _other_rank(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    node, tensors = facts.nodes[index], facts.draft.tensors
    for name in _leaf(facts, condition, index):
        alike = [n for n in node.inputs if n in tensors and np.shape(tensors[n]) == tensors[name].shape]
        for names in dict.fromkeys([(name,), tuple(dict.fromkeys(alike))]):
            yield _with_leaves(facts, list(names), lambda x: x[np.newaxis])
            yield _with_leaves(facts, list(names), lambda x: x[..., np.newaxis])
            if tensors[name].shape == (1,):
                yield _with_leaves(facts, list(names), lambda x: x[0])


def _retyped(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    for old in [BY_NAME[name] for name in condition.values if name in BY_NAME]:
        for new in (FLOAT32, UINT8, INT8, INT32):
            if new != old:
                draft = _copy(facts)
                retype(draft, old, new)
                yield draft


def _other_source(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    for name in _leaf(facts, condition, index):
        draft = _copy(facts)
        draft.fed ^= {name}
        draft.symbolic.pop(name, None)
        yield draft


def _not_negative(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    if names := _leaf(facts, condition, index):
        yield _with_leaves(facts, names, np.abs)
        yield _with_leaves(facts, names, lambda x: np.maximum(x, x.dtype.type(0)))


def _one(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    yield _with_leaves(facts, _leaf(facts, condition, index), np.ones_like)


def _omitted(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    yield _with_input(_copy(facts), index, condition.position, "")


def _supplied(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    """Zeros, which is what an omitted input stands for as a rule."""
    node, others = facts.nodes[index], facts.tensors(facts.nodes[index])
    shapes = [x.shape for x in others[1:2]] + [()]
    if (describe := OPS[node.key].axes) and (sizes := facts.sizes(node)):
        labels = describe(node.attrs)[condition.position : condition.position + 1]
        shapes = [shape_for(x, sizes) for x in labels if all(_sized(n, sizes) for n in x)] or shapes
    sig = facts.signature(node)
    allowed = sig.input(condition.position).dtypes if sig else ()
    for shape in dict.fromkeys(shapes):
        for dtype in dict.fromkeys(x.dtype for x in others if x.dtype in allowed):
            draft = _copy(facts)
            name = draft.name("x")
            draft.tensors[name] = np.zeros(shape, dtype)
            yield _with_input(draft, index, condition.position, name)


def _sized(label: str | int, sizes: dict[str, int]) -> bool:
    return isinstance(label, int) or label.rpartition("*")[2] in sizes


def _smaller(facts: Facts, condition: Condition, index: int) -> Iterator[Draft]:
    node, size = facts.nodes[index], int(condition.values[0])
    draft = _copy(facts)
    if condition.name:
        labels = (condition.name, *companions(node, facts.sizes(node), condition.name))
        refit(draft, index, node.attrs, dict.fromkeys(labels, 1))
    else:
        resize_alike(draft, size, 1)
    yield draft


_EDITS: dict[str, Edit] = {
    Kind.INVALID: _end_before,
    Kind.HAZARD: _ones,
    Kind.EMPTY_CONSTANT: _fed_empties,
    Kind.EMPTY: _filled,
    Kind.SPECIAL: _no_special,
    Kind.OPTION: _usual_option,
    Kind.SYMBOLIC: _static,
    Kind.ATTRIBUTE: _fewer_attributes,
    Kind.WRITTEN: _fewer_attributes,
    Kind.NO_OUTPUT: _toggled_output,
    Kind.OUTPUT: _toggled_output,
    Kind.OUTPUT_TOO: _inner_only,
    Kind.HIGHER_RANK: _single,
    Kind.SEVERAL: _single,
    Kind.EXTREME: _moderate,
    Kind.DTYPE: _retyped,
    Kind.COMPUTED: _own_copy,
    Kind.SHARED: _own_copy,
    Kind.NEGATIVE: _not_negative,
    Kind.INPUT: _omitted,
    Kind.NO_INPUT: _supplied,
    Kind.BROADCAST: _spread,
    Kind.RANK: _other_rank,
    Kind.CONSTANT: _other_source,
    Kind.FED: _other_source,
    Kind.SIZE: _smaller,
    Kind.VALUE: _one,
    Kind.OPSET: _other_opset,
}
