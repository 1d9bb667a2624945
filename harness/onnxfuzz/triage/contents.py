"""Findings' folders on disk. A kill at any moment leaves each one whole, and people's own files are kept."""

import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from onnxfuzz.case.documents import FINDING_FORMAT, build, document_text, read_document
from onnxfuzz.errors import BadInput
from onnxfuzz.files import write_atomic
from onnxfuzz.ownership import in_the_way

_ABANDONED_SECONDS = 3600
_SCRATCH = re.compile(r"\.[0-9a-f]{12}\.[0-9a-f]{8}\.tmp")
_FOLDER = re.compile(r"([0-9a-f]{12})|\.([0-9a-f]{12})\.old")
"""A finding's folder is named after its id, or `.ID.old` while it is being replaced."""
_UNLISTED = re.compile(
    r"finding\.json|(model|original|passing)\.onnx|model\.tflite|calls\.json|values\.npz|repro\.py|report\.md"
    r"|test_data_set_0/(earlier_\d+/)?(input|output)_\d+\.pb"
)
"""Matches our own files in a folder whose `finding.json` does not list them, because the folder is from an
earlier release, damaged or half written.
"""


def by_id(parent: Path) -> dict[str, Path]:
    """Map each id to its folder. `ID` sorts after `.ID.old`, so the new folder wins when both exist."""
    paths = sorted(parent.iterdir()) if parent.is_dir() else []
    return {named[1] or named[2]: path for path in paths if (named := _FOLDER.fullmatch(path.name))}


@contextmanager
def scratch_folder(target: Path) -> Iterator[Path]:
    """Yield an empty folder to fill and then `put` at `target`. It is deleted if it is not put there."""
    scratch = _scratch_name(target)
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def put(scratch: Path, target: Path) -> None:
    """Move `scratch` to `target`. The caller must hold the store's lock.

    A rename cannot replace a folder, so the old folder is first renamed to `.ID.old`.
    """
    _tidy(target.parent)
    if target.is_symlink() or target.is_file():
        raise in_the_way(target)
    aside = target.rename(target.with_name(f".{target.name}.old")) if target.exists() else None
    scratch.rename(target)
    if aside is not None:
        clear(aside, heir=target)


def remove(folder: Path) -> None:
    """Delete a folder, unless it is a link or a user has added files.

    The caller must hold the store's lock.
    """
    _tidy(folder.parent)
    if not folder.is_symlink() and not added(folder):
        clear(folder.rename(_scratch_name(folder)))


def copy(source: Path, target: Path) -> None:
    """Copy the files that we wrote, and leave out any that a user added."""
    for name in set(names(source)) - set(added(source)):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source / name, target / name)


def update(folder: Path, keys: dict[str, Any]) -> None:
    path = folder / "finding.json"
    write_atomic(path, document_text(FINDING_FORMAT, read_document(path, FINDING_FORMAT) | keys))


def added(folder: Path) -> list[str]:
    """Return the relative paths of the files and links in the folder that we did not write."""
    path, present = folder / "finding.json", names(folder)
    try:
        ours = build(list[str], read_document(path, FINDING_FORMAT).get("files"), path)
    except BadInput:
        ours = [name for name in present if _UNLISTED.fullmatch(name)]
    return [name for name in present if name not in ours or (folder / name).is_symlink()]


def clear(folder: Path, heir: Path | None = None) -> None:
    """Delete our files, and the folders that this empties. Other files move to `heir`, or else stay."""
    theirs = added(folder)
    if heir is not None:
        for name in theirs:
            (heir / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).replace(heir / name)
    # Delete finding.json last: it lists our files, so clearing can resume after a kill.
    for name in sorted(set(names(folder)) - set(theirs), key=lambda name: name == "finding.json"):
        (folder / name).unlink(missing_ok=True)
    for path in [*sorted(folder.rglob("*"), reverse=True), folder]:
        with suppress(OSError):
            path.rmdir()


def names(folder: Path) -> list[str]:
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(str(path.relative_to(folder)) for path in paths)


def _scratch_name(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.{uuid.uuid4().hex[:8]}.tmp")


def _tidy(parent: Path) -> None:
    """Clear up after writers that were killed."""
    for path in (path for path in parent.glob(".*") if path.is_dir() and not path.is_symlink()):
        with suppress(FileNotFoundError):
            if (named := _FOLDER.fullmatch(path.name)) and (path / "finding.json").is_file():
                if (parent / named[2]).exists():
                    clear(path, heir=parent / named[2])
                else:
                    path.rename(parent / named[2])
            elif _SCRATCH.fullmatch(path.name) and time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                clear(path)
