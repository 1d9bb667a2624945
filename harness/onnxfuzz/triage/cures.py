"""The edits that take a condition away from a node, and change as little else as they can."""

from collections.abc import Callable, Iterator

import numpy as np

from onnxfuzz.case.containers import is_container
from onnxfuzz.case.model import Array, Options
from onnxfuzz.generate.builder import trimmed
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.resize import companions, labelled, refit, resize_alike, resized, shape_for
from onnxfuzz.generate.retype import retype
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import BY_NAME, FLOAT32, FORMATS, INT8, INT32, UINT8
from onnxfuzz.ops.drawing import typed
from onnxfuzz.ops.registry import OPS
from onnxfuzz.oracle.specials import SPECIALS, without
from onnxfuzz.triage.cause import Condition, Kind
from onnxfuzz.triage.conditions import Fact, Facts
from onnxfuzz.triage.reducers.attributes import simpler_attributes
from onnxfuzz.triage.reducers.values import tamed

Edit = Callable[[Facts, Condition, int], Iterator[Editor]]
"""Takes the index of the node. It offers edited cases, the least changed first; not all need be valid."""


def edits(facts: Facts, fact: Fact) -> Iterator[Editor]:
    return _EDITS[fact.condition.kind](facts, *fact)


def alone(facts: Facts, index: int) -> Editor | None:
    """The node by itself, on the operands that it has in the case. None if our kernels lack one."""
    editor, node = _copy(facts), facts.nodes[index]
    for name in filter(None, node.inputs):
        if name not in editor.tensors and not _make_leaf(facts, editor, name):
            return None
    editor.nodes, editor.outputs = [node], [name for name in node.outputs if name]
    return editor


def excised(facts: Facts, indices: list[int]) -> Editor | None:
    """The rest of the case, with these nodes' right results fed. What they read becomes an output."""
    editor, nodes = _copy(facts), [facts.nodes[index] for index in indices]
    editor.nodes = [node for index, node in enumerate(facts.nodes) if index not in indices]
    read = {name for node in editor.nodes for name in node.inputs}
    made = {name for node in editor.nodes for name in node.outputs} & facts.example.expected.values.keys()
    if not all(
        _make_leaf(facts, editor, name) for node in nodes for name in read & set(node.outputs) if name
    ):
        return None
    ends = [*editor.outputs, *(name for node in nodes for name in node.inputs if name not in read)]
    editor.outputs = [name for name in dict.fromkeys(ends) if name in made]
    return editor


def _copy(facts: Facts) -> Editor:
    return Editor.of(facts.example.case)


def _make_leaf(facts: Facts, editor: Editor, name: str, leaf: str = "") -> bool:
    """A result of constants alone becomes a constant, as a runtime would fold it."""
    value = facts.example.expected.values.get(name)
    if not isinstance(value, Bounds):
        return False
    editor.tensors[leaf or name] = np.asarray(value.pick())
    sources = _leaves_under(facts, [name])
    if leaf or not facts.editor.fed.isdisjoint(sources):
        editor.fed.add(leaf or name)
        if not facts.editor.symbolic.keys().isdisjoint(sources) and name not in facts.steers:
            editor.symbolic[leaf or name] = tuple(range(value.ndim))
    return True


def _leaves_under(facts: Facts, names: list[str] | tuple[str, ...]) -> list[str]:
    """The tensors from which these are computed."""
    needed = set(names)
    for node in reversed(facts.nodes):
        if not needed.isdisjoint(filter(None, node.outputs)):
            needed.update(node.inputs)
    return [name for name, x in facts.editor.tensors.items() if name in needed and isinstance(x, np.ndarray)]


def _with_input(editor: Editor, index: int, position: int, name: str) -> Editor:
    node = editor.nodes[index]
    inputs = [*node.inputs, *[""] * (position + 1 - len(node.inputs))]
    inputs[position] = name
    editor.nodes[index] = node._replace(inputs=trimmed(inputs))
    return editor


def _with_leaves(facts: Facts, names: list[str], change: Callable[[Array], Array]) -> Editor:
    editor = _copy(facts)
    for name in names:
        old = editor.tensors[name]
        editor.tensors[name] = new = np.asarray(change(old))
        if new.ndim != old.ndim:
            editor.symbolic.pop(name, None)
    return editor


def _leaf(facts: Facts, condition: Condition, index: int) -> list[str]:
    """The condition's operand, if it is a leaf and a tensor."""
    name = facts.nodes[index].inputs[condition.position]
    return (
        [name] if name in facts.editor.tensors and not is_container(facts.editor.tensors[name].dtype) else []
    )


