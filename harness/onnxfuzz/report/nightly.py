"""The record of a night, stored under `nights/`, and its Markdown summary, which compares it with the night
before.
"""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from onnxfuzz.report import describe
from onnxfuzz.report.markup import block, inline, table
from onnxfuzz.report.numbers import duration
from onnxfuzz.report.paths import without_paths
from onnxfuzz.report.terminal import dropped_line, is_withheld
from onnxfuzz.triage.finding import SEVERITIES
from onnxfuzz.triage.stored import CLOSED, FAILING, INHERITED, Stored, marked_unseen, news_first

_MAX_ROWS = 100
DISCOVERED = "Inherited and never seen before"
SETTLED = ("Inherited", "Outside the focus", "Known", "Fixed earlier", "Closed earlier")
"""The `groups` of findings that need no attention."""


@dataclass(frozen=True)
class ReplayResult:
    """One regression case on one engine."""

    name: str
    engine: str
    verdict: str
    """The verdict, or "" if the time ran out first."""
    causes: tuple[str, ...] = ()
    """The ids of the findings that explain its failure."""
    key: str = ""
    """A digest of the case, the releases and the symptom. `causes` can be reused while it does not change."""


@dataclass
class Night:
    started: str
    seconds: float = 0
    engines: dict[str, str] = field(default_factory=dict)
    """Each engine's version, by the engine as it was given on the command line."""
    names: list[str] = field(default_factory=list)
    """The engines as findings name them."""
    cases: int = 0
    models: int = 0
    cpu_seconds: float = 0
    verdicts: dict[str, int] = field(default_factory=dict)
    blocks: dict[str, int] = field(default_factory=dict)
    dropped: int = 0
    """How many failures were dropped because the campaign's queue was full."""
    failed: list[str] = field(default_factory=list)
    """The ids of the findings that failed tonight."""
    passed: list[str] = field(default_factory=list)
    """The ids of the findings whose cases passed, and that did not fail in any other case tonight."""
    before: dict[str, str] = field(default_factory=dict)
    """The state of each finding as the night began."""
    regressions: list[ReplayResult] = field(default_factory=list)
    pruned: list[str] = field(default_factory=list)
    """The corpus entries that existed at the start and were pruned, as relative paths.

    A merge removes them too.
    """
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """Why the night does not count: an engine that could not start, or nothing tested."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    shards: list[str] = field(default_factory=list)
    """The ids of the nights that were merged into this one."""
    baseline: str = ""
    inherited: list[str] = field(default_factory=list)
    """The ids of the findings that the baseline has too."""
    remarks: dict[str, str] = field(default_factory=dict)
    """By id, what the baseline does with the case of each finding that it does not have."""
    mended: list[str] = field(default_factory=list)
    """The titles of the bugs that the baseline has and the engine does not."""
    aside: list[str] = field(default_factory=list)
    """The ids of new findings that need none of the operators of `--op`, and so do not fail the night."""
    closed: dict[str, str] = field(default_factory=dict)
    """The `Stored.reason` of each finding whose case no longer shows it, and did not pass either."""

    def record_failures(self, *ids: str) -> None:
        """Record findings as failed, and remove them from those that passed or were closed tonight."""
        self.failed = list(dict.fromkeys([*self.failed, *ids]))
        self.passed = [name for name in self.passed if name not in self.failed]
        self.closed = {name: reason for name, reason in self.closed.items() if name not in self.failed}


def as_on(night: Night, findings: Iterable[Stored]) -> list[Stored]:
    """Mark the findings that the night found inherited or outside its focus, and sort the new ones first."""
    return news_first(
        replace(
            one,
            state=INHERITED if one.failing and one.finding.id in night.inherited else one.state,
            aside=one.finding.id in night.aside,
            remark=night.remarks.get(one.finding.id, "") if one.failing else "",
        )
        for one in marked_unseen(findings, night.before)
    )


def public_words(stored: Stored, disclose: bool) -> tuple[str, str]:
    """Return a title and a detail that may be published.

    Memory errors are withheld unless `disclose` is set.
    """
    finding = stored.finding
    if is_withheld(stored) and not disclose:
        return describe.WITHHELD, f"Run `onnxfuzz show {finding.id}` on the night's reports to see them."
    title = describe.title(finding, stored.record)
    return without_paths(title), without_paths(finding.detail)


def fails_night(stored: Stored, fail_on: str) -> bool:
    """Whether the finding fails the night. `fail_on` is the lowest severity that counts, or "never"."""
    counted = SEVERITIES[SEVERITIES.index(fail_on) :] if fail_on in SEVERITIES else ()
    return stored.fails and stored.finding.severity in counted


def exit_code(night: Night, findings: Sequence[Stored], fail_on: str) -> int:
    return 2 if night.errors else int(any(fails_night(stored, fail_on) for stored in findings))


def groups(night: Night, findings: Sequence[Stored]) -> dict[str, list[Stored]]:
    """Group the findings under the headings of the summary, the most urgent first."""

    def heading(stored: Stored) -> str:
        before = night.before.get(stored.finding.id)
        if stored.state == "inherited":
            return "Inherited" if before else DISCOVERED
        if stored.state in FAILING and stored.finding.id in night.aside:
            return "Outside the focus"
        if stored.state == "new":
            return "New" if before is None else "Still new"
        if stored.state in CLOSED:
            return stored.state.capitalize() + (" earlier" if before == stored.state else "")
        return "Regressed" if stored.state == "regressed" else "Known"

    grouped: dict[str, list[Stored]] = {
        name: [] for name in ("Regressed", "New", "Still new", DISCOVERED, "Fixed", "Closed", *SETTLED)
    }
    for stored in findings:
        grouped[heading(stored)].append(stored)
    return {name: members for name, members in grouped.items() if members}


def headline(night: Night, findings: Sequence[Stored], fail_on: str) -> str:
    counts = ", ".join(f"{len(members)} {name.lower()}" for name, members in groups(night, findings).items())
    outcome = ("passed", "failed", "is incomplete")[exit_code(night, findings, fail_on)]
    return f"The night {outcome}: {counts or 'no findings'}"


def summary(
    night: Night, findings: Sequence[Stored], earlier: Sequence[Night], fail_on: str, disclose: bool = False
) -> str:
    paragraphs = [f"## onnxfuzz. {headline(night, findings, fail_on)}"]
    paragraphs += [_remark("> **Error:**", error) for error in night.errors]
    for name, members in groups(night, findings).items():
        rows = [_row(night, stored, disclose) for stored in members[:_MAX_ROWS]]
        listed = table(["Id", "Severity", "Engine", "Finding", "Tonight"], rows)
        listed += f"\n\nAnd {len(members) - _MAX_ROWS} more." if len(members) > _MAX_ROWS else ""
        if name in SETTLED:
            paragraphs.append(
                f"<details><summary>{name} ({len(members)})</summary>\n\n{listed}\n\n</details>"
            )
        else:
            paragraphs += [f"### {name}", listed]
    if night.mended:
        mended = "\n".join(f"- {inline(title)}" for title in night.mended[:_MAX_ROWS])
        paragraphs += [f"### Fixed since {inline(night.baseline)}", mended]
    paragraphs += ["### The campaign", _comparison(night, earlier)]
    if night.dropped:
        paragraphs.append(dropped_line(night.dropped))
    if night.regressions:
        paragraphs.append(regressions_line(night))
    paragraphs += [_remark("-", note) for note in night.notes[:_MAX_ROWS]]
    return "\n\n".join(paragraphs) + "\n"


def replayed_line(night: Night) -> str:
    counts = {"fail": night.failed, "pass": night.passed, "are closed": night.closed}
    said = ", ".join(f"{len(ids)} {verb}" for verb, ids in counts.items() if ids)
    return said and f"Replayed findings: {said}."


def regressions_line(night: Night) -> str:
    failed = sum(bool(replay.causes) for replay in night.regressions)
    skipped = sum(not replay.verdict for replay in night.regressions)
    lacked = sum(replay.verdict == "unsupported" for replay in night.regressions)
    line = f"Regression cases: {len(night.regressions) - skipped - lacked} replayed, of which {failed} failed"
    line += f"; {lacked} more cannot run on this engine or without another --cpu" if lacked else ""
    return line + (f"; no time for {skipped} more." if skipped else ".")


def _remark(mark: str, text: str) -> str:
    first, _, rest = without_paths(text).partition("\n")
    return f"{mark} {inline(first)}" + (f"\n\n{block(rest)}" if rest.strip() else "")


def _row(night: Night, stored: Stored, disclose: bool) -> list[str]:
    finding = stored.finding
    tonight = "fails" if finding.id in night.failed else "passes" if finding.id in night.passed else "not run"
    tonight = night.closed.get(finding.id, tonight) + (" (flaky)" if finding.flaky else "")
    tonight += f". {without_paths(stored.remark)}" if stored.remark else ""
    return [finding.id, finding.severity, finding.engine, public_words(stored, disclose)[0], tonight]


def _comparison(night: Night, earlier: Sequence[Night]) -> str:
    """Compare the night with the last one that tested any of the same engines."""
    last = next(
        (one for one in reversed(earlier) if one.cases and one.engines.keys() & night.engines.keys()), None
    )
    now, then = _figures(night), _figures(last) if last else {}
    rows = []
    for label, value in now.items():
        before = then.get(label, "")
        if isinstance(value, int) and isinstance(before, int):
            change = f"{value - before:+,}"
        else:
            change = "changed" if label.endswith("version") and before not in ("", value) else ""
        rows.append([label, *(f"{x:,}" if isinstance(x, int) else x for x in (value, before)), change])
    if last is None:
        return table(["", "Tonight"], [row[:2] for row in rows])
    return table(["", "Tonight", inline(last.started[:16].replace("T", " ")), "Change"], rows)


def _figures(night: Night) -> dict[str, int | str]:
    return {
        **{f"{name} version": version for name, version in night.engines.items()},
        **{f"{name} coverage, in blocks": count for name, count in night.blocks.items() if count},
        **({"Baseline": night.baseline} if night.baseline else {}),
        "Cases": night.cases,
        "Models": night.models,
        "CPU time": duration(night.cpu_seconds),
        "Findings that failed": len(night.failed),
    }
