"""Single nodes that are drawn around one very long axis.

Stretching a small call leaves its indices, counts and lengths small. Here the operator's description gets the
long size while it draws, so that those grow with the axis.
"""

from contextlib import suppress
from math import prod

from onnxfuzz.case.model import DType, Shape
from onnxfuzz.generate.builder import Builder, DeadEnd
from onnxfuzz.generate.editor import Example
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands
from onnxfuzz.ops.description import STEPS, Call, Role, Value
from onnxfuzz.ops.registry import OPS

_EVERYDAY = (257, 300, 400, 500, 768, 1000)
"""Lengths that 8 bits cannot count. Most are not a power of two, like the sizes in real models."""
LENGTHS = (*_EVERYDAY, 2049, 5000, 10_007, 2**15 + 1, 50_257, 2**16 + 1, 70_001)
"""float16 cannot hold 2,049 exactly, and the last four lengths overflow a 16-bit count."""
_ATTEMPTS = 6
_MOST_ELEMENTS = 1 << 18
"""The most elements in one operand."""


class _LongAxisBuilder(Builder):
    """Draws one long size, whatever limit the description asks for, and keeps most other sizes small."""

    def __init__(self, source: Source, length: int) -> None:
        super().__init__(source)
        self.harsh, self.empty, self.elements = 0, 0, 8
        self.length = length
        self.sizes_before = source.rng.choice((0, 0, 1, 1, 2, 3))
        """How many sizes are still to be drawn before the long one. Negative once that has been drawn."""

    def size(self, most: int = 1024, least: int = 0) -> int:
        rng = self.rng
        # A description sets a very small limit where the size is a count of nodes, axes or heads.
        if most > 4:
            self.sizes_before -= 1
            if self.sizes_before == -1:
                return self.length
            if self.sizes_before == -2 and self.length in _EVERYDAY and rng.random() < 0.5:
                # The next size can be a window, a frame or a count that has to fit into the long axis.
                return rng.choice((self.length, self.length * 4 // 5))
        return max(least, min(most, rng.choice((1, 1, 2, 3))))

    def data(self, min_rank: int = 0, max_rank: int = 6) -> Value:
        rank = max(min_rank, min(max_rank, self.rng.choice((1, 2, 2, 3))))
        sizes = [self.size() for _ in range(rank)]
        self.rng.shuffle(sizes)
        return self.operand(tuple(sizes))

    def operand(self, shape: Shape, dtype: DType | None = None, role: Role = "data") -> Value:
        if prod(shape) > _MOST_ELEMENTS:
            raise DeadEnd("the operand is too large")
        return super().operand(shape, dtype, role)


def long_axis(source: Source) -> Example | None:
    """One call of any operator, or None if it took no long size."""
    rng = source.rng
    op = rng.choice(source.focus or source.ops)
    for _ in range(_ATTEMPTS):
        with suppress(InvalidOperands, CannotJudge):
            if example := _with_long_axis(_LongAxisBuilder(source, rng.choice(LENGTHS)), op):
                return example
    return None


def _with_long_axis(builder: _LongAxisBuilder, op: str) -> Example | None:
    rng, source, editor = builder.rng, builder.source, builder.editor
    dtypes = source.dtypes(op, builder.opset)
    if not dtypes:
        return None
    builder.dtype = rng.choice(dtypes)
    try:
        call = OPS[op].draw(builder)
    except (ValueError, OverflowError):
        return None  # The description cannot use a size that is longer than it asked for.
    if builder.sizes_before >= 0 or _steps(op, call) >= min(LENGTHS):
        return None
    builder.add(op, *call)
    if source.support.threads and rng.random() < 0.5:
        editor.options = editor.options._replace(threads=rng.choice((2, 3, 4)))
    return builder.seal()


def _steps(op: str, call: Call) -> int:
    """The length of a recurrent operator's sequence. Our kernels take a whole pass for each step."""
    describe = OPS[op].axes
    labels = describe(call.attrs)[0] if describe else ()
    x = call.inputs[0] if STEPS in labels else None
    return x.shape[labels.index(STEPS)] if x else 0
