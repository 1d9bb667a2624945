"""Which conditions are true of a case, and at which nodes. The rules hold for any operator."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.containers import is_container, kind_of
from onnxfuzz.case.model import DType, Node, Options
from onnxfuzz.generate.editor import Editor, Example, reads, steering
from onnxfuzz.generate.resize import labelled, sizes_of
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import BOOL, FLOAT32, NAMES, SMALL_FLOATS, SMALL_INTEGERS
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import Signature, signature
from onnxfuzz.ops.traits import attribute_traits
from onnxfuzz.oracle.specials import specials_among
from onnxfuzz.triage.cause import OPTIMISER_OFF, SECOND_RUN, Condition, Kind
from onnxfuzz.triage.wording import wording

WHOLE = -1
"""The place of a condition that is true of the case as a whole."""
_FAMILIES = dict.fromkeys(SMALL_FLOATS, "floats under 16 bits") | dict.fromkeys(
    SMALL_INTEGERS, "integers under 8 bits"
)


class Fact(NamedTuple):
    """A condition, with the index of the node that it is true of."""

    condition: Condition
    at: int


class Operand(NamedTuple):
    position: int
    formal: str
    name: str
    value: Bounds


class Facts:
    """Those of one case. Each kind is worked out when it is first asked for."""

    def __init__(self, example: Example) -> None:
        self.example = example
        self.nodes = example.case.graph.nodes
        self.ops = {node.key for node in self.nodes}
        self._found: dict[tuple[str, int], list[Fact]] = {}

    def at(self, kind: str, index: int) -> list[Fact]:
        if (kind, index) not in self._found:
            with np.errstate(all="ignore"):
                if index == WHOLE:
                    found = list(_OF_CASES[kind](self)) if kind in _OF_CASES else []
                else:
                    found = list(_OF_NODES[kind](self, self.nodes[index])) if kind in _OF_NODES else []
            self._found[kind, index] = [Fact(condition, index) for condition in dict.fromkeys(found)]
        return self._found[kind, index]

    def of(self, kind: str) -> list[Fact]:
        return [fact for index in range(WHOLE, len(self.nodes)) for fact in self.at(kind, index)]

    @cached_property
    def editor(self) -> Editor:
        """Not to be edited."""
        return Editor.of(self.example.case)

    @cached_property
    def steers(self) -> set[str]:
        return steering(self.nodes)

    def signature(self, node: Node) -> Signature | None:
        return signature(OPS[node.key], self.example.case.graph.opset) if node.key in OPS else None

    def is_required(self, condition: Condition) -> bool:
        """Whether it is an attribute that the operator must have, such as the type that a Cast gives."""
        sig = signature(OPS[condition.op], self.example.case.graph.opset) if condition.op in OPS else None
        return condition.kind == Kind.ATTRIBUTE and sig is not None and condition.name in sig.required

    def operands(self, node: Node) -> list[Operand]:
        """Those that are tensors which our kernels know."""
        sig, values = self.signature(node), self.example.expected.values
        return [
            Operand(position, sig.input(position).name if sig and sig.inputs else str(position), name, value)
            for position, name in enumerate(node.inputs)
            if isinstance(value := values.get(name), Bounds)
        ]

    def tensors(self, node: Node) -> list[Bounds]:
        """Its operands and results."""
        values = self.example.expected.values
        return [x for name in (*node.inputs, *node.outputs) if isinstance(x := values.get(name), Bounds)]

    def sizes(self, node: Node) -> dict[str, int]:
        """Of its labelled axes, wherever its operands come from."""
        if node.key not in OPS or OPS[node.key].axes is None:
            return {}
        editor = Editor(self.editor.opset, self.editor.options)
        editor.tensors = {operand.name: operand.value.lo for operand in self.operands(node)}
        axes = labelled(editor, node)
        return sizes_of(editor, node, axes) if axes else {}


def _about(kind: Kind, node: Node, operand: Operand, *values: object) -> Condition:
    return Condition(kind, node.key, operand.formal, tuple(map(str, values)), operand.position)


def _numeric(x: Bounds) -> bool:
    return x.dtype in NAMES and x.dtype != BOOL and (x.is_float or x.lo.dtype.kind in "iu")


def _invalid(facts: Facts, node: Node) -> Iterator[Condition]:
    op, _, problem = facts.example.expected.invalid.partition(": ")
    if op == node.op and facts.example.expected.values.keys().isdisjoint(node.outputs):
        yield Condition(Kind.INVALID, node.key, wording(problem))


def _hazards(facts: Facts, node: Node) -> Iterator[Condition]:
    for where, hazard in facts.example.expected.hazards:
        if where.outputs == node.outputs:
            yield Condition(Kind.HAZARD, node.key, hazard)


def _empty(facts: Facts, node: Node) -> Iterator[Condition]:
    values, steers = facts.example.expected.values, OPS[node.key].structural if node.key in OPS else ()
    data = [x.value for x in facts.operands(node) if x.position not in steers]
    data += [x for name in node.outputs if isinstance(x := values.get(name), Bounds)]
    if any(not x.size for x in data):
        labels = [label for label, size in facts.sizes(node).items() if not size]
        yield from (Condition(Kind.EMPTY, node.key, label) for label in labels or [""])


def _empty_constant(facts: Facts, node: Node) -> Iterator[Condition]:
    constants = facts.example.case.graph.constants
    if any(x.name in constants and not x.value.size for x in _data(facts, node)):
        yield Condition(Kind.EMPTY_CONSTANT, node.key)


def _specials(facts: Facts, node: Node) -> Iterator[Condition]:
    yield from (Condition(Kind.SPECIAL, node.key, name) for name in specials_among(facts.tensors(node)))


def _options(facts: Facts) -> Iterator[Condition]:
    options, usual = facts.example.case.options, Options()
    yield from (Condition(Kind.OPTION, name=setting) for setting in options.settings)
    differs = {
        OPTIMISER_OFF: not options.optimise,
        "several threads": options.threads > usual.threads,
        SECOND_RUN: options.runs > usual.runs,
        "an older instruction set": options.cpu != usual.cpu,
    }
    yield from (Condition(Kind.OPTION, name=name) for name, true in differs.items() if true)


def _symbolic(facts: Facts) -> Iterator[Condition]:
    if facts.editor.symbolic:
        yield Condition(Kind.SYMBOLIC)


def _opset(facts: Facts) -> Iterator[Condition]:
    yield Condition(Kind.OPSET, values=(str(facts.example.case.graph.opset),))


def _attributes(facts: Facts, node: Node) -> Iterator[Condition]:
    for trait in attribute_traits(node, facts.example.case.graph.opset):
        name, _, value = trait.partition("=")
        yield Condition(Kind.ATTRIBUTE, node.key, name, (value,) if value else ())


def _written(facts: Facts, node: Node) -> Iterator[Condition]:
    notable = {fact.name for fact in _attributes(facts, node)}
    yield from (Condition(Kind.WRITTEN, node.key, name) for name in node.attrs if name not in notable)


def _optional_outputs(given: bool) -> Callable[[Facts, Node], Iterator[Condition]]:
    def find(facts: Facts, node: Node) -> Iterator[Condition]:
        sig = facts.signature(node)
        for position, (formal, name) in enumerate(
            zip(sig.outputs if sig else (), node.outputs, strict=False)
        ):
            if formal.optional and bool(name) == given:
                yield Condition(Kind.OUTPUT if given else Kind.NO_OUTPUT, node.key, formal.name, (), position)

    return find


def _optional_inputs(given: bool) -> Callable[[Facts, Node], Iterator[Condition]]:
    def find(facts: Facts, node: Node) -> Iterator[Condition]:
        sig = facts.signature(node)
        for position, formal in enumerate(sig.inputs if sig else ()):
            if formal.optional and any(node.inputs[position : position + 1]) == given:
                yield Condition(Kind.INPUT if given else Kind.NO_INPUT, node.key, formal.name, (), position)

    return find


def _output_too(facts: Facts, node: Node) -> Iterator[Condition]:
    outputs = set(node.outputs).intersection(facts.editor.outputs)
    if outputs and any(not outputs.isdisjoint(reads(other)) for other in facts.nodes):
        yield Condition(Kind.OUTPUT_TOO, node.key)


def _shared(facts: Facts, node: Node) -> Iterator[Condition]:
    read = [name for other in facts.nodes for name in other.inputs]
    yield from (_about(Kind.SHARED, node, x) for x in facts.operands(node) if read.count(x.name) > 1)


def _data(facts: Facts, node: Node) -> list[Operand]:
    return [x for x in facts.operands(node) if x.name not in facts.steers]


def elementwise(op: str) -> bool:
    return op in OPS and OPS[op].batch == "elementwise"


def _higher_rank(facts: Facts, node: Node) -> Iterator[Condition]:
    data = _data(facts, node)
    for x in data if len(data) > 1 and elementwise(node.key) else ():
        if x.name in facts.editor.tensors and all(x.value.ndim > y.value.ndim for y in data if y is not x):
            yield _about(Kind.HIGHER_RANK, node, x)


def _several(facts: Facts, node: Node) -> Iterator[Condition]:
    for x in _data(facts, node) if not elementwise(node.key) and not facts.sizes(node) else ():
        if x.value.size != 1 and x.position:
            yield _about(Kind.SEVERAL, node, x)


def _broadcast(facts: Facts, node: Node) -> Iterator[Condition]:
    data = _data(facts, node)
    most = max((x.value.size for x in data), default=0)
    if not facts.sizes(node):
        yield from (_about(Kind.BROADCAST, node, x) for x in data if x.value.size < most)


def _ranks(facts: Facts, node: Node) -> Iterator[Condition]:
    yield from (_about(Kind.RANK, node, x, x.value.ndim) for x in _data(facts, node) if x.value.ndim < 2)


def _extreme(facts: Facts, node: Node) -> Iterator[Condition]:
    for x in filter(_numeric, facts.tensors(node)):
        size = np.minimum(np.abs(x.lo.astype(np.float64)), np.abs(x.hi.astype(np.float64)))
        tiny = (size < 1e-6) & (size > 0) & ((x.lo > 0) | (x.hi < 0))
        far = (size > 16) | tiny if x.is_float else size > 1 << 15
        if (far & ~x.undefined).any():
            yield Condition(Kind.EXTREME, node.key)
            return


def _dtypes(facts: Facts, node: Node) -> Iterator[Condition]:
    for x in _data(facts, node):
        if x.value.dtype != FLOAT32:
            yield Condition(Kind.DTYPE, node.key, values=(_type_name(x.value.dtype),))


def _type_name(dtype: DType) -> str:
    """The small types go by their family: one template serves each, and no edit turns one into another."""
    if is_container(dtype):
        return {"seq": "sequences", "map": "maps"}.get(kind_of(dtype), "optionals")
    return _FAMILIES.get(dtype) or NAMES[dtype]


def _sources(kind: Kind) -> Callable[[Facts, Node], Iterator[Condition]]:
    def find(facts: Facts, node: Node) -> Iterator[Condition]:
        editor = facts.editor
        for x in facts.operands(node):
            computed = x.name not in editor.tensors
            varies = computed or x.name in editor.fed
            if {Kind.COMPUTED: computed, Kind.FED: varies, Kind.CONSTANT: not varies}[kind]:
                yield _about(kind, node, x)

    return find


def _negative(facts: Facts, node: Node) -> Iterator[Condition]:
    for x in facts.operands(node):
        if _numeric(x.value) and (x.value.hi < 0).any():
            yield _about(Kind.NEGATIVE, node, x)


def _values(facts: Facts, node: Node) -> Iterator[Condition]:
    for x in facts.operands(node):
        if x.name in facts.editor.tensors and _numeric(x.value) and (x.value.lo != 1).any():
            yield _about(Kind.VALUE, node, x)


def _sizes(facts: Facts, node: Node) -> Iterator[Condition]:
    longest = max((size for x in _data(facts, node) for size in x.value.shape), default=0)
    for label, size in (facts.sizes(node) or {"": longest}).items():
        if size > 1:
            yield Condition(Kind.SIZE, node.key, label, (str(size),))


_OF_CASES: dict[str, Callable[[Facts], Iterator[Condition]]] = {
    Kind.OPTION: _options,
    Kind.SYMBOLIC: _symbolic,
    Kind.OPSET: _opset,
}
_OF_NODES: dict[str, Callable[[Facts, Node], Iterator[Condition]]] = {
    Kind.INVALID: _invalid,
    Kind.HAZARD: _hazards,
    Kind.EMPTY_CONSTANT: _empty_constant,
    Kind.EMPTY: _empty,
    Kind.SPECIAL: _specials,
    Kind.ATTRIBUTE: _attributes,
    Kind.WRITTEN: _written,
    Kind.NO_OUTPUT: _optional_outputs(given=False),
    Kind.OUTPUT: _optional_outputs(given=True),
    Kind.NO_INPUT: _optional_inputs(given=False),
    Kind.INPUT: _optional_inputs(given=True),
    Kind.OUTPUT_TOO: _output_too,
    Kind.SHARED: _shared,
    Kind.HIGHER_RANK: _higher_rank,
    Kind.SEVERAL: _several,
    Kind.BROADCAST: _broadcast,
    Kind.RANK: _ranks,
    Kind.EXTREME: _extreme,
    Kind.DTYPE: _dtypes,
    Kind.COMPUTED: _sources(Kind.COMPUTED),
    Kind.CONSTANT: _sources(Kind.CONSTANT),
    Kind.FED: _sources(Kind.FED),
    Kind.NEGATIVE: _negative,
    Kind.VALUE: _values,
    Kind.SIZE: _sizes,
}
