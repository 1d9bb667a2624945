"""Hiding an Arm processor's newer features from a runtime, so that it picks the kernels of an older one.

Linux gives a process two words of feature bits, and runtimes ask the C library for them with `getauxval`.
A reproducer holds the source of `hide_features`, so that uses nothing of onnxfuzz.
"""

from __future__ import annotations

import ctypes
import inspect
import mmap
import platform

_HWCAP, _HWCAP2 = 16, 26
_ASIMD, _SVE = 1 << 1, 1 << 22
_BESIDE_SVE = sum(1 << bit for bit in (0, 9, 12, 13, 14, 15, 16))
"""The bits of HWCAP2 that a Neoverse V1 has. They include I8MM and BF16, but not SVE2 or SME."""

KEPT = {"sve": {_HWCAP2: _BESIDE_SVE}, "neon": {_HWCAP: ~_SVE, _HWCAP2: 0}}
"""The feature bits to keep, by level and by word."""


def levels() -> tuple[str, ...]:
    """Return the Arm levels that this machine has, the newest first."""
    if platform.machine() != "aarch64":
        return ()
    features = ctypes.CDLL(None).getauxval(_HWCAP)
    return tuple(level for level, bit in (("sve", _SVE), ("neon", _ASIMD)) if features & bit)


def hide_features(kept: dict[int, int]) -> None:
    """Clear feature bits in glibc's copy of each word, found by testing which copy `getauxval` reads."""
    libc, word = ctypes.CDLL(None), ctypes.c_uint64
    libc.getauxval.restype = word
    for kind, bits in kept.items():
        real, at = libc.getauxval(kind), ctypes.addressof(word.in_dll(libc, "_rtld_global_ro"))
        for copy in map(word.from_address, range(at, at + 2048, 8)):
            if libc.getauxval(kind) == real & bits:
                break
            if copy.value == real:
                libc.mprotect(word(ctypes.addressof(copy) & -mmap.PAGESIZE), word(mmap.PAGESIZE), 3)
                copy.value = real & bits
                if libc.getauxval(kind) == real:
                    copy.value = real
        else:
            raise OSError("this C library's record of the processor's features was not found")


def source(level: str) -> str:
    """Lines for a script, to run before it imports the runtime."""
    kept = ", ".join(f"{kind}: {bits:#x}" for kind, bits in KEPT[level].items())
    return "\n".join(
        [
            "import ctypes, mmap, platform",
            f"# It was found with Arm's {level.upper()} kernels. On Linux, this hides newer features.",
            inspect.getsource(hide_features).replace(": dict[int, int]) -> None", ")"),
            'if platform.machine() == "aarch64" and platform.libc_ver()[0] == "glibc":',
            f"    hide_features({{{kept}}})",
        ]
    )
