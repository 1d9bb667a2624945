"""Parsing a model that is not a binary ONNX file, or saying what the file is instead."""

import re

import onnx
from google.protobuf import json_format, text_format

from onnxfuzz.case.text import decode_text, shortened
from onnxfuzz.errors import BadInput

_MAX_NESTING = 100
_OTHER_FORMATS = {
    rb"version https://git-lfs": "a Git LFS pointer, not the model: run `git lfs pull`",
    rb"\x1f\x8b|.{257}ustar": "a gzip or tar file: unpack it first",
    rb".{4}ORTM": "a model in onnxruntime's own format: give the ONNX model that it was made from",
}


def refuse_other_formats(data: bytes) -> None:
    for mark, what in _OTHER_FORMATS.items():
        if re.match(mark, data, re.DOTALL):
            raise BadInput(what)


def parse_text(data: bytes) -> onnx.ModelProto:
    """Parse a model in ONNX's text syntax, in protobuf's text format, or in protobuf's JSON."""
    refuse_other_formats(data)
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
