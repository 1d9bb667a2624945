"""Whether a failure belongs to a cause. Campaigns, triage, shards and the catalogue all ask `belongs`.

For a minimal case that belongs to none, `agree` and `encloses` compare its own cause with the known ones.
"""

from collections.abc import Iterable
from typing import NamedTuple

from onnxfuzz.case.model import walk
from onnxfuzz.triage.cause import ANY, Cause, Condition, Kind
from onnxfuzz.triage.conditions import WHOLE
from onnxfuzz.triage.experiment import Experiment, exactly
from onnxfuzz.triage.matching import Match
from onnxfuzz.triage.wording import family, is_check, names, says_the_same

_SHAPING = (Kind.COMPUTED, Kind.NEGATIVE, Kind.INPUT, Kind.OUTPUT)
_SHAPES = {Kind.HIGHER_RANK, Kind.SEVERAL, Kind.BROADCAST, Kind.RANK, Kind.SIZE}
_DISTINCTIVE = {kind for kind in Kind if kind.rare} - _SHAPES
_UNUSUAL = {kind for kind in Kind if kind.rare} | {Kind.EXTREME}
_SCAFFOLDING = {"If", "Loop", "Scan", "SequenceMap", "Identity", "Less"}
"""What any flaw inside a nested graph comes with."""
_MOST_CURES = 3
_MOST_NODES = 4


class Answer(NamedTuple):
    belongs: bool
    rest: Experiment | None = None
    """The case without the trigger, if that still fails. It holds another cause."""


def belongs(failure: Experiment, cause: Cause) -> Answer:
    """A failure belongs to a cause if it has the trigger, the cure ends it, and the controls do not."""
    if failure.verdict.trade or cause.trade:
        return Answer(failure.verdict.trade == cause.trade)
    if _same_check(failure, cause):
        return Answer(_needs_passes(failure, cause))
    match = _match(failure, cause)
    if match is None or not _needs_passes(failure, cause):
        return Answer(False)
    subject, nodes = failure.with_initialiser(), []
    if len(cause.site.ops) == 1 and not cause.site.passes and len(failure.facts.nodes) > 1:
        # The first control: a kernel's flaw shows in its node alone, on the same operands.
        nodes = match.nodes(failure.facts)
        lone = (failure.alone(index) for index in nodes[:_MOST_NODES])
        if found := next((one for one in lone if one and one.fails and _match(one, cause)), None):
            subject = found
        elif cause.cure and (
            cause.symptom == "wrong shape" or (_telling(cause) and _same_manner(failure, cause))
        ):
            nodes = []  # A wrong shape may be only inferred, and an optimiser may hand a kernel its operands.
        else:
            return Answer(False)
    if not _could_follow(subject, cause):
        return Answer(False)
    cured: list[Experiment] = []
    for condition in _one_of_each(match.trigger)[:_MOST_CURES]:
        if after := subject.without(match.finder(condition)):
            if after.manner == subject.manner:
                return Answer(False, None if cured or nodes else after)
            cured.append(after)
    if (cause.cure and not cured) or not _controls_fail(subject, cause, match):
        return Answer(False)
    rest = cured[0] if cured and cured[0].fails else failure.excised(nodes) if nodes else None
    return Answer(True, rest if rest and rest.fails else None)


def agree(one: Cause, other: Cause) -> bool:
    """Whether a known cause and a new one have the same site and symptom, and the same cure or error.

    What else each case needs then tells of the case: a rounding error takes large values or else many.
    """
    if one.trade:
        return False
    (first, said), (second, also_said) = ((cause.site, cause.site.message) for cause in (one, other))
    if first.passes and set(first.passes) <= set(second.passes) and said == also_said and is_check(said):
        return True
    if set(first.passes) != set(second.passes):
        return False
    if one.symptom == other.symptom == "error" and said == also_said and set(first.ops) <= set(second.ops):
        return True
    if not first.passes and set(first.ops) != set(second.ops):
        return False
    if one.cure and other.cure and not _same_condition(one.cure, other.cure):
        return False
    same_words = said == also_said or says_the_same(said, also_said)
    rare = [{(c.kind, c.name) for c in cause.trigger if c.kind in _DISTINCTIVE} for cause in (one, other)]
    cured = one.cure and other.cure and (said or one.cure.kind in (*_UNUSUAL, Kind.DTYPE))
    telling = bool(cured or rare[0])
    return family(one.symptom) == family(other.symptom) and same_words and telling and rare[0] == rare[1]


