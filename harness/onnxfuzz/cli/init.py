"""The `init` command."""

import click

from onnxfuzz.case.text import printable


@click.command("init")
@click.option(
    "--ci",
    type=click.Choice(["github", "gitlab"]),
    help="Whose nightly job to write.  [default: gitlab if the project uses it, else github]",
)
@click.option(
    "--source",
    metavar="URL",
    help="What the job gives to `pip install` to get onnxfuzz.  [default: where this copy came from]",
)
def init_command(ci: str | None, source: str | None) -> None:
    """Set this folder up for nightly fuzzing.

    Writes a known.toml in which the published bugs count as known, ignore rules, and a nightly job. A file
    that exists is left as it is.
    """
    from onnxfuzz.report.project import set_up

    for line in set_up(ci, source):
        click.echo(printable(line))
    click.echo("Try a short night with `onnxfuzz ci --time 1m`.")
