"""The commands that work on stored findings: `list`, `show`, `repro`, `mark` and `report`."""

from pathlib import Path

import click

from onnxfuzz.cli.options import asan_option, json_option, reports_option
from onnxfuzz.cli.output import print_json, warn, warn_of_problems

id_argument = click.argument("prefix", metavar="ID")
other_engine_option = click.option(
    "--engine",
    "engines",
    multiple=True,
    metavar="ENGINE",
    help="The runtime to use.  [default: the finding's]",
)


@click.command("list")
@click.option(
    "--state",
    "states",
    multiple=True,
    type=click.Choice(["new", "regressed", "known", "wontfix", "fixed", "closed"]),
    help="Only findings in this state; repeat for several.",
)
@reports_option
@json_option
def list_command(states: tuple[str, ...], reports: Path, as_json: bool) -> None:
    """List the stored findings, the most severe first."""
    from onnxfuzz.report.terminal import findings_table
    from onnxfuzz.triage.related import Relations
    from onnxfuzz.triage.store import Store

    store = Store(reports)
    every = store.all()
    findings = [stored for stored in every if not states or stored.state in states]
    if as_json:
        relations = Relations(one.finding for one in every)
        related = ([one._asdict() for one in relations.of(stored.finding)] for stored in findings)
        print_json(
            [stored.as_json() | {"related": ones} for stored, ones in zip(findings, related, strict=True)]
        )
    else:
        click.echo(findings_table(findings) if findings else f"No findings in {reports}.")
    raise click.exceptions.Exit(2 if warn_of_problems(store) else 0)


@click.command("show")
@id_argument
@reports_option
@json_option
def show_command(prefix: str, reports: Path, as_json: bool) -> None:
    """Show one finding. ID may be any unique prefix of its id."""
    from dataclasses import asdict

    from onnxfuzz.report.listing import case_text
    from onnxfuzz.report.terminal import finding_text
    from onnxfuzz.triage.related import Relations
    from onnxfuzz.triage.store import Store

    store = Store(reports)
    stored = store.get(prefix)
    related = Relations(one.finding for one in store.all()).of(stored.finding)
    if as_json:
        issue, note = (stored.entry.issue, stored.entry.note) if stored.entry else ("", "")
        more = {"issue": issue, "note": note, "related": [one._asdict() for one in related]}
        print_json({**asdict(stored.finding), **stored.as_json(), **more})
    else:
        click.echo(finding_text(stored, case_text(stored.case()) if stored.path.exists() else "", related))


@click.command("repro")
@id_argument
@other_engine_option
@asan_option
@reports_option
@json_option
def repro_command(prefix: str, engines: tuple[str, ...], asan: bool, reports: Path, as_json: bool) -> None:
    """Run a finding's case again. Exits 1 if it fails, and 2 if no engine supports it."""
    from onnxfuzz.engines.engine import Engine
    from onnxfuzz.report.terminal import verdict_line
    from onnxfuzz.triage.replay import own_engine, replay
    from onnxfuzz.triage.store import Store

    stored = Store(reports).get(prefix)
    finding, results, failed, tested = stored.finding, [], False, False
    for spec in engines or (own_engine(finding),):
        with Engine(spec, asan=asan or finding.asan) as engine:
            verdict = replay(engine, stored)
            if engine.name == finding.engine and finding.version not in ("", engine.version):
                warn(f"it was found in {finding.engine} {finding.version}, and this is {engine.version}")
        failed |= verdict.is_finding
        tested |= verdict.kind != "unsupported"
        results.append(
            {"case": str(stored.path), "engine": spec, "verdict": verdict.kind, "detail": verdict.detail}
        )
        if not as_json:
            click.echo(verdict_line(str(stored.path), spec, verdict.kind, verdict.detail, verdict.is_finding))
    if as_json:
        print_json(results)
    raise click.exceptions.Exit(1 if failed else 0 if tested else 2)


@click.command("mark")
@click.argument("prefixes", nargs=-1, metavar="ID...")
@click.argument("state", type=click.Choice(["known", "wontfix", "fixed"]))
@click.option("--all-new", is_flag=True, help="Mark every stored finding that is new.")
@click.option("--issue", metavar="URL", help="The upstream report.")
@click.option("--note", metavar="TEXT", help="A note to keep with the finding.")
@reports_option
@json_option
def mark_command(
    prefixes: tuple[str, ...],
    state: str,
    all_new: bool,
    issue: str | None,
    note: str | None,
    reports: Path,
    as_json: bool,
) -> None:
    """Set the state of findings in known.toml.

    A known or wontfix finding does not fail a run. A fixed finding that fails again becomes regressed, and
    fails the run. A memory error is listed by its id alone, without its title.
    """
    from onnxfuzz.case.text import printable
    from onnxfuzz.report.describe import title
    from onnxfuzz.report.terminal import is_withheld
    from onnxfuzz.triage.known import mark
    from onnxfuzz.triage.store import Store

    if not prefixes and not all_new:
        raise click.UsageError("name a finding, or give --all-new")
    store = Store(reports)
    # Look up all the ids first, so that a mistyped one leaves the file unchanged.
    names = [store.resolve(prefix) for prefix in prefixes]
    names += [stored.finding.id for stored in store.all() if stored.state == "new"] if all_new else []
    rows = []
    for name in dict.fromkeys(names):
        stored, texts = store.find(name), {"issue": issue, "note": note}
        # known.toml is committed, so it must not hold the title of a memory error.
        if stored is not None and not is_withheld(stored):
            finding = stored.finding
            texts["title"] = title(finding, stored.record)
            texts["engine"] = finding.engine
        key = (
            name
            if stored is None or name in store.known
            else stored.entry.id
            if stored.entry
            else stored.finding.id
        )
        entry = mark(store.known_path, key, state, **texts)
        store.forget_sightings([entry.id, *entry.also, *(stored.finding.ids if stored else ())])
        listed = {"id": name, "engine": entry.engine, "title": entry.title, "state": state}
        row = store.get(name).as_json() if stored else listed
        rows.append({**row, "issue": entry.issue, "note": entry.note})
        if not as_json:
            click.echo(printable(f"{name} is now {state}: {entry.title}".removesuffix(": ")))
    if as_json:
        print_json(rows[0] if len(prefixes) == 1 and not all_new else rows)
    elif not rows:
        click.echo(f"No new findings in {reports}.")


@click.command("report")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write it.  [default: index.html in the reports folder]",
)
@reports_option
@json_option
def report_command(output: Path | None, reports: Path, as_json: bool) -> None:
    """Write the findings and campaigns as one HTML page."""
    from onnxfuzz.report.html import write_page
    from onnxfuzz.triage.store import Store

    store = Store(reports)
    path = write_page(store, output)
    if as_json:
        print_json({"path": str(path)})
    else:
        click.echo(path)
    raise click.exceptions.Exit(2 if warn_of_problems(store) else 0)
