"""How large a case from a file may be. Sizes are checked before anything is read or allocated."""

import math
from collections.abc import Sequence
from pathlib import Path

from onnxfuzz.errors import BadInput

MAX_BYTES = 256 << 20
"""Of a file, of a model with its external data, and of the inputs of one case."""
MAX_ELEMENTS = 1 << 26
"""Of one tensor, stored or declared."""
MAX_RANK = 32
MAX_NODES = 20_000


def read_limited(path: Path) -> bytes:
    if not path.exists():
        raise BadInput("no such file")
    if not path.is_file():
        raise BadInput("not a regular file")
    size = path.stat().st_size
    if size == 0:
        raise BadInput("the file is empty")
    check_bytes("the file", size)
    return path.read_bytes()


def check_bytes(what: str, size: int) -> None:
    if size > MAX_BYTES:
        raise BadInput(f"{what} takes {size:,} bytes, past the limit of {MAX_BYTES >> 20} MiB")


def check_shape(what: str, shape: Sequence[int]) -> None:
    if len(shape) > MAX_RANK:
        raise BadInput(f"{what} has rank {len(shape)}, past the limit of {MAX_RANK}")
    if any(size < 0 for size in shape):
        raise BadInput(f"{what} has a negative dimension: {list(shape)}")
    # An empty tensor with a vast dimension makes runtimes and kernels allocate vast intermediates.
    if math.prod(max(size, 1) for size in shape) > MAX_ELEMENTS:
        raise BadInput(f"{what} has shape {list(shape)}, past the limit of {MAX_ELEMENTS:,} elements")
