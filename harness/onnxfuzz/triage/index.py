"""The one rule that decides whether a failure is a known bug, and the index of the causes to try it on."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import NamedTuple

from onnxfuzz.case.processors import emulated, on_arm
from onnxfuzz.case.uses import USES, WEIGHTS_AS_INPUTS, WEIGHTS_OVERRIDDEN
from onnxfuzz.generate.retype import data_dtypes
from onnxfuzz.kernels.dtypes import NAMES
from onnxfuzz.oracle.located import location_of
from onnxfuzz.triage.cause import ANY, Cause, Condition, Kind
from onnxfuzz.triage.conditions import WHOLE, Fact, Facts
from onnxfuzz.triage.dead_branches import is_error_of_dead_branch
from onnxfuzz.triage.derive import SUPERSEDED
from onnxfuzz.triage.experiment import Experiment, exactly
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.matching import Match
from onnxfuzz.triage.variants import common_causes
from onnxfuzz.triage.wording import family, says_the_same

_SHAPES = {Kind.HIGHER_RANK, Kind.SEVERAL, Kind.BROADCAST, Kind.RANK, Kind.SIZE}
_WRONG_RESULTS = ("wrong value", "wrong shape", "input overwritten")
_STRAY = ("memory error", "unwritten output")
_AS_INPUTS = (WEIGHTS_AS_INPUTS, WEIGHTS_OVERRIDDEN)
"""An optimiser sees the same model under either of these uses."""
_MOST_CURES = 3
_MOST_AT_ONCE = 4
_MOST_NODES = 4
_FAR_WORSE = 100

Wanted = Callable[[Finding], bool]
_Involved = Callable[[str], bool]
"""Says whether a case can have a cause's trigger by having an operator."""


class Known(NamedTuple):
    """A finding with one of its causes. A published bug has a further cause for each of its variants."""

    finding: Finding
    cause: Cause


def belongs(failure: Experiment, known: Known) -> bool:
    """Whether a failure is an instance of a known cause. No other rule makes two failures one finding.

    The failure must be of the same kind, lie at the cause's site and have its trigger. The cause's cure must
    end the failure, and the control edits must not.
    """
    cause = known.cause
    if not _same_processor(failure, cause):
        return False
    if failure.verdict.trade or cause.trade:  # The judge has named the cause of such a failure already.
        return failure.verdict.trade == cause.trade
    if _is_failure_of_use(failure, known) or is_error_of_dead_branch(failure, cause):
        return True
    match, whole = _match(failure, cause), failure.with_initialiser()
    # Values are tested later, when the kernel's node is alone and its computed operands have become leaves.
    later = (Kind.VALUE,) if cause.site.is_one_kernel else ()
    if not (_fails_alike(failure, known) and match.holds(whole.facts, later)):
        return False
    subject = _at_site(whole, known, match)
    if subject is None or _far_worse(subject, known):
        return False
    if not cause.needs_arm and subject.needs_arm:
        return False
    return _cure_ends(subject, match) and _controls_fail(subject, known, match)


def _is_failure_of_use(failure: Experiment, known: Known) -> bool:
    """Whether the failure needs the same use of a session as the cause, and lies in the same code.

    The code that reads external data, saves a model or binds an input serves all operators alike. An error
    must have the cause's words. A crash must name the finding's place in the source, and need its optimisers.
    """
    finding, cause = known
    if not ((uses := _uses_of(cause)) and _same_manner(failure, cause) and _fails_alike(failure, known)):
        return False
    if cause.site.passes:
        off = failure.without_passes(cause.site.passes) if _names_its_place(failure, finding) else None
        if off is None or off.manner == failure.manner:
            return False
    if not all(find(failure.facts) for find in uses):
        return False
    return all(after is None or after.manner != failure.manner for after in map(failure.without, uses))


