"""The state of every operator and dtype on each engine, joined from the sweep, the campaigns and the
findings.

The page and `onnxfuzz coverage` both show it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

import onnx.defs

from onnxfuzz.engines.registry import parse
from onnxfuzz.errors import BadInput
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.retype import data_dtypes
from onnxfuzz.kernels.dtypes import BY_NAME, NAMES
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import NEWEST_OPSET, signature
from onnxfuzz.oracle.features import uses
from onnxfuzz.report.conformance import Cell, ConformanceTable, read_tables
from onnxfuzz.report.history import EngineRun, Run
from onnxfuzz.triage.store import Store
from onnxfuzz.triage.stored import CLOSED, Stored

MEANINGS = {
    "right": "a case passed, and it has no open finding",
    "wrong": "it has an open finding, or the sweep saw a failure",
    "undecided": "cases ran, but none has passed on this release",
    "untested": "no case has run",
    "unsupported": "the engine does not have it",
}
"""The possible results of a cell. "undecided" means that cases ran but proved nothing, unlike "untested"."""
Place = tuple[str, str]
"""An operator's key and a dtype's name."""


@dataclass
class Standing:
    """All that is known of one operator on one dtype."""

    cases: int = 0
    passed: bool = False
    failed: bool = False
    """The sweep saw a failure that no stored finding accounts for."""
    touched: bool = False
    """Whether a finding's case has this operator and dtype, even if the bug lies elsewhere."""
    lacked: bool = False
    findings: list[str] = field(default_factory=list)
    """The ids of the open findings in this cell."""
    opsets: tuple[int, ...] = ()
    note: str = ""

    @property
    def result(self) -> str:
        if self.findings or self.failed:
            return "wrong"
        if self.passed:
            return "right"
        if self.cases or self.touched:
            return "undecided"
        return "unsupported" if self.lacked else "untested"


@dataclass
class EngineAccount:
    engine: str
    version: str = ""
    campaigns: int = 0
    swept: bool = False
    operators: dict[str, dict[str, Standing]] = field(default_factory=dict)
    """By operator, then by dtype."""
    fuzzed: set[str] = field(default_factory=set)
    """The operators that have passed in a campaign on this release."""

    def at(self, op: str, dtype: str) -> Standing:
        """Return the cell, and create it if needed.

        Counts for a function that a model defines are discarded.
        """
        if not (is_operator(op) and dtype in BY_NAME):
            return Standing()
        return self.operators.setdefault(op, {}).setdefault(dtype, Standing())

    def counts(self) -> Counter[str]:
        return Counter(cell.result for cells in self.operators.values() for cell in cells.values())

    def results(self, op: str) -> set[str]:
        return {cell.result for cell in self.operators.get(op, {}).values()}

    def why_unreached(self, kernel: str) -> str:
        """Explain how an operator can have passed although no campaign entered its kernel."""
        op = kernel.replace("contrib::", "com.microsoft.").replace("ml::", "ai.onnx.ml.")
        for name in (op, op.removesuffix("Op")):
            if name in self.fuzzed:
                return "its operator passed through other code"
            if any(cell.passed for cell in self.operators.get(name, {}).values()):
                return "its operator passed only in the sweep"
        return ""


def engine_accounts(store: Store, runs: Sequence[Run], findings: Sequence[Stored]) -> list[EngineAccount]:
    """Return an account of each engine that the reports folder mentions, sorted by name."""
    tables = {table.engine: table for table in read_tables(store.reports, store.problems)}
    specs = {*tables, *(spec for run in runs for spec in run.parts() if spec)}
    accounts = [_account(spec, runs, tables.get(spec), findings) for spec in specs]
    for stored in findings:
        finding = stored.finding
        own = [account for account in accounts if _name(account.engine) == finding.engine]
        if not own:
            accounts += (own := [EngineAccount(finding.engine, finding.version)])
        try:
            places = list(_places(stored))
        except BadInput as error:
            store.problems[stored.path] = error
            continue
        for account in own:
            shows = stored.state not in CLOSED and finding.engines.get(account.engine) != "ok"
            for place, blamed in places:
                cell = account.at(*place)
                cell.touched = True
                if blamed and shows and finding.id not in cell.findings:
                    cell.findings.append(finding.id)
    return sorted(accounts, key=lambda account: account.engine)


def dtype_order(dtypes: Iterable[str]) -> list[str]:
    """Sort dtypes with the common ones first."""
    return sorted(set(dtypes), key=list(BY_NAME).index)


def operator_order(ops: Iterable[str]) -> list[str]:
    """Sort operators with the standard ones first."""
    return sorted(set(ops), key=lambda op: op.rpartition(".")[::2])


