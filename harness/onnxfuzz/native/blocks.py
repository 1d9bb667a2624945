"""The basic blocks of a stripped x86-64 library, found from its unwind tables and cached per build.

A breakpoint on anything but the first byte of an instruction would change results, so whatever is in doubt
gets none.
"""

import hashlib
import io
import struct
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.errors import HarnessError
from onnxfuzz.files import cache_dir, locked, write_atomic

FORMAT = 1
"""Part of the cache's path, so releases never read each other's files. It changes with the method."""
BLOCK, FUNCTION, DIVISION = 1, 2, 4

_INT3 = 0xCC
_BUILD_ID_NOTE = b"\x03\0\0\0GNU\0"
# Version 1, with a relative pointer, a 32-bit count, and a table of 32-bit offsets: what every linker writes.
_INDEX_HEADER = b"\x01\x1b\x03\x3b"


class Blocks(NamedTuple):
    offsets: Array
    """Sorted uint32 addresses, from the library's base."""
    kinds: Array
    """Per block, a union of BLOCK, FUNCTION and DIVISION."""


def blocks_of(library: Path) -> Blocks:
    """Raises `HarnessError` for a file that the method does not fit."""
    try:
        cached = cache_dir(f"blocks-{FORMAT}") / f"{library.name}-{_build_key(library)}.npz"
        with locked(cached.with_suffix(".lock")):
            # The archive's checksums tell a damaged file, which is then made anew.
            damage = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)
            with suppress(*damage), cached.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                return Blocks(stored["offsets"], stored["kinds"])
            blocks = find_blocks(library)
            content = io.BytesIO()
            np.savez(content, offsets=blocks.offsets, kinds=blocks.kinds)
            with suppress(OSError):
                write_atomic(cached, content.getvalue())
            return blocks
    except OSError:
        return find_blocks(library)  # The cache cannot be used.


def _build_key(library: Path) -> str:
    with library.open("rb") as file:
        digest = hashlib.sha256(head := file.read(1 << 16))
        digest.update(str(library.stat().st_size).encode())
        while _BUILD_ID_NOTE not in head and (chunk := file.read(1 << 20)):
            digest.update(chunk)
    return digest.hexdigest()[:24]


def find_blocks(library: Path) -> Blocks:
    image, index = _load_image(library)
    functions = sorted(_functions(image, index))
    marks = _Marks(len(image))
    for start, end in functions:
        marks.decode(bytes(image[start:end]), start)

    trusted, kinds = np.frombuffer(marks.instructions, np.uint8), np.frombuffer(marks.kinds, np.uint8)
    # Hand-written code keeps tables between its instructions, and they may decode like any other bytes.
    starts, ends = np.array(functions, np.int64).reshape(-1, 2).T
    for address in marks.data:
        within = int(np.searchsorted(starts, address, "right")) - 1
        if within >= 0 and address < ends[within] and (address > starts[within] or address in marks.read):
            trusted[address : ends[within]] = 0
    offsets = np.flatnonzero(kinds)
    offsets = offsets[(trusted[offsets] != 0) & (np.frombuffer(image, np.uint8)[offsets] != _INT3)]
    if not len(offsets):
        raise HarnessError(f"{library.name} has no code that its unwind tables describe")
    return Blocks(offsets.astype(np.uint32), kinds[offsets])


def _load_image(library: Path) -> tuple[bytearray, int]:
    """The library as it lies in memory, and the address of its unwind index."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with library.open("rb") as file:
            elf = ELFFile(file)
            if elf["e_machine"] != "EM_X86_64":
                raise HarnessError(f"{library.name} is not x86-64 code")
            loads = list(elf.iter_segments("PT_LOAD"))
            image = bytearray(max((load["p_vaddr"] + load["p_filesz"] for load in loads), default=0))
            for load in loads:
                image[load["p_vaddr"] : load["p_vaddr"] + load["p_filesz"]] = load.data()
            indexes = [segment["p_vaddr"] for segment in elf.iter_segments("PT_GNU_EH_FRAME")]
    except (OSError, ELFError) as error:
        raise HarnessError(f"cannot read {library}: {error}") from error
    if not indexes or image[indexes[0] : indexes[0] + 4] != _INDEX_HEADER:
        raise HarnessError(f"{library.name} has no unwind index (.eh_frame_hdr)")
    return image, indexes[0]


def _functions(image: bytearray, index: int) -> Iterator[tuple[int, int]]:
    """Start and end of each function. pyelftools would interpret every unwind rule, which is slow."""
    (count,) = struct.unpack_from("<I", image, index + 8)
    for start, entry in struct.iter_unpack("<ii", image[index + 12 : index + 12 + 8 * count]):
        field = index + entry + 8
        relative, size = struct.unpack_from("<iI", image, field)
        if field + relative == index + start and size:  # Else the entry has an unusual encoding.
            yield index + start, index + start + size


class _Marks:
    """What decoding has shown, by address."""

    def __init__(self, size: int) -> None:
        self.instructions, self.kinds = bytearray(size), bytearray(size)
        self.data: set[int] = set()
        """Addresses that code takes or reads."""
        self.read: set[int] = set()

    def decode(self, code: bytes, start: int) -> None:
        from iced_x86 import Decoder, FlowControl, Instruction, Mnemonic

        end = start + len(code)
        decoder, instruction = Decoder(64, code, ip=start), Instruction()
        decode, plain, divisions = decoder.decode_out, FlowControl.NEXT, (Mnemonic.DIV, Mnemonic.IDIV)
        begins, has_switch = bytearray(len(code) + 1), False
        leaders, dividing, after_exit = list[int](), list[int](), list[int]()
        at = start
        while at < end:
            decode(instruction)
            begins[at - start] = 1
            here, at = at, instruction.next_ip
            if instruction.is_ip_rel_memory_operand:
                self.data.add(instruction.ip_rel_memory_address)
                if instruction.mnemonic != Mnemonic.LEA:
                    self.read.add(instruction.ip_rel_memory_address)
            flow = instruction.flow_control
            if flow == plain:
                mnemonic = instruction.mnemonic
                if mnemonic in divisions:
                    dividing.append(here)
                elif mnemonic == Mnemonic.NOP and after_exit and after_exit[-1] == here:
                    after_exit[-1] = at
            elif flow == FlowControl.CONDITIONAL_BRANCH:
                leaders += (instruction.near_branch_target, at)
            elif flow == FlowControl.UNCONDITIONAL_BRANCH:
                leaders.append(instruction.near_branch_target)
                after_exit.append(at)
            elif flow in (FlowControl.RETURN, FlowControl.INDIRECT_BRANCH):
                has_switch = has_switch or flow == FlowControl.INDIRECT_BRANCH
                after_exit.append(at)
            elif flow == FlowControl.CALL and at < instruction.near_branch_target < end:
                self.data.add(at)  # A call over a table, to get its address.
            elif instruction.is_invalid:
                return
        if any(start <= leader < end and not begins[leader - start] for leader in leaders):
            return
        self.instructions[start:end] = begins[:-1]
        kinds, size = self.kinds, len(self.kinds)
        # Nothing branches directly to the cases of a jump table, but each follows the end of another.
        for leader in leaders + after_exit if has_switch else leaders:
            if leader < size:
                kinds[leader] |= BLOCK
        for division in dividing:
            kinds[division] |= BLOCK | DIVISION
        kinds[start] |= BLOCK | FUNCTION