def _numbers_under(facts: Facts, index: int) -> tuple[list[str], list[str]]:
    """The numeric leaves that a node depends on: those that hold data, and those that steer."""
    tensors, under = facts.editor.tensors, _leaves_under(facts, facts.nodes[index].inputs)
    names = [name for name in under if tensors[name].dtype in FORMATS or tensors[name].dtype.kind in "iu"]
    return [name for name in names if name not in facts.steers], [n for n in names if n in facts.steers]


def _end_before(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    known = facts.example.expected.values
    lost = [at for at, node in enumerate(facts.nodes) if known.keys().isdisjoint(node.outputs)]
    if editor := excised(facts, lost):
        yield editor


def _ones(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    data, steers = _numbers_under(facts, index)
    for names in (*([name] for name in reversed([*data, *steers])), data):
        yield _with_leaves(facts, names, np.ones_like)


def _no_special(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    names = [name for names in _numbers_under(facts, index) for name in names]
    yield _with_leaves(facts, names, lambda x: without(x, [condition.name]))
    yield from _moderate(facts, condition, index)


def _moderate(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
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


def _filled(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    node = facts.nodes[index]
    if condition.name and labelled(facts.editor, node):
        labels = (condition.name, *companions(node, facts.sizes(node), condition.name))
        for size in (1, 2):
            editor = _copy(facts)
            refit(editor, index, node.attrs, dict.fromkeys(labels, size))
            yield editor
    steers = _numbers_under(facts, index)[1]
    for size in (1, 2):
        editor = _copy(facts)
        for name, x in editor.tensors.items():
            if not is_container(x.dtype) and not x.size and name not in facts.steers:
                editor.tensors[name] = typed(np.ones([n or size for n in x.shape], int), x.dtype)
        yield editor
        editor = _copy(facts)
        resize_alike(editor, 0, size)
        yield editor
    for name in steers:
        yield _with_leaves(facts, [name], lambda x: np.maximum(x, 1))
        yield _with_leaves(facts, [name], np.zeros_like)


def _fed_empties(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    editor = _copy(facts)
    editor.fed |= {n for n in facts.nodes[index].inputs if n in editor.tensors and not editor.tensors[n].size}
    yield editor


def _usual_option(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    options, usual = facts.editor.options, Options()
    changes = [
        options._replace(**{name: getattr(usual, name)}) for name in ("optimise", "threads", "runs", "cpu")
    ]
    changes.append(options._replace(settings=tuple(s for s in options.settings if s != condition.name)))
    yield from (Editor.of(facts.example.case._replace(options=new)) for new in changes if new != options)


def _static(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    editor = _copy(facts)
    editor.symbolic.clear()
    yield editor


def _other_opset(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    for opset in (17, 19, 21, 14, 13):
        editor = _copy(facts)
        editor.opset = opset
        yield editor


def _fewer_attributes(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    node = facts.nodes[index]
    if node.key not in OPS:
        return
    named = [key for key in node.attrs if key == condition.name]
    dropped = [{key: x for key, x in node.attrs.items() if key != name} for name in named]
    simpler = list(simpler_attributes(node, facts.sizes(node), facts.editor.opset))
    for attrs in [*simpler, *dropped] if condition.values else [*dropped, *simpler]:
        editor = _copy(facts)
        refit(editor, index, attrs, {})
        yield editor
    for attrs in dropped:
        # Some outputs exist only in one mode, and some attributes decide the shape or type of an operand.
        editor = _copy(facts)
        editor.nodes[index] = node._replace(attrs=attrs, outputs=node.outputs[:1])
        editor.outputs = [name for name in editor.outputs if name not in node.outputs[1:]] or [
            node.outputs[0]
        ]
        yield editor
    for attrs in dropped:
        for fact in facts.at(Kind.SEVERAL, index)[:1]:
            for editor in _single(facts, *fact):
                editor.nodes[index] = node._replace(attrs=attrs)
                yield editor


def _toggled_output(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    editor, node = _copy(facts), facts.nodes[index]
    names, old = list(node.outputs), node.outputs[condition.position]
    names[condition.position] = new = "" if old else editor.name("y")
    editor.nodes[index] = node._replace(outputs=trimmed(names))
    editor.outputs = [name for name in (*editor.outputs, new) if name and name != old]
    yield editor


def _inner_only(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    editor = _copy(facts)
    read = {name for node in editor.nodes for name in node.inputs} & set(facts.nodes[index].outputs)
    editor.outputs = [name for name in editor.outputs if name not in read]
    yield editor


def _own_copy(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    editor, name = _copy(facts), facts.nodes[index].inputs[condition.position]
    copy = editor.name("x")
    if _make_leaf(facts, editor, name, copy):
        if name in editor.tensors and name not in editor.fed:
            editor.fed.remove(copy)
        editor.outputs += [name] if condition.kind == Kind.COMPUTED and name not in editor.outputs else []
        yield _with_input(editor, index, condition.position, copy)


def _first(values: Array, shape: tuple[int, ...]) -> Array:
    return resized(values.reshape(-1), 0, 1).reshape(shape)


def _same_shape(x: Array, tensor: Array) -> bool:
    return x.shape == tensor.shape and not is_container(x.dtype)


def _single(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    """Operands of one shape, such as a scale and its zero point, may have to change together."""
    node, tensors = facts.nodes[index], facts.editor.tensors
    for name in _leaf(facts, condition, index):
        later = [n for n in node.inputs[condition.position :] if n in tensors and n not in facts.steers]
        alike = [n for n in later if _same_shape(tensors[n], tensors[name])]
        for names in dict.fromkeys([(name,), tuple(alike)]):
            yield _with_leaves(facts, list(names), lambda x: _first(x, ()))
        editor = _with_leaves(facts, alike, lambda x: _first(x, ()))
        editor.nodes[index] = node._replace(attrs={})
        if node.attrs:
            yield editor


def _spread(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    shapes = sorted((x.value.shape for x in facts.operands(facts.nodes[index])), key=np.prod, reverse=True)
    for shape in (shapes[0], shapes[0][-1:]):
        if names := _leaf(facts, condition, index):
            yield _with_leaves(facts, names, lambda x, shape=shape: np.resize(x, shape))  # type: ignore[misc]


def _other_rank(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    node, tensors = facts.nodes[index], facts.editor.tensors
    for name in _leaf(facts, condition, index):
        alike = [n for n in node.inputs if n in tensors and _same_shape(tensors[n], tensors[name])]
        for names in dict.fromkeys([(name,), tuple(dict.fromkeys(alike))]):
            yield _with_leaves(facts, list(names), lambda x: x[np.newaxis])
            yield _with_leaves(facts, list(names), lambda x: x[..., np.newaxis])
            if tensors[name].shape == (1,):
                yield _with_leaves(facts, list(names), lambda x: x[0])


def _retyped(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    for old in [BY_NAME[name] for name in condition.values if name in BY_NAME]:
        for new in (FLOAT32, UINT8, INT8, INT32):
            if new != old:
                editor = _copy(facts)
                retype(editor, old, new)
                yield editor


def _other_source(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    for name in _leaf(facts, condition, index):
        editor = _copy(facts)
        editor.fed ^= {name}
        editor.symbolic.pop(name, None)
        yield editor


def _not_negative(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    if names := _leaf(facts, condition, index):
        yield _with_leaves(facts, names, np.abs)
        yield _with_leaves(facts, names, lambda x: np.maximum(x, x.dtype.type(0)))


def _one(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    yield _with_leaves(facts, _leaf(facts, condition, index), np.ones_like)


def _omitted(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    yield _with_input(_copy(facts), index, condition.position, "")


def _supplied(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    """Zeros, which is what an omitted input stands for as a rule."""
    node, others = facts.nodes[index], facts.tensors(facts.nodes[index])
    shapes = [x.shape for x in others[1:2]] + [()]
    if (describe := OPS[node.key].axes) and (sizes := facts.sizes(node)):
        labels = describe(node.attrs)[condition.position : condition.position + 1]
        shapes = [shape_for(x, sizes) for x in labels if all(_sized(n, sizes) for n in x)] or shapes
    sig = facts.signature(node)
    allowed = sig.input(condition.position).dtypes if sig else ()
    for shape in dict.fromkeys(shapes):
        for dtype in dict.fromkeys(
            x.dtype for x in others if x.dtype in allowed and not is_container(x.dtype)
        ):
            editor = _copy(facts)
            name = editor.name("x")
            editor.tensors[name] = typed(np.zeros(shape, int), dtype)
            yield _with_input(editor, index, condition.position, name)


def _sized(label: str | int, sizes: dict[str, int]) -> bool:
    return isinstance(label, int) or label.rpartition("*")[2] in sizes


def _smaller(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    node, size = facts.nodes[index], int(condition.values[0])
    editor = _copy(facts)
    if condition.name:
        labels = (condition.name, *companions(node, facts.sizes(node), condition.name))
        refit(editor, index, node.attrs, dict.fromkeys(labels, 1))
    else:
        resize_alike(editor, size, 1)
    yield editor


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
