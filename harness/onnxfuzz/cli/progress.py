"""A one-line progress display for slow commands."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from onnxfuzz.case.text import printable

if TYPE_CHECKING:
    from onnxfuzz.oracle.regions import Progress

_QUIET_SECONDS = 3.0
"""Progress is first shown after this many seconds, and is then written to a log at the same interval."""


@contextmanager
def shown_line(label: str) -> Iterator[Callable[[str], None]]:
    """Yield a function that shows progress on standard error.

    A terminal gets one line that is rewritten in place, and a log gets a new line at intervals.
    """
    due, in_place = time.monotonic() + _QUIET_SECONDS, sys.stderr.isatty()
    erase = "\r\x1b[K" if in_place else ""

    def show(text: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + (0.2 if in_place else _QUIET_SECONDS)
            click.echo(f"{erase}{printable(label)}: {text}", nl=not in_place, err=True)

    try:
        yield show
    finally:
        click.echo(erase, nl=False, err=True)


@contextmanager
def shown_progress(label: str) -> Iterator[Progress]:
    """Yield a callback that shows how far the judging of a model has got."""
    with shown_line(label) as show:
        yield lambda done, total: show(f"region {done} of {total}")
