"""Working out why a worker died, from its exit status, the record that `traps.c` left, and its stderr."""

import dataclasses
import re
import signal
import struct

from onnxfuzz.native import x86_tools
from onnxfuzz.native.crash import Crash
from onnxfuzz.native.location import MESSAGE, PANIC, Location, bare_function, in_message, shareable
from onnxfuzz.native.sanitizer import read_report

_HEAD, _FRAME = struct.Struct("<iiQQII16s"), struct.Struct("<Q120s128s")
_MAX_FRAMES = 32
RECORD_SIZE = _HEAD.size + _MAX_FRAMES * _FRAME.size
_TAIL = 3000
_NEAR = 1 << 16

_DIVISIONS = ("", "zero-divisor", "overflow")
_SENDERS = {0: "SI_USER", -6: "SI_TKILL", 0x80: "SI_KERNEL"}
_CODES = {
    "SIGFPE": "FPE_INTDIV FPE_INTOVF FPE_FLTDIV FPE_FLTOVF FPE_FLTUND FPE_FLTRES FPE_FLTINV FPE_FLTSUB",
    "SIGSEGV": "SEGV_MAPERR SEGV_ACCERR SEGV_BNDERR SEGV_PKUERR",
    "SIGBUS": "BUS_ADRALN BUS_ADRERR BUS_OBJERR",
    "SIGILL": "ILL_ILLOPC ILL_ILLOPN ILL_ILLADR ILL_ILLTRP ILL_PRVOPC",
    "SIGTRAP": "TRAP_BRKPT TRAP_TRACE",
}
# Libraries that only carry out an abort or a copy for their caller.
_PLUMBING = re.compile(r"lib(c|stdc\+\+|c\+\+|c\+\+abi|gcc_s|pthread)[.-]|\w*san\w*_with_fuzzer|_?traps[.-]")

_PANIC = re.compile(r"panicked at (\S+?:\d+):\d+:\n(.*)")
_PANIC_DIVISION = re.compile(r"attempt to (?:divide|calculate the remainder) (?:(with overflow)|.*zero)")
_WASM_TRAP = re.compile(r"^WebAssembly trap: (.*)", re.MULTILINE)
_UNCAUGHT = re.compile(r"terminate called after throwing an instance of '(.*)'(?:\s+what\(\):(.*))?")
_ASSERTION = re.compile(r": ([^:\n]+):(\d+): (.*): Assertion [`'].*' failed")
_HEAP = re.compile(
    r"^((free|malloc|realloc|munmap_chunk|malloc_consolidate|mremap_chunk)\(\): |double free or corruption"
    r"|corrupted (size|double-linked)|Fatal glibc error: malloc)",
    re.MULTILINE,
)
_LAST_WORDS = re.compile(
    r"(Assertion [`'].*' failed|LLVM ERROR: .*|Fatal Python error: .*|terminate called .*|pure virtual .*)"
)


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def examine(ending: int, phase: str, record: bytes, stderr: str) -> Crash:
    """Describe a worker's death as a `Crash`.

    `ending` is the exit status, or minus the signal. `record` is all zeros if no signal handler ran.
    """
    if any(record[:4]):
        crash = _from_record(record, phase)
    elif ending < 0:
        # Only the signal is known, as for an external program, so treat any bad access as a memory error.
        name = signal_name(-ending)
        division = "integer-division" if name == "SIGFPE" else ""
        crash = Crash(name, phase, division=division, memory_error=name in ("SIGSEGV", "SIGBUS"))
    else:
        crash = Crash("exit", phase, code=str(ending))
    changes: dict[str, object] = {"stderr": _tail(stderr)}
    report = read_report(stderr, phase)
    if report is not None:
        # For a hardware fault, take the source location from the sanitizer and the cause from our record.
        ours = ("signal", "reason", "memory_error") if crash.instruction else ()
        changes |= {name: value for name, value in vars(report).items() if value and name not in ours}
    elif trap := _WASM_TRAP.search(stderr):
        changes |= _from_trap(trap[1])
    elif crash.signal in ("SIGABRT", "exit"):
        changes |= {"location": _place_in(stderr), **_from_last_words(stderr)}
    return dataclasses.replace(crash, **changes)  # type: ignore[arg-type]


def _tail(stderr: str) -> str:
    """Return the end of stderr, or only the first panic if Rust panicked.

    Rust panics again when a panic cannot unwind, and that backtrace would crowd out the first message.
    """
    if panic := _PANIC.search(stderr):
        first = stderr[stderr.rfind("\n", 0, panic.start()) + 1 :]
        stderr = re.split(r"\n(?:note: run with|stack backtrace:|\s*thread .* panicked)", first)[0]
        stderr = re.sub(r"\S*/registry/src/[^/\s]+/", "", stderr)
    return stderr[-_TAIL:]


