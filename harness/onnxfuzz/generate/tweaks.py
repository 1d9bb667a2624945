"""Mutators that leave a graph's wiring alone. Each edits the case, and says whether it changed anything."""

from collections.abc import Callable

import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.generate import shapes
from onnxfuzz.generate.builder import Builder, as_attribute, trimmed, with_inputs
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
from onnxfuzz.generate.retype import data_dtypes, retype
from onnxfuzz.generate.sessions import enlarge, run_before
from onnxfuzz.generate.source import Source
from onnxfuzz.generate.values import HARSH, ORDINARY, boundaries
from onnxfuzz.kernels.dtypes import BOOL, NAMES
from onnxfuzz.kernels.errors import affordable, extent
from onnxfuzz.ops.description import STEPS
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature

Tweak = Callable[[Source, Editor], bool]
_LARGEST_GROWN = 20_000


def _data(editor: Editor) -> list[str]:
    steers = steering(editor.nodes)
    return [name for name, x in editor.tensors.items() if name not in steers and x.size and x.dtype in NAMES]


def redraw(source: Source, editor: Editor) -> bool:
    """Draw new values for one leaf."""
    rng, names = source.rng, _data(editor)
    for name in rng.sample(names, min(len(names), 1)):
        style = rng.choice(ORDINARY if rng.random() < 0.5 else HARSH)
        editor.tensors[name] = source.values.draw(
            editor.tensors[name].shape, editor.tensors[name].dtype, style
        )
    return bool(names)


def calm(source: Source, editor: Editor) -> bool:
    """Give all data ordinary values.

    Mutation piles up extreme ones, and bounds are tight only without them.
    """
    names = _data(editor)
    for name in names:
        old = editor.tensors[name]
        style = source.rng.choice(ORDINARY) if old.size < 100 else "small" if old.size < 2000 else "tiny"
        editor.tensors[name] = source.values.draw(old.shape, old.dtype, style)
    return bool(names)


def plant(source: Source, editor: Editor) -> bool:
    """Put boundary values in a node's leaves, at elements that meet when the leaves are broadcast."""
    rng, data = source.rng, _data(editor)
    names = [name for name in rng.choice(editor.nodes).inputs if name in data]
    places = [rng.choice((0, 0.999, rng.random())) for _ in range(8)]
    for name in rng.sample(names, min(len(names), rng.choice((1, 2, 2, 2)))):
        values: Array = editor.tensors[name].copy()
        choices = boundaries(values.dtype)
        index = tuple(int(places[(values.ndim - axis) % 8] * size) for axis, size in enumerate(values.shape))
        values[index] = choices[rng.randrange(len(choices))]
        editor.tensors[name] = values
    return bool(names)


def flip_source(source: Source, editor: Editor) -> bool:
    """A fed leaf becomes a constant, or the reverse."""
    if not editor.tensors:
        return False
    name = source.rng.choice(list(editor.tensors))
    editor.fed ^= {name}
    editor.symbolic.pop(name, None)
    return True


def change_options(source: Source, editor: Editor) -> bool:
    old, editor.options = editor.options, source.options()
    if source.support.threads and source.rng.random() < 0.2:
        editor.options = editor.options._replace(threads=source.rng.choice((2, 3, 4)))
    return editor.options != old


def go_parallel(source: Source, editor: Editor) -> bool:
    """Use several threads and larger sizes, since a runtime splits only work that is large enough."""
    if not source.support.threads:
        return False
    if source.max_nodes > 1 and source.rng.random() < 0.05:
        return enlarge(source, editor)
    editor.options = editor.options._replace(threads=source.rng.choice((2, 3, 4)))
    return sum(change_size(source, editor, large=True) for _ in range(2)) > 0


def add_run(source: Source, editor: Editor) -> bool:
    """Add an earlier run. That takes two more passes of the kernels, so it is rarer than the other tweaks."""
    return source.rng.random() < (0.2 if source.max_nodes > 1 else 0.03) and run_before(source, editor)


def change_size(source: Source, editor: Editor, large: bool = False) -> bool:
    """One dimension grows or shrinks: by one, to a newly drawn size, or to next to a threshold."""
    rng = source.rng
    index = rng.randrange(len(editor.nodes))
    node = editor.nodes[index]
    axes = labelled(editor, node)
    sizes = (
        sizes_of(editor, node, axes)
        if axes
        else {str(n): n for x in editor.tensors.values() for n in x.shape}
    )
    if not sizes:
        return False
    label, old = rng.choice(list(sizes.items()))
    new = max(old + rng.choice((-1, 1)), 1) if rng.random() < 0.3 else shapes.size(rng, 300)
    if large or rng.random() < 0.2:
        new = shapes.threshold(rng, 300)
    if axes:
        grown = max([extent(x.shape) for x in editor.tensors.values()]) * new // max(old, 1)
    else:
        grown = largest_alike(editor, old, new)
    if new == old or (new > old and grown > _LARGEST_GROWN):
        return False
    if label == STEPS and new > 3 and rng.random() < 0.9:
        return False
    if axes:
        refit(editor, index, node.attrs, dict.fromkeys([label, *companions(node, sizes, label)], new))
    else:
        resize_alike(editor, old, new)
    return True


