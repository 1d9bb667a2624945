"""Versioned JSON documents, such as `finding.json`. They may come from elsewhere: types are checked."""

import dataclasses
import json
import types
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints, is_typeddict

from onnxfuzz.errors import BadInput, NewerFormat

T = TypeVar("T")
FINDING_FORMAT = 1
"""Of `finding.json`. It is here because a test folder takes its run options from that file."""
_MAX_BYTES = 32 << 20


def read_document(path: Path, version: int) -> dict[str, Any]:
    try:
        if not path.is_file():
            raise BadInput(f"{path}: missing")
        if path.stat().st_size > _MAX_BYTES:
            raise BadInput(f"{path}: larger than the limit of {_MAX_BYTES >> 20} MiB")
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path}: damaged: {error}") from error
    if not isinstance(document, dict) or type(document.get("format")) is not int:
        raise BadInput(f"{path}: damaged: it has no format number")
    if document["format"] > version:
        raise NewerFormat(
            f"{path}: format {document['format']} is from a newer onnxfuzz; this one reads {version}"
        )
    return document


def document_text(version: int, content: dict[str, Any], indent: int | None = 1) -> str:
    return json.dumps({"format": version, **content}, indent=indent) + "\n"


def build(kind: type[T], value: Any, path: Path) -> T:
    """`value` as the record or container `kind`. Keys that `kind` lacks are ignored."""
    try:
        built: T = _convert(kind, value, "the document")
    except TypeError as error:
        raise BadInput(f"{path}: damaged: {error}") from error
    return built


@cache
def _fields(kind: type) -> dict[str, Any] | None:
    record = dataclasses.is_dataclass(kind) or is_typeddict(kind) or hasattr(kind, "_fields")
    return get_type_hints(kind) if record else None


def _convert(kind: Any, value: Any, name: str) -> Any:
    if type(value) is kind or (kind is float and type(value) is int):
        return value
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is types.UnionType:
        return None if value is None else _convert(arguments[0], value, name)
    if origin in (tuple, list) and isinstance(value, list):
        return origin(_convert(arguments[0], item, name) for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: _convert(arguments[1], item, name) for key, item in value.items()}
    if origin is None and isinstance(value, dict) and (fields := _fields(kind)):
        if missing := is_typeddict(kind) and fields.keys() - value.keys():
            raise TypeError(f"{name} lacks {min(missing)}")
        return kind(**{key: _convert(fields[key], value[key], key) for key in value if key in fields})
    raise TypeError(f"{name} has the wrong type")