def encloses(failure: Experiment, own: Cause, other: Cause) -> bool:
    """Whether a minimal case, of the cause `own`, holds the flaw `other` in a nested graph or a function.

    No edit reaches a trigger there. But the case needs all that it has, so it is enough that it has the same
    operators and optimisers, and fails alike.
    """
    graph = failure.example.case.graph
    inner = [node for outer in graph.nodes for body in outer.graphs.values() for node in body.all_nodes()]
    inner += [node for function in graph.functions for node in walk(function.nodes)]
    ops = {op.rpartition(".")[2].removesuffix("InFunction") for op in other.site.ops} - _SCAFFOLDING
    if not any(node.op in ops for node in inner):
        return False
    whole = ops <= {node.op for node in (*graph.nodes, *inner)}
    said = says_the_same(own.site.message, other.site.message)
    follows = other.symptom == "wrong shape" and own.symptom in ("wrong shape", "error")
    if other.site.passes:
        silent = own.symptom == other.symptom and not own.site.message and not other.site.message
        return set(other.site.passes) <= set(own.site.passes) and (said or (whole and (silent or follows)))
    return whole and (said or follows)


def _same_condition(one: Condition, other: Condition) -> bool:
    values = one.values == other.values or not set(one.values).isdisjoint(other.values)
    return (one.kind, one.op, one.name) == (other.kind, other.op, other.name) and values


def remainder(failure: Experiment, cause: Cause) -> Experiment | None:
    """The case with the cause taken out as narrowly as can be, if it still fails: by the cure, or else
    without the optimiser or the nodes."""
    match = Match(cause, cause.trigger)
    if cause.trade:
        return None
    rest = failure.without(match.finder(cause.cure)) if cause.cure else None
    if rest is None and cause.site.passes:
        rest = failure.without_passes(cause.site.passes)
    elif rest is None and (nodes := match.site_nodes(failure.facts)):
        rest = failure.excised(nodes)
    return rest if rest and rest.fails else None


def may_belong(failure: Experiment, cause: Cause) -> bool:
    """What can be told without a run."""
    if failure.verdict.trade or cause.trade:
        return failure.verdict.trade == cause.trade
    return _same_check(failure, cause) or _match(failure, cause) is not None


def _same_check(failure: Experiment, cause: Cause) -> bool:
    """An optimiser fails one of its own checks. That says more of the site than any trigger does."""
    message = cause.site.message
    return failure.manner == ("error", message) and any(names(message, name) for name in cause.site.passes)


def _match(failure: Experiment, cause: Cause) -> Match | None:
    """The more the runtime's own words agree, the less else a case must have in common with the cause."""
    if cause.cure and says_the_same(failure.manner[1], cause.site.message):
        match = Match(cause, (cause.cure,), said=True)
    else:
        kin = failure.manner[0] == family(cause.symptom)
        match = Match(cause, cause.trigger, _circumstances(cause), kin=kin)
    return match if match.holds(failure.with_initialiser().facts) else None


def _circumstances(cause: Cause) -> tuple[Condition, ...]:
    """Those that a case must have as well. The rarer the trigger, the fewer."""
    kinds = {condition.kind for condition in cause.trigger}
    if Kind.ATTRIBUTE in kinds or (kinds == {Kind.DTYPE} and cause.site.message):
        return ()
    if cause.rare or Kind.EXTREME in kinds:
        shaping = (c for c in cause.circumstances if c.kind in _SHAPING)
        return tuple(c for c in shaping if c.position or c.kind != Kind.NEGATIVE)
    return tuple(c for c in cause.circumstances if c.kind not in (Kind.FED, Kind.DTYPE))


