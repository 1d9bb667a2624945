"""The findings and campaigns as one page that needs no network. Every text is escaped by the template."""

import base64
import hashlib
import re
from collections import Counter, defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from onnxfuzz import __version__
from onnxfuzz.case.limits import read_limited
from onnxfuzz.case.text import printable
from onnxfuzz.errors import BadInput
from onnxfuzz.files import write_atomic
from onnxfuzz.ownership import require_ours
from onnxfuzz.report import charts, describe, values
from onnxfuzz.report.drawing import draw_case
from onnxfuzz.report.history import read_all, read_runs
from onnxfuzz.report.listing import case_text
from onnxfuzz.report.nightly import Night, as_on
from onnxfuzz.report.reach import reaches
from onnxfuzz.triage.finding import SEVERITIES
from onnxfuzz.triage.related import Relations
from onnxfuzz.triage.store import FAILING, Store, Stored

_TEMPLATES = Path(__file__).with_name("page")
_STATES = ("regressed", "new", "inherited", "known", "wontfix", "fixed", "closed")
"""The most urgent first."""
_ROWS = 12


def write_page(store: Store, path: Path | None = None, night: Night | None = None) -> Path:
    """`path` may be an empty file that was made to receive the page, as `mktemp` makes one.

    What is inherited comes from `night`, or else from the last night on record.
    """
    receiving = path is not None and path.is_file() and not path.is_symlink() and not path.stat().st_size
    path = path or store.reports / "index.html"
    if not receiving:
        require_ours(path)
    write_atomic(path, render_page(store, night))
    return path


def render_page(store: Store, night: Night | None = None) -> str:
    night = night or [Night(""), *read_all(store.reports / "nights", Night)][-1]
    runs = read_runs(store.reports, store.problems)
    every = store.all()
    relations = Relations(one.finding for one in every)
    findings = sorted(
        (_finding(store, stored, relations) for stored in as_on(night, every)),
        key=lambda item: item["urgency"],
    )
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for item in findings:
        for key, classes in item["classes"].items():
            counts[key].update(classes)
    style, script = ((_TEMPLATES / f"page.{kind}").read_text("utf-8") for kind in ("css", "js"))
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value, keep="\n\t") if type(value) is str else value,
    )
    environment.filters.update(compact=charts.compact, duration=describe.duration)
    environment.tests.update(url=re.compile(r"https?://\S+").fullmatch)
    environment.globals.update(plot=(charts.PLOT_WIDTH, charts.PLOT_HEIGHT), disclosure=describe.DISCLOSURE)
    return environment.get_template("page.j2").render(
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        findings=findings,
        counts=counts,
        problems=[str(problem) for problem in store.problems.values()],
        runs=runs,
        reaches=reaches(runs),
    )


def _finding(store: Store, stored: Stored, relations: Relations) -> dict[str, Any]:
    finding, entry = stored.finding, stored.entry
    shown: dict[str, Any] = dict.fromkeys(("pictures", "case", "outputs", "script", "report"), "")
    outputs = []
    try:
        case = stored.case()
        outputs = [port.name for port in case.graph.outputs]
        shown.update(pictures=draw_case(case), case=case_text(case))
        tensors = [tensor for tensor in values.read_values(stored.path) if tensor.actual is not None]
        shown["outputs"] = [values.table(tensor, _ROWS) for tensor in tensors]
        for key, name in (("script", "repro.py"), ("report", "report.md")):
            if (stored.path / name).is_file() and not (stored.path / name).is_symlink():
                shown[key] = read_limited(stored.path / name).decode(errors="replace")
    except BadInput as error:
        store.problems[stored.path] = error
    account = describe.account(finding, stored.record, stored.defined, outputs)
    facts = [
        ("Baseline", describe.without_paths(stored.remark)),
        ("Rule", account.rule),
        ("Workaround", account.workaround),
        ("Releases", account.releases),
        *describe.anatomy(finding),
        *describe.facts(finding),
        *(("Related", str(one)) for one in relations.of(finding)),
        ("Note", entry.note if entry else ""),
    ]
    words = [finding.severity, finding.title, account.opening, *finding.ops, *finding.dtypes, *finding.needs]
    return shown | {
        "finding": finding,
        "account": account,
        "state": stored.state,
        "ids": dict.fromkeys([*finding.ids, *((entry.id, *entry.also) if entry else ())]),
        "urgency": 2 * _STATES.index(stored.state) + (not stored.discovered),
        "discovered": stored.discovered,
        "rank": len(SEVERITIES) - SEVERITIES.index(finding.severity),
        "words": " ".join([*words, *((entry.title, entry.note, entry.issue) if entry else ())]),
        "classes": {
            "state": ["failing"] * (stored.state in FAILING) + [stored.state],
            "kind": ["crash"] * (finding.kind == "div-signal") + [finding.kind],
            "engine": [finding.engine],
        },
        "facts": [(label, value) for label, value in facts if value],
        "links": [link for link in dict.fromkeys([entry.issue if entry else "", account.upstream]) if link],
        "script_status": describe.script_status(finding),
    }
