"""The reading `regrouped`: an engine may take the factors of neighbouring products and sums in another order.

That changes more than roundings only where a partial product overflows or underflows. The same nodes, run on
the magnitudes of their operands with each at least 1, bound every partial product in any order.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from onnxfuzz.case.model import Array, Node
from onnxfuzz.kernels.arithmetic import accumulator, magnitude
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FLOAT16, FORMATS

_LONG_SUMS = frozenset(("MatMul", "Gemm", "Conv", "ConvTranspose"))
REGROUPABLE = _LONG_SUMS | {"Add", "Sub", "Sum", "Mean", "Mul", "Div", "Reciprocal", "BatchNormalization"}
_PASSING = frozenset(("Identity", "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze"))
_DIVISORS = {("Div", 1), ("Reciprocal", 0), ("BatchNormalization", 4)}
_REACH = 4
"""How many nodes back a factor may come from."""
_FOLDING_ROUNDINGS = 16

Run = Callable[[Node, Sequence[Bounds | None]], Sequence[Bounds]]


class OrNotFinite(Bounds):
    """Bounds of which some elements may be infinite or NaN instead. Kernels treat those as undefined."""

    __slots__ = ("otherwise", "where")

    def __init__(self, otherwise: Bounds, where: Array) -> None:
        open_ = otherwise.undefined_where(where)
        super().__init__(open_.lo, open_.hi, open_.dtype)
        self.otherwise, self.where = otherwise, where

    def contains(self, values: Array) -> Array:
        with np.errstate(invalid="ignore"):
            finite = np.isfinite(values.astype(self.lo.dtype))
        return np.asarray(self.otherwise.contains(values) | (self.where & ~finite))


def has_neighbour(node: Node, makers: Mapping[str, Node]) -> bool:
    """Whether an operand of the node comes from a product or a sum."""
    return any(maker.key in REGROUPABLE for maker in _sources(node, makers))


def _sources(node: Node, makers: Mapping[str, Node]) -> Iterator[Node]:
    """The nodes that compute the operands, looking through those that only move elements."""
    for name in node.inputs:
        maker = makers.get(name)
        while maker is not None and maker.key in _PASSING:
            maker = makers.get(maker.inputs[0])
        if maker is not None:
            yield maker


def regrouped(
    node: Node, result: Bounds, values: Mapping[str, Bounds], makers: Mapping[str, Node], run: Run
) -> Bounds:
    """Widen `result` by what an underflow can lose, and allow NaN or infinity where some order overflows."""

    def largest(node: Node, reach: int, summed: bool, least: float) -> Bounds:
        """The node's result from the magnitudes of its operands, with no factor below `least`."""
        summed = summed or node.key in _LONG_SUMS
        operands: list[Bounds | None] = []
        for position, name in enumerate(node.inputs):
            x, maker = values.get(name), makers.get(name)
            if x is not None and x.is_float:
                divisor = (node.op, position) in _DIVISORS
                if not divisor and reach and maker is not None and follows(maker, summed):
                    x = largest(maker, reach - 1, summed, least)
                x = _extreme(
                    x, least, divisor, negated=(node.op, position) in (("Sub", 1), ("BatchNormalization", 3))
                )
            operands.append(x)
        factors = {key: max(abs(node.attrs[key]), least) for key in ("alpha", "beta") if key in node.attrs}
        return run(node._replace(attrs={**node.attrs, **factors}), operands)[0]

    def follows(maker: Node, summed: bool) -> bool:
        """Whether to look back through this node. No optimiser merges two long sums."""
        known = len(maker.outputs) == 1 and all(name in values for name in maker.inputs if name)
        return known and maker.key in REGROUPABLE | _PASSING and not (summed and maker.key in _LONG_SUMS)

    size, fmt = magnitude(largest(node, _REACH, False, 1.0)), FORMATS[result.dtype]
    # A partial product is off by a subnormal number at most, and the other factors scale that up.
    loss = 4 * fmt.smallest * np.fmin(size, fmt.largest)
    sums = [maker for maker in _sources(node, makers) if maker.key in _LONG_SUMS | {"Add", "Sub"}]
    if any(_is_exact(values[maker.outputs[0]]) for maker in sums):
        # A sum of small whole numbers is exact, but not once a neighbour's factor is folded into its terms.
        terms = np.fmin(magnitude(largest(node, _REACH, False, 0.0)), fmt.largest)
        loss = loss + _FOLDING_ROUNDINGS * FORMATS[accumulator(result.dtype)].unit * terms
    widened = Bounds(result.lo - loss, result.hi + loss, result.dtype)
    overflows = ~(size < fmt.largest / 2)
    if result.dtype == FLOAT16:
        # Ordinary models come near the limit of float16, and order their factors to stay below it. So another
        # order may change one infinity or NaN into another, but may not spoil a finite result.
        overflows &= ~(magnitude(result) <= fmt.largest)
    return OrNotFinite(widened, overflows) if overflows.any() else widened


def _is_exact(x: Bounds) -> bool:
    return np.array_equal(x.lo, x.hi)


def _extreme(x: Bounds, least: float, divisor: bool, negated: bool) -> Bounds:
    most = 1 / least if least else np.inf
    size = np.clip(np.maximum(x.lo, -x.hi), 0, most) if divisor else np.maximum(magnitude(x), least)
    size = np.asarray(-size if negated else size)
    return Bounds(size, size, x.dtype)
