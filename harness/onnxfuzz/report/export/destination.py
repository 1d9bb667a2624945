"""The folder that tests are exported to.

Users may edit an exported test, and their edits must not be lost. So the folder's manifest has the SHA-256 of
each file that we wrote, and a file is replaced or deleted only while it still has that content.
"""

import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from onnxfuzz.case.documents import build, document_text, read_document
from onnxfuzz.files import write_atomic
from onnxfuzz.ownership import in_the_way, require_folders

FORMAT = 1
MANIFEST = ".onnxfuzz-export.json"
_Manifest = dict[str, dict[str, str]]
"""Maps each test's key to the digest of each of its files."""


def deliver(folder: Path, key: str, write: Callable[[Path], list[str]]) -> tuple[Path, list[str]]:
    """Let `write` fill a scratch folder, then move its files into `folder` unless that would replace a user's
    file.

    Returns the test's path and the notes that `write` gave.
    """
    require_folders(folder)
    manifest = _read(folder / MANIFEST)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".onnxfuzz-") as temporary:
        scratch = Path(temporary)
        notes = write(scratch)
        files = {x.relative_to(scratch).as_posix(): _digest(x) for x in scratch.rglob("*") if x.is_file()}
        test = max(scratch.iterdir(), key=Path.is_file).name
        before = manifest.get(key, {})
        for name, digest in files.items():
            _require_free(folder, name, {digest, *(old[name] for old in manifest.values() if name in old)})
        for name in files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).replace(folder / name)
    manifest[key] = files
    for name in set(before).difference(*manifest.values()):
        if _is_inside(folder, name) and _digest(folder / name) == before[name]:
            (folder / name).unlink()
    write_atomic(folder / MANIFEST, document_text(FORMAT, {"tests": manifest}))
    return folder / test, notes


def private_part(folder: Path) -> Path:
    """Return the subfolder for private tests. It gets a .gitignore first, so they cannot be committed."""
    own = folder / "private"
    require_folders(folder, own)
    ignore = own / ".gitignore"
    if os.path.lexists(own) and _digest(ignore) != hashlib.sha256(b"*\n").hexdigest():
        raise in_the_way(own)
    own.mkdir(mode=0o700, parents=True, exist_ok=True)
    ignore.write_bytes(b"*\n")
    return own


def _read(path: Path) -> _Manifest:
    if not os.path.lexists(path):
        return {}
    if path.is_symlink():
        raise in_the_way(path)
    return build(dict[str, dict[str, str]], read_document(path, FORMAT).get("tests"), path)


def _is_inside(folder: Path, name: str) -> bool:
    return (folder / name).resolve().is_relative_to(folder.resolve())


def _require_free(folder: Path, name: str, digests: set[str]) -> None:
    for parent in Path(name).parents[:-1]:
        if (folder / parent).is_symlink():
            raise in_the_way(folder / parent)
        require_folders(folder / parent)
    if os.path.lexists(folder / name) and _digest(folder / name) not in digests:
        raise in_the_way(folder / name)


def _digest(path: Path) -> str:
    """Return a file's digest, or "" if the path is not a regular file."""
    if path.is_symlink() or not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
