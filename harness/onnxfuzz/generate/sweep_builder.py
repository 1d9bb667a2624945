"""One case of the sweep: a call that the operator's own description draws, with one kind of operand."""

from enum import StrEnum
from math import prod
from zlib import crc32

import numpy as np

from onnxfuzz.case.model import Array, DType, Options, Shape
from onnxfuzz.generate.builder import Builder, DeadEnd
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.source import Source
from onnxfuzz.generate.values import Values
from onnxfuzz.kernels.dtypes import FORMATS
from onnxfuzz.ops.description import Role, Value

LARGE = 4096
"""A large tensor has more elements than this."""
_MOST_ELEMENTS = 16 * LARGE
_LONG = 1031
"""A prime above the usual blocking thresholds, so that every vector loop has a tail."""


class Variation(StrEnum):
    ORDINARY = "ordinary"
    NOT_FINITE = "NaN and infinity"
    EXTREME = "extreme"
    EXTREME_AND_ZERO = "extreme with zeros and subnormals"
    """This is separate from `EXTREME`, because one zero divisor makes a runtime refuse the whole case."""
    EMPTY = "empty"
    LARGE = "large"
    ATTRIBUTES = "attributes"


OF_VALUES = (Variation.NOT_FINITE, Variation.EXTREME, Variation.EXTREME_AND_ZERO)


class RepeatableValues(Values):
    """Fills each pool from a seed of its own, so that a case does not depend on the cases before it."""

    def _fill(self, dtype: DType, style: str) -> Array:
        self._numpy = np.random.default_rng(crc32(f"{dtype} {style}".encode()))
        return super()._fill(dtype, style)


class SweepBuilder(Builder):
    """Draws sizes of 2 to 5 and well-scaled values, except in the one respect that `variation` names."""

    def __init__(self, source: Source, opset: int, dtype: DType, variation: Variation, bold: bool) -> None:
        """With `bold`, a large size may be longer than the description asks for."""
        super().__init__(source, Editor(opset, Options()))
        self.dtype, self.variation, self.elements, self._bold = dtype, variation, 8, bold
        self.varied = False
        """Whether some operand has got the values that the variation asks for."""
        self._stretch = 1
        """The product of the sizes that were made long."""

    def size(self, most: int = 1024, least: int = 0) -> int:
        rng = self.rng
        if self.variation is Variation.EMPTY and rng.random() < 0.35:
            return least
        if self.variation is Variation.LARGE and 2 * self._stretch <= _LONG and rng.random() < 0.5:
            size = _LONG // self._stretch
            size = size if self._bold or most >= 1024 else min(size, most)
            self._stretch *= max(size, 1)
            return max(least, LARGE + 3 if self._bold and size == _LONG and rng.random() < 0.5 else size)
        return max(least, min(most, rng.randint(2, 5)))

    def data(self, min_rank: int = 0, max_rank: int = 6) -> Value:
        # It takes some dozens of elements for each extreme value to meet each other one.
        ranks = (4,) if self.variation is Variation.EXTREME else (1, 2, 2, 3, 3, 4)
        rank = max(min_rank, min(max_rank, self.rng.choice(ranks)))
        return self.operand(tuple(self.size() for _ in range(rank)))

    def operand(self, shape: Shape, dtype: DType | None = None, role: Role = "data") -> Value:
        dtype = self.dtype if dtype is None else dtype
        if prod(shape) > _MOST_ELEMENTS:
            raise DeadEnd("the operand is too large")
        draw = self.source.values.draw
        if role == "weight":
            style = "small" if prod(shape) < 2000 else "tiny"
            return self.leaf(draw(shape, dtype, style), self.rng.random() < 0.3)
        if role == "positive":
            return self.leaf(draw(shape, dtype, "positive"), self.rng.random() < 0.3)
        values = draw(shape, dtype, "unit")
        if self.variation is Variation.EXTREME:
            values, self.varied = draw(shape, dtype, "edges"), True
        elif self.variation is Variation.EXTREME_AND_ZERO:
            values, self.varied = draw(shape, dtype, "specials"), True
            if dtype in FORMATS:
                values = np.where(np.isfinite(values), values, draw(shape, dtype, "edges")).astype(dtype)
        elif self.variation is Variation.NOT_FINITE and dtype in FORMATS and values.size:
            values = self._with_not_finite(values)
        return self.leaf(values, True)

    def _with_not_finite(self, values: Array) -> Array:
        """Change only three elements to NaN and the infinities, so that most results are still numbers."""
        specials = np.array([np.nan, np.inf, -np.inf]).astype(values.dtype)
        specials = specials[~np.isfinite(specials)]  # Some small types have no infinity, or no NaN either.
        self.varied |= 0 < len(specials) <= values.size
        flat = values.flatten()
        places = self.rng.sample(range(flat.size), min(len(specials), flat.size))
        flat[places] = specials[: len(places)]
        return flat.reshape(values.shape)
