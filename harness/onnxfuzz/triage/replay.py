"""Running a stored finding's case again."""

from pathlib import Path

from onnxfuzz.case.folder import Loaded, read_folder
from onnxfuzz.engines import registry
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import BadInput
from onnxfuzz.oracle.judge import examine
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.ingest import Generated
from onnxfuzz.triage.store import Stored

_FLAKY_TRIES = 30


def own_engine(finding: Finding) -> str:
    """The finding's engine as a spec. A stored name never chooses an interpreter or installs a release."""
    if registry.parse(finding.engine).name != finding.engine:
        raise BadInput(f"finding {finding.id} names the engine {finding.engine!r}: choose one with --engine")
    return finding.engine


def private_folder(reports: Path, finding_id: str) -> Path:
    return reports / "private" / finding_id


def failing_case(stored: Stored) -> Loaded:
    """The case that shows a finding. `Stored.case` of a private one is a disguise, which passes."""
    name = stored.finding.id
    if not stored.finding.private:
        return Generated(name, stored.case(), stored.given())
    folder = private_folder(stored.path.parents[1], name)
    if not (folder / "model.onnx").is_file():
        raise BadInput(
            f"{name} was not run: it fails only with a private model, and {folder} is not on this machine"
        )
    return read_folder(folder)[0]._replace(label=name)


def replay(engine: Engine, stored: Stored) -> Verdict:
    """In a fresh process. A flaky finding or a stray access has many tries to fail."""
    loaded = failing_case(stored)
    for _ in range(_FLAKY_TRIES if stored.finding.flaky or stored.finding.memory_error else 1):
        engine.refresh()
        verdict = examine(engine, loaded.case, loaded.given)
        if verdict.is_finding:
            break
    return verdict


def shows_fixed(finding: Finding, verdict: Verdict) -> bool:
    """A case that did not run, or whose wrong values went unjudged this time, proves nothing."""
    return verdict.kind in ("ok", "rejected") or (verdict.kind == "unchecked" and finding.kind != "mismatch")
