"""Packages from npm, which are installed into the cache on first use."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from onnxfuzz.engines.adapter import NotInstalled
from onnxfuzz.errors import BadInput, HarnessError
from onnxfuzz.files import cache_dir, locked

OLDEST_NODE = 18
_RELEASE = re.compile(r"\d+\.\d+\.\d+(-[\w.-]+)?")
_QUIET = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error")
"""No code of a package runs as it is installed, and the registry is asked for nothing but the packages."""
_ADVICE = "Install Node.js and npm, for example with `apt-get install nodejs npm`"


def require_node(package: str) -> None:
    needs = f"{package} needs Node.js {OLDEST_NODE} or later"
    if not shutil.which("node"):
        raise NotInstalled(f"{needs}, and there is no `node` on PATH. {_ADVICE}")
    said = subprocess.run(["node", "--version"], capture_output=True, text=True, errors="replace").stdout
    major = re.match(r"v(\d+)", said)
    if not major or int(major[1]) < OLDEST_NODE:
        raise NotInstalled(f"{needs}, and `node --version` says {said.strip()!r}. {_ADVICE}")


def is_cached(package: str, release: str) -> bool:
    folder = _folder(package, release)
    return (folder / "complete").exists() and (folder / "node_modules" / package / "package.json").exists()


def _folder(package: str, release: str) -> Path:
    return cache_dir("npm").absolute() / f"{package}-{release}"


def installed(package: str, release: str) -> Path:
    """Install a release if needed, and return its `node_modules` folder. A partial install is redone."""
    if not _RELEASE.fullmatch(release):
        raise BadInput(f"{release!r} is not a release number of {package}, such as 1.22.0")
    require_node(package)
    folder = _folder(package, release)
    with locked(folder.with_name(f"{folder.name}.lock")):
        if not is_cached(package, release):
            _install(f"{package}@{release}", folder)
            (folder / "complete").touch()
    return folder / "node_modules"


def _install(wanted: str, folder: Path) -> None:
    if not shutil.which("npm"):
        raise NotInstalled(f"{wanted} is installed with npm, and there is no `npm` on PATH. {_ADVICE}")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(exist_ok=True)
    print(f"Installing {wanted} with npm into {folder}. This is done once.", file=sys.stderr, flush=True)
    command = ["npm", "install", "--prefix", str(folder), "--no-package-lock", *_QUIET, wanted]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", cwd=folder
    )
    if done.returncode:
        shutil.rmtree(folder, ignore_errors=True)
        raise HarnessError(f"cannot install {wanted}: {' '.join(done.stderr.split())[:600]}")
    print(f"Installed {wanted}.", file=sys.stderr, flush=True)
