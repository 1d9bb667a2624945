"""Reading a model as people have it: ONNX in binary or text, perhaps with external weights, or LiteRT's."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import onnx
from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError

from onnxfuzz.case import codec
from onnxfuzz.case.limits import MAX_NODES, check_bytes, check_shape, read_limited
from onnxfuzz.case.model import Graph
from onnxfuzz.case.text import decode_text, shortened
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
    """The binary model with nothing external: the file's own bytes where it was that already."""

    def graph(self, overridden: frozenset[str] = frozenset()) -> Graph:
        """An input that has an initializer counts as a constant, unless it is in `overridden`."""
        defaults = {tensor.name for tensor in self.proto.graph.initializer}
        defaults.update(sparse.values.name for sparse in self.proto.graph.sparse_initializer)
        fed = {value.name for value in self.proto.graph.input} - (defaults - overridden)
        try:
            graph = codec.to_graph(self.proto, fed)
        except KeyError as error:
            raise BadInput(f"unknown element type {error}") from error
        except (ValueError, TypeError) as error:
            raise BadInput(f"cannot be used: {error}") from error
        graph.serialised = self.data
        return graph


class TfliteFile(NamedTuple):
    translated: Graph

    def graph(self, overridden: frozenset[str] = frozenset()) -> Graph:
        return self.translated


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Put the file's name in front of what goes wrong with it."""
    try:
        yield
    except BadInput as error:
        if str(error).startswith(str(path)):
            raise
        raise type(error)(f"{path}: {error}") from error
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror or error}") from error


def read_model(path: Path) -> ModelFile | TfliteFile:
    """The kind of file is told from its content, whatever its name."""
    with naming(path):
        data = read_limited(path)
        if data[4:8] == b"TFL3":
            from onnxfuzz.case.tflite import read_tflite

            return TfliteFile(read_tflite(data))
        proto = _binary(data)
        changed = proto is None
        if proto is None:
            proto = _text(data)
        _check_structure(proto)
        size = len(data)
        for tensor in _tensors(proto):
            check_shape(f"tensor {tensor.name!r}", tensor.dims)
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                size += inline_external(tensor, path.parent, size)
                changed = True
        return ModelFile(proto, proto.SerializeToString() if changed else data)


def inline_external(tensor: onnx.TensorProto, folder: Path, size_so_far: int = 0) -> int:
    """Move a tensor's external data into it, and return its size."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    what = f"the external data {location!r} of tensor {tensor.name!r}"
    try:
        source = (folder / location).resolve()
        if not source.is_relative_to(folder.resolve()):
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
    check_bytes("the model with its external data", size_so_far + length)
    with source.open("rb") as handle:
        handle.seek(offset)
        tensor.raw_data = handle.read(length)
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")
    return length


def _binary(data: bytes) -> onnx.ModelProto | None:
    try:
        proto = onnx.ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        return None
    return proto if proto.HasField("graph") else None


def _text(data: bytes) -> onnx.ModelProto:
    """ONNX's own syntax, protobuf's text format, or its JSON."""
    for mark, what in _NEAR_MISSES.items():
        if re.match(mark, data, re.DOTALL):
            raise BadInput(what)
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
    """ONNX's parser recurses without a limit, and would take this process with it."""
    depth = 0
    for bracket in re.findall(r'"(?:[^"\\]|\\.)*"|#.*|[(){}]', text):
        depth += (bracket in ("(", "{")) - (bracket in (")", "}"))
        if depth > _MAX_NESTING:
            raise BadInput(f"the text nests deeper than the limit of {_MAX_NESTING}")


def _check_structure(proto: onnx.ModelProto) -> None:
    """Only what shows a damaged file. An invalid model is still a test: an engine must refuse it cleanly."""
    graph = proto.graph
    if not proto.opset_import:
        raise BadInput("the model names no opset: it may be cut short")
    if not graph.output:
        raise BadInput("the model has no outputs")
    if len(graph.node) > MAX_NODES:
        raise BadInput(f"the model has {len(graph.node):,} nodes, past the limit of {MAX_NODES:,}")
    names = [value.name for value in (*graph.input, *graph.output, *graph.initializer)]
    names += [name for node in graph.node for name in (node.op_type, node.domain, *node.input, *node.output)]
    if not all(isinstance(name, str) for name in names):
        raise BadInput("a name in the model is not UTF-8: the file is damaged")
    if len({value.name for value in graph.input}) < len(graph.input):
        raise BadInput("two inputs of the model have the same name")
    for value in (*graph.input, *graph.output):
        check_shape(repr(value.name), [max(dim.dim_value, 0) for dim in value.type.tensor_type.shape.dim])


def _tensors(proto: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Wherever they are, since a runtime would follow an external reference in any of them."""
    pending = [proto]
    while pending:
        message = pending.pop()
        if isinstance(message, onnx.TensorProto):
            yield message
        elif not isinstance(message, onnx.ValueInfoProto):
            for field, value in message.ListFields():
                if field.message_type is not None:
                    pending.extend([value] if hasattr(value, "ListFields") else value)
