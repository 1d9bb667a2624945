"""The command line, run in another process as a user runs it."""

import json
import os
import subprocess
import sys

from support.paths import SUPPORT


def environment():
    """This process's environment, with the backends of tests/support importable."""
    return {**os.environ, "PYTHONPATH": str(SUPPORT)}


def onnxfuzz(*arguments, cwd):
    command = [sys.executable, "-m", "onnxfuzz", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=environment(), capture_output=True, text=True, check=False)


def run(*arguments, cwd):
    """The exit code and the JSON of `onnxfuzz run`."""
    done = onnxfuzz("run", *arguments, "--json", cwd=cwd)
    assert "onnxfuzz itself" not in done.stderr
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)
