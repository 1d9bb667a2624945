"""Which files in a finding's folder are ours. People add notes and experiments of their own to it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from onnxfuzz.case.documents import FINDING_FORMAT, build, document_text, read_document
from onnxfuzz.errors import BadInput

_UNLISTED = re.compile(
    r"finding\.json|(model|original|passing)\.onnx|model\.tflite|calls\.json|values\.npz|repro\.py|report\.md"
    r"|test_data_set_0/(earlier_\d+/)?(input|output)_\d+\.pb"
)
"""Our files in a folder that has no list: one of an earlier release, or a damaged or half-written one."""


def list_files(folder: Path, revision: int) -> None:
    """Record in `finding.json` that we wrote every file that the folder holds now, and its revision."""
    path = folder / "finding.json"
    document = read_document(path, FINDING_FORMAT) | {"revision": revision, "files": sorted(_names(folder))}
    path.write_text(document_text(FINDING_FORMAT, document), "utf-8")


def added(folder: Path) -> list[str]:
    """The files and links that somebody else put there, as paths within the folder."""
    path, names = folder / "finding.json", list(_names(folder))
    try:
        ours = build(list[str], read_document(path, FINDING_FORMAT).get("files"), path)
    except BadInput:
        ours = [name for name in names if _UNLISTED.fullmatch(name)]
    return [name for name in names if name not in ours or (folder / name).is_symlink()]


def clear(folder: Path, heir: Path | None = None) -> None:
    """Delete our files, and the folders that this empties. Other files move to `heir`, or else stay."""
    theirs = added(folder)
    if heir is not None:
        for name in theirs:
            (heir / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).replace(heir / name)
    # The list goes last, so that clearing can be taken up again after a kill.
    for name in sorted(set(_names(folder)) - set(theirs), key=lambda name: name == "finding.json"):
        (folder / name).unlink(missing_ok=True)
    for path in [*sorted(folder.rglob("*"), reverse=True), folder]:
        with suppress(OSError):
            path.rmdir()


def _names(folder: Path) -> Iterator[str]:
    for path in folder.rglob("*"):
        if path.is_symlink() or not path.is_dir():
            yield str(path.relative_to(folder))
