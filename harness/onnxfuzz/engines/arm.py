"""Running the Arm levels of `--cpu` on x86: a runtime's aarch64 wheel, in an Arm Python, under qemu."""

import hashlib
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from onnxfuzz.case.processors import emulated
from onnxfuzz.engines import conda, environments
from onnxfuzz.errors import HarnessError
from onnxfuzz.files import cache_dir, locked, write_atomic

MODELS = {"sve": "neoverse-v1", "neon": "neoverse-n1"}
"""The processor that qemu emulates at each level, the newest first.

Both have float16 arithmetic and int8 dot products. The first adds SVE, bfloat16 and int8 matrix products.
"""

SLOWDOWN, ARITHMETIC_SLOWDOWN = 4, 50
"""Under emulation, these multiply an engine's fixed time limits and the extra time for large tensors."""
CODE_CACHE = 1 << 27
"""The most bytes of translated code that qemu may cache."""

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_QEMU = conda.Environment(
    "qemu", "the Arm emulator", ("qemu-execve-aarch64>=10", "sysroot_linux-aarch64>=2.28")
)
_ARM_PYTHON = conda.Environment(
    "arm-python", "Python for Arm", (f"python={_PYTHON}", "libstdcxx"), "linux-aarch64"
)


def slowdown(level: str) -> int:
    return SLOWDOWN if emulated(level) else 1


def own_words(output: str) -> str:
    """Return what a worker printed, without the line that qemu adds to every crash."""
    return re.sub(r"qemu: uncaught target signal .*\n", "", output)


def python_with(requirements: Sequence[str], level: str) -> str:
    """Return the path of a script that acts as an Arm Python with these packages, installed on first use."""
    qemu, python, folder = _QEMU.installed(), _ARM_PYTHON.installed(), _wheels(requirements)
    command = [
        *(qemu / "bin" / "qemu-execve-aarch64", "-cpu", MODELS[level]),
        # Without an address space of its own, the heap has no room to grow, and glibc's malloc may abort.
        *("-R", "1024G"),
        *("-L", qemu / "aarch64-conda-linux-gnu" / "sysroot", python / "bin" / "python"),
    ]
    lines = [
        "#!/bin/sh",
        "ulimit -c 0  # qemu writes a core file of its own into the working folder.",
        "unset PYTHONHOME LD_PRELOAD PYTHONPYCACHEPREFIX  # They name x86's files.",
        f"export LD_LIBRARY_PATH={shlex.quote(str(python / 'lib'))}  # The wheels need its C++ library.",
        f"export PYTHONPATH={shlex.quote(str(folder / 'packages'))} PYTHONNOUSERSITE=1",
        f'exec {shlex.join(map(str, command))} "$@"\n',
    ]
    script = "\n".join(lines)
    program = folder / f"python-{level}-{_digest(script)}"
    with locked(folder.with_name(f"{folder.name}.lock")):
        if not program.exists():
            write_atomic(program, script)
        program.chmod(0o755)
    return str(program)


def _wheels(requirements: Sequence[str]) -> Path:
    wanted = ", ".join(requirements)
    folder = cache_dir("arm").absolute() / f"py{_PYTHON}-{_digest(' '.join(requirements))}"
    with locked(folder.with_name(f"{folder.name}.lock")):
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            conda.say(f"Installing the Arm wheels of {wanted} into {folder}. This is done once.")
            try:
                environments.uv(
                    *("pip", "install", "--python", sys.executable, "--target", str(folder / "packages")),
                    *("--python-platform", "aarch64-manylinux_2_28", "--only-binary", ":all:"),
                    *(
                        "--compile-bytecode",
                        *requirements,
                    ),  # Compiling bytecode under the emulator would be slow.
                )
            except HarnessError as error:
                shutil.rmtree(folder, ignore_errors=True)
                raise HarnessError(f"cannot install the Arm wheels of {wanted}: {error}") from None
            (folder / "complete").touch()
            conda.say("Installed the Arm wheels.")
    return folder


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
