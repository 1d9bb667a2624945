"""Hiding a processor's newer instruction sets from a runtime, so that it picks the kernels of an older one.

Each `cpuid` instruction of its library becomes an illegal one, whose handler answers with some bits cleared.
A reproducer holds the source of `find_cpuid` and `mask_cpuid`, so those use nothing of onnxfuzz.
"""

from __future__ import annotations

import ctypes
import inspect
import mmap
import os
import re
import signal
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from onnxfuzz.native import x86_tools

Mask = dict[tuple[int, int | None], tuple[int, int, int, int]]
"""By leaf and subleaf (None for any), the bits to clear in EAX, EBX, ECX and EDX."""


def _bits(*numbers: int) -> int:
    return sum(1 << number for number in numbers)


_ALL = (_bits(*range(32)),) * 4
_AMX = _bits(22, 24, 25)
_AVX512 = (0, _bits(16, 17, 21, 26, 27, 28, 30, 31), _bits(1, 6, 11, 12, 14), _bits(2, 3, 8, 23) | _AMX)
_FMA_F16C, _AVX = _bits(12, 29), _bits(28)
MASKS: dict[str, Mask] = {
    "avx512": {(7, 0): (0, 0, 0, _AMX)},
    "avx2": {(7, 0): _AVX512, (7, 1): _ALL},
    "avx": {(1, None): (0, 0, _FMA_F16C, 0), (7, None): _ALL},
    "sse": {(1, None): (0, 0, _FMA_F16C | _AVX, 0), (7, None): _ALL},
}
_FLAGS = {"avx512": "avx512bw", "avx2": "avx2", "avx": "avx", "sse": "sse2"}


@cache
def levels() -> tuple[str, ...]:
    """Return the levels that this machine has, newest first. There are none without the disassembler."""
    if not x86_tools.installed(x86_tools.ICED):
        return ()
    flags = Path("/proc/cpuinfo").read_text().split()
    return tuple(level for level, flag in _FLAGS.items() if flag in flags)


def find_cpuid(path: str) -> list[int]:
    """Return the file offsets of the `cpuid` instructions in a library.

    Decoding from well before each match tells a real instruction from the bytes of an operand.
    """
    from iced_x86 import Decoder  # pip install iced-x86

    code = Path(path).read_bytes()
    found = [match.start() for match in re.finditer(b"\x0f\xa2", code) if match.start() >= 256]
    return [at for at in found if any(i.ip == 256 for i in Decoder(64, code[at - 256 : at + 2]))]


def mask_cpuid(path: str, offsets: Sequence[int], mask: Mask) -> Any:
    """Trap the `cpuid` instructions at `offsets`. Return the SIGILL handler, which must be kept alive."""
    libc, sites, word = ctypes.CDLL(None), set(), ctypes.c_uint64
    ctypes.CDLL(path)
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, access, offset = line.split()[:3]
        if "x" in access and line.endswith(os.path.realpath(path)):
            start, end = (int(address, 16) for address in span.split("-"))
            libc.mprotect(word(start), word(end - start), 7)
            sites |= {
                start + at - int(offset, 16) for at in offsets if 0 <= at - int(offset, 16) < end - start
            }
    for site in sites:
        ctypes.memmove(site, b"\x0f\x0b", 2)  # ud2
    # push rbx; mov eax, [rdi]; mov ecx, [rdi+8]; cpuid; store eax, ebx, ecx and edx at rdi; pop rbx; ret
    stub = mmap.mmap(-1, 4096, prot=7)
    stub.write(bytes.fromhex("53 8b07 8b4f08 0fa2 8907 895f04 894f08 89570c 5b c3"))

    def answer(number: int, info: int, context: int) -> None:
        registers = (word * 17).from_address(context + 40)  # RBX is 11, RDX 12, RAX 13, RCX 14, RIP 16
        if registers[16] not in sites:
            libc.sigaction(number, before, None)
            return
        values = (ctypes.c_uint32 * 4)(registers[13], 0, registers[14], 0)
        cleared = mask.get((values[0], None)) or mask.get((values[0], values[2]), (0, 0, 0, 0))
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(ctypes.addressof(ctypes.c_char.from_buffer(stub)))(values)
        for position, register in enumerate((13, 11, 14, 12)):
            registers[register] = values[position] & ~cleared[position]
        registers[16] += 2

    handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(answer)
    action, before = (word * 19)(ctypes.cast(handler, ctypes.c_void_p).value or 0), (word * 19)()
    action[17] = 4  # SA_SIGINFO
    libc.sigaction(signal.SIGILL, action, before)
    return handler


def source(patterns: Sequence[str], level: str) -> str:
    """Lines for a script, to run before it imports the runtime. `patterns` match its libraries."""
    functions = [
        re.sub(r": (str|int|Sequence\[int\]|Mask)(?=[,)])| -> [\w\[\]]+", "", inspect.getsource(function))
        for function in (find_cpuid, mask_cpuid)
    ]
    mask = ", ".join(f"{leaf}: ({', '.join(map(hex, bits))})" for leaf, bits in MASKS[level].items())
    return "\n".join(
        [
            "import ctypes, mmap, os, re, signal, sys",
            "from pathlib import Path",
            f"# It shows where the newest instruction set is {level.upper()}. This hides newer ones.",
            *functions,
            f"mask = {{{mask}}}",
            f"patterns = {list(patterns)!r}",
            "paths = [str(p) for g in patterns for folder in sys.path for p in Path(folder).glob(g)]",
            "handlers = [mask_cpuid(path, find_cpuid(path), mask) for path in paths]",
        ]
    )