def _telling(cause: Cause) -> bool:
    """A wrong value with an everyday trigger could be any flaw."""
    return cause.symptom != "wrong value" or any(c.kind in _UNUSUAL for c in cause.trigger)


def _same_manner(failure: Experiment, cause: Cause) -> bool:
    (symptom, message), said = failure.manner, cause.site.message
    return symptom == family(cause.symptom) and (message == said or says_the_same(message, said))


def _needs_passes(failure: Experiment, cause: Cause) -> bool:
    """A pass that is named after another and matches much the same operators, as FastGeluFusion does after
    GeluFusion, tends to copy its mistakes."""

    def needs(passes: list[str]) -> bool:
        off = failure.without_passes(passes)
        return off is None or off.manner != failure.manner

    def needs_one(name: str) -> bool:
        if 2 * len(failure.facts.ops.intersection(cause.site.ops)) < len(cause.site.ops):
            return needs([name])
        copies = [
            other for other in failure.bench.optimisers if other != name and (name in other or other in name)
        ]
        alike = copies and (cause.rare or _same_manner(failure, cause))
        return needs([name]) or bool(alike and needs(copies))

    return all(map(needs_one, cause.site.passes))


def _could_follow(failure: Experiment, cause: Cause) -> bool:
    """Whether the cause can show in this manner. A wrong shape can end in anything, and so can a rare case
    that nobody thought of. With an everyday trigger, it is another flaw."""
    if _same_manner(failure, cause):
        return True
    if failure.manner[0] == family(cause.symptom):
        return cause.rare or (cause.cure is not None and cause.cure.kind == Kind.DTYPE)
    return cause.rare or cause.symptom == "wrong shape"


def _controls_fail(failure: Experiment, cause: Cause, match: Match) -> bool:
    """Each control keeps the trigger and takes away one other condition that could be a trigger itself.

    If the case then passes, it needs more than this cause does. A crash must stay the same crash, as it may
    come from a flaw of its own on top of this one.
    """
    same = _same_manner(failure, cause)
    unusual = cause.rare or (
        cause.cure is not None and cause.cure.kind == Kind.EXTREME and len(cause.site.ops) > 1
    )
    if same and (match.said or (unusual and match.own_operators(failure.facts))):
        return True
    died = failure.verdict.kind in ("crash", "div-signal") and cause.symptom != "wrong shape"
    kinds = [kind for kind in Kind if kind.rare or kind == Kind.DTYPE or (kind == Kind.INPUT and died)]
    own = (*cause.trigger, *cause.circumstances)
    if ANY in cause.site.sharers and any(condition.kind in _SHAPES for condition in own):
        kinds = [kind for kind in kinds if kind not in _SHAPES]
    names = {(condition.kind, condition.name) for condition in own if not condition.usual}
    places = [WHOLE, *match.site_nodes(failure.facts)]
    others = (fact.condition for kind in kinds for at in places for fact in failure.facts.at(kind, at))
    others = (c for c in others if (c.kind, c.name) not in names and not c.usual)
    for condition in _one_of_each(c for c in others if not failure.facts.is_required(c)):
        control = failure.without(exactly(condition))
        if control is None or (cause.rare and not match.holds(control.facts)):
            continue
        if not control.fails or (died and control.manner[0] != failure.manner[0]):
            return False
    return True


def _one_of_each(conditions: Iterable[Condition]) -> list[Condition]:
    """A tensor that is empty at three nodes takes one cure."""
    first: dict[tuple[str, str, tuple[str, ...]], Condition] = {}
    for condition in conditions:
        first.setdefault((condition.kind, condition.name, condition.values), condition)
    return list(first.values())
