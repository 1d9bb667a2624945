"""What passes between the fuzzer and a worker: messages, arrays, and a page of shared status."""

from __future__ import annotations

import marshal
import mmap
import os
from typing import Any

import numpy as np

from onnxfuzz.case.model import Array, DType, Shape
from onnxfuzz.engines.adapter import Unsupported

Message = tuple[Any, ...]
"""Its first item says what it is."""
Packed = tuple[str, Shape, Any]
"""An array as its dtype's code, its shape, and its bytes (a list, for strings)."""

PHASES = ("idle", "release", "load", "import", "compile", "run")
IDLE, RELEASE, LOAD, _, _, RUN = range(len(PHASES))

# Words of the status page. The worker writes them as it goes, so they outlive it.
STATUS_RUN, STATUS_PHASE = 0, 1

_MARSHAL_VERSION = 4  # Read by every Python since 3.4.
_INLINE = 1 << 16
_CODES: dict[DType, str] = {}
_DTYPES: dict[str, DType] = {}


class Channel:
    """One end of a packet socket. A message arrives whole or not at all, whenever its sender dies.

    One that is too large for a packet goes through the `spill` file, which the two ends use in turns.
    """

    def __init__(self, socket: int, spill: int) -> None:
        self.socket, self._spill = socket, spill

    def send(self, message: Message) -> None:
        data = marshal.dumps(message, _MARSHAL_VERSION)
        if len(data) > _INLINE:
            os.ftruncate(self._spill, len(data))
            rest = memoryview(data)
            while rest:
                rest = rest[os.pwrite(self._spill, rest, len(data) - len(rest)) :]
            data = marshal.dumps(len(data), _MARSHAL_VERSION)
        os.write(self.socket, data)

    def receive(self) -> Message:
        """Raises EOFError once the other end has gone."""
        message = self._packet()
        if isinstance(message, int):
            with mmap.mmap(self._spill, message, prot=mmap.PROT_READ) as spilled:
                whole: Message = marshal.loads(spilled)
            return whole
        return message

    def skip_one(self) -> str:
        """Drop the next message and return its kind. A spilled one is not read, and has none."""
        message = self._packet()
        return "" if isinstance(message, int) else str(message[0])

    def _packet(self) -> Message | int:
        try:
            packet: Message | int = marshal.loads(os.read(self.socket, _INLINE))
        except ConnectionError as error:
            raise EOFError from error
        return packet


def code_of(dtype: DType) -> str:
    code = _CODES.get(dtype)
    if code is None:
        code = _CODES[dtype] = dtype.name if dtype.isbuiltin == 2 else dtype.str
    return code


def dtype_of(code: str) -> DType:
    dtype = _DTYPES.get(code)
    if dtype is None:
        dtype = _DTYPES[code] = np.dtype(code) if code[0] in "<>|" else _extension_dtype(code)
    return dtype


def _extension_dtype(name: str) -> DType:
    try:
        import ml_dtypes

        dtype: DType = np.dtype(getattr(ml_dtypes, name))
    except (ImportError, AttributeError) as error:
        raise Unsupported(f"{name} tensors need ml_dtypes beside the runtime") from error
    return dtype


def pack(array: Array) -> Packed:
    code = code_of(array.dtype)
    if code != "|O":
        return code, array.shape, array.tobytes()
    items = array.ravel().tolist()
    if not all(isinstance(item, (str, bytes)) for item in items):
        raise TypeError("an array of objects holds something other than strings")
    return code, array.shape, [bytes(item) if isinstance(item, bytes) else str(item) for item in items]


def unpack(code: str, shape: Shape, data: Any) -> Array:
    if code == "|O":
        return np.array(data, dtype=object).reshape(shape)
    return np.ndarray(shape, dtype_of(code), data)
