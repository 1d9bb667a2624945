"""The statements that a report makes about a failure's conditions. Each is tested on fresh cases."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice, takewhile

from onnxfuzz.generate.editor import Editor
from onnxfuzz.triage.cause import OPTIMISER, Cause, Claim, Condition, Kind, listed
from onnxfuzz.triage.conditions import KINDS, Fact, Facts
from onnxfuzz.triage.conditions.fresh import drawn_calls, variations
from onnxfuzz.triage.experiment import Experiment

_FRESH, _DRAWN, _MOST_CLAIMS = 10, 24, 6
_ENOUGH = 2
"""This many fresh cases must fail with a condition, and as many pass without it."""


def claims_of(failure: Experiment, cause: Cause) -> tuple[Claim, ...]:
    """Return the claims that tests support. A flaky failure gets none, because a case may pass by chance."""
    if cause.trade or failure.example.expected.invalid or failure.bench.tries > 1:
        return ()
    trial = _Trial(failure.with_initialiser())
    conditions = [c for c in (*cause.trigger, *cause.circumstances) if not _trivial(c)]
    claims = [trial.of_passes(cause.site.passes)]
    # A tensor that is empty at three nodes makes one claim.
    subjects = {(c.kind, c.name, c.position, c.values): c for c in reversed(conditions)}
    claims += [trial.of(c) for c in conditions if c in subjects.values()][:_MOST_CLAIMS]
    return tuple(dict.fromkeys(filter(None, claims)))


def _trivial(condition: Condition) -> bool:
    """Whether a condition is not worth reporting.

    A case with only ones, or with one element, hides nearly any flaw. The report lists the processor
    separately.
    """
    return condition.kind in (Kind.VALUE, Kind.PROCESSOR) or (
        condition.kind == Kind.SIZE and not condition.name
    )


class _Trial:
    def __init__(self, failure: Experiment) -> None:
        self.failure = failure
        self.hangs = failure.verdict.kind == "hang"

    def of_passes(self, passes: tuple[str, ...]) -> Claim | None:
        if not passes or not self._passes(self.failure.without_passes(passes)):
            return None
        names = f"the optimiser{'s' * (len(passes) > 1)} {listed(passes)}"
        return Claim(OPTIMISER, f"{names} on", f"disable {names}")

    def of(self, condition: Condition) -> Claim | None:
        """A claim, or None if the condition cannot be removed or most fresh cases fail without it too."""
        failure, kind = self.failure, KINDS[condition.kind]
        if not (found := _finder(condition)(failure.facts)):
            return None
        others = list(self._run(failure, kind.alternatives(failure.facts, *found[0])))
        alike = [one.facts for one in others if self._fails(one)]
        if alike and failure.facts.is_required(condition):
            # Make no claim: a list of the types that a Cast fails with would only reflect our sample.
            return None
        if condition.values:
            own = _finder(replace(condition, values=()))
            more = (
                x
                for one in alike
                for fact in own(one)
                if not own(failure.facts).count(fact)
                for x in fact.condition.values
            )
            condition = replace(condition, values=tuple(dict.fromkeys((*condition.values, *more))))
        find = _finder(condition)
        if not all(map(find, alike)):
            # The case fails with any value of the attribute, so the claim is only that the attribute is set.
            valued = condition.kind == Kind.ATTRIBUTE
            return self._tested(Condition(Kind.WRITTEN, condition.op, condition.name), []) if valued else None
        return self._tested(condition, others)

    def _tested(self, condition: Condition, others: list[Experiment]) -> Claim | None:
        failure, kind, find = self.failure, KINDS[condition.kind], _finder(condition)
        edited = [
            one for one in (failure.without(find), *others) if one and not (one.fails or find(one.facts))
        ]
        cured = max(edited, key=self._passes, default=None)
        if cured is None:
            return None
        lacking = list(islice(self._run(cured, variations(cured.facts), lambda x: not find(x)), _FRESH))
        having = [one for one in self._failing if find(one.facts)]
        lacking += [x for one in having[:_FRESH] if (x := one.without(find)) and not find(x.facts)]
        if 2 * sum(map(self._fails, lacking)) > len(lacking):
            return None
        # A fresh case that fails without the condition may show another flaw, but it has not passed.
        sound = not any(one.fails for one in lacking)
        enough = min(len(having), sum(map(self._passes, lacking))) >= _ENOUGH
        advice = kind.advise(condition, failure.facts, cured.facts) if sound else ""
        general = sound and enough and len(having) == len(self._failing)
        if not (general or self._passes(cured)):
            return None
        return Claim(condition.kind, kind.describe(condition), advice, general)

    @cached_property
    def _failing(self) -> list[Experiment]:
        """The fresh cases that fail as the minimal one does: new calls of a lone node, and variations."""
        failure, facts = self.failure, self.failure.facts
        lone = len(facts.nodes) == 1 and not self.hangs
        drawn = self._run(failure, drawn_calls(facts, facts.nodes[0], _DRAWN if lone else 0))
        varied = islice(self._run(failure, variations(facts)), 2 * _FRESH)
        return [
            *islice(filter(self._fails, drawn), 4),
            *islice(filter(self._fails, varied), _ENOUGH if self.hangs else 4),
        ]

    def _run(
        self, start: Experiment, editors: Iterable[Editor], wanted: Callable[[Facts], object] = bool
    ) -> Iterator[Experiment]:
        """Run the edited cases in turn. Stop at an unexpected hang, because hangs are costly."""
        done = filter(None, (start.changed(editor, wanted) for editor in editors))
        return takewhile(lambda one: self.hangs or one.verdict.kind != "hang", done)

    def _fails(self, other: Experiment) -> bool:
        return other.manner == self.failure.manner

    def _passes(self, other: Experiment | None) -> bool:
        """Whether `other` passes. An unchecked result shows that a crash has gone, but not a wrong value."""
        kinds = ("ok",) if self.failure.verdict.kind == "mismatch" else ("ok", "unchecked")
        return other is not None and other.verdict.kind in kinds


def _finder(wanted: Condition) -> Callable[[Facts], list[Fact]]:
    """Return a function that finds the facts that satisfy `wanted` as a report words it."""
    kinds = (wanted.kind, Kind.ATTRIBUTE) if wanted.kind == Kind.WRITTEN else (wanted.kind,)
    values = set() if wanted.kind == Kind.SIZE else set(wanted.values)

    def fits(one: Condition) -> bool:
        return (one.op, one.name) == (wanted.op, wanted.name) and (
            not values or not values.isdisjoint(one.values)
        )

    return lambda facts: [fact for kind in kinds for fact in facts.of(kind) if fits(fact.condition)]
