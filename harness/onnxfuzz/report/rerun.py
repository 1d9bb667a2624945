"""Runs a `repro.py` that we generated in a new process, to check that it fails as the bug does."""

import os
import re
from pathlib import Path

from onnxfuzz.engines import deadline, environments, registry
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.exec import FOLDER_VARIABLE
from onnxfuzz.engines.scripts import Ending, Launch
from onnxfuzz.files import cache_dir
from onnxfuzz.triage.finding import Finding

_START_SECONDS = 60


def fails(folder: Path, engine: Engine, finding: Finding, cpu: str, timeout: float) -> bool | None:
    """Whether the script, which was written for the level `cpu`, fails as the finding describes.

    Return None if that cannot be told: the script lacks a package, failed in another way, or ran out of time.
    """
    launch = Launch(engine.supervisor.python_at(cpu), _variables(engine, finding.asan), cpu)
    return shows(finding, engine.scripts.run(folder, launch, min(timeout + _START_SECONDS, deadline.left())))


def shows(finding: Finding, ending: Ending | None) -> bool | None:
    """Whether a script that ended in this way failed as the finding describes, or None if that is unknown."""
    if ending is None:
        return None
    return False if ending.status == 0 else _as_the_bug_does(finding, *ending) or None


def _variables(engine: Engine, asan: bool) -> dict[str, str]:
    spec = registry.parse(engine.spec)
    # A `backend:` module may be found through the working folder or a relative entry. For a pinned release,
    # those could hold another build of the runtime.
    search = [] if spec.release else [*os.environ.get("PYTHONPATH", "").split(os.pathsep), "."]
    return {
        **(environments.variables(spec, engine.adapter) if asan else os.environ),
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, search)),
        FOLDER_VARIABLE: os.getcwd(),
        "ORT_DISABLE_TELEMETRY": "1",
        # Compiling NumPy and onnx takes longer than importing them, so their bytecode is kept in our cache.
        "PYTHONPYCACHEPREFIX": str(cache_dir("bytecode").absolute()),
        "PYTHONDONTWRITEBYTECODE": "",
    }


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