def _uses_of(cause: Cause) -> list[Callable[[Facts], list[Fact]]]:
    """Return a finder for each use that the cause needs, if its operators do not matter."""
    site, error = cause.site, cause.symptom == "error"
    if not (
        (error and site.message and not site.passes) or (cause.symptom.startswith("SIG") and site.passes)
    ):
        return []

    def finder(use: str) -> Callable[[Facts], list[Fact]]:
        names = _AS_INPUTS if use in _AS_INPUTS and site.passes else (use,)
        return lambda facts: [fact for fact in facts.of(Kind.OPTION) if fact.condition.name in names]

    return [finder(condition.name) for condition in cause.trigger if condition.name in USES]


def _names_its_place(failure: Experiment, finding: Finding) -> bool:
    here, there = location_of(failure.verdict), finding.location
    return bool(here and there and not here.differs_from(there, same_build=False))


def _same_processor(failure: Experiment, cause: Cause) -> bool:
    """Whether the processors fit.

    A flaw of the Arm kernels explains only a failure that x86 does not have.
    """
    level = failure.example.case.options.cpu
    return not cause.needs_arm or (failure.needs_arm if emulated(level) else on_arm(level))


def _match(failure: Experiment, cause: Cause) -> Match:
    return Match(cause, said=bool(cause.site.message) and _same_manner(failure, cause))


def _same_manner(failure: Experiment, cause: Cause) -> bool:
    (symptom, said, _), message = failure.manner, cause.site.message
    return symptom == family(cause.symptom) and (said == message or says_the_same(said, message))


def _fails_alike(failure: Experiment, known: Known) -> bool:
    """Whether the kind of failure is the same, and also the source location if the runtime names one.

    Where the location is unknown, the symptom and the error message must match instead. They may differ only
    if the cure removes a condition that few cases have, which is strong evidence by itself.
    """
    finding, cause = known
    if _kind(failure.manner[0]) != _kind(cause.symptom):
        return False
    if failure.verdict.symptom in _STRAY and not (finding.memory_error or cause.symptom in _STRAY):
        return False  # A memory error is more severe than the finding, so it must be reported separately.
    here, there = location_of(failure.verdict), finding.location if cause == finding.cause else None
    if here and there and here.differs_from(there, same_build=False):
        return False
    telling = cause.cure is not None and (Kind(cause.cure.kind).rare or cause.cure.kind == Kind.DTYPE)
    # A cause that is applied more widely than it was seen has no further allowance.
    telling &= cause in finding.causes and not cause.site.inner
    return _same_manner(failure, cause) or (telling and (here is None or there is not None))


def _kind(symptom: str) -> str:
    """Classify a symptom as a wrong result, an error, a hang or a crash.

    A wrong type is a class of its own, and so is each signal.
    """
    return "wrong result" if family(symptom) in _WRONG_RESULTS else family(symptom)


def _at_site(failure: Experiment, known: Known, match: Match) -> Experiment | None:
    """The part of the failure that lies in the cause's optimisers or kernel, or None if it lies elsewhere.

    An optimiser's flaw goes away with that optimiser. A kernel's flaw shows in its node alone, and not in a
    graph that the node holds.
    """
    site = known.cause.site
    for name in site.passes:
        if (off := failure.without_passes([name])) and off.manner == failure.manner:
            return None
    if not site.is_one_kernel:
        return failure
    for index in match.nodes(failure.facts)[:_MOST_NODES]:
        lone = failure.alone(index) or failure.in_company(index)
        if lone and _fails_alike(lone, known) and match.holds(lone.facts) and _same_arithmetic(lone, known):
            return None if any(inner.manner == lone.manner for inner in lone.insides()) else lone
    return failure if _may_need_company(failure, known) and match.holds(failure.facts) else None


def _may_need_company(failure: Experiment, known: Known) -> bool:
    """Whether a kernel's flaw may show only beside other nodes.

    Its cause may need another node that reads or computes an operand. A memory error depends on what else has
    been allocated, so it is enough that it names the finding's place in the source.
    """
    finding, cause = known
    if finding.memory_error and _names_its_place(failure, finding):
        return True
    return any(c.kind in (Kind.SHARED, Kind.COMPUTED) for c in (*cause.trigger, *cause.circumstances))


