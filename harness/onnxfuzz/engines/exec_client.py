"""Our side of the two forms of `exec:COMMAND` (docs/exec.md).

A finding's `repro.py` holds the source of these classes, so they must not import onnxfuzz.
"""

import os
import pathlib
import select
import subprocess
from typing import Any

import numpy as np
import onnx

IMPORTS = "import os, pathlib, select, subprocess\nfrom typing import Any\nimport onnx"


class ProgramEnded(SystemExit):
    def __init__(self, status: int) -> None:
        how = f"died of signal {-status}" if status < 0 else f"ended with status {status} and gave no result"
        super().__init__(f"the program {how}")
        self.status = status


class ProtocolBroken(SystemExit):
    pass


class FolderProgram:
    """Starts the program for each run, on a folder in the layout of ONNX's tests."""

    def __init__(self, command: list[str], folder: str, **launch: Any) -> None:
        self.command, self.folder, self.launch = command, pathlib.Path(folder), launch
        self.data = self.folder / "test_data_set_0"

    def load(self, model: bytes, options: str = "") -> None:
        self.data.mkdir(parents=True, exist_ok=True)
        (self.folder / "model.onnx").write_bytes(model)
        self.graph = onnx.load_from_string(model).graph

    def run(self, feeds: Any) -> list[Any]:
        for old in self.data.glob("*put_*.pb"):
            old.unlink()
        constants = {tensor.name for tensor in self.graph.initializer}
        inputs = [value for value in self.graph.input if value.name not in constants]
        for n, feed in enumerate(feeds):
            proto = getattr(onnx.numpy_helper, f"from_{self.kind(inputs[n])[0]}")(feed, inputs[n].name)
            (self.data / f"input_{n}.pb").write_bytes(proto.SerializeToString())
        command = [*self.command, str(self.folder)]
        status = subprocess.call(command, stdin=subprocess.DEVNULL, **self.launch)
        if status in (1, 77):
            raise (RuntimeError if status == 1 else NotImplementedError)(f"exit status {status}")
        paths = [self.data / f"output_{n}.pb" for n in range(len(self.graph.output))]
        if status or not all(path.is_file() for path in paths):
            raise ProgramEnded(status)
        return [self.read(path, self.graph.output[n]) for n, path in enumerate(paths)]

    def read(self, path: pathlib.Path, value: Any) -> Any:
        form, message = self.kind(value)
        try:
            return getattr(onnx.numpy_helper, f"to_{form}")(message.FromString(path.read_bytes()))
        except Exception as error:
            raise ValueError(f"{path.name} is not a valid {message.__name__}: {error}") from None

    def kind(self, value: Any) -> tuple[str, Any]:
        return {
            "sequence_type": ("list", onnx.SequenceProto),
            "optional_type": ("optional", onnx.OptionalProto),
            "map_type": ("dict", onnx.MapProto),
        }.get(value.type.WhichOneof("value"), ("array", onnx.TensorProto))


class PipeProgram:
    """Starts the program once, and talks to it on its standard input and output."""

    def __init__(self, command: list[str], patience: float = 60, **launch: Any) -> None:
        pipe = subprocess.PIPE
        process: Any = subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0, **launch)
        self.process = process
        self.buffer = bytearray()
        if not select.select([self.process.stdout], [], [], patience)[0]:
            raise ProtocolBroken(f"the program sent no greeting in {patience:g} s. Does it flush its output?")
        line = self.line()
        name, protocol, self.version = [*line.split(" ", 2), "", ""][:3]
        if (name, protocol) != ("onnxfuzz", "1"):
            raise self.unexpected(line, "the greeting `onnxfuzz 1 VERSION`")

    def load(self, model: bytes, options: str = "") -> None:
        self.ask(f"load {len(model)} {options}".strip().encode() + b"\n" + model)

    def free(self) -> None:
        self.ask(b"free\n")

    def run(self, feeds: Any) -> list[Any]:
        parts = [b"run %d\n" % len(feeds)]
        code: int
        for x in feeds:
            if x.dtype.kind in "biufc":
                code, data = onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.tobytes()
            else:
                proto = onnx.numpy_helper.from_array(x)
                strings = b"".join(len(s).to_bytes(4, "little") + s for s in proto.string_data)
                code, data = proto.data_type, proto.raw_data or strings
            parts += [" ".join(map(str, (code, len(data), x.ndim, *x.shape))).encode(), b"\n", data]
        return [self.array(*tensor) for tensor in self.ask(b"".join(parts))]

    def ask(self, request: bytes) -> list[tuple[int, list[int], bytes]]:
        unsent = memoryview(request)
        try:
            while unsent:
                unsent = unsent[self.process.stdin.write(unsent) :]
        except BrokenPipeError:
            raise ProgramEnded(self.process.wait()) from None
        line = self.line()
        word, _, rest = line.partition(" ")
        if word in ("error", "unsupported"):
            raise (RuntimeError if word == "error" else NotImplementedError)(rest)
        if word != "ok" or not rest.isdecimal():
            raise self.unexpected(line, "`ok COUNT`, `unsupported TEXT` or `error TEXT`")
        tensors = []
        for _ in range(int(rest)):
            line = self.line()
            try:
                code, size, rank, *shape = map(int, line.split())
            except ValueError:
                size = -1
            if size < 0 or rank != len(shape):
                raise self.unexpected(line, "a tensor's line `TYPE SIZE RANK DIMENSIONS...`")
            tensors.append((code, shape, self.take(size)))
        return tensors

    def array(self, code: int, shape: list[int], data: bytes) -> Any:
        try:
            if min(shape, default=0) < 0:
                raise ValueError("a dimension is negative")
            if (dtype := onnx.helper.tensor_dtype_to_np_dtype(code)).kind in "biufc":
                return np.frombuffer(data, dtype).reshape(shape)
            proto, at = onnx.TensorProto(data_type=code, dims=shape), 0
            if code != proto.STRING:
                proto.raw_data = data
            while code == proto.STRING and at < len(data):
                start, at = at + 4, at + 4 + int.from_bytes(data[at : at + 4], "little")
                proto.string_data.append(data[start:at])
            return onnx.numpy_helper.to_array(proto)
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"{len(data)} bytes are not a tensor of type {code} and shape {shape}: {error}"
            ) from None

    def line(self) -> str:
        while (end := self.buffer.find(b"\n")) < 0:
            if len(self.buffer) > 1 << 20:
                raise self.unexpected(self.buffer.decode(errors="replace"), "a line of at most 1 MiB")
            self.fill()
        return self.take(end + 1).decode(errors="replace").rstrip()

    def take(self, size: int) -> bytes:
        while len(self.buffer) < size:
            self.fill()
        data = bytes(self.buffer[:size])
        del self.buffer[:size]
        return data

    def fill(self) -> None:
        ended = False  # A process that the program started may hold the pipe open after its death.
        while not (ready := select.select([self.process.stdout], [], [], 0.1)[0]) and not ended:
            ended = self.process.poll() is not None
        if not (data := os.read(self.process.stdout.fileno(), 1 << 16) if ready else b""):
            raise ProgramEnded(self.process.wait())
        self.buffer += data

    def unexpected(self, line: str, wanted: str) -> ProtocolBroken:
        said = f"the program wrote {line[:80]!a} on its standard output in place of {wanted}"
        return ProtocolBroken(f"{said}. Anything but the protocol belongs on standard error")
