"""Mutators that leave a graph's wiring alone. Each edits the draft, and says whether it changed anything."""

from collections.abc import Callable

import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.generate import shapes
from onnxfuzz.generate.builder import Builder, as_attribute, trimmed
from onnxfuzz.generate.draft import Draft, steering
from onnxfuzz.generate.resize import companions, labelled, refit, resize_alike, shape_for, sizes_of
from onnxfuzz.generate.retype import data_dtypes, retype
from onnxfuzz.generate.sessions import enlarge, run_before
from onnxfuzz.generate.source import Source
from onnxfuzz.generate.values import HARSH, ORDINARY, boundaries
from onnxfuzz.kernels.dtypes import BOOL, NAMES
from onnxfuzz.kernels.errors import affordable, extent
from onnxfuzz.ops.description import STEPS
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature

Tweak = Callable[[Source, Draft], bool]
_LARGEST_GROWN = 20_000


def _data(draft: Draft) -> list[str]:
    steers = steering(draft.nodes)
    return [name for name, x in draft.tensors.items() if name not in steers and x.size and x.dtype in NAMES]


def redraw(source: Source, draft: Draft) -> bool:
    """New values for one leaf."""
    rng, names = source.rng, _data(draft)
    for name in rng.sample(names, min(len(names), 1)):
        style = rng.choice(ORDINARY if rng.random() < 0.5 else HARSH)
        draft.tensors[name] = source.values.draw(draft.tensors[name].shape, draft.tensors[name].dtype, style)
    return bool(names)


def calm(source: Source, draft: Draft) -> bool:
    """Ordinary values throughout. Mutation piles up extreme ones, and bounds are tight only without them."""
    names = _data(draft)
    for name in names:
        old = draft.tensors[name]
        style = source.rng.choice(ORDINARY) if old.size < 100 else "small" if old.size < 2000 else "tiny"
        draft.tensors[name] = source.values.draw(old.shape, old.dtype, style)
    return bool(names)


def plant(source: Source, draft: Draft) -> bool:
    """Boundary values in a node's leaves, at elements that meet when the leaves are broadcast."""
    rng, data = source.rng, _data(draft)
    names = [name for name in rng.choice(draft.nodes).inputs if name in data]
    places = [rng.choice((0, 0.999, rng.random())) for _ in range(8)]
    for name in rng.sample(names, min(len(names), rng.choice((1, 2, 2, 2)))):
        values: Array = draft.tensors[name].copy()
        choices = boundaries(values.dtype)
        index = tuple(int(places[(values.ndim - axis) % 8] * size) for axis, size in enumerate(values.shape))
        values[index] = choices[rng.randrange(len(choices))]
        draft.tensors[name] = values
    return bool(names)


def flip_source(source: Source, draft: Draft) -> bool:
    """A fed leaf becomes a constant, or the reverse."""
    if not draft.tensors:
        return False
    name = source.rng.choice(list(draft.tensors))
    draft.fed ^= {name}
    draft.symbolic.pop(name, None)
    return True


def change_options(source: Source, draft: Draft) -> bool:
    old, draft.options = draft.options, source.options()
    if source.support.threads and source.rng.random() < 0.2:
        draft.options = draft.options._replace(threads=source.rng.choice((2, 3, 4)))
    return draft.options != old


def go_parallel(source: Source, draft: Draft) -> bool:
    """Several threads, and sizes to match: a runtime splits only work that is large enough."""
    if not source.support.threads:
        return False
    if source.max_nodes > 1 and source.rng.random() < 0.05:
        return enlarge(source, draft)
    draft.options = draft.options._replace(threads=source.rng.choice((2, 3, 4)))
    return sum(change_size(source, draft, large=True) for _ in range(2)) > 0


def add_run(source: Source, draft: Draft) -> bool:
    """It takes two more passes of the kernels, so it is rarer than the other tweaks."""
    return source.rng.random() < (0.2 if source.max_nodes > 1 else 0.03) and run_before(source, draft)


