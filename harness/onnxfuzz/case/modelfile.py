"""Reading a user's model file: ONNX in binary or text, perhaps with external weights, or a `.tflite` file."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from onnxfuzz.case import fragments, limits, protos, weights
from onnxfuzz.case.external import all_tensors, external_entries, external_extent
from onnxfuzz.case.limits import MAX_MODEL_BYTES, check_bytes, check_nodes, check_shape
from onnxfuzz.case.model import Array, DType, Graph
from onnxfuzz.case.model_text import parse_text, refuse_other_formats
from onnxfuzz.case.origin import Origin
from onnxfuzz.case.weights import Extent, MappedFile
from onnxfuzz.errors import BadInput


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
        proto = parse_text(data) if binary is None else binary
        check_structure(proto)
        external = []
        for tensor in all_tensors(proto):
            check_shape(f"tensor {tensor.name!r}", tensor.dims, MAX_MODEL_BYTES)
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                external.append((tensor, external_extent(tensor, path)))
        size += sum(extent.length for _, extent in external)
        check_bytes("the model with its external data", size, MAX_MODEL_BYTES)
        absent = external + [(proto.graph.initializer[index], extent) for index, extent in extents.items()]
        locations = [external_entries(tensor)["location"] for tensor, _ in external]
        origin = None if binary is None else Origin.of(path, locations)
        if binary is not None and not absent:
            return ModelFile(proto, data, origin=origin)
        mapped = _map_or_inline(proto, absent, lasting)
        data = proto.SerializeToString()
        return ModelFile(proto, weights.Skeleton(data) if mapped else data, mapped, origin)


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
            refuse_other_formats(file[:512])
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


def _binary(data: bytes) -> onnx.ModelProto | None:
    try:
        proto = onnx.ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        return None
    return proto if proto.HasField("graph") else None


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
