"""The `accept` command, which makes the installed build the baseline."""

from pathlib import Path

import click

from onnxfuzz.case.text import printable
from onnxfuzz.cli.options import engine_option, reports_option


@click.command("accept")
@engine_option
@reports_option
def accept_command(engines: tuple[str, ...], reports: Path) -> None:
    """Make the installed build the baseline in known.toml.

    From then on, the bugs of that build count as inherited. A run fails only for a bug that it does not have.
    """
    from onnxfuzz.triage.baseline import accept

    for spec in engines:
        click.echo(printable(accept(reports / "known.toml", spec)))
