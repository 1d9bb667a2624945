"""Starts the record of a night, and writes the night's reports at its end."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

from onnxfuzz.errors import NewerFormat
from onnxfuzz.files import write_atomic
from onnxfuzz.ownership import delete_ours, require_ours
from onnxfuzz.report import history, nightly
from onnxfuzz.report.html import write_page
from onnxfuzz.report.junit import junit
from onnxfuzz.report.nightly import Night
from onnxfuzz.report.sarif import sarif
from onnxfuzz.triage.store import Store, ranked
from onnxfuzz.triage.stored import FAILING, Stored


def conclude(reports: Path, night: Night, fail_on: str, disclose: bool = False) -> list[Stored]:
    """Record the night, write its reports, and return the findings of its engines.

    Without `disclose`, the reports that may be public do not describe memory errors.
    """
    store = Store(reports)
    for name in dict.fromkeys([*night.failed, *night.passed, *night.closed]):
        store.observe(name, fails=name in night.failed, reason=night.closed.get(name, ""))
    # Copy a finding from `upstream/` if it fails the night, because `list` and the page show only
    # `findings/`.
    findings = [
        store.copy_in(one) if one.state in FAILING else one for one in findings_of(store, night.names)
    ]
    findings = nightly.as_on(night, findings)
    earlier = history.read_all(reports / "nights", Night, store.problems)
    repeated = history.files(reports / "nights")[-1:] if earlier and earlier[-1].id == night.id else []
    earlier = [one for one in earlier if one.id != night.id]
    _require_outputs(reports)
    write_page(store, night=night)
    for problem in store.problems.values():
        (night.errors if isinstance(problem, NewerFormat) else night.notes).append(str(problem))
    night.notes, night.errors = list(dict.fromkeys(night.notes)), list(dict.fromkeys(night.errors))
    history.append(reports / "nights", dataclasses.asdict(night))
    for path in repeated:
        delete_ours(path)
    summary = nightly.summary(night, findings, earlier, fail_on, disclose)
    write_atomic(reports / "summary.md", summary)
    write_atomic(reports / "junit.xml", junit(night, findings, fail_on, disclose))
    write_atomic(reports / "onnxfuzz.sarif", sarif(night, findings, store.known_path, disclose))
    if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(step_summary, "a", encoding="utf-8") as handle:
            handle.write(summary)
    return findings


def findings_of(store: Store, engine_names: Sequence[str]) -> list[Stored]:
    stored = store.all()
    by_id = {one.finding.id: one for one in (*store.upstream(), *stored)}
    return ranked(one for one in by_id.values() if one.finding.engine in engine_names)


def _require_outputs(reports: Path) -> None:
    require_ours(*(reports / name for name in ("index.html", "summary.md", "junit.xml", "onnxfuzz.sarif")))


def begin(store: Store) -> Night:
    """Start a night's record.

    Raises `BadInput` at once if the night's reports would replace a user's file.
    """
    _require_outputs(store.reports)
    before = {stored.finding.id: stored.state for stored in (*store.all(), *store.upstream())}
    return Night(history.timestamp(), before=before)
