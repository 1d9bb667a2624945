"""All of onnxfuzz in an Arm Python, with the aarch64 wheels of its dependencies, under the emulator."""

import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

from onnxfuzz.case import codec
from onnxfuzz.engines import arm, conda
from support.examples import div
from support.paths import REGRESSIONS, ROOT

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the emulator is for x86 machines")
pytest.importorskip("ziglang", reason="it compiles the signal handlers for Arm")

RELEASE = "1.32.0"
"""A release of onnxruntime that aborts on an LSTM with an empty batch."""

# Imports take seconds under the emulator, so one process runs every command.
COMMANDS = """
import importlib.util, json, platform, sys
from onnxfuzz.__main__ import main

assert platform.machine() == "aarch64"
assert not any(map(importlib.util.find_spec, ("atheris", "iced_x86")))
for arguments in json.loads(sys.argv.pop()):
    sys.argv[1:], code = [*arguments, "--json"], 0
    try:
        main()
    except SystemExit as end:
        code = end.code
    print(f"\\0{code or 0}\\0")
"""


def program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def arm_python(tmp_path):
    """A virtual environment with this clone in it. Its `sys.executable` starts the emulator again."""
    if not any(map(shutil.which, conda.INSTALLERS)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs micromamba, mamba or conda on PATH")
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    emulated = arm.python_with([*dependencies, f"onnxruntime=={RELEASE}"], "neon")
    base = subprocess.check_output([emulated, "-c", "import sys; print(sys.executable)"], text=True)
    venv = tmp_path / "venv"
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(venv)}))
    packages.mkdir(parents=True)
    (venv / "bin").mkdir()
    (packages / "onnxfuzz.pth").write_text(str(ROOT / "harness"))
    (venv / "pyvenv.cfg").write_text(f"home = {Path(base).parent}\n")
    return program(venv / "bin" / "python", f'QEMU_ARGV0="$0" exec {shlex.quote(emulated)} "$@"')


def test_doctor_check_triage_and_run_work_on_arm(arm_python, tmp_path):
    zig = f"{shlex.quote(sys.executable)} -m ziglang cc -target aarch64-linux-gnu.2.28 -nostdlib"
    compiler = program(tmp_path / "cc", f'exec env -u PYTHONPATH {zig} "$@" -lc')
    (tmp_path / "right.onnx").write_bytes(codec.encode(div([1, 7], [3, -2], "float32").case))
    crashing = str(REGRESSIONS / "lstm-empty-batch")
    commands = [
        ["doctor", "--engine", "onnxruntime"],
        ["check", "right.onnx", crashing],
        ["triage", crashing],
        ["run", "div", "--dtype", "float32", "--runs", "20", "--seed", "1"],
    ]
    done = subprocess.run(
        [arm_python, "-c", COMMANDS, json.dumps(commands)],
        cwd=tmp_path,
        env={**os.environ, "CC": compiler},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    parts = done.stdout.split("\0")[:-1]
    (doctor,), (right, crashed), triage, run = map(json.loads, parts[::2])
    assert parts[1::2] == ["0", "1", "1", "0"], done.stderr
    assert (doctor["state"], doctor["version"], doctor["coverage"]) == ("ok", RELEASE, False)
    assert (right["verdict"], right["judged"], crashed["verdict"]) == ("ok", 1, "crash")
    assert "aarch64-linux-gnu.so+0x" in crashed["detail"], "the signal handlers recorded the place"
    assert [finding["id"] for finding in triage] == ["7968af7bc13d"], "it has this id on x86 too"
    assert (run["verdicts"], run["faults"]) == ({"ok": 20}, 0)
    assert done.stderr.count("no native coverage") == done.stderr.count("atheris") == 1