def change_size(source: Source, draft: Draft, large: bool = False) -> bool:
    """One dimension grows or shrinks: by one, to a newly drawn size, or to next to a threshold."""
    rng = source.rng
    index = rng.randrange(len(draft.nodes))
    node = draft.nodes[index]
    axes = labelled(draft, node)
    sizes = (
        sizes_of(draft, node, axes) if axes else {str(n): n for x in draft.tensors.values() for n in x.shape}
    )
    if not sizes:
        return False
    label, old = rng.choice(list(sizes.items()))
    new = max(old + rng.choice((-1, 1)), 1) if rng.random() < 0.3 else shapes.size(rng, 300)
    if large or rng.random() < 0.2:
        new = shapes.threshold(rng, 300)
    if axes:
        grown = max([extent(x.shape) for x in draft.tensors.values()]) * new // max(old, 1)
    else:
        grown = max([extent([new if n == old else n for n in x.shape]) for x in draft.tensors.values()])
    if new == old or (new > old and grown > _LARGEST_GROWN):
        return False
    if label == STEPS and new > 3 and rng.random() < 0.9:
        return False
    if axes:
        refit(draft, index, node.attrs, dict.fromkeys([label, *companions(node, sizes, label)], new))
    else:
        resize_alike(draft, old, new)
    return True


def change_outputs(source: Source, draft: Draft) -> bool:
    """Another subset of a lone node's optional outputs."""
    node = draft.nodes[0]
    sig = signature(OPS[node.key], draft.opset) if node.key in OPS else None
    if len(draft.nodes) > 1 or sig is None or not any(output.optional for output in sig.outputs):
        return False
    names = [
        f"y{i}" if not o.optional or source.rng.random() < 0.6 else "" for i, o in enumerate(sig.outputs)
    ]
    if not any(names) or not draft.tensors.keys().isdisjoint(names):
        return False
    draft.nodes[0] = node._replace(outputs=trimmed(names))
    draft.outputs = [name for name in names if name]
    return True


def change_opset(source: Source, draft: Draft) -> bool:
    old, draft.opset = draft.opset, source.rng.choice(source.opsets)
    return draft.opset != old


def change_dtype(source: Source, draft: Draft) -> bool:
    present, op = data_dtypes(draft), source.rng.choice(draft.nodes).key
    choices = source.dtypes(op, draft.opset) if op in OPS else []
    choices = [dtype for dtype in choices if dtype in NAMES and dtype != BOOL and dtype not in present]
    if not present or not choices:
        return False
    retype(draft, source.rng.choice(present), source.rng.choice(choices))
    return True


def borrow(source: Source, draft: Draft, donor: Draft | None = None) -> bool:
    """Some attributes and optional operands from another use of the operator: a donor's, or a new one."""
    rng = source.rng
    index = rng.randrange(len(draft.nodes))
    node, present = draft.nodes[index], data_dtypes(draft)
    if (
        node.key not in OPS
        or node.graphs
        or not present
        or present[0] not in source.dtypes(node.key, draft.opset)
    ):
        return False
    sig = signature(OPS[node.key], draft.opset)
    if sig is None or (sig.defaults == {} and not any(operand.optional for operand in sig.inputs)):
        return False
    if donor is None:
        builder = Builder(source, Draft(draft.opset, draft.options))
        builder.dtype = present[0]
        donor = builder.draft
        donor.nodes.append(builder.wire(node.key, *OPS[node.key].draw(builder)))
    other = next((candidate for candidate in donor.nodes if candidate.key == node.key), None)
    if other is None:
        return False
    # Attributes that share a stem, such as activations and activation_alpha, only make sense together.
    stems = {key[:6] for key in sorted({*node.attrs, *other.attrs}) if rng.random() < 0.35}
    attrs = {key: value for key, value in node.attrs.items() if key[:6] not in stems}
    attrs |= {key: as_attribute(value) for key, value in other.attrs.items() if key[:6] in stems}
    refit(draft, index, attrs, {})
    return _toggle_operand(source, draft, index, donor, other.inputs) or bool(stems)


def _toggle_operand(source: Source, draft: Draft, index: int, donor: Draft, theirs: tuple[str, ...]) -> bool:
    node = draft.nodes[index]
    sig, axes = signature(OPS[node.key], draft.opset), labelled(draft, node)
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
                shape = shape_for(axes[position], sizes_of(draft, node, axes)) if axes else leaf.shape
            except KeyError:
                continue
            affordable(shape)
            inputs[position], changed = draft.name("x"), True
            draft.tensors[inputs[position]] = np.resize(leaf, shape)
            if theirs[position] in donor.fed:
                draft.fed.add(inputs[position])
    draft.nodes[index] = node._replace(inputs=trimmed(inputs))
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
