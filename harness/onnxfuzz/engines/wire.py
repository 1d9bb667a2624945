"""What passes between the fuzzer and a worker: messages, arrays, and a page of shared status."""

from __future__ import annotations

import marshal
import mmap
import os
import socket
import struct
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from onnxfuzz.case import containers
from onnxfuzz.case.model import Array, DType, Shape
from onnxfuzz.engines.adapter import Unsupported
from onnxfuzz.engines.memory_file import memory_file

Message = tuple[Any, ...]
"""A message's first item is its kind."""
Packed = tuple[str, Shape, Any]
"""An array as its dtype's code, its shape, and its bytes, or their offset in the message's attachment.

Strings are a list, and so are the packed parts of a container.
"""

PHASES = ("idle", "release", "load", "import", "compile", "run")
IDLE, RELEASE, LOAD, _, _, RUN = range(len(PHASES))

# The words of the status page. The worker updates the first two, so they can be read after it dies.
STATUS_RUN, STATUS_PHASE, STATUS_PARENT = range(3)

_MARSHAL_VERSION = 4  # Read by every Python since 3.4.
_INLINE = 1 << 16
_ATTACHED = 1 << 20
"""An array of at least this many bytes is written to a memory file, which the other end maps."""
_DESCRIPTOR = struct.Struct("i")
_CODES: dict[DType, str] = {}
_DTYPES: dict[str, DType] = {}


class Request(NamedTuple):
    """A request to load a model and run it. It is sent as a plain tuple, after the word "run"."""

    model: bytes | None
    """The model to load, or None to keep the one that is loaded."""
    inputs: Sequence[str]
    options: tuple[Any, ...]
    runs: int
    stacks: Sequence[Packed]
    """Per input, the feeds of all runs along a first axis."""
    release: bool
    """Whether to free the model before answering."""
    outputs: Sequence[str]
    """If any input or output is a container: per output, the code of its type, or "" for a tensor."""
    earlier: Sequence[Sequence[Packed]]
    sites: bytes | None
    """The instructions whose operands to log, or None to log nothing."""


class Channel:
    """One end of a packet socket. A message arrives whole or not at all, whenever its sender dies.

    What is too large for a packet goes with it, in a file in memory.
    """

    def __init__(self, descriptor: int) -> None:
        self.socket = socket.socket(fileno=descriptor)
        self._outgoing: BinaryIO | None = None
        self._incoming: mmap.mmap | None = None

    def send(self, message: Message) -> None:
        data = marshal.dumps(message, _MARSHAL_VERSION)
        if len(data) > _INLINE:
            data = marshal.dumps(self._attach(data), _MARSHAL_VERSION)
        attachment, self._outgoing, self._incoming = self._outgoing, None, None
        if attachment is None:
            self.socket.send(data)
            return
        with attachment:
            attachment.flush()
            socket.send_fds(self.socket, [data], [attachment.fileno()])

    def receive(self) -> Message:
        """Return the next message, or raise EOFError. Unpack its arrays before using the channel again."""
        try:
            packet, attached, _, _ = self.socket.recvmsg(_INLINE, socket.CMSG_LEN(_DESCRIPTOR.size))
        except ConnectionError as error:
            raise EOFError from error
        message: Message | int = marshal.loads(packet)
        if attached:
            with open(_DESCRIPTOR.unpack(attached[0][2])[0], "rb", buffering=0) as file:
                self._incoming = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        if isinstance(message, int):
            assert self._incoming is not None
            whole: Message = marshal.loads(memoryview(self._incoming)[message:])
            return whole
        return message

    def skip_one(self) -> str:
        """Drop the next message and return its kind. A large message is not read, and gives ""."""
        try:
            message = marshal.loads(self.socket.recv(_INLINE))
        except ConnectionError as error:
            raise EOFError from error
        return "" if isinstance(message, int) else str(message[0])

    def pack(self, array: Array) -> Packed:
        """Pack an array for the next message sent. A large array is written to that message's attachment."""
        dtype = array.dtype
        if dtype.hasobject:
            if dtype.names:
                return code_of(dtype), array.shape, list(map(self.pack, containers.parts(array.ravel())))
            return code_of(dtype), array.shape, list(map(_string, array.ravel().tolist()))
        if dtype.kind == "U":
            return self.pack(array.astype(containers.STRING))
        if array.nbytes < _ATTACHED:
            return code_of(dtype), array.shape, array.tobytes()
        return (
            code_of(dtype),
            array.shape,
            self._attach(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data),
        )

    def unpack(self, code: str, shape: Shape, data: Any) -> Array:
        dtype = dtype_of(code)
        if type(data) is bytes:
            return np.ndarray(shape, dtype, data)
        if type(data) is int:
            return np.ndarray(shape, dtype, self._incoming, data)
        if dtype.names:
            return containers.container(dtype, [self.unpack(*part) for part in data]).reshape(shape)
        return np.array(data, dtype).reshape(shape)

    def _attach(self, data: bytes | memoryview) -> int:
        if self._outgoing is None:
            self._outgoing = open(memory_file(), "wb")  # noqa: SIM115
        offset = self._outgoing.seek(-self._outgoing.tell() % 64, os.SEEK_CUR)
        self._outgoing.write(data)
        return offset


def _string(item: object) -> str | bytes:
    if not isinstance(item, (str, bytes)):
        raise TypeError("an array of objects holds something other than strings")
    return bytes(item) if isinstance(item, bytes) else str(item)


def code_of(dtype: DType) -> str:
    code = _CODES.get(dtype)
    if code is None:
        code = _CODES[dtype] = (
            containers.spelling(dtype) if dtype.names or dtype.isbuiltin == 2 else dtype.str
        )
    return code


def dtype_of(code: str) -> DType:
    dtype = _DTYPES.get(code)
    if dtype is None:
        try:
            dtype = _DTYPES[code] = np.dtype(code) if code[0] in "<>|" else containers.spelled(code)
        except (ImportError, TypeError) as error:
            raise Unsupported(f"{code} needs a recent ml_dtypes beside the runtime") from error
    return dtype
