"""The `export` command, which turns findings into tests that need no onnxfuzz."""

from functools import partial
from pathlib import Path

import click

from onnxfuzz.cli.options import json_option, reports_option
from onnxfuzz.cli.output import print_json, warn
from onnxfuzz.errors import BadInput


@click.command("export")
@click.argument("prefixes", nargs=-1, required=True, metavar="ID...")
@click.option(
    "--format",
    "form",
    type=click.Choice(["onnx", "pytest", "gtest"]),
    required=True,
    help="An ONNX test folder, a pytest file, or an OpTester case for a single node.",
)
@click.option(
    "--output",
    "-o",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    metavar="DIR",
    help="The folder to write the tests to.",
)
@click.option("--engine", metavar="ENGINE", help="The runtime that the test runs.  [default: the finding's]")
@click.option(
    "--private", is_flag=True, help="Export private findings too, to DIR/private, which git ignores."
)
@reports_option
@json_option
def export_command(
    prefixes: tuple[str, ...],
    form: str,
    output: Path,
    engine: str | None,
    private: bool,
    reports: Path,
    as_json: bool,
) -> None:
    """Write findings as tests that need no onnxfuzz.

    An ID is the start of the id of a stored or published finding, or the name of a published bug. Exits 2 if
    any finding could not be exported; the others are still written.
    """
    from onnxfuzz.case.text import printable
    from onnxfuzz.engines.adapter import Unsupported
    from onnxfuzz.report.export.destination import deliver, private_part
    from onnxfuzz.report.export.gtest import write_gtest
    from onnxfuzz.report.export.onnx_folder import write_onnx
    from onnxfuzz.report.export.pytest_file import write_pytest
    from onnxfuzz.report.export.subject import NotExportable, named, subject_of
    from onnxfuzz.triage.store import Store

    write = {"onnx": write_onnx, "pytest": write_pytest, "gtest": write_gtest}[form]
    store, rows = Store(reports), []
    # Look up all the ids first, so that a mistyped one leaves the folder unchanged.
    findings = {stored.finding.id: stored for stored in (named(store, prefix) for prefix in prefixes)}
    for name, stored in findings.items():
        try:
            if stored.finding.private and not private:
                raise NotExportable(
                    "it fails only with a private model, which a test would contain. Give --private to write "
                    f"it to {output / 'private'}, which git ignores."
                )
            subject = subject_of(stored, engine)
            folder = private_part(output) if stored.finding.private else output
            path, notes = deliver(folder, f"{form} {name}", partial(write, subject))
        except (BadInput, Unsupported) as error:
            warn(f"{name} was not exported: {error}")
            rows.append({"id": name, "path": None, "error": str(error), "notes": list[str]()})
            continue
        for note in (notes := [*notes, *subject.warnings()]):
            warn(f"{name}: {note}")
        rows.append({"id": name, "path": str(path), "error": None, "notes": notes})
        if not as_json:
            click.echo(printable(path))
    if as_json:
        print_json(rows)
    raise click.exceptions.Exit(2 if any(row["error"] for row in rows) else 0)
