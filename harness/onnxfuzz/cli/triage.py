"""`onnxfuzz triage` and `onnxfuzz minimize`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnxfuzz.cli.findings import id_argument, other_engine_option
from onnxfuzz.cli.options import DURATION, asan_option, engine_option, json_option, reports_option
from onnxfuzz.cli.output import Tally, print_json, warn

if TYPE_CHECKING:
    from onnxfuzz.case.folder import Loaded
    from onnxfuzz.engines.engine import Engine
    from onnxfuzz.triage.finding import Finding
    from onnxfuzz.triage.store import Stored

_time_option = click.option(
    "--time",
    "seconds",
    type=DURATION,
    default="60s",
    show_default=True,
    help="The most to spend on one case.",
)


@click.command("triage")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@engine_option
@_time_option
@asan_option
@reports_option
@json_option
def triage_command(
    paths: tuple[str, ...], engines: tuple[str, ...], seconds: float, asan: bool, reports: Path, as_json: bool
) -> None:
    """Judge given cases, then minimise and store the failures.

    A PATH is anything that `check` takes, another machine's reports folder, or a zip of one. Only models and
    tensors are read from it, and they are judged anew on the engines named here.

    Exits 1 for a new or regressed finding, and otherwise 2 if a file could not be used.
    """
    from contextlib import ExitStack

    from onnxfuzz.engines.engine import Engine
    from onnxfuzz.report.publish import publish
    from onnxfuzz.triage.ingest import each_case
    from onnxfuzz.triage.investigate import investigate
    from onnxfuzz.triage.store import FAILING, Store, ranked

    store, tally = Store(reports), Tally()
    found: dict[str, Stored] = {}
    with ExitStack() as stack:
        running = [stack.enter_context(Engine(spec, asan=asan)) for spec in dict.fromkeys(engines)]
        for loaded in each_case(paths, tally.problem):
            for engine in running:
                others = [other for other in running if other is not engine]
                causes = investigate(engine, loaded.case, given=loaded.given, seconds=seconds, others=others)
                tally.tested += 1
                found.update(
                    (evidence.finding.id, publish(store, evidence, engine, given=loaded.given))
                    for evidence in causes
                )
                if not as_json:
                    click.echo(_outcome(loaded, engine, [evidence.finding for evidence in causes]))
    tally.failed = any(stored.state in FAILING for stored in found.values())
    _print(ranked(found.values()), as_json)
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

    An id names what the smallest case needs, so a finding whose minimiser was stopped early may get another.
    """
    from dataclasses import replace

    from onnxfuzz.engines.engine import Engine
    from onnxfuzz.errors import BadInput
    from onnxfuzz.report.publish import publish
    from onnxfuzz.triage.investigate import investigate
    from onnxfuzz.triage.replay import own_engine
    from onnxfuzz.triage.store import Store, ranked

    store = Store(reports)
    stored = store.get(prefix)
    old, given = stored.finding, stored.given()
    results: dict[str, Stored] = {}
    for spec in engines or (own_engine(old),):
        with Engine(spec, asan=asan or old.asan) as engine:
            for evidence in investigate(engine, stored.case(), given=given, seconds=seconds):
                new = evidence.finding
                if same := new.id == old.id:
                    new = replace(new, found=old.found, engines={**old.engines, **new.engines})
                evidence = replace(
                    evidence, finding=new, original=evidence.original if given else stored.original()
                )
                better = same and (new.minimal or not old.minimal)
                results[new.id] = publish(store, evidence, engine, replace=better, given=given)
    if not results:
        raise BadInput(f"{old.id} no longer fails, so there is nothing to minimise")
    heirs = [name for name, result in results.items() if result.finding.engine == old.engine]
    if heirs and old.id not in heirs:
        warn(f"{old.id} comes down to {', '.join(heirs)}")
        if not old.minimal and stored.entry is None and stored.path.parent == store.folder:
            store.remove(old.id)
    _print(ranked(results.values()), as_json)


def _outcome(loaded: Loaded, engine: Engine, findings: list[Finding]) -> str:
    """Without a finding, the verdict tells a case that passed from one that never ran."""
    from onnxfuzz.oracle.judge import examine
    from onnxfuzz.report.terminal import verdict_line

    if findings:
        kind, detail = findings[0].kind, f"comes down to {', '.join(finding.id for finding in findings)}"
    else:
        verdict = examine(engine, loaded.case, loaded.given)
        kind, detail = verdict.kind, loaded.qualified(verdict.detail)
        if verdict.is_finding:
            detail = f"no finding, as it does not fail again in a fresh process: {detail}"
    return verdict_line(loaded.label, engine.spec, kind, detail, bool(findings))


def _print(findings: list[Stored], as_json: bool) -> None:
    from onnxfuzz.report.terminal import findings_table

    if as_json:
        print_json([stored.as_json() for stored in findings])
    elif findings:
        click.echo(findings_table(findings))
