"""Cases from other people's files and archives. Only models and tensors are read: nothing in them is run."""

import re
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from onnxfuzz.case.documents import FINDING_FORMAT, read_document
from onnxfuzz.case.folder import Loaded
from onnxfuzz.case.modelfile import naming
from onnxfuzz.case.reading import CaseFile, find_sources
from onnxfuzz.errors import BadInput
from onnxfuzz.oracle.work import check_work

MAX_MEMBERS = 100_000
MAX_UNPACKED = 1 << 30
_MAX_DEPTH = 64
_STORED_CASE = re.compile(rb'\n\x08onnxfuzz\x12.{1,2}\{"format"', re.DOTALL)
"""Matches the metadata at the end of a case that onnxfuzz stored."""

OnProblem = Callable[[BadInput], None]


class Generated(Loaded):
    """A case that onnxfuzz generated or disguised. Every other case is a user's own, and so is private."""


def each_case(paths: Sequence[Path | str], on_problem: OnProblem) -> Iterator[Loaded]:
    """Yield the cases one file at a time, to save memory.

    A bad file is passed to `on_problem` and skipped.
    """
    for source in find_sources(paths):
        try:
            yield from (_from_archive if _is_archive(source.path) else _cases)(source, on_problem)
        except BadInput as error:
            on_problem(error)


def unpack(archive_path: Path, folder: Path, on_problem: OnProblem) -> None:
    """Unpack a zip archive into `folder`. Links, and paths that would leave the folder, are skipped."""
    with naming(archive_path):
        try:
            archive = zipfile.ZipFile(archive_path)
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            raise BadInput(f"a damaged archive: {error}") from error
        with archive:
            members = archive.infolist()
            if len(members) > MAX_MEMBERS:
                raise BadInput(f"it holds {len(members):,} files, past the limit of {MAX_MEMBERS:,}")
            # zipfile reads no more of a member than its stated size.
            if (size := sum(member.file_size for member in members)) > MAX_UNPACKED:
                raise BadInput(f"it unpacks to {size:,} bytes, past the limit of {MAX_UNPACKED >> 20} MiB")
            for member in members:
                try:
                    with naming(f"{archive_path}/{member.filename}"):
                        _extract(archive, member, folder)
                except BadInput as error:
                    on_problem(error)


def _extract(archive: zipfile.ZipFile, member: zipfile.ZipInfo, folder: Path) -> None:
    name = member.filename.replace("\\", "/")
    relative = PurePosixPath(name)
    if relative.is_absolute() or ".." in relative.parts:
        raise BadInput("its path leaves the archive's folder, so it was skipped")
    if len(relative.parts) > _MAX_DEPTH:
        raise BadInput(f"it lies deeper than the limit of {_MAX_DEPTH} folders")
    if stat.S_ISLNK(member.external_attr >> 16):
        raise BadInput("a symbolic link, which was skipped")
    if name.endswith("/"):
        return
    target = folder / relative
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with archive.open(member) as packed, target.open("wb") as unpacked:
            shutil.copyfileobj(packed, unpacked)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        target.unlink(missing_ok=True)
        raise BadInput(f"cannot be unpacked: {error}") from error


def _cases(source: CaseFile, on_problem: OnProblem) -> Iterator[Loaded]:
    for loaded in source.each(on_problem):
        try:
            with naming(loaded.label):
                check_work(loaded.case)
            generated = _is_generated(source)
        except BadInput as error:
            on_problem(error)
        else:
            yield Generated(*loaded) if generated else loaded


def _is_generated(source: CaseFile) -> bool:
    """Whether the source is a stored case or a finding that is not private, with no inputs from the user."""
    path = source.path
    if source.inputs:
        return False
    if path.is_dir() or path.name == "model.onnx":
        document = (path if path.is_dir() else path.parent) / "finding.json"
        if document.is_file():
            return not read_document(document, FINDING_FORMAT).get("private")
    if not path.is_file():
        return False
    with path.open("rb") as handle:
        handle.seek(max(path.stat().st_size - 2048, 0))
        return _STORED_CASE.search(handle.read()) is not None


def _is_archive(path: Path) -> bool:
    if not path.is_file() or path.suffix.lower() == ".npz":
        return False
    with naming(path), path.open("rb") as handle:
        return path.suffix.lower() == ".zip" or handle.read(4) == b"PK\x03\x04"


def _from_archive(source: CaseFile, on_problem: OnProblem) -> Iterator[Loaded]:
    with tempfile.TemporaryDirectory(prefix="onnxfuzz-") as scratch:
        unpack(source.path, Path(scratch), on_problem)

        def relabelled(error: BadInput) -> None:
            on_problem(type(error)(str(error).replace(scratch, source.label)))

        for inner in find_sources([scratch]):
            for loaded in _cases(inner._replace(lasting=False), relabelled):
                yield loaded._replace(label=loaded.label.replace(scratch, source.label))
