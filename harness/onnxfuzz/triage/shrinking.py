"""Reducing a confirmed failure without letting it turn into another one."""

from collections.abc import Callable, Sequence

from onnxfuzz.case.model import Case, Port
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.cause import Cause, Kind
from onnxfuzz.triage.conditions import Fact, Facts
from onnxfuzz.triage.derive import needs_optimiser, optimisers_at_fault
from onnxfuzz.triage.matching import Match
from onnxfuzz.triage.probe import Confirmed, Probe
from onnxfuzz.triage.reduce import Minimiser
from onnxfuzz.triage.reducers.nodes import beginnings
from onnxfuzz.triage.wording import family, manner

Finder = Callable[[Facts], list[Fact]]


class Shrinking:
    """A minimiser that keeps the manner of a failure, and the optimisers that the failure needs."""

    def __init__(
        self, probe: Probe, example: Example, confirmed: Confirmed, fresh: bool, barred: Sequence[Finder] = ()
    ) -> None:
        """Each function in `barred` finds facts that a reduced case must not have."""
        facts = Facts(example)
        # Simpler values would turn a square into another power, and so any flaw of a fusion into that one.
        squares = "Pow" in facts.ops and not _other_exponents(facts)
        self._barred = (*barred, *[_other_exponents] * squares)
        self.probe, self.example, self.fresh, self.like = probe, example, fresh, confirmed.verdict
        optimised = confirmed.steady and needs_optimiser(probe, example, self.like)
        self.at_fault = optimisers_at_fault(probe, example, self.like) if optimised else []
        self.disabled = (*example.case.options.disabled, *self.at_fault)
        self.minimiser = Minimiser(
            example,
            self._still_fails,
            by_value=family(self.like.symptom) == "wrong value",
            # `at_fault` is empty while either of two optimisers would cause the failure, so it is not used
            # here.
            rewritten=optimised and bool(probe.engine.optimisers),
            ports=probe.ports,
            observe=probe.observe,
        )

    def fewer_nodes(self) -> Example | None:
        """Run the quick first stage. Return the smaller case, or None if no node could be removed."""
        self.minimiser.drop_nodes()
        return None if self.minimiser.best is self.example else self.minimiser.best

    def finish(self) -> tuple[Example, bool]:
        """Return the smallest case, and whether minimisation finished in time."""
        finished = self.minimiser.run()
        return self.minimiser.best, finished

    def _still_fails(self, candidate: Example) -> bool:
        probe, like = self.probe, self.like
        if self._barred and any(find(Facts(candidate)) for find in self._barred):
            return False
        if not probe.fails_like(candidate, like, fresh=self.fresh):
            return False
        if not self.at_fault:
            return True
        if manner(probe.verdict(candidate, like=like, disabled=self.disabled)) != manner(like):
            return True
        # An optimiser that merely led to a faulty kernel, as constant folding does, is not the cause.
        return like.kind != "mismatch" and not needs_optimiser(probe, candidate, like)


def _other_exponents(facts: Facts) -> list[Fact]:
    return facts.of(Kind.EXPONENT)


def gained(cause: Cause, found_in: Case, before: Example) -> list[Finder]:
    """Return finders for the trigger's attributes and dtypes that the case lacked `before` it was reduced.

    The minimiser changes those freely, and so can turn a new bug's case into that of a known one. A condition
    does not count if the known cause also got it that way, that is, if the case it was `found_in` lacks it.
    """
    match, facts, first = Match(cause), Facts(before), Facts(Example(found_in, evaluate(found_in)))
    finders = (match.finder(one) for one in cause.trigger if one.kind in (Kind.ATTRIBUTE, Kind.DTYPE))
    return [find for find in finders if find(first) and match.site_nodes(facts) and not find(facts)]


def earlier_failure(probe: Probe, minimal: Example, like: Verdict) -> Example | None:
    """Return a prefix of the minimal graph that fails in a different manner, if there is one.

    A wrong shape makes the next node raise an error, and a wrong index makes it crash. As the case is
    minimal, that node passes on correct operands, so the earlier failure is the cause.
    """
    for editor in beginnings(minimal):
        part = editor.seal()
        if not part.expected.invalid and (verdict := probe.verdict(part)).is_finding:
            return None if manner(verdict) == manner(like) else part
    return None


def tidied(probe: Probe, example: Example, like: Verdict) -> Example:
    """Re-enable all optimisers, and give a lone node's operands the specification's names.

    Each of the two is left undone if it would change the failure.
    """
    for edit in (_with_every_optimiser, _with_formal_names):
        if (case := edit(example.case)) is not example.case:
            tidy = Example(case, evaluate(case))
            if like.kind == "hang" or manner(probe.verdict(tidy)) == manner(like):
                example = tidy
    return example


def _with_every_optimiser(case: Case) -> Case:
    return case._replace(options=case.options._replace(disabled=())) if case.options.disabled else case


def _with_formal_names(case: Case) -> Case:
    node = case.graph.nodes[0]
    sig = signature(OPS[node.key], case.graph.opset) if node.key in OPS else None
    if len(case.graph.nodes) == 1 and sig is not None and sig.outputs and not sig.variadic:
        formal = [*zip(node.inputs, sig.inputs, strict=False), *zip(node.outputs, sig.outputs, strict=False)]
        names = {"": ""} | {name: operand.name for name, operand in formal if name}
        if len(set(names.values())) == len(names) and names.keys() >= {*node.inputs, *node.outputs}:
            editor = Editor.of(case)
            editor.nodes = [
                node._replace(
                    inputs=tuple(map(names.__getitem__, node.inputs)),
                    outputs=tuple(map(names.__getitem__, node.outputs)),
                )
            ]
            editor.tensors = {names[name]: editor.tensors[name] for name in node.inputs if name}
            editor.fed = {names[name] for name in editor.fed if name in names}
            editor.symbolic = {names[name]: axes for name, axes in editor.symbolic.items() if name in names}
            editor.declared = {names[n]: Port(names[n], *editor.declared[n][1:]) for n in editor.outputs}
            editor.outputs = list(editor.declared)
            case = editor.seal().case
    return case
