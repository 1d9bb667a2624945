"""Rules that change the shapes, the values or the dtypes of a case's leaves."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from onnxfuzz.case.model import Array, DType, Shape
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.edits.original import Edits, Original
from onnxfuzz.generate.retype import converted, retype
from onnxfuzz.generate.values import HARSH, Values
from onnxfuzz.kernels.dtypes import FLOAT32, FLOAT64, FORMATS, LIMITS
from onnxfuzz.ops.recurrent import STEPWISE

_LONG = (17, 32, 67, 259)
_MOST_ELEMENTS = 20_000
_BEYOND_NARROWER = {FLOAT32: 2.0**-13, FLOAT64: 2.0**-30}
"""A relative step that the dtype holds, and the next narrower one does not."""
_FAR = 512


def empty_size(use: Original) -> Edits:
    return _one_size_becomes(0, use)


def unit_size(use: Original) -> Edits:
    return _one_size_becomes(1, use)


def long_size(use: Original) -> Edits:
    """One size passes the width of a vector or a block. Our kernels take a pass for each step of a loop."""
    new = use.source.rng.choice(_LONG)
    looped = any(node.graphs or node.key in STEPWISE for node in use.nodes)
    grown = [x.size * new ** max(map(x.shape.count, x.shape), default=0) for x in use.tensors.values()]
    return iter(()) if looped or max(grown, default=0) > _MOST_ELEMENTS else _one_size_becomes(new, use)


def _one_size_becomes(new: int, use: Original) -> Edits:
    """Change one size in all the operands that have it, so that they mostly still agree.

    Steering operands are tried both ways, since a list of lengths shares a size and a list of axes does not.
    """
    first = {
        size: (use.slots.get(name), axis, x.ndim, x.dtype)
        for name, x in reversed(use.data.items())
        for axis, size in enumerate(x.shape)
        if size not in (0, new)
    }
    for size, where in first.items():
        every = {
            name: tuple(new if n == size else n for n in x.shape)
            for name, x in use.tensors.items()
            if size in x.shape
        }
        data = {name: shape for name, shape in every.items() if name in use.data}
        yield (where, "data"), partial(reshape, data)
        if len(every) > len(data):
            yield (where, "all"), partial(reshape, every)


def empty_operand(use: Original) -> Edits:
    for name, x in use.tensors.items():
        shapes = {(0,), *((*x.shape[:at], 0, *x.shape[at + 1 :]) for at in range(x.ndim))}
        for shape in sorted(shapes) if x.size else ():
            yield (use.slots.get(name), len(shape), shape.index(0)), partial(reshape, {name: shape})


def smaller_operand(use: Original) -> Edits:
    """One operand loses half of its last axis, or has an axis cut to size 1 so that it is broadcast."""
    for name, x in use.tensors.items():
        if x.size and x.ndim:
            shapes = {at: (*x.shape[:at], 1, *x.shape[at + 1 :]) for at in range(x.ndim)}
            shapes[-1] = (*x.shape[:-1], x.shape[-1] // 2 or 1)
            for shape, how in {shape: how for how, shape in shapes.items() if shape != x.shape}.items():
                yield (use.slots.get(name), x.ndim, how), partial(reshape, {name: shape})


def lower_rank(use: Original) -> Edits:
    """One operand loses its first axis."""
    for name, x in use.tensors.items():
        if x.size and x.ndim:
            yield (use.slots.get(name), min(x.ndim, 3)), partial(reshape, {name: x.shape[1:]})


def higher_rank(use: Original) -> Edits:
    """One operand gets more axes than any other has, or the scalars become vectors of one element."""
    rank = max([x.ndim for x in use.data.values()], default=0)
    for name, x in use.data.items():
        yield use.slots.get(name), partial(reshape, {name: (1,) * (rank + 1 - x.ndim) + x.shape})
    if scalars := [name for name, x in use.data.items() if not x.ndim]:
        yield use.operators, partial(reshape, dict.fromkeys(scalars, (1,)))


def lowest_ranks(use: Original) -> Edits:
    """All the data becomes vectors or scalars. Single values become vectors beside the scalars, or stay."""
    shapes = {name: x.shape for name, x in use.data.items() if x.size}
    single: dict[str, Shape] = {name: (1,) for name, shape in shapes.items() if not shape}
    for rank in (1, 0) if any(shapes.values()) else ():
        lowered = {name: shape[-1:][:rank] for name, shape in shapes.items()}
        yield (use.operators, rank), partial(reshape, lowered)
        if single:
            yield (use.operators, rank, "vectors"), partial(reshape, lowered | single)


def other_constant(use: Original) -> Edits:
    """A constant is negated, or all of them are. A single value also becomes one that is near or far."""
    constants = {n: x for n, x in use.data.items() if n in use.case.graph.constants and x.dtype.kind in "if"}
    for name, x in constants.items():
        others = {"negated": -x}
        if x.size == 1:
            others["raised"] = x + 1
        if x.size == 1 and x.dtype in FORMATS:
            others |= {"far smaller": x / _FAR, "far larger": x * _FAR}
        # No quantised tensor stands for anything under such a scale.
        if x.size == 1 and not _is_scale(use, name):
            others["zero"] = np.zeros_like(x)
            others |= {"infinite": np.full_like(x, np.inf)} if x.dtype in FORMATS else {}
        # An optimiser may rightly accept 1.4142 for the root of 2, but not another number for 0.5.
        if x.size == 1 and x.dtype in _BEYOND_NARROWER and x.astype(np.float16) == x:
            others["nudged"] = x + _BEYOND_NARROWER[x.dtype]
        for how, other in others.items():
            yield (use.slots.get(name), how), partial(_assign, {name: np.asarray(other, x.dtype)})
    if len(floats := {name: np.asarray(-x) for name, x in constants.items() if x.dtype in FORMATS}) > 1:
        yield use.operators, partial(_assign, floats)


def _is_scale(use: Original, name: str) -> bool:
    return any(
        node.op in ("QuantizeLinear", "DequantizeLinear") and node.inputs[1] == name for node in use.nodes
    )


def boundary_values(use: Original) -> Edits:
    """One operand is filled with one of its dtype's outermost values, or starts with it."""
    for name, x in use.data.items():
        for how, value in enumerate(_outermost(x.dtype) if x.size else ()):
            values = x.copy()
            values.flat[: x.size if use.source.rng.random() < 0.6 else 1] = value
            yield (use.slots.get(name), x.dtype, how), partial(_assign, {name: values})


