"""Single nodes with a long sum of small whole numbers, which is exact in any order.

No list says which operators have a sum, or along which axis. An axis counts as summed if making it longer
changes the results that were there before.
"""

from collections.abc import Mapping
from math import prod

import numpy as np

from onnxfuzz.case.model import Array, DType, Shape
from onnxfuzz.generate import shapes
from onnxfuzz.generate.builder import Builder
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.generate.resize import labelled, resized, sizes_of
from onnxfuzz.generate.sessions import Axes, one_dimension
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import BOOL, FORMATS, LIMITS
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands
from onnxfuzz.ops.description import STEPS, Role, Value

LENGTHS = tuple(n + step for n in (256, 384, 512, 1024, 2048, 4096, 4096) for step in (-1, 0, 0, 1))
_OPERATORS, _DIMENSIONS = 12, 3
"""How many operators are tried for one case, and how many dimensions of each."""
_MOST_ELEMENTS = 1 << 18
"""The most elements in one operand."""


class _SumBuilder(Builder):
    """Draws small, well-scaled operands, and notes those that may hold any values."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.harsh, self.empty, self.elements = 0, 0, 64
        self.free: set[str] = set()

    def operand(self, shape: Shape, dtype: DType | None = None, role: Role = "data") -> Value:
        value = super().operand(shape, dtype, role)
        if role != "positive":
            self.free.add(value.name)
        return value


def long_sum(source: Source) -> Example | None:
    """Return a case with a long sum, or None if none of the operators that were tried has a sum."""
    for _ in range(_OPERATORS):
        try:
            if example := with_long_sum(source, source.rng.choice(source.focus or source.ops)):
                return example
        except (InvalidOperands, CannotJudge):
            continue
    return None


def with_long_sum(source: Source, op: str) -> Example | None:
    """A drawn call of `op`, or None if no summed axis was found. Raises as `Builder.node` does."""
    rng, site = source.rng, _SumBuilder(source)
    editor, dtypes = site.editor, source.dtypes(op, site.opset)
    if not dtypes:
        return None
    site.dtype = rng.choice(list(dict.fromkeys(dtypes)) if rng.random() < 0.5 else dtypes)
    site.node(op)
    site.close()
    numeric = all(x.size and x.dtype in (*FORMATS, *LIMITS, BOOL) for x in editor.tensors.values())
    if not numeric or len(editor.nodes) > 1 or editor.nodes[0].graphs:
        return None
    summed = _summed_axes(site)
    if summed is None:
        return None
    # The other dimensions decide whether a runtime works in blocks, and whether it splits the work.
    length = rng.choice(LENGTHS)
    _widen(site, summed, length)
    if not _fits(editor.tensors, summed, length):
        return None
    editor.tensors = _stretched(editor.tensors, summed, length)
    for name, x in editor.tensors.items():
        if name in site.free:
            editor.tensors[name] = source.values.draw(x.shape, x.dtype, "exact")
    if source.support.threads and rng.random() < 0.6:
        editor.options = editor.options._replace(threads=rng.choice((2, 3, 4)))
    example = editor.seal()
    return None if example.expected.outputs is None else example


def _summed_axes(site: _SumBuilder) -> Axes | None:
    editor = site.editor
    before = [site.expected.values[name] for name in editor.outputs]
    for _ in range(_DIMENSIONS):
        size, axes = _dimension(site)
        after = _results(editor, _stretched(editor.tensors, axes, 2 * size + 1)) if axes else None
        if after is not None and any(map(_changed, before, after)):
            return axes
    return None


def _widen(site: _SumBuilder, summed: Axes, length: int) -> None:
    editor = site.editor
    for _ in range(_DIMENSIONS):
        size, drawn = _dimension(site)
        axes = {name: [i for i in each if i not in summed.get(name, ())] for name, each in drawn.items()}
        wider = _stretched(editor.tensors, axes, max(size, shapes.threshold(site.rng, 33)))
        if any(axes.values()) and _fits(wider, summed, length) and _results(editor, wider) is not None:
            editor.tensors = wider


def _dimension(site: _SumBuilder) -> tuple[int, Axes]:
    """Pick a size, and at most one axis of each operand that has it.

    The axis of time steps is never picked.
    """
    editor, node = site.editor, site.editor.nodes[0]
    data = {name: x for name, x in editor.tensors.items() if name in site.free or x.dtype != np.int64}
    size, axes = one_dimension(site.source, data)
    labels = labelled(editor, node)
    if labels is not None and sizes_of(editor, node, labels).get(STEPS) == size:
        return size, {}
    return size, {name: [site.rng.choice(positions)] for name, positions in axes.items()}


def _fits(leaves: Mapping[str, Array], axes: Axes, size: int) -> bool:
    return all(
        prod(size if i in axes[name] else n for i, n in enumerate(leaves[name].shape)) <= _MOST_ELEMENTS
        for name in axes
    )


def _stretched(leaves: Mapping[str, Array], axes: Axes, size: int) -> dict[str, Array]:
    """The leaves with their values repeated along these axes."""
    return {name: resized(x, axes[name][0], size) if axes.get(name) else x for name, x in leaves.items()}


def _results(editor: Editor, leaves: Mapping[str, Array]) -> list[Bounds] | None:
    expected = editor.evaluate(leaves)
    return None if expected.invalid or expected.unknown else [expected.values[n] for n in editor.outputs]


def _changed(before: Bounds, after: Bounds) -> bool:
    """Whether some element that both results have is certainly different in the two."""
    if before.ndim != after.ndim or not (before.dtype in FORMATS or before.dtype in LIMITS):
        return False
    shared = tuple(slice(min(sizes)) for sizes in zip(before.shape, after.shape, strict=True))
    return bool(np.any((before.hi[shared] < after.lo[shared]) | (after.hi[shared] < before.lo[shared])))
