"""A case as bytes: an ONNX model whose inputs have their feeds as initializers.

The metadata key `onnxfuzz` holds the format version and the run options. What cannot be an initializer is in
the metadata too, in base64: a feed that is no tensor, and the feeds of earlier runs. Only a case that has
those is written in format 2.
"""

import base64
import json
from functools import lru_cache
from typing import Annotated, TypedDict

import msgspec
import onnx
from google.protobuf.message import DecodeError

from onnxfuzz.case import fragments, weights
from onnxfuzz.case.model import Array, Case, Graph, Options
from onnxfuzz.case.protos import parse_value, to_array, to_graph, value_proto
from onnxfuzz.errors import BadInput, NewerFormat

FORMAT = 2
METADATA_KEY = "onnxfuzz"
_FIRST_OPTIONS = ("optimise", "threads", "disabled", "runs")
_Count = Annotated[int, msgspec.Meta(ge=1, le=64)]


class OptionFields(TypedDict, total=False):
    """`Options` as a case's metadata and `finding.json` hold them."""

    optimise: bool
    threads: _Count
    disabled: tuple[str, ...]
    runs: _Count
    lossy: bool
    settings: tuple[str, ...]
    cpu: str


def model_bytes(graph: Graph) -> bytes:
    """The plain ONNX model, with all its weights inside. Raises `BadInput` past protobuf's 2 GiB."""
    return weights.whole(mapped_model_bytes(graph))


def mapped_model_bytes(graph: Graph) -> bytes:
    """The same model, but a `weights.Skeleton` if any of its constants is mapped from a file."""
    if graph.serialised is None:
        if any(map(weights.mapped_from, graph.constants.values())):
            graph.serialised = weights.Skeleton(fragments.model(graph, weights.referring))
        else:
            graph.serialised = fragments.model(graph)
    return graph.serialised


def encode(case: Case) -> bytes:
    fed = zip(case.graph.inputs, case.feeds, strict=True)
    tensors = [(port.name, feed) for port, feed in fed if not feed.dtype.names]
    data = model_bytes(case.graph) + fragments.initializers(tensors)
    if len(tensors) == len(case.feeds) and not case.earlier:
        return data + _metadata(case.options, 1)
    for back, feeds in enumerate([case.feeds, *reversed(case.earlier)]):
        for position, feed in enumerate(feeds):
            if back or feed.dtype.names:
                text = base64.b64encode(value_proto(feed).SerializeToString()).decode()
                data += _entry(_feed_key(back, position), text)
    return data + _metadata(case.options, FORMAT)


def decode(data: bytes) -> Case:
    """The case that `encode` wrote. Anything else raises `BadInput`."""
    try:
        model = onnx.ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError) as error:
        raise BadInput("not an ONNX model, or cut short") from error
    options = stored_options(model)
    if options is None:
        raise BadInput("not a stored case: the model has no onnxfuzz metadata")
    try:
        graph = to_graph(model, {value.name for value in model.graph.input})
        runs = _stored_feeds(model, graph)
        return Case(graph, runs[0], options, tuple(reversed(runs[1:])))
    except (KeyError, ValueError, TypeError, DecodeError) as error:
        raise BadInput(f"a damaged case: {error}") from error


def stored_options(model: onnx.ModelProto) -> Options | None:
    """The run options of a stored case, or None for any other model."""
    texts = [entry.value for entry in model.metadata_props if entry.key == METADATA_KEY]
    if not texts:
        return None
    try:
        fields = json.loads(texts[-1])
        if fields["format"] > FORMAT:
            raise NewerFormat(
                f"case format {fields['format']} is from a newer onnxfuzz; this one reads {FORMAT}"
            )
        return Options(**msgspec.convert(fields, OptionFields))
    except (KeyError, ValueError, TypeError) as error:
        raise BadInput(f"damaged onnxfuzz metadata: {error}") from error


def _stored_feeds(model: onnx.ModelProto, graph: Graph) -> list[tuple[Array, ...]]:
    """The feeds of each run, the last run first."""
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    texts = {entry.key: entry.value for entry in model.metadata_props}

    def feed(back: int, position: int) -> Array:
        port = graph.inputs[position]
        if not back and port.name in tensors:
            return to_array(tensors[port.name])
        return parse_value(base64.b64decode(texts[_feed_key(back, position)], validate=True), port.dtype)

    runs: list[tuple[Array, ...]] = []
    while not runs or _feed_key(len(runs), 0) in texts:
        runs.append(tuple([feed(len(runs), position) for position in range(len(graph.inputs))]))
    return runs


def _feed_key(back: int, position: int) -> str:
    """Return the metadata key of a feed. `back` counts runs back from the last one."""
    return f"{METADATA_KEY}.feed.{back}.{position}"


@lru_cache(maxsize=256)
def _metadata(options: Options, version: int) -> bytes:
    # A corpus names its files by their content, so options added after format 1 are left out when unset.
    fields = {key: value for key, value in options._asdict().items() if value or key in _FIRST_OPTIONS}
    return _entry(METADATA_KEY, json.dumps({"format": version, **fields}, separators=(",", ":")))


def _entry(key: str, text: str) -> bytes:
    entry = onnx.StringStringEntryProto(key=key, value=text)
    return bytes(onnx.ModelProto(metadata_props=[entry]).SerializeToString())
