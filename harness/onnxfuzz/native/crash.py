"""The record of a worker's death. It is stored in findings, so fields are only ever added, with defaults."""

from __future__ import annotations

from dataclasses import dataclass

from onnxfuzz.native.location import Location


@dataclass(frozen=True)
class Crash:
    signal: str
    """"SIGFPE", "SIGABRT", ...; "exit" when the process ended itself; "memory" past the memory limit."""
    phase: str
    """"load" or "run"; an adapter may name finer ones, such as "import" and "compile"."""
    code: str = ""
    """The signal's code, such as "FPE_INTDIV", or the exit status."""
    division: str = ""
    """"zero-divisor" or "overflow" when it died on a division, by a trap, a panic or a sanitizer.

    "integer-division" for a SIGFPE whose operands were not seen.
    """
    reason: str = ""
    """What the runtime or sanitizer said, free of addresses and sizes: "heap-buffer-overflow"."""
    memory_error: bool = False
    """A bad read or write, which may be a security matter."""
    module: str = ""
    offset: int = 0
    instruction: str = ""
    source: str = ""
    """"file.c:LINE", if a sanitizer or a panic names it."""
    backtrace: tuple[str, ...] = ()
    stderr: str = ""
    """The tail of standard error."""
    site: str = ""
    """The kernel or optimiser nearest the fault on the stack, by the name of its class: "Conv"."""
    function: int = 0
    """Where the function that holds `offset` starts, in a runtime whose classes are named."""
    location: Location | None = None
    """The most exact source location that stderr, the debug information or the class names give."""
