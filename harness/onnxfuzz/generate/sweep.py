"""The sweep: every operator, dtype and opset version, each with every variation (docs/conformance.md).

No code here is specific to an operator. Each case is drawn by its operator's description, from a seed that is
made of the case's label. So a case is the same in every run, whichever other cases the run has.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import count
from typing import NamedTuple
from zlib import crc32

import numpy as np

from onnxfuzz.case.model import DType, Node
from onnxfuzz.engines.adapter import Support
from onnxfuzz.generate.editor import Example
from onnxfuzz.generate.source import Source
from onnxfuzz.generate.sweep_builder import LARGE, OF_VALUES, RepeatableValues, SweepBuilder, Variation
from onnxfuzz.kernels.bounds import tensors_in
from onnxfuzz.kernels.dtypes import BY_NAME, FORMATS, NAMES, STRING
from onnxfuzz.kernels.errors import CannotJudge, results_within
from onnxfuzz.ops.description import OLDEST_OPSET, Call
from onnxfuzz.ops.evaluate import Expected
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import NEWEST_OPSET, signature
from onnxfuzz.ops.traits import attribute_traits, main_name, operand_traits

EVERYTHING = Support(opsets=range(OLDEST_OPSET, NEWEST_OPSET + 1), dtypes=frozenset(BY_NAME))
_ATTEMPTS = 24
_PLAIN_DRAWS = 4
"""The ordinary case is the plainest of this many draws."""
_DRY_DRAWS = 60
"""The search for attribute values ends after this many draws in a row have shown no new one."""
_MOST_QUANTITIES = 3
"""How many values are tried of an attribute that holds a real number or a list."""
_MOST_INTEGERS = 8
"""How many values are tried of an integer attribute. That covers every axis of rank 4 from both ends."""
_MOST_CHOICES = 32
"""How many values are tried of an attribute that holds a word or a type. That covers all of them."""


class Strand(NamedTuple):
    """One version of an operator on one type of data. A cell of the table has one or more strands."""

    op: str
    data: DType
    """It may be a sequence, an optional or a map, which counts under the dtype of the tensors in it."""
    opset: int

    @property
    def dtype(self) -> str:
        return NAMES[self.data]


class SweepCase(NamedTuple):
    strand: Strand
    variation: Variation
    example: Example
    attributes: tuple[str, ...] = ()
    """The attribute values and optional operands that this case is there for, such as "mode=wrap"."""

    @property
    def op(self) -> str:
        return self.strand.op

    @property
    def dtype(self) -> str:
        return self.strand.dtype

    @property
    def opset(self) -> int:
        return self.strand.opset


def operators(support: Support) -> list[str]:
    """Return all standard operators, and those of other domains that the engine claims."""
    return sorted(key for key, op in OPS.items() if op.standard or key in (support.ops or ()))


def strands(op: str, opsets: range) -> list[Strand]:
    """Each version of the operator that `opsets` hold, the newest first, on each type that it allows.

    A dtype that none of those versions allows gets the nearest version that does. A container is swept at
    every version with float32 in it, and at the newest with the other dtypes.
    """
    versions: dict[int, int] = {}
    for opset in sorted(EVERYTHING.opsets, key=lambda opset: (opset not in opsets, opset)):
        if opset >= OPS[op].since and (sig := signature(OPS[op], opset)):
            versions.setdefault(id(sig), opset)
    found: list[Strand] = []
    for opset in sorted(versions.values(), key=lambda opset: (opset not in opsets, abs(opset - opsets.stop))):
        dtypes = {strand.dtype for strand in found} if opset not in opsets else set()
        containers = {strand.data for strand in found if strand.data.names and strand.dtype != "float32"}
        types = [data for data in _types(op, opset) if NAMES[data] not in dtypes and data not in containers]
        found += [Strand(op, data, opset) for data in types]
    return found


def _types(op: str, opset: int) -> tuple[DType, ...]:
    sig = signature(OPS[op], opset)
    return sig.dtypes + sig.main.rare if sig else ()


def data_dtype(node: Node, expected: Expected) -> str | None:
    """The name of the dtype whose cell a node belongs in, if its operator and that dtype are known."""
    value = expected.values.get(main_name(node, expected.opset)) if node.key in OPS else None
    return None if value is None else NAMES[value.dtype]


class Sweep:
    """An iterable of labelled cases, breadth first: every cell has a case before any cell has a second."""

    def __init__(self, support: Support, ops: Sequence[str] = (), dtypes: Sequence[str] = ()) -> None:
        """`support` gives the opsets and the vendors' operators.

        Cells that it does not claim are swept last.
        """
        self.support, self._ops, self._dtypes = support, ops, dtypes
        self.dropped: set[Strand] = set()
        """Add a strand to get no more of its cases, as when the engine has turned out to lack it."""
        self._source = Source(0, (), EVERYTHING)
        self._source.values = RepeatableValues(self._source.rng)
        self._attribute_case = lru_cache(maxsize=64)(self._drawn_attributes)
        """The search for attribute values builds each case, and the sweep then asks for it again, so cache
        them.
        """
        self._covers: dict[tuple[str, int, str], list[tuple[int, frozenset[str]]]] = {}

    @cached_property
    def cells(self) -> dict[tuple[str, str], list[Strand]]:
        """The strands, by operator and dtype."""
        cells: dict[tuple[str, str], list[Strand]] = {}
        for op in self._ops or operators(self.support):
            for strand in strands(op, self.support.opsets):
                if not self._dtypes or strand.dtype in self._dtypes:
                    cells.setdefault((strand.op, strand.dtype), []).append(strand)
        return cells

    def claims(self, strand: Strand) -> bool:
        return strand.opset in self.support.opsets and self.support.allows(strand.op, strand.dtype)

    def __iter__(self) -> Iterator[SweepCase]:
        order = {name: place for place, name in enumerate(BY_NAME)}
        cells = sorted(self.cells.values(), key=lambda cell: (not self.claims(cell[0]), order[cell[0].dtype]))
        return _in_turns(_in_turns(map(self.cases, cell)) for cell in cells)

    def cases(self, strand: Strand, variations: Iterable[Variation] = Variation) -> Iterator[SweepCase]:
        """Yield a strand's cases, leaving out variations that it cannot have, such as NaN in integers."""
        for variation in variations:
            if strand in self.dropped:
                return
            if variation is Variation.ATTRIBUTES:
                yield from self._attribute_cases(strand)
            elif example := self._varied(strand, variation):
                yield SweepCase(strand, variation, example)

    def _varied(self, strand: Strand, variation: Variation) -> Example | None:
        """The first draw that shows the variation. An ordinary case should have a result to compare."""
        seeds, second_best = list(range(_ATTEMPTS * (4 if variation is Variation.ORDINARY else 1))), None
        if variation is Variation.ORDINARY and _has_options(strand):
            seeds[:_PLAIN_DRAWS] = sorted(seeds[:_PLAIN_DRAWS], key=lambda seed: self._oddity(strand, seed))
        for seed in seeds:
            if (drawn := self._draw(strand, variation, seed)) is None:
                continue
            if variation in OF_VALUES and not drawn[0].varied:
                if seed > 2 and not any(x.dtype in FORMATS for x in drawn[0].editor.tensors.values()):
                    break
                continue
            if variation in (Variation.EMPTY, Variation.LARGE) and not _may_fit(strand, drawn[0]):
                continue
            example = _sealed(strand, *drawn)
            if example is None or not _fits(variation, example.expected):
                continue
            if variation is not Variation.ORDINARY or _is_telling(example.expected):
                return example
            second_best = second_best or example
        return second_best

    def _oddity(self, strand: Strand, seed: int) -> int:
        node = self._node(strand, Variation.ORDINARY, seed)
        if node is None:
            return 1000
        traits = [*attribute_traits(node, strand.opset), *operand_traits(node, strand.opset)]
        return len(traits) + 100 * any(f"{strand.op} {trait}" in self.support.lacks for trait in traits)

    def _attribute_cases(self, strand: Strand) -> Iterator[SweepCase]:
        for seed, values in self._cover(strand) if _has_options(strand) else ():
            if strand in self.dropped:
                return
            if example := self._attribute_case(strand, seed):
                shown = values & _choices(example.case.graph.nodes[-1], strand.opset).keys()
                yield SweepCase(strand, Variation.ATTRIBUTES, example, tuple(sorted(shown)))

    def _drawn_attributes(self, strand: Strand, seed: int) -> Example | None:
        drawn = self._draw(strand, Variation.ATTRIBUTES, seed)
        return _sealed(strand, *drawn) if drawn else None

    def _cover(self, strand: Strand) -> list[tuple[int, frozenset[str]]]:
        """Seeds whose draws together hold each attribute value that the description has been seen to draw.

        The search is made once for all the types of one kind, because a description seldom tells them apart.
        """
        if (key := (strand.op, strand.opset, _kind(strand.data))) not in self._covers:
            alike = (data for data in _types(strand.op, strand.opset) if _kind(data) == _kind(strand.data))
            first = strand._replace(data=next(alike))
            draws, wanted, last = dict[int, set[str]](), set[str](), 0
            counts: Counter[str] = Counter()
            for seed in count():
                if seed > last + _DRY_DRAWS + 3 * len(wanted):
                    break
                node = self._node(first, Variation.ATTRIBUTES, seed)
                choices = _choices(node, strand.opset) if node else {}
                draws[seed] = set(choices)
                for value, most in choices.items():
                    if value not in wanted and counts[name := value.partition("=")[0]] < most:
                        wanted.add(value)
                        counts[name] += 1
                        last = seed
            cover = self._covers[key] = []
            while wanted:
                best = max(draws, key=lambda seed: len(draws[seed] & wanted))
                held = draws.pop(best) & wanted
                if self._attribute_case(first, best):
                    cover.append((best, frozenset(held)))
                    wanted -= held
                wanted &= set().union(*draws.values())
        return self._covers[key]

    def _node(self, strand: Strand, variation: Variation, seed: int) -> Node | None:
        """A drawn node, without the cost of its kernel."""
        drawn = self._draw(strand, variation, seed)
        return drawn[0].wire(strand.op, *drawn[1]) if drawn else None

    def _draw(self, strand: Strand, variation: Variation, seed: int) -> tuple[SweepBuilder, Call] | None:
        # The search for attribute values is shared by several dtypes, so they must get the same draws.
        dtype = "" if variation is Variation.ATTRIBUTES else strand.dtype
        self._source.rng.seed(crc32(f"{strand.op} {dtype} {strand.opset} {variation} {seed}".encode()))
        bold = variation is Variation.LARGE and seed >= _ATTEMPTS // 3
        builder = SweepBuilder(self._source, strand.opset, strand.data, variation, bold)
        builder.drawing = strand.op
        try:
            with np.errstate(all="ignore"), results_within(32 * LARGE):
                return builder, OPS[strand.op].draw(builder)
        except CannotJudge:
            return None
        except (ValueError, OverflowError):
            if not bold:
                raise
            return None  # The description cannot use a size that is longer than it asked for.


