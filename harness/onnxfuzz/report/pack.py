"""Packs, which are the only files that a CI job caches and uploads.

A pack is a folder. Its `reports/` is for people to read, and an archive beside that holds the whole state for
the next night. Only the files listed in this module go in, so `reports/private/` and crash files never do.
"""

import os
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from onnxfuzz.case.documents import document_text, read_document
from onnxfuzz.errors import BadInput, HarnessError
from onnxfuzz.files import write_atomic
from onnxfuzz.ownership import is_ours
from onnxfuzz.report.history import public_record
from onnxfuzz.report.html import write_page
from onnxfuzz.report.terminal import is_withheld
from onnxfuzz.triage.contents import added
from onnxfuzz.triage.store import Store

FORMAT = 1
PASSPHRASE = "ONNXFUZZ_PASSPHRASE"
_RECORDS = ("nights", "runs", "sightings.json")
"""These files name a finding only by its id, so they do not describe a memory error."""
STATE = ("findings", "pending", "unconfirmed", *_RECORDS)
"""What one night leaves in the reports folder for the next."""
RENDERED = ("junit.xml", "onnxfuzz.sarif", "summary.md")
_MANIFEST, _CLEAR, _ENCRYPTED = "pack.json", "state.tgz", "state.tgz.gpg"


def pack(folder: Path, corpus: Path, reports: Path, passphrase: str, disclose: bool) -> list[str]:
    """Write the pack to `folder`, completely or not at all, and return notes for the user.

    Without `disclose`, nothing that could show a memory error is left unencrypted.
    """
    if folder.exists() and any(folder.iterdir()):
        raise BadInput(f"{folder} is not empty: name a new folder for the pack")
    store = Store(reports)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".onnxfuzz-") as scratch:
        built, archive = Path(scratch, "pack"), Path(scratch, _CLEAR)
        write_atomic(built / _MANIFEST, document_text(FORMAT, {}))
        for path in _readable(store, disclose):
            hints = not disclose and path.parent == reports / "runs"
            with suppress(BadInput):  # A damaged record cannot be made safe to publish, so it is left out.
                content = public_record(path) if hints else path.read_bytes()
                write_atomic(built / "reports" / path.relative_to(reports), content)
        if store.known_path.is_file():
            write_atomic(built / "reports/known.toml", store.known_path.read_bytes())
        write_page(Store(built / "reports"), public=not disclose)
        if passphrase or disclose:
            _write_archive(archive, corpus, reports)
        if passphrase:
            options = ("--symmetric", "--cipher-algo", "AES256", "--s2k-count", "65011712", "-z", "0")
            if problem := _gpg(archive, built / _ENCRYPTED, passphrase, *options):
                raise HarnessError(f"gpg could not encrypt the pack: {problem}")
        elif disclose:
            archive.rename(built / _CLEAR)
        built.rename(folder)
    if passphrase or disclose:
        return []
    lost = [stored.finding.id for stored in store.all() if is_withheld(stored)]
    return [
        f"{PASSPHRASE} is not set, so the corpus, the pending cases and the memory errors were left out. "
        "Set that secret to keep them, encrypted.",
        *(f"The memory error {name} was left out." for name in lost),
    ]


def unpack(folder: Path, corpus: Path, reports: Path, passphrase: str) -> list[str]:
    """Restore a pack's state without overwriting any file, and return notes for the user."""
    if not folder.exists():
        return [f"There is no pack at {folder}, so nothing was restored."]
    read_document(folder / _MANIFEST, FORMAT)
    notes = []
    with tempfile.TemporaryDirectory() as scratch:
        archive = folder / _CLEAR
        if (folder / _ENCRYPTED).exists():
            opened = Path(scratch, _CLEAR)
            # Only warn. If a changed passphrase were an error, the cached pack would stop every later night.
            if problem := _gpg(folder / _ENCRYPTED, opened, passphrase, "--decrypt"):
                notes.append(
                    f"{PASSPHRASE} does not open {folder / _ENCRYPTED}, so the corpus, the pending cases "
                    f"and the memory errors were not restored: {problem}"
                )
            else:
                archive = opened
        for name, data in _archived(archive) if archive.exists() else _in_clear(folder):
            if (path := _destination(name, corpus, reports)) and not os.path.lexists(path):
                write_atomic(path, data)
    return notes


