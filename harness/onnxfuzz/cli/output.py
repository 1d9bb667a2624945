"""Warnings, JSON output and exit codes. With `--json`, standard output holds only the JSON document."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import click

from onnxfuzz.case.text import printable
from onnxfuzz.errors import NewerFormat

if TYPE_CHECKING:
    from onnxfuzz.triage.store import Store


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2))


def warn(message: object, keep: str = "") -> None:
    click.echo(f"onnxfuzz: {printable(message, keep)}", err=True)


def warn_of_problems(store: Store) -> bool:
    """Warn about each file that the store could not read. Return True if any is from a newer release."""
    for problem in store.problems.values():
        warn(problem)
    return any(isinstance(problem, NewerFormat) for problem in store.problems.values())


class FileOutcomes:
    """Collects the outcomes of a command that reads many files, and gives its exit code.

    A bad file is reported at once, and the command goes on with the others.
    """

    def __init__(self) -> None:
        self.tested = self.bad = 0
        self.failed = False

    def problem(self, error: Exception) -> None:
        self.bad += 1
        warn(error)

    @property
    def exit_code(self) -> int:
        return 1 if self.failed else 2 if self.bad or not self.tested else 0
