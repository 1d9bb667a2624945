"""Just enough of FlatBuffers to write a model out of pieces that can be cached.

The `flatbuffers` package builds a buffer field by field, which takes longer than running a small LSTM.
Offsets are relative and point forward, so here an object with all that it refers to is one relocatable piece.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

_ALIGNMENT = 16


class Piece(NamedTuple):
    data: bytes
    """The bytes, padded to a multiple of the strictest alignment so that pieces can follow each other."""
    entry: int
    """The offset in `data` at which a reference to the piece points."""


Scalar = tuple[str, int | float]
"""A `struct` code and a value of at most four bytes."""


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % _ALIGNMENT)


def blob(data: bytes, count: int) -> Piece:
    """A vector of `count` scalars, given as their bytes."""
    return Piece(_padded(struct.pack("<12xI", count) + data), 12)


def numbers(code: str, values: Sequence[int | float]) -> Piece:
    return blob(struct.pack(f"<{len(values)}{code}", *values), len(values))


def string(text: str) -> Piece:
    data = text.encode("utf-8", "replace")
    return blob(data + b"\0", len(data))


def vector(pieces: Sequence[Piece]) -> Piece:
    offsets, end = [], -(-4 * (1 + len(pieces)) // _ALIGNMENT) * _ALIGNMENT
    for index, piece in enumerate(pieces, 1):
        offsets.append(end + piece.entry - 4 * index)
        end += len(piece.data)
    head = _padded(struct.pack(f"<{1 + len(pieces)}I", len(pieces), *offsets))
    return Piece(b"".join([head, *(piece.data for piece in pieces)]), 0)


def table(fields: dict[int, Scalar | Piece]) -> Piece:
    """`fields` are keyed by their id in the schema. Pieces are laid out in the order given."""
    slots = [0] * (max(fields, default=-1) + 1)
    for index, field in enumerate(fields, 1):
        slots[field] = 4 * index
    size = 4 + 4 * len(fields)
    vtable = _padded(struct.pack(f"<{2 + len(slots)}H", 4 + 2 * len(slots), size, *slots))
    body, tail, end = [struct.pack("<i", len(vtable))], [], size + -size % _ALIGNMENT
    for field, value in fields.items():
        if isinstance(value, Piece):
            body.append(struct.pack("<I", end + value.entry - slots[field]))
            tail.append(value.data)
            end += len(value.data)
        else:
            body.append(struct.pack(f"<{value[0]}", value[1]).ljust(4, b"\0"))
    return Piece(b"".join([vtable, _padded(b"".join(body)), *tail]), len(vtable))


def finish(root: Piece, identifier: bytes) -> bytes:
    return struct.pack("<I4s8x", _ALIGNMENT + root.entry, identifier) + root.data
