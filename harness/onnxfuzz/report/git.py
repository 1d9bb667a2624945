"""Asking git about the user's repository, which may not exist."""

import os
import subprocess
from pathlib import Path


def git(*arguments: str, folder: Path | None = None) -> str:
    """Run git and return its output, or "" if it fails or is not installed."""
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
    except FileNotFoundError:
        return ""
    return os.fsdecode(done.stdout).removesuffix("\n") if done.returncode == 0 else ""
