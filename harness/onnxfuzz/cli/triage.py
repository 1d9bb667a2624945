"""The `triage` and `minimize` commands, which turn failing cases into minimal findings."""

from __future__ import annotations

from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnxfuzz.cli.findings import id_argument, other_engine_option
from onnxfuzz.cli.options import (
    DURATION,
    asan_option,
    baseline_option,
    cpu_option,
    engine_option,
    json_option,
    reports_option,
)
from onnxfuzz.cli.output import FileOutcomes, print_json, warn

if TYPE_CHECKING:
    from onnxfuzz.case.folder import Loaded
    from onnxfuzz.triage.pipeline import Pipeline
    from onnxfuzz.triage.stored import Stored

_MINIMISING = 0.9
_time_option = click.option(
    "--time",
    "seconds",
    type=DURATION,
    default="60s",
    show_default=True,
    help="The time limit for each case.",
)


@click.command("triage")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@engine_option
@baseline_option
@cpu_option
@_time_option
@asan_option
@reports_option
@json_option
def triage_command(
    paths: tuple[str, ...],
    engines: tuple[str, ...],
    baseline: str,
    cpus: tuple[str, ...],
    seconds: float,
    asan: bool,
    reports: Path,
    as_json: bool,
) -> None:
    """Judge given cases, then minimise and store the failures.

    A PATH is anything that `check` takes, another machine's reports folder, or a zip of one. Only models and
    tensors are read from it, and they are judged anew on the engines named here.

    Exits 1 for a new or regressed finding, and otherwise 2 if a file could not be used or nothing was
    tested.
    """
    from contextlib import ExitStack

    from onnxfuzz.engines import deadline
    from onnxfuzz.engines.engine import Engine
    from onnxfuzz.errors import BadInput, OutOfTime
    from onnxfuzz.report.publish import publish
    from onnxfuzz.triage.baseline import against, baseline_of
    from onnxfuzz.triage.ingest import each_case
    from onnxfuzz.triage.pipeline import Pipeline
    from onnxfuzz.triage.store import Store, ranked
    from onnxfuzz.triage.stored import marked_unseen, news_first

    store, tally = Store(reports), FileOutcomes()
    before = store.names()
    with ExitStack() as stack:
        running = [stack.enter_context(Engine(spec, asan=asan)) for spec in dict.fromkeys(engines)]
        olds = {engine: stack.enter_context(baseline_of(engine, baseline, reports)) for engine in running}
        for engine, level in product(running, cpus):
            engine.require_cpu(level)
        pipelines = [Pipeline(engine, store, publish, lambda: running, olds[engine]) for engine in running]
        for loaded in each_case(paths, tally.problem):
            for pipeline, cpu in product(pipelines, dict.fromkeys(cpus or [loaded.case.options.cpu])):
                case = loaded.case._replace(options=loaded.case.options._replace(cpu=cpu))
                try:
                    with deadline.within(seconds + deadline.OVERRUN * pipeline.engine.timeout):
                        kind, line = _triage(pipeline, loaded._replace(case=case), seconds)
                except OutOfTime as error:
                    tally.problem(BadInput(f"{loaded.label}: {error}"))
                    continue
                tally.tested += kind != "unsupported"
                if not as_json:
                    click.echo(line)
        found = [store.get(name) for name in {name for pipeline in pipelines for name in pipeline.met}]
        found = against([old for old in olds.values() if old], marked_unseen(found, before))
    tally.failed = any(stored.fails for stored in found)
    _print(news_first(ranked(found)), as_json)
    raise click.exceptions.Exit(tally.exit_code)


@click.command("minimize")
@id_argument
@other_engine_option
@_time_option
@asan_option
@reports_option
@json_option
def minimize_command(
    prefix: str, engines: tuple[str, ...], seconds: float, asan: bool, reports: Path, as_json: bool
) -> None:
    """Shrink a finding's case further, and rewrite its reports.

    If minimising was stopped early before, the finding may turn out to be a duplicate of another, or get a
    new id.
    """
    from dataclasses import replace

    from onnxfuzz.engines.engine import Engine
    from onnxfuzz.errors import BadInput
    from onnxfuzz.privacy.door import Door
    from onnxfuzz.report.publish import publish
    from onnxfuzz.triage.pipeline import Pipeline
    from onnxfuzz.triage.probe import after
    from onnxfuzz.triage.replay import failing_case, own_engine
    from onnxfuzz.triage.store import Store, ranked

    store = Store(reports)
    stored = store.get(prefix)
    old, loaded = stored.finding, failing_case(stored)
    results: dict[str, Stored] = {}
    for spec in engines or (own_engine(old),):
        with Engine(spec, asan=asan or old.asan) as engine:
            pipeline = Pipeline(engine, store, publish)
            for evidence in Door(pipeline, loaded, after(seconds), thorough=True).evidence():
                new = evidence.finding
                if same := new.id == old.id:
                    new = replace(new, found=old.found, engines={**old.engines, **new.engines})
                original = evidence.original if loaded.given or old.private else stored.original()
                better = same and (new.minimal or not old.minimal)
                evidence = replace(evidence, finding=new, original=original)
                results[new.id] = pipeline.keep(evidence, overwrite=better)
    if not results:
        raise BadInput(f"{old.id} no longer fails, so there is nothing to minimise")
    heirs = [name for name, result in results.items() if result.finding.engine == old.engine]
    if heirs and old.id not in heirs:
        warn(f"{old.id} is now covered by {', '.join(heirs)}")
        if not old.minimal and stored.entry is None and stored.path.parent == store.folder:
            store.remove(old.id)
    _print(ranked(results.values()), as_json)


def _triage(pipeline: Pipeline, loaded: Loaded, seconds: float) -> tuple[str, str]:
    """Triage one case, and return its verdict with a line of explanation.

    If there is no finding, the line says whether the case passed or never ran.
    """
    from onnxfuzz.privacy.door import Door
    from onnxfuzz.report.terminal import verdict_line
    from onnxfuzz.triage.probe import after

    # Minimising gets only a share of the time. The rest is for writing the report and trying its script.
    door = Door(pipeline, loaded, after(seconds * _MINIMISING))
    findings = [pipeline.keep(evidence).finding for evidence in door.evidence()]
    if findings:
        kind, detail = findings[0].kind, f"stored as {', '.join(finding.id for finding in findings)}"
        if any(finding.private for finding in findings):
            detail += f"; the real values are needed, and are kept in {pipeline.store.reports / 'private'}"
    elif (verdict := door.verdict) is None:
        kind, detail = "unchecked", "the time was up before it was judged; give it more with --time"
    else:
        kind, detail = verdict.kind, loaded.qualified(verdict.detail)
        if verdict.is_finding:
            detail = f"no finding, as it does not fail again in a fresh process: {detail}"
    return kind, verdict_line(loaded.label, pipeline.engine.spec, kind, detail, bool(findings))


def _print(findings: list[Stored], as_json: bool) -> None:
    from onnxfuzz.report.terminal import findings_table

    if as_json:
        print_json([stored.as_json() for stored in findings])
    elif findings:
        click.echo(findings_table(findings))
