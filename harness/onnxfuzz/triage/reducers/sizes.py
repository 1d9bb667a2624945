"""Smaller shapes. An axis keeps its head or its tail, so that the element that matters survives."""

from collections.abc import Iterator

import numpy as np

from onnxfuzz.generate.draft import Draft, Trial, steering
from onnxfuzz.generate.resize import companions, labelled, refit, resize_alike, resized, sizes_of
from onnxfuzz.ops.registry import OPS
from onnxfuzz.triage.facts import LARGE_SIZE, QUANTISERS
from onnxfuzz.triage.reducers.step import Step

_LANDMARKS = (1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129, 256, 257)


def smaller_shapes(trial: Trial) -> Iterator[Step]:
    case = trial.case
    start = Draft.of(case)
    named = [(index, node, axes) for index, node in enumerate(start.nodes) if (axes := labelled(start, node))]
    for index, node, axes in named:
        sizes = sizes_of(start, node, axes)
        for label, size in sizes.items():
            for labels in dict.fromkeys([(label, *companions(node, sizes, label)), (label,)]):
                for new, tail in _smaller(size):
                    draft = Draft.of(case)
                    refit(draft, index, node.attrs, dict.fromkeys(labels, new), tail)
                    yield f"{' = '.join(labels)} is {new}", draft
    if named and len(start.nodes) == 1 and not trial.expected.invalid:
        return
    steers = steering(start.nodes)
    data = {name: values for name, values in start.tensors.items() if name not in steers}
    yield from _flattened(trial, list(data))
    rank = max((values.ndim for values in data.values()), default=0)
    for axis in range(-rank, 0):
        size = max((x.shape[axis] for x in data.values() if x.ndim >= -axis), key=lambda n: (n == 0, n))
        names = [name for name, x in data.items() if x.ndim >= -axis and x.shape[axis] == size]
        for new, tail in _smaller(size):
            draft = Draft.of(case)
            draft.tensors |= {name: resized(data[name], data[name].ndim + axis, new, tail) for name in names}
            yield f"axis {axis} has size {new}", draft
        if size == 1 and rank > 1:
            draft = Draft.of(case)
            draft.tensors |= {name: data[name].squeeze(axis) for name in names}
            draft.symbolic.clear()
            yield f"without axis {axis}", draft
    for size in sorted({n for x in data.values() for n in x.shape}, reverse=True):
        for new, tail in _smaller(size):
            draft = Draft.of(case)
            resize_alike(draft, size, new, tail)
            yield f"every size {size} is {new}", draft
    for name, values in data.items():
        for axis, size in enumerate(values.shape):
            for new, tail in _smaller(size)[:4]:
                draft = Draft.of(case)
                draft.tensors[name] = resized(values, axis, new, tail)
                yield f"axis {axis} of {name} has size {new}", draft
        if values.ndim > 1 and values.shape[0] == 1:
            draft = Draft.of(case)
            draft.tensors[name] = values[0]
            draft.symbolic.pop(name, None)
            yield f"{name} has rank {values.ndim - 1}", draft


def no_large_sizes(trial: Trial) -> Iterator[Step]:
    """A long sum may be needed only for its magnitude, which larger values give as well."""
    start = Draft.of(trial.case)
    for index, node in enumerate(start.nodes):
        sizes = sizes_of(start, node, axes) if (axes := labelled(start, node)) else {}
        for label in [label for label, size in sizes.items() if size >= LARGE_SIZE]:
            draft = Draft.of(trial.case)
            refit(draft, index, node.attrs, dict.fromkeys([label, *companions(node, sizes, label)], 3))
            yield f"{label} is 3", draft


def one_scale(trial: Trial) -> Iterator[Step]:
    """Quantisation per tensor takes the scale, the zero point and the attributes to change together."""
    leaves = trial.case.tensors()
    nodes = [node for node in trial.case.graph.nodes if node.op in QUANTISERS and len(node.inputs) > 1]
    shaped = [node for node in nodes if any(leaves[name].ndim for name in leaves.keys() & node.inputs[1:])]
    scales = list(dict.fromkeys(node.inputs[1] for node in shaped if node.inputs[1] in leaves))
    for chosen in [scales, *([name] for name in scales if len(scales) > 1)] if scales else ():
        draft = Draft.of(trial.case)
        for index, node in enumerate(draft.nodes):
            if node.op in QUANTISERS and not set(chosen).isdisjoint(node.inputs[1:2]):
                attrs = {key: value for key, value in node.attrs.items() if key not in ("axis", "block_size")}
                draft.nodes[index] = node._replace(attrs=attrs)
                for name in leaves.keys() & node.inputs[1:]:
                    draft.tensors[name] = resized(leaves[name].reshape(-1), 0, 1).reshape(())
                    draft.symbolic.pop(name, None)
        yield f"a scalar for {', '.join(chosen)}", draft


def _flattened(trial: Trial, names: list[str]) -> Iterator[Step]:
    """Elementwise operators do not mind the shape: vectors of one length are the plainest."""
    draft = Draft.of(trial.case)
    if not all(node.key in OPS and OPS[node.key].batch == "elementwise" for node in draft.nodes):
        return
    leaves = [draft.tensors[name] for name in names]
    if trial.expected.invalid or (all(x.ndim == 1 for x in leaves) and len({x.shape for x in leaves}) == 1):
        return
    try:
        spread = np.broadcast_arrays(*leaves)
    except ValueError:
        return
    draft.tensors |= {name: values.flatten() for name, values in zip(names, spread, strict=True)}
    draft.symbolic.clear()
    yield "vectors of one length", draft


def _smaller(size: int) -> list[tuple[int, bool]]:
    """Sizes to try, each with whether to keep the tail. 1 is simpler than 0."""
    if not size:
        return [(1, False)]
    sizes = dict.fromkeys(n for n in (1, (size + 1) // 2, *_LANDMARKS, size - 1) if 0 < n < size)
    # One less at a time would take for ever on a long axis.
    return [(n, tail) for n in sizes if n != size - 1 or size <= 40 for tail in (False, True)]
