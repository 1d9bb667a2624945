"""Runs a `repro.py` that we generated in a fresh process, to check that it fails as the bug does."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import onnx

from onnxfuzz.engines import deadline
from onnxfuzz.files import cache_dir
from onnxfuzz.triage.finding import Finding

# The launcher turns off core files, asks to be killed when we exit (PR_SET_PDEATHSIG), and runs the script.
# A script needs onnx, which the environment of a pinned release lacks, so ours is added last to its path.
_LAUNCHER = f"""\
import ctypes, gc, resource, runpy, sys
gc.set_threshold(200_000)  # Imports make no garbage, and looking for it costs an eighth of their time.
if sys.version_info[:2] == {sys.version_info[:2]}:
    sys.path.append({str(Path(onnx.__file__).parents[1])!r})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
libc = ctypes.CDLL(None)
libc.prctl(1, 9), libc.prctl(4, 0)
runpy.run_path("repro.py", run_name="__main__")
"""
_START_SECONDS = 60


def fails(folder: Path, python: str, finding: Finding, timeout: float, env: Mapping[str, str]) -> bool | None:
    """Whether the script fails as the finding describes.

    Return None if that cannot be told: the script lacks a package, failed in another way, or ran out of time.
    """
    # Compiling NumPy and onnx takes longer than the script itself, so their bytecode is kept in our cache.
    bytecode = {"PYTHONPYCACHEPREFIX": str(cache_dir("bytecode").absolute()), "PYTHONDONTWRITEBYTECODE": ""}
    try:
        done = subprocess.run(
            [python, "-c", _LAUNCHER],
            cwd=folder,
            env={**os.environ, **env, **bytecode, "ORT_DISABLE_TELEMETRY": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            timeout=min(timeout + _START_SECONDS, deadline.left()),
            start_new_session=True,
            check=False,
        )
    except (subprocess.TimeoutExpired, OSError):
        return None
    if done.returncode == 0:
        return False
    said = done.stderr.decode(errors="replace")
    return True if _as_the_bug_does(finding, done.returncode, said) else None


def _as_the_bug_does(finding: Finding, status: int, said: str) -> bool:
    raised = "Traceback (most recent call last)" in said
    if finding.kind == "hang":
        return "Timeout (" in said
    if finding.kind == "mismatch":
        return raised and "\nAssertionError" in said
    if finding.kind == "error" or (finding.crash is not None and finding.crash.signal == "memory"):
        return not re.search(
            r"^(ModuleNotFound|Import|Syntax|Indentation|FileNotFound)Error|^NameError: name",
            said,
            re.MULTILINE,
        )
    return status < 0 or not raised
