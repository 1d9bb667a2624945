"""Reading what AddressSanitizer, UndefinedBehaviorSanitizer and the leak checks print."""

from __future__ import annotations

import bisect
import json
import re
from functools import lru_cache
from pathlib import Path, PurePath
from typing import NamedTuple

from onnxfuzz.native.crash import Crash
from onnxfuzz.native.location import SANITIZER, Location, bare_function, shareable

LINES_SUFFIX = ".lines.json"
"""The suffix of the line table that is stored beside a library we built, and used instead of a symbolizer.

It holds `[[offset, function, "file:line"], ...]`.
"""
SYSTEM_SOURCE = re.compile(
    r"compiler-rt|/libcxx(abi)?/|/lib/(libc/)?include/|/include/c\+\+/|^/usr/include/|sysdeps/"
)
"""The system's source files, which are never given as the location of a bug."""

_START = re.compile(
    r"^(?:.*?ERROR: (?P<tool>\w+Sanitizer|onnxfuzz):? (?P<what>.*)"
    r"|(?P<place>.*?): runtime error: (?P<message>.*))$",
    re.MULTILINE,
)
_SUMMARY = re.compile(r"^SUMMARY: \w+Sanitizer: ([A-Za-z][\w-]*)", re.MULTILINE)
_FRAME = re.compile(r"^ *#(\d+) (0x[0-9a-f]+) +(.*?)(?: \(BuildId: \w+\))?$\n?", re.MULTILINE)
_IN_MODULE = re.compile(r"(?:in (.*?) )?\((.*)\+0x([0-9a-f]+)\)")
_IN_SOURCE = re.compile(r"in (.*?[^ ]) ((?:/.*?|\S+?):\d+)(?::\d+)?")
_RUNTIME = re.compile(r"asan_with_fuzzer|libclang_rt|lib[alu]b?san\.|^lib(c|pthread)[.-]")
_RUNTIME_FUNCTION = re.compile(
    r"__(interceptor|asan|ubsan|sanitizer)|(m|c|re)alloc$|free$|operator (new|delete)"
)
_SIGNALS = ("SEGV", "BUS", "FPE", "ILL", "ABRT", "TRAP")
_MEMORY_ERROR = re.compile(
    r"(buffer|container|object)-(over|under)flow|use-after|double-free|bad-free|out-of-bounds|param-overlap"
    r"|unknown-crash|negative-size|insufficient-object-size|wild-"
)
_OUT_OF_MEMORY = ("out-of-memory", "allocation-size-too-big", "rss-limit-exceeded")
_TAIL = 4000


class _Frame(NamedTuple):
    function: str = ""
    source: str = ""
    module: str = ""
    offset: int = 0

    def __str__(self) -> str:
        return f"{self.function} {self.source or f'{self.module}+{self.offset:#x}'}".strip()


def read_report(stderr: str, phase: str) -> Crash | None:
    """The crash that the last sanitizer report in `stderr` describes, or None if there is no report."""
    stderr = stderr.replace("\r\n", "\n")
    starts = list(_START.finditer(stderr))
    if not starts:
        return None
    start = starts[-1]
    report = stderr[start.start() :]
    message = start["message"] or ""
    reason = _reason(start, report)
    if reason in _OUT_OF_MEMORY:
        return Crash("memory", phase, reason="out of memory", stderr=_readable(report))
    frames = [frame for frame in _first_stack(report) if not _in_runtime(frame)]
    # Frames below the last one of a library that we built are the interpreter's.
    while any(frame.source for frame in frames) and not frames[-1].source:
        frames.pop()
    sources = [frame.source for frame in frames if frame.source]
    if place := re.fullmatch(r"(.*?:\d+)(?::\d+)?", start["place"] or ""):
        sources.insert(0, place[1])
    own = [source for source in sources if not SYSTEM_SOURCE.search(source)]
    source = (own or sources or [""])[0]
    file, _, line = source.rpartition(":")
    function = next((bare_function(frame.function) for frame in frames if frame.source == source), "")
    top = frames[0] if frames else _Frame()
    wild = reason in ("SEGV", "BUS") and "points to the zero page" not in report
    return Crash(
        signal=f"SIG{reason}" if reason in _SIGNALS else "SIGABRT",
        phase=phase,
        division=_division(message),
        reason=reason,
        memory_error=wild or bool(_MEMORY_ERROR.search(reason)),
        module=top.module,
        offset=top.offset,
        source=PurePath(source).name,
        location=Location(shareable(file), int(line), function, SANITIZER) if line.isdecimal() else None,
        backtrace=tuple(map(str, frames[:16])),
        stderr=_readable(report),
    )


def _reason(start: re.Match[str], report: str) -> str:
    if start["tool"] == "LeakSanitizer" and "detected memory leaks" in start["what"]:
        return "memory-leak"
    summary = _SUMMARY.search(report)
    if summary and summary[1] != "undefined-behavior":
        return summary[1]
    if start["message"]:  # UBSan names its check only when asked to.
        return re.sub(r"(?<![\w'])-?(0x[0-9a-f]+|\d[\d.e+]*)", "N", start["message"])
    return re.split(r":? (?:on|of|\(|0x)", start["what"])[0]


def _division(message: str) -> str:
    if message.startswith("division by zero"):
        return "zero-divisor"
    return "overflow" if re.match(r"division of \S+ by -1", message) else ""


def _first_stack(report: str) -> list[_Frame]:
    """Return the stack of the error itself. Later stacks tell where the memory was allocated or freed."""
    frames: list[_Frame] = []
    for match in _FRAME.finditer(report):
        if frames and match[1] == "0":
            break
        frames.append(_frame(match[3]))
    return frames


def _frame(text: str) -> _Frame:
    if match := _IN_MODULE.fullmatch(text):
        path, offset = match[2], int(match[3], 16)
        offsets, places = _line_table(path)
        row = bisect.bisect_right(offsets, offset) - 1
        function, source = places[row] if row >= 0 else (match[1] or "", "")
        return _Frame(function, source, PurePath(path).name, offset)
    if match := _IN_SOURCE.fullmatch(text):
        return _Frame(match[1], match[2])
    return _Frame(text.removeprefix("in "))


def _in_runtime(frame: _Frame) -> bool:
    unknown = not frame.source and not frame.module
    return unknown or bool(_RUNTIME.search(frame.module) or _RUNTIME_FUNCTION.match(frame.function))


@lru_cache(maxsize=64)
def _line_table(library: str) -> tuple[list[int], list[tuple[str, str]]]:
    try:
        rows = json.loads(Path(library + LINES_SUFFIX).read_bytes())
        return [int(row[0]) for row in rows], [(str(row[1]), str(row[2])) for row in rows]
    except (OSError, ValueError, TypeError, LookupError):
        return [], []


def _readable(report: str) -> str:
    """Return the report with offsets replaced by source lines, and without the map of shadow memory."""

    def symbolised(match: re.Match[str]) -> str:
        frame = _frame(match[3])
        if frame.module.startswith(("libffi", "[")):  # These frames are only the call from Python.
            return ""
        return f"    #{match[1]} {frame}\n" if frame.source or frame.module else match[0]

    return _FRAME.sub(symbolised, report.partition("Shadow bytes around")[0])[:_TAIL].rstrip()
