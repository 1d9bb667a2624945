"""The causes that a campaign has met, so that it spends little on what it already knows."""

from dataclasses import dataclass

from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Died
from onnxfuzz.generate.draft import Draft, Trial
from onnxfuzz.generate.retype import data_dtypes
from onnxfuzz.kernels.dtypes import NAMES
from onnxfuzz.native.crash import Crash
from onnxfuzz.oracle.judge import assess
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage import naming
from onnxfuzz.triage.facts import facts_of, is_danger, wording
from onnxfuzz.triage.finding import Finding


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
    dangerous: bool
    """It needs a hazard, an illegal operand or an empty tensor."""
    hits: int = 0

    def covers(self, ops: frozenset[str], facts: frozenset[str]) -> bool:
        return (
            self.ops <= ops and self.needs <= facts and (not self.dtypes or not self.dtypes.isdisjoint(facts))
        )


class Causes:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._causes: list[Cause] = []
        self._fatal: list[Cause] = []

    def learn(self, finding: Finding, seen_in: Trial | None = None, seen_as: Verdict | None = None) -> None:
        """`seen_in` is a case, failing as `seen_as`, that was minimised to the finding.

        The minimiser may have put a plainer operator, dtype or activation in the place of its own.
        """
        needs = frozenset(need for need in finding.needs if not need.startswith("dtype "))
        ops = frozenset(naming.named_ops(finding.ops))
        typed = len(needs) < len(finding.needs) or finding.kind == "mismatch"
        dtypes = frozenset(f"dtype {name}" for name in finding.dtypes if typed)
        if seen_in is not None:
            facts = _facts(seen_in)
            if typed and dtypes.isdisjoint(facts):
                dtypes = frozenset(fact for fact in facts if fact.startswith("dtype "))
            ops, needs = (
                ops.intersection(seen_in.case.graph.ops) or frozenset(seen_in.case.graph.ops),
                needs & facts,
            )
        symptom = naming.family((seen_as or finding).symptom)
        words = _words_of(seen_as) if seen_as else _words(finding.kind, finding.detail, finding.crash)
        cause = Cause(finding, symptom, ops, needs, dtypes, words, any(map(is_danger, needs)))
        key = (finding.id, symptom, ops, needs, dtypes, words)
        if finding.minimal and all(
            key != (c.finding.id, c.symptom, c.ops, c.needs, c.dtypes, c.words) for c in self._causes
        ):
            self._causes.append(cause)
            self._causes.sort(key=lambda c: -len(c.needs) - len(c.ops))
            if finding.kind in ("crash", "div-signal", "hang") and not finding.optimiser and needs:
                self._fatal.append(cause)

    def explain(self, trial: Trial, verdict: Verdict) -> Cause | None:
        symptom = naming.family(verdict.symptom)
        alike = [cause for cause in self._causes if cause.symptom == symptom]
        ops = frozenset(trial.case.graph.ops)
        facts = _facts(trial) if any(cause.ops <= ops for cause in alike) else frozenset()
        for cause in alike:
            finding = cause.finding
            if finding.optimiser:
                fits = cause.ops <= ops and self._cured_without(trial, finding.optimiser)
            else:
                fits = cause.covers(ops, facts) and cause.words == _words_of(verdict)
            if fits:
                cause.hits += 1
                return cause
        return None

    def surely_fatal(self, trial: Trial) -> bool:
        """Whether the case has all that a crash or hang needs which this campaign has met several times."""
        case, expected = trial
        ops = frozenset([node.op for node in case.graph.nodes])
        causes = [cause for cause in self._fatal if cause.hits >= 2 and cause.ops <= ops]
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
        causes = [c for c in self._causes if c.hits >= 20 and c.symptom == "wrong value" and c.needs]
        ops, facts = frozenset(trial.case.graph.ops), _facts(trial) if causes else frozenset()
        return any(not cause.finding.optimiser and cause.covers(ops, facts) for cause in causes)

    def _cured_without(self, trial: Trial, optimiser: str) -> bool:
        case = trial.case._replace(options=trial.case.options._replace(disabled=tuple(optimiser.split("+"))))
        return not assess(self._engine, case, trial.expected, self._engine.run(case)).is_finding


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
    return wording(detail.partition(": ")[2])[-60:] if kind == "error" else ""


def _words_of(verdict: Verdict) -> str:
    return _words(
        verdict.kind, verdict.detail, verdict.outcome.crash if isinstance(verdict.outcome, Died) else None
    )
