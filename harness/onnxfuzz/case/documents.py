"""Versioned JSON documents, such as `finding.json`. They may come from elsewhere: types are checked."""

import json
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from onnxfuzz.errors import BadInput, NewerFormat

T = TypeVar("T")
FINDING_FORMAT = 1
"""The format of `finding.json`. It is defined here because test folders take their options from that file."""
_MAX_BYTES = 32 << 20


def read_document(path: Path, version: int) -> dict[str, Any]:
    try:
        if not path.is_file():
            raise BadInput(f"{path}: missing")
        if path.stat().st_size > _MAX_BYTES:
            raise BadInput(f"{path}: larger than the limit of {_MAX_BYTES >> 20} MiB")
        # Unlike msgspec's, this parser takes a byte order mark, UTF-16, NaN and lone surrogates.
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
    """Convert `value` to the record or container type `kind`. Keys that `kind` lacks are ignored."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise BadInput(f"{path}: damaged: {error}") from error
