"""The published bugs as Markdown under `upstream/` of a reports folder: a report for each, and an index.

`python -m onnxfuzz.report.catalogue` renders them all. It runs no engine.
"""

import sys
from collections.abc import Sequence
from enum import Enum
from pathlib import Path

from onnxfuzz.engines import registry
from onnxfuzz.errors import BadInput
from onnxfuzz.files import write_atomic
from onnxfuzz.ownership import require_ours
from onnxfuzz.report import repro
from onnxfuzz.report.markdown import bug_report
from onnxfuzz.report.markup import inline
from onnxfuzz.triage.catalogue import Record, records
from onnxfuzz.triage.cause import Kind

_UNUSUAL = (Kind.INVALID, Kind.HAZARD, Kind.EMPTY, Kind.SPECIAL, Kind.EXTREME, Kind.OPTION)
_INTRODUCTION = """\
# Bugs found upstream

Each link leads to a report that is ready to file, with a script that needs only the runtime, NumPy and ONNX.
None has been filed by this project. The reports and this page are rendered from the records in
`harness/onnxfuzz/catalogue/` by `make catalogue`."""
_METHOD = """\
Under each runtime, what harms a user most comes first. A minor bug needs a model that nobody is likely to
write, or rests on a doubtful reading of the specification. Disclose a memory error privately to the runtime's
maintainers, not in a public issue.

Whether a finding breaks the specification, which findings share a cause, and which are minor is
model-labelled; no upstream maintainer has confirmed it, except in the linked threads. A range of releases
runs from the oldest that was tried and fails. A single release means that no other was tried. Where no thread
is linked, none is known to us; the trackers were not searched for every bug, so search before filing."""


class Harm(Enum):
    """The worst first."""

    SILENT = "Silent wrong results on ordinary models"
    MEMORY = "Memory errors"
    CRASH = "Crashes and hangs"
    EDGE = "Wrong results on empty tensors, extreme values or unusual options"
    ERROR = "Valid models that are refused"
    MINOR = "Minor"


def harm(record: Record) -> Harm:
    finding = record.finding
    if finding.memory_error:
        return Harm.MEMORY
    if record.minor:
        return Harm.MINOR
    if finding.kind != "mismatch":
        return Harm.ERROR if finding.kind == "error" else Harm.CRASH
    trigger = finding.cause.trigger if finding.cause else ()
    unusual = finding.special or repro.OPTIONS in finding.repro_needs
    return Harm.EDGE if unusual or any(condition.kind in _UNUSUAL for condition in trigger) else Harm.SILENT


def bugs() -> list[Record]:
    return [record for record in records() if not record.deliberate]


def report_path(record: Record, reports: Path) -> Path:
    return reports / "upstream" / _link(record)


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
    """Write every report and the index, and remove the indexed reports of bugs that have no record now."""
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


def index(published: Sequence[Record]) -> str:
    engines = sorted({record.finding.engine for record in published}, key=_place)
    own = {engine: [record for record in published if record.finding.engine == engine] for engine in engines}
    counts = [
        "| Runtime | Bugs | Silent on ordinary models | With an upstream thread | Minor bugs besides |",
        "|---|---|---|---|---|",
        *(_count(f"[{engine}](#{_anchor(engine)})", own[engine]) for engine in engines),
        _count("All", published),
    ]
    paragraphs = [_INTRODUCTION, "\n".join(counts), _METHOD]
    for engine in engines:
        paragraphs.append(f"## {engine}")
        for kind in Harm:
            if members := sorted((record for record in own[engine] if harm(record) is kind), key=_breadth):
                rows = ["| Bug | Releases affected | Upstream |", "|---|---|---|", *map(_row, members)]
                paragraphs += [f"### {kind.value}", "\n".join(rows)]
    return "\n\n".join(paragraphs) + "\n"


def _place(engine: str) -> tuple[int, str]:
    return registry.FAMILIES.index(engine.partition(":")[0]), engine


def _breadth(record: Record) -> tuple[bool, int, str]:
    """The fewer conditions a bug needs, the more models have it, and most models are float32."""
    finding = record.finding
    return "float32" not in finding.dtypes, len(finding.cause.trigger) if finding.cause else 0, record.title


def _count(label: str, members: Sequence[Record]) -> str:
    major = [record for record in members if harm(record) is not Harm.MINOR]
    silent = sum(harm(record) is Harm.SILENT for record in major)
    threads = sum(bool(record.link) for record in major)
    return f"| {label} | {len(major)} | {silent} | {threads} | {len(members) - len(major)} |"


def _row(record: Record) -> str:
    thread = record.link and f"[#{record.link.rstrip('/').rpartition('/')[2]}]({record.link})"
    title = inline(record.title).replace("|", "\\|")
    return f"| [{title}]({_link(record)}) | {inline(record.releases or record.finding.version)} | {thread} |"


def _link(record: Record) -> str:
    return f"{record.folder}/{record.name}/report.md"


def _anchor(engine: str) -> str:
    return "".join(c for c in engine.lower() if c.isalnum() or c in "-_")


if __name__ == "__main__":
    render_all(Path(sys.argv[1] if sys.argv[1:] else "reports"))
