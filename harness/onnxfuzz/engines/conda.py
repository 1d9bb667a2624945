"""Programs from conda-forge, which are installed into the cache on first use."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from onnxfuzz.engines.adapter import NotInstalled
from onnxfuzz.errors import HarnessError
from onnxfuzz.files import cache_dir, locked

INSTALLERS = ("micromamba", "mamba", "conda")


class Environment(NamedTuple):
    """Packages that are installed together, in a folder of their own."""

    name: str
    purpose: str
    """What they are, for messages, such as "the Arm emulator"."""
    packages: tuple[str, ...]
    platform: str = ""
    """conda's name for a platform other than this machine's, such as "linux-aarch64"."""

    @property
    def folder(self) -> Path:
        """The cache folder. Its name depends on the packages, so releases of onnxfuzz can share the cache."""
        digest = hashlib.sha256(" ".join((self.platform, *self.packages)).encode()).hexdigest()[:8]
        return cache_dir("conda").absolute() / f"{self.name}-{digest}"

    def is_cached(self) -> bool:
        return (self.folder / "complete").exists()

    def installed(self) -> Path:
        """Install if needed, and return the folder that holds `bin` and `lib`.

        A partial install is redone.
        """
        folder = self.folder
        with locked(folder.with_name(f"{folder.name}.lock")):
            if not self.is_cached():
                self._install(folder)
                (folder / "complete").touch()
        return folder

    def _install(self, folder: Path) -> None:
        wanted = ", ".join(self.packages)
        installer = next(filter(None, map(shutil.which, INSTALLERS)), None)
        if installer is None:
            raise NotInstalled(
                f"{self.purpose} ({wanted}) has to be installed from conda-forge, and there is no "
                "`micromamba`, `mamba` or `conda` on PATH. Install one of them, and run this command again. "
                "micromamba is a single file, and needs no root"
            )
        shutil.rmtree(folder, ignore_errors=True)
        say(f"Installing {self.purpose} ({wanted}) from conda-forge into {folder}. This is done once.")
        command = [installer, "create", "--yes", "--prefix", str(folder), "--override-channels"]
        # Show the installer's progress bars on a terminal, but keep them out of logs.
        shown = sys.stderr.isatty()
        done = subprocess.run(
            [*command, "--channel", "conda-forge", *([] if shown else ["--quiet"]), *self.packages],
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr if shown else subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            cwd=folder.parent,
            env={**os.environ, **({"CONDA_SUBDIR": self.platform} if self.platform else {})},
        )
        if done.returncode:
            shutil.rmtree(folder, ignore_errors=True)
            raise HarnessError(f"cannot install {wanted}: {' '.join(done.stderr.split())[-600:]}")
        say(f"Installed {self.purpose}.")


def say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
