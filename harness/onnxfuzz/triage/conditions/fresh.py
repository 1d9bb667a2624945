"""Fresh cases for testing a condition of a minimal case. They are seeded, so they are the same each time."""

from collections.abc import Iterator
from contextlib import suppress
from random import Random

import numpy as np

from onnxfuzz.case.containers import is_container
from onnxfuzz.case.model import Array, Node
from onnxfuzz.engines.adapter import Support
from onnxfuzz.generate.builder import Builder
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.resize import companions, largest_alike, refit, resize_alike, resized
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.dtypes import FORMATS, LIMITS, NAMES
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands
from onnxfuzz.ops.registry import OPS
from onnxfuzz.triage.conditions.facts import Facts

_RESIZED, _SAME_SIZE = 40, 12


def variations(facts: Facts) -> Iterator[Editor]:
    """Yield the case with other values and sizes, then with other values only, as some sizes are fixed."""
    rng = Random(0)
    data = [n for n, x in facts.editor.tensors.items() if n not in facts.steers and not is_container(x.dtype)]
    most = 512 + 4 * sum(x.size for x in facts.editor.tensors.values())
    for number in range(_RESIZED + _SAME_SIZE):
        editor = facts.copy()
        if number < _RESIZED:
            _resize(facts, editor, data, rng, most)
        if sum(x.size for x in editor.tensors.values()) > most:
            continue
        for name in data:
            editor.tensors[name] = _other_values(editor.tensors[name], rng)
        if any(x.tobytes() != facts.editor.tensors[name].tobytes() for name, x in editor.tensors.items()):
            yield editor


def _resize(facts: Facts, editor: Editor, data: list[str], rng: Random, most: int) -> None:
    index, more = rng.randrange(len(facts.nodes)), rng.choice((1, 2, 3, 7, 16))
    node, sizes = facts.nodes[index], facts.sizes(facts.nodes[index])
    axes = [(name, axis) for name in data for axis in range(editor.tensors[name].ndim)]
    if sizes and rng.random() < 0.7:
        label = rng.choice(list(sizes))
        refit(
            editor,
            index,
            node.attrs,
            dict.fromkeys((label, *companions(node, sizes, label)), sizes[label] + more),
        )
    elif axes:
        name, axis = rng.choice(axes)
        size = editor.tensors[name].shape[axis]
        if rng.random() < 0.5 and largest_alike(editor, size, size + more) <= most:
            resize_alike(editor, size, size + more)
        else:
            editor.tensors[name] = resized(editor.tensors[name], axis, size + more)


def _other_values(values: Array, rng: Random) -> Array:
    """Replace some or all elements with ordinary numbers. The others keep values the failure may need."""
    if values.dtype not in FORMATS and values.dtype not in LIMITS:
        return values
    draw = np.random.default_rng(rng.getrandbits(32))
    new = (
        draw.uniform(0.25, 3, values.shape) if values.dtype in FORMATS else draw.integers(0, 8, values.shape)
    )
    if values.dtype.kind != "u" and rng.random() < 0.3:
        new = new * draw.choice((-1, 1), values.shape)
    chosen = draw.random(values.shape) < rng.choice((0.2, 0.5, 1))
    return np.where(chosen, np.asarray(new).astype(values.dtype), values)


def drawn_calls(facts: Facts, node: Node, count: int) -> Iterator[Editor]:
    """Yield newly drawn calls of a node's operator, with the case's opset, options and types."""
    start, dtypes = (
        facts.editor,
        frozenset(x.value.dtype.name for x in facts.data(node) if x.value.dtype in NAMES),
    )
    if node.key not in OPS or node.graphs:
        return
    source = Source(0, [node.key], Support(ops={node.key: dtypes}))
    usable = source.dtypes(node.key, start.opset)
    for _ in range(count if usable else 0):
        builder = Builder(source, Editor(start.opset, start.options))
        builder.dtype, builder.elements, builder.harsh = source.rng.choice(usable), 128, 0
        with suppress(InvalidOperands, CannotJudge):
            editor = builder.editor
            editor.nodes.append(builder.wire(node.key, *OPS[node.key].draw(builder)))
            editor.outputs = [name for name in editor.nodes[-1].outputs if name]
            yield editor
