"""The engine of tests/support/sample: a small stripped library with known faults, behind an ONNX backend."""

import atexit
import contextlib
import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from onnxfuzz.case.model import Case, Graph, Node, Options, Port
from onnxfuzz.engines.engine import Engine

SPEC = "backend:sample_backend"
INT32 = np.dtype(np.int32)
MIN = -(2**31)


@functools.cache
def folder():
    source, built = Path(__file__).with_name("sample"), Path(tempfile.mkdtemp(prefix="onnxfuzz-sample-"))
    atexit.register(shutil.rmtree, built, ignore_errors=True)
    shutil.copy(source / "sample_backend.py", built)
    flags = ["-O1", "-s", "-w", "-shared", "-fPIC", "-pthread", "-fno-builtin"]
    subprocess.run(["cc", *flags, source / "sample.c", "-o", built / "libsample.so"], check=True)
    return built


def start(**settings):
    with contextlib.chdir(folder()):
        return Engine(SPEC, **settings)


def graph(op, dtype=INT32):
    a, b, y = (Port(name, np.dtype(dtype), None) for name in "aby")
    return Graph((Node(op, ("a", "b"), ("y",), {}),), (a, b), {}, (y,), 14)


def case(op, a=(1,), b=(1,), **options):
    return Case(graph(op), (np.array(a, INT32), np.array(b, INT32)), Options(**options))


def batch(engine, op, a, b):
    """One run per row of `a` and `b`."""
    return engine.run_batch(graph(op), Options(), len(a), [np.array(a, INT32), np.array(b, INT32)])
