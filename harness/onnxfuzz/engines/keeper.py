"""The keeper is the parent of an engine's processes, and makes sure that none outlives the engine.

Whatever a runtime starts, even in a session of its own, becomes this process's child when its parent ends.
"""

from __future__ import annotations

import ctypes
import os
import resource
import signal
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

END = signal.SIGIO
"""The signal that the keeper gets when the fuzzer closes the engine, or dies."""

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL.value, 0, 0, 0)


def fork_below_keeper(socket: int) -> None:
    """Fork, and return in the child. This process becomes the keeper, and finally exits as the child did."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError), open("/proc/self/coredump_filter", "w") as contents:
        contents.write("0")  # The core limit does not apply if the kernel pipes core dumps to a program.
    awaited = {END, signal.SIGTERM, signal.SIGCHLD}
    signal.pthread_sigmask(signal.SIG_SETMASK, awaited)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    kept = os.fork()
    if not kept:
        die_with_parent()
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        return
    os.close(socket)
    while signal.sigwait(awaited) == signal.SIGCHLD:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == kept:
                _end_all(os.waitstatus_to_exitcode(ended[1]))
    _end_all(0)


def _end_all(code: int) -> NoReturn:
    with suppress(ChildProcessError):
        while True:
            for child in _children():
                with suppress(PermissionError):
                    os.kill(child, signal.SIGKILL)
            os.wait()
    if code < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        signal.raise_signal(-code)
    os._exit(code)


def _children() -> list[int]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(pid))
    return found
