"""The integers of a case that can be set one at a time: its sizes, and those in attributes and operands."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from onnxfuzz.generate.editor import Editor, steering
from onnxfuzz.generate.resize import (
    companions,
    labelled,
    largest_alike,
    refit,
    resize_alike,
    shape_for,
    sizes_of,
)
from onnxfuzz.kernels.errors import CannotJudge, affordable

_ELEMENTS = 6
"""Only this many leading elements of an operand or attribute are used."""
_LARGEST_STEERING = 70_000
"""The largest value for an attribute or a shape, since a runtime may allocate that much."""


class Size(NamedTuple):
    """A labelled dimension of a node; or, without a label, every axis of this size."""

    value: int
    node: int = 0
    label: str = ""

    def put(self, editor: Editor, new: int) -> None:
        if new < 0:
            raise CannotJudge("a size cannot be negative")
        node = editor.nodes[self.node]
        if self.label and (axes := labelled(editor, node)):
            sizes = sizes_of(editor, node, axes)
            changes = dict.fromkeys([self.label, *companions(node, sizes, self.label)], new)
            for name, labels in zip(node.inputs, axes, strict=False):
                affordable(shape_for(labels, sizes | changes) if name else ())
            refit(editor, self.node, node.attrs, changes)
        else:
            affordable([largest_alike(editor, self.value, new)])
            resize_alike(editor, self.value, new)


class Attribute(NamedTuple):
    value: int
    node: int
    name: str
    position: int | None = None

    def put(self, editor: Editor, new: int) -> None:
        if not -(2**63) <= new <= _LARGEST_STEERING:
            raise CannotJudge("out of range")
        node, at = editor.nodes[self.node], self.position
        old = node.attrs[self.name]
        attribute = new if at is None else (*old[:at], new, *old[at + 1 :])
        editor.nodes[self.node] = node._replace(attrs={**node.attrs, self.name: attribute})


class IntegerElement(NamedTuple):
    value: int
    leaf: str
    position: int

    def put(self, editor: Editor, new: int) -> None:
        values = editor.tensors[self.leaf].copy()
        limits = np.iinfo(values.dtype)
        if not limits.min <= new <= limits.max or (
            new > _LARGEST_STEERING and self.leaf in steering(editor.nodes)
        ):
            raise CannotJudge("out of range")
        values.flat[self.position] = new
        editor.tensors[self.leaf] = values


Integer = Size | Attribute | IntegerElement
"""An integer that can be set.

`put` raises `CannotJudge` if the value is impossible or makes the case too large.
"""


def integers(editor: Editor) -> list[Integer]:
    return [*_sizes(editor), *_attributes(editor), *_elements(editor)]


def _sizes(editor: Editor) -> list[Size]:
    sizes = [
        Size(size, index, label)
        for index, node in enumerate(editor.nodes)
        if (axes := labelled(editor, node))
        for label, size in sizes_of(editor, node, axes).items()
    ]
    if sizes and len(editor.nodes) == 1:
        return sizes
    return sizes + [Size(n) for n in sorted({n for leaf in editor.tensors.values() for n in leaf.shape})]


def _attributes(editor: Editor) -> Iterator[Attribute]:
    for index, node in enumerate(editor.nodes):
        for name, value in node.attrs.items():
            if isinstance(value, int):
                yield Attribute(value, index, name)
            elif type(value) is tuple and value and isinstance(value[0], int):
                yield from (Attribute(n, index, name, at) for at, n in enumerate(value[:_ELEMENTS]))


def _elements(editor: Editor) -> Iterator[IntegerElement]:
    steers = steering(editor.nodes)
    for name, values in editor.tensors.items():
        if values.dtype.kind in "iu":
            first = values.flat[: _ELEMENTS if name in steers else 1].tolist()
            yield from (IntegerElement(n, name, at) for at, n in enumerate(first))
