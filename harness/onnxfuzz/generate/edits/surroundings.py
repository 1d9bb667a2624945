"""Rules that leave the nodes as they are, and change what is around them: other nodes, opset and options."""

from collections.abc import Sequence
from functools import partial
from random import Random

import numpy as np

from onnxfuzz.case.model import Array, DType, Node, Options
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.edits.original import Edits, Original, together
from onnxfuzz.generate.enclosing import enclose, outline
from onnxfuzz.generate.sessions import enlarge
from onnxfuzz.kernels.dtypes import FLOAT32, INT8, UINT8
from onnxfuzz.ops.registry import OPS

_SCALE = 1 / 32
_SETTINGS = 3


def in_function(use: Original) -> Edits:
    """Some nodes move into a function, whose call may move into another."""
    if use.source.support.functions and not use.source.focus:
        once = partial(outline, use.source.rng)
        yield (use.form, 1), once
        yield (use.operators, 2), partial(together, [once, once])


def in_nested_graph(use: Original) -> Edits:
    for op in ("If", "Loop"):
        if use.has_room(op, "Identity"):
            yield (use.operators, op), partial(_enclose, use.source.rng, op)


def between_transposes(use: Original) -> Edits:
    """The first operand comes from a Transpose, and a result of its rank is transposed back."""
    name = next(iter(use.nodes[0].inputs), "")
    x = use.data.get(name)
    if x is not None and x.ndim > 1 and use.has_room("Transpose", "Transpose") and use.allows("Transpose", x):
        axes = range(x.ndim)
        layouts = [(0, *axes[2:], 1), (0, axes[-1], *axes[1:-1])] if x.ndim > 2 else []
        for how, perm in enumerate([*layouts, tuple(use.source.rng.sample(axes, x.ndim))]):
            if perm != tuple(axes):
                yield (use.form, how), partial(_transpose, name, perm)


def between_quantisers(use: Original) -> Edits:
    """The float operands are dequantised, or the float results are quantised, or both."""
    names = [name for name, x in use.data.items() if x.dtype == FLOAT32][:3]
    needed = ["DequantizeLinear"] * len(names) + ["QuantizeLinear"]
    if names and use.has_room(*needed) and not use.source.wanted_dtypes:
        for dtype, sides in ((UINT8, "both"), (INT8, "both"), (INT8, "before"), (UINT8, "after")):
            edits = [partial(_dequantise, names, dtype)] if sides != "after" else []
            edits += [partial(_quantise, dtype)] if sides != "before" else []
            yield (use.form, dtype, sides), partial(together, [*edits, _optimise])


def other_opset(use: Original) -> Edits:
    """The case moves to each opset in which some operator has another version."""
    ops, own = frozenset(node.key for _, node, _ in use.described), use.case.graph.opset
    for era in use.source.eras(ops) if not use.case.graph.functions else ():
        if own not in era:
            yield (use.operators, era[0]), partial(_move, use.source.rng.choice(era))


def split_among_threads(use: Original) -> Edits:
    """Several threads share tensors that are large enough to be split.

    Our kernels take too long on those if a node runs a graph, or selects elements one by one.
    """
    slow = any(node.graphs or OPS[node.key].dynamic for _, node, _ in use.described)
    if use.source.support.threads and not slow:
        modes = frozenset(value for node in use.nodes for value in node.attrs.values() if type(value) is str)
        yield (use.operators, modes), partial(enlarge, use.source)


def other_settings(use: Original) -> Edits:
    """The session gets a few settings. Each matters to few cases, so they seldom get in each other's way."""
    settings = use.source.rng.sample(use.source.support.settings, len(use.source.support.settings))
    for start in range(0, len(settings), _SETTINGS):
        by_name = {one.partition("=")[0]: one for one in settings[start : start + _SETTINGS]}
        options = use.case.options._replace(settings=tuple(by_name.values()))
        yield (use.operators, start), partial(_configure, options)


def lossy_rewrites(use: Original) -> Edits:
    """The rewrites that give up accuracy are all turned on, even those that are off by default."""
    if (support := use.source.support).lossy:
        options = use.case.options._replace(lossy=True, settings=support.lossy_settings)
        yield use.operators, partial(_configure, options)


def _enclose(rng: Random, op: str, editor: Editor) -> None:
    enclose(rng, editor, editor.evaluate(), op)


def _move(opset: int, editor: Editor) -> None:
    editor.opset = opset


def _configure(options: Options, editor: Editor) -> None:
    editor.options = options


def _optimise(editor: Editor) -> None:
    editor.options = editor.options._replace(optimise=True)


def _transpose(name: str, perm: tuple[int, ...], editor: Editor) -> None:
    back, ranks = tuple(np.argsort(perm).tolist()), {n: x.ndim for n, x in editor.evaluate().values.items()}
    _before(editor, name, editor.tensors[name].transpose(back).copy(), "Transpose", (), {"perm": perm})
    if ranks.get(editor.outputs[0]) == len(perm):
        _after(editor, "Transpose", (), {"perm": back})
    _optimise(editor)


def _dequantise(names: Sequence[str], dtype: DType, editor: Editor) -> None:
    grid = _grid(dtype, editor)
    for name in names:
        steps = np.clip(np.nan_to_num(editor.tensors[name]), -127 * _SCALE, 127 * _SCALE) / _SCALE
        levels = np.asarray(np.round(steps) + editor.tensors[grid[1]]).astype(dtype)
        _before(editor, name, levels, "DequantizeLinear", grid, {})


def _quantise(dtype: DType, editor: Editor) -> None:
    result = editor.evaluate().values.get(editor.outputs[0])
    if result is not None and result.dtype == FLOAT32:
        _after(editor, "QuantizeLinear", _grid(dtype, editor), {})


def _grid(dtype: DType, editor: Editor) -> tuple[str, str]:
    """Add a scale and a zero point in the middle of the dtype's range."""
    scale, zero = editor.name("c"), editor.name("c")
    editor.tensors |= {scale: np.array(_SCALE, FLOAT32), zero: np.array(128 * (dtype == UINT8), dtype)}
    return scale, zero


def _before(
    editor: Editor, name: str, values: Array, op: str, others: Sequence[str], attrs: dict[str, object]
) -> None:
    """Give the leaf `name` these values, and pass it through a new node on its way to its readers."""
    editor.rewire(name, result := editor.name("t"))
    editor.tensors[name] = values
    editor.symbolic.pop(name, None)
    editor.nodes.insert(0, Node(op, (name, *others), (result,), attrs))


def _after(editor: Editor, op: str, others: Sequence[str], attrs: dict[str, object]) -> None:
    """Pass the first output through a new node."""
    editor.nodes.append(Node(op, (editor.outputs[0], *others), (result := editor.name("t"),), attrs))
    editor.outputs[0] = result
