"""Findings and verdicts as lines for a terminal. `onnxfuzz list` uses this, so it imports nothing heavy."""

from collections.abc import Sequence

import click

from onnxfuzz.case.text import printable, shortened
from onnxfuzz.report import describe
from onnxfuzz.triage.store import FAILING, Stored

_STATE_COLOURS = {"new": "red", "regressed": "red", "known": "yellow", "wontfix": "yellow", "fixed": "green"}


def findings_table(findings: Sequence[Stored]) -> str:
    header = ("ID", "STATE", "SEVERITY", "ENGINE", "TITLE")
    rows = [
        (s.finding.id, s.state, s.finding.severity, printable(s.finding.engine), _title(s)) for s in findings
    ]
    widths = [max(len(row[column]) for row in (header, *rows)) for column in range(4)]

    def padded(row: tuple[str, ...]) -> list[str]:
        return [*(cell.ljust(width) for cell, width in zip(row, widths, strict=False)), row[-1]]

    lines = [click.style("  ".join(padded(header)), bold=True)]
    for row in rows:
        cells = padded(row)
        cells[1] = click.style(cells[1], fg=_STATE_COLOURS.get(row[1]), bold=row[1] in FAILING)
        lines.append("  ".join(cells))
    return "\n".join(lines)


def finding_text(stored: Stored, case_text: str) -> str:
    finding, entry = stored.finding, stored.entry
    rows = [
        ("State", stored.state),
        ("Issue", entry.issue if entry else ""),
        ("Note", entry.note if entry else ""),
        ("Verdict", f"{finding.kind}, severity {finding.severity}"),
        ("Engine", f"{finding.engine} {finding.version}"),
        ("Found", finding.found),
        ("Actual", describe.actual(finding)),
        ("Expected", describe.expected(finding, stored.defined)),
        ("Rule", finding.rule),
        *describe.anatomy(finding),
        *describe.facts(finding),
        ("What matters", "\n".join(f"{change}: {effect}" for change, effect in finding.matters.items())),
        ("Case", case_text),
        ("Report", str(stored.path / "report.md")),
        ("Reproducer", str(stored.path / "repro.py")),
    ]
    rows = [row for row in rows if row[1]]
    width = max(len(label) for label, _ in rows) + 2
    lines = [click.style(f"{finding.id}  {_title(stored)}", bold=True), ""]
    for label, value in rows:
        text = printable(value.strip(), keep="\n").replace("\n", "\n" + " " * width)
        lines.append(click.style(label.ljust(width), dim=True) + text)
    if finding.crash is not None and finding.crash.memory_error:
        lines += ["", click.style(describe.DISCLOSURE, fg="red")]
    return "\n".join(lines)


def verdict_line(label: str, engine: str, kind: str, detail: str, failed: bool) -> str:
    colour = "red" if failed else "green" if kind == "ok" else "yellow"
    line = f"{click.style(kind.ljust(12), fg=colour, bold=failed)}{printable(label)}  [{printable(engine)}]"
    return f"{line}\n{' ' * 12}{shortened(printable(detail), 600)}" if detail else line


def _title(stored: Stored) -> str:
    finding = stored.finding
    labels = ["flaky"] * finding.flaky + ["not minimal"] * (not finding.minimal)
    if finding.special and finding.special not in finding.title:
        labels.append(f"needs {finding.special}")
    return printable(finding.title + (f" ({', '.join(labels)})" if labels else ""))
