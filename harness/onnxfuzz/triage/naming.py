"""A finding's id and short title, from what its minimal case needs in order to fail.

An id is a label and decides nothing. Users' `known.toml` files hold ids with no case, so a case that had an
id in an earlier release must go on giving the same one.
"""

import hashlib
import json
from collections.abc import Sequence
from itertools import filterfalse
from typing import NamedTuple

from onnxfuzz.case.processors import emulated
from onnxfuzz.case.uses import uses_among
from onnxfuzz.engines.outcome import Died, Refused
from onnxfuzz.generate.editor import Example
from onnxfuzz.oracle.specials import SPECIALS
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.needs import (
    LARGE_VALUES,
    SCALES,
    SHARED_OPERAND,
    Needs,
    facts_of,
    is_cast_type,
    is_emptiness,
    is_mode,
)
from onnxfuzz.triage.reducers.stand_ins import PLAIN
from onnxfuzz.triage.wording import family

OPTIMISER_ON, OPTIMISER_OFF = "optimiser on", "optimiser off"
ON_ARM = "Arm kernels"
_SIGNED = frozenset(f"int{bits}" for bits in (8, 16, 32, 64))
_UNSIGNED = frozenset(f"u{name}" for name in _SIGNED)
_DTYPE_GROUPS = {_SIGNED: "signed integers", _UNSIGNED: "unsigned integers", _SIGNED | _UNSIGNED: "integers"}


class Name(NamedTuple):
    id: str
    ops: list[str]
    symptom: str
    decisive: list[str]
    """The needs that go into the id and the title."""
    needs: tuple[str, ...]
    special: str


def _special_of(facts: Needs) -> str:
    """Return the special value to blame: NaN first, then subnormal, then infinity.

    A NaN is blamed even when infinities produced it, and so is a subnormal that produced an infinity.
    """
    return next((name for name in ("NaN", "subnormal", "infinity") if name in facts.dangers), "")


def _decisive(facts: Needs, verdict: Verdict, optimiser: str) -> list[str]:
    """The needs that name the cause. The others vary between cases that share it."""
    kind, dangers = verdict.kind, sorted(facts.dangers.difference(SPECIALS))
    if any(danger.startswith("invalid ") for danger in dangers):
        return [danger for danger in dangers if danger.startswith("invalid ")]
    special = [name] if (name := _special_of(facts)) else []
    if special and kind == "mismatch":
        return special
    if optimiser:
        integers = any("int" in dtype for dtype in facts.dtypes)
        unusual = [*sorted(filter(is_mode, facts.choices)), *(s for s in SCALES if s in facts.incidental)]
        return [*dangers, *special, *unusual, *(["integers"] if integers and kind == "mismatch" else [])]
    # "activations" says nothing once the activation is named.
    choices = sorted(
        c for c in facts.choices if not any(other.startswith(f"{c}=") for other in facts.choices)
    )
    if SHARED_OPERAND in choices:
        # One tensor has several roles, and which they are varies.
        choices = [choice for choice in choices if "constant" not in choice.split()]
    if any(map(is_emptiness, dangers)) and kind == "error":
        # The error names whichever empty operand comes first, so the other choices are incidental.
        return dangers
    if isinstance(verdict.outcome, Died) and verdict.outcome.crash.reason == "heap corruption":
        # Whether an overrun is noticed depends on the heap's layout, which every operand moves.
        choices = [choice for choice in choices if "large" in choice.split()]
    if any(map(is_emptiness, dangers)):
        # Where an empty tensor comes from affects only the value of its pointer.
        choices = [choice for choice in choices if not {"constant", "fed", "large"} & set(choice.split())]
    elif kind == "mismatch" and LARGE_VALUES in facts.incidental and any("=" in choice for choice in choices):
        # A mode that fails on large values can get them from a long sum or an extra input, so ignore both.
        choices = [c for c in choices if "=" in c or not {"input", "large"} & set(c.split())]
    return [*dangers, *special, *choices] or sorted(facts.incidental)


