"""`onnxfuzz accept`."""

from pathlib import Path

import click

from onnxfuzz.case.text import printable
from onnxfuzz.cli.options import engine_option, reports_option


@click.command("accept")
@engine_option
@reports_option
def accept_command(engines: tuple[str, ...], reports: Path) -> None:
    """Make the installed build the baseline in known.toml.

    From then on, the bugs of that build are inherited, and only a build that does worse fails a run.
    """
    from onnxfuzz.triage.baseline import accept

    for spec in engines:
        click.echo(printable(accept(reports / "known.toml", spec)))