def _same_arithmetic(lone: Experiment, known: Known) -> bool:
    """Whether a wrong value uses the same arithmetic, integer or float, as the finding does.

    Integers and floats have separate kernels. If a known flaw spoils the floats, no control can show that a
    wrong value needs integers. So the dtypes with which the finding's own case fails decide.
    """
    finding, cause = known
    if cause.rare or cause.symptom != "wrong value" or cause != finding.cause or not finding.dtypes:
        return True
    own = {"int" in NAMES[dtype] for dtype in data_dtypes(lone.facts.editor)}
    return not own or not own.isdisjoint("int" in name for name in finding.dtypes)


def _far_worse(failure: Experiment, known: Known) -> bool:
    """Whether the error is orders of magnitude larger than that of a finding that only loses digits.

    The finding's own error says nothing about a variant that is about other types of the same operator.
    """
    finding, cause = known
    here, there, first = failure.verdict.worst, finding.worst, finding.cause
    others = _dtypes(cause) - _dtypes(first) if first and failure.facts.ops == {*cause.site.ops} else set()
    if any(others.intersection(fact.condition.values) for fact in failure.facts.of(Kind.DTYPE)):
        return False
    return bool(here and there and there.slight and here.widths > _FAR_WORSE * max(there.widths, 1))


def _dtypes(cause: Cause) -> set[str]:
    return {name for condition in cause.trigger if condition.kind == Kind.DTYPE for name in condition.values}


def _cure_ends(failure: Experiment, match: Match) -> bool:
    """Whether removing any one condition of the trigger ends the failure.

    If the cause has a cure, at least one such edit must be possible. The edited case may still fail in
    another way, since a second flaw can show once the first is cured. That is accepted only if the original
    failure had the cause's own symptom and message.
    """
    cured, alike = False, _same_manner(failure, match.cause)
    for condition in _one_of_each(match.cause.trigger)[:_MOST_CURES]:
        if after := failure.without(match.finder(condition)):
            if after.manner == failure.manner or (after.fails and not alike):
                return False
            cured = True
    return cured or match.cause.cure is None


def _controls_fail(failure: Experiment, known: Known, match: Match) -> bool:
    """Whether the failure survives every control edit, and so needs nothing that the cause does not need.

    Each control keeps the trigger and removes one other condition that could be a trigger itself. If the case
    then passes, or only then fails in the cause's own manner, it needs more than this cause does. A crash
    must stay the same crash, as it may come from a second flaw.

    An invalid model has no controls, because no edit is sure to leave it invalid in the same way. A memory
    error with a rare trigger has none either, because any edit changes the memory layout and may hide it.
    """
    finding, cause = known
    if failure.example.expected.invalid or (finding.memory_error and cause.rare):
        return True
    died = failure.verdict.kind in ("crash", "div-signal")
    kinds = [kind for kind in Kind if kind.rare or kind == Kind.DTYPE or (kind == Kind.INPUT and died)]
    own = (*cause.trigger, *cause.circumstances)
    # The cure of a superseded kind also undoes part of the trigger, so the cause does not list that kind.
    kinds = [kind for kind in kinds if not any(c.kind in SUPERSEDED.get(kind, ()) for c in cause.trigger)]
    if ANY in cause.site.sharers and any(condition.kind in _SHAPES for condition in own):
        kinds = [kind for kind in kinds if kind not in _SHAPES]
    names = {(condition.kind, condition.name) for condition in own if not condition.usual}
    places = [WHOLE, *match.site_nodes(failure.facts)]
    others = (fact.condition for kind in kinds for at in places for fact in failure.facts.at(kind, at))
    # Optimisers fuse only 8-bit types, but a kernel has arithmetic of its own for them.
    any_dtype = cause.site.is_one_kernel and not cause.site.message and all(c.kind != Kind.DTYPE for c in own)
    telling = (c for c in others if not c.usual or (c.kind == Kind.DTYPE and any_dtype))
    others = (c for c in telling if (c.kind, c.name) not in names)
    for condition in _one_of_each(c for c in others if not failure.facts.is_required(c)):
        control = failure.without(exactly(condition))
        if control is None or not match.holds(control.facts, (Kind.VALUE,)):
            continue
        if not control.fails and condition.kind != Kind.DTYPE:
            # One edit may hide the flaw by chance. Another type, though, may bring a flaw of its own.
            again = failure.also_without(exactly(condition))
            control = next(
                (one for one in again if one.manner == failure.manner and match.holds(one.facts)), control
            )
        if not control.fails or (died and control.manner[0] != failure.manner[0]):
            return False
        if _same_manner(control, cause) and not _same_manner(failure, cause):
            return False
    return True


