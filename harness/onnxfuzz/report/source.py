"""Writes values as Python source that rebuilds them bit for bit. All text is escaped with `ascii`."""

import base64
import math
import re
import textwrap
import zlib

import numpy as np

from onnxfuzz.case import containers
from onnxfuzz.case.model import Array, DType

MAX_ELEMENTS = 96
_MAX_RUNS = 24
_MAX_UNPACKED, _MAX_PACKED = 16 << 20, 24_000
_WIDTH = 120
STRING_LITERAL = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""


class TooLargeToInline(Exception):
    """A value or model is too large to paste into a bug report, so the script must read a file."""


def value_source(value: Array) -> str:
    """Write a value as runtimes take it: an array, a list, a dict, or None for an empty optional."""
    match containers.kind_of(value.dtype):
        case "seq":
            return f"[{', '.join(map(value_source, containers.parts(value)))}]"
        case "optional":
            return value_source(containers.parts(value)[0]) if value.size else "None"
        case "map":
            keys, values = map(_elements, containers.parts(value))
            return f"{{{', '.join(f'{key}: {item}' for key, item in zip(keys, values, strict=True))}}}"
    return array_source(value)


def array_source(value: Array) -> str:
    dtype = dtype_source(value.dtype)
    if value.size == 0:
        return f"np.zeros({value.shape}, {dtype})"
    if value.nbytes > _MAX_UNPACKED:
        raise TooLargeToInline
    flat, reshape = np.ascontiguousarray(value).reshape(-1), f".reshape{value.shape}" * (value.ndim != 1)
    bits = flat[:, None] if flat.dtype.hasobject else flat.view(np.uint8).reshape(flat.size, -1)
    starts = np.flatnonzero([True, *(bits[1:] != bits[:-1]).any(axis=1)])
    if value.size > 4 and len(starts) == 1:
        return f"np.full({value.shape}, {element_source(flat[:1])}, {dtype})"
    if len(starts) <= min(_MAX_RUNS, value.size // 6):
        counts = np.diff([*starts, value.size]).tolist()
        return f"np.repeat({array_source(flat[starts])}, {counts}){reshape}"
    if value.size > MAX_ELEMENTS and not value.dtype.hasobject:
        return f"np.frombuffer({bytes_source(flat.tobytes())}, {dtype}){reshape}.copy()"
    items = _elements(flat)
    if value.ndim > 2 or (value.ndim == 2 and value.shape[0] > 4):
        return f"np.array([{', '.join(items)}], {dtype}){reshape}"
    for size in reversed(value.shape):
        items = [f"[{', '.join(items[start : start + size])}]" for start in range(0, len(items), size)]
    return f"np.array({items[0]}, {dtype})"


def bytes_source(data: bytes) -> str:
    if len(data) > _MAX_UNPACKED or len(packed := zlib.compress(data, 9)) > _MAX_PACKED:
        raise TooLargeToInline
    rows = "".join(f'\n    "{row}"' for row in textwrap.wrap(base64.b64encode(packed).decode(), 112))
    return f"zlib.decompress(base64.b64decode({rows}\n))"


def dtype_source(dtype: DType) -> str:
    if dtype.isbuiltin == 2:
        return f"ml_dtypes.{dtype.name}"
    return {"b": "bool", "O": "object"}.get(dtype.kind, f"np.{dtype.name}")


def element_source(one: Array) -> str:
    """Return the shortest source for the single element of `one` that gives back the same bits."""
    if one.dtype.hasobject:
        return text(one[0]) if isinstance(one[0], str) else ascii(one[0])
    if one.dtype.kind in "biu" or "int" in one.dtype.name:
        return repr(one.item())
    if one.dtype.kind == "c":
        return f"complex({', '.join(_elements(one.view(one.real.dtype)))})"
    with np.errstate(all="ignore"):
        exact = float(one[0])
        sign = "-" if math.copysign(1, exact) < 0 else ""
        for digits in (f"{sign}nan",) if math.isnan(exact) else (repr(float(str(one[0]))), repr(exact)):
            if np.array([float(digits)], one.dtype).tobytes() == one.tobytes():
                return digits.replace("nan", "np.nan").replace("inf", "np.inf")
    bits = one.view(f"u{one.itemsize}")[0]  # A NaN with a payload.
    return f"np.uint{one.itemsize * 8}({bits:#x}).view({dtype_source(one.dtype)})"


def _elements(flat: Array) -> list[str]:
    return [element_source(flat[index : index + 1]) for index in range(flat.size)]


def text(name: str) -> str:
    quoted = ascii(name)
    return f'"{quoted[1:-1]}"' if '"' not in name and "'" not in name else quoted


def assignment(name: str, expression: str) -> list[str]:
    """`name = expression`, broken after commas where it is long."""
    lines = []
    for line in f"{name} = {expression}".split("\n"):
        indent, pieces = (
            " " * (len(line) - len(line.lstrip()) + 4),
            re.findall(rf"(?:{STRING_LITERAL}|[^,])+,?", line),
        )
        lines.append(pieces[0])
        for piece in pieces[1:]:
            if len(lines[-1] + piece) > _WIDTH:
                lines.append(indent + piece.lstrip())
            else:
                lines[-1] += piece
    return lines


def collection(opening: str, items: list[str], closing: str) -> str:
    """Join items on one line if that is short enough, or else put each on its own line."""
    line = opening + ", ".join(items) + closing
    return (
        line if len(line) <= _WIDTH - 12 else opening + "".join(f"\n    {x}," for x in items) + f"\n{closing}"
    )
