"""Nearly valid cases: one attribute or operand of one node is made illegal, doubtful or zero."""

from collections.abc import Callable, Mapping, Sequence
from random import Random
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from onnxfuzz.case.model import Array, Node
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.dtypes import LIMITS, NAMES
from onnxfuzz.ops.evaluate import Expected
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature

_ATTEMPTS = 12
_POSITIONS = frozenset({"axis", "axes", "perm", "indices", "sequence_lens", "batch_axis", "time_axis"})
"""The names of numbers that index into a tensor. Only these may be huge, as a runtime may allocate a size."""
_FAR = (1000, -1000, 2**31 - 1, -(2**31))
_PER_AXIS = ("strides", "dilations")
"""Attributes that hold a 1 for each spatial axis unless they are given."""


class Change(NamedTuple):
    node: Node
    """The node with its new attributes."""
    operands: Mapping[int, Array] = MappingProxyType({})
    """The new operands, by position."""
    zero: bool = False
    """Whether the change introduces a zero, which is worth trying even where it is legal."""


def break_one(source: Source, example: Example) -> Example | None:
    """Return `example` with one thing wrong, or None if it is not known to be valid or no change mattered."""
    rng, nodes = source.rng, example.case.graph.nodes
    positions = [position for position, node in enumerate(nodes) if node.key in OPS]
    for _ in range(_ATTEMPTS if positions and example.expected.outputs is not None else 0):
        position = rng.choice(positions)
        change = rng.choice(_RULES)(source, nodes[position], example.expected)
        if change is not None and _is_notable(change, nodes[position], example.expected):
            return _changed(rng, example, position, change)
    return None


def _is_notable(change: Change, old: Node, expected: Expected) -> bool:
    """Whether our kernel refuses or declines the changed node, or sees a new hazard in it."""
    probe = Expected(expected.opset, expected.model)
    probe.values = dict(expected.values)
    names = {position: f"{max(probe.values, key=len, default='')}'{position}" for position in change.operands}
    for position, name in names.items():
        probe.give(name, change.operands[position])
    probe.attempt(_reading(change.node, names))
    known = {hazard for node, hazard in expected.hazards if node is old}
    doubtful = probe.declined or any(hazard not in known for _, hazard in probe.hazards)
    return bool(probe.invalid or doubtful or (change.zero and not probe.unknown))


def _reading(node: Node, names: Mapping[int, str]) -> Node:
    return node._replace(inputs=tuple(names.get(position, name) for position, name in enumerate(node.inputs)))


def _changed(rng: Random, example: Example, position: int, change: Change) -> Example | None:
    editor = Editor.of(example.case._replace(earlier=()), example.expected.memo)
    # Use new tensors, so that other readers of the old ones stay legal.
    names = {at: editor.name("x") for at in change.operands}
    editor.tensors.update({name: change.operands[at] for at, name in names.items()})
    editor.fed.update(name for name in names.values() if rng.random() < 0.6)
    editor.nodes[position] = _reading(change.node, names)
    if rng.random() < 0.5:
        # The loader could refuse declared sizes, so make them symbolic to reach the kernel.
        editor.symbolic = {name: tuple(range(editor.tensors[name].ndim)) for name in sorted(editor.fed)}
    broken = editor.seal()
    return None if broken.expected.too_large else broken


def _wrong_number(rng: Random, name: str, old: int, node: Node, expected: Expected) -> int:
    """Return a number that is zero, negative, or just past a rank or a size of the node's data."""
    if name in _POSITIONS and rng.random() < 0.25:
        return rng.choice(_FAR)
    shape = expected.values[node.inputs[0]].shape if node.inputs and node.inputs[0] else ()
    edge = rng.choice((len(shape), *(min(n, 1024) for n in shape)))
    return rng.choice((0, 0, 0, -1, -2, 2, edge, edge + 1, -edge - 1, max(min(old, 1024), -1024) + 1))


def _wrong_list(rng: Random, name: str, old: Sequence[Any], node: Node, expected: Expected) -> list[Any]:
    """Return the list with one element removed, added, repeated or wrong."""
    items, roll = list(old), rng.random()
    if not items:
        return [_wrong_number(rng, name, 0, node, expected)]
    index = rng.randrange(len(items))
    if roll < 0.12 and len(items) > 1:
        del items[index]
    elif roll < 0.24:
        items.append(items[index])
    elif roll < 0.32:
        items[index] = items[index - 1]
    elif isinstance(items[index], int):
        items[index] = _wrong_number(rng, name, items[index], node, expected)
    elif isinstance(items[index], str):
        items[index] = "unknown"
    return items


