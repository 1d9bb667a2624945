"""Where a worker runs: its interpreter, perhaps in a cached environment of one release, and its variables."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from onnxfuzz.engines.adapter import Adapter
from onnxfuzz.engines.outcome import POISON
from onnxfuzz.engines.registry import FROM_NPM, Spec
from onnxfuzz.errors import BadInput, HarnessError
from onnxfuzz.files import cache_dir, locked

_THREAD_POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_RELEASE = re.compile(r"\d[\w.!+]*")
_ASAN_OPTIONS = {
    "abort_on_error": 1,
    "detect_leaks": 0,
    "symbolize": 0,
    "allocator_may_return_null": 1,
    "quarantine_size_mb": 64,
    "malloc_fill_byte": POISON,
    "max_malloc_fill_size": 1 << 26,
    # A wheel that carries its own C++ runtime only looks as if it had these faults.
    "alloc_dealloc_mismatch": 0,
    "new_delete_type_mismatch": 0,
    "detect_odr_violation": 0,
}


def interpreter(spec: Spec, adapter: Adapter) -> str:
    if spec.release and spec.family not in FROM_NPM:
        return str(environment_for(adapter, spec.release))
    if not spec.python:
        return sys.executable
    # Do not resolve the path: an environment's python is a link, and only the link selects the environment.
    python = os.path.abspath(shutil.which(spec.python) or os.path.expanduser(spec.python))
    if not (os.path.isfile(python) and os.access(python, os.X_OK)):
        raise BadInput(f"engine {spec.name}@{spec.python}: {python} is not a Python interpreter")
    return python


def environment_for(adapter: Adapter, release: str) -> Path:
    """The interpreter of an environment that holds this release of the runtime, made on first use."""
    if not _RELEASE.fullmatch(release):
        raise BadInput(f"{release!r} is not a release number, such as 1.20.1")
    name = f"{_distribution(adapter)}-{release}-py{sys.version_info.major}.{sys.version_info.minor}"
    folder = cache_dir("environments-2").absolute() / name
    python, complete = folder / "bin" / "python", folder / "complete"
    with locked(folder.with_name(f"{name}.lock")):
        if not (complete.exists() and python.exists()):
            shutil.rmtree(folder, ignore_errors=True)
            wanted = [f"{adapter.distribution}=={release}", *adapter.companions(release)]
            try:
                uv("venv", "--no-project", "--python", sys.executable, str(folder))
                uv("pip", "install", "--python", str(python), "--only-binary", ":all:", *wanted)
            except HarnessError as error:
                shutil.rmtree(folder, ignore_errors=True)
                raise HarnessError(f"cannot install {wanted[0]}: {error}") from None
            complete.touch()
    return python


def releases(adapter: Adapter) -> list[str]:
    """Return the runtime's final releases that have a wheel for this Python, the oldest first.

    uv has no command that lists them, so it is asked repeatedly for the newest release older than the last
    found.
    """
    name, found = _distribution(adapter), list[str]()
    resolve = ("pip", "compile", "-", "--no-deps", "--no-header", "--no-annotate", "--only-binary", ":all:")
    while True:
        wanted = f"{name}>={adapter.oldest}" + (f",<{found[-1]}" if found else "")
        try:
            pinned = uv(*resolve, "--prerelease", "disallow", "--python", sys.executable, given=wanted)
        except HarnessError as error:
            if found and "No solution found" in str(error):
                return found[::-1]
            raise HarnessError(f"cannot list the releases of {name}: {error}") from None
        found.append(pinned.rpartition("==")[2].strip())


def _distribution(adapter: Adapter) -> str:
    if not adapter.distribution:
        raise BadInput(f"engine {adapter.name} has no releases that can be installed with pip")
    return adapter.distribution


def uv(*arguments: str, given: str = "") -> str:
    command = [sys.executable, "-m", "uv", "--color", "never", *arguments]
    # Run outside the user's folder, whose project may pin or override the runtime.
    done = subprocess.run(command, input=given, capture_output=True, text=True, errors="replace", cwd="/")
    if done.returncode:
        raise HarnessError(" ".join(done.stderr.split())[:600])
    return done.stdout


def variables(spec: Spec, adapter: Adapter) -> dict[str, str]:
    values = {**os.environ, **dict.fromkeys(_THREAD_POOLS, "1"), "PYTHONUNBUFFERED": "1"}
    if spec.release:
        values.pop("PYTHONPATH", None)  # It may hold another build of the runtime.
    # glibc fills what it allocates with the complement of this byte, except from its thread cache.
    values["GLIBC_TUNABLES"] = f"glibc.malloc.perturb={POISON ^ 0xFF}:glibc.malloc.tcache_count=0"
    if adapter.asan:
        from onnxfuzz.native import build

        values["LD_PRELOAD"] = build.preloadable(build.sanitizer_runtime())
        values["ASAN_OPTIONS"] = ":".join(f"{name}={value}" for name, value in _ASAN_OPTIONS.items())
    return values | adapter.environment()