def _from_record(record: bytes, phase: str) -> Crash:
    number, code, address, stack, division, depth, machine_code = _HEAD.unpack_from(record)
    name = signal_name(number)
    frames = [
        (_text(module), offset, _text(symbol))
        for offset, module, symbol in _FRAME.iter_unpack(
            record[_HEAD.size : _HEAD.size + depth * _FRAME.size]
        )
    ]
    del frames[next((i for i, frame in enumerate(frames) if i and "PyEval" in frame[2]), len(frames)) :]
    own = [frame for frame in frames if not _PLUMBING.match(frame[0])] or frames or [("", 0, "")]
    reason, faulted = "", code > 0
    if faulted and name in ("SIGSEGV", "SIGBUS"):
        if abs(address - stack) < _NEAR:
            reason = "stack overflow"
        elif address < _NEAR and code not in _SENDERS:  # For a non-canonical address, the kernel gives 0.
            reason = "null pointer"
        else:
            reason = "invalid memory access"
    return Crash(
        name,
        phase,
        code=(_SENDERS | dict(enumerate(_CODES.get(name, "").split(), 1))).get(code, str(code)),
        division=_DIVISIONS[division] if division < len(_DIVISIONS) else "",
        reason=reason,
        memory_error=reason == "invalid memory access",
        module=own[0][0],
        offset=own[0][1],
        instruction=_disassemble(machine_code, frames[0][1]) if faulted and frames else "",
        backtrace=tuple(
            f"{module}+{offset:#x} {symbol}".strip() if module else "(generated code)"
            for module, offset, symbol in frames
        ),
    )


def _from_trap(message: str) -> dict[str, object]:
    """Describe a WebAssembly trap in the terms of the same fault in native code, where there is one."""
    if re.search(r"(divide|remainder) by zero", message):
        return {"division": "zero-divisor"}
    if "divide result unrepresentable" in message:
        return {"division": "overflow"}
    if "call stack size" in message:
        return {"reason": "stack overflow", "memory_error": False}
    return {"reason": "invalid memory access" if "memory access" in message else normalise(message)}


def _from_last_words(stderr: str) -> dict[str, object]:
    if panic := _PANIC.search(stderr):
        divided = _PANIC_DIVISION.match(panic[2])
        return {
            "reason": f"panic: {normalise(panic[2])}",
            "source": "/".join(panic[1].split("/")[-3:]),
            "division": "" if divided is None else "overflow" if divided[1] else "zero-divisor",
        }
    if _HEAP.search(stderr):  # The same corruption may trip any of the allocator's checks.
        return {"reason": "heap corruption", "memory_error": True}
    if overflow := re.search(r"\*\*\* (stack smashing|buffer overflow) detected", stderr):
        return {"reason": overflow[1], "memory_error": True}
    if re.search(r"memory allocation of \d+ bytes failed|instance of 'std::bad_alloc'", stderr):
        return {"reason": "out of memory"}
    if uncaught := _UNCAUGHT.search(stderr):
        what = normalise(uncaught[2] or "")
        return {"reason": f"uncaught {uncaught[1].rpartition('::')[2]}" + (f": {what}" if what else "")}
    if said := _LAST_WORDS.search(stderr):
        return {"reason": normalise(said[1])}
    return {}


def _place_in(stderr: str) -> Location | None:
    """Return the source location in a panic, assertion or uncaught exception.

    Earlier warnings are ignored.
    """
    if panic := _PANIC.search(stderr):
        file, _, line = panic[1].rpartition(":")
        return Location(shareable(file), int(line), "", PANIC)
    if failed := _ASSERTION.search(stderr):
        return Location(shareable(failed[1]), int(failed[2]), bare_function(failed[3]), MESSAGE)
    uncaught = _UNCAUGHT.search(stderr)
    return in_message(stderr[uncaught.start() :]) if uncaught else None


def normalise(message: str) -> str:
    """Return a runtime's message without the parts that vary between cases, builds and machines."""
    # A place in the source is often followed by the function's signature, whose template arguments vary.
    message = re.sub(r"\S+\.\w+:\d+ .*?::[\w~]+\([^()]*\)( const)?( \[with [^\]]*\])?", "", message)
    message = re.sub(r"\S*[/\\]\w\S*|\S+\.\w+:\d+\S*", "", message)
    message = re.sub(r"(?<![\w.])-?(0x[0-9a-fA-F]+|\d[\d.]*(e[-+]?\d+)?)", "N", message)
    message = re.sub(r"N(, ?N)+", "N", message)
    return " ".join("".join(c if c.isprintable() else " " for c in message).split())[:120].strip()


def _disassemble(machine_code: bytes, offset: int) -> str:
    """Disassemble one instruction. `machine_code` is all zeros if it was unreadable or is not x86-64."""
    if not any(machine_code) or not x86_tools.installed(x86_tools.ICED):
        return ""
    from iced_x86 import Decoder, Formatter, FormatterSyntax

    instruction = Decoder(64, machine_code, ip=offset).decode()
    return "" if instruction.is_invalid else Formatter(FormatterSyntax.INTEL).format(instruction)


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode("utf-8", "replace")
