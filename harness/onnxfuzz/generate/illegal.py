"""Nearly valid cases: one attribute or operand of one node is made illegal, and our kernel confirms it."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any

import numpy as np

from onnxfuzz.case.model import Array, Node
from onnxfuzz.generate.draft import Draft, Trial
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.dtypes import LIMITS
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands
from onnxfuzz.ops.evaluate import Expected
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature

_ATTEMPTS = 12
_POSITIONS = frozenset({"axis", "axes", "perm", "indices", "sequence_lens", "batch_axis", "time_axis"})
"""Numbers that point into a tensor. Only they may be huge: a size could make a runtime allocate it."""
_FAR = (1000, -1000, 2**31 - 1, -(2**31))
_PER_AXIS = ("strides", "dilations")
"""Attributes that hold a 1 for each spatial axis unless they are given."""

Change = tuple[Node, tuple[int, Array] | None]
"""The node with its new attributes, and the position and values of a new operand."""


def break_one(source: Source, trial: Trial) -> Trial | None:
    """`trial` with one thing wrong, or None if it is not known to be valid or no change was illegal."""
    if trial.expected.outputs is None or not trial.case.graph.nodes:
        return None
    rng, nodes = source.rng, trial.case.graph.nodes
    for _ in range(_ATTEMPTS):
        position = rng.randrange(len(nodes))
        change = rng.choice(_RULES)(source, nodes[position], trial.expected)
        if change is not None and _is_illegal(change, trial.expected):
            return _changed(rng, trial, position, change)
    return None


def _is_illegal(change: Change, expected: Expected) -> bool:
    node, operand = change
    probe = Expected(expected.opset, expected.model)
    probe.values = dict(expected.values)
    if operand is not None:
        name = f"{max(probe.values, key=len)}'"
        probe.give(name, operand[1])
        node = _reading(node, operand[0], name)
    try:
        probe.apply(node)
    except InvalidOperands:
        return True
    except CannotJudge:
        return False
    return False


def _reading(node: Node, position: int, name: str) -> Node:
    return node._replace(inputs=(*node.inputs[:position], name, *node.inputs[position + 1 :]))


def _changed(rng: Random, trial: Trial, position: int, change: Change) -> Trial | None:
    draft = Draft.of(trial.case)
    node, operand = change
    if operand is not None:
        # A tensor of its own, so that other readers of the old one stay legal.
        name = draft.name("x")
        draft.tensors[name] = operand[1]
        node = _reading(node, operand[0], name)
        if rng.random() < 0.6:
            draft.fed.add(name)
    draft.nodes[position] = node
    if rng.random() < 0.5:
        # Declared sizes let the loader refuse the model. Without them it is up to the kernel.
        draft.symbolic = {name: tuple(range(draft.tensors[name].ndim)) for name in sorted(draft.fed)}
    broken = draft.seal()
    return broken if broken.expected.invalid else None


def _wrong_number(rng: Random, name: str, old: int, node: Node, expected: Expected) -> int:
    """Zero, negative, or just past a rank or a size of the node's data."""
    if name in _POSITIONS and rng.random() < 0.25:
        return rng.choice(_FAR)
    shape = expected.values[node.inputs[0]].shape if node.inputs and node.inputs[0] else ()
    edge = rng.choice((len(shape), *(min(n, 1024) for n in shape)))
    return rng.choice((0, 0, -1, -2, edge, edge + 1, -edge - 1, max(min(old, 1024), -1024) + 1))


def _wrong_list(rng: Random, name: str, old: Sequence[Any], node: Node, expected: Expected) -> list[Any]:
    """One element too few or too many, one repeated, or one wrong."""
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
    attrs: dict[str, Any] = {key: value for key, value in defaults.items() if isinstance(value, int | str)}
    for key in _PER_AXIS:
        if key in defaults:
            attrs[key] = (1,) * (expected.values[node.inputs[0]].ndim - 2)
    attrs.update(node.attrs)
    names = sorted(key for key, value in attrs.items() if isinstance(value, int | str | tuple))
    if not names:
        return None
    name = rng.choice(names)
    old = attrs[name]
    new: Any = "unknown"
    if isinstance(old, tuple):
        new = tuple(_wrong_list(rng, name, old, node, expected))
    elif isinstance(old, int):
        new = _wrong_number(rng, name, old, node, expected)
    return node._replace(attrs={**node.attrs, name: new}), None


def _steering_value(source: Source, node: Node, expected: Expected) -> Change | None:
    op = OPS[node.key]
    sig = signature(op, expected.opset)
    positions = [i for i in op.structural if i < len(node.inputs) and node.inputs[i]]
    if not positions or sig is None:
        return None
    position = source.rng.choice(positions)
    old = expected.values[node.inputs[position]]
    items = _wrong_list(source.rng, sig.input(position).name, old.pick().ravel().tolist(), node, expected)
    if old.is_float and len(items) == old.size:
        items[0] = 0
    if old.dtype in LIMITS:
        low, high = LIMITS[old.dtype]
        items = [min(max(item, low), high) for item in items]
    values = np.array(items, old.dtype)
    return node, (position, values.reshape(old.shape) if values.size == old.size else values)


def _operand_shape(source: Source, node: Node, expected: Expected) -> Change | None:
    """One axis of one operand is shorter or longer, or there is an axis more or less."""
    rng = source.rng
    positions = [i for i, name in enumerate(node.inputs) if name]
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
    return node, (position, values)


_RULES: Sequence[Callable[[Source, Node, Expected], Change | None]] = (
    _attribute,
    _attribute,
    _steering_value,
    _steering_value,
    _operand_shape,
)
