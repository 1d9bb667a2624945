"""From a failing case to its causes: confirm, minimise, name, and look for what the first cause hid."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from onnxfuzz.case.model import Array, Case, Port
from onnxfuzz.engines.engine import Engine
from onnxfuzz.generate.draft import Draft, Trial
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage import attribution, naming
from onnxfuzz.triage.characterise import described, named
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.facts import SCALES, choices_of, dangers_of, facts_of
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.minimise import Minimiser, admitted, neighbours
from onnxfuzz.triage.probe import Confirmed, Probe, manner
from onnxfuzz.triage.reducers.nodes import beginnings
from onnxfuzz.triage.reducers.stand_ins import typical_nodes

_ATTEMPTS = 3
_FLAKY_ATTEMPTS = 12
_MOST_CAUSES = 4


class Known(Protocol):
    """The findings that there are so far."""

    def settles(self, failure: Experiment) -> Experiment | None:
        """What is left of a failure without the causes that need no further look."""

    def identify(self, failure: Experiment, evidence: Evidence) -> Finding | None:
        """The finding that a minimised failure belongs to."""

    def wants_report(self, finding: Finding) -> bool: ...


class _Recognised(Exception):
    """A half-minimised case has turned out to be known."""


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
    return list(causes(Probe(engine, case, given, lambda: time.monotonic() > deadline), others=others))


def causes(probe: Probe, *, others: Sequence[Engine] = (), known: Known | None = None) -> Iterator[Evidence]:
    """Those of the probe's case, one at a time. When told to stop, it gives the cause as far as it got.

    A cause that is `known` gets that finding's id. One that it settles is not minimised, and not given.
    """
    case = probe.original
    trial: Trial | None = Trial(case, evaluate(case))
    seen: set[tuple[str, Cause | None]] = set()
    while trial is not None and len(seen) < _MOST_CAUSES:
        with np.errstate(all="ignore"):
            try:
                evidence = _first_cause(probe, trial, others, known)
            except _Recognised as recognised:
                if len(seen) + 1 == len(seen | {(str(len(seen)), None)}):
                    seen.add((str(len(seen)), None))
                trial = _rest(probe, trial, recognised.args[0], known)
                continue
        if evidence is None or (seen and not evidence.finding.minimal):
            return
        finding = evidence.finding
        if (finding.id, finding.cause) in seen:
            return
        if not set(evidence.case.options.disabled) <= set(case.options.disabled):
            return  # It fails only because the optimiser of an earlier cause was taken away.
        seen.add((finding.id, finding.cause))
        yield evidence
        with np.errstate(all="ignore"):
            trial = _rest(probe, trial, finding, known)


def _rest(probe: Probe, trial: Trial, finding: Finding, known: Known | None) -> Trial | None:
    """A case like `trial` that lacks the finding's trigger, and fails all the same."""
    if finding.kind == "hang" or finding.flaky or finding.cause is None or probe.stop():
        return None
    rest = remainder(Experiment(probe, trial), finding.cause)
    if rest is not None and known is not None:
        rest = known.settles(rest)
    return rest and rest.trial


def _first_cause(probe: Probe, trial: Trial, others: Sequence[Engine], known: Known | None) -> Evidence | None:
    confirmed = _confirm(probe, trial)
    if confirmed is None:
        # State that leaks from one run into the next shows only on a second run.
        case = trial.case._replace(options=trial.case.options._replace(runs=3))
        trial = Trial(case, trial.expected)
        confirmed = _confirm(probe, trial)
    if confirmed is None:
        return None
    if (region := confirmed.verdict.region) and len(region.graph.nodes) < len(trial.case.graph.nodes):
        return _first_cause(probe, Trial(region, evaluate(region)), others, known)
    probe.hanging = confirmed.verdict.kind == "hang"
    for fresh in (False, True):
        # The second round is for a failure that leaned on what earlier cases left in the process.
        best, like, minimal = _minimised(probe, trial, confirmed, fresh, known)
        root = _earlier_failure(probe, best, like) if minimal else None
        if root is not None and (evidence := _first_cause(probe, root, others, known)):
            return evidence
        smallest = _tidied(probe, best, like)
        again = confirmed if like.kind == "hang" and probe.stop() else _confirm(probe, smallest, like)
        if again is not None:
            trial, confirmed = smallest, again
            break
    else:
        minimal = False
    evidence = named(probe, trial, confirmed, minimal)
    finding, failure = evidence.finding, Experiment(probe, trial, confirmed.verdict)
    if known is not None and (same := known.identify(failure, evidence)):
        aliases = tuple(name for name in dict.fromkeys((*same.aliases, finding.id)) if name != same.id)
        finding = replace(finding, id=same.id, aliases=aliases, causes=same.causes, stray_access=same.stray_access)
    if minimal and not finding.causes:
        passes = tuple(filter(None, finding.optimiser.split("+")))
        finding = replace(finding, causes=(cause_of(failure, passes, probe.stop),))
    evidence = replace(evidence, finding=finding)
    if known is not None and not known.wants_report(finding):
        return evidence
    return described(probe, trial, confirmed, evidence, others)


