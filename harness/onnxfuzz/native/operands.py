"""The operands of integer divisions and comparisons inside a runtime, as one case runs.

This module describes each such instruction for `traps.c`, which stops at it and logs its operands.
"""

import mmap
import struct
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.native import elf
from onnxfuzz.native.blocks import DIVISION, Blocks

# The layouts are known to `traps.c`, and that of the log to `monitor.c` too.
_SITE, _OPERAND = struct.Struct("<IIII"), struct.Struct("<bbBBxxxxq")
_COUNT, _LOGGED = struct.Struct("<I4x"), struct.Struct("<IIQQ")
_DIVIDES, _SIGNED = 1 << 8, 1 << 9
"""Flags of a site, above its width in bits."""
_NONE, _LIBRARY = -1, 16
"""Special values that stand in place of a register's number."""
_LONGEST_BLOCK = mmap.PAGESIZE


class Operands(NamedTuple):
    site: int
    """The block of the instruction; in compiled kernels, its offset."""
    division: bool
    signed: bool
    bits: int
    left: int
    """The left operand. For a division it is the low half of the dividend, or 0 in compiled kernels."""
    right: int


def read_log(log: bytes) -> list[Operands]:
    found = []
    for site, form, *sides in _LOGGED.iter_unpack(log):
        if bits := form & 0xFF:  # An entry is blank if the worker died while writing it.
            sign = bool(form & _SIGNED) << bits - 1
            left, right = ((side % (1 << bits) ^ sign) - sign for side in sides)
            found.append(Operands(site, bool(form & _DIVIDES), bool(sign), bits, left, right))
    return found


def logged(memory: memoryview) -> bytes:
    """Return the entries of the log, and empty it."""
    room = (len(memory) - _COUNT.size) // _LOGGED.size
    end = _COUNT.size + min(_COUNT.unpack_from(memory)[0], room) * _LOGGED.size
    entries = bytes(memory[_COUNT.size : end])
    memory[:end] = bytes(end)
    return entries


class _OperandSite(NamedTuple):
    described: bytes
    successors: tuple[int, ...]
    """The blocks that a comparison chooses between."""


class OperandSites:
    """The instructions of one library whose operands can be logged.

    `number` is the library's index among those with breakpoints, and `first` is the index of its first block.
    """

    def __init__(self, library: Path, blocks: Blocks, number: int, first: int) -> None:
        self._library, self._blocks, self._number, self._first = library, blocks, number, first
        self._known: dict[int, list[_OperandSite]] = {}
        self._code: memoryview | None = None
        self._divisions: bytes | None = None

    def divisions(self) -> bytes:
        if self._divisions is None:
            blocks = np.flatnonzero(self._blocks.kinds & DIVISION).tolist()
            self._divisions = b"".join(s.described for b in blocks for s in self._of(b) if not s.successors)
        return self._divisions

    def among(self, blocks: Array, seen: Array) -> bytes:
        """The divisions of these blocks, and the comparisons that could lead to a block not yet reached."""
        own = np.unique(blocks).astype(np.int64) - self._first
        return b"".join(
            site.described
            for block in own[(own >= 0) & (own < len(self._blocks.offsets))].tolist()
            for site in self._of(block)
            if not site.successors or not all(seen[after] for after in site.successors)
        )

    def _of(self, block: int) -> list[_OperandSite]:
        if block not in self._known:
            self._known[block] = self._decode(block)
        return self._known[block]

    def _decode(self, block: int) -> list[_OperandSite]:
        from iced_x86 import Decoder, FlowControl, Mnemonic

        if self._code is None:
            self._code = elf.code_of(self._library)
        offsets = self._blocks.offsets
        start, sites, compared = int(offsets[block]), [], None
        # Only a page on which some block begins is writable.
        end = int(offsets[block + 1]) if block + 1 < len(offsets) else start + _LONGEST_BLOCK
        if end - start >= _LONGEST_BLOCK:
            end = min(end, start - start % mmap.PAGESIZE + mmap.PAGESIZE)
        for step in Decoder(64, bytes(self._code[start:end]), ip=start):
            if step.mnemonic in (Mnemonic.DIV, Mnemonic.IDIV):
                form = _DIVIDES | _SIGNED * (step.mnemonic == Mnemonic.IDIV)
                sites += self._site(
                    block, step, form, [_OPERAND.pack(0, _NONE, 1, 0, 0), _operand(step, 0)], ()
                )
            if step.flow_control == FlowControl.CONDITIONAL_BRANCH and compared is not None:
                targets = np.array([step.near_branch_target, step.next_ip], offsets.dtype)
                after = np.minimum(offsets.searchsorted(targets), len(offsets) - 1) + self._first
                sites += self._site(block, compared, _SIGNED, _sides(compared), tuple(after.tolist()))
            if step.rflags_modified or step.flow_control != FlowControl.NEXT:
                compared = step if step.mnemonic in (Mnemonic.CMP, Mnemonic.SUB, Mnemonic.TEST) else None
        return sites

    def _site(
        self, block: int, step: Any, form: int, sides: Sequence[bytes], after: tuple[int, ...]
    ) -> list[_OperandSite]:
        if not all(sides):
            return []
        head = _SITE.pack(self._number, step.ip, self._first + block, form | 8 * _size(step))
        return [_OperandSite(head + b"".join(sides), after)]


def _sides(step: Any) -> list[bytes]:
    """Describe a comparison's two operands. `test r, r` compares with zero, and other tests are skipped."""
    from iced_x86 import Mnemonic

    left, right = _operand(step, 0), _operand(step, 1)
    if step.mnemonic == Mnemonic.TEST:
        right = _OPERAND.pack(_NONE, _NONE, 1, 0, 0) if left == right else b""
    return [left, right]


def _size(step: Any) -> int:
    from iced_x86 import MemorySizeExt, OpKind, RegisterExt

    in_register = step.op0_kind == OpKind.REGISTER
    return RegisterExt.size(step.op0_register) if in_register else MemorySizeExt.size(step.memory_size)


def _operand(step: Any, position: int) -> bytes:
    """Encode an operand as base + index * scale + displacement, and how many bytes to read there, if any.

    Return b"" for a rare form that is not supported.
    """
    from iced_x86 import OpKind, Register

    kind, numbers = step.op_kind(position), _register_numbers()
    if kind == OpKind.REGISTER:
        number = numbers.get(step.op_register(position))
        return b"" if number is None else _OPERAND.pack(number, _NONE, 1, 0, 0)
    if kind != OpKind.MEMORY:
        return _OPERAND.pack(_NONE, _NONE, 1, 0, _signed(step.immediate(position)))
    base, index = numbers.get(step.memory_base), numbers.get(step.memory_index)
    if base is None or index is None or step.memory_segment in (Register.FS, Register.GS):
        return b""
    return _OPERAND.pack(base, index, step.memory_index_scale, _size(step), _signed(step.memory_displacement))


@cache
def _register_numbers() -> dict[int, int]:
    """Map each register to its number in the instruction encoding. AH to DH are left out."""
    from iced_x86 import Register, RegisterExt

    general: list[Any] = [
        r for r in range(Register.AL, Register.R15 + 1) if not Register.AH <= r <= Register.BH
    ]
    numbers = {register: RegisterExt.full_register(register) - Register.RAX for register in general}
    return numbers | {Register.NONE: _NONE, Register.RIP: _LIBRARY}


def _signed(value: int) -> int:
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)
