"""Files that live in memory and have no name."""

import ctypes
import os

_MFD_CLOEXEC = 1
_libc = ctypes.CDLL(None, use_errno=True)


def memory_file() -> int:
    """Return the descriptor of a new, empty file.

    This calls `memfd_create` in the C library, because Pythons that were built against an old C library, as
    conda's and uv's are, lack `os.memfd_create`.
    """
    descriptor: int = _libc.memfd_create(b"onnxfuzz", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
