"""Finding a cause's trigger in a case that has other operators, or more of them. No engine is run here."""

from collections.abc import Callable, Container, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import walk
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import NEWEST_OPSET, signature
from onnxfuzz.triage.cause import ANY, Cause, Condition, Kind
from onnxfuzz.triage.conditions import WHOLE, Fact, Facts, elementwise
from onnxfuzz.triage.reducers.stand_ins import PLAIN, TYPICAL

_ENCLOSING = ("If", "Loop", "Scan", "SequenceMap")
_ORDERED = ("Sub", "Div", "Pow")
"""The operators of optimisers' patterns whose operands cannot change places."""
_SHAPING = (Kind.COMPUTED, Kind.NEGATIVE, Kind.INPUT, Kind.OUTPUT)


class Match(NamedTuple):
    """What a case must have in order to be tried for a cause."""

    cause: Cause
    said: bool = False
    """Whether the case fails with the cause's error message.

    That identifies the site better than an operator.
    """

    def holds(self, facts: Facts, untested: Container[str] = ()) -> bool:
        """Whether the case has the cause's operators and trigger.

        Conditions of `untested` kinds are assumed.
        """
        site, operators = self.cause.site, self._operators()
        if site.passes and not facts.example.case.options.optimise:
            return False
        if not all(any(self._stands_for(op, own) for own in facts.ops) for op in operators):
            return False
        if site.inner and not self._is_about_the_outer_node() and not inner_ops(facts).issuperset(site.inner):
            return False
        if not site.passes and len(facts.nodes) < len(operators):
            return False
        if self.cause.needs_arm and not facts.at(Kind.PROCESSOR, WHOLE):
            return False
        wanted = (*self.cause.trigger, *self._circumstances())
        tested = (condition for condition in wanted if condition.kind not in untested)
        return all(self.finder(one)(facts) or _is_given_otherwise(one, facts) for one in tested)

    def _is_about_the_outer_node(self) -> bool:
        """Whether the cure changes only the form of a node that holds a graph, such as its outputs.

        The operators inside are then only those that the minimiser happened to keep.
        """
        cure = self.cause.cure
        return cure is not None and cure.kind == Kind.ATTRIBUTE and cure.op in _ENCLOSING

    def _circumstances(self) -> list[Condition]:
        """Return the conditions that a case needs besides the trigger. A rarer trigger needs fewer."""
        cause, kinds = self.cause, {condition.kind for condition in self.cause.trigger}
        if (
            Kind.ATTRIBUTE in kinds
            or (cause.cure and self.said)
            or (kinds == {Kind.DTYPE} and cause.site.message)
        ):
            return []
        if cause.rare or Kind.EXTREME in kinds:
            shaping = (c for c in cause.circumstances if c.kind in _SHAPING)
            return [c for c in shaping if c.position or c.kind != Kind.NEGATIVE]
        return [c for c in cause.circumstances if c.kind not in (Kind.FED, Kind.DTYPE)]

    def involves(self, op: str) -> bool:
        """Whether a case can have the trigger by having this operator."""
        wanted = (*self.cause.site.ops, *(condition.op for condition in self.cause.trigger if condition.op))
        telling = [one for one in wanted if one not in (*TYPICAL, *PLAIN)] or wanted
        return any(self._stands_for(one, op) for one in telling) or not self.cause.site.ops

    def site_nodes(self, facts: Facts) -> list[int]:
        return self._places(facts, self.cause.site.ops)

    def _places(self, facts: Facts, ops: Sequence[str]) -> list[int]:
        own = {key for key in facts.ops if any(self._stands_for(op, key) for op in ops)}
        return [index for index, node in enumerate(facts.nodes) if node.key in own]

    def nodes(self, facts: Facts) -> list[int]:
        """Return the indices of the nodes that have the whole trigger."""
        places = [{fact.at for fact in self.finder(c)(facts)} for c in self.cause.trigger if c.op]
        return [index for index in self.site_nodes(facts) if all(index in at for at in places)]

    def finder(self, wanted: Condition) -> Callable[[Facts], list[Fact]]:
        def find(facts: Facts) -> list[Fact]:
            places = self._places(facts, [wanted.op]) if wanted.op else [WHOLE]
            found = (fact for at in places for fact in facts.at(wanted.kind, at))
            return [fact for fact in found if self._meets(fact.condition, wanted)]

        return find

    def _operators(self) -> tuple[str, ...]:
        """Return the operators that a case must have.

        An optimiser's rule accepts many operators, so a rare trigger narrows them to those that it names. So
        does an error about a computed operand, which any operator may have computed.
        """
        site = self.cause.site
        telling = self.cause.rare or (
            site.message and self.cause.trigger and self.cause.trigger[0].kind == Kind.DTYPE
        )
        cure = self.cause.cure
        any_producer = self.said and not site.passes and cure is not None and cure.kind == Kind.COMPUTED
        own = tuple(dict.fromkeys(condition.op for condition in self.cause.trigger if condition.op))
        return own if own and ((telling and (site.passes or self.said)) or any_producer) else site.ops

    def _stands_for(self, op: str, own: str) -> bool:
        """Whether a case's `own` operator can have the flaw that was seen in `op`."""
        site = self.cause.site
        # A vendor may have an operator of its own under a standard one's name.
        if own.rpartition(".")[2] == op.rpartition(".")[2] or own in site.sharers or ANY in site.sharers:
            return True
        # A function may have any name. The operators of its body, or its error, identify it.
        if op.endswith("InFunction") and own not in OPS and (site.inner or self.said):
            return True
        if self.said and self.cause.cure is not None and self.cause.cure.kind == Kind.SYMBOLIC:
            # The same error about a symbolic dimension comes from code that belongs to no operator.
            return True
        if site.passes and own in site.ops and elementwise(op) and elementwise(own):
            return False  # The optimiser's pattern has both operators, each in a role of its own.
        if site.passes and op == TYPICAL[-1] and op in site.ops[1:-1]:
            return elementwise(own)  # Inside a fused pattern, a Conv has another kernel than an Add has.
        if site.passes and (op in (*TYPICAL, *PLAIN) or (elementwise(op) and elementwise(own))):
            return True
        if len(site.ops) > 1 and op == TYPICAL[-1]:
            return True
        return self.cause.cure is not None and related(op, own, self.said)

    def _meets(self, fact: Condition, wanted: Condition) -> bool:
        if not self._same_subject(fact, wanted):
            return False
        if wanted.kind == Kind.SIZE:
            return int(fact.values[0]) >= int(wanted.values[0])
        return not wanted.values or not set(wanted.values).isdisjoint(fact.values)

    def _same_subject(self, fact: Condition, wanted: Condition) -> bool:
        if fact.name == wanted.name:
            return True
        if wanted.position < 0:
            return not wanted.name and wanted.kind in (Kind.EMPTY, Kind.SIZE)
        if self.cause.site.passes and fact.op == wanted.op and fact.op in _ORDERED:
            return False
        any_operand = ANY in self.cause.site.sharers or (elementwise(fact.op) and elementwise(wanted.op))
        if any_operand and wanted.kind not in (Kind.INPUT, Kind.NO_INPUT):
            return True
        if wanted.kind == Kind.NEGATIVE and fact.op == wanted.op and fact.op in OPS:
            return {fact.position, wanted.position} <= set(OPS[fact.op].structural)
        return fact.position == wanted.position


