"""The findings and campaigns as one page that needs no network. Every text is escaped by the template."""

import base64
import hashlib
import re
from collections import Counter, defaultdict
from datetime import UTC, datetime
from importlib.resources import files
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from markupsafe import Markup

from onnxfuzz import __version__
from onnxfuzz.case.limits import read_limited
from onnxfuzz.case.model import Array
from onnxfuzz.case.text import printable
from onnxfuzz.errors import BadInput
from onnxfuzz.files import write_atomic
from onnxfuzz.report import describe, drawing
from onnxfuzz.report.history import Run, read_runs
from onnxfuzz.report.values import Compared, read_values
from onnxfuzz.triage.finding import SEVERITIES
from onnxfuzz.triage.store import FAILING, Store, Stored

_ROWS = 12
"""Of each output, the page shows this many elements around the first wrong one."""


class _Element(NamedTuple):
    place: str
    expected: str
    actual: str
    wrong: bool


class _Output(NamedTuple):
    name: str
    expected: str
    actual: str
    """Dtype and shape, as is `expected`."""
    wrong: int
    size: int
    elements: list[_Element]


class _Operator(NamedTuple):
    name: str
    by_dtype: Counter[str]
    """How many distinct features were judged in each dtype."""
    aspects: dict[str, Counter[str]]
    """Cases judged, by aspect and value."""


def write_page(store: Store, path: Path | None = None) -> Path:
    path = path or store.reports / "index.html"
    write_atomic(path, render_page(store))
    return path


def render_page(store: Store) -> str:
    findings, runs = store.all(), read_runs(store.reports, store.problems)
    style, script, source = (
        files(__package__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("css", "js", "j2")
    )
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value, keep="\n\t") if type(value) is str else value,
    )
    environment.filters.update(compact=drawing.compact, duration=describe.duration)
    operators = _operators(runs)
    dtypes = Counter(dtype for operator in operators for dtype in operator.by_dtype)
    return environment.from_string(source).render(
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        findings=[_finding(store, stored) for stored in findings],
        failing=sum(stored.state in FAILING for stored in findings),
        problems=[str(problem) for problem in store.problems.values()],
        runs=runs,
        engines={name: version for run in runs for name, version in run.engines.items()},
        latest_charts=_latest_charts(runs[-1]) if runs else [],
        history_charts=_history_charts(runs) if len(runs) > 2 else [],
        plot=(drawing.PLOT_WIDTH, drawing.PLOT_HEIGHT),
        operators=operators,
        dtypes=sorted(dtypes, key=lambda name: (re.sub(r"^b(?=f)|\d+", "", name), len(name), name)),
        most=max((count for operator in operators for count in operator.by_dtype.values()), default=1),
        disclosure=describe.DISCLOSURE,
    )


def _finding(store: Store, stored: Stored) -> dict[str, Any]:
    finding, entry = stored.finding, stored.entry
    shown: dict[str, Any] = {
        "finding": finding,
        "state": stored.state,
        "rank": len(SEVERITIES) - SEVERITIES.index(finding.severity),
        "path": str(stored.path),
        "note": entry.note if entry else "",
        "issue": entry.issue if entry else "",
        "linked": bool(entry and re.fullmatch(r"https?://\S+", entry.issue)),
        "expected": describe.expected(finding, stored.defined),
        "actual": describe.actual(finding),
        "facts": [*describe.anatomy(finding), *describe.facts(finding)],
        "script_status": describe.script_status(finding),
        **dict.fromkeys(("picture", "case", "outputs", "script", "report"), ""),
    }
    try:
        case = stored.case()
        shown.update(picture=drawing.draw_graph(case), case=describe.case_text(case))
        pairs = zip(case.graph.outputs, read_values(stored.path), strict=False)
        shown["outputs"] = [
            _output(port.name, compared) for port, compared in pairs if compared.actual is not None
        ]
        for key, name in (("script", "repro.py"), ("report", "report.md")):
            if (stored.path / name).is_file() and not (stored.path / name).is_symlink():
                shown[key] = read_limited(stored.path / name).decode(errors="replace")
    except BadInput as error:
        store.problems[stored.path] = error
    return shown


