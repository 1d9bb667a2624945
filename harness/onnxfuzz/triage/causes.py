"""The causes that a campaign has met, so that it spends little on what it already knows."""

from dataclasses import dataclass, field

from onnxfuzz.case.model import Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Died
from onnxfuzz.generate.draft import Draft, Trial
from onnxfuzz.generate.retype import data_dtypes
from onnxfuzz.kernels.dtypes import NAMES
from onnxfuzz.native.crash import Crash
from onnxfuzz.oracle.judge import assess
from onnxfuzz.oracle.specials import SPECIALS
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage import naming
from onnxfuzz.triage.facts import (
    LARGE_VALUES,
    SCALES,
    complaint,
    dangers_of,
    facts_of,
    is_emptiness,
    is_mode,
    wording,
)
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.reducers.nodes import beginnings
from onnxfuzz.triage.reducers.stand_ins import TYPICAL

_VARIANTS = 16
"""The most descriptions of one finding that are kept."""


@dataclass
class Cause:
    """The cases that a finding accounts for: those that fail in its way and have all that it needs."""

    finding: Finding
    symptom: str
    ops: frozenset[str]
    needs: frozenset[str]
    dtypes: frozenset[str]
    """Any one of these, unless empty."""
    words: str
    hits: int = field(default=0, compare=False)
    dangerous: bool = field(default=False, compare=False)
    """It needs a hazard, an illegal operand or an empty tensor. The first hit tells."""

    def covers(self, ops: frozenset[str], facts: frozenset[str]) -> bool:
        return (
            self.ops <= ops and self.needs <= facts and (not self.dtypes or not self.dtypes.isdisjoint(facts))
        )


class Causes:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._causes: list[Cause] = []
        self._fatal: list[Cause] = []
        self._frequent: list[Cause] = []

    def learn(self, finding: Finding) -> None:
        self._add(_described(finding))

    def learn_variant(self, finding: Finding, minimal: Case, seen_in: Trial, seen_as: Verdict) -> None:
        """`seen_in`, which fails as `seen_as`, was minimised to `minimal`, a case of the finding.

        The minimiser may have put a plainer operator, dtype or activation in the place of its own.
        """
        cause, facts, graph = _described(finding), _facts(seen_in), seen_in.case.graph
        # A stand-in keeps the name of the result.
        results = {name for node in minimal.graph.nodes if node.op in TYPICAL for name in node.outputs}
        replaced = {node.op for node in graph.nodes if not results.isdisjoint(node.outputs)}
        cause.ops = cause.ops.intersection(graph.ops).union(replaced) or frozenset(graph.ops)
        cause.needs &= facts
        if cause.dtypes and cause.dtypes.isdisjoint(facts):
            cause.dtypes = frozenset(fact for fact in facts if fact.startswith("dtype "))
        cause.symptom, cause.words = naming.family(seen_as.symptom), _words_of(seen_as)
        self._add(cause)

    def explain(self, trial: Trial, verdict: Verdict) -> Cause | None:
        cause = self._match(trial, verdict) or self._earlier(trial, verdict)
        if cause is not None:
            self._hit(cause, trial)
        return cause

    def surely_fatal(self, trial: Trial) -> bool:
        """Whether the case has all that a crash or hang needs which this campaign has met several times."""
        if not self._fatal:
            return False
        case, expected = trial
        ops = frozenset([node.op for node in case.graph.nodes])
        causes = [cause for cause in self._fatal if cause.ops <= ops]
        if not causes:
            return False
        # The full facts are slow to gather. A cause without a danger is worth them once it is frequent.
        signs = {f"{node.op} {hazard}" for node, hazard in expected.hazards}
        odd = expected.invalid or any(not x.size for x in expected.values.values())
        causes = [c for c in causes if odd or signs & c.needs or (c.hits >= 50 and not c.dangerous)]
        facts = _facts(trial) if causes else frozenset()
        return any(cause.covers(ops, facts) for cause in causes)

    def familiar(self, trial: Trial) -> bool:
        """Whether the case has all that a wrong value needs which this campaign has met very often."""
        ops = frozenset(trial.case.graph.ops)
        causes = [cause for cause in self._frequent if cause.ops <= ops]
        facts = _facts(trial) if causes else frozenset()
        return any(cause.covers(ops, facts) for cause in causes)

    def _match(self, trial: Trial, verdict: Verdict) -> Cause | None:
        symptom, words = naming.family(verdict.symptom), _words_of(verdict)
        ops = frozenset(trial.case.graph.ops)
        alike = [c for c in self._causes if c.symptom == symptom and c.words == words and c.ops <= ops]
        facts = _facts(trial) if any(cause.needs or cause.dtypes for cause in alike) else frozenset()
        suspects: dict[str, Cause] = {}
        for cause in (cause for cause in alike if cause.covers(ops, facts)):
            optimiser = cause.finding.optimiser
            if not optimiser or (optimiser not in suspects and self._cured_without(trial, optimiser)):
                return cause
            suspects.setdefault(optimiser, cause)
        # Where one faulty optimiser is disabled, the next may get to do the same harm.
        if len(suspects) > 1 and self._cured_without(trial, "+".join(suspects)):
            return next(iter(suspects.values()))
        return None

    def _earlier(self, trial: Trial, verdict: Verdict) -> Cause | None:
        """The known cause of a wrong shape inside the graph, which later nodes trip over in many ways."""
        if verdict.kind not in ("error", "mismatch") or verdict.symptom == "wrong shape":
            return None
        ops = frozenset(trial.case.graph.ops)
        ends = {op for c in self._causes if c.symptom == "wrong shape" and c.ops <= ops for op in c.ops}
        for draft in beginnings(trial, ends):
            part = draft.seal()
            found = assess(self._engine, *part, self._engine.run(part.case))
            if found.is_finding:
                return self._match(part, found) if found.symptom == "wrong shape" else None
        return None

    def _add(self, cause: Cause) -> None:
        own = [other for other in self._causes if other.finding.id == cause.finding.id]
        if not cause.finding.minimal or cause in own:
            return
        if len(own) >= _VARIANTS:
            idlest = min(own, key=lambda other: other.hits)
            for causes in (self._causes, self._fatal, self._frequent):
                causes[:] = [other for other in causes if other is not idlest]
        self._causes.append(cause)
        self._causes.sort(key=lambda c: -len(c.needs) - len(c.ops))

    def _hit(self, cause: Cause, trial: Trial) -> None:
        cause.hits += 1
        if cause.finding.optimiser or not cause.needs:
            return
        if cause.hits == 2 and cause.finding.kind in ("crash", "div-signal", "hang"):
            cause.dangerous = not cause.needs.isdisjoint(dangers_of(trial).difference(SPECIALS))
            self._fatal.append(cause)
        if cause.hits == 20 and cause.symptom == "wrong value":
            self._frequent.append(cause)

    def _cured_without(self, trial: Trial, optimiser: str) -> bool:
        options = trial.case.options
        case = trial.case._replace(
            options=options._replace(disabled=(*options.disabled, *optimiser.split("+")))
        )
        return not assess(self._engine, case, trial.expected, self._engine.run(case)).is_finding


