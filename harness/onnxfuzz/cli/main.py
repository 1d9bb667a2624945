"""The `onnxfuzz` command."""

import importlib
from typing import Any

import click

from onnxfuzz import __version__
from onnxfuzz.cli.output import warn
from onnxfuzz.cli.profile_option import add_profile_option
from onnxfuzz.errors import OnnxfuzzError
from onnxfuzz.report.streams import guarded_output

# Maps each command's name to the module of this package that defines it as NAME_command.
_COMMANDS = {
    "run": "run",
    "check": "check",
    "diff": "diff",
    "triage": "triage",
    "list": "findings",
    "show": "findings",
    "repro": "findings",
    "minimize": "triage",
    "mark": "findings",
    "accept": "accept",
    "bisect": "bisect",
    "report": "findings",
    "export": "export",
    "corpus": "corpus",
    "coverage": "coverage",
    "conformance": "conformance",
    "profile": "profile",
    "init": "init",
    "ci": "ci",
    "pack": "pack",
    "unpack": "pack",
    "doctor": "doctor",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"onnxfuzz.cli.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        add_profile_option(command)
        return command

    def main(self, *args: Any, **kwargs: Any) -> Any:
        with guarded_output():
            return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, and exit 2 if onnxfuzz itself fails, because exit code 1 means that a bug was
        found.
        """
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except (KeyboardInterrupt, click.Abort):
            warn("interrupted")
        except (OnnxfuzzError, OSError) as error:
            warn(error, keep="\n\t")
        except Exception:
            import traceback

            click.echo(f"{traceback.format_exc()}onnxfuzz: this is a bug in onnxfuzz itself", err=True)
        ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="onnxfuzz")
def main() -> None:
    """A coverage-guided differential fuzzer for inference kernels.

    Exit codes: 0 nothing new was found; 1 a new or regressed finding; 2 bad usage, bad input, a broken
    harness, or nothing was tested.
    """
