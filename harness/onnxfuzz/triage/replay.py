"""Running a stored finding's case again."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from onnxfuzz.case.folder import Loaded, read_folder
from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines import registry
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import BadInput
from onnxfuzz.generate.editor import Editor
from onnxfuzz.ops.description import OLDEST_OPSET
from onnxfuzz.ops.schema import NEWEST_OPSET
from onnxfuzz.oracle.judge import examine
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.ingest import Generated
from onnxfuzz.triage.stored import CLOSED, Stored
from onnxfuzz.triage.wording import family

_RUNS, _MOST_RUNS = 30, 300
_EXPECTED_FAILURES = 10
"""A flaky case is run until this many failures are expected, so it passes by luck once in 20,000 nights."""


def own_engine(finding: Finding) -> str:
    """Return the finding's engine as a spec.

    Refuse a name that would choose a command, interpreter or release.
    """
    spec = registry.parse(finding.engine)
    if spec.name != finding.engine or spec.family == "exec":
        raise BadInput(f"finding {finding.id} names the engine {finding.engine!r}: choose one with --engine")
    return finding.engine


def private_folder(reports: Path, finding_id: str) -> Path:
    return reports / "private" / finding_id


def failing_case(stored: Stored) -> Loaded:
    """Return the case that shows a finding.

    For a private finding, `Stored.case` is a disguise that passes.
    """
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
    return replay_counted(engine, stored)[0]


def replay_counted(engine: Engine, stored: Stored) -> tuple[Verdict, int]:
    """Replay a finding, and return the verdict and the number of runs.

    It may be run many times, since a finding can be flaky although it has failed every time so far.
    """
    finding, loaded = stored.finding, failing_case(stored)
    most = _RUNS if stored.state not in CLOSED or finding.memory_error else 1
    if finding.flaky:
        most = min(
            max(_EXPECTED_FAILURES * finding.attempts // max(finding.reproduced, 1), _RUNS), _MOST_RUNS
        )
    return first_failure(engine, loaded.case, loaded.given, most)


def first_failure(
    engine: Engine, case: Case, given: Sequence[Array] | None, most: int
) -> tuple[Verdict, int]:
    """Run the case in up to `most` fresh processes.

    Return the first failure or last verdict, and the count.
    """
    runs = 0
    while True:
        engine.refresh()
        verdict, runs = examine(engine, case, given), runs + 1
        if verdict.is_finding or verdict.kind == "unsupported" or runs == most:
            return verdict, runs


def still_failing_variant(engine: Engine, stored: Stored) -> Loaded | None:
    """The case at another opset, or as it was found, if that still fails as the finding did."""
    if stored.finding.private or stored.given() is not None:
        return None
    for variant in (*_at_other_opsets(stored.case()), stored.original()):
        verdict, _ = first_failure(engine, variant, None, 1)
        if verdict.is_finding and family(verdict.symptom) == family(stored.finding.symptom):
            return Generated(stored.finding.id, variant, None)
    return None


def _at_other_opsets(case: Case) -> Iterator[Case]:
    for opset in range(NEWEST_OPSET, OLDEST_OPSET - 1, -1):
        editor = Editor.of(case)
        editor.opset = opset
        if opset != case.graph.opset and not (moved := editor.seal()).expected.invalid:
            yield moved.case


def shows_fixed(finding: Finding, verdict: Verdict) -> bool:
    """Whether `verdict` proves the finding fixed. An unsupported case, or unjudged wrong values, do not."""
    return verdict.kind in ("ok", "rejected") or (verdict.kind == "unchecked" and finding.kind != "mismatch")
