"""Finding the processes that a runtime starts, and ending the worker when one of them crashes.

Workers import this module, so it imports only the standard library.
"""

from __future__ import annotations

import os
import signal
import time
from contextlib import suppress
from typing import NoReturn

FAULTS = (signal.SIGILL, signal.SIGTRAP, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV)
_PF_EXITING = 4
_TAIL = 4000


def descendants(pid: int) -> list[int]:
    found = [pid]
    for parent in found:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{parent}/task"):
                with open(f"/proc/{parent}/task/{thread}/children") as listed:
                    found += map(int, listed.read().split())
    return found[1:]


def await_dying() -> None:
    """Wait for children that are exiting.

    A process closes its pipes before its parent learns of its death.
    """
    for pid in descendants(os.getpid()):
        with suppress(OSError):
            for _ in range(1000):
                with open(f"/proc/{pid}/stat", "rb") as stat:
                    fields = stat.read().rpartition(b")")[2].split()
                if fields[0] == b"Z" or not int(fields[6]) & _PF_EXITING:
                    break
                time.sleep(0.001)


def unwrapped(status: int) -> int:
    """Return an exit status, or minus the signal, even if a wrapper turned the signal into a status.

    A shell exits with 128 plus the signal, and `sys.exit(child.returncode)` with 256 minus the signal.
    """
    if 256 - status in FAULTS:
        return status - 256
    fatal = (*FAULTS, signal.SIGKILL, signal.SIGTERM, signal.SIGSYS, signal.SIGXCPU, signal.SIGPIPE)
    return 128 - status if status - 128 in fatal else status


def ending(status: int) -> str:
    status = unwrapped(status)
    return f"ended with status {status}" if status >= 0 else f"died ({signal.strsignal(-status)})"


def end_as(status: int) -> NoReturn:
    """End this worker as its child ended. No handler runs, since our own stack says nothing of the fault."""
    status = unwrapped(status)
    if status < 0:
        with suppress(OSError, ValueError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        signal.raise_signal(-status)
    os._exit(abs(status))


def printed_size() -> int:
    """Return how many bytes have been printed. A worker and its children share one file as standard error."""
    return os.lseek(2, 0, os.SEEK_CUR)


def printed_since(size: int) -> str:
    return os.pread(2, _TAIL, max(size, printed_size() - _TAIL)).decode("utf-8", "replace").strip()
