"""The line or the function of a crash, in a build that keeps its debug information or its symbol table."""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from onnxfuzz.native import elf
from onnxfuzz.native.location import DEBUG_INFORMATION, SYMBOLS, Location, bare_function, shareable
from onnxfuzz.native.rtti import demangled
from onnxfuzz.native.sanitizer import SYSTEM_SOURCE

_SECONDS = 60
"""addr2line gets this long, because the debug information of a whole runtime takes gigabytes."""
_SOURCE = re.compile(r"(.*?):(\d+|\?)(?: \(discriminator \d+\))?")
_LIBRARY_FUNCTION = re.compile(
    r"(std|__gnu_cxx|Eigen|gsl|absl|core|alloc|onnxruntime::(concurrency|Tensor))::"
)
"""Library functions that fault because of what their caller passed, so the caller is blamed."""


class NativeFrame(NamedTuple):
    library: Path
    offset: int
    exported: str
    """The mangled name of the function, if the library exports it."""


def place_of(frames: Iterable[NativeFrame]) -> Location | None:
    """Return the location of the innermost frame that is the runtime's own code."""
    for library, offset, exported in frames:
        if _sections(library) and (place := _place_at(library, offset)):
            return place
        if ".symtab" not in _sections(library):
            # A caller of stripped code would mislead, so the search ends here.
            name = bare_function(demangled(exported.encode()) if exported.startswith("_Z") else exported)
            # Long names are truncated in the record, and then do not demangle.
            unfit = not name or name.startswith("_Z") or _LIBRARY_FUNCTION.match(name)
            return None if unfit else Location("", 0, name, SYMBOLS)
    return None


@cache
def _sections(library: Path) -> set[str]:
    with elf.opened(library) as file:
        return {name for name in (".symtab", ".gnu_debuglink") if file.has_section(name)}


@lru_cache(maxsize=4096)
def _place_at(library: Path, offset: int) -> Location | None:
    for signature, file, line in _inlined_at(library, offset):
        function = "" if signature == "??" else bare_function(signature)
        if _LIBRARY_FUNCTION.match(function) or SYSTEM_SOURCE.search(file):
            continue
        if line:
            return Location(shareable(file), line, function, DEBUG_INFORMATION)
        # Without a symbol table, addr2line names the nearest exported function, which is usually wrong.
        if function and ".symtab" in _sections(library):
            return Location("", 0, function, SYMBOLS)
    return None


def _inlined_at(library: Path, offset: int) -> Iterator[tuple[str, str, int]]:
    """The function, file and line at an offset, and then those of each call that it was inlined into."""
    command = ["addr2line", "--functions", "--demangle", "--inlines", f"--exe={library}", hex(offset)]
    environment = {**os.environ, "DEBUGINFOD_URLS": "", "LC_ALL": "C"}
    try:
        done = subprocess.run(command, capture_output=True, env=environment, timeout=_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return  # Without binutils, a crash is still named by its kernel.
    lines = done.stdout.decode(errors="replace").splitlines()
    for signature, source in zip(lines[::2], lines[1::2], strict=False):
        if place := _SOURCE.fullmatch(source):
            yield signature, place[1], int(place[2]) if place[2].isdecimal() else 0
