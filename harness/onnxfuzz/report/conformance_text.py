"""Conformance tables side by side, for a terminal and as Markdown."""

from collections.abc import Container, Sequence
from textwrap import wrap
from typing import Any, NamedTuple

import click

from onnxfuzz.case.text import printable
from onnxfuzz.report import markup
from onnxfuzz.report.conformance import RESULTS, Cell, ConformanceTable
from onnxfuzz.report.terminal import is_withheld, title_text
from onnxfuzz.triage.stored import Stored

_COLOURS = {"right": "green", "wrong": "red", "untested": "yellow"}
_DTYPES_WIDTH = 44


class _TableLine(NamedTuple):
    """The dtypes of one operator on which each engine has the same result and findings."""

    op: str
    dtypes: list[str]
    results: tuple[tuple[str, tuple[str, ...]], ...]


def _lines(tables: Sequence[ConformanceTable], hidden: Container[str] = ()) -> list[_TableLine]:
    by_engine = [{(cell.op, cell.dtype): cell for cell in table.cells} for table in tables]
    lines: dict[tuple[object, ...], _TableLine] = {}
    for op, dtype in dict.fromkeys(key for cells in by_engine for key in cells):
        # An engine has no cell for an operator of another vendor.
        row = [cells.get((op, dtype)) or Cell(op, dtype, "unsupported") for cells in by_engine]
        results = tuple((c.result, tuple(name for name in c.findings if name not in hidden)) for c in row)
        lines.setdefault((op, results), _TableLine(op, [], results)).dtypes.append(dtype)
    return sorted(lines.values(), key=lambda line: line.op)


def _said(result: str, findings: Sequence[str]) -> str:
    return f"{result}: {', '.join(findings)}" if findings else result


def _summary(tables: Sequence[ConformanceTable]) -> tuple[list[str], list[list[str]]]:
    rows = [
        [
            printable(f"{table.engine} {table.version}").strip(),
            *(f"{table.counts()[result]:,}" for result in RESULTS),
            f"{sum(cell.cases for cell in table.cells):,}",
            f"{table.seconds:.0f} s" + ("" if table.complete else ", cut short"),
        ]
        for table in tables
    ]
    return ["Engine", *map(str.capitalize, RESULTS), "Judged cases", "Time"], rows


def cells_json(tables: Sequence[ConformanceTable]) -> list[dict[str, Any]]:
    return [{"engine": table.engine, **vars(cell)} for table in tables for cell in table.cells]


def tables_text(tables: Sequence[ConformanceTable]) -> str:
    """Format the tables for a terminal. The summary comes last, so that it stays on the screen."""
    rows = [["OPERATOR", "DTYPES", *(printable(table.engine) for table in tables)]]
    for op, dtypes, results in _lines(tables):
        columns = [[op], wrap(" ".join(dtypes), _DTYPES_WIDTH)]
        columns += [[result, *(f"  {name}" for name in findings)] for result, findings in results]
        height = max(map(len, columns))
        rows += [[column[at] if at < len(column) else "" for column in columns] for at in range(height)]
    header, summary = _summary(tables)
    return f"{_aligned(rows)}\n\n{_aligned([[word.upper() for word in header], *summary])}"


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def line(row: Sequence[str]) -> str:
        shown = [click.style(text, fg=_COLOURS[text]) if text in _COLOURS else text for text in row]
        padded = (styled + " " * (n - len(text)) for styled, text, n in zip(shown, row, widths, strict=True))
        return "  ".join(padded).rstrip()

    return "\n".join([click.style(line(rows[0]), bold=True), *map(line, rows[1:])])


def tables_markdown(tables: Sequence[ConformanceTable], findings: Sequence[Stored]) -> str:
    """Format the tables as Markdown. It may be published, so a cell with a memory error only says `wrong`."""
    public = [stored for stored in findings if not is_withheld(stored)]
    named = {name for table in tables for cell in table.cells for name in cell.findings}
    lines = _lines(tables, named - {stored.finding.id for stored in public})
    engines = [markup.inline(table.engine).replace("|", "\\|") for table in tables]
    parts = [
        "# Conformance",
        markup.table(*_summary(tables)),
        "## Operators",
        markup.table(
            ["Operator", "Dtypes", *engines],
            ([op, ", ".join(dtypes), *(_said(*each) for each in results)] for op, dtypes, results in lines),
        ),
    ]
    if public:
        rows = ([s.finding.id, s.finding.engine, s.state, title_text(s)] for s in public)
        parts += ["## Findings", markup.table(["Id", "Engine", "State", "Title"], rows)]
    return "\n\n".join(parts)
