"""The library built from `traps.c`: where it is, and the calls that the workers' parent makes into it."""

from __future__ import annotations

import ctypes
import hashlib
import os
import platform
from pathlib import Path
from typing import Any

from onnxfuzz.case.model import Array
from onnxfuzz.errors import HarnessError
from onnxfuzz.native.hits import Hits

# Offsets in the status memory, which the fuzzer shares with its workers.
DEATH_AT, COUNTERS_AT, OPERANDS_AT, STATUS_SIZE = 64, 1 << 14, 1 << 21, 3 << 20
_SITE_SIZE = 48

_SOURCE = Path(__file__).with_name("traps.c")
_ELF_MACHINES = {"x86_64": 62, "aarch64": 183}


def locate() -> str:
    """Return the library's path, compiling it if the package's is missing or stale. Raises `HarnessError`."""
    if platform.system() != "Linux" or platform.machine() not in _ELF_MACHINES:
        raise HarnessError(f"it needs x86-64 Linux, and this is {platform.machine()} {platform.system()}")
    digest = "v" + hashlib.sha256(_SOURCE.read_bytes()).hexdigest()[:16]
    for built in _SOURCE.parent.glob("_traps*.so"):
        if digest.encode() in (content := built.read_bytes()) and _loads_here(content):
            return str(built)
    try:
        return _compile(digest)
    except OSError as error:
        raise HarnessError(f"it needs a C compiler, at installation or now ({error})") from error


def _loads_here(library: bytes) -> bool:
    """Whether the library is for this architecture. A clone or a cache may be shared with other machines."""
    return int.from_bytes(library[18:20], "little") == _ELF_MACHINES[platform.machine()]


def _compile(digest: str) -> str:
    import shlex
    import subprocess
    import tempfile

    from onnxfuzz.files import cache_dir

    built = cache_dir("handlers") / f"traps-{platform.machine()}-{digest}.so"
    if not built.exists():
        with tempfile.TemporaryDirectory(dir=built.parent) as folder:
            scratch = Path(folder, built.name)
            flags = ["-O2", "-shared", "-fPIC", f"-DSOURCE_DIGEST={digest}", "-o", str(scratch)]
            command = [*shlex.split(os.environ.get("CC") or "cc"), *flags, str(_SOURCE), "-ldl"]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if done.returncode:
                raise OSError(f"{command[0]} failed: {done.stderr.strip()[-300:]}")
            if not _loads_here(scratch.read_bytes()):
                raise OSError(f"{command[0]} does not compile for {platform.machine()}")
            scratch.replace(built)
    return str(built)


class Handlers:
    def __init__(self, path: str, status: memoryview, masked: bool) -> None:
        """Install the handlers.

        `masked` says that SIGILL already belongs to the handler that answers `cpuid`.
        """
        self._library = ctypes.CDLL(path, mode=os.RTLD_NOW)
        self._status = ctypes.addressof(ctypes.c_char.from_buffer(status))
        self._alive: list[Any] = []
        self.catch_up, self.disarm = self._library.onnxfuzz_catch_up, self._library.onnxfuzz_disarm
        self.crashed_child = self._library.onnxfuzz_crashed_child
        run, death = ctypes.c_void_p(self._status), ctypes.c_void_p(self._status + DEATH_AT)
        self._library.onnxfuzz_watch(run, death, masked)

    def keep_counters(self, counters: Array) -> None:
        count, shared = (
            min(len(counters), OPERANDS_AT - COUNTERS_AT),
            ctypes.c_void_p(self._status + COUNTERS_AT),
        )
        self._library.onnxfuzz_keep_counters(_pointer(counters), ctypes.c_size_t(count), shared)

    def watch(self, sites: bytes) -> None:
        """Log operands at these sites from now on, and at no others."""
        count, log = ctypes.c_size_t(len(sites) // _SITE_SIZE), ctypes.c_void_p(self._status + OPERANDS_AT)
        self._library.onnxfuzz_watch_operands(sites, count, log, ctypes.c_size_t(STATUS_SIZE - OPERANDS_AT))

    def arm(self, hits: Hits, path: str, offsets: bytes, first: int) -> None:
        """Put breakpoints at the uint32 `offsets` of a library. Raises OSError where that is forbidden."""
        self._alive += [hits, offsets]
        # A handle is the loader's link map, which begins with the library's base. It is never closed.
        base = ctypes.c_void_p.from_address(ctypes.CDLL(path)._handle)
        log = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(hits.count)))
        failure = self._library.onnxfuzz_arm(
            log, _pointer(hits.seen), base, offsets, len(offsets) // 4, first
        )
        if failure:
            raise OSError(failure, os.strerror(failure))


def _pointer(array: Array) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)