def _described(finding: Finding) -> Cause:
    ops = frozenset(naming.named_ops(finding.ops))
    needs = frozenset(need for need in finding.needs if not need.startswith("dtype "))
    typed = len(needs) < len(finding.needs) or finding.kind == "mismatch"
    if finding.optimiser:
        # That the case passes without the optimiser says more than its attributes do.
        needs, typed = (
            frozenset(need for need in needs if is_emptiness(need) or is_mode(need) or need in SCALES),
            False,
        )
        if finding.kind == "error":
            ops = ops.difference(TYPICAL)  # The runtime's words tell such causes apart.
    elif finding.special and finding.kind == "mismatch":
        needs, typed = frozenset([finding.special]), False
    elif finding.kind == "mismatch" and LARGE_VALUES in needs and any(map(is_mode, needs)):
        needs = frozenset(need for need in needs if not need.endswith(">1"))  # They built up the value.
    dtypes = frozenset(f"dtype {name}" for name in finding.dtypes if typed)
    words = _words(finding.kind, finding.detail, finding.crash)
    return Cause(finding, naming.family(finding.symptom), ops, needs, dtypes, words)


def _facts(trial: Trial) -> frozenset[str]:
    dtypes = {f"dtype {NAMES[dtype]}" for dtype in data_dtypes(Draft.of(trial.case))}
    return (
        facts_of(trial).all()
        | dtypes
        | {naming.OPTIMISER_ON if trial.case.options.optimise else naming.OPTIMISER_OFF}
    )


def _words(kind: str, detail: str, crash: Crash | None) -> str:
    """What the runtime said, which tells apart failures of one operator that need nothing in particular."""
    if crash is not None:
        return crash.division or ("" if crash.signal == "SIGSEGV" else wording(crash.reason))
    return complaint(detail.partition(": ")[2])[-60:] if kind == "error" else ""


def _words_of(verdict: Verdict) -> str:
    return _words(
        verdict.kind, verdict.detail, verdict.outcome.crash if isinstance(verdict.outcome, Died) else None
    )
