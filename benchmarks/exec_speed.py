"""Measure the C example's models a second behind `exec:`, as a share of the same code behind `backend:`."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from onnxfuzz.case.model import Case, Graph, Node, Port
from onnxfuzz.engines.engine import Engine
from onnxfuzz.oracle.judge import examine

EXAMPLE = Path(__file__).parents[1] / "examples" / "div_runtime.c"
BACKEND = """
import ctypes as c
import numpy as np

class Bytes(c.Structure):
    _fields_ = [("data", c.c_char_p), ("size", c.c_size_t)]

class Tensor(c.Structure):
    _fields_ = [("type", c.c_int), ("rank", c.c_int), ("dims", c.c_long * 64), ("bytes", Bytes)]

library = c.CDLL("./div_runtime.so")
TYPES = {np.dtype("float32"): 1, np.dtype("int32"): 6}

def check(status):
    if status:
        message = c.c_char_p.in_dll(library, "message").value.decode()
        raise (NotImplementedError if status == 77 else RuntimeError)(message)

def tensor(x):
    return c.byref(Tensor(TYPES.get(x.dtype, 0), x.ndim, x.shape, Bytes(x.ctypes.data, x.nbytes)))

class Model:
    def run(self, inputs):
        result = inputs[0].copy()
        check(library.run(tensor(result), tensor(inputs[1])))
        return [result]

def prepare(model):
    data = model.SerializeToString()
    check(library.load(Bytes(data, len(data))))
    return Model()
"""
ENGINES = ("backend:div_backend", "exec:./div_runtime -", "exec:./div_runtime")


def divisions(count: int) -> list[Case]:
    rng, cases = np.random.default_rng(0), []
    for n in range(count):
        shape, dtype = tuple(rng.integers(1, 9, n % 4).tolist()), np.dtype(("float32", "int32")[n % 2])
        a, b, y = (Port(name, dtype, shape) for name in "aby")
        feeds = tuple(rng.integers(1, 100, shape).astype(dtype) for _ in range(2))
        cases.append(Case(Graph((Node("Div", ("a", "b"), ("y",), {}),), (a, b), {}, (y,), 14), feeds))
    return cases


def rates(spec: str, count: int) -> tuple[float, float]:
    """Models for each CPU-second of all processes, and for each second."""
    with Engine(spec) as engine:
        examine(engine, divisions(1)[0])
        cases = divisions(count)
        cpu, wall = time.process_time() + engine.cpu_seconds(), time.monotonic()
        kinds = {examine(engine, case).kind for case in cases}
        cpu, wall = time.process_time() + engine.cpu_seconds() - cpu, time.monotonic() - wall
    if kinds != {"ok"}:
        raise SystemExit(f"{spec} gave {kinds}")
    return count / cpu, count / wall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("div_backend.py").write_text(BACKEND)
        subprocess.run(["cc", "-O2", "-o", "div_runtime", EXAMPLE], check=True)
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", "div_runtime.so", EXAMPLE], check=True)
        counts = (arguments.models, arguments.models, arguments.models // 5)
        rounds = [list(map(rates, ENGINES, counts)) for _ in range(arguments.rounds)]
    medians = np.median(rounds, axis=0)
    for spec, (cpu, wall), shares in zip(ENGINES, medians, medians / medians[0], strict=True):
        print(f"{spec:22} {cpu:6.0f} a CPU-second ({shares[0]:.2f})  {wall:6.0f} a second ({shares[1]:.2f})")


if __name__ == "__main__":
    main()
