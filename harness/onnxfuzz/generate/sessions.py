"""How a session is used: on several shapes in turn, and with threads on tensors large enough to split."""

from math import prod

import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.generate import shapes
from onnxfuzz.generate.editor import Editor, steering
from onnxfuzz.generate.resize import resized
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.dtypes import BOOL, NAMES
from onnxfuzz.ops.description import STEPS
from onnxfuzz.ops.registry import OPS

_ATTEMPTS = 4
_LARGE = (1 << 14, 1 << 15, 1 << 16, 1 << 17)
"""Element counts around which runtimes begin to split work. A cheaper operator needs more elements."""

Axes = dict[str, list[int]]


def run_before(source: Source, editor: Editor) -> bool:
    """Add an earlier run of the session.

    It has other data, one dimension of another size, or other conditions.
    """
    rng, steers = source.rng, steering(editor.nodes)
    fed = {name: x for name, x in editor.tensors.items() if name in editor.fed and x.dtype in NAMES}
    for _ in range(_ATTEMPTS if fed and len(editor.earlier) < 3 else 0):
        old, axes = one_dimension(source, fed)
        new = rng.choice((1, old + 1, old * 2, max(old - 1, 1), shapes.size(rng, 40)))
        feeds = _stretched(source, fed, axes, new, steers, "unit")
        for name in [name for name in feeds if name in steers and rng.random() < 0.4]:
            feeds[name] = _steered_otherwise(source, feeds[name])
        if _valid(editor, feeds):
            for name, positions in axes.items():
                editor.symbolic[name] = tuple(sorted({*editor.symbolic.get(name, ()), *positions}))
            editor.earlier = [*editor.earlier, feeds]
            return True
    return False


def enlarge(source: Source, editor: Editor) -> bool:
    """Use several threads, and make one dimension so large that a runtime splits the work. Indices repeat."""
    rng, steers = source.rng, steering(editor.nodes)
    leaves = {name: x for name, x in editor.tensors.items() if x.size and x.dtype in NAMES}
    for _ in range(_ATTEMPTS if source.support.threads and not _stepwise(editor) else 0):
        old, axes = one_dimension(source, leaves)
        axes = {name: [rng.choice(positions)] for name, positions in axes.items()}
        grown = {name: leaves[name] for name in axes}
        if not axes or not _valid(editor, _stretched(source, grown, axes, old * 2 + 1, steers, "unit")):
            continue
        new = max(rng.choice(_LARGE) * old // max(x.size for x in grown.values()), old) + rng.randrange(9)
        # Use terms of one sign or of few digits, so that a lost term shows in a long sum.
        editor.tensors |= _stretched(
            source, grown, axes, new, steers, rng.choice(("unit", "positive", "whole"))
        )
        editor.options = editor.options._replace(threads=rng.choice((2, 3, 4)))
        editor.earlier = []
        return True
    return False


def _stepwise(editor: Editor) -> bool:
    """Whether our kernels would take a pass for each position along some axis."""
    described = [(node, OPS[node.key].axes) for node in editor.nodes if node.key in OPS]
    return any(axes and STEPS in axes(node.attrs)[0] for node, axes in described)


def one_dimension(source: Source, leaves: dict[str, Array]) -> tuple[int, Axes]:
    """Pick a size and most of the axes that have it.

    The caller's kernels check whether those belong together.
    """
    rng = source.rng
    size = rng.choice([n for x in leaves.values() for n in x.shape] or [1])
    share = rng.choice((1, 1, 0.6))
    axes = {
        name: [axis for axis, n in enumerate(x.shape) if n == size and rng.random() < share]
        for name, x in leaves.items()
    }
    return size, {name: positions for name, positions in axes.items() if positions}


def _stretched(
    source: Source, leaves: dict[str, Array], axes: Axes, size: int, steers: set[str], style: str
) -> dict[str, Array]:
    """Return the leaves with `axes` at this size. Data is drawn anew, and steering operands are repeated."""
    result = {}
    for name, values in leaves.items():
        shape = tuple(size if axis in axes.get(name, ()) else n for axis, n in enumerate(values.shape))
        if prod(shape) > 2 * _LARGE[-1]:
            continue
        for axis in axes.get(name, ()) if name in steers else ():
            values = resized(values, axis, size)
        result[name] = values if name in steers else source.values.draw(shape, values.dtype, style)
    return result


def _steered_otherwise(source: Source, values: Array) -> Array:
    if values.dtype == BOOL:
        return np.asarray(~values)
    if values.size > 1 and source.rng.random() < 0.5:
        return np.flip(values).copy()
    return np.asarray(np.where(values > 1, values - 1, values + (values == 1))).astype(values.dtype)


def _valid(editor: Editor, leaves: dict[str, Array]) -> bool:
    expected = editor.evaluate(leaves)
    return not (expected.invalid or expected.unknown)