@cache
def is_operator(key: str) -> bool:
    domain, _, name = key.rpartition(".")
    return key in OPS or onnx.defs.has(name, domain)


@cache
def _legal_dtypes(op: str) -> tuple[str, ...]:
    """Return the dtypes that the newest version of the operator allows."""
    versions = (signature(OPS[op], opset) for opset in range(NEWEST_OPSET, 0, -1)) if op in OPS else ()
    newest = next(filter(None, versions), None)
    return tuple(dict.fromkeys(NAMES[d] for d in (*newest.dtypes, *newest.main.rare))) if newest else ()


def _name(spec: str) -> str:
    try:
        return parse(spec).name
    except BadInput:
        return spec


def _account(
    spec: str, runs: Sequence[Run], table: ConformanceTable | None, findings: Sequence[Stored]
) -> EngineAccount:
    own = [(run.started, run.engines.get(spec, ""), run.parts()[spec]) for run in runs if spec in run.parts()]
    latest = [one[:2] for one in own[-1:]] + ([(table.started, table.version)] if table else [])
    account = EngineAccount(spec, max(latest)[1], len(own), swept=table is not None)
    supported = next((part.supported for *_, part in reversed(own) if part.supported), {})
    # A vendor's operator is listed only for the engines that have it.
    for op in (key for key in OPS if not OPS[key].domain or key in supported) if own else ():
        for dtype in _legal_dtypes(op):
            account.at(op, dtype).lacked = bool(supported) and dtype not in supported.get(op, ())
    for _, version, part in own:
        _add_campaign(account, part, current=version == account.version)
    states = {name: stored for stored in findings for name in stored.finding.ids}
    for swept in table.cells if table else ():
        _add_swept(account, swept, states, current=table is not None and table.version == account.version)
    return account


def _add_campaign(account: EngineAccount, part: EngineRun, current: bool) -> None:
    """Add a campaign's counts. A case counts as passed only if it ran on the current release."""
    for key, trial in part.trials.items():
        op, _, dtype = key.partition("|")
        cell = account.at(op, dtype)
        cell.cases += trial.cases
        cell.lacked |= current and trial.refused
        if current and trial.passed:
            cell.passed = True
            account.fuzzed.add(op)
    # An older record has only features, with no verdicts and with no name for the rare dtypes.
    for key, count in () if part.trials else part.features.items():
        op, dtype = [*key.split("|"), ""][:2]
        if (
            dtype not in BY_NAME
            and len(rare := [d for d in _legal_dtypes(op) if BY_NAME[d] not in NAMES]) == 1
        ):
            dtype = rare[0]
        cell = account.at(op, dtype)
        cell.cases = max(cell.cases, count)


def _add_swept(account: EngineAccount, swept: Cell, states: dict[str, Stored], current: bool) -> None:
    cell = account.at(swept.op, swept.dtype)
    cell.cases += swept.cases
    stored = [states[name] for name in swept.findings if name in states]
    cell.findings += dict.fromkeys(one.finding.id for one in stored if one.state not in CLOSED)
    if current:
        cell.opsets, cell.note = swept.opsets, swept.note
        cell.passed |= swept.result == "right"
        cell.failed = swept.result == "wrong" and (not stored or len(stored) < len(swept.findings))
        cell.lacked = swept.result == "unsupported" or (cell.lacked and swept.result == "untested")


def _places(stored: Stored) -> Iterator[tuple[Place, bool]]:
    """Yield each cell that a finding's case uses, and whether the bug lies in that cell."""
    finding, case = stored.finding, stored.case()
    used = [(use.op, use.dtype) for use in uses(case, evaluate(case))]
    # Dtypes inside a nested graph or a function are not known, so such nodes get those of the main graph.
    around = [*(dtype for _, dtype in used), *finding.dtypes]
    placed = {op for op, dtype in used if dtype in BY_NAME}
    for op in dict.fromkeys(node.key for node in case.graph.all_nodes() if node.key not in placed):
        legal = _legal_dtypes(op)
        used.append((op, next((dtype for dtype in (*around, *legal) if dtype in legal), "")))
    site = finding.cause.site if finding.cause else None
    blamed = {*site.ops, *site.inner} if site else set()
    blamed = {op for op, _ in used if op in blamed and is_operator(op)} or {op for op, _ in used}
    # Triage tries other dtypes only if all the case's data has one dtype.
    data = [NAMES[dtype] for dtype in data_dtypes(Editor.of(case))]
    for op, dtype in used:
        yield (op, dtype), op in blamed
        if op in blamed:
            others = [(op, other) for other in finding.dtypes if data == [dtype]]
            others += [(sharer, dtype) for sharer in (site.sharers if site else ())]
            yield from ((place, True) for place in others if place[1] in _legal_dtypes(place[0]))
