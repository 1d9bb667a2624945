"""From a failing case to its causes: confirm, minimise, name, and look for what the first cause hid."""

import platform
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from onnxfuzz.case.model import Array, Case, Port
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Died, Returned
from onnxfuzz.generate.draft import Draft, Trial
from onnxfuzz.kernels.division import ZERO_DIVISOR
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature
from onnxfuzz.oracle.judge import examine
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage import attribution, naming
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.facts import facts_of
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.minimise import Minimiser
from onnxfuzz.triage.probe import Probe, manner

_ATTEMPTS = 3
_FLAKY_ATTEMPTS = 12
_MOST_CAUSES = 4


def investigate(
    engine: Engine,
    case: Case,
    *,
    given: Sequence[Array] | None = None,
    seconds: float = 30,
    others: Sequence[Engine] = (),
) -> list[Evidence]:
    """One piece of evidence per cause; none if the case does not fail in a fresh process."""
    deadline = time.monotonic() + seconds
    return list(causes(engine, case, lambda: time.monotonic() > deadline, given=given, others=others))


def causes(
    engine: Engine,
    case: Case,
    stop: Callable[[], bool],
    *,
    given: Sequence[Array] | None = None,
    others: Sequence[Engine] = (),
) -> Iterator[Evidence]:
    """`investigate`, one cause at a time. When told to `stop`, it gives the cause as far as it got."""
    probe = Probe(engine, case, given, stop)
    trial: Trial | None = Trial(case, evaluate(case))
    seen: set[str] = set()
    while trial is not None and len(seen) < _MOST_CAUSES:
        with np.errstate(all="ignore"):
            evidence = _first_cause(probe, trial, others)
        if evidence is None or evidence.finding.id in seen or (seen and not evidence.finding.minimal):
            return
        seen.add(evidence.finding.id)
        yield evidence
        with np.errstate(all="ignore"):
            trial = _without_cause(probe, trial, evidence.finding)


def _first_cause(probe: Probe, trial: Trial, others: Sequence[Engine]) -> Evidence | None:
    confirmed = _confirm(probe, trial)
    if confirmed is None:
        # State that leaks from one run into the next shows only on a second run.
        case = trial.case._replace(options=trial.case.options._replace(runs=3))
        trial = Trial(case, trial.expected)
        confirmed = _confirm(probe, trial)
    if confirmed is None:
        return None
    verdict, reproduced, attempts = confirmed
    tries = 1 if reproduced == attempts else min(2 * attempts // reproduced + 1, 8)
    for fresh in (False, True):
        # The second round is for a failure that leaned on what earlier cases left in the process.
        minimiser = _minimiser(probe, trial, verdict, tries, fresh)
        minimal = minimiser.run()
        smallest = Trial(*_tidied(probe, minimiser.best, verdict))
        again = confirmed if verdict.kind == "hang" and probe.stop() else _confirm(probe, smallest, verdict)
        if again is not None:
            minimiser.best = smallest
            return _evidence(probe, minimiser, again, minimal, others)
    minimiser.best = trial
    return _evidence(probe, minimiser, confirmed, False, others)


def _confirm(probe: Probe, trial: Trial, like: Verdict | None = None) -> tuple[Verdict, int, int] | None:
    """The failure as fresh processes show it, how many of them did, and how many were tried."""
    failures: list[Verdict] = []
    attempts = 0
    while attempts < (_ATTEMPTS if len(failures) == attempts else _FLAKY_ATTEMPTS):
        verdict = probe.verdict(trial, fresh=True)
        attempts += 1
        if verdict.is_finding and manner(verdict) == manner(like := like or verdict):
            failures.append(verdict)
        if verdict.kind == "hang" or (probe.stop() and (failures or attempts >= _ATTEMPTS)):
            break
    return (failures[0], len(failures), attempts) if failures else None


def _minimiser(probe: Probe, trial: Trial, like: Verdict, tries: int, fresh: bool) -> Minimiser:
    steady = tries == 1 and like.kind != "hang"
    optimised = steady and attribution.needs_optimiser(probe, trial, like)
    at_fault = attribution.optimisers_at_fault(probe, trial, like) if optimised else []
    disabled = (*trial.case.options.disabled, *at_fault)

    def still_fails(candidate: Trial) -> bool:
        if not probe.fails_like(candidate, like, tries=tries, fresh=fresh):
            return False
        if not at_fault or manner(probe.verdict(candidate, disabled=disabled)) != manner(like):
            return True
        # An optimiser that merely led to a faulty kernel, as constant folding does, is not the cause.
        return like.kind != "mismatch" and not attribution.needs_optimiser(probe, candidate, like)

    by_value = naming.family(like.symptom) == "wrong value"
    return Minimiser(trial, still_fails, by_value=by_value, ports=probe.ports, observe=probe.observe)


def _tidied(probe: Probe, trial: Trial, like: Verdict) -> Trial:
    """With no optimiser left disabled, and a lone node's operands named as the specification names them."""
    case = trial.case._replace(options=trial.case.options._replace(disabled=()))
    node = case.graph.nodes[0]
    sig = signature(OPS[node.op], case.graph.opset) if node.op in OPS else None
    if len(case.graph.nodes) == 1 and sig is not None and sig.outputs and not sig.variadic:
        formal = [*zip(node.inputs, sig.inputs, strict=False), *zip(node.outputs, sig.outputs, strict=False)]
        names = {"": ""} | {name: operand.name for name, operand in formal if name}
        if len(set(names.values())) == len(names) and names.keys() >= {*node.inputs, *node.outputs}:
            draft = Draft.of(case)
            draft.nodes = [
                node._replace(
                    inputs=tuple(map(names.__getitem__, node.inputs)),
                    outputs=tuple(map(names.__getitem__, node.outputs)),
                )
            ]
            draft.tensors = {names[name]: draft.tensors[name] for name in node.inputs if name}
            draft.fed = {names[name] for name in draft.fed if name in names}
            draft.symbolic = {names[name]: axes for name, axes in draft.symbolic.items() if name in names}
            draft.declared = {names[n]: Port(names[n], *draft.declared[n][1:]) for n in draft.outputs}
            draft.outputs = list(draft.declared)
            case = draft.seal().case
    tidy = Trial(case, evaluate(case))
    return tidy if like.kind == "hang" or manner(probe.verdict(tidy)) == manner(like) else trial


def _evidence(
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


def _without_cause(probe: Probe, trial: Trial, finding: Finding) -> Trial | None:
    """A case like `trial` that lacks something the finding needs, and fails all the same."""
    if finding.kind == "hang" or finding.flaky:
        return None
    if finding.optimiser:
        options = trial.case.options
        case = trial.case._replace(
            options=options._replace(disabled=(*options.disabled, *finding.optimiser.split("+")))
        )
        return Trial(case, trial.expected) if probe.verdict(Trial(case, trial.expected)).is_finding else None
    facts = facts_of(trial)
    needs = (facts.dangers | facts.choices).intersection(finding.needs)
    for _, other in Minimiser(trial, lambda _: False, ports=probe.ports).neighbours():
        if probe.stop():
            break
        remains = set(finding.ops) <= set(other.case.graph.ops) and needs <= facts_of(other).all()
        if not remains and probe.verdict(other).is_finding:
            return other
    return None