def harsh_values(use: Original) -> Edits:
    """The first operand is drawn again in one of the harsh styles."""
    for name in [name for node in use.nodes for name in node.inputs if name in use.data][:1]:
        for style in dict.fromkeys(HARSH):
            label = use.operators, use.data[name].dtype.kind, style
            yield label, partial(_redraw, use.source.values, name, style)


def _outermost(dtype: DType) -> tuple[float, ...]:
    if dtype in FORMATS and dtype.itemsize > 1:
        largest = float(FORMATS[dtype].largest)
        return np.nan, -np.inf, np.inf, -largest, largest
    return LIMITS.get(dtype, ())


def doubtful_steering(use: Original) -> Edits:
    """The first or the last number of a steering operand becomes 0 or negative."""
    return _steered(use, lambda dtype: (0, -1, -2))


def far_steering(use: Original) -> Edits:
    """That number becomes the largest or the smallest of its dtype. Nested graphs could then run for ever."""
    return iter(()) if any(node.graphs for node in use.nodes) else _steered(use, LIMITS.__getitem__)


def _steered(use: Original, numbers: Callable[[DType], tuple[int, ...]]) -> Edits:
    for name, x in use.tensors.items():
        if name in use.steering and x.size and x.dtype.kind == "i":
            for how, number in enumerate(numbers(x.dtype)):
                values = x.copy()
                values.flat[use.source.rng.choice((0, -1))] = number
                yield (use.slots.get(name), how), partial(_assign, {name: values})


