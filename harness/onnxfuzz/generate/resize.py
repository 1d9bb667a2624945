"""Changing sizes and attributes in step across a node's operands, so that the node stays valid."""

from collections.abc import Mapping, Sequence

import numpy as np

from onnxfuzz.case.containers import STRING, is_container
from onnxfuzz.case.model import Array, Attrs, Node, Shape
from onnxfuzz.generate.editor import Editor, steering
from onnxfuzz.kernels.errors import extent
from onnxfuzz.ops.description import STEPS, Axes
from onnxfuzz.ops.registry import OPS


def labelled(editor: Editor, node: Node) -> Axes | None:
    """The node's axis labels, if it has them and its operands are leaves of the labelled ranks."""
    op = OPS.get(node.key)
    if op is None or op.axes is None:
        return None
    axes = op.axes(node.attrs)
    given = [
        (editor.tensors.get(name), labels) for name, labels in zip(node.inputs, axes, strict=False) if name
    ]
    return axes if all(leaf is not None and leaf.ndim == len(labels) for leaf, labels in given) else None


def sizes_of(editor: Editor, node: Node, axes: Axes) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for name, labels in zip(node.inputs, axes, strict=False):
        for label, size in zip(labels, editor.tensors[name].shape, strict=True) if name else ():
            if isinstance(label, str):
                blocks, dimension = _parts(label)
                sizes.setdefault(dimension, size // blocks)
    return sizes


def companions(node: Node, sizes: Mapping[str, int], label: str) -> list[str]:
    """The labels that may have to change with `label`, for the node to stay valid."""
    groups = [group for group in OPS[node.key].tied if label in group]
    return [
        other for group in groups for other in group if other != label and sizes.get(other) == sizes[label]
    ]


def shape_for(labels: Sequence[str | int], sizes: Mapping[str, int]) -> Shape:
    return tuple(n if isinstance(n, int) else _parts(n)[0] * sizes[_parts(n)[1]] for n in labels)


def refit(editor: Editor, index: int, attrs: Attrs, changes: Mapping[str, int], tail: bool = False) -> None:
    """Give node `index` these attributes and, where its axes are labelled, these sizes.

    An axis shrinks to its head (or `tail`), and grows by repeating. The operands' axes are reordered as
    needed, and sequence lengths are clipped to the number of steps.
    """
    node = editor.nodes[index]
    old, describe = labelled(editor, node), OPS[node.key].axes if node.key in OPS else None
    if old is not None and describe is not None:
        sizes = {**sizes_of(editor, node, old), **changes}
        attrs = {**attrs, **{key: size for key, size in sizes.items() if key in attrs}}
        results = {}
        for position, (name, was, now) in enumerate(zip(node.inputs, old, describe(attrs), strict=False)):
            if name and all(isinstance(n, int) or _parts(n)[1] in sizes for n in now):
                results[name] = _conformed(editor.tensors[name], was, now, sizes, tail)
                if position in OPS[node.key].structural and STEPS in changes:
                    results[name] = np.minimum(results[name], changes[STEPS])
        editor.tensors.update(results)
    editor.nodes[index] = node._replace(attrs=attrs)


def largest_alike(editor: Editor, old: int, new: int) -> int:
    """The extent of the largest leaf after `resize_alike`. It grows exponentially with the leaf's rank."""
    shapes = ([new if size == old else size for size in x.shape] for x in editor.tensors.values())
    return max(map(extent, shapes), default=0)


def resize_alike(editor: Editor, old: int, new: int, tail: bool = False) -> None:
    """Give every axis of size `old` the size `new`, and let shape operands follow."""
    steers = steering(editor.nodes)
    for name, values in editor.tensors.items():
        if name in steers and values.dtype == np.int64:
            values = np.where(values == old, new, values)
        elif not is_container(values.dtype):
            for axis in [axis for axis, size in enumerate(values.shape) if size == old]:
                values = resized(values, axis, new, tail)
        editor.tensors[name] = values


def resized(values: Array, axis: int, size: int, tail: bool = False) -> Array:
    old = values.shape[axis]
    if not old:
        one = "1" if values.dtype == STRING else 1
        return np.full((*values.shape[:axis], size, *values.shape[axis:][1:]), one, values.dtype)
    # NumPy's own mode="wrap" takes time in proportion to the size of each index.
    indices = np.arange(old - size, old) if tail else np.arange(size)
    return np.asarray(np.take(values, indices % old, axis))


def _parts(label: str) -> tuple[int, str]:
    blocks, _, dimension = label.rpartition("*")
    return int(blocks or 1), dimension


def _conformed(
    values: Array, was: Sequence[str | int], now: Sequence[str | int], sizes: Mapping[str, int], tail: bool
) -> Array:
    if len(was) != len(now):
        return np.resize(values, shape_for(now, sizes))
    keys, wanted = (["#" if isinstance(label, int) else label for label in labels] for labels in (was, now))
    if keys != wanted and sorted(keys) == sorted(wanted) and len(set(keys)) == len(keys):
        values = values.transpose([keys.index(key) for key in wanted])
    for axis, (label, size) in enumerate(zip(now, shape_for(now, sizes), strict=True)):
        if values.shape[axis] != size:
            blocks = 1 if isinstance(label, int) else _parts(label)[0]
            blocks = 1 if values.shape[axis] % blocks else blocks
            head, rest = values.shape[:axis], values.shape[axis + 1 :]
            split = values.reshape(*head, blocks, values.shape[axis] // blocks, *rest)
            values = resized(split, axis + 1, size // blocks, tail).reshape(*head, size, *rest)
    return np.ascontiguousarray(values).reshape(values.shape)
