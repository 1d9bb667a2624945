"""Normalising error messages and failures, by removing everything that varies from case to case."""

import re
from difflib import SequenceMatcher
from functools import lru_cache

from onnxfuzz.engines.outcome import Died, Refused
from onnxfuzz.ops.registry import OPS
from onnxfuzz.oracle.located import location_of
from onnxfuzz.oracle.verdict import Verdict

_OPERATOR = re.compile(rf"\b(?:[A-Z]\w*)?(?:{'|'.join(op.name for op in OPS.values())}|InFunction)\b")
_WRAPPERS = re.compile(
    r".*(?:Status Message:|InferenceError\]|\(op_type:[^)]*\):|during initialization:)", re.S
)
"""Matches the prefixes that enclosing graphs and functions add to a node's own message."""
_FOOTNOTE = re.compile(r"(metadata )*Metadata omitted Use show_meta True in script method to show it")
"""TVM adds this to any message that prints a constant. Stored causes may hold it."""
_ALIKE = 0.8
_BY_CHANCE = {"unwritten output": "wrong value", "memory error": "SIGSEGV"}
"""Maps a symptom to another that the same flaw gives by chance.

Stale memory may or may not hold the poison, and an empty tensor's pointer may or may not be null.
"""


def wording(message: str) -> str:
    """A message without the names, numbers and types that vary from case to case."""
    # The apostrophe of "wasn't" opens no quotation.
    message = re.sub(
        r"""(?<![a-z])'[^']*'|"[^"]*"|\([^()a-zA-Z]*\)|\[[^\[\]a-zA-Z]*\]|\{[^{}]*\}""", " ", message
    )
    message = re.sub(r"\b(\w*\d\w*|float|double|int|long|short|char|signed|unsigned|bool)\b", " ", message)
    return " ".join(re.findall(r"[A-Za-z_]+", message))


@lru_cache(maxsize=256)
def complaint(message: str) -> str:
    """Return the `wording` without operator names, since a runtime names one even when any would fail."""
    first = message.partition("\n(op_type:")[0]  # The readers of a node that fails add errors of their own.
    own = _WRAPPERS.sub("", first).strip() or message
    return " ".join(_OPERATOR.sub("", wording(own)).split())


@lru_cache(maxsize=1 << 12)
def says_the_same(one: str, other: str) -> bool:
    """Whether two complaints are nearly the same. `other` must have at least three words.

    They may differ in a few words, such as a runtime's own name for an operator.
    """
    first, second = (_FOOTNOTE.sub("", text).split() for text in (one, other))
    return len(second) > 2 and SequenceMatcher(None, first, second, autojunk=False).ratio() >= _ALIKE


def family(symptom: str) -> str:
    return _BY_CHANCE.get(symptom, symptom)


def message_of(verdict: Verdict) -> str:
    outcome = verdict.outcome
    if isinstance(outcome, Died):
        reason = "" if family(verdict.symptom) == "SIGSEGV" else wording(outcome.crash.reason)
        return f"{outcome.crash.division} {reason}".strip()
    return complaint(outcome.message)[:400] if isinstance(outcome, Refused) else verdict.trade


def manner(verdict: Verdict) -> tuple[str, str, str]:
    """Return how a case fails on one build: its symptom, the runtime's message and the source location.

    The minimiser keeps the manner fixed, but one cause can show in several manners.
    """
    if not verdict.is_finding:
        return "", verdict.kind, ""
    return family(verdict.symptom), message_of(verdict), str(location_of(verdict) or "")