def other_dtype(use: Original) -> Edits:
    """All the data of one dtype is converted to another that its first reader accepts."""
    first = {}
    for node in reversed(use.nodes):
        if node.key in use.source and node.inputs and node.inputs[0] in use.data:
            first[use.data[node.inputs[0]].dtype] = node.key
    for old, op in first.items():
        for new in dict.fromkeys(use.source.dtypes(op, use.case.graph.opset)):
            if new != old and (new in FORMATS) == (old in FORMATS):
                yield (use.operators, op, new), partial(retype, old=old, new=new)


def mixed_dtypes(use: Original) -> Edits:
    """Those operands of a node that need not have its first operand's dtype get another one."""
    for index, node, sig in use.described:
        groups: dict[str, list[int]] = {}
        for at, name in enumerate(node.inputs):
            if name in use.data and sig.input(at).group != sig.input(0).group:
                groups.setdefault(sig.input(at).group, []).append(at)
        for positions in groups.values():
            old = use.data[node.inputs[positions[0]]].dtype
            kin = FORMATS if old in FORMATS else LIMITS
            for new in sig.input(positions[0]).dtypes if old in kin and not use.source.wanted_dtypes else ():
                if new != old and new in kin:
                    yield (use.places[index], positions[0], new), partial(_convert, index, positions, new)


def other_source(use: Original) -> Edits:
    """A constant is fed, or an input is a constant. Or all the leaves become one or the other."""
    fed = {port.name for port in use.case.graph.inputs}
    for name in use.tensors:
        yield (use.slots.get(name), name in fed), partial(_feed, fed ^ {name})
    for wanted in (set(use.tensors), set[str]()):
        if wanted != fed:
            yield (use.form, bool(wanted)), partial(_feed, wanted)


def undeclared_sizes(use: Original) -> Edits:
    """No input declares a size. The steering operands are fed too, or stay as they are."""
    fed = {port.name for port in use.case.graph.inputs}
    yield (use.operators, "inputs"), partial(undeclare, fed)
    if not fed >= use.steering & use.tensors.keys():
        yield (use.form, "steering"), partial(undeclare, fed | use.steering)


def reshape(shapes: Mapping[str, Shape], editor: Editor) -> None:
    for name, shape in shapes.items():
        editor.tensors[name] = np.resize(editor.tensors[name], shape)
        editor.symbolic.pop(name, None)


def undeclare(names: set[str], editor: Editor) -> None:
    editor.fed |= names & editor.tensors.keys()
    editor.symbolic = {n: tuple(range(x.ndim)) for n, x in editor.tensors.items() if n in editor.fed}


def _assign(values: Mapping[str, Array], editor: Editor) -> None:
    editor.tensors.update(values)


def _redraw(values: Values, name: str, style: str, editor: Editor) -> None:
    editor.tensors[name] = values.draw(editor.tensors[name].shape, editor.tensors[name].dtype, style)


def _feed(names: set[str], editor: Editor) -> None:
    editor.fed = set(names)
    editor.symbolic = {name: axes for name, axes in editor.symbolic.items() if name in names}


def _convert(index: int, positions: list[int], dtype: DType, editor: Editor) -> None:
    """Give one node converted copies of these operands. Their other readers keep the old ones."""
    inputs = list(editor.nodes[index].inputs)
    for at in positions:
        old, inputs[at] = inputs[at], editor.name("x")
        editor.tensors[inputs[at]] = converted(editor.tensors[old], dtype)
        if old in editor.fed:
            editor.fed.add(inputs[at])
    editor.nodes[index] = editor.nodes[index]._replace(inputs=tuple(inputs))
