"""Turning evidence into a stored finding."""

import dataclasses
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from onnxfuzz.case import codec
from onnxfuzz.case.folder import write_folder
from onnxfuzz.case.model import Array
from onnxfuzz.engines import environments, registry
from onnxfuzz.engines.engine import Engine
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.report import repro, trial
from onnxfuzz.report.markdown import bug_report
from onnxfuzz.report.values import write_values
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.store import Store, Stored, finding_text


def publish(
    store: Store,
    evidence: Evidence,
    engine: Engine,
    *,
    replace: bool = False,
    given: Sequence[Array] | None = None,
) -> Stored:
    """Store a finding that has just failed. One of the same id stays, unless only this one is minimal.

    `given` are a user's expected outputs of the original case.
    """
    store.add(evidence.finding, lambda folder: _write(folder, evidence, engine, given), replace=replace)
    return store.seen(evidence.finding.id)


def _write(folder: Path, evidence: Evidence, engine: Engine, given: Sequence[Array] | None) -> None:
    case, adapter = evidence.case, engine.adapter
    evidence = _amended(
        evidence,
        found=evidence.finding.found or datetime.now(UTC).isoformat(timespec="seconds"),
        version=evidence.finding.version or engine.version,
    )
    judged_by_given = case.graph is evidence.original.graph and evaluate(case).outputs is None
    write_folder(case, folder, given if judged_by_given else None)
    if adapter.model_file != "model.onnx":
        (folder / adapter.model_file).write_bytes(adapter.lower(case.graph))
    (folder / "original.onnx").write_bytes(codec.encode(evidence.original))
    if evidence.passing is not None:
        (folder / "passing.onnx").write_bytes(codec.encode(evidence.passing))
    write_values(folder, evidence)
    script, fails = _first_that_fails(folder, evidence, engine)
    evidence = _amended(evidence, repro_fails=fails)
    (folder / "repro.py").write_text(script, "utf-8")
    (folder / "report.md").write_text(bug_report(evidence, script), "utf-8")
    (folder / "finding.json").write_text(
        finding_text(evidence.finding, case.options._asdict(), evidence.defined), "utf-8"
    )


def _amended(evidence: Evidence, **fields: Any) -> Evidence:
    return dataclasses.replace(evidence, finding=dataclasses.replace(evidence.finding, **fields))


def _first_that_fails(folder: Path, evidence: Evidence, engine: Engine) -> tuple[str, bool | None]:
    """Or else the plainest script, with what it did."""
    timeout = max(engine.timeout, 2)
    env = environments.variables(registry.parse(engine.spec), engine.adapter) if evidence.finding.asan else {}
    tried: list[tuple[str, bool | None]] = []
    for script in repro.scripts(evidence, engine.adapter, timeout):
        (folder / "repro.py").write_text(script, "utf-8")
        fails = trial.fails(folder, engine.python, evidence.finding, timeout, env)
        if fails:
            return script, True
        tried.append((script, fails))
    return tried[0]
