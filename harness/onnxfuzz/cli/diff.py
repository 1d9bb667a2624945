"""The `diff` command, which compares two models or two engines."""

from __future__ import annotations

from pathlib import Path

import click

from onnxfuzz.case.text import printable
from onnxfuzz.cli.options import cpu_option, engine_option, json_option, reports_option
from onnxfuzz.cli.output import print_json
from onnxfuzz.cli.progress import shown_progress


@click.command("diff")
@click.argument("paths", nargs=-1, required=True, metavar="A [B] [INPUTS]")
@engine_option
@click.option("--baseline", default="", metavar="ENGINE", help="The engine that runs the first side.")
@click.option(
    "--tolerance",
    type=float,
    default=0.01,
    show_default=True,
    help="The relative error that an output may have.",
)
@cpu_option
@reports_option
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write the page.  [default: private/diff/index.html in the reports folder]",
)
@json_option
def diff_command(
    paths: tuple[str, ...],
    engines: tuple[str, ...],
    baseline: str,
    tolerance: float,
    cpus: tuple[str, ...],
    reports: Path,
    output: Path | None,
    as_json: bool,
) -> None:
    """Compare two models, or one model on two engines. Shows where the results first differ, and whether the
    model or the engine causes it.

    INPUTS are .npz or .npy files, read as `check` reads them. With one model, name a --baseline, or give
    --engine or --cpu twice.

    Exits 1 if the outputs differ, and 2 if they could not be compared.
    """
    from onnxfuzz.case.reading import named_sources
    from onnxfuzz.diffing.request import Other, compare_cases, model_file
    from onnxfuzz.errors import BadInput
    from onnxfuzz.report.diff_page import write_diff_page
    from onnxfuzz.report.diff_text import diff_lines

    sources = named_sources(paths)
    if len(sources) > 2:
        raise BadInput(f"name one or two models and then their inputs, not {[x.label for x in sources]}")
    first = sources[0]._replace(inputs=tuple([path for source in sources for path in source.inputs]))
    cases = first.read()
    other = Other(sources[1].label, model_file(sources[1].path)) if len(sources) > 1 else None
    specs = (baseline, *engines) if baseline not in ("", "none") else engines
    with shown_progress(sources[-1].label) as progress:
        result = compare_cases(cases, other, specs, cpus, tolerance, progress)
    if as_json:
        print_json(result.document())
    else:
        click.echo("\n".join(diff_lines(result)))
    page = write_diff_page(result, reports, output)
    click.echo(f"{'page':12}{printable(page)}", err=as_json)
    raise click.exceptions.Exit(int(result.differs))
