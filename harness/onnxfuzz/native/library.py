"""A built library of kernels, in a process that runs under AddressSanitizer."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping
from ctypes import c_size_t, c_void_p

import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.native.calls import SYMBOLS, NativeCall, Spec

_Arguments = c_void_p * 12


class Library:
    def __init__(self, path: str, fill: int) -> None:
        """Outputs hold the byte `fill` until the kernel writes them."""
        self._fill = fill
        self._library = library = ctypes.CDLL(path)
        self.functions = {name: getattr(library, name) for name in SYMBOLS.values() if hasattr(library, name)}
        process = ctypes.CDLL(None)
        self._malloc, self._free = process["malloc"], process["free"]
        self._malloc.argtypes, self._malloc.restype = [c_size_t], c_void_p
        self._free.argtypes = [c_void_p]
        library.onnxfuzz_counters.restype = c_void_p

    def counters(self) -> Array:
        count = c_size_t()
        start = self._library.onnxfuzz_counters(ctypes.byref(count))
        return np.ctypeslib.as_array((ctypes.c_uint8 * count.value).from_address(start))

    def watch_operands(self, log: memoryview | None) -> None:
        address = None if log is None else ctypes.byref(ctypes.c_char.from_buffer(log))
        self._library.onnxfuzz_watch_operands(address, c_size_t(len(log or b"")))

    def call(self, call: NativeCall, values: dict[str, Array], specs: Mapping[str, Spec]) -> int:
        """Call a kernel, add its outputs to `values` and return its status.

        Writes to an input are copied back.
        """
        inputs: dict[str, tuple[int, bytes]] = {}
        outputs: dict[str, tuple[int, int]] = {}
        arguments = _Arguments(ctypes.addressof(call.params))
        blocks: list[int] = []
        try:
            for position, name in enumerate(call.inputs, 1):
                if name:
                    data = values[name].tobytes()
                    arguments[position] = block = self._allocate(len(data), blocks)
                    ctypes.memmove(block, data, len(data))
                    inputs[name] = block, data
            for position, name in enumerate(call.outputs, 1 + len(call.inputs)):
                if name:
                    dtype, shape = specs[name]
                    size = math.prod(shape) * dtype.itemsize
                    arguments[position] = block = self._allocate(size, blocks)
                    ctypes.memset(block, self._fill, size)
                    outputs[name] = block, size
            status: int = self._library.onnxfuzz_call(self.functions[call.symbol], arguments)
            for name, (block, data) in inputs.items():
                if (after := ctypes.string_at(block, len(data))) != data:
                    values[name][...] = _array(after, specs[name])
            for name, (block, size) in outputs.items():
                values[name] = _array(ctypes.string_at(block, size), specs[name])
            return status
        finally:
            for block in blocks:
                self._free(block)

    def _allocate(self, size: int, blocks: list[int]) -> int:
        """ASan makes malloc(0) one byte long, so an empty tensor is put at the end of a block instead."""
        spare = 0 if size else 8
        block: int | None = self._malloc(size + spare)
        if block is None:
            raise MemoryError(f"no room for a tensor of {size} bytes")
        blocks.append(block)
        return block + spare


def _array(data: bytes, spec: Spec) -> Array:
    return np.ndarray(spec[1], spec[0], bytearray(data))