def _minimised(probe: Probe, trial: Trial, confirmed: Confirmed, fresh: bool) -> tuple[Trial, Verdict, bool]:
    """The smallest case, how it fails, and whether minimisation came to its end."""
    like, reproduced, attempts = confirmed
    tries = 1 if reproduced == attempts else min(2 * attempts // reproduced + 1, 8)
    optimised = confirmed.steady and attribution.needs_optimiser(probe, trial, like)
    at_fault = attribution.optimisers_at_fault(probe, trial, like) if optimised else []
    disabled = (*trial.case.options.disabled, *at_fault)

    def still_fails(like: Verdict, candidate: Trial) -> bool:
        if not probe.fails_like(candidate, like, tries=tries, fresh=fresh):
            return False
        if not at_fault or manner(probe.verdict(candidate, disabled=disabled)) != manner(like):
            return True
        # An optimiser that merely led to a faulty kernel, as constant folding does, is not the cause.
        return like.kind != "mismatch" and not attribution.needs_optimiser(probe, candidate, like)

    def minimise(start: Trial, like: Verdict) -> tuple[Trial, Verdict, bool]:
        minimiser = Minimiser(
            start,
            partial(still_fails, like),
            by_value=naming.family(like.symptom) == "wrong value",
            # None is at fault as long as two optimisers would each do the harm.
            rewritten=optimised and bool(probe.engine.optimisers),
            ports=probe.ports,
            observe=probe.observe,
        )
        minimal = minimiser.run()
        return minimiser.best, like, minimal

    best, _, minimal = result = minimise(trial, like)
    scales = facts_of(best).incidental.intersection(SCALES)
    # Each kernel has its own words for scales that the optimiser should not have handed it. It is the same
    # cause if the optimiser does that to a stand-in too, and only with such scales.
    for _, draft in typical_nodes(best) if minimal and at_fault and scales and like.kind == "error" else ():
        other = admitted(draft, best, dangers_of(best))
        if other is None or (verdict := probe.verdict(other)).kind != "error":
            continue
        if not probe.verdict(other, disabled=disabled).is_finding:
            plainer = minimise(other, verdict)
            if plainer[2] and facts_of(plainer[0]).incidental.intersection(SCALES) == scales:
                return plainer
    return result


def _earlier_failure(probe: Probe, minimal: Trial, like: Verdict) -> Trial | None:
    """A first part of the minimal case that fails in another manner.

    A wrong shape makes the next node raise an error, and a wrong index makes it crash. As the case is
    minimal, that node passes on right operands, so the earlier failure is the cause.
    """
    for draft in beginnings(minimal):
        part = draft.seal()
        if not part.expected.invalid and (verdict := probe.verdict(part)).is_finding:
            return None if manner(verdict) == manner(like) else part
    return None


def _confirm(probe: Probe, trial: Trial, like: Verdict | None = None) -> Confirmed | None:
    failures: list[Verdict] = []
    attempts = 0
    while attempts < (_ATTEMPTS if len(failures) == attempts else _FLAKY_ATTEMPTS):
        verdict = probe.verdict(trial, fresh=True)
        attempts += 1
        if verdict.is_finding and manner(verdict) == manner(like := like or verdict):
            failures.append(verdict)
        if verdict.kind == "hang" or (probe.stop() and (failures or attempts >= _ATTEMPTS)):
            break
    return Confirmed(failures[0], len(failures), attempts) if failures else None


def _tidied(probe: Probe, trial: Trial, like: Verdict) -> Trial:
    """With no optimiser left disabled, and a lone node's operands named as the specification names them."""
    case = trial.case._replace(options=trial.case.options._replace(disabled=()))
    node = case.graph.nodes[0]
    sig = signature(OPS[node.key], case.graph.opset) if node.key in OPS else None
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
