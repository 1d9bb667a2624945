"""The `ci` command, which runs a whole night of fuzzing and writes its reports."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from onnxfuzz.cli.output import print_json, warn
from onnxfuzz.cli.run import campaign_options, fuzz, settings_from

if TYPE_CHECKING:
    from onnxfuzz.campaign.settings import Settings, Summary
    from onnxfuzz.triage.stored import Stored


@click.command("ci")
@campaign_options
@click.option(
    "--fail-on",
    type=click.Choice(["low", "medium", "high", "critical", "never"]),
    default="low",
    show_default=True,
    help="The lowest severity of a new or regressed finding that fails the night.",
)
@click.option(
    "--merge",
    "shards",
    type=click.Path(file_okay=False, path_type=Path),
    help="Do not fuzz, but merge the shards in this folder, each with its corpus and reports.",
)
@click.option(
    "--disclose", is_flag=True, help="Describe memory errors in the log, the summary, SARIF and JUnit."
)
def ci_command(
    as_json: bool, cluster: str | None, fail_on: str, shards: Path | None, disclose: bool, **options: Any
) -> None:
    """Run a whole night: replay, fuzz, prune and report.

    Writes summary.md, junit.xml, onnxfuzz.sarif and index.html in the reports folder. Exits 1 for a new or
    regressed finding, and 2 if nothing was tested or an engine could not start.
    """
    import signal

    from onnxfuzz.campaign.night import run_night
    from onnxfuzz.campaign.night_reports import conclude
    from onnxfuzz.campaign.shards import merge_shards
    from onnxfuzz.campaign.signals import on_signals
    from onnxfuzz.case.text import printable
    from onnxfuzz.report import nightly
    from onnxfuzz.report.terminal import findings_table

    if shards is not None:
        _refuse_options_for_fuzzing()
    settings = settings_from(**options)
    shown: list[str] = []

    def campaign(own: Settings) -> Summary:
        summary = fuzz(own, cluster, disclose)
        shown.extend(summary.notes)  # The progress display has printed them.
        return summary

    if shards is None:
        night = run_night(settings, campaign, lambda line: click.echo(printable(line), err=True))
    else:
        night = merge_shards(shards, settings.corpus, settings.reports)
    with on_signals(signal.SIG_IGN):
        findings = conclude(settings.reports, night, fail_on, disclose)
    for message in (*night.notes, *night.errors):
        if message not in shown:
            warn(message, keep="\n")
    if as_json:
        totals = {
            key: getattr(night, key)
            for key in ("cases", "models", "cpu_seconds", "verdicts", "seconds", "blocks", "dropped")
        }
        listed = [stored.as_json() | _withheld(stored, disclose) for stored in findings]
        print_json({**totals, "seed": settings.seed, "findings": listed, "mended": night.mended})
    else:
        groups = nightly.groups(night, findings)
        if news := [stored for name in groups if name not in nightly.SETTLED for stored in groups[name]]:
            click.echo(findings_table(news, disclose) + "\n")
        for title in night.mended:
            click.echo(printable(f"Fixed since {night.baseline}: {title}"))
        click.echo(f"{nightly.headline(night, findings, fail_on)}. See {settings.reports / 'summary.md'}.")
    raise click.exceptions.Exit(nightly.exit_code(night, findings, fail_on))


def _withheld(stored: Stored, disclose: bool) -> dict[str, Any]:
    from onnxfuzz.report.describe import WITHHELD
    from onnxfuzz.report.terminal import is_withheld

    blank: dict[str, Any] = {"title": WITHHELD, "ops": [], "location": None, "published": None}
    return blank if is_withheld(stored) and not disclose else {}


def _refuse_options_for_fuzzing() -> None:
    context = click.get_current_context()
    for parameter in context.command.params:
        given = context.get_parameter_source(parameter.name or "") is ParameterSource.COMMANDLINE
        if given and parameter.name not in ("shards", "fail_on", "corpus", "reports", "as_json", "disclose"):
            raise click.UsageError(
                f"--merge fuzzes nothing, so it takes no {parameter.get_error_hint(context)}"
            )
