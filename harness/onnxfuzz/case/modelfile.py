"""Reading a model as people have it: ONNX in binary or text, perhaps with external weights, or LiteRT's."""

import math
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError

from onnxfuzz.case import fragments, limits, protos, weights
from onnxfuzz.case.limits import MAX_MODEL_BYTES, check_bytes, check_nodes, check_shape
from onnxfuzz.case.model import Array, DType, Graph
from onnxfuzz.case.origin import Origin
from onnxfuzz.case.text import decode_text, shortened
from onnxfuzz.case.weights import Extent, MappedFile
from onnxfuzz.errors import BadInput

_MAX_NESTING = 100
_NEAR_MISSES = {
    rb"version https://git-lfs": "a Git LFS pointer, not the model: run `git lfs pull`",
    rb"\x1f\x8b|.{257}ustar": "a gzip or tar file: unpack it first",
    rb".{4}ORTM": "a model in onnxruntime's own format: give the ONNX model that it was made from",
}


class ModelFile(NamedTuple):
    proto: onnx.ModelProto
    data: bytes
    """The binary model. It is a `weights.Skeleton` if any weight is mapped, and self-contained otherwise."""
    mapped: Mapping[str, Array] = MappingProxyType({})
    origin: Origin | None = None

    def graph(self, overridden: frozenset[str] = frozenset()) -> Graph:
        """Return the graph.

        An input that has an initializer counts as a constant, unless it is `overridden`.
        """
        defaults = {tensor.name for tensor in self.proto.graph.initializer}
        defaults.update(sparse.values.name for sparse in self.proto.graph.sparse_initializer)
        fed = {value.name for value in self.proto.graph.input} - (defaults - overridden)
        try:
            graph = protos.to_graph(self.proto, fed, self.mapped)
        except KeyError as error:
            raise BadInput(f"unknown element type {error}") from error
        except (ValueError, TypeError) as error:
            raise BadInput(f"cannot be used: {error}") from error
        graph.serialised, graph.origin = self.data, self.origin
        return graph


class TfliteFile(NamedTuple):
    translated: Graph

    def graph(self, overridden: frozenset[str] = frozenset()) -> Graph:
        return self.translated


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Prefix the file's name to any error that the block raises, and turn an OSError into `BadInput`."""
    try:
        yield
    except BadInput as error:
        if str(error).startswith(str(path)):
            raise
        raise type(error)(f"{path}: {error}") from error
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror or error}") from error


def read_model(path: Path, *, lasting: bool = True) -> ModelFile | TfliteFile:
    """Read a model, telling its format from its content and not its name.

    Large weights are memory-mapped, unless `lasting` is false because their files will go away while the
    model is in use.
    """
    with naming(path):
        size = limits.checked_size(path, MAX_MODEL_BYTES)
        data, extents = _content(path, size)
        if data[4:8] == b"TFL3":
            from onnxfuzz.case.tflite import read_tflite

            return TfliteFile(read_tflite(data))
        binary = _binary(data)
        proto = _text(data) if binary is None else binary
        check_structure(proto)
        external = []
        for tensor in _tensors(proto):
            check_shape(f"tensor {tensor.name!r}", tensor.dims, MAX_MODEL_BYTES)
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                external.append((tensor, external_extent(tensor, path)))
        size += sum(extent.length for _, extent in external)
        check_bytes("the model with its external data", size, MAX_MODEL_BYTES)
        absent = external + [(proto.graph.initializer[index], extent) for index, extent in extents.items()]
        locations = [_entries(tensor)["location"] for tensor, _ in external]
        origin = None if binary is None else Origin.of(path, locations)
        if binary is not None and not absent:
            return ModelFile(proto, data, origin=origin)
        mapped = _map_or_inline(proto, absent, lasting)
        data = proto.SerializeToString()
        return ModelFile(proto, weights.Skeleton(data) if mapped else data, mapped, origin)


def external_extent(tensor: onnx.TensorProto, file: Path) -> Extent:
    """Where the external data of a tensor of `file` lies: in that file's folder, or below it.

    A download cache keeps all its files in one folder under their hashes, and links to them by their names.
    So a link may also lead to the folder where `file` itself really is.
    """
    entries = _entries(tensor)
    location = entries.get("location", "")
    what = f"the external data {location!r} of tensor {tensor.name!r}"
    try:
        named, folder = Path(location), file.parent.resolve()
        source = (folder / named).resolve()
        cached = (
            source.parent == file.resolve().parent and not named.is_absolute() and ".." not in named.parts
        )
        if not (source.is_relative_to(folder) or cached):
            raise BadInput(f"{what} lies outside the model's folder")
        if not source.is_file():
            raise BadInput(f"{what} is missing")
        offset = int(entries.get("offset", 0))
        available = source.stat().st_size - offset
        length = int(entries.get("length", available))
    except (ValueError, TypeError, RuntimeError) as error:
        raise BadInput(f"{what} is described wrongly: {error}") from error
    if offset < 0 or not 0 <= length <= available:
        raise BadInput(f"{what} is cut short")
    return Extent(source, offset, length)


def copy_model(origin: Origin, target: Path) -> None:
    """Copy a model so that what is external stays external.

    The files of data get our own names, since a name that the model chose could be that of a script.
    """
    proto = onnx.ModelProto.FromString(origin.path.read_bytes())
    names = {location: f"external_{index}.data" for index, location in enumerate(origin.locations)}
    for location, name in names.items():
        shutil.copyfile(origin.path.parent / location, target.with_name(name))
    for tensor in _tensors(proto):
        for entry in tensor.external_data:
            if entry.key == "location" and entry.value in names:
                entry.value = names[entry.value]
    target.write_bytes(proto.SerializeToString())


