"""The `doctor` command."""

import click

from onnxfuzz.cli.options import json_option
from onnxfuzz.cli.output import print_json


@click.command("doctor")
@click.option("--engine", "specs", multiple=True, metavar="ENGINE", help="Check only these.  [default: all]")
@json_option
def doctor_command(specs: tuple[str, ...], as_json: bool) -> None:
    """List the engines, and prove that each installed one works.

    Each runs a small model, has its worker crash on purpose, and has its coverage set up, which takes some
    seconds the first time. Exits 2 if one is broken, or was named and is not installed.
    """
    from onnxfuzz.case.text import printable
    from onnxfuzz.engines import registry
    from onnxfuzz.engines.health import check

    for spec in specs:
        registry.parse(spec)
    results = []
    for spec in specs or [name for name in registry.NAMES if name != "backend"]:
        results.append(health := check(spec))
        if not as_json:
            click.echo(printable(f"{spec:<12} {health.state:<8} {health.version:<13} {health.detail}"))
    if as_json:
        print_json([health._asdict() for health in results])
    elif not specs:
        click.echo("Also: backend:MODULE, native:FILE.c, NAME==VERSION and NAME@PATH/TO/python.")
    failing = ("broken", "missing") if specs else ("broken",)
    raise click.exceptions.Exit(2 if any(health.state in failing for health in results) else 0)
