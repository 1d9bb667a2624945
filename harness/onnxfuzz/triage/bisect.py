"""Bisecting a runtime's releases to find where a failure was introduced and where it was fixed.

The search assumes that the failing releases are consecutive. A release that cannot load the case, or that
fails on it in another way, counts as neither good nor bad.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines.engine import Engine, small_case
from onnxfuzz.engines.outcome import Refused
from onnxfuzz.errors import HarnessError
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.replay import first_failure

FAILS, PASSES, CANNOT_LOAD, OTHER = "fails", "passes", "cannot load", "fails otherwise"


class Failure(NamedTuple):
    kind: str
    symptom: str


class TriedRelease(NamedTuple):
    release: str
    result: str
    detail: str


@dataclass(frozen=True)
class Bisection:
    """The result of a bisection. A boundary is None if no release was found for it."""

    trials: list[TriedRelease]
    """The releases that were tried, oldest first."""
    passes_before: str | None = None
    first_failing: str | None = None
    last_failing: str | None = None
    fixed_in: str | None = None


def judge_release(
    spec: str, case: Case, given: Sequence[Array] | None, *, asan: bool = False, tries: int = 1
) -> Verdict:
    """Run the case on one release up to `tries` times. Return the first failure, or else the last verdict.

    A release that cannot start gives the verdict "unsupported".
    """
    try:
        with Engine(spec, asan=asan) as engine:
            # A release that refuses everything must not seem to reject the case rightly.
            control = engine.run(small_case())
            if isinstance(control, Refused) and not control.unsupported:
                return Verdict("unsupported", f"it cannot run a plain Div: {control.message}")
            return first_failure(engine, engine.loadable(case), given, tries)[0]
    except HarnessError as error:
        return Verdict("unsupported", str(error))


def bisect(
    releases: Sequence[str],
    judge: Callable[[str], Verdict],
    *,
    failure: Failure | None = None,
    seen_in: str = "",
    on_judged: Callable[[str, Verdict], None] = lambda release, verdict: None,
) -> Bisection:
    """Find the first and last failing release. `releases` must be ordered from oldest to newest.

    If `failure` is not given, the search follows the first failure that it meets.
    """
    verdicts: dict[int, Verdict] = {}

    def verdict_of(index: int) -> Verdict:
        if index not in verdicts:
            verdicts[index] = judge(releases[index])
            on_judged(releases[index], verdicts[index])
        return verdicts[index]

    def result(index: int) -> str:
        return _result(verdict_of(index), failure)

    order = [index for index, release in enumerate(releases) if release == seen_in] + [
        *_spread(len(releases))
    ]
    if failure is None:
        failure = _followed(map(verdict_of, order))
    failing = next((index for index in order if result(index) == FAILS), None)
    bounds: list[int | None] = []
    if failing is not None:
        first, before = _edge(failing, range(failing - 1, -1, -1), result)
        last, after = _edge(failing, range(failing + 1, len(releases)), result)
        bounds = [before, first, last, after]
    trials = [
        TriedRelease(releases[index], result(index), verdicts[index].detail) for index in sorted(verdicts)
    ]
    return Bisection(trials, *(None if index is None else releases[index] for index in bounds))


def _result(verdict: Verdict, failure: Failure | None) -> str:
    if failure is not None and verdict.kind == failure.kind and verdict.symptom == failure.symptom:
        return FAILS
    if verdict.kind in ("unsupported", "error"):
        return CANNOT_LOAD
    if verdict.is_finding:
        return OTHER
    unjudged = verdict.kind == "unchecked" and failure is not None and failure.kind == "mismatch"
    return CANNOT_LOAD if unjudged else PASSES


def _followed(verdicts: Iterator[Verdict]) -> Failure | None:
    """Choose the failure to bisect.

    An error may only mean that a release is too old. It is chosen only if the first release tried has it, or
    if no release fails in another way.
    """
    error = None
    for position, verdict in enumerate(verdicts):
        if verdict.is_finding and (verdict.kind != "error" or position == 0):
            return Failure(verdict.kind, verdict.symptom)
        if verdict.is_finding:
            error = error or Failure(verdict.kind, verdict.symptom)
    return error


def _spread(count: int) -> Iterator[int]:
    """Yield every index below `count`: the last, then the middle of each remaining gap, newer gaps first."""
    if count:
        yield count - 1
    gaps = deque([range(count - 1)])
    while gaps:
        if gap := gaps.popleft():
            middle = len(gap) // 2
            yield gap[middle]
            gaps += [gap[middle + 1 :], gap[:middle]]


def _edge(failing: int, outward: Sequence[int], result: Callable[[int], str]) -> tuple[int, int | None]:
    """Return the furthest failing index along `outward`, and the nearest passing index beyond it."""
    unknown, passing = list(outward), None
    while unknown:
        at = len(unknown) - 1 if passing is None else len(unknown) // 2
        index = unknown[at]
        if result(index) == FAILS:
            failing, unknown = index, unknown[at + 1 :]
        elif result(index) == PASSES:
            passing, unknown = index, unknown[:at]
        else:
            del unknown[at]
    return failing, passing
