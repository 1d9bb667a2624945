"""The `init` command."""

import shlex
from pathlib import Path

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
@click.option(
    "--engine",
    default="",
    metavar="ENGINE",
    help="Your own runtime. The jobs then build it, and also compare each pull request with its merge base.",
)
@click.option(
    "--baseline",
    default="",
    metavar="ENGINE",
    help="The build that you have accepted, or `none`.  [default: the installed release]",
)
@click.option(
    "--profile",
    "profiles",
    multiple=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file that says what the engine lacks. known.toml gets a line that names it.",
)
def init_command(
    ci: str | None, source: str | None, engine: str, baseline: str, profiles: tuple[Path, ...]
) -> None:
    """Set this folder up for nightly fuzzing.

    Writes a known.toml that names the baseline and counts the published bugs as known, ignore rules, and a
    nightly job. A file that exists is left as it is, except that --baseline and --profile add what is
    missing.
    """
    from onnxfuzz.report.project import set_up

    for line in set_up(ci, source, engine, baseline, profiles):
        click.echo(printable(line))
    chosen = f" --engine {shlex.quote(engine)}" if engine else ""
    click.echo(printable(f"Try a short night with `onnxfuzz ci --time 1m{chosen}`."))
