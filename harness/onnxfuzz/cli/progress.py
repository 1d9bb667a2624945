"""How far the judging of a model has got."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from onnxfuzz.case.text import printable

if TYPE_CHECKING:
    from onnxfuzz.oracle.regions import Progress

_QUIET_SECONDS = 3.0
"""Progress is shown once a check has taken this long, and as often after that."""


@contextmanager
def shown_progress(label: str) -> Iterator[Progress]:
    """On standard error: one line that a terminal rewrites, and a log gets now and then."""
    due, in_place = time.monotonic() + _QUIET_SECONDS, sys.stderr.isatty()
    erase = "\r\x1b[K" if in_place else ""

    def show(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + (0.2 if in_place else _QUIET_SECONDS)
            click.echo(f"{erase}{printable(label)}: region {done} of {total}", nl=not in_place, err=True)

    try:
        yield show
    finally:
        click.echo(erase, nl=False, err=True)