def _in_turns(iterators: Iterable[Iterator[SweepCase]]) -> Iterator[SweepCase]:
    """Yield one case from each iterator in turn. A case is made only when it is asked for."""
    left = list(iterators)
    while left:
        turn, left = left, []
        for iterator in turn:
            if (case := next(iterator, None)) is not None:
                left.append(iterator)
                yield case


def _kind(data: DType) -> str:
    return (
        "container" if data.names else "float" if data in FORMATS else "text" if data == STRING else "exact"
    )


def _has_options(strand: Strand) -> bool:
    sig = signature(OPS[strand.op], strand.opset)
    assert sig is not None
    return sig.defaults != {} or any(operand.optional for operand in sig.inputs + sig.outputs)


def _choices(node: Node, opset: int) -> dict[str, int]:
    """Map each of a node's choices, as "name=value", to how many values of that name are tried."""
    found = dict.fromkeys(operand_traits(node, opset), 1)
    found |= {f"output {place}": 1 for place, name in enumerate(node.outputs) if place and name}
    for name, value in node.attrs.items():
        if isinstance(value, str | int):
            is_choice = isinstance(value, str) or name == "to" or name.endswith("dtype")
            found[f"{name}={value}"] = _MOST_CHOICES if is_choice else _MOST_INTEGERS
        elif type(value) is tuple and value and isinstance(value[0], str):
            found |= {f"{name}={each}": _MOST_CHOICES for each in value}
        elif isinstance(value, float) or type(value) is tuple:
            found[f"{name}={value}"] = _MOST_QUANTITIES
        else:
            found[name] = 1
    sig = signature(OPS[node.key], opset)
    found |= {f"no {name}": 1 for name in (sig and sig.defaults) or () if name not in node.attrs}
    return found