def _is_given_otherwise(condition: Condition, facts: Facts) -> bool:
    """Whether the condition is about an attribute that the case's opset has as an input, or the reverse.

    The `axes` of a reduction are an example.
    """
    for node in (node for node in facts.nodes if node.key == condition.op):
        if condition.kind == Kind.WRITTEN and any(x.formal == condition.name for x in facts.operands(node)):
            return True
        if condition.position >= 0 and condition.name in node.attrs:
            if condition.kind in (Kind.INPUT, Kind.CONSTANT, Kind.VALUE):
                return True
            if condition.kind == Kind.NEGATIVE and np.min(node.attrs[condition.name], initial=0) < 0:
                return True
    return False


def inner_ops(facts: Facts) -> set[str]:
    """The operators in nested graphs and functions, except for placeholders that stand for any node."""
    graph = facts.example.case.graph
    nodes = [node for outer in graph.nodes for body in outer.graphs.values() for node in body.all_nodes()]
    nodes += [node for function in graph.functions for node in walk(function.nodes)]
    return {node.key for node in nodes if node.key in OPS} - {*PLAIN, "Identity", "Constant"}


@cache
def related(one: str, other: str, said: bool) -> bool:
    """Whether two operators are of one family, and so are likely to share code in a runtime.

    Their kernels must be in one module. They must also have attributes in common, as LSTM and GRU do, or fail
    with the same message (`said`).
    """
    if one not in OPS or other not in OPS or elementwise(one):
        return False
    ops = OPS[one], OPS[other]
    if len({getattr(op.kernel, "func", op.kernel).__module__ for op in ops}) > 1:
        return False
    first, second = (sig and sig.defaults for sig in (signature(op, NEWEST_OPSET) for op in ops))
    return said or first is None or second is None or len(first.keys() & second.keys()) > 1
