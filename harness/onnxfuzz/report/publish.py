"""Turning evidence into a stored finding."""

import dataclasses
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from onnxfuzz.case import codec
from onnxfuzz.case.folder import write_folder
from onnxfuzz.engines.engine import Engine
from onnxfuzz.privacy.door import shareable
from onnxfuzz.report import repro, rerun
from onnxfuzz.report.markdown import bug_report, private_report
from onnxfuzz.report.values import write_values
from onnxfuzz.triage import contents
from onnxfuzz.triage.catalogue import record_of
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.replay import private_folder
from onnxfuzz.triage.store import Store, finding_text
from onnxfuzz.triage.stored import Stored


def publish(store: Store, evidence: Evidence, engine: Engine, *, replace: bool = False) -> Stored:
    """Store a finding that has just failed.

    A stored finding with the same id is kept, unless only the new one is minimal.
    """
    finding = evidence.finding
    evidence = _amended(
        evidence,
        found=finding.found or datetime.now(UTC).isoformat(timespec="seconds"),
        version=finding.version or engine.version,
    )
    if not finding.private:
        store.add(finding, lambda folder: _write(folder, evidence, engine), replace=replace)
        return store.seen(finding.id)
    own = private_folder(store.reports, finding.id)
    # A finding that came from another machine may lack its private case.
    if replace or store.wants(finding) or not (own / "finding.json").exists():
        _write_private(own, evidence, engine)
    store.add(finding, lambda folder: _write_shareable(folder, shareable(evidence)), replace=replace)
    return store.seen(finding.id)


def _write_private(folder: Path, evidence: Evidence, engine: Engine) -> None:
    """Write a private finding's files. The folder gets a .gitignore first, so they cannot be committed."""
    if folder.is_dir():
        contents.clear(folder)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / ".gitignore").write_text("*\n", "utf-8")
    _write(folder, evidence, engine)


def _write_shareable(folder: Path, evidence: Evidence) -> None:
    write_folder(evidence.case, folder)
    (folder / "report.md").write_text(private_report(evidence), "utf-8")
    _write_finding(folder, evidence)


def _write(folder: Path, evidence: Evidence, engine: Engine) -> None:
    if evidence.finding.on_the_cpu:
        engine = engine.cpu_provider or engine
    case, adapter = evidence.case, engine.adapter
    write_folder(case, folder, evidence.given, external=adapter.reads_files)
    if adapter.model_file != "model.onnx":
        (folder / adapter.model_file).write_bytes(adapter.lower(case.graph))
    # Never encode a private case: whoever reads an encoded case takes it for a generated one, which may be
    # shared.
    if not evidence.finding.private:
        (folder / "original.onnx").write_bytes(codec.encode(evidence.original))
        if evidence.passing is not None:
            (folder / "passing.onnx").write_bytes(codec.encode(evidence.passing))
    write_values(folder, evidence)
    if evidence.finding.repro_fails is None:
        evidence = tried(evidence, engine, folder)
    record = record_of(evidence.finding)
    # The script and the report name the engine at fault. The finding keeps the engine that replays it.
    blamed = _amended(evidence, engine=engine.name) if evidence.finding.on_the_cpu else evidence
    script = repro.script(blamed, adapter, _timeout(engine), record)
    (folder / "repro.py").write_text(script, "utf-8")
    (folder / "report.md").write_text(bug_report(blamed, script, record), "utf-8")
    _write_finding(folder, evidence)


def _write_finding(folder: Path, evidence: Evidence) -> None:
    text = finding_text(evidence.finding, evidence.case.options._asdict(), evidence.defined)
    (folder / "finding.json").write_text(text, "utf-8")


def tried(evidence: Evidence, engine: Engine, folder: Path) -> Evidence:
    """Try each variant of the reproducer in `folder`, and record in the evidence what the first failing one
    needs. If none fails, record the variant that is closest to how the case was found.
    """
    results = {}
    for needs in repro.ways(evidence, engine.adapter):
        script = repro.script(_amended(evidence, repro_needs=needs), engine.adapter, _timeout(engine))
        (folder / "repro.py").write_text(script, "utf-8")
        results[needs] = rerun.fails(
            folder, engine, evidence.finding, evidence.case.options.cpu, _timeout(engine)
        )
        if results[needs]:
            return _amended(evidence, repro_needs=needs, repro_fails=True)
    needs = (repro.OPTIONS,) if (repro.OPTIONS,) in results else ()
    return _amended(evidence, repro_needs=needs, repro_fails=results[needs])


def _amended(evidence: Evidence, **fields: Any) -> Evidence:
    return dataclasses.replace(evidence, finding=dataclasses.replace(evidence.finding, **fields))


def _timeout(engine: Engine) -> float:
    return max(engine.timeout, 2)