def _output(name: str, compared: Compared) -> _Output:
    low, high, actual = compared.low, compared.high, compared.actual
    wrong = compared.wrong()
    size = max(side.size for side in (low, actual) if side is not None)
    positions = list(range(min(size, _ROWS)))
    if wrong is not None and size > _ROWS:
        # The wrong elements come first in line, then their neighbours.
        bad = np.flatnonzero(wrong)[: _ROWS * 2 // 3].tolist()
        start = max(min((bad or [0])[0] - 2, size - _ROWS), 0)
        positions = sorted(list(dict.fromkeys([*bad, *range(start, start + _ROWS)]))[:_ROWS])
    elements = [
        _Element(
            str([int(i) for i in np.unravel_index(at, wrong.shape)]) if wrong is not None else f"#{at}",
            _allowed(low, high, at),
            str(actual.flat[at]) if actual is not None and at < actual.size else "",
            wrong is not None and bool(wrong.flat[at]),
        )
        for at in positions
    ]
    expected_type = "" if low is None else f"{compared.expected_dtype}{list(low.shape)}"
    actual_type = "" if actual is None else f"{compared.actual_dtype}{list(actual.shape)}"
    return _Output(name, expected_type, actual_type, 0 if wrong is None else int(wrong.sum()), size, elements)


def _allowed(low: Array | None, high: Array | None, at: int) -> str:
    if low is None or high is None or at >= min(low.size, high.size):
        return ""
    least, greatest = low.flat[at], high.flat[at]
    whole = (
        (np.iinfo(low.dtype).min, np.iinfo(low.dtype).max) if low.dtype.kind in "iu" else (-np.inf, np.inf)
    )
    if (least, greatest) == whole:
        return "anything"
    return str(greatest) if least == greatest or least != least else f"{least!s} to {greatest!s}"


def _latest_charts(run: Run) -> list[drawing.Chart]:
    if len(run.timeline) < 2:
        return []
    first, last = run.timeline[0], run.timeline[-1]
    ends = describe.duration(first["seconds"]), describe.duration(last["seconds"])
    blocks = [(point["seconds"], point["blocks"]) for point in run.timeline]
    features = [(point["seconds"], point["features"]) for point in run.timeline]
    rates = [
        (b["seconds"], (b["cases"] - a["cases"]) / (b["seconds"] - a["seconds"]))
        for a, b in pairwise(run.timeline)
        if b["seconds"] > a["seconds"]
    ]
    charts = [
        drawing.draw_chart("Native blocks reached", last["blocks"], blocks, ends),
        drawing.draw_chart("Features judged", last["features"], features, ends),
        drawing.draw_chart("Cases per second", run.cases / (run.seconds or 1), rates, ends),
    ]
    return [chart for chart in charts if chart]


def _history_charts(runs: list[Run]) -> list[drawing.Chart]:
    series: dict[str, list[float]] = {
        "Native blocks reached": [sum(run.blocks.values()) for run in runs],
        "Features judged": [len(run.features) for run in runs],
        "Cases per CPU-second": [run.cases / (run.cpu_seconds or 1) for run in runs],
    }
    ends = runs[0].started[:10], runs[-1].started[:10]
    charts = [drawing.draw_chart(title, ys[-1], list(enumerate(ys)), ends) for title, ys in series.items()]
    return [chart for chart in charts if chart]


def _operators(runs: list[Run]) -> list[_Operator]:
    totals: Counter[str] = Counter()
    for run in runs:
        totals.update(run.features)
    operators: dict[str, _Operator] = {}
    for key, count in sorted(totals.items()):
        op, dtype, aspect, value = [*key.split("|", 3), "", "", ""][:4]
        operator = operators.setdefault(op, _Operator(op, Counter(), defaultdict(Counter)))
        operator.by_dtype[dtype] += 1
        operator.aspects[aspect][value] += count
    return list(operators.values())
