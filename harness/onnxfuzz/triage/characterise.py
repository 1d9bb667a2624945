"""Turning a minimised failure into evidence: its name, and what matters to it."""

import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from onnxfuzz.case.model import Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Died, Returned
from onnxfuzz.errors import OutOfTime
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.generate.retype import data_dtypes
from onnxfuzz.kernels.division import ZERO_DIVISOR
from onnxfuzz.kernels.dtypes import NAMES
from onnxfuzz.ops.registry import OPS
from onnxfuzz.oracle.judge import examine
from onnxfuzz.oracle.located import location_to_report
from onnxfuzz.triage import attribution, naming
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.probe import Confirmed, Probe
from onnxfuzz.triage.reduce import neighbours

_MOST_KEPT_BYTES = 8 << 20
"""Of the case as it was found. A larger one is the user's own file."""


def named(probe: Probe, example: Example, confirmed: Confirmed, minimal: bool) -> Evidence:
    """With its id, and the little that takes no further runs."""
    engine, case, (verdict, reproduced, attempts) = probe.engine, example.case, confirmed
    outcome = verdict.outcome
    optimised, optimiser = False, ""
    with suppress(OutOfTime):  # A confirmed failure is reported even if there is no time to attribute it.
        optimised = confirmed.steady and attribution.needs_optimiser(probe, example, verdict)
        optimiser = "+".join(attribution.optimisers_at_fault(probe, example, verdict)) if optimised else ""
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
        platform=_platform(),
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
    defined = not example.expected.invalid and not example.expected.undefined
    small = sum(x.nbytes for x in probe.original.tensors().values()) <= _MOST_KEPT_BYTES
    return Evidence(finding, case, probe.original if small else case, verdict.expected, actual, defined)


def described(
    probe: Probe, example: Example, confirmed: Confirmed, evidence: Evidence, others: Sequence[Engine]
) -> Evidence:
    """With all that a report says. It takes many more runs than the name does."""
    finding, verdict, engine = evidence.finding, confirmed.verdict, probe.engine
    name = naming.name_of(
        engine.name, example, verdict, finding.optimiser, naming.OPTIMISER_ON in finding.needs
    )
    dtypes, dtype_matters = attribution.failing_dtypes(probe, example, verdict)
    matters = (
        attribution.what_matters(probe, example, verdict) if confirmed.steady and finding.minimal else {}
    )
    words = [_with_source(need, example.case, matters) for need in name.decisive]
    passing = _nearest_passing(probe, example) if finding.minimal and verdict.kind != "hang" else None
    verdicts = {other.spec: examine(other, example.case).kind for other in others if other is not engine}
    node = attribution.first_wrong_node(probe, example, verdict) if confirmed.steady else None
    finding = replace(
        finding,
        rule=finding.rule or _rule(example, [example.case.graph.nodes[-1 if node is None else node].op]),
        releases={other.spec: other.version for other in (engine, *others)} if verdicts else {},
        title=naming.title(name.ops, dtypes if dtype_matters else (), name.symptom, words, finding.optimiser),
        dtypes=tuple(dtypes),
        node="" if node is None else f"{example.case.graph.nodes[node].op} (node {node})",
        matters=matters,
        nearest_passing=passing[0] if passing else "",
        engines={engine.spec: verdict.kind, **verdicts} if verdicts else {},
    )
    return replace(evidence, finding=finding, passing=passing[1] if passing else None)


@cache
def _platform() -> str:
    return f"{platform.system()} {platform.machine()}, {' '.join(platform.libc_ver())}"


def _with_source(need: str, case: Case, matters: dict[str, str]) -> str:
    """Say "fed zero divisor" where a constant one is caught."""
    caught = (attribution.PASSES, "rejected")
    fed = any(matters.get(f"{name} constant") in caught for name in case.graph.nodes[0].inputs[1:2])
    return need.replace(ZERO_DIVISOR, f"fed {ZERO_DIVISOR}") if fed else need


def _rule(example: Example, ops: Sequence[str]) -> str:
    if example.expected.invalid:
        return f"The model is invalid ({example.expected.invalid}). A runtime should reject it with an error."
    keys = {node.op: node.key for node in example.case.graph.nodes}
    return " ".join(f"{op}: {OPS[key].rule}" for op in ops if (key := keys.get(op, op)) in OPS)


def _nearest_passing(probe: Probe, example: Example) -> tuple[str, Case] | None:
    for words, neighbour in neighbours(example, probe.ports):
        if probe.stop():
            break
        if probe.verdict(neighbour).kind == "ok":
            return words, neighbour.case
    return None
