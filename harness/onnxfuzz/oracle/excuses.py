"""Every reason for which the judge accepts something other than the expected result.

A crash, a hang, a write to an input and a result that differs from a user's given outputs have no excuse.

A result outside the usual bounds has four:
- another reading of the specification (`for_values`). `kernels/choices.py` declares each one.
- a trade of accuracy for speed that stays within 1% (`for_values` too). `trades.py` has the rule.
- the accuracy that the engine's profile documents (`for_values` too). `engines/accuracy.py` applies it.
- a feature that the profile says the engine lacks without refusing it (`for_lacked_feature`).

A result is left unjudged, and does not count as `ok`, for the reasons in `unjudged`, and where its bounds are
loose (`tightness.py`). A clean error is excused by the first of `_FOR_ERRORS` that holds.
"""

from collections.abc import Callable

from onnxfuzz.case.model import Case
from onnxfuzz.engines.lacking import covering
from onnxfuzz.engines.ort_providers import ALL_ON_THE_CPU
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.engines.profile import Profile
from onnxfuzz.ops.evaluate import NEVER_RUN, Expected
from onnxfuzz.oracle.passes import under
from onnxfuzz.oracle.readings import explained as for_values
from onnxfuzz.oracle.readings import invalid_under
from onnxfuzz.oracle.refusals import Refusal
from onnxfuzz.oracle.verdict import Verdict

__all__ = ["for_error", "for_lacked_feature", "for_values", "unjudged"]


def unjudged(expected: Expected, outcome: Returned) -> str:
    """Return why there is nothing to compare the result with, or "" if there is something."""
    if outcome.unknown or expected.outputs is not None:
        return outcome.unknown
    return f"an invalid case ran ({expected.invalid})" if expected.invalid else expected.unknown


def for_lacked_feature(profile: Profile, case: Case, verdict: Verdict) -> Verdict:
    """Turn a mismatch into `unsupported` if a limit covers its wrong region, or else its whole case."""
    if verdict.kind != "mismatch" or (isinstance(verdict.outcome, Returned) and verdict.outcome.clobbered):
        return verdict
    limits = [limit for limit in profile.unsupported if limit.excuses == "results"]
    if (limit := covering(limits, verdict.region or case)) is None:
        return verdict
    detail = ": ".join(filter(None, ("its profile says that it lacks a feature of this case", limit.source)))
    return Verdict("unsupported", detail, outcome=verdict.outcome)


def for_error(refusal: Refusal) -> Verdict | None:
    """Return `rejected` or `unsupported` for an excused error, or None if a result was due."""
    return next(filter(None, (excuse(refusal) for excuse in _FOR_ERRORS)), None)


def _invalid(refusal: Refusal) -> Verdict | None:
    """Excuse the error if the case breaks the specification."""
    return refusal.rejected if refusal.expected.invalid else None


def _declared_limit(refusal: Refusal) -> Verdict | None:
    """Excuse the error if the engine lacks a feature, unless its own optimiser introduced the feature."""
    expected = refusal.expected
    holds = refusal.outcome.unsupported and (
        expected.undefined or expected.declined or not refusal.runs_as_written()
    )
    return Verdict("unsupported", refusal.outcome.message, outcome=refusal.outcome) if holds else None


def _left_to_the_cpu(refusal: Refusal) -> Verdict | None:
    """Excuse the error if no node reached the provider, perhaps because the optimiser folded them away."""
    outcome = refusal.outcome
    left = outcome.unsupported and outcome.message.endswith(ALL_ON_THE_CPU)
    return Verdict("unsupported", outcome.message, outcome=outcome) if left else None


def _doubtful_form(refusal: Refusal) -> Verdict | None:
    """Excuse the error if one of our kernels cannot tell from the specification whether its node is legal."""
    return refusal.rejected if refusal.expected.declined else None


def _hazard(refusal: Refusal) -> Verdict | None:
    """Excuse the error if a node has no defined result and the runtime could see that when it refused.

    The rest of the model, without that node, must not give the same error.
    """
    at_load = refusal.outcome.phase != "run"
    seen = any(
        hazard != NEVER_RUN and (not at_load or refusal.is_there_whatever_is_fed(node, hazard))
        for node, hazard in refusal.expected.hazards
    )
    return refusal.rejected if seen and not refusal.fails_without_its_hazards() else None


def _illegal_dead_graph(refusal: Refusal) -> Verdict | None:
    """Excuse an error at load if a graph that never runs causes it, whatever the shapes of its operands."""
    if refusal.outcome.phase == "run" or all(hazard != NEVER_RUN for _, hazard in refusal.expected.hazards):
        return None
    elsewhere = refusal.fails_without_dead_graphs() or refusal.fails_without_its_hazards()
    return None if elsewhere or refusal.runs_without_shapes() else refusal.rejected


def _not_known_to_be_valid(refusal: Refusal) -> Verdict | None:
    """Excuse the error if our kernels cannot evaluate the case and nothing else shows that it is valid.

    ONNX's own tools or a successful unoptimised run would show that.
    """
    unknown = refusal.expected.unknown and not (refusal.onnx_accepts() or refusal.runs_as_written())
    return refusal.rejected if unknown else None


def _invalid_under_a_reading(refusal: Refusal) -> Verdict | None:
    """Excuse the error if another reading gives some result a shape that its reader cannot take."""
    readings = refusal.outcome.phase == "run" and invalid_under(refusal.case, refusal.evaluator)
    return under(refusal.rejected, readings) if readings and not refusal.runs_as_written() else None


def _declared_limit_in_other_words(refusal: Refusal) -> Verdict | None:
    """Excuse the error if, with the optimiser off, the engine says that it lacks a feature of the case."""
    plain = refusal.lacked_unoptimised()
    return Verdict("unsupported", plain.message, outcome=plain) if plain else None


_FOR_ERRORS: tuple[Callable[[Refusal], Verdict | None], ...] = (
    _invalid,
    _left_to_the_cpu,
    _declared_limit,
    _doubtful_form,
    _hazard,
    _illegal_dead_graph,
    _not_known_to_be_valid,
    _invalid_under_a_reading,
    _declared_limit_in_other_words,
)
