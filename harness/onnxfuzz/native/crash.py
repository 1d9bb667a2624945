"""The record of a worker's death. It is stored in findings, so fields are only ever added, with defaults."""

from __future__ import annotations

from dataclasses import dataclass

from onnxfuzz.native.location import Location


@dataclass(frozen=True)
class Crash:
    signal: str
    """The signal's name, "exit" if the process ended itself, or "memory" if it passed the memory limit."""
    phase: str
    """Either "load" or "run". An adapter may name finer phases, such as "import" and "compile"."""
    code: str = ""
    """The signal's code, such as "FPE_INTDIV", or the exit status."""
    division: str = ""
    """Either "zero-divisor" or "overflow" if it died on a division, by a trap, a panic or a sanitizer.

    It is "integer-division" for a SIGFPE whose operands were not seen.
    """
    reason: str = ""
    """What the runtime or sanitizer said, free of addresses and sizes: "heap-buffer-overflow"."""
    memory_error: bool = False
    """A bad read or write, which may be a security matter."""
    module: str = ""
    offset: int = 0
    instruction: str = ""
    source: str = ""
    """The place as "file.c:LINE", if a sanitizer or a panic names it."""
    backtrace: tuple[str, ...] = ()
    stderr: str = ""
    """The tail of standard error."""
    site: str = ""
    """The kernel or optimiser nearest the fault on the stack, by the name of its class: "Conv"."""
    function: int = 0
    """Where the function that holds `offset` starts, in a runtime whose classes are named."""
    location: Location | None = None
    """The most exact source location that stderr, the debug information or the class names give."""
