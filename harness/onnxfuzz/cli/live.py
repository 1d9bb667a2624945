"""Shows a campaign's progress on standard error: a live display on a terminal, and plain lines elsewhere."""

import sys
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from onnxfuzz.campaign.settings import Settings, Summary
from onnxfuzz.case.text import printable
from onnxfuzz.errors import BadInput
from onnxfuzz.oracle.verdict import FINDING_KINDS, KINDS
from onnxfuzz.report.terminal import title_text
from onnxfuzz.triage.store import Store
from onnxfuzz.triage.stored import FAILING


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def totals(summary: Summary) -> str:
    rate = summary.cases / max(summary.seconds, 0.1)
    return f"{summary.cases:,} cases ({rate:,.0f}/s) on {summary.models:,} models"


def coverage(summary: Summary) -> str:
    features = summary.timeline[-1]["features"] if summary.timeline else 0
    blocks = sum(summary.blocks.values())
    return ", ".join(
        [f"{blocks:,} blocks"] * bool(blocks) + [f"{features:,} features", f"{summary.kept:,} cases kept"]
    )


def verdicts(summary: Summary) -> str:
    return ", ".join(f"{summary.verdicts[kind]:,} {kind}" for kind in KINDS if summary.verdicts.get(kind))


class Progress:
    """The progress display. Call it with each new summary of the campaign."""

    def __init__(self, settings: Settings, disclose: bool = True) -> None:
        self._settings, self._disclose = settings, disclose
        self._store = Store(settings.reports)
        self._console = Console(stderr=True, highlight=False, soft_wrap=True)
        self._live = (
            Live(console=self._console, auto_refresh=False, transient=True) if sys.stderr.isatty() else None
        )
        self._told: set[str] = set()
        self._findings = [0, 0]
        self._next = 0.0 if self._live else self._interval

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        else:
            settings = self._settings
            opening = (
                f"[0:00] starting {', '.join(dict.fromkeys(settings.engines))} with seed {settings.seed}"
            )
            self._console.print(Text(printable(opening)))
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def __call__(self, summary: Summary) -> None:
        for note in summary.notes:
            if note not in self._told:
                self._told.add(note)
                self._console.print(Text("onnxfuzz: " + printable(note, keep="\n"), style="dim"))
        for finding_id in summary.finding_ids:
            if finding_id not in self._told:
                self._told.add(finding_id)
                self._announce(finding_id, summary.seconds)
        if summary.seconds < self._next:
            return
        self._next = summary.seconds + (0.25 if self._live else self._interval)
        if self._live:
            self._live.update(self._panel(summary), refresh=True)
        else:
            self._console.print(Text(f"[{clock(summary.seconds)}] {totals(summary)}; {coverage(summary)}"))

    @property
    def _interval(self) -> float:
        return min(max((self._settings.seconds or 0) / 30, 10), 300)

    def _announce(self, finding_id: str, seconds: float) -> None:
        self._store.reload()
        try:
            stored = self._store.get(finding_id)
        except BadInput:
            return
        failing = stored.state in FAILING
        self._findings[failing] += 1
        state = Text(stored.state, style="bold red" if failing else "yellow")
        title = printable(f"{title_text(stored, self._disclose)} [{stored.finding.engine}]")
        self._console.print(Text.assemble(f"[{clock(seconds)}] ", state, f" {finding_id} {title}"))

    def _panel(self, summary: Summary) -> Group:
        settings = self._settings
        done = max(
            summary.seconds / (settings.seconds or float("inf")),
            summary.cases / (settings.runs or float("inf")),
        )
        left = (
            f"{clock(max(settings.seconds - summary.seconds, 0))} left" if settings.seconds else f"{done:.0%}"
        )
        engines = ", ".join(f"{name} {version}" for name, version in summary.engines.items())
        counts = Text(verdicts(summary))
        for kind in FINDING_KINDS:
            counts.highlight_regex(rf"[\d,]+ {kind}", "red")
        table = Table.grid(padding=(0, 2))
        table.add_column(style="dim", no_wrap=True)
        table.add_column()
        starting = "starting; a new build of a runtime is analysed first, which takes some seconds"
        table.add_row(
            "fuzzing", Text(printable(f"{', '.join(summary.targets)} on {engines}" if engines else starting))
        )
        table.add_row("time", Text("finishing" if summary.interrupted else left))
        table.add_row("speed", Text(totals(summary)))
        table.add_row("coverage", Text(coverage(summary)))
        table.add_row("verdicts", counts)
        table.add_row("findings", Text(f"{self._findings[1]} new or regressed, {self._findings[0]} known"))
        return Group(ProgressBar(total=1, completed=min(done, 1), width=60), table)
