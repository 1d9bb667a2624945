"""The `conformance` command, which shows the operators and dtypes that an engine gets right."""

from __future__ import annotations

import gc
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

import click

from onnxfuzz.cli.options import DURATION, baseline_option, engine_option, json_option, reports_option
from onnxfuzz.cli.output import print_json, warn
from onnxfuzz.cli.progress import shown_line

if TYPE_CHECKING:
    from onnxfuzz.campaign.conformance import ConformanceRun
    from onnxfuzz.report.conformance import ConformanceTable


@click.command("conformance")
@engine_option
@click.option("--time", "seconds", type=DURATION, help="The time for each engine.  [default: no limit]")
@click.option("--op", "ops", multiple=True, metavar="NAME", help="Only this operator.")
@click.option("--dtype", "dtypes", multiple=True, metavar="T", help="Only this dtype, such as int32.")
@baseline_option
@reports_option
@json_option
@click.option("--markdown", is_flag=True, help="Print the table as Markdown and nothing else.")
def conformance_command(
    engines: tuple[str, ...],
    seconds: float | None,
    ops: tuple[str, ...],
    dtypes: tuple[str, ...],
    baseline: str,
    reports: Path,
    as_json: bool,
    markdown: bool,
) -> None:
    """Show which operators and dtypes an engine gets right.

    Every version of every operator is run on each of its dtypes, with ordinary values, NaN and infinity,
    extreme values, an empty tensor, a large size, and each attribute value. Failures become findings, and
    the table is kept for `onnxfuzz report`.
    """
    from onnxfuzz.campaign.conformance import ConformanceRun
    from onnxfuzz.campaign.corpus import slug
    from onnxfuzz.campaign.signals import on_signals
    from onnxfuzz.campaign.targets import check_names, operator_keys
    from onnxfuzz.engines.engine import Engine
    from onnxfuzz.errors import BadInput
    from onnxfuzz.generate.sweep import Sweep
    from onnxfuzz.report.conformance import table_path, write_table
    from onnxfuzz.triage.baseline import baseline_of

    if as_json and markdown:
        raise click.UsageError("give --json or --markdown, but not both")
    check_names((), ops, dtypes)
    paths = {spec: table_path(reports, slug(spec)) for spec in engines}
    runs, tables, interrupted = [], [], Event()
    with ExitStack() as stack:
        # Start every engine first, so that a mistyped engine name is reported before any sweep runs.
        for engine in [stack.enter_context(Engine(spec)) for spec in paths]:
            sweep = Sweep(engine.support, operator_keys(ops), dtypes)
            if not sweep.cells:
                raise BadInput("no operator of --op takes a dtype of --dtype, so nothing was tested")
            engine.self_test()
            old = stack.enter_context(baseline_of(engine, baseline, reports))
            runs.append(ConformanceRun(engine, sweep, reports, old))
        # Collect garbage less often. Thousands of generators stay alive for the whole sweep, and each
        # collection would walk them all.
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(50_000)
        with on_signals(lambda *_: interrupted.set()):
            for run in runs:
                tables.append(_with_progress(run, seconds, interrupted))
                if run.tally.cases:
                    write_table(paths[run.engine.spec], tables[-1])
    _show(tables, runs, reports, as_json, markdown)
    if any(run.failures.fresh for run in runs):
        raise SystemExit(1)
    untested = [table.engine for table in tables if not any(cell.cases for cell in table.cells)]
    unexplained = sum(cell.result == "wrong" and not cell.findings for t in tables for cell in t.cells)
    if untested:
        warn(f"nothing was tested on {', '.join(untested)}")
    if unexplained:
        warn(f"the time ran out before {unexplained} of the wrong cells had a finding; give it more --time")
    if untested or unexplained:
        raise SystemExit(2)


def _with_progress(run: ConformanceRun, seconds: float | None, interrupted: Event) -> ConformanceTable:
    with shown_line(run.engine.spec) as show:

        def stop() -> bool:
            found = len(run.tally.finding_ids)
            show(f"{run.tally.cases:,} cases, {len(run.waiting):,} failures to triage, {found} findings")
            return interrupted.is_set()

        table = run.run(seconds, stop)
    for note in run.tally.notes:
        warn(note, keep="\n")
    return table


def _show(
    tables: list[ConformanceTable], runs: list[ConformanceRun], reports: Path, as_json: bool, markdown: bool
) -> None:
    from dataclasses import replace

    from onnxfuzz.report.conformance_text import cells_json, tables_markdown, tables_text
    from onnxfuzz.report.terminal import findings_table
    from onnxfuzz.triage.stored import INHERITED, news_first

    findings = news_first(
        replace(stored, state=INHERITED) if stored.failing and not pipeline.fails_run(name) else stored
        for pipeline in (run.failures.pipeline for run in runs)
        for name, stored in pipeline.met.items()
    )
    if as_json:
        print_json(cells_json(tables))
    elif markdown:
        click.echo(tables_markdown(tables, findings))
    else:
        if findings:
            click.echo(f"{findings_table(findings)}\n")
        click.echo(tables_text(tables))
        if findings:
            click.echo(f"\n`onnxfuzz show ID` explains a finding. They are in {reports / 'findings'}.")
