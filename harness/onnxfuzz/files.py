"""Atomic writes, which survive a kill or a full disk, and file locks and the cache folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def write_atomic(path: Path, content: bytes | str) -> None:
    """Replace `path` in one step. The scratch file starts with a dot, so readers of the folder skip it."""
    if not path.parent.is_dir():
        path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        scratch.write_bytes(content.encode("utf-8", "replace") if isinstance(content, str) else content)
        scratch.replace(path)
    except BaseException as error:
        with suppress(OSError):
            scratch.unlink()
        # Name the target. The error for a full disk names no file, and other errors name the scratch file.
        if isinstance(error, OSError):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold an exclusive lock among processes. The kernel drops it when its holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as handle:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def cache_dir(*parts: str) -> Path:
    """A folder for what can be rebuilt: under `$ONNXFUZZ_CACHE`, else the user's cache folder."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("ONNXFUZZ_CACHE") or user_cache / "onnxfuzz").joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder
