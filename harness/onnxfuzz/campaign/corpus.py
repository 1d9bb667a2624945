"""The corpus on disk. Each case is one file, named by its SHA-1 as libFuzzer names its inputs.

`seeds/TARGET/` is shared by every engine. `work/ENGINE/TARGET/` holds what campaigns found, and is kept for
each engine because coverage and the cost of replaying differ between engines.
"""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from onnxfuzz.case import codec
from onnxfuzz.case.folder import write_folder
from onnxfuzz.case.model import Case
from onnxfuzz.errors import BadInput
from onnxfuzz.files import write_atomic
from onnxfuzz.ownership import in_the_way, is_ours, require_folders

MAX_CASE_BYTES = 1 << 22
BULKY = 1 << 13
"""A case of more bytes than this is slow to run, and so are its mutants."""
SHIPPED = Path(__file__).with_name("seeds")


def slug(engine: str) -> str:
    """Convert an engine's name to the name of a folder."""
    return re.sub(r"[^\w.+-]+", "-", engine).strip(".-")[-80:]


def folders(corpus: Path, engine: str, target: str, shipped: bool = True) -> list[Path]:
    """Return the folders that a fuzzer reads. It writes only to the first."""
    work = corpus / "work" / slug(engine) / target
    work.mkdir(parents=True, exist_ok=True)
    seeds = [corpus / "seeds" / target, *([SHIPPED / target] if shipped else [])]
    return list(dict.fromkeys(folder.resolve() for folder in [work, *seeds] if folder.is_dir()))


def entries(folder: Path) -> list[Path]:
    """List the files at any depth, except for scratch files."""
    return sorted(path for path in folder.rglob("[!.]*") if path.is_file())


def own_entries(folder: Path) -> list[Path]:
    """List the cases that onnxfuzz stored. These are the only files that it may delete."""
    return [path for path in entries(folder) if is_ours(path)]


def stored(corpus: Path, engine: str = "") -> list[Path]:
    """List the seeds and the work entries of one engine, or of all engines."""
    return entries(corpus / "seeds") + entries(corpus / "work" / slug(engine))


def read(paths: Iterable[Path], problems: dict[Path, BadInput]) -> Iterator[tuple[Path, Case]]:
    for path in paths:
        try:
            yield path, codec.decode(path.read_bytes())
        except BadInput as error:
            problems[path] = error
        except FileNotFoundError:
            continue  # Another process pruned it.


def load(path: Path) -> Case | None:
    """Read a corpus entry. Return None if it is damaged, or another process has pruned it."""
    return next((case for _, case in read([path], {})), None)


def size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


class Shelf:
    """The folders of one fuzzer, which other processes write to as well."""

    def __init__(self, folders: list[Path]) -> None:
        self._folders, self._work = folders, folders[0]
        self._known: set[str] = set()
        self.unread: list[Path] = []
        """The entries still to read, with the next one last.

        Seeds are read before work, and small entries first.
        """

    def scan(self) -> None:
        """Look for entries that have not been seen yet."""
        for folder in self._folders:
            new = sorted(name for name in os.listdir(folder) if name not in self._known and name[0] != ".")
            self._known.update(new)
            paths = [folder / name for name in new]
            self.unread += sorted(
                (file for path in paths for file in (entries(path) if path.is_dir() else [path])),
                key=size_of,
                reverse=True,
            )

    def has_work(self) -> bool:
        """Whether a campaign has kept any case for this target and engine."""
        return any(self._work.glob("[!.]*"))

    def is_work(self, path: Path) -> bool:
        return path.parent == self._work

    def keep(self, data: bytes) -> Path:
        path = self._work / _name(data)
        self._known.add(path.name)
        put(self._work, data)
        return path


def _name(data: bytes) -> str:
    return hashlib.sha1(data).hexdigest()


def put(folder: Path, data: bytes, suffix: str = "") -> bool:
    """Store an encoded case, and say whether it was new."""
    path = folder / (_name(data) + suffix)
    new = not os.path.lexists(path)
    if new:
        write_atomic(path, data)
    return new


def merge(into: Path, sources: Iterable[Path], problems: dict[Path, BadInput]) -> int:
    """Copy the cases of other corpora that `into` lacks, and count them."""
    added = 0
    for source in sources:
        if not (source / "seeds").is_dir() and not (source / "work").is_dir():
            raise BadInput(f"{source} is not a corpus: it has neither seeds/ nor work/")
        for path, _ in read(stored(source), problems):
            suffix = ".onnx" if path.suffix == ".onnx" else ""
            added += put(into / path.parent.relative_to(source), path.read_bytes(), suffix)
    return added


def export(corpus: Path, into: Path, problems: dict[Path, BadInput]) -> int:
    """Write each case as a test folder, and count them. A file with other content is never replaced."""
    names = set()
    for path, case in read(stored(corpus), problems):
        target = into / f"{path.parent.name}-{_name(path.read_bytes())[:16]}"
        require_folders(target)
        with tempfile.TemporaryDirectory(prefix="onnxfuzz-") as scratch:
            write_folder(case, Path(scratch))
            files = {target / file.relative_to(scratch): file.read_bytes() for file in entries(Path(scratch))}
        present = [file for file in files if os.path.lexists(file)]
        for file in present:
            if not file.is_file() or file.read_bytes() != files[file]:
                raise in_the_way(file)
        for file in files.keys() - present:
            write_atomic(file, files[file])
        names.add(target.name)
    return len(names)
