"""The findings and campaigns as one page that needs no network. Every text is escaped by the template."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from onnxfuzz.case.limits import read_limited
from onnxfuzz.errors import BadInput
from onnxfuzz.report import describe, values
from onnxfuzz.report.drawing import draw_case
from onnxfuzz.report.history import read_all, read_runs
from onnxfuzz.report.listing import case_text
from onnxfuzz.report.matrix import MEANINGS, dtype_order, engine_accounts, operator_order
from onnxfuzz.report.nightly import Night, as_on
from onnxfuzz.report.paths import without_paths
from onnxfuzz.report.reach import reaches
from onnxfuzz.report.templates import render, save_page
from onnxfuzz.triage.finding import SEVERITIES
from onnxfuzz.triage.related import Relations
from onnxfuzz.triage.store import Store
from onnxfuzz.triage.stored import FAILING, Stored

_STATES = ("regressed", "new", "inherited", "known", "wontfix", "fixed", "closed")
"""The states of findings, the most urgent first."""
_ROWS = 12


def write_page(
    store: Store, path: Path | None = None, night: Night | None = None, public: bool = False
) -> Path:
    """Write the page, and return its path.

    `night` says which findings are inherited, and defaults to the last recorded night. `public` means that
    memory errors were left out of the store, which the conformance table then says.
    """
    return save_page(
        path or store.reports / "index.html", render_page(store, night, public), chosen=bool(path)
    )


def render_page(store: Store, night: Night | None = None, public: bool = False) -> str:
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
    accounts = engine_accounts(store, runs, every)
    return render(
        "page",
        findings=findings,
        counts=counts,
        problems=[str(problem) for problem in store.problems.values()],
        runs=runs,
        reaches=reaches(runs),
        accounts={account.engine: account for account in accounts},
        operators=operator_order(op for account in accounts for op in account.operators),
        dtypes=dtype_order(d for account in accounts for cells in account.operators.values() for d in cells),
        meanings=MEANINGS,
        titles={item["finding"].id: item["account"].title for item in findings},
        public=public,
    )


def _finding(store: Store, stored: Stored, relations: Relations) -> dict[str, Any]:
    finding, entry = stored.finding, stored.entry
    shown: dict[str, Any] = dict.fromkeys(("pictures", "case", "outputs", "script", "report"), "")
    outputs = []
    try:
        case = stored.case()
        outputs = [port.name for port in case.graph.outputs]
        shown.update(pictures=draw_case(case), case=case_text(case))
        tensors = values.read_values(stored.path)
        if any(tensor.actual is not None for tensor in tensors):
            shown["outputs"] = [values.table(tensor, _ROWS) for tensor in tensors]
        for key, name in (("script", "repro.py"), ("report", "report.md")):
            if (stored.path / name).is_file() and not (stored.path / name).is_symlink():
                shown[key] = read_limited(stored.path / name).decode(errors="replace")
    except BadInput as error:
        store.problems[stored.path] = error
    account = describe.account(finding, stored.record, stored.defined, outputs)
    facts = [
        ("Baseline", without_paths(stored.remark)),
        ("Rule", account.rule),
        ("Workaround", account.workaround),
        ("Releases", account.releases),
        *describe.anatomy(finding),
        *describe.facts(finding),
        *(("Related", str(one)) for one in relations.of(finding)),
        ("Note", entry.note if entry else ""),
    ]
    words = [finding.severity, finding.title, account.opening, *finding.ops, *finding.dtypes, *finding.needs]
    words += [finding.detail, finding.symptom, finding.optimiser, finding.found[:10], account.actual]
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
