"""Memory for a worker's inputs, each ending where an inaccessible page begins, so that an overrun faults."""

from __future__ import annotations

import ctypes
import mmap

_GUARD = 1 << 20
"""The guard is wide enough that an access a whole row past the end still lands in it."""
_SMALLEST = 1 << 18
_PROT_NONE = 0

_mprotect = ctypes.CDLL(None, use_errno=True).mprotect
_mprotect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


class Guarded:
    """One region per input position, kept from case to case."""

    def __init__(self) -> None:
        self._regions: dict[int, tuple[mmap.mmap, int]] = {}

    def place(self, position: int, size: int) -> tuple[mmap.mmap, int, int]:
        """The memory for an input of `size` bytes, and the offsets of its start and end."""
        region = self._regions.get(position)
        if region is None or region[1] - _GUARD < size:
            region = self._regions[position] = _region(max(_SMALLEST, 1 << size.bit_length()))
        memory, end = region
        return memory, end - size, end


def _region(capacity: int) -> tuple[mmap.mmap, int]:
    end = _GUARD + capacity
    memory = mmap.mmap(-1, end + _GUARD, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for offset in (0, end):
        if _mprotect(address + offset, _GUARD, _PROT_NONE):
            raise OSError(ctypes.get_errno(), "cannot protect a guard page")
    return memory, end