def _one_of_each(conditions: Iterable[Condition]) -> list[Condition]:
    """Drop conditions that differ only in their operator.

    A tensor that is empty at three nodes needs one cure.
    """
    first: dict[tuple[str, str, tuple[str, ...]], Condition] = {}
    for condition in conditions:
        first.setdefault((condition.kind, condition.name, condition.values), condition)
    return list(first.values())


def _together(failure: Experiment, causes: Sequence[Known], most: int) -> Iterator[list[Known]]:
    """Yield lists of up to `most` causes that the failure has at once, so that no one cure ends it.

    The failure must belong to each of them once the cures of the others have been applied.
    """

    def cured(case: Experiment | None, known: Known) -> Experiment | None:
        after = (
            case and known.cause.cure and case.without(_match(failure, known.cause).finder(known.cause.cure))
        )
        return after if after and after.manner == failure.manner else None

    alike = (one for one in causes if not one.cause.trade and _fails_alike(failure, one))
    held = [one for one in alike if _match(failure, one.cause).holds(failure.facts)]
    left = [(one, after) for one in held if len(held) > 1 and (after := cured(failure, one))]
    pairs = ((one, [other]) for one, after in left for other in held if belongs(after, other))
    # Any cause of a longer list can be its first, so two tries are enough.
    longer = ((one, more) for one, after in left[:2] if most > 2 for more in _together(after, held, most - 1))
    for one, others in chain(pairs, longer):
        alone: Experiment | None = failure
        for other in others:
            alone = cured(alone, other)
        if alone and belongs(alone, one):
            yield [one, *others]


def remainder(failure: Experiment, cause: Cause) -> Experiment | None:
    """The case with the cause taken out, if that still fails and so holds another cause.

    The cure is tried first. It may also end another node's failure, so the case is then tried without the
    kernel's nodes.
    """
    if cause.trade:
        return None
    if not (match := _match(failure, cause)).holds(failure.facts):
        failure = failure.inlined()
    rest = failure.without(match.finder(cause.cure)) if cause.cure else None
    rest = rest or _cured_inside(failure, cause)
    if not cause.site.passes and not (rest and rest.fails) and (nodes := match.nodes(failure.facts)):
        rest = failure.excised(nodes)
    return rest if rest and rest.fails else None


def _cured_inside(failure: Experiment, cause: Cause) -> Experiment | None:
    """The case with the cure applied in its nested graphs, or else with the cause's optimisers off."""
    rest = failure.without_inside(_match(failure, cause).finder(cause.cure)) if cause.cure else None
    return rest or (failure.without_passes(cause.site.passes) if cause.site.passes else None)


def next_id(taken: str, finding: Finding) -> str:
    """Return the next id to try when another cause has `taken`. Every process computes the same one."""
    return hashlib.sha256(repr((taken, finding.cause)).encode()).hexdigest()[:12]


