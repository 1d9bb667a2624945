"""Turning a minimised failure into evidence: naming it, and testing which conditions it depends on."""

import platform
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from onnxfuzz.case.model import Case
from onnxfuzz.case.processors import emulated
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Died, Returned
from onnxfuzz.errors import OutOfTime
from onnxfuzz.generate.editor import Editor, Example, steering
from onnxfuzz.generate.retype import data_dtypes
from onnxfuzz.kernels.division import ZERO_DIVISOR
from onnxfuzz.kernels.dtypes import NAMES
from onnxfuzz.ops.registry import OPS
from onnxfuzz.oracle.judge import examine
from onnxfuzz.oracle.located import location_to_report
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage import naming
from onnxfuzz.triage.claims import claims_of
from onnxfuzz.triage.cpu_provider import on_the_cpu_provider
from onnxfuzz.triage.derive import needs_optimiser, optimisers_at_fault, with_other_dtypes
from onnxfuzz.triage.evidence import Evidence, is_defined
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.needs import other_arithmetic
from onnxfuzz.triage.probe import Confirmed, Probe
from onnxfuzz.triage.reduce import neighbours
from onnxfuzz.triage.wording import manner

_MOST_KEPT_BYTES = 8 << 20
"""The size up to which the original case is stored. A larger one is a file that the user already has."""


def named(probe: Probe, example: Example, confirmed: Confirmed, minimal: bool) -> Evidence:
    """Build the evidence for a failure, with its id and the details that take few or no further runs."""
    engine, case, (verdict, reproduced, attempts) = probe.engine, example.case, confirmed
    outcome = verdict.outcome
    optimised, optimiser = False, ""
    with suppress(OutOfTime):  # A confirmed failure is reported even if there is no time to attribute it.
        optimised = confirmed.steady and needs_optimiser(probe, example, verdict)
        optimiser = "+".join(optimisers_at_fault(probe, example, verdict)) if optimised else ""
    name = naming.name_of(engine.name, example, verdict, optimiser, optimised)
    finding = Finding(
        id=name.id,
        kind=verdict.kind,
        engine=engine.name,
        ops=tuple(case.graph.ops),
        title=naming.title(name.ops, (), name.symptom, name.decisive, optimiser),
        symptom=verdict.symptom,
        needs=name.needs,
        detail=verdict.detail,
        version=engine.version,
        platform="Linux aarch64, under qemu" if emulated(case.options.cpu) else _platform(),
        dtypes=tuple(NAMES[dtype] for dtype in data_dtypes(Editor.of(case))),
        special=name.special,
        rule=_rule(example, name.ops[:1] if len(name.ops) == 1 else ()),
        optimiser=optimiser,
        reproduced=reproduced,
        attempts=attempts,
        minimal=minimal,
        asan=engine.asan,
        crash=outcome.crash if isinstance(outcome, Died) else None,
        location=location_to_report(engine, case, verdict, optimiser if optimised else None),
        worst=verdict.worst,
        cpu=case.options.cpu,
    )
    actual = tuple(outcome.outputs) if isinstance(outcome, Returned) else None
    defined = is_defined(example.expected)
    small = sum(x.nbytes for x in probe.original.tensors().values()) <= _MOST_KEPT_BYTES
    return Evidence(finding, case, probe.original if small else case, verdict.expected, actual, defined)


def described(
    probe: Probe, example: Example, confirmed: Confirmed, evidence: Evidence, others: Sequence[Engine]
) -> Evidence:
    """Add everything else that a report says to `evidence`. This takes many more runs than `named` does."""
    finding, verdict, engine = evidence.finding, confirmed.verdict, probe.engine
    name = naming.name_of(
        engine.name, example, verdict, finding.optimiser, naming.OPTIMISER_ON in finding.needs
    )
    failure = Experiment(probe, example, verdict)
    dtypes, dtype_matters = _failing_dtypes(failure)
    tested = finding.minimal and not finding.flaky
    matters = _what_matters(probe, failure) if tested and confirmed.steady else {}
    words = [_with_source(need, example.case, matters) for need in name.decisive]
    passing = _nearest_passing(probe, example) if finding.minimal and verdict.kind != "hang" else None
    verdicts = {other.spec: examine(other, example.case).kind for other in others if other is not engine}
    node = _first_wrong_node(probe, example, verdict) if confirmed.steady else None
    finding = replace(
        finding,
        rule=finding.rule or _rule(example, [example.case.graph.nodes[-1 if node is None else node].op]),
        releases={other.spec: other.version for other in (engine, *others)} if verdicts else {},
        title=naming.title(name.ops, dtypes if dtype_matters else (), name.symptom, words, finding.optimiser),
        dtypes=tuple(dtypes),
        node="" if node is None else f"{example.case.graph.nodes[node].op} (node {node})",
        matters=matters,
        on_the_cpu=on_the_cpu_provider(engine, failure) is not None,
        claims=claims_of(failure, finding.cause) if tested and finding.cause else (),
        nearest_passing=passing[0] if passing else "",
        engines={engine.spec: verdict.kind, **verdicts} if verdicts else {},
    )
    return replace(evidence, finding=finding, passing=passing[1] if passing else None)


