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

    Both must have the same operators, optimisers and error message. Without a message, they must have the
    same rare conditions too, and either share a cure and a telling condition, or both be about strings.
    """
    if _manner(one) != _manner(other):
        return
    both = _among((*one.trigger, *one.circumstances), (*other.trigger, *other.circumstances))
    trigger = _among(both, (*one.trigger, *other.trigger))
    cure = next((condition for condition in (one.cure, other.cure) if condition in trigger), None)
    # If each variant needs something rare, nothing shows that a case without either fails.
    plainer = one.rare and other.rare and not any(Kind(c.kind).rare for c in trigger)
    said = one.symptom == "error" and one.site.message and not plainer
    kept = all(c in trigger for c in (*one.trigger, *other.trigger) if Kind(c.kind).rare)
    identified = (cure and any(map(_is_telling, trigger))) or all(map(is_of_strings, (one, other)))
    if said or (identified and kept):
        site = replace(
            one.site,
            sharers=tuple(op for op in one.site.sharers if op in other.site.sharers),
            inner=tuple(op for op in one.site.inner if op in other.site.inner),
        )
        yield Cause(site, one.symptom, trigger, cure, tuple(c for c in both if c not in trigger))


def is_of_strings(cause: Cause) -> bool:
    """Whether the trigger is a tensor of strings. No edit cures that, but few flaws share it."""
    return any(c.kind == Kind.DTYPE and c.values == ("string",) for c in cause.trigger)


def _is_telling(condition: Condition) -> bool:
    """Whether a condition says why a case fails. Others may only complete an optimiser's pattern."""
    if condition.kind == Kind.ATTRIBUTE:
        return bool(condition.values)
    return Kind(condition.kind).rare or condition.kind in (
        Kind.EXTREME,
        Kind.DTYPE,
        Kind.EXPONENT,
        Kind.NEGATIVE,
    )


def _manner(cause: Cause) -> tuple[object, ...]:
    site = cause.site
    return family(cause.symptom), site.message, site.passes, {*site.ops}, cause.needs_arm, cause.trade


def _among(conditions: Sequence[Condition], others: Sequence[Condition]) -> tuple[Condition, ...]:
    return tuple(condition for condition in conditions if condition in others)