class Index:
    """The findings of one engine, and their causes."""

    def __init__(self, findings: Iterable[Finding] = ()) -> None:
        self.findings: dict[str, Finding] = {}
        self._by_kind: dict[str, list[tuple[Known, _Involved]]] = {}
        for finding in findings:
            self.learn(finding)

    def learn(self, finding: Finding) -> None:
        old = self.findings.get(finding.id)
        merged = finding if old is None or not old.causes else old.joined(finding.aliases, finding.causes)
        if merged != old:
            self.findings[finding.id] = merged
            self._by_kind.clear()

    def find(self, failure: Experiment, wanted: Wanted = lambda finding: True) -> Known | None:
        """The first cause of a `wanted` finding that the failure belongs to, trying specific ones first.

        If the failure has several causes at once, this is one of them, and its `remainder` has the others.
        """
        failure = failure.natively()
        ops = failure.with_initialiser().facts.ops
        of_kind = self._of_kind(_kind(failure.manner[0]))
        alike = {id(one): one for op in sorted(ops) for one, involves in of_kind if involves(op)}.values()

        def rank(one: Known) -> tuple[bool, bool, int]:
            cause = one.cause
            return not _same_manner(failure, cause), not ops >= {*cause.site.ops}, -len(cause.trigger)

        ranked = sorted(alike, key=rank)
        single = (one for one in ranked if belongs(failure, one) and wanted(one.finding))
        lists = _together(failure, ranked, _MOST_AT_ONCE)
        several = (found[0] for found in lists if all(wanted(one.finding) for one in found))
        return next(single, None) or next(several, None) or self._find_nested(failure, wanted)

    def _find_nested(self, failure: Experiment, wanted: Wanted) -> Known | None:
        """Look for a cause in the bodies of the case's functions, and in its nested graphs."""
        if (flat := failure.inlined()) is not failure:
            return self.find(flat, wanted)
        for inner in failure.insides():
            alike = _kind(inner.manner[0]) == _kind(failure.manner[0]) and not inner.verdict.trade
            if alike and (known := self.find(inner, wanted)):
                after = _cured_inside(failure, known.cause)
                if after and after.manner != failure.manner:
                    return known
        return None

    def named(self, new: Finding, wanted: Wanted = lambda finding: True) -> Finding:
        """Give a finding that belongs to no known cause an id that no other bug has.

        It keeps the id derived from its case if that id is free, or is held only by a finding whose
        minimisation was not finished. If a known finding has both that id and exactly this cause, the two are
        the same finding.
        """
        name = new.id
        while holders := [one for one in self.findings.values() if name in one.ids]:
            for one in filter(wanted, holders):
                if new.cause in one.causes or not (one.causes or one.minimal):
                    return replace(new, id=one.id).joined(one.aliases, one.causes)
            name = next_id(name, new)
        return replace(new, id=name)

    def renamed(self, new: Finding, known: Known) -> Finding:
        """Give a finding the id of the known cause that it belongs to.

        Its own id becomes an alias if free.
        """
        old = known.finding
        taken = any(new.id in one.ids for one in self.findings.values())
        same = replace(new, id=old.id, causes=(known.cause,), stray_access=old.stray_access)
        return same.joined(old.aliases if taken else (*old.aliases, new.id), old.causes)

    def _of_kind(self, kind: str) -> list[tuple[Known, _Involved]]:
        """The causes that a failure of this kind may belong to."""
        if kind not in self._by_kind:
            self._by_kind[kind] = [
                (Known(one, cause), _involved(cause))
                for one in self.findings.values()
                for cause in (*one.causes, *common_causes(one.causes))
                if cause.trade or _kind(cause.symptom) == kind
            ]
        return self._by_kind[kind]


@cache
def _involved(cause: Cause) -> _Involved:
    """Return a test of which operators can have a cause's trigger.

    A campaign asks this for each cause and operator, so the answers are cached across changes to the index.
    """
    return (lambda op: True) if _uses_of(cause) else cache(Match(cause, said=True).involves)