def _readable(store: Store, disclose: bool) -> Iterator[Path]:
    if disclose:
        yield from _in_reports(store.reports, (*STATE, *RENDERED))
        return
    yield from filter(is_ours, _files(store.reports, (*_RECORDS, *RENDERED)))
    names = [f"findings/{stored.path.name}" for stored in store.all() if not is_withheld(stored)]
    # The case as it was found may hold a second bug, which could be a memory error.
    yield from (path for path in _in_reports(store.reports, names) if path.name != "original.onnx")


def _in_reports(reports: Path, names: Iterable[str]) -> Iterator[Path]:
    """Yield the files to pack.

    Files that users added to a finding's folder are skipped, as they may be private.
    """
    theirs = {folder / name for folder in reports.glob("findings/*/") for name in added(folder)}
    return (path for path in _files(reports, names) if path not in theirs)


def _files(root: Path, names: Iterable[str]) -> Iterator[Path]:
    """Yield the files at or below each name.

    Links are not followed, since they could lead to private files.
    """
    for name in names:
        path = root / name
        if path.is_symlink() or name.endswith((".tmp", ".lock")):
            continue
        if path.is_dir():
            yield from _files(path, sorted(child.name for child in path.iterdir()))
        elif path.is_file():
            yield path


def _write_archive(path: Path, corpus: Path, reports: Path) -> None:
    with tarfile.open(path, "w:gz", compresslevel=6, dereference=True) as archive:
        for file in _files(corpus, ["work"]):
            archive.add(file, f"corpus/{file.relative_to(corpus)}")
        for file in _in_reports(reports, STATE):
            archive.add(file, f"reports/{file.relative_to(reports)}")


def _archived(path: Path) -> Iterator[tuple[str, bytes]]:
    try:
        with tarfile.open(path, "r:gz") as archive:
            for member in archive:
                if member.isfile() and (handle := archive.extractfile(member)):
                    yield member.name, handle.read()
    except (tarfile.TarError, EOFError) as error:
        raise BadInput(f"{path}: damaged: {error}") from error


def _in_clear(folder: Path) -> Iterator[tuple[str, bytes]]:
    return ((str(path.relative_to(folder)), path.read_bytes()) for path in _files(folder, ["reports"]))


def _destination(name: str, corpus: Path, reports: Path) -> Path | None:
    """Return where an archive member is restored, or None if it is not part of the state.

    In particular, `known.toml` is never restored, because it comes from the repository.
    """
    match PurePosixPath(name).parts:
        case parts if ".." in parts:
            return None
        case ("corpus", "work", *rest):
            return corpus.joinpath("work", *rest)
        case ("reports", first, *rest) if first in STATE:
            return reports.joinpath(first, *rest)
    return None


def _gpg(source: Path, target: Path, passphrase: str, *options: str) -> str:
    """Run gpg, and return its error message if it fails. The passphrase is not put on the command line."""
    if shutil.which("gpg") is None:
        raise HarnessError("an encrypted pack needs gpg, which is not installed")
    with tempfile.TemporaryDirectory() as home:
        command = ["gpg", "--homedir", home, "--batch", "--quiet", "--no-autostart", "--passphrase-fd", "0"]
        command += ["--pinentry-mode", "loopback", "--output", str(target), *options, "--", str(source)]
        done = subprocess.run(command, input=passphrase, capture_output=True, text=True, check=False)
    return (done.stderr.strip() or f"exit code {done.returncode}") if done.returncode else ""