def change_outputs(source: Source, editor: Editor) -> bool:
    """Choose another subset of a lone node's optional outputs."""
    node = editor.nodes[0]
    sig = signature(OPS[node.key], editor.opset) if node.key in OPS else None
    if len(editor.nodes) > 1 or sig is None or not any(output.optional for output in sig.outputs):
        return False
    names = [
        f"y{i}" if not o.optional or source.rng.random() < 0.6 else "" for i, o in enumerate(sig.outputs)
    ]
    if not any(names) or not editor.tensors.keys().isdisjoint(names):
        return False
    editor.nodes[0] = node._replace(outputs=trimmed(names))
    editor.outputs = [name for name in names if name]
    return True


def change_opset(source: Source, editor: Editor) -> bool:
    old, editor.opset = editor.opset, source.rng.choice(source.opsets)
    return editor.opset != old


def change_dtype(source: Source, editor: Editor) -> bool:
    present, op = data_dtypes(editor), source.rng.choice(editor.nodes).key
    choices = source.dtypes(op, editor.opset) if op in OPS else []
    choices = [dtype for dtype in choices if dtype in NAMES and dtype != BOOL and dtype not in present]
    if not present or not choices:
        return False
    retype(editor, source.rng.choice(present), source.rng.choice(choices))
    return True


def borrow(source: Source, editor: Editor, donor: Editor | None = None) -> bool:
    """Copy some attributes and optional operands from another use of the operator: a donor's, or a
    new one.
    """
    rng = source.rng
    index = rng.randrange(len(editor.nodes))
    node, present = editor.nodes[index], data_dtypes(editor)
    if (
        node.key not in OPS
        or node.graphs
        or not present
        or present[0] not in source.dtypes(node.key, editor.opset)
    ):
        return False
    sig = signature(OPS[node.key], editor.opset)
    if sig is None or (sig.defaults == {} and not any(operand.optional for operand in sig.inputs)):
        return False
    if donor is None:
        builder = Builder(source, Editor(editor.opset, editor.options))
        builder.dtype = present[0]
        donor = builder.editor
        donor.nodes.append(builder.wire(node.key, *OPS[node.key].draw(builder)))
    other = next((candidate for candidate in donor.nodes if candidate.key == node.key), None)
    if other is None:
        return False
    # Attributes that share a stem, such as activations and activation_alpha, only make sense together.
    stems = {key[:6] for key in sorted({*node.attrs, *other.attrs}) if rng.random() < 0.35}
    attrs = {key: value for key, value in node.attrs.items() if key[:6] not in stems}
    attrs |= {key: as_attribute(value) for key, value in other.attrs.items() if key[:6] in stems}
    refit(editor, index, attrs, {})
    return _toggle_operand(source, editor, index, donor, other.inputs) or bool(stems)


def _toggle_operand(
    source: Source, editor: Editor, index: int, donor: Editor, theirs: tuple[str, ...]
) -> bool:
    node = editor.nodes[index]
    sig, axes = signature(OPS[node.key], editor.opset), labelled(editor, node)
    inputs = [*node.inputs, *[""] * (len(theirs) - len(node.inputs))]
    changed = False
    for position, name in enumerate(inputs):
        leaf = donor.tensors.get(theirs[position]) if position < len(theirs) else None
        if sig is None or not sig.input(position).optional or source.rng.random() < 0.7:
            continue
        if name and leaf is None:
            inputs[position], changed = "", True
        elif not name and leaf is not None:
            try:
                shape = shape_for(axes[position], sizes_of(editor, node, axes)) if axes else leaf.shape
            except KeyError:
                continue
            affordable(shape)
            inputs[position], changed = editor.name("x"), True
            editor.tensors[inputs[position]] = np.resize(leaf, shape)
            if theirs[position] in donor.fed:
                editor.fed.add(inputs[position])
    editor.nodes[index] = with_inputs(node, inputs)
    return changed


TWEAKS: tuple[Tweak, ...] = (
    *(change_size, borrow, flip_source) * 2,
    redraw,
    *(
        calm,
        go_parallel,
        add_run,
        change_size,
        plant,
        flip_source,
        change_options,
        change_outputs,
        change_opset,
        change_dtype,
    ),
)
"""Only `borrow` can make a lone node invalid in a way that its schema and shapes do not show."""
KEEPING_FORM: tuple[Tweak, ...] = (
    *(change_size,) * 4,
    *(redraw, calm) * 2,
    *(plant, go_parallel, add_run, change_options),
)
"""The tweaks that leave the operators, their attributes, the dtypes and the opset as they are."""
