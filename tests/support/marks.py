"""Searching files for planted names and numbers, however they are encoded."""

import base64
import gzip
import io
import re
import zipfile

import numpy as np

NAME = "zqsecret"
"""A part of every planted name."""
_NUMBER = re.compile(rb"\d+\.?\d*(?:e[-+]?\d+)?")


class Marks:
    """The name, and the given float32 and int64 numbers. Each must have six digits or more."""

    def __init__(self, *arrays):
        self.numbers = np.unique(np.concatenate([np.abs(x.astype(float)).ravel() for x in arrays]))
        raw = [NAME.encode(), NAME.upper().encode()]
        for values in map(np.ravel, arrays):
            # Four bytes alone would turn up by chance, so take pairs, and each number in its widest form.
            raw += [values[i : i + 2].tobytes() for i in range(0, min(values.size - 1, 64), 2)]
            raw += [x.tobytes() for x in values[:64].astype("f8" if values.dtype.kind == "f" else "i8")]
            raw += [x.tobytes() for x in values[:8]]
        self.forms = {form: kind for data in raw for kind, form in _encodings(data)}

    def in_bytes(self, data):
        """The ways in which `data` holds a mark."""
        found = {kind for form, kind in self.forms.items() if form in data}
        written = [float(text) for text in set(_NUMBER.findall(data)) if 6 < len(text) < 25]
        near = np.isin(np.float32([x for x in written if x < 1e30]), self.numbers.astype(np.float32))
        found |= {"decimal"} if near.any() else set()
        return found | {f"compressed {kind}" for member in _members(data) for kind in self.in_bytes(member)}

    def in_files(self, paths):
        found = {str(p): self.in_bytes(p.read_bytes()) | self.in_bytes(str(p).encode()) for p in paths}
        return {path: kinds for path, kinds in found.items() if kinds}


def _encodings(data):
    yield "raw", data
    yield "hex", data.hex().encode()
    for shift in range(3) if len(data) >= 8 else ():
        # Only the characters that depend on nothing before or after it.
        text = base64.b64encode(bytes(shift) + data)
        yield "base64", text[-(-shift * 4 // 3) : (shift + len(data)) * 4 // 3]


def _members(data):
    if data[:2] == b"PK":
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield from map(archive.read, archive.namelist())
    elif data[:2] == b"\x1f\x8b":
        yield gzip.decompress(data)
