"""Conditions on the values and types that a node meets."""

from collections.abc import Iterator

import numpy as np

from onnxfuzz.case.containers import is_container, kind_of
from onnxfuzz.case.model import Array, DType, Node
from onnxfuzz.generate.editor import Editor
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import (
    BOOL,
    BY_NAME,
    FLOAT32,
    FORMATS,
    INT8,
    INT32,
    NAMES,
    SMALL_FLOATS,
    SMALL_INTEGERS,
    UINT8,
)
from onnxfuzz.ops.registry import OPS
from onnxfuzz.oracle.specials import SPECIALS, specials_among, without
from onnxfuzz.triage.cause import Condition, Kind
from onnxfuzz.triage.conditions.edits import excised, leaf_of, numbers_under, retyped, with_leaves
from onnxfuzz.triage.conditions.facts import ConditionKind, Facts, about
from onnxfuzz.triage.reducers.values import tamed
from onnxfuzz.triage.wording import wording

_FAMILIES = dict.fromkeys(SMALL_FLOATS, "floats under 16 bits") | dict.fromkeys(
    SMALL_INTEGERS, "integers under 8 bits"
)


class InvalidNode(ConditionKind):
    kind = Kind.INVALID
    clause = "{node} is invalid ({name})"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        op, _, problem = facts.example.expected.invalid.partition(": ")
        if op == node.op and facts.example.expected.values.keys().isdisjoint(node.outputs):
            yield Condition(Kind.INVALID, node.key, wording(problem))

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        known = facts.example.expected.values
        lost = [at for at, node in enumerate(facts.nodes) if known.keys().isdisjoint(node.outputs)]
        if editor := excised(facts, lost):
            yield editor


class MeetsHazard(ConditionKind):
    kind = Kind.HAZARD
    clause, remedy = "{node} meets {name}", "check the inputs of {node} for this case first: {name}"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        for where, hazard in facts.example.expected.hazards:
            if where.outputs == node.outputs:
                yield Condition(Kind.HAZARD, node.key, hazard)

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        data, steers = numbers_under(facts, index)
        for names in (*([name] for name in reversed([*data, *steers])), data):
            yield with_leaves(facts, names, np.ones_like)
        node = facts.nodes[index]
        if condition.kind == Kind.HAZARD and (op := OPS.get(node.key)) and op.simpler:
            for attrs in op.simpler(node.attrs):
                editor = facts.copy()
                editor.nodes[index] = node._replace(attrs=attrs)
                yield editor


class ExtremeValue(MeetsHazard):
    kind = Kind.EXTREME
    clause, remedy = "an input or the right result of {node} is very large or very small", ""

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        for x in filter(_numeric, facts.tensors(node)):
            size = np.minimum(np.abs(x.lo.astype(np.float64)), np.abs(x.hi.astype(np.float64)))
            tiny = (size < 1e-6) & (size > 0) & ((x.lo > 0) | (x.hi < 0))
            far = (size > 16) | tiny if x.is_float else size > 1 << 15
            if (far & ~x.undefined).any():
                yield Condition(Kind.EXTREME, node.key)
                return

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        data, steers = numbers_under(facts, index)

        def plain(x: Array) -> Array:
            return tamed(without(x, SPECIALS))

        yield with_leaves(facts, data, plain)
        yield with_leaves(facts, [*data, *steers], lambda x: plain(x) if x.dtype in FORMATS else _clipped(x))
        yield with_leaves(
            facts, data, lambda x: plain(x) / x.dtype.type(8) if x.dtype in FORMATS else _clipped(x)
        )
        yield from super().remove(facts, condition, index)


class SpecialValue(ExtremeValue):
    kind = Kind.SPECIAL
    clause = "an input or the right result of {node} is {name}"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        yield from (Condition(Kind.SPECIAL, node.key, name) for name in specials_among(facts.tensors(node)))

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        names = [name for names in numbers_under(facts, index) for name in names]
        yield with_leaves(facts, names, lambda x: without(x, [condition.name]))
        yield from super().remove(facts, condition, index)


class NegativeValue(ConditionKind):
    kind = Kind.NEGATIVE
    clause, remedy = "{operand} holds a negative value", "use no negative value in {operand}"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        for x in facts.operands(node):
            if _numeric(x.value) and (x.value.hi < 0).any():
                yield about(Kind.NEGATIVE, node, x)

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        if names := leaf_of(facts, condition, index):
            yield with_leaves(facts, names, np.abs)
            yield with_leaves(facts, names, lambda x: np.maximum(x, x.dtype.type(0)))


class OtherExponent(ConditionKind):
    """Optimisers look for squares. In their patterns, another exponent is what sets a case apart."""

    kind = Kind.EXPONENT
    clause = "the exponent of {node} is not 2"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        for x in facts.operands(node)[1:] if node.key == "Pow" and len(facts.nodes) > 1 else ():
            if x.name in facts.editor.tensors and (x.value.lo != 2).any():
                yield about(Kind.EXPONENT, node, x)

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        yield with_leaves(facts, leaf_of(facts, condition, index), lambda x: np.full_like(x, 2))


class NotOne(ConditionKind):
    kind = Kind.VALUE
    clause = "{operand} is not all ones"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        for x in facts.operands(node):
            if x.name in facts.editor.tensors and _numeric(x.value) and (x.value.lo != 1).any():
                yield about(Kind.VALUE, node, x)

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        yield with_leaves(facts, leaf_of(facts, condition, index), np.ones_like)


class DataType(ConditionKind):
    kind = Kind.DTYPE
    clause = "{node} has an input of type {values}"

    def detect(self, facts: Facts, node: Node) -> Iterator[Condition]:
        for x in facts.data(node):
            if x.value.dtype != FLOAT32:
                yield Condition(Kind.DTYPE, node.key, values=(_type_name(x.value.dtype),))

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        for old in [BY_NAME[name] for name in condition.values if name in BY_NAME]:
            yield from (retyped(facts, old, new) for new in (FLOAT32, UINT8, INT8, INT32) if new != old)

    def alternatives(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        if (old := BY_NAME.get(condition.values[0])) is not None:
            yield from (retyped(facts, old, new) for new in NAMES if new not in (old, BOOL))

    def advise(self, condition: Condition, before: Facts, after: Facts) -> str:
        pairs = ((before.editor.tensors.get(name, x), x) for name, x in after.editor.tensors.items())
        changed = (f"use {y.dtype} in place of {x.dtype}" for x, y in pairs if x.dtype != y.dtype)
        return next(changed, "")


def _numeric(x: Bounds) -> bool:
    return x.dtype in NAMES and x.dtype != BOOL and (x.is_float or x.lo.dtype.kind in "iu")


def _type_name(dtype: DType) -> str:
    """Return the name of a dtype in a condition.

    Small types are named by family, as one template generates each family and no edit converts between them.
    """
    if is_container(dtype):
        return {"seq": "sequences", "map": "maps"}.get(kind_of(dtype), "optionals")
    return _FAMILIES.get(dtype) or NAMES[dtype]


def _clipped(values: Array) -> Array:
    far = np.abs(values.astype(np.float64)) > 100
    return np.where(far, np.sign(values) * values.dtype.type(9), values)
