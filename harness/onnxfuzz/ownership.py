"""Tells the files that onnxfuzz wrote from a user's files, which it must never replace or delete.

A file is ours if it is a regular file, has a name that we use, and starts with the mark that we put in files
of that name. Every release has written these marks, so folders of earlier releases need no migration.
"""

import hashlib
import os
import re
from pathlib import Path

from onnxfuzz.errors import BadInput

RECORD_NAME = re.compile(r"\d{8}T\d{12}-[0-9a-f]{6}\.json")
"""The name of a record under `runs/` or `nights/`: the time, and a random suffix."""
_CASE_NAME = re.compile(r"[0-9a-f]{40}(\.onnx)?")
_CASE_MARK = re.compile(rb'onnxfuzz\x12.{1,3}\{"format":', re.DOTALL)
_MARKS = {
    RECORD_NAME.pattern: rb'\{"format": \d+, "started": ',
    r"sightings\.json": rb'\{\s*"format": \d+,\s*"findings": \{',
    r".*\.json": rb'\{"format": \d+, "conformance": ',
    r"summary\.md": rb"## onnxfuzz\. The night ",
    r"junit\.xml": rb'<\?xml [^>]*>\s*<testsuites[^>]*>\s*<testsuite name="onnxfuzz" ',
    r"onnxfuzz\.sarif": rb'.*"driver": \{\s*"name": "onnxfuzz",',
    r"README\.md": rb"# Bugs found upstream\n\nEach link leads to a report ",
    # A page can have any name, through the `--output` option of `report` and `diff`.
    r".*": rb"\s*<!doctype html>.*script-src 'sha256-[^>]*>\s*<title>onnxfuzz (report|diff)</title>",
}
"""Maps a pattern of file names to a pattern for the start of their content."""
_HEAD_BYTES = 1024


def is_ours(path: Path) -> bool:
    """Whether we wrote `path`. We write no symbolic links, and a stored case is named by its SHA-1."""
    if path.is_symlink() or not path.is_file():
        return False
    try:
        if _CASE_NAME.fullmatch(path.name):
            data = path.read_bytes()
            return hashlib.sha1(data).hexdigest() == path.stem and bool(_CASE_MARK.search(data))
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return False
    return any(
        re.fullmatch(name, path.name) and re.match(mark, head, re.DOTALL) for name, mark in _MARKS.items()
    )


def in_the_way(path: Path) -> BadInput:
    return BadInput(
        f"{path} is in the way. onnxfuzz did not write it, and so has left it as it is. "
        "Move it, or choose another folder."
    )


def require_ours(*paths: Path) -> None:
    """Raise `BadInput` if writing any of the files would replace a user's."""
    for path in paths:
        if os.path.lexists(path) and not is_ours(path):
            raise in_the_way(path)


def require_folders(*paths: Path) -> None:
    """Raise `BadInput` if a path that must be a folder is something else. A link to a folder is accepted."""
    for path in paths:
        if os.path.lexists(path) and not path.is_dir():
            raise in_the_way(path)


def delete_ours(path: Path) -> None:
    if is_ours(path):
        path.unlink(missing_ok=True)