def _sealed(strand: Strand, builder: SweepBuilder, call: Call) -> Example | None:
    """Finish the case. Return None if our kernel cannot judge it, or if its data is of another dtype."""
    try:
        with np.errstate(all="ignore"), results_within(32 * LARGE):
            builder.add(strand.op, *call)
            fits = data_dtype(builder.editor.nodes[-1], builder.expected) == strand.dtype
            return builder.seal() if fits else None
    except CannotJudge:
        return None
    except (ValueError, OverflowError):
        if builder.variation is not Variation.LARGE:
            raise
        return None


def _may_fit(strand: Strand, builder: SweepBuilder) -> bool:
    """Whether the operands have the wanted size. Where there is no data, only the result can tell."""
    sig = signature(OPS[strand.op], strand.opset)
    return sig is None or sig.data is None or _fits(builder.variation, builder.expected)


def _fits(variation: Variation, expected: Expected) -> bool:
    sizes = [[tensor.size for tensor in tensors_in(x)] for x in expected.values.values()]
    if variation is Variation.EMPTY:
        return any(not sum(each) for each in sizes)
    if variation is Variation.LARGE:
        return any(sum(each) > LARGE for each in sizes)
    return True


def _is_telling(expected: Expected) -> bool:
    results = [tensor for x in expected.outputs or () for tensor in tensors_in(x)]
    return not expected.undefined and any(tensor.size for tensor in results)
