"""The `--profile` option, which is added to every command that takes `--engine`."""

from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import click

_HELP = "A file that says what the engine lacks, or `none`; repeat for several."


def add_profile_option(command: click.Command) -> None:
    """Add `--profile` to a command that takes `--engine`, unless the command declares that option itself."""
    for inner in command.commands.values() if isinstance(command, click.Group) else ():
        add_profile_option(inner)
    options = {name: option for option in command.params for name in option.opts}
    if "--engine" in options and "--profile" not in options and command.callback:
        default = "  [default: known.toml's]" if "--reports" in options else ""
        option = click.Option(["--profile", "profiles"], multiple=True, metavar="FILE", help=_HELP + default)
        command.params.insert(command.params.index(options["--engine"]) + 1, option)
        command.callback = _with_profiles(command.callback, str(options["--engine"].name))


def _with_profiles(callback: Callable[..., Any], engine_parameter: str) -> Callable[..., Any]:
    @wraps(callback)
    def run(profiles: Sequence[str], **parameters: Any) -> Any:
        from onnxfuzz.engines.user_profiles import using
        from onnxfuzz.triage.profile_choice import chosen_profiles

        given = parameters[engine_parameter] or ()
        reports: Path | None = parameters.get("reports")
        with using(chosen_profiles(profiles, [given] if isinstance(given, str) else given, reports)):
            return callback(**parameters)

    return run