@cache
def _platform() -> str:
    return f"{platform.system()} {platform.machine()}, {' '.join(platform.libc_ver())}"


def _with_source(need: str, case: Case, matters: dict[str, str]) -> str:
    """Reword "zero divisor" as "fed zero divisor" if the engine handles a constant zero correctly."""
    caught = ("passes", "rejected")
    fed = any(matters.get(f"{name} constant") in caught for name in case.graph.nodes[0].inputs[1:2])
    return need.replace(ZERO_DIVISOR, f"fed {ZERO_DIVISOR}") if fed else need


def _rule(example: Example, ops: Sequence[str]) -> str:
    if example.expected.invalid:
        return f"The model is invalid ({example.expected.invalid}). A runtime should reject it with an error."
    keys = {node.op: node.key for node in example.case.graph.nodes}
    return " ".join(f"{op}: {OPS[key].rule}" for op in ops if (key := keys.get(op, op)) in OPS)


def _first_wrong_node(probe: Probe, example: Example, like: Verdict) -> int:
    """Return the index of the first node at which the graph, cut off after that node, fails like `like`."""
    nodes = example.case.graph.nodes
    for index, node in enumerate(nodes[:-1]):
        editor = Editor.of(example.case)
        editor.declared = {**probe.ports, **editor.declared}
        editor.outputs = [
            name for name in node.outputs if name in example.expected.values or name in probe.ports
        ]
        if (
            editor.outputs
            and not probe.stop()
            and manner(probe.verdict(editor.seal(), like=like)) == manner(like)
        ):
            return index
    return len(nodes) - 1


def _failing_dtypes(failure: Experiment) -> tuple[list[str], bool]:
    """Return the dtypes with which the case fails, and whether there is a dtype with which it does not."""
    present, example = [NAMES[x] for x in data_dtypes(failure.facts.editor)], failure.example
    if len(present) != 1 or example.expected.unknown or failure.verdict.kind == "hang":
        return present, True
    alike = {present[0]: True}
    for name, other in with_other_dtypes(failure, present[0]):
        if bool(other.example.expected.invalid) == bool(example.expected.invalid):
            apart = failure.manner[0] == "wrong value" and other_arithmetic(example, other.example)
            alike[name] = other.manner == failure.manner and not apart
    return [name for name in NAMES.values() if alike.get(name)], not all(alike.values())


def _what_matters(probe: Probe, failure: Experiment) -> dict[str, str]:
    def effect(verdict: Verdict) -> str:
        if manner(verdict) == failure.manner:
            return "fails too"
        return "passes" if verdict.kind in ("ok", "unchecked") else verdict.kind

    return {
        words: effect(probe.verdict(editor.seal())) for words, editor in _variations(probe, failure.example)
    }


def _variations(probe: Probe, example: Example) -> Iterator[tuple[str, Editor]]:
    case, support = example.case, probe.engine.support
    options = case.options
    if support.optimiser:
        changed = options._replace(optimise=not options.optimise)
        yield f"optimiser {'on' if changed.optimise else 'off'}", Editor.of(case._replace(options=changed))
    if support.threads:
        changed = options._replace(threads=4 if options.threads == 1 else 1)
        yield "4 threads" if changed.threads > 1 else "1 thread", Editor.of(case._replace(options=changed))
    steers = steering(case.graph.nodes)
    for name in [name for name in case.tensors() if name not in steers][:8]:
        editor = Editor.of(case)
        editor.fed ^= {name}
        editor.symbolic.pop(name, None)
        yield f"{name} {'fed' if name in editor.fed else 'constant'}", editor


def _nearest_passing(probe: Probe, example: Example) -> tuple[str, Case] | None:
    for words, neighbour in neighbours(example, probe.ports):
        if probe.stop():
            break
        if probe.verdict(neighbour).kind == "ok":
            return words, neighbour.case
    return None
