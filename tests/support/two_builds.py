"""A runtime in two builds: `backend:newer` has the flaws that NEW names, and `backend:older` those of OLD."""

import ctypes
import os
from pathlib import Path

import numpy as np

_KERNELS = {"Sin": np.sin, "Cos": np.cos}


def install(folder):
    (folder / "sines.py").write_text(Path(__file__).read_text())
    for name, variable in (("newer", "NEW"), ("older", "OLD")):
        (folder / f"{name}.py").write_text(
            f"import sines\nprepare = lambda m: sines.Session(m, {variable!r})"
        )


class Session:
    def __init__(self, model, variable):
        self.graph, self.flaws = model.graph, os.environ.get(variable, "").split()
        self.opset = model.opset_import[0].version
        if "old-opsets" in self.flaws and self.opset > 21:
            raise NotImplementedError("this opset is too new")
        if "no-Cos" in self.flaws and any(node.op_type == "Cos" for node in model.graph.node):
            raise NotImplementedError("Cos is too new")
        if any(node.op_type not in _KERNELS for node in model.graph.node) or model.graph.initializer:
            raise NotImplementedError("only Sin and Cos of an input")

    def run(self, inputs):
        values = dict(zip((port.name for port in self.graph.input), inputs, strict=True))
        for node in self.graph.node:
            values[node.output[0]] = np.asarray(self.compute(node.op_type, values[node.input[0]]))
        return [values[port.name] for port in self.graph.output]

    def compute(self, op, x):
        flaws = {flaw.removeprefix(f"{op}-") for flaw in self.flaws}
        if "wild" in flaws:
            ctypes.memset(0x7E0000001230, 1, 8)
        if "error" in flaws:
            raise RuntimeError("no scratch buffer")
        if "complaint" in flaws:
            raise RuntimeError("the table of constants is damaged")
        if "elsewhere" in flaws:
            _allocate()
        y = _KERNELS[op](x)
        y = y * 2 if "double" in flaws or ("lately" in flaws and self.opset > 21) else y
        y = y * x.dtype.type(1.001) if "skew" in flaws else y
        y = y + np.random.default_rng().uniform(1, 2, y.shape).astype(y.dtype) if "noise" in flaws else y
        return np.nextafter(y, x.dtype.type(9)) if "last-bit" in flaws else y


def _allocate():
    raise RuntimeError("no scratch buffer")
