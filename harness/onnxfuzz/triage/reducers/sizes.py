"""Reducers that shrink shapes. An axis keeps its start or its end, so that the failing element can stay."""

from collections.abc import Iterator

import numpy as np

from onnxfuzz.case.containers import is_container, kind_of
from onnxfuzz.generate.editor import Editor, Example, steering
from onnxfuzz.generate.resize import companions, labelled, refit, resize_alike, resized, sizes_of
from onnxfuzz.ops.registry import OPS
from onnxfuzz.triage.needs import LARGE_SIZE, QUANTISERS
from onnxfuzz.triage.reducers.step import Step

_LANDMARKS = (1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129, 256, 257)
_BULKY, _CUT_TO = 1 << 15, 8
"""A case with more than `_BULKY` elements is cut down first, starting with axes of size `_CUT_TO`."""


def less_bulk(example: Example) -> Iterator[Step]:
    """Make a few large cuts to a case of a real model's size, on which every other step would be slow."""
    leaves = example.case.tensors().values()
    if sum(x.size for x in leaves) > _BULKY:
        for size in sorted({n for n in max(leaves, key=np.size).shape if n > _CUT_TO}):
            for new in dict.fromkeys((_CUT_TO, (size + 1) // 2)):
                for tail in (False, True):
                    editor = Editor.of(example.case)
                    resize_alike(editor, size, new, tail)
                    yield f"every size {size} is {new}", editor


def smaller_shapes(example: Example) -> Iterator[Step]:
    case = example.case
    start = Editor.of(case)
    named = [(index, node, axes) for index, node in enumerate(start.nodes) if (axes := labelled(start, node))]
    for index, node, axes in named:
        sizes = sizes_of(start, node, axes)
        for label, size in sizes.items():
            for labels in dict.fromkeys([(label, *companions(node, sizes, label)), (label,)]):
                for new, tail in _smaller(size):
                    editor = Editor.of(case)
                    refit(editor, index, node.attrs, dict.fromkeys(labels, new), tail)
                    yield f"{' = '.join(labels)} is {new}", editor
    if named and len(start.nodes) == 1 and not example.expected.invalid:
        return
    steers = steering(start.nodes)
    data = {name: x for name, x in start.tensors.items() if name not in steers and not is_container(x.dtype)}
    yield from _shorter_sequences(example)
    yield from _flattened(example, list(data))
    rank = max((values.ndim for values in data.values()), default=0)
    for axis in range(-rank, 0):
        size = max((x.shape[axis] for x in data.values() if x.ndim >= -axis), key=lambda n: (n == 0, n))
        names = [name for name, x in data.items() if x.ndim >= -axis and x.shape[axis] == size]
        for new, tail in _smaller(size):
            editor = Editor.of(case)
            editor.tensors |= {name: resized(data[name], data[name].ndim + axis, new, tail) for name in names}
            yield f"axis {axis} has size {new}", editor
        if size == 1 and rank > 1:
            editor = Editor.of(case)
            editor.tensors |= {name: data[name].squeeze(axis) for name in names}
            editor.symbolic.clear()
            yield f"without axis {axis}", editor
    for size in sorted({n for x in data.values() for n in x.shape}, reverse=True):
        for new, tail in _smaller(size):
            editor = Editor.of(case)
            resize_alike(editor, size, new, tail)
            yield f"every size {size} is {new}", editor
    # A vector is plainer than a scalar, except to the operators that ask for scalar scales.
    vendor = any(node.domain == "com.microsoft" for node in start.nodes)
    for name, values in data.items():
        for axis, size in enumerate(values.shape):
            for new, tail in _smaller(size)[:4]:
                editor = Editor.of(case)
                editor.tensors[name] = resized(values, axis, new, tail)
                yield f"axis {axis} of {name} has size {new}", editor
        if values.shape[:1] == (1,) and (values.ndim > 1 or vendor):
            editor = Editor.of(case)
            editor.tensors[name] = values[0, ...]
            editor.symbolic.pop(name, None)
            yield f"{name} has rank {values.ndim - 1}", editor


def no_large_sizes(example: Example) -> Iterator[Step]:
    """Cut long labelled axes to 3.

    A long sum may matter only for its magnitude, which large values also give.
    """
    start = Editor.of(example.case)
    for index, node in enumerate(start.nodes):
        sizes = sizes_of(start, node, axes) if (axes := labelled(start, node)) else {}
        for label in [label for label, size in sizes.items() if size >= LARGE_SIZE]:
            editor = Editor.of(example.case)
            refit(editor, index, node.attrs, dict.fromkeys([label, *companions(node, sizes, label)], 3))
            yield f"{label} is 3", editor


def one_scale(example: Example) -> Iterator[Step]:
    """Switch to per-tensor quantisation.

    The scale, the zero point and the attributes must change together.
    """
    leaves = example.case.tensors()
    nodes = [node for node in example.case.graph.nodes if node.op in QUANTISERS and len(node.inputs) > 1]
    shaped = [node for node in nodes if any(leaves[name].ndim for name in leaves.keys() & node.inputs[1:])]
    scales = list(dict.fromkeys(node.inputs[1] for node in shaped if node.inputs[1] in leaves))
    for chosen in [scales, *([name] for name in scales if len(scales) > 1)] if scales else ():
        editor = Editor.of(example.case)
        for index, node in enumerate(editor.nodes):
            if node.op in QUANTISERS and not set(chosen).isdisjoint(node.inputs[1:2]):
                attrs = {key: value for key, value in node.attrs.items() if key not in ("axis", "block_size")}
                editor.nodes[index] = node._replace(attrs=attrs)
                for name in leaves.keys() & node.inputs[1:]:
                    editor.tensors[name] = resized(leaves[name].reshape(-1), 0, 1).reshape(())
                    editor.symbolic.pop(name, None)
        yield f"a scalar for {', '.join(chosen)}", editor


def _shorter_sequences(example: Example) -> Iterator[Step]:
    for name, values in example.case.tensors().items():
        if is_container(values.dtype) and kind_of(values.dtype) == "seq" and values.size > 1:
            for words, kept in (("first", values[1:]), ("last", values[:-1])):
                editor = Editor.of(example.case)
                editor.tensors[name] = kept
                yield f"{name} without its {words} tensor", editor


def _flattened(example: Example, names: list[str]) -> Iterator[Step]:
    """If every node is elementwise, shapes do not matter, so turn the operands into vectors of one length."""
    editor = Editor.of(example.case)
    if not all(node.key in OPS and OPS[node.key].batch == "elementwise" for node in editor.nodes):
        return
    leaves = [editor.tensors[name] for name in names]
    if example.expected.invalid or (all(x.ndim == 1 for x in leaves) and len({x.shape for x in leaves}) == 1):
        return
    try:
        spread = np.broadcast_arrays(*leaves)
    except ValueError:
        return
    editor.tensors |= {name: values.flatten() for name, values in zip(names, spread, strict=True)}
    editor.symbolic.clear()
    yield "vectors of one length", editor


def _smaller(size: int) -> list[tuple[int, bool]]:
    """Return the sizes to try, each with whether to keep the tail. A size of 1 counts as simpler than 0."""
    if not size:
        return [(1, False)]
    sizes = dict.fromkeys(n for n in (1, (size + 1) // 2, *_LANDMARKS, size - 1) if 0 < n < size)
    # Shrinking a long axis by one at a time would be too slow.
    return [(n, tail) for n in sizes if n != size - 1 or size <= 40 for tail in (False, True)]
