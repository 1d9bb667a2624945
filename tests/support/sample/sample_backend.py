"""An ONNX backend whose operators are the functions of sample.c, and a few that are written here."""

import ctypes
import os
from pathlib import Path

import numpy as np

__version__ = "1.2.3"

library = ctypes.CDLL(str(Path(__file__).with_name("libsample.so")))
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p


class Prepared:
    def __init__(self, op):
        self.op, self.runs = op, 0

    def run(self, inputs):
        self.runs += 1
        if self.op == "Runs":
            return [np.array(self.runs)]
        if self.op == "Echo":
            return inputs
        a, b = inputs
        if self.op == "Prefix":
            return [b[: int(np.sqrt(a[0].item() if a[0] >= 0 else "negative"))]]
        y = ctypes.c_void_p(libc.malloc(a.nbytes))
        getattr(library, self.op.removeprefix("Freeing"))(a.ctypes, b.ctypes, y, ctypes.c_long(a.size))
        return [np.frombuffer(ctypes.string_at(y, a.nbytes), np.int32)]

    def __del__(self):
        if self.op == "FreeingDiv":
            os.abort()


def prepare(model):
    op = model.graph.node[0].op_type
    if op == "AbortAtLoad":
        os.abort()
    if op == "Lacking":
        raise NotImplementedError("no such operator")
    if op == "Unfamiliar":
        raise ValueError("this is not supported")
    return Prepared(op)
