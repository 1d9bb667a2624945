"""The basic blocks of a stripped x86-64 library, found from its unwind tables and cached per build.

A breakpoint on anything but the first byte of an instruction would change results, so an address that is in
doubt gets no breakpoint.
"""

import bisect
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.errors import HarnessError
from onnxfuzz.native import elf, x86_tools

BLOCK, FUNCTION, DIVISION = 1, 2, 4

_INT3 = 0xCC


class Blocks(NamedTuple):
    offsets: Array
    """Sorted uint32 addresses, from the library's base."""
    kinds: Array
    """Per block, a union of BLOCK, FUNCTION and DIVISION."""


def blocks_of(library: Path) -> Blocks:
    """Return a library's blocks. Raise `HarnessError` for an unsuitable file or a missing disassembler."""
    x86_tools.require(x86_tools.ICED, "it")
    return Blocks(**elf.cached("blocks-2", library, lambda path: find_blocks(path)._asdict()))


def find_blocks(library: Path) -> Blocks:
    image, functions = elf.image_of(library)
    marks = _Marks(len(image))
    for start, end in functions:
        marks.decode(bytes(image[start:end]), start)
    for _ in range(2):  # The second round finds the routines that the first round's routines call.
        for start, end in _without_unwind_entry(image, functions, (marks.data | marks.called) - marks.read):
            marks.decode(bytes(image[start:end]), start)
            bisect.insort(functions, (start, end))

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


def _without_unwind_entry(
    image: bytearray, functions: list[tuple[int, int]], entries: set[int]
) -> list[tuple[int, int]]:
    """Find the routines that have no unwind entry, as vector kernels in assembly often do not.

    They lie between the other functions, and begin at one of `entries`. An entry may also be the address of a
    table, so a routine must decode, contain a loop, and end by returning.
    """
    found = []
    for entry, following in pairwise([*sorted(entries), len(image)]):
        after = bisect.bisect(functions, entry, key=itemgetter(0))
        if 0 < after < len(functions) and entry >= functions[after - 1][1]:
            code = bytes(image[entry : min(following, functions[after][0])])
            if length := _routine_length(code):
                found.append((entry, entry + length))
    return found


def _routine_length(code: bytes) -> int:
    """Return the length up to the first return that nothing branches past, or 0 if there is no loop."""
    from iced_x86 import Decoder, FlowControl

    furthest, loops = 0, False
    for instruction in Decoder(64, code):
        flow = instruction.flow_control
        target = 0 if flow == FlowControl.CALL else instruction.near_branch_target
        if instruction.is_invalid or instruction.is_privileged or target >= len(code):
            break
        furthest = max(furthest, target)
        loops = loops or (flow == FlowControl.CONDITIONAL_BRANCH and target < instruction.ip)
        if flow in (FlowControl.RETURN, FlowControl.UNCONDITIONAL_BRANCH) and furthest <= instruction.ip:
            return instruction.next_ip * loops
    return 0


class _Marks:
    """The results of decoding a library, by address."""

    def __init__(self, size: int) -> None:
        self.instructions, self.kinds = bytearray(size), bytearray(size)
        self.data: set[int] = set()
        """Addresses that the code uses as data."""
        self.read: set[int] = set()
        self.called: set[int] = set()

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
            elif flow == FlowControl.CALL:
                self.called.add(instruction.near_branch_target)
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