def _attribute(source: Source, node: Node, expected: Expected) -> Change | None:
    rng, sig = source.rng, signature(OPS[node.key], expected.opset)
    defaults = (sig and sig.defaults) or {}
    attrs: dict[str, Any] = {key: 1 for key, kind in (sig.kinds if sig else {}).items() if kind == "INT"}
    attrs |= {key: value for key, value in defaults.items() if isinstance(value, int | float | str)}
    for key in _PER_AXIS:
        if key in defaults:
            attrs[key] = (1,) * (expected.values[node.inputs[0]].ndim - 2)
    attrs.update(node.attrs)
    names = sorted(key for key, value in attrs.items() if type(value) in (int, float, str, tuple))
    if not names:
        return None
    name = rng.choice(names)
    old = attrs[name]
    new: Any = "unknown"
    if isinstance(old, tuple):
        new = tuple(_wrong_list(rng, name, old, node, expected))
    elif isinstance(old, int):
        new = _wrong_number(rng, name, old, node, expected)
    elif isinstance(old, float):
        new = rng.choice((0.0, -1.0))
    zero = not isinstance(old, float) and _zeros(new) > _zeros(old)
    return Change(node._replace(attrs={**node.attrs, name: new}), zero=zero)


def _zeros(value: Any) -> int:
    return (value if isinstance(value, tuple | list) else [value]).count(0)


def _tensors(node: Node, expected: Expected) -> list[int]:
    """The positions of the operands that are plain tensors."""
    return [i for i, name in enumerate(node.inputs) if name and expected.values[name].dtype in NAMES]


def _steering_value(source: Source, node: Node, expected: Expected) -> Change | None:
    op = OPS[node.key]
    sig = signature(op, expected.opset)
    positions = [i for i in _tensors(node, expected) if i in op.structural]
    if not positions or sig is None:
        return None
    position = source.rng.choice(positions)
    old = expected.values[node.inputs[position]]
    given = old.pick().ravel().tolist()
    items = _wrong_list(source.rng, sig.input(position).name, given, node, expected)
    if old.is_float and len(items) == old.size:
        items[source.rng.randrange(len(items))] = 0
    if old.dtype in LIMITS:
        low, high = LIMITS[old.dtype]
        items = [min(max(item, low), high) for item in items]
    values = np.array(items, old.dtype)
    values = values.reshape(old.shape) if values.size == old.size else values
    return Change(node, {position: values}, _zeros(items) > _zeros(given))


def _operand_shape(source: Source, node: Node, expected: Expected) -> Change | None:
    """Shorten or lengthen one axis of one operand, or add or remove an axis."""
    rng, positions = source.rng, _tensors(node, expected)
    if not positions:
        return None
    position = rng.choice(positions)
    old = expected.values[node.inputs[position]]
    shape, roll = list(old.shape), rng.random()
    if not shape or roll < 0.15:
        shape.insert(rng.randint(0, len(shape)), rng.choice((0, 1, 2)))
    elif roll < 0.35:
        del shape[rng.randrange(len(shape))]
    else:
        axis = rng.randrange(len(shape))
        shape[axis] = rng.choice((0, 1, max(shape[axis] - 1, 0), shape[axis] + 1, shape[axis] * 2))
    values = np.resize(old.pick(), shape) if old.size else np.ones(shape, old.dtype)
    return Change(node, {position: values})


def _empty_axis(source: Source, node: Node, expected: Expected) -> Change | None:
    """Set one dimension to 0, in one operand or in several that have its size, so that they still agree."""
    rng = source.rng
    operands = {i: expected.values[node.inputs[i]] for i in _tensors(node, expected)}
    places = [(i, axis) for i, x in operands.items() for axis, size in enumerate(x.shape) if size]
    if not places:
        return None
    position, axis = chosen = rng.choice(places)
    size, share = operands[position].shape[axis], rng.choice((0, 0.5, 1))
    emptied = [
        p for p in places if p == chosen or (operands[p[0]].shape[p[1]] == size and rng.random() < share)
    ]
    shapes = {i: [n * ((i, a) not in emptied) for a, n in enumerate(operands[i].shape)] for i, _ in emptied}
    return Change(node, {i: np.zeros(shape, operands[i].dtype) for i, shape in shapes.items()}, zero=True)


_RULES: Sequence[Callable[[Source, Node, Expected], Change | None]] = (
    *(_attribute, _steering_value) * 3,
    *(_operand_shape,) * 2,
    _empty_axis,
)
