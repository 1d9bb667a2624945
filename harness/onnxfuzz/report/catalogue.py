"""The published bugs as Markdown under `upstream/` of a reports folder: a report for each, and an index.

`python -m onnxfuzz.report.catalogue` renders them all. It runs no engine.
"""

import sys
from pathlib import Path

from onnxfuzz.engines import registry
from onnxfuzz.errors import BadInput
from onnxfuzz.files import write_atomic
from onnxfuzz.ownership import require_ours
from onnxfuzz.report import repro
from onnxfuzz.report.catalogue_index import index, report_link
from onnxfuzz.report.markdown import bug_report
from onnxfuzz.triage.catalogue import Record, records


def bugs() -> list[Record]:
    return [record for record in records() if not record.deliberate]


def report_path(record: Record, reports: Path) -> Path:
    return reports / "upstream" / report_link(record)


def report_text(record: Record, reports: Path) -> str:
    evidence = record.evidence(reports)
    if evidence is None:
        raise BadInput(f"{record.case_path(reports)}: missing")
    adapter = registry.adapter_for(record.finding.engine)
    adapter.asan = record.finding.asan
    return bug_report(evidence, repro.script(evidence, adapter, adapter.timeout, record), record)


def render(record: Record, reports: Path) -> Path:
    """Write one bug's report."""
    write_atomic(report_path(record, reports), report_text(record, reports))
    return report_path(record, reports)


def render_all(reports: Path) -> None:
    """Write every report and the index, and remove the indexed reports of bugs whose record is gone."""
    readme = reports / "upstream" / "README.md"
    require_ours(readme)
    indexed = readme.read_text("utf-8") if readme.exists() else ""
    written = {render(record, reports) for record in bugs()}
    write_atomic(readme, index(bugs()))
    for path in set(reports.glob("upstream/*/*/report.md")) - written:
        if f"]({path.relative_to(readme.parent)})" not in indexed:
            continue
        path.unlink()
        if not any(path.parent.iterdir()):
            path.parent.rmdir()


if __name__ == "__main__":
    render_all(Path(sys.argv[1] if sys.argv[1:] else "reports"))
