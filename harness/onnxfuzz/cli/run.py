"""The `run` command, and the campaign options that it shares with `ci`."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import click

from onnxfuzz.cli.options import (
    DURATION,
    asan_option,
    baseline_option,
    corpus_option,
    cpu_option,
    engine_option,
    json_option,
    reports_option,
)

if TYPE_CHECKING:
    from onnxfuzz.campaign.settings import Settings, Summary
    from onnxfuzz.triage.stored import Stored

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = (
    click.argument("targets", nargs=-1, metavar="[TARGET]..."),
    engine_option,
    click.option("--time", "seconds", type=DURATION, help="The whole campaign's wall time.  [default: 60s]"),
    click.option("--runs", type=click.IntRange(1), help="Stop after this many cases."),
    click.option("--seed", type=click.IntRange(0), help="For the generator.  [default: random]"),
    click.option("--jobs", type=click.IntRange(1), default=1, show_default=True, help="The cores to use."),
    click.option("--op", "ops", multiple=True, metavar="NAME", help="Only cases with this operator."),
    click.option(
        "--dtype", "dtypes", multiple=True, metavar="T", help="Only data of this dtype, such as int32."
    ),
    click.option(
        "--from", "models", multiple=True, metavar="MODEL", help="Fuzz around the regions of your own model."
    ),
    baseline_option,
    cpu_option,
    click.option("--cluster", metavar="ADDRESS", help="Run on the workers of this Dask scheduler."),
    asan_option,
    corpus_option,
    reports_option,
    json_option,
)


def campaign_options(command: F) -> F:
    """Add the campaign options to a command, which receives `as_json`, `cluster` and the keywords of
    `settings_from`.
    """
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def settings_from(seconds: float | None, runs: int | None, seed: int | None, **options: Any) -> Settings:
    import secrets

    from onnxfuzz.campaign.settings import Settings

    seconds = 60 if seconds is None and runs is None else seconds
    return Settings(
        seconds=seconds, runs=runs, seed=secrets.randbelow(10**6) if seed is None else seed, **options
    )


def fuzz(settings: Settings, cluster: str | None, disclose: bool = True) -> Summary:
    """Run the campaign and show its progress. Memory errors are described only if `disclose` is set."""
    from onnxfuzz.campaign.campaign import run_campaign
    from onnxfuzz.cli.live import Progress

    if settings.cpus and cluster is None:
        _set_up_emulator(settings)
    found: list[str] = []
    if settings.models:
        from onnxfuzz.campaign.around import triage_models

        began = time.monotonic()
        found = triage_models(settings)
        if settings.seconds:
            left = settings.seconds - (time.monotonic() - began)
            settings = replace(settings, seconds=max(left, settings.seconds / 2))
    with Progress(settings, disclose) as progress:
        if cluster is None:
            summary = run_campaign(settings, progress)
        else:
            from onnxfuzz.campaign.cluster import run_cluster

            summary = run_cluster(settings, cluster, progress)
        summary.finding_ids = list(dict.fromkeys([*found, *summary.finding_ids]))
        progress(summary)
    return summary


def _set_up_emulator(settings: Settings) -> None:
    """Install the Arm emulator if it is needed, before the display and the clock start.

    A fuzzing process could do it later, but its messages go to a log that the user does not see.
    """
    from onnxfuzz.case.processors import emulated
    from onnxfuzz.engines.engine import Engine

    for level in filter(emulated, settings.cpus):
        for spec in settings.engines:
            with Engine(spec, asan=settings.asan) as engine:
                engine.require_cpu(level)


def summary_json(summary: Summary, settings: Settings, findings: list[Stored]) -> dict[str, Any]:
    return {
        "cases": summary.cases,
        "models": summary.models,
        "cpu_seconds": summary.cpu_seconds,
        "verdicts": summary.verdicts,
        "findings": [stored.as_json() for stored in findings],
        "seconds": summary.seconds,
        "seed": settings.seed,
        "blocks": summary.blocks,
        "kept": summary.kept,
        "faults": summary.faults,
        "dropped": summary.dropped,
        "waiting": summary.waiting,
    }


def summary_text(summary: Summary, settings: Settings, findings: list[Stored]) -> str:
    from onnxfuzz.case.text import printable
    from onnxfuzz.cli import live
    from onnxfuzz.report.terminal import dropped_line, findings_table

    engines = printable(", ".join(f"{name} {version}" for name, version in summary.engines.items()))
    targets = ", ".join(summary.targets)
    ending = "Stopped after" if summary.interrupted else "Fuzzed for"
    lines = [
        f"{ending} {live.clock(summary.seconds)}: {targets} on {engines}, seed {settings.seed}",
        f"  {live.totals(summary)}",
        f"  {live.coverage(summary)}",
        f"  {live.verdicts(summary)}",
        *[f"  onnxfuzz itself failed on {summary.faults:,} more; that is a bug in onnxfuzz"]
        * bool(summary.faults),
        *[f"  {dropped_line(summary.dropped)}"] * bool(summary.dropped),
        "",
    ]
    if not findings:
        return "\n".join([*lines, "No findings."])
    folder = settings.reports / "findings"
    hint = f"`onnxfuzz show ID` explains a finding. Each has a report.md and a repro.py in {folder}."
    return "\n".join([*lines, findings_table(findings), "", hint])


def _outcome(settings: Settings, summary: Summary, before: set[str]) -> tuple[list[Stored], list[str]]:
    """Return the findings that the campaign met, and the titles of the bugs fixed since `--baseline`."""
    from onnxfuzz.report.terminal import title_text
    from onnxfuzz.triage import baseline
    from onnxfuzz.triage.store import Store
    from onnxfuzz.triage.stored import Stored, marked_unseen, news_first

    store = Store(settings.reports)
    met = [stored for stored in store.all() if stored.finding.id in summary.finding_ids]
    findings, mended = baseline.within_focus(marked_unseen(met, before), settings.ops), list[Stored]()
    # Looking for fixed bugs is slow, so `run` does it only when `--baseline` is given.
    compares = bool(settings.baseline) and not summary.interrupted
    specs = summary.engines if compares or any(one.failing for one in met) else ()
    with baseline.baselines_of(specs, settings.baseline, settings.reports, settings.asan) as olds:
        findings = baseline.against(olds, findings, summary.finding_ids)
        for old in olds if compares else ():
            mended += old.mended(store)
    return news_first(findings), list(dict.fromkeys(map(title_text, mended)))


@click.command("run")
@campaign_options
@click.option("--blind", is_flag=True, help="Use the same generators with no feedback, for comparison.")
def run_command(as_json: bool, cluster: str | None, blind: bool, **options: Any) -> None:
    """Fuzz, and store what is found.

    The targets are div, lstm, rnn, graph, tflite-div and tflite-lstm. The default is div, lstm and graph.
    """
    from onnxfuzz.cli.output import print_json, warn
    from onnxfuzz.triage.store import Store

    settings = settings_from(guided=not blind, **options)
    before = Store(settings.reports).names()
    summary = fuzz(settings, cluster)
    findings, mended = _outcome(settings, summary, before)
    if as_json:
        print_json({**summary_json(summary, settings, findings), "mended": mended})
    elif summary.cases:
        click.echo(summary_text(summary, settings, findings))
        for title in mended:
            click.echo(f"Fixed since {settings.baseline}: {title}")
    if any(stored.fails for stored in findings):
        raise SystemExit(1)
    if not summary.tested:
        warn("nothing was tested" + (": the engine supports none of the cases" if summary.cases else ""))
        raise SystemExit(2)
