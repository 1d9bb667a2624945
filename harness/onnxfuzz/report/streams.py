"""Wraps standard output and error so that printed text cannot issue commands to a CI service.

GitHub obeys a line that starts with `::`, and `##[name]` anywhere in a line. Azure and TeamCity have commands
like the second kind. One character of each is written as an escape, which does not change a JSON document's
value.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

_COMMAND = re.compile(r"(?:^|(?<=\r))([^\S\r\n]*:):|(##\w*)\[", re.MULTILINE)
_UNFINISHED = re.compile(r"(?:^|[\r\n])[^\S\r\n]*:?\Z|#(?:#\w*)?\Z")


class _Guarded:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._tail = ""
        """The end of the text written so far, kept in case the next write completes a command."""

    def write(self, text: str) -> int:
        whole = _COMMAND.sub(lambda m: f"{m[1] or m[2]}\\u{ord(m[0][-1]):04x}", self._tail + text)
        self._stream.write(whole[len(self._tail) :])
        unfinished = _UNFINISHED.search(whole)
        self._tail = unfinished[0] if unfinished else "."
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def guarded_output() -> Iterator[None]:
    out, err = (cast(TextIO, _Guarded(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err):
        yield
