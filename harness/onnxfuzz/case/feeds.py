"""A user's input tensors: reading them, and matching them to a model's inputs."""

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
from onnxfuzz.case.limits import check_bytes, check_shape, read_limited
from onnxfuzz.case.model import Array, Port, Shape
from onnxfuzz.case.modelfile import external_extent, naming
from onnxfuzz.case.protos import parse_value, to_array
from onnxfuzz.case.weights import inline
from onnxfuzz.errors import BadInput


class Named(NamedTuple):
    name: str
    """What its file calls it, which may be no name of the model's."""
    value: Array
    path: Path


def read_files(paths: Sequence[Path], ports: Sequence[Port]) -> list[Named]:
    """The file of a sequence, an optional or a map does not say what it is: the port in its place does."""
    return [
        named
        for position, path in enumerate(paths)
        for named in read_tensors(path, ports[position] if position < len(ports) else None)
    ]


def read_tensors(path: Path, port: Port | None = None) -> list[Named]:
    """From an `.npz`, an `.npy`, a serialised `TensorProto`, or the message of the container `port`."""
    with naming(path):
        data = read_limited(path)
        try:
            if data.startswith(b"PK"):
                return [Named(name, value, path) for name, value in _npz(data)]
            if data.startswith(b"\x93NUMPY"):
                return [Named(path.stem, _npy(io.BytesIO(data), "the array", 0), path)]
            if path.suffix.lower() in (".npz", ".npy"):
                raise BadInput("not a NumPy file")
            if port is not None and is_container(port.dtype):
                return [Named(port.name, parse_value(data, port.dtype), path)]
            tensor = onnx.TensorProto.FromString(data)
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
    """The header is checked first, as NumPy allocates whatever it declares."""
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


def match(ports: Sequence[Port], tensors: Sequence[Named], side: str = "input") -> list[Named]:
    """One tensor per port: by name where the tensors carry the ports' names, and the others by position."""
    names = [port.name for port in ports]
    named = {tensor.name: tensor for tensor in reversed(tensors) if tensor.name in names}
    rest = [tensor for tensor in tensors if named.get(tensor.name) is not tensor]
    missing = [name for name in names if name not in named]
    if len(rest) != len(missing):
        problem = (
            f"nothing for {side} {missing[len(rest)]!r}" if len(rest) < len(missing) else "too many tensors"
        )
        given = [tensor.name or tensor.path.name for tensor in tensors]
        raise BadInput(f"{problem}: the model's {side}s are {names}, and the tensors given are {given}")
    for tensor in rest if named else ():
        if tensor.path.suffix.lower() == ".npz" and not tensor.name.startswith("arr_"):
            raise BadInput(f"{tensor.path}: {tensor.name!r} is not an {side} of the model, which has {names}")
    named.update(zip(missing, rest, strict=True))
    return [named[name] for name in names]


def fitted(ports: Sequence[Port], tensors: Sequence[Named]) -> tuple[Array, ...]:
    """The feeds, checked against what the model declares."""
    feeds = []
    for port, (_, value, path) in zip(ports, match(ports, tensors), strict=True):
        what = f"{path}: input {port.name!r}"
        # NumPy's files hold bfloat16 and the like as raw bytes, and text in a fixed width.
        if (
            value.dtype.name.startswith("void")
            and value.dtype.itemsize == port.dtype.itemsize
            and port.dtype.isbuiltin == 2
        ):
            value = value.view(port.dtype)
        elif value.dtype.kind in "US" and port.dtype.hasobject:
            value = value.astype(str).astype(object)
        if value.dtype != port.dtype:
            raise BadInput(f"{what} is {value.dtype}, but the model declares {port.dtype}")
        if not _fits(value.shape, port):
            declared = ["?" if size is None else size for size in port.shape or ()]
            raise BadInput(f"{what} has shape {list(value.shape)}, but the model declares {declared}")
        feeds.append(value)
    check_bytes("the set of inputs", sum(feed.nbytes for feed in feeds))
    return tuple(feeds)


def _fits(shape: Shape, port: Port) -> bool:
    if port.shape is None:
        return True
    return len(shape) == len(port.shape) and all(
        size == declared for size, declared in zip(shape, port.shape, strict=True) if _is_size(declared)
    )


def _is_size(dimension: int | str | None) -> bool:
    """Some exporters write -1 for a dimension that is free."""
    return isinstance(dimension, int) and dimension >= 0