def _entries(tensor: onnx.TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _content(path: Path, size: int) -> tuple[bytes, dict[int, Extent]]:
    """Return the file's bytes.

    For a large binary model, large initializers are left out and located instead.
    """
    if size < weights.LARGE_FILE:
        return path.read_bytes(), {}
    with MappedFile.of(path) as file:
        if file[4:8] == b"TFL3":
            return limits.read_limited(path), {}
        try:
            return weights.without_weights(file)
        except ValueError:
            if size <= limits.MAX_BYTES:
                return file[:], {}
            _refuse_near_misses(file[:512])
            raise BadInput("not an ONNX model in binary, or cut short") from None


def _map_or_inline(
    proto: onnx.ModelProto, absent: list[tuple[onnx.TensorProto, Extent]], lasting: bool
) -> dict[str, Array]:
    """Supply the data of the `absent` tensors.

    A large initializer is mapped, and any other tensor is copied into the message.
    """
    initializers = {tensor.name: tensor for tensor in proto.graph.initializer}
    files: dict[Path, MappedFile] = {}
    mapped, copied = {}, []
    for tensor, extent in absent:
        large = extent.length >= weights.LARGE_TENSOR and extent.path.stat().st_size >= weights.LARGE_FILE
        dtype = _raw_dtype(tensor, extent.length)
        if lasting and large and dtype is not None and initializers.get(tensor.name) is tensor:
            if extent.path not in files:
                files[extent.path] = MappedFile.of(extent.path)
            mapped[tensor.name] = files[extent.path].view(extent.offset, tuple(tensor.dims), dtype)
            weights.refer(tensor, extent)
        else:
            copied.append((tensor, extent))
    size = proto.ByteSize() + sum(extent.length for _, extent in copied)
    check_bytes("the part of the model that cannot be memory-mapped", size, limits.MAX_MESSAGE_BYTES)
    for tensor, extent in copied:
        weights.inline(tensor, extent)
    return mapped


def _raw_dtype(tensor: onnx.TensorProto, length: int) -> DType | None:
    """Return the tensor's dtype if `length` raw bytes can be viewed as its array, or else None."""
    if tensor.data_type not in onnx.helper.get_all_tensor_dtypes():
        return None
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type))
    return dtype if fragments.is_raw(dtype) and math.prod(tensor.dims) * dtype.itemsize == length else None


def _refuse_near_misses(data: bytes) -> None:
    for mark, what in _NEAR_MISSES.items():
        if re.match(mark, data, re.DOTALL):
            raise BadInput(what)


def _binary(data: bytes) -> onnx.ModelProto | None:
    try:
        proto = onnx.ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        return None
    return proto if proto.HasField("graph") else None


def _text(data: bytes) -> onnx.ModelProto:
    """Parse a model in ONNX's text syntax, in protobuf's text format, or in protobuf's JSON."""
    _refuse_near_misses(data)
    try:
        text = decode_text(data)
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text or not re.search(r"=>|\bgraph\b", text):
        raise BadInput("not an ONNX model, or cut short")
    start = re.sub(r"(?m)^\s*#.*$", "", text).lstrip()
    try:
        if start.startswith("{"):
            return json_format.Parse(text, onnx.ModelProto())  # type: ignore[no-any-return]
        if re.match(r"\w+\s*[:{]", start):
            return text_format.Parse(text, onnx.ModelProto())  # type: ignore[no-any-return]
        _check_nesting(text)
        return onnx.parser.parse_model(text)
    except BadInput:
        raise
    except Exception as error:  # The parser is native code, and raises whatever its C++ threw.
        said = error.args[0] if error.args else error
        said = said.decode(errors="replace") if isinstance(said, bytes) else str(said)
        raise BadInput(
            f"not an ONNX model, in binary or as text: {shortened(' '.join(said.split()), 300)}"
        ) from error


def _check_nesting(text: str) -> None:
    """Refuse deeply nested text. ONNX's parser recurses without a limit, and would crash this process."""
    depth = 0
    for bracket in re.findall(r'"(?:[^"\\]|\\.)*"|#.*|[(){}]', text):
        depth += (bracket in ("(", "{")) - (bracket in (")", "}"))
        if depth > _MAX_NESTING:
            raise BadInput(f"the text nests deeper than the limit of {_MAX_NESTING}")


def check_structure(proto: onnx.ModelProto) -> None:
    """Refuse a damaged file. A merely invalid model is still a test, as an engine must refuse it cleanly."""
    graph = proto.graph
    if not proto.opset_import:
        raise BadInput("the model names no opset: it may be cut short")
    if not graph.output:
        raise BadInput("the model has no outputs")
    check_nodes(proto)
    names = [value.name for value in (*graph.input, *graph.output, *graph.initializer)]
    names += [name for node in graph.node for name in (node.op_type, node.domain, *node.input, *node.output)]
    if not all(isinstance(name, str) for name in names):
        raise BadInput("a name in the model is not UTF-8: the file is damaged")
    if len({value.name for value in graph.input}) < len(graph.input):
        raise BadInput("two inputs of the model have the same name")
    for value in (*graph.input, *graph.output):
        check_shape(repr(value.name), [max(dim.dim_value, 0) for dim in value.type.tensor_type.shape.dim])


def _tensors(proto: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Yield every tensor anywhere in the model.

    A runtime would follow an external reference in any of them.
    """
    pending = [proto]
    while pending:
        message = pending.pop()
        if isinstance(message, onnx.TensorProto):
            yield message
        elif not isinstance(message, onnx.ValueInfoProto):
            for field, value in message.ListFields():
                if field.message_type is not None:
                    pending.extend([value] if hasattr(value, "ListFields") else value)