def name_of(engine: str, example: Example, verdict: Verdict, optimiser: str, optimised: bool) -> Name:
    """Work out the id and the words of the title for a minimal failure.

    `optimised` says that the case fails only when optimised, and `optimiser` names the optimiser if known.
    """
    facts, invalid = facts_of(example), example.expected.invalid
    setting = [OPTIMISER_ON] if optimised else [] if example.case.options.optimise else [OPTIMISER_OFF]
    every = (*sorted(facts.all()), *setting)
    ops = named_ops(list(dict.fromkeys(node.op for node in example.case.graph.nodes)))
    ops = [op for op in ops if invalid.startswith(f"{op}:")] or ops
    if len(example.case.graph.nodes) > 1:
        # In a graph of several nodes, a Cast's target type is treated like any other dtype.
        facts = facts._replace(choices=frozenset(filterfalse(is_cast_type, facts.choices)))
    # An optimiser that fails at load and one that makes a kernel fail at run time have different bugs.
    # Unusual scales are the exception: constant ones are refused at load and fed ones at run time, for one
    # cause.
    late = isinstance(verdict.outcome, Refused) and verdict.outcome.phase == "run"
    late = late and bool(optimiser) and facts.incidental.isdisjoint(SCALES)
    symptom = f"{verdict.symptom} at run" if late else verdict.symptom
    needs = _decisive(facts, verdict, optimiser)
    special = _special_of(facts)
    loose = optimiser or needs[:1] == [special] or invalid
    cause = [*needs, *(() if loose else facts.dtypes)]
    cause += [f"optimiser {'+'.join(sorted(optimiser.split('+')))}"] if optimiser else setting
    words = [*needs, *(() if optimiser else setting)]
    uses = uses_among(example.case.options.settings)
    cause, words, every = [*cause, *uses], [*words, *uses], (*every, *uses)
    if emulated(example.case.options.cpu):
        cause, words, every = [*cause, ON_ARM], [*words, ON_ARM], (*every, ON_ARM)
    return Name(finding_id(engine, symptom, ops, cause), ops, symptom, words, every, special)


def finding_id(engine: str, symptom: str, ops: Sequence[str], needs: Sequence[str]) -> str:
    """Return a finding's id. Users keep ids in `known.toml`, so the result must never change."""
    text = json.dumps([engine, family(symptom), sorted(ops), sorted(needs)])
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def named_ops(ops: Sequence[str]) -> list[str]:
    """Return the operators without the placeholders that stand for any node, unless there are no others."""
    return [op for op in ops if op not in PLAIN] or list(ops)


def title(
    ops: Sequence[str], dtypes: Sequence[str], symptom: str, needs: Sequence[str], optimiser: str
) -> str:
    """Return a title such as "Div int32/int64: SIGFPE on MIN / -1". `needs` must list the dangers first."""
    subject = " ".join(filter(None, ["+".join(ops), _DTYPE_GROUPS.get(frozenset(dtypes), "/".join(dtypes))]))
    words = [_in_words(need, ops) for need in needs if not need.startswith("dtype ") and need != "integers"]
    text = f"{subject}: {symptom}"
    if words:
        joint = (
            "on" if words[0].startswith(("MIN", "a ", "an ", "invalid")) or words[0] in SPECIALS else "with"
        )
        text += f" {joint} {', '.join(dict.fromkeys(words))}"
    return f"{text} after {optimiser}" if optimiser else text


def _in_words(need: str, ops: Sequence[str]) -> str:
    if need.startswith("invalid "):
        return f"invalid input ({need.partition(': ')[2]})"
    first, _, rest = need.partition(" ")
    words = rest if first in ops and len(ops) == 1 else need
    if words.endswith("zero divisor") and len(ops) == 1:
        return f"a {words}"
    return "an empty tensor" if words == "empty tensor" else words
