"""What the variants of a bug have in common. A condition that one of them lacks is not what triggers it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations

from onnxfuzz.triage.cause import Cause, Condition, Kind
from onnxfuzz.triage.wording import family


@cache
def common_causes(causes: tuple[Cause, ...]) -> tuple[Cause, ...]:
    """Return further causes of a bug: what each two of its `causes` that fail alike have in common."""
    shared = dict.fromkeys(cause for pair in combinations(causes, 2) for cause in _common(*pair))
    return tuple(cause for cause in shared if cause not in causes)


def _common(one: Cause, other: Cause) -> Iterator[Cause]:
    """Yield the common part of two causes, if it still tells their bug from others.

    Both must need the same optimisers. They must give the same error message and share an operator. Without a
    message they must have the same operators and rare conditions, and share a cure and a telling condition.
    """
    ops = tuple(op for op in one.site.ops if op in other.site.ops)
    if _manner(one) != _manner(other) or not ops:
        return
    both = _among((*one.trigger, *one.circumstances), (*other.trigger, *other.circumstances))
    trigger = _among(both, (*one.trigger, *other.trigger))
    cure = next((condition for condition in (one.cure, other.cure) if condition in trigger), None)
    said = one.symptom == "error" and one.site.message
    kept = all(c in trigger for c in (*one.trigger, *other.trigger) if Kind(c.kind).rare)
    if said or (cure and kept and {*one.site.ops} == {*other.site.ops} and any(map(_is_telling, trigger))):
        site = replace(
            one.site,
            ops=ops,
            sharers=tuple(op for op in one.site.sharers if op in other.site.sharers),
            inner=tuple(op for op in one.site.inner if op in other.site.inner),
        )
        yield Cause(site, one.symptom, trigger, cure, tuple(c for c in both if c not in trigger))


def _is_telling(condition: Condition) -> bool:
    """Whether a condition says why a case fails. Others may only complete an optimiser's pattern."""
    if condition.kind == Kind.ATTRIBUTE:
        return bool(condition.values)
    return Kind(condition.kind).rare or condition.kind in (Kind.EXTREME, Kind.DTYPE, Kind.NEGATIVE)


def _manner(cause: Cause) -> tuple[object, ...]:
    return family(cause.symptom), cause.site.message, cause.site.passes, cause.needs_arm, cause.trade


def _among(conditions: Sequence[Condition], others: Sequence[Condition]) -> tuple[Condition, ...]:
    return tuple(condition for condition in conditions if condition in others)
