"""The cause of a minimal case, found by taking its conditions away one at a time."""

import re
from collections.abc import Iterator
from dataclasses import replace

from onnxfuzz.case.uses import USES
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.kernels.dtypes import BY_NAME, NAMES
from onnxfuzz.ops.description import Op
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.cause import ANY, ARM, Cause, Condition, FlawSite, Kind
from onnxfuzz.triage.conditions import KINDS, WHOLE, Fact, Facts, elementwise
from onnxfuzz.triage.experiment import Experiment, exactly
from onnxfuzz.triage.matching import inner_ops
from onnxfuzz.triage.probe import Probe
from onnxfuzz.triage.reducers.stand_ins import PLAIN
from onnxfuzz.triage.wording import manner

_BROAD = (Kind.EXTREME, Kind.DTYPE)
"""Many cases have these kinds of condition, but a failure that needs one needs it in all its cases."""
_UNUSUAL = (Kind.HAZARD, Kind.EMPTY, Kind.SPECIAL, Kind.ATTRIBUTE)
_INCIDENTAL = (Kind.CONSTANT, Kind.FED, Kind.VALUE, Kind.OPSET, Kind.DISABLED)
SUPERSEDED = {
    Kind.EXTREME: (Kind.HAZARD, Kind.SPECIAL),
    Kind.EMPTY: (Kind.EMPTY_CONSTANT, Kind.HIGHER_RANK),
    Kind.SEVERAL: (Kind.EMPTY, Kind.HIGHER_RANK),
    Kind.NEGATIVE: (Kind.HAZARD, Kind.SPECIAL, Kind.EXTREME),
}
"""Maps a kind to the more specific kinds that its cure also removes. If one of those is needed, it wins."""
_MOST_PEERS = 16
_FLAKY_PASSES = 5
_USUAL_OPSET = Condition(Kind.OPSET, values=("17",))


def cause_of(failure: Experiment, passes: tuple[str, ...]) -> Cause:
    """Derive the cause of a minimal failure. `passes` are the optimisers without which it does not fail."""
    processor = (ARM,) if failure.needs_arm else ()
    if trade := failure.verdict.trade:
        # A trade is one cause whichever operators show it, so its site names none.
        lost = Condition(Kind.LOSSLESS, name=trade)
        return Cause(FlawSite(sharers=(ANY,)), failure.verdict.symptom, (lost,), lost, processor)
    failure = failure.with_initialiser()
    facts = failure.facts
    keys = [node.key for node in facts.nodes]
    named = [key for key in keys if key not in PLAIN] or keys
    needed: list[Condition] = []
    fixed: list[Condition] = []
    flaky = failure.bench.tries > 1
    for condition in _candidates(facts, named):
        after = failure.without(exactly(condition))
        # Without this use of the session, the engine gets further, to a feature that it lacks.
        if after is None and condition.name in USES:
            needed.append(condition)
        elif after is None:
            fixed += [condition] if condition.kind in (*_UNUSUAL, Kind.DTYPE) else []
        elif flaky:
            # One pass of a flaky failure may be luck, so the edited case must pass many times.
            if not any(after.bench.verdict(after.example).is_finding for _ in range(_FLAKY_PASSES)):
                needed.append(condition)
        elif not after.fails or (after.manner != failure.manner and _telling(failure, after, condition)):
            needed.append(condition)
    if invalid := [fact.condition for fact in facts.of(Kind.INVALID)[:1]]:
        needed, fixed = invalid, []
    kinds = {condition.kind for condition in needed}
    needed = [c for c in needed if kinds.isdisjoint(SUPERSEDED.get(Kind(c.kind), ()))]
    trigger = _trigger(needed, [] if flaky and not needed else fixed, bool(passes))
    circumstances = [c for c in needed if c not in trigger]
    cure = next((condition for condition in trigger if condition in needed), None) if not invalid else None
    lone = len(facts.nodes) == 1 and not passes
    sharers = _sharers(failure, cure) if lone and cure and not flaky else ()
    dtypes = {c.values: _failing_dtypes(failure, c) for c in trigger if c.kind == Kind.DTYPE}
    trigger = [replace(c, values=dtypes[c.values]) if c.kind == Kind.DTYPE else c for c in trigger]
    cure = cure and next(c for c in trigger if replace(c, values=c.values[:1]) == cure)
    site = FlawSite(passes, tuple(named), sharers, failure.manner[1], tuple(sorted(inner_ops(facts))))
    return Cause(site, failure.verdict.symptom, tuple(trigger), cure, (*circumstances, *processor))


def passes_at_fault(probe: Probe, example: Example, verdict: Verdict) -> list[str]:
    """The optimisers without which the case passes, if there are any."""
    optimised = verdict.kind != "hang" and needs_optimiser(probe, example, verdict)
    return optimisers_at_fault(probe, example, verdict) if optimised else []


def needs_optimiser(probe: Probe, example: Example, like: Verdict) -> bool:
    if not (example.case.options.optimise and probe.engine.support.optimiser):
        return False
    return manner(probe.verdict(example, like=like, optimise=False)) != manner(like)


