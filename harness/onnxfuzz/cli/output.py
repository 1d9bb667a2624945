"""What commands print besides their results. With `--json`, standard output holds the one document alone."""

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
    """Name what the store could not read. True if any of it is from a newer release."""
    for problem in store.problems.values():
        warn(problem)
    return any(isinstance(problem, NewerFormat) for problem in store.problems.values())


class FileOutcomes:
    """How a command over many files went. A bad file is reported at once, and the rest go on."""

    def __init__(self) -> None:
        self.tested = self.bad = 0
        self.failed = False

    def problem(self, error: Exception) -> None:
        self.bad += 1
        warn(error)

    @property
    def exit_code(self) -> int:
        return 1 if self.failed else 2 if self.bad or not self.tested else 0
