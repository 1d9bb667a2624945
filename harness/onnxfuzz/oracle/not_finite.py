"""Following NaN and infinity through a model, from the node that makes them to where they end.

Models use infinity on purpose, as in an attention mask that Softmax absorbs. So such a value does harm only
if it reaches an output, or if a node turns it into a meaningless finite number.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from onnxfuzz.case import containers
from onnxfuzz.case.model import Array, reads
from onnxfuzz.engines.engine import Engine
from onnxfuzz.kernels.dtypes import FORMATS
from onnxfuzz.oracle.cutting import Cutter, Region
from onnxfuzz.oracle.exposing import Exposer, NotExposed
from onnxfuzz.oracle.verdict import Culprit

FINITE, INFINITY, NAN = range(3)
"""The worst kind of value that a tensor holds, in increasing order."""
_LITERALS = ("Constant", "ConstantOfShape")
_OF_SHAPE = ("Shape", "Size")
_WEIGHTED = ("MatMul", "Gemm", "Conv", "ConvTranspose")
"""No model gives these an infinite weight on purpose."""
_DIVIDING = ("Div", "Reciprocal", "Pow")
"""These turn an overflow into zero, as in a normalisation whose squares overflow."""
_DECIDING = ("ArgMax", "ArgMin", "Cast", "QuantizeLinear")
"""These turn NaN into an arbitrary integer."""
_ELEMENTWISE = (
    *(
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Pow",
        "Mod",
        "Sum",
        "Mean",
        "Where",
        "PRelu",
        "Cast",
        "Reciprocal",
        "Sqrt",
    ),
    *("Exp", "Log", "Softplus", "Sin", "Cos", "Tan", "Asin", "Acos", "Sinh", "Cosh", "Acosh", "Atanh"),
)
"""For these, the operands of one element are quoted. For others, the range of each operand is."""
_MOST_OPERANDS = 4


@dataclass(frozen=True)
class NotFinite:
    """A node that made NaN from numbers, or infinity from finite numbers."""

    node: Culprit
    what: str
    """Either "NaN" or "infinity"."""
    detail: str
    """The first such element, and the operands that gave it."""
    harm: str = ""
    """The harm that the value does, such as "reaches the output 'y'". It is "" if the model absorbs it."""

    def __str__(self) -> str:
        return f"{self.node} makes {self.what}, which {self.harm or 'does no harm'}: {self.detail}"


def worst_in(values: Array) -> int:
    if containers.is_container(values.dtype):
        return max(map(worst_in, containers.parts(values)), default=FINITE)
    if values.dtype not in FORMATS or np.isfinite(values).all():
        return FINITE
    return NAN if np.isnan(values).any() else INFINITY


class Trail:
    """Tracks NaN and infinity as `follow` is given each region in order.

    Nodes are identified by their indices in the exposer's graph.
    """

    def __init__(self, engine: Engine, exposer: Exposer, cutter: Cutter) -> None:
        self.engine, self.exposer, self.cutter = engine, exposer, cutter
        self.graph = cutter.graph
        self.literals = {*self.graph.constants}.union(
            *(node.outputs for node in self.graph.nodes if node.key in _LITERALS)
        )
        self.makers: dict[int, NotFinite] = {}
        self.carried: dict[str, set[int]] = {}
        """Per tensor, the makers of the NaN and infinity in it."""
        self.fed: dict[int, set[int]] = {}
        """Per node, the makers of the NaN and infinity in its operands."""

    def first(self) -> NotFinite | None:
        """Return the first node whose NaN or infinity does harm, or else the first that makes any."""
        in_order = [maker for _, maker in sorted(self.makers.items())]
        return min(in_order, key=lambda maker: not maker.harm, default=None)

    def spoiled(self) -> set[int]:
        """The nodes that were fed harmful values, so that their results prove nothing."""
        return {index for index, makers in self.fed.items() if any(self.makers[i].harm for i in makers)}

    def follow(self, region: Region, values: Mapping[str, Array]) -> None:
        worst = [worst_in(values[name]) for name in region.results]
        if not any(worst) and self.carried.keys().isdisjoint(region.operands):
            return
        # Looking inside a fused region costs a run, so skip it if NaN only passes through.
        passes = NAN in worst and any(
            worst_in(values[n]) == NAN for n in region.operands if n in self.carried
        )
        inner = self._inside(region, values) if len(region.nodes) > 1 and not passes else None
        if inner is not None and [worst_in(inner[name]) for name in region.results] == worst:
            for index in region.nodes:
                self._step([index], inner)
        else:
            self._step(region.nodes, {**self.graph.constants, **{n: values[n] for n in region.tensors}})
        for port in self.graph.outputs:
            for maker in self.carried.get(port.name, ()) if port.name in region.results else ():
                self._harms(maker, f"reaches the output {port.name!r}")

    def _inside(self, region: Region, values: Mapping[str, Array]) -> dict[str, Array] | None:
        """Every tensor of a fused region, from a run of it as a model of its own."""
        part = self.cutter.cut_out(region, values, self.exposer.case)
        names = [name for node in part.graph.nodes for name in node.outputs if name]
        try:
            return part.tensors() | Exposer(self.engine, part, {}).show(names)
        except NotExposed:
            return None

    def _step(self, places: Sequence[int], values: Mapping[str, Array]) -> None:
        """Track one node, or a group that makes the value only when fused.

        The last node stands for the group.
        """
        index, nodes = places[-1], [self.graph.nodes[i] for i in places]
        node = nodes[-1]
        if node.key in _LITERALS:
            return
        operands = {name: values[name] for one in nodes for name in reads(one) if name in values}
        results = {name: worst_in(values[name]) for name in node.outputs if name in values}
        makers = set[int]().union(*(self.carried.get(name, ()) for name in operands))
        reached = self.carried.keys() & operands.keys()
        for place, one in zip(places, nodes, strict=True):
            if one.op not in _OF_SHAPE and not reached.isdisjoint(reads(one)):
                self.fed[place] = set(makers)
                reached.update(one.outputs)
        worst = max(results.values(), default=FINITE)
        if worst > max((self._excuse(node.op, name, x) for name, x in operands.items()), default=FINITE):
            name = max(results, key=results.__getitem__)
            what = "NaN" if worst == NAN else "infinity"
            detail = _example(
                name, values[name], worst, operands, len(nodes) == 1 and node.op in _ELEMENTWISE
            )
            self.makers.setdefault(index, NotFinite(self.exposer.culprit(index), what, detail))
            makers.add(index)
        if makers:
            self.carried.update({name: makers for name, level in results.items() if level})
        for maker in () if worst else makers:
            made = self.makers[maker]
            # The reciprocal of an exponential that overflows is correctly zero, as in a sigmoid.
            divides = node.op in _DIVIDING and made.node.op != "Exp"
            if divides or (node.op in _DECIDING and made.what == "NaN"):
                self._harms(maker, f"{self.exposer.culprit(index)} turns into a meaningless number")

    def _excuse(self, op: str, name: str, values: Array) -> int:
        """Return the worst kind of value that a node may pass on from this operand without being blamed.

        A NaN constant or an infinite weight is no excuse.
        """
        worst = worst_in(values)
        if name in self.literals and (worst == NAN or op in _WEIGHTED):
            return FINITE
        return worst

    def _harms(self, maker: int, harm: str) -> None:
        if not self.makers[maker].harm:
            self.makers[maker] = replace(self.makers[maker], harm=harm)


def _example(name: str, result: Array, worst: int, operands: Mapping[str, Array], elementwise: bool) -> str:
    if result.dtype not in FORMATS:
        return f"it is in the container {name!r}"
    bad = np.isnan(result) if worst == NAN else np.isinf(result)
    place = tuple(int(i) for i in np.unravel_index(np.argmax(bad), result.shape))
    numeric = [(n, x) for n, x in operands.items() if x.size and not x.dtype.hasobject][:_MOST_OPERANDS]
    causes = " and ".join(
        f"{n!r} is {float(np.broadcast_to(x, result.shape)[place]):g}"
        if elementwise and _broadcasts(x.shape, result.shape)
        else f"{n!r} {_range(x)}"
        for n, x in numeric
    )
    return (
        f"{name!r} at {list(place)} is {float(result[place]):g}{causes and f' where {causes}'} "
        f"({np.count_nonzero(bad)} of {result.size} {result.dtype} elements)"
    )


def _broadcasts(shape: Sequence[int], to: Sequence[int]) -> bool:
    return len(shape) <= len(to) and all(a in (1, b) for a, b in zip(shape[::-1], to[::-1], strict=False))


def _range(values: Array) -> str:
    if worst_in(values) == NAN:
        return "holds NaN"
    low, high = float(values.min()), float(values.max())
    return f"is {low:g}" if low == high else f"runs from {low:g} to {high:g}"
