"""Running reproducer scripts, each in a new process that is forked from one which has done their imports.

The imports take twenty times as long as the rest of a script. The parent is a plain interpreter, with none of
a worker's breakpoints, handlers or poisoned memory, so a script behaves there as it does for a user.
"""

import json
import os
import select
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import onnx

from onnxfuzz.engines.memory_file import memory_file


class Launch(NamedTuple):
    """How a script is started. Scripts share a parent only if they agree in all of this."""

    python: str
    variables: Mapping[str, str]
    cpu: str = ""
    """A script for another instruction set must hide the newer ones before the runtime is imported."""


class Ending(NamedTuple):
    status: int
    """The exit code, or the negated number of the signal."""
    errors: str
    """What the script wrote to standard error."""


class _Interpreter:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self._errors = open(memory_file(), "r+b", 0)  # noqa: SIM115
        source = Path(__file__).with_name("script_parent.py").read_text("utf-8")
        self._process = subprocess.Popen(
            [launch.python, "-c", source, str(sys.version_info[:2]), str(Path(onnx.__file__).parents[1])],
            bufsize=0,
            cwd="/",
            env=launch.variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            start_new_session=True,
        )

    def run(self, folder: Path, seconds: float) -> Ending:
        """Raise `TimeoutError` if the script takes too long, or `BrokenPipeError` if the parent is gone."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        self._errors.truncate(self._errors.seek(0))
        requests.write(json.dumps(os.path.abspath(folder)).encode() + b"\n")
        if not select.select([replies], [], [], seconds)[0]:
            raise TimeoutError
        if not (status := replies.readline()):
            raise BrokenPipeError
        self._errors.seek(0)
        return Ending(int(status), self._errors.read().decode(errors="replace"))

    def close(self) -> None:
        with self._errors, self._process, suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)


class Scripts:
    """Runs the scripts of one engine. It starts no process until it is given one."""

    def __init__(self) -> None:
        self._parent: _Interpreter | None = None

    def run(self, folder: Path, launch: Launch, seconds: float) -> Ending | None:
        """Run the folder's `repro.py`. Return None if it cannot be started, or does not end in time."""
        if self._parent and self._parent.launch != launch:
            self.close()
        reused = self._parent is not None
        try:
            self._parent = self._parent or _Interpreter(launch)
            return self._parent.run(folder, seconds)
        except BaseException as error:
            self.close()
            if not isinstance(error, OSError):
                raise
            # A parent ends by itself when it has been idle for a while.
            return (
                self.run(folder, launch, seconds) if reused and isinstance(error, BrokenPipeError) else None
            )

    def close(self) -> None:
        parent, self._parent = self._parent, None
        if parent:
            parent.close()
