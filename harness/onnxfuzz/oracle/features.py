"""Feature coverage: which combinations of operator, dtype, attribute, shape, value and source were judged."""

from collections import defaultdict
from itertools import combinations
from math import inf, isnan, prod
from typing import NamedTuple

from onnxfuzz.case.model import Array, Case, Node, Shape
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FORMATS, LIMITS, NAMES
from onnxfuzz.ops.evaluate import Expected
from onnxfuzz.ops.traits import attribute_traits, main_name, operand_traits

SOURCES = ("fed", "constant", "computed")
_EXTREME = {dtype: float(fmt.largest) ** 0.5 for dtype, fmt in FORMATS.items()} | {
    dtype: high / 2 for dtype, (_, high) in LIMITS.items()
}
"""Past this magnitude, a product of two floats or a sum of two integers overflows."""


class Use(NamedTuple):
    """How one node is used."""

    op: str
    dtype: str
    """The dtype of the operand for which the schema allows several types, or "none" if it is not known."""
    attributes: tuple[str, ...]
    shapes: tuple[str, ...]
    sources: tuple[str, ...]
    hazards: tuple[str, ...]
    values: tuple[str, ...]
    """The class of values in each of its first two operands."""

    def features(self) -> set[str]:
        """Return the features of this use, each as "OP|dtype|aspect|value"."""
        aspects = {
            "attribute": self.attributes or ("defaults",),
            "shape": self.shapes,
            "source": self.sources,
            "hazard": self.hazards,
            "values": self.values,
        }
        return {
            f"{self.op}|{self.dtype}|{aspect}|{value}"
            for aspect, values in aspects.items()
            for value in values
        }

    def pairs(self) -> set[tuple[str, ...]]:
        """Return pairs of traits.

        Flaws hide in combinations, so a new pair keeps a case, but is not reported.
        """
        return {(self.op, *pair) for pair in combinations(sorted({*self.attributes, *self.shapes[:1]}), 2)}


def shape_class(shape: Shape) -> str:
    size = prod(shape)
    if size <= 1:
        return "empty" if not size else "one element" if shape else "scalar"
    if size > 4096:
        return "large"
    return "short" if size < 8 else "vector and tail" if size % 8 else "vector multiple"


def value_class(x: Array | Bounds) -> str:
    """The harshest kind of value that a tensor holds. Bounds count only with what is certain in them."""
    lo, hi = (x.lo, x.hi) if isinstance(x, Bounds) else (x, x)
    if (extreme := _EXTREME.get(x.dtype)) is None or not x.size:
        return "ordinary"
    # On small arrays this takes half the time of `max` and `min`. It too finds any NaN.
    top, bottom = float(lo.item(lo.argmax())), float(hi.item(hi.argmin()))
    if isnan(top):
        return "NaN"
    if top == inf or bottom == -inf:
        return "infinity"
    if top > extreme or bottom < -extreme:
        return "extreme"
    return "zeros" if top == bottom == 0 and lo is hi else "ordinary"


def uses(case: Case, expected: Expected) -> list[Use]:
    """Describe how each node is used. `expected` may be of a batch, so leaves take the case's own shapes."""
    graph, leaves = case.graph, case.tensors()

    def use(node: Node) -> Use:
        names = [name for name in node.inputs if name in leaves or name in expected.values]
        operands = [leaves[name] if name in leaves else expected.values[name] for name in names]
        shapes = [shape_class(operand.shape) for operand in operands[:2]]
        if len(operands) == 2 and operands[0].shape != operands[1].shape:
            shapes.append("unlike shapes")
        main = main_name(node, graph.opset)
        data = leaves[main] if main in leaves else expected.values.get(main)
        return Use(
            node.key,
            "none" if data is None else NAMES[data.dtype],
            (*attribute_traits(node, graph.opset), *operand_traits(node, graph.opset)),
            tuple(shapes),
            tuple(
                [SOURCES[1 if name in graph.constants else 0 if name in leaves else 2] for name in names[:3]]
            ),
            tuple([hazard for at, hazard in expected.hazards if at is node]),
            tuple([value_class(operand) for operand in operands[:2]]),
        )

    return [use(node) for node in graph.nodes]


class FeatureTable:
    _MOST_USES = 5000

    def __init__(self) -> None:
        self._uses: dict[Use, int] = {}
        """The recent uses, each with the cases that are not in `_counts` yet."""
        self._counts: dict[str, int] = defaultdict(int)
        self._pairs: set[tuple[str, ...]] = set()

    def __len__(self) -> int:
        return len(self._counts)

    def add(self, judged: list[Use], cases: int) -> bool:
        """Count the cases, and say whether they had a new feature or pair."""
        known = len(self._counts) + len(self._pairs)
        for use in judged:
            if use in self._uses:
                self._uses[use] += cases
            else:
                self._uses[use] = 0
                self._count(use, cases)
                self._pairs |= use.pairs()
        if len(self._uses) > self._MOST_USES:
            self._catch_up()
            self._uses.clear()
        return len(self._counts) + len(self._pairs) > known

    def counts(self) -> dict[str, int]:
        self._catch_up()
        return dict(self._counts)

    def _catch_up(self) -> None:
        for use, cases in self._uses.items():
            if cases:
                self._count(use, cases)
                self._uses[use] = 0

    def _count(self, use: Use, cases: int) -> None:
        for feature in use.features():
            self._counts[feature] += cases