def optimisers_at_fault(probe: Probe, example: Example, like: Verdict) -> list[str]:
    """Return each optimiser without which the failure goes away, found by bisecting the engine's list."""
    already = example.case.options.disabled

    def search(names: list[str]) -> list[str]:
        if not names or manner(probe.verdict(example, like=like, disabled=(*already, *names))) == manner(
            like
        ):
            return []
        return (
            names if len(names) == 1 else search(names[: len(names) // 2]) + search(names[len(names) // 2 :])
        )

    return search([name for name in probe.engine.optimisers if name not in already])


def with_other_dtypes(failure: Experiment, own: str) -> Iterator[tuple[str, Experiment]]:
    """Yield the case with each other dtype in place of `own`, where that is valid and supported."""
    for editor in KINDS[Kind.DTYPE].alternatives(failure.facts, Condition(Kind.DTYPE, values=(own,)), WHOLE):
        before = failure.facts.editor.tensors
        names = [NAMES[x.dtype] for name, x in editor.tensors.items() if x.dtype != before[name].dtype]
        if names and (other := failure.changed(editor)):
            yield names[0], other


def _candidates(facts: Facts, ops: list[str]) -> Iterator[Condition]:
    """Yield the conditions worth testing, in the order of `Kind`, which puts the most specific first."""
    for kind in Kind if not facts.example.expected.invalid else ():
        for condition in dict.fromkeys(fact.condition for fact in facts.of(kind)):
            if condition.op and condition.op not in ops and kind != Kind.OUTPUT_TOO:
                continue
            # In a graph of several nodes, a Cast's target type is treated like any other dtype.
            if facts.is_required(condition) and (len(facts.nodes) > 1 or not condition.values):
                continue
            if (kind == Kind.COMPUTED and not condition.position) or condition in (_USUAL_OPSET, ARM):
                continue
            yield condition


def _telling(failure: Experiment, after: Experiment, condition: Condition) -> bool:
    """Whether a case that fails differently after an edit has lost this flaw and now shows another one."""
    return (Kind(condition.kind).rare or condition.kind in (*_BROAD, Kind.INPUT)) and (
        after.manner[0] != failure.manner[0] or condition.kind == Kind.DTYPE
    )


def _trigger(needed: list[Condition], fixed: list[Condition], rewritten: bool) -> list[Condition]:
    """Choose the trigger: the most specific of the needed conditions.

    `fixed` holds the conditions that no edit can remove.
    """
    needed = [c for c in needed if not (rewritten and c.usual and c.kind == Kind.DTYPE)]
    strong = [c for c in needed if Kind(c.kind).rare or c.kind in _BROAD]
    weak = [c for c in needed if c.kind not in _INCIDENTAL]
    # No edit converts strings, containers or the small types, and runtimes have separate code for them.
    apart = [c for c in fixed if c.kind == Kind.DTYPE and BY_NAME.get(c.values[0]) not in NAMES]
    unusual = [c for c in fixed if c.kind == Kind.HAZARD] or [c for c in fixed if c.kind in _UNUSUAL]
    return [*(strong or [*unusual, *weak]), *apart] or needed or fixed


def _failing_dtypes(failure: Experiment, condition: Condition) -> tuple[str, ...]:
    """Return the dtypes with which the case fails, starting with the case's own."""
    (own,) = condition.values
    failing = [
        name
        for name, other in with_other_dtypes(failure, own)
        if other.manner[0] == failure.manner[0] and not exactly(condition)(other.facts)
    ]
    return (own, *failing) if "float32" not in failing else (own,)


def _sharers(failure: Experiment, cure: Condition) -> tuple[str, ...]:
    """Return the other operators that fail in place of the lone node and have the same cure."""

    def find(facts: Facts) -> list[Fact]:
        found = facts.of(cure.kind)
        if cure.position >= 0:
            return [fact for fact in found if fact.condition.position == cure.position]
        return [fact for fact in found if replace(fact.condition, op=cure.op) == cure]

    tried, failing, alike = 0, 0, []
    for editor in _with_peers(failure.facts):
        if tried == _MOST_PEERS:
            break
        if (other := failure.changed(editor, find)) is None:
            continue
        tried += 1
        if other.manner[0] == failure.manner[0] and (cured := other.without(find)) and not cured.fails:
            failing += 1
            alike += [editor.nodes[0].key] if other.manner == failure.manner else []
    broad = Kind(cure.kind).rare or cure.kind in _BROAD
    # Operators with different error messages share a flaw only if the trigger is common to all operators.
    count = len(alike) if cure.op and cure.kind != Kind.EMPTY_CONSTANT else failing
    return (ANY,) if broad and count >= max(2 if not cure.op else 4, tried / 2) else tuple(alike)


def _with_peers(facts: Facts) -> Iterator[Editor]:
    """Yield the lone node with each other operator in its place, starting with the most similar names."""
    (node,), opset = facts.nodes, facts.example.case.graph.opset
    words = set(re.findall("[A-Z][a-z]+", node.op))

    def distance(op: Op) -> tuple[int, bool]:
        return -len(words.intersection(re.findall("[A-Z][a-z]+", op.name))), elementwise(
            op.key
        ) != elementwise(node.key)

    for op in sorted(
        (op for op in OPS.values() if op.domain == node.domain and op.key != node.key), key=distance
    ):
        sig = signature(op, opset)
        if sig is not None and sig.defaults is not None and any(node.outputs[:1]):
            editor = Editor.of(facts.example.case)
            attrs = {name: value for name, value in node.attrs.items() if name in sig.defaults}
            editor.nodes = [node._replace(op=op.name, outputs=node.outputs[:1], attrs=attrs)]
            editor.outputs = [node.outputs[0]]
            yield editor
