"""Findings and verdicts as lines for a terminal. `onnxfuzz list` uses this, so it imports nothing heavy."""

from collections.abc import Sequence

import click

from onnxfuzz.case.text import printable, shortened
from onnxfuzz.report import describe
from onnxfuzz.triage.related import Related
from onnxfuzz.triage.stored import CLOSING, FAILING, Stored

_STATE_COLOURS = {"new": "red", "regressed": "red", "fixed": "green"}


def findings_table(findings: Sequence[Stored], disclose: bool = True) -> str:
    """Format findings as a table. Memory errors are described only if `disclose` is set."""
    header = ("ID", "STATE", "SEVERITY", "ENGINE", "TITLE")
    rows = [
        (s.finding.id, s.state, s.finding.severity, printable(s.finding.engine), title_text(s, disclose))
        for s in findings
    ]
    widths = [max(len(row[column]) for row in (header, *rows)) for column in range(4)]

    def padded(row: tuple[str, ...]) -> list[str]:
        return [*(cell.ljust(width) for cell, width in zip(row, widths, strict=False)), row[-1]]

    lines = [click.style("  ".join(padded(header)), bold=True)]
    for stored, row in zip(findings, rows, strict=True):
        cells = padded(row)
        cells[1] = click.style(cells[1], fg=_STATE_COLOURS.get(row[1], "yellow"), bold=row[1] in FAILING)
        lines.append("  ".join(cells) + " (never seen before)" * stored.discovered)
        lines += [f"{' ' * widths[0]}  {printable(stored.remark)}"] * bool(stored.remark)
    return "\n".join(lines)


def finding_text(stored: Stored, case_text: str, related: Sequence[Related] = ()) -> str:
    finding, entry = stored.finding, stored.entry
    account = describe.account(finding, stored.record, stored.defined)
    published = "yes, in onnxfuzz's catalogue" if stored.record else ""
    files = {"Report": stored.path / "report.md", "Reproducer": stored.path / "repro.py"}
    rows = [
        ("State", stored.state),
        ("Published", published),
        ("Issue", (entry.issue if entry else "") or account.upstream),
        ("Note", entry.note if entry else ""),
        ("Verdict", f"{finding.kind}, severity {finding.severity}"),
        ("Engine", f"{finding.engine} {finding.version}"),
        ("Found", finding.found),
        ("Actual", account.actual),
        ("Expected", account.expected),
        ("Rule", account.rule),
        ("Workaround", account.workaround),
        ("Releases", account.releases),
        *describe.anatomy(finding),
        *describe.facts(finding),
        ("Related", "\n".join(map(str, related))),
        ("Case", case_text),
        *((label, str(path)) for label, path in files.items() if path.exists()),
    ]
    rows = [row for row in rows if row[1]]
    width = max(len(label) for label, _ in rows) + 2
    heading = click.style(f"{finding.id}  {title_text(stored)}", bold=True)
    lines = [heading, "", click.wrap_text(printable(account.opening), 110), ""]
    for label, value in rows:
        text = printable(value.strip(), keep="\n").replace("\n", "\n" + " " * width)
        lines.append(click.style(label.ljust(width), dim=True) + text)
    if finding.memory_error:
        lines += ["", click.style(describe.DISCLOSURE, fg="red")]
    return "\n".join(lines)


def verdict_line(label: str, engine: str, kind: str, detail: str, failed: bool) -> str:
    colour = "red" if failed else "green" if kind == "ok" else "yellow"
    line = f"{click.style(kind.ljust(12), fg=colour, bold=failed)}{printable(label)}  [{printable(engine)}]"
    return f"{line}\n{' ' * 12}{shortened(printable(detail), 600)}" if detail else line


def dropped_line(count: int) -> str:
    return f"Failures that were dropped because the triage queue was full: {count:,}."


def is_withheld(stored: Stored) -> bool:
    """Whether the finding is a memory error, judging by its own symptom or by the published bug that it
    matches.
    """
    record = stored.record
    return stored.finding.memory_error or (record is not None and record.private)


def title_text(stored: Stored, disclose: bool = True) -> str:
    finding = stored.finding
    if is_withheld(stored) and not disclose:
        return describe.WITHHELD
    title = describe.title(finding, stored.record)
    labels = ["flaky"] * finding.flaky + ["not minimal"] * (not finding.minimal)
    labels += ["a bug of the CPU provider"] * finding.on_the_cpu
    labels += [f"its case {CLOSING[stored.reason]}"] if stored.reason in CLOSING else []
    if finding.special and finding.special not in title:
        labels.append(f"needs {finding.special}")
    return printable(title + (f" ({', '.join(labels)})" if labels else ""))
