"""Reading a stripped x86-64 library, and caching the results for each build."""

import hashlib
import io
import mmap
import struct
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.errors import HarnessError
from onnxfuzz.files import cache_dir, locked, write_atomic

_EXECUTABLE = 1
_BUILD_ID_NOTE = b"\x03\0\0\0GNU\0"
# Version 1, with a relative pointer, a 32-bit count, and a table of 32-bit offsets: what every linker writes.
_INDEX_HEADER = b"\x01\x1b\x03\x3b"


class Image(NamedTuple):
    memory: bytearray
    """The library as it lies in memory, before relocation."""
    functions: list[tuple[int, int]]
    """The start and end of each function, sorted."""


@contextmanager
def opened(library: Path) -> Iterator[Any]:
    """The library as pyelftools sees it. Raises `HarnessError` for any other file."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with library.open("rb") as file:
            elf = ELFFile(file)
            if elf["e_machine"] != "EM_X86_64":
                raise HarnessError(f"{library.name} is not x86-64 code")
            yield elf
    except (OSError, ELFError) as error:
        raise HarnessError(f"cannot read {library}: {error}") from error


def image_of(library: Path) -> Image:
    with opened(library) as elf:
        loads = list(elf.iter_segments("PT_LOAD"))
        memory = bytearray(max((load["p_vaddr"] + load["p_filesz"] for load in loads), default=0))
        for load in loads:
            memory[load["p_vaddr"] : load["p_vaddr"] + load["p_filesz"]] = load.data()
        indexes = [segment["p_vaddr"] for segment in elf.iter_segments("PT_GNU_EH_FRAME")]
    if not indexes or memory[indexes[0] : indexes[0] + 4] != _INDEX_HEADER:
        raise HarnessError(f"{library.name} has no unwind index (.eh_frame_hdr)")
    return Image(memory, sorted(_functions(memory, indexes[0])))


def code_of(library: Path) -> memoryview:
    """The library's code by address, read from the file as it is needed."""
    with opened(library) as elf:
        loads = [load for load in elf.iter_segments("PT_LOAD") if load["p_flags"] & _EXECUTABLE]
        if all(load["p_vaddr"] == load["p_offset"] for load in loads):
            return memoryview(mmap.mmap(elf.stream.fileno(), 0, prot=mmap.PROT_READ))
    return memoryview(image_of(library).memory)


def _functions(memory: bytearray, index: int) -> Iterator[tuple[int, int]]:
    """Yield each function's start and end from the unwind index. pyelftools would be much slower at this."""
    (count,) = struct.unpack_from("<I", memory, index + 8)
    for start, entry in struct.iter_unpack("<ii", memory[index + 12 : index + 12 + 8 * count]):
        field = index + entry + 8
        relative, size = struct.unpack_from("<iI", memory, field)
        if field + relative == index + start and size:  # Otherwise the entry has an unusual encoding.
            yield index + start, index + start + size


def cached(folder: str, library: Path, study: Callable[[Path], Mapping[str, Array]]) -> Mapping[str, Array]:
    """Return `study(library)`, cached for each build. Change the version in `folder` when `study` changes."""
    try:
        path = cache_dir(folder) / f"{library.name}-{_build_key(library)}.npz"
        with locked(path.with_suffix(".lock")):
            # The archive's checksums reveal a damaged file, which is then rebuilt.
            damage = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)
            with suppress(*damage), path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                return dict(stored)
            arrays, content = study(library), io.BytesIO()
            np.savez(content, **arrays)  # type: ignore[arg-type]
            with suppress(OSError):
                write_atomic(path, content.getvalue())
            return arrays
    except OSError:
        return study(library)  # The cache cannot be used.


def _build_key(library: Path) -> str:
    with library.open("rb") as file:
        digest = hashlib.sha256(head := file.read(1 << 16))
        digest.update(str(library.stat().st_size).encode())
        while _BUILD_ID_NOTE not in head and (chunk := file.read(1 << 20)):
            digest.update(chunk)
    return digest.hexdigest()[:24]
