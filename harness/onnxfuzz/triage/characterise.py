"""Turning a minimised failure into evidence: its name, and what matters to it."""

import platform
from collections.abc import Sequence
from dataclasses import replace

from onnxfuzz.case.model import Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Died, Returned
from onnxfuzz.generate.draft import Trial
from onnxfuzz.kernels.division import ZERO_DIVISOR
from onnxfuzz.ops.registry import OPS
from onnxfuzz.oracle.judge import examine
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage import attribution, naming
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.facts import facts_of
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.minimise import Minimiser
from onnxfuzz.triage.probe import Probe


def evidence_of(
    probe: Probe,
    minimiser: Minimiser,
    confirmed: tuple[Verdict, int, int],
    minimal: bool,
    others: Sequence[Engine],
) -> Evidence:
    trial, engine = minimiser.best, probe.engine
    case, (verdict, reproduced, attempts) = trial.case, confirmed
    outcome = verdict.outcome
    facts = facts_of(trial)
    probing = verdict.kind != "hang" and reproduced == attempts
    optimised = probing and attribution.needs_optimiser(probe, trial, verdict)
    optimiser = "+".join(attribution.optimisers_at_fault(probe, trial, verdict)) if optimised else ""
    setting = [naming.OPTIMISER_ON] if optimised else [] if case.options.optimise else [naming.OPTIMISER_OFF]
    dtypes, dtype_matters = attribution.failing_dtypes(probe, trial, verdict)
    matters = attribution.what_matters(probe, trial, verdict) if probing and minimal else {}

    ops = naming.named_ops(list(dict.fromkeys(node.op for node in case.graph.nodes)))
    if trial.expected.invalid:
        ops = [op for op in ops if trial.expected.invalid.startswith(f"{op}:")] or ops
    decisive = naming.decisive(facts, verdict.kind, optimiser)
    special = naming.special_of(facts)
    loose = optimiser or decisive[:1] == [special] or any(need.startswith("invalid ") for need in decisive)
    cause = [
        *decisive,
        *(() if loose else facts.dtypes),
        *([f"optimiser {optimiser}"] if optimiser else setting),
    ]
    words = [_with_source(need, case, matters) for need in decisive] + ([] if optimiser else setting)
    passing = _nearest_passing(probe, minimiser) if minimal and verdict.kind != "hang" else None
    finding = Finding(
        id=naming.finding_id(engine.name, verdict.symptom, ops, cause),
        kind=verdict.kind,
        engine=engine.name,
        ops=tuple(case.graph.ops),
        title=naming.title(ops, dtypes if dtype_matters else (), verdict.symptom, words, optimiser),
        symptom=verdict.symptom,
        needs=(*sorted(facts.all()), *setting),
        detail=verdict.detail,
        version=engine.version,
        platform=f"{platform.system()} {platform.machine()}, {' '.join(platform.libc_ver())}",
        dtypes=tuple(dtypes),
        special=special,
        rule=_rule(trial, ops),
        node=attribution.first_wrong_node(probe, trial, verdict) if probing else "",
        optimiser=optimiser,
        matters=matters,
        nearest_passing=passing[0] if passing else "",
        reproduced=reproduced,
        attempts=attempts,
        minimal=minimal,
        asan=engine.asan,
        crash=outcome.crash if isinstance(outcome, Died) else None,
        worst=verdict.worst,
    )
    if others := [other for other in others if other is not engine]:
        verdicts = {other.spec: examine(other, case).kind for other in others}
        finding = replace(finding, engines={engine.spec: verdict.kind, **verdicts})
    actual = tuple(outcome.outputs) if isinstance(outcome, Returned) else None
    defined = not trial.expected.invalid and not trial.expected.undefined
    return Evidence(
        finding, case, probe.original, verdict.expected, actual, defined, passing[1] if passing else None
    )


def _with_source(need: str, case: Case, matters: dict[str, str]) -> str:
    """Say "fed zero divisor" where a constant one is caught."""
    caught = (attribution.PASSES, "rejected")
    fed = any(matters.get(f"{name} constant") in caught for name in case.graph.nodes[0].inputs[1:2])
    return need.replace(ZERO_DIVISOR, f"fed {ZERO_DIVISOR}") if fed else need


def _rule(trial: Trial, ops: Sequence[str]) -> str:
    if trial.expected.invalid:
        return f"The model is invalid ({trial.expected.invalid}). A runtime should reject it with an error."
    return " ".join(f"{op}: {OPS[op].rule}" for op in ops if op in OPS)


def _nearest_passing(probe: Probe, minimiser: Minimiser) -> tuple[str, Case] | None:
    for words, neighbour in minimiser.neighbours():
        if probe.stop():
            break
        if probe.verdict(neighbour).kind == "ok":
            return words, neighbour.case
    return None
