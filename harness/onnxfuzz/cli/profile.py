"""The `profile` command."""

import os
import time
from itertools import takewhile
from pathlib import Path

import click

from onnxfuzz.case.text import printable
from onnxfuzz.cli.options import DURATION


@click.command("profile")
@click.option("--engine", "spec", required=True, metavar="ENGINE", help="The runtime to draft a profile of.")
@click.option("-o", "--output", type=click.Path(path_type=Path), required=True, help="The new file to write.")
@click.option("--time", "seconds", type=DURATION, help="Stop the sweep after this long.  [default: no limit]")
@click.option("--op", "ops", multiple=True, metavar="NAME", help="Only this operator; repeat for several.")
def profile_command(spec: str, output: Path, seconds: float | None, ops: tuple[str, ...]) -> None:
    """Draft a profile of what an engine lacks, for you to review.

    It tries every operator, dtype and opset version. The draft lists what the engine never ran, and what its
    error messages call unsupported. With --profile, it drafts only what that file does not declare yet.
    """
    from onnxfuzz.campaign.drafting import Draft, trials_of
    from onnxfuzz.campaign.sweeping import verdicts
    from onnxfuzz.campaign.targets import operator_keys
    from onnxfuzz.engines.engine import Engine
    from onnxfuzz.errors import BadInput
    from onnxfuzz.files import write_atomic
    from onnxfuzz.generate.sweep import Sweep

    if os.path.lexists(output):
        raise BadInput(f"{output} already exists, and a draft never replaces a file: choose another name")
    with Engine(spec) as engine:
        title, sweep = (
            f"{engine.name} {engine.version}",
            Sweep(engine.support, operator_keys(ops) if ops else ()),
        )
        click.echo(printable(f"Sweeping {title}. The whole sweep takes a few minutes."), err=True)
        end = time.monotonic() + (seconds or float("inf"))
        timely = takewhile(lambda _: time.monotonic() < end, verdicts(engine, sweep))
        trials = list(trials_of(timely, engine.profile.unsupported))
    if not any(trial.ran for trial in trials):
        reason = next((f": {trial.refusal}" for trial in trials if trial.refusal), "")
        raise BadInput(f"{engine.name} ran no case at all, so no profile was written{reason}")
    draft = Draft(trials)
    remarks = [
        f"Drafted from {len(trials)} cases on {title}. The format is in onnxfuzz's docs/profiles.md.",
        "Review it: delete each entry that describes a bug, or that bug will never be reported.",
    ]
    if time.monotonic() >= end:
        remarks.append("The sweep was cut short by --time, so an entry may rest on too few cases.")
    write_atomic(output, draft.text(engine.name, remarks))
    click.echo(
        printable(
            f"Wrote {output}, with {len(draft.limits)} limits and {len(draft.errors)} error patterns. "
            f"It does not excuse {draft.unexplained} other errors, which may be bugs. Review it, beginning "
            f"with the entries marked CHECK, and then pass `--profile {output}` to `init` or `run`."
        )
    )
