"""Reading a user's tensors from NumPy's files and ONNX's."""

import io
import math
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError
from typing import IO, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from onnxfuzz.case.containers import is_container
from onnxfuzz.case.external import external_extent
from onnxfuzz.case.limits import check_bytes, check_shape, read_limited
from onnxfuzz.case.model import Array, Port
from onnxfuzz.case.modelfile import naming
from onnxfuzz.case.protos import parse_value, to_array
from onnxfuzz.case.weights import inline
from onnxfuzz.errors import BadInput


class Named(NamedTuple):
    name: str
    """The key or the name that was saved with it. Empty for a tensor that has none."""
    value: Array
    path: Path

    @property
    def label(self) -> str:
        """The tensor's name, or else the name of its file."""
        return self.name or self.path.stem


def read_files(paths: Sequence[Path], ports: Sequence[Port]) -> list[Named]:
    """Read the tensors in several files. A container's file has no type, so the matching port supplies it."""
    return [
        named
        for position, path in enumerate(paths)
        for named in read_tensors(path, ports[position] if position < len(ports) else None)
    ]


def read_tensors(path: Path, port: Port | None = None) -> list[Named]:
    """Read an `.npz`, an `.npy`, a serialised `TensorProto`, or the message of the container `port`."""
    with naming(path):
        data = read_limited(path)
        try:
            if data.startswith(b"PK"):
                return [Named(name, value, path) for name, value in _npz(data)]
            if data.startswith(b"\x93NUMPY"):
                return [Named("", _npy(io.BytesIO(data), "the array", 0), path)]
            if path.suffix.lower() in (".npz", ".npy"):
                raise BadInput("not a NumPy file")
            if port is not None and is_container(port.dtype):
                return [Named(port.name, parse_value(data, port.dtype), path)]
            tensor = onnx.TensorProto.FromString(data)
            if not isinstance(tensor.name, str):
                raise BadInput("the tensor's name is not UTF-8: the file is damaged")
            check_shape("the tensor", tensor.dims)
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                extent = external_extent(tensor, path)
                check_bytes("the tensor", extent.length)
                inline(tensor, extent)
            return [Named(tensor.name, to_array(tensor), path)]
        except (DecodeError, KeyError, ValueError, TypeError, EOFError, SyntaxError, TokenError) as error:
            raise BadInput(f"not a tensor, or cut short: {error}") from error
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise BadInput(f"a damaged archive: {error}") from error


def _npz(data: bytes) -> list[tuple[str, Array]]:
    arrays: list[tuple[str, Array]] = []
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_bytes("the unpacked archive", sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            with archive.open(member) as handle:
                arrays.append((name, _npy(handle, repr(name), sum(value.nbytes for _, value in arrays))))
    return arrays


def _npy(handle: IO[bytes], what: str, size_so_far: int) -> Array:
    """Read one `.npy` array. Its header is checked first, as NumPy allocates whatever that declares."""
    formats = np.lib.format
    read_header = (
        formats.read_array_header_1_0
        if formats.read_magic(handle) == (1, 0)
        else formats.read_array_header_2_0
    )
    shape, _, dtype = read_header(handle)
    if dtype.hasobject:
        raise BadInput(f"{what} holds pickled objects, which are never loaded: save plain arrays")
    check_shape(what, shape)
    check_bytes(what, size_so_far + math.prod(shape) * dtype.itemsize)
    handle.seek(0)
    value = formats.read_array(handle, allow_pickle=False)
    return value.astype(dtype.newbyteorder("="), order="C")
