"""A runtime for `backend:div_backend` that knows only Div, and has the bugs named in `$DIV_BUGS`."""

import os

import numpy as np
from onnx import numpy_helper

BUGS = os.environ.get("DIV_BUGS", "").split()
__version__ = os.environ.get("DIV_BACKEND_VERSION", "1.0")


def prepare(model):
    if any(node.op_type != "Div" or node.domain for node in model.graph.node):
        raise NotImplementedError("only Div")
    return _Prepared(model.graph)


class _Prepared:
    def __init__(self, graph):
        self.graph = graph

    def run(self, feeds):
        values = {tensor.name: numpy_helper.to_array(tensor) for tensor in self.graph.initializer}
        values.update(zip((port.name for port in self.graph.input), feeds, strict=True))
        for node in self.graph.node:
            values[node.output[0]] = np.asarray(_divide(*(values[name] for name in node.input)))
        return [values[port.name] for port in self.graph.output]


def _divide(a, b):
    a, b = np.broadcast_arrays(a, b)
    with np.errstate(all="ignore"):
        if a.dtype.kind not in "iu":
            return a / b
        if "zero" in BUGS and (b == 0).any():
            os.abort()
        return (a - np.fmod(a, b)) // b
