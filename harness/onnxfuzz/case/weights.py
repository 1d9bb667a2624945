"""Large weights stay in their files: they are mapped into memory, and a runtime is told where they lie.

A `Skeleton` is a serialised model whose large constants are ONNX external data. Each location is an absolute
path without its first slash, so a runtime finds them when it takes the root as the model's folder.
"""

import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from onnxfuzz.case import fragments
from onnxfuzz.case.limits import MAX_MESSAGE_BYTES, check_bytes
from onnxfuzz.case.model import Array, DType, Shape
from onnxfuzz.errors import BadInput

LARGE_FILE = 4 << 20
"""A file smaller than this is copied and not mapped, so it may be rewritten while its case is in use."""
LARGE_TENSOR = 64 << 10
"""A tensor smaller than this is copied, because shape inference cannot read external values."""

# Numbers of the fields that lead from a model to the bytes of an initializer.
_MODEL_GRAPH, _GRAPH_INITIALIZER, _TENSOR_RAW_DATA = 7, 5, 9
_VARINT, _LENGTH, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}
_MAX_FIELDS = 1 << 20


class Skeleton(bytes):
    """A serialised model whose large constants are external data. See the module's docstring."""


class Extent(NamedTuple):
    """Where a tensor's bytes lie."""

    path: Path
    """The resolved path, with no symbolic link in it."""
    offset: int
    length: int

    def read(self) -> bytes:
        with self.path.open("rb") as handle:
            handle.seek(self.offset)
            return handle.read(self.length)


class MappedFile(mmap.mmap):
    path: Path

    @staticmethod
    def of(path: Path) -> "MappedFile":
        with path.open("rb") as handle:
            mapped = MappedFile(handle.fileno(), 0, access=mmap.ACCESS_READ)
        mapped.path = path.resolve()
        return mapped

    def view(self, offset: int, shape: Shape, dtype: DType) -> Array:
        return np.ndarray(shape, dtype, self, offset)


def mapped_from(value: Array) -> Extent | None:
    """Return where the array lies in its file.

    Return None unless it is a large, contiguous part of a mapped file.
    """
    if value.nbytes < LARGE_TENSOR or not value.flags.c_contiguous:
        return None
    owner: object = value
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if not isinstance(owner, MappedFile):
        return None
    return Extent(owner.path, value.ctypes.data - np.frombuffer(owner, np.uint8).ctypes.data, value.nbytes)


def referring(name: str, value: Array) -> bytes:
    """Return a constant's `TensorProto`. It refers to the file if the constant is memory-mapped."""
    extent = mapped_from(value)
    if extent is None:
        return fragments.tensor(name, value)
    code = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
    tensor = onnx.TensorProto(name=name, dims=value.shape, data_type=code)
    refer(tensor, extent)
    return bytes(tensor.SerializeToString())


def refer(tensor: onnx.TensorProto, extent: Extent) -> None:
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.ClearField("external_data")
    location = os.path.relpath(extent.path, "/")
    for key, value in (("location", location), ("offset", extent.offset), ("length", extent.length)):
        tensor.external_data.add(key=key, value=str(value))


def inline(tensor: onnx.TensorProto, extent: Extent) -> None:
    tensor.raw_data = extent.read()
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def whole(data: bytes) -> bytes:
    """The model with all its weights inside. Raises `BadInput` where protobuf cannot hold that."""
    if not isinstance(data, Skeleton):
        return data
    model = onnx.ModelProto.FromString(bytes(data))
    outside = []
    for tensor in model.graph.initializer:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            location, offset, length = (entry.value for entry in tensor.external_data)
            outside.append((tensor, Extent(Path("/", location), int(offset), int(length))))
    size = len(data) + sum(extent.length for _, extent in outside)
    check_bytes("the model as one protobuf message", size, MAX_MESSAGE_BYTES)
    for tensor, extent in outside:
        inline(tensor, extent)
    return bytes(model.SerializeToString())


def without_weights(file: MappedFile) -> tuple[bytes, dict[int, Extent]]:
    """Return a binary model without its large initializers' data, and where that data lies, by initializer.

    Protobuf's own parser would copy it all. Raise ValueError for a file that is not a protobuf message.
    """
    extents: dict[int, Extent] = {}
    count = 0

    def stripped(start: int, end: int, path: tuple[int, ...]) -> bytes:
        nonlocal count
        pieces, kept = [], start
        for number, begins, content, ends in _fields(file, start, end):
            if number != path[0]:
                continue
            if ends - content >= LARGE_TENSOR:
                pieces.append(_copied(file, kept, begins))
                kept = ends
                if number == _TENSOR_RAW_DATA:
                    extents[count] = Extent(file.path, content, ends - content)
                else:
                    tag = bytes([number << 3 | _LENGTH])
                    pieces.append(fragments.field(tag, stripped(content, ends, path[1:])))
            count += number == _GRAPH_INITIALIZER
        return b"".join([*pieces, _copied(file, kept, end)])

    return stripped(0, len(file), (_MODEL_GRAPH, _GRAPH_INITIALIZER, _TENSOR_RAW_DATA)), extents


def _copied(file: MappedFile, start: int, end: int) -> bytes:
    check_bytes("the model without its weights", end - start, MAX_MESSAGE_BYTES)
    return file[start:end]


def _fields(file: MappedFile, at: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Yield each length-delimited field as its number, its start, the start of its content, and its end."""
    for _ in range(_MAX_FIELDS):
        if at == end:
            return
        begins = at
        tag, at = _varint(file, at, end)
        number, kind = divmod(tag, 8)
        if not number or kind not in (_VARINT, _LENGTH, *_FIXED_SIZES):
            raise ValueError("no protobuf field")
        value, at = (_FIXED_SIZES[kind], at) if kind in _FIXED_SIZES else _varint(file, at, end)
        content, at = at, at + (0 if kind == _VARINT else value)
        if at > end:
            raise ValueError("a field is cut short")
        if kind == _LENGTH:
            yield number, begins, content, at
    raise BadInput(f"a part of the model has more entries than the limit of {_MAX_FIELDS:,}")


def _varint(file: MappedFile, at: int, end: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(file[at : min(at + 10, end)]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise ValueError("a number is cut short")
