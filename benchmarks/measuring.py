"""Running a command, and measuring the time and memory of all its processes."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil


class Done(NamedTuple):
    output: Any
    seconds: float
    cpu_seconds: float
    mebibytes: int
    status: int


def measure(command: Sequence[object], **variables: str) -> Done:
    """Run a command and measure it. Memory is the peak sum of its processes' proportional set sizes."""
    started, peak, cpu = time.monotonic(), 0, {}
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(
            [*map(str, command)],
            cwd=Path(__file__).parent,
            env={**os.environ, **variables},
            stdout=output,
            stderr=subprocess.DEVNULL,
        )
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(one.memory_full_info().pss for one in family))
                cpu.update({one.pid: sum(one.cpu_times()[:2]) for one in family})
            time.sleep(0.1)
        output.seek(0)
        seconds = time.monotonic() - started
        return Done(output.read(), seconds, sum(cpu.values()), peak >> 20, process.returncode)


def onnxfuzz(*arguments: object, skewed: str = "") -> Done:
    """Run onnxfuzz with `--json`, and parse its output.

    `skewed` names an operator that the engine gets wrong.
    """
    engine = ["--engine", "backend:skewed"] if skewed else []
    done = measure([sys.executable, "-m", "onnxfuzz", *arguments, "--json", *engine], SKEWED=skewed)
    return done._replace(output=json.loads(done.output))
