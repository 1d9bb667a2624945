"""An ONNX backend with Div and LSTM, and the flaws that the environment variable FLAWS names."""

import os
import signal
import time

import numpy as np
from onnx import helper, numpy_helper

from onnxfuzz import kernels

FLAWS = set(os.environ.get("FLAWS", "").split())


class Model:
    def __init__(self, model):
        self.graph = model.graph
        self.runs = 0
        if any(node.op_type not in ("Div", "LSTM") for node in self.graph.node):
            raise NotImplementedError("only Div and LSTM")

    def run(self, inputs):
        values = {tensor.name: numpy_helper.to_array(tensor) for tensor in self.graph.initializer}
        values.update(zip([port.name for port in self.graph.input], inputs, strict=True))
        self.runs += 1
        for node in self.graph.node:
            operands = [values[name] if name else None for name in node.input]
            attrs = {a.name: _text(helper.get_attribute_value(a)) for a in node.attribute}
            results = [self.div(*operands)] if node.op_type == "Div" else self.lstm(operands, attrs)
            values.update(zip(node.output, results, strict=False))
        return [values[port.name] for port in self.graph.output]

    def div(self, a, b):
        integers = a.dtype.kind in "iu"
        if "zero" in FLAWS and integers and a.size and (b == 0).any():
            os.kill(os.getpid(), signal.SIGFPE)
        if "hang" in FLAWS and a.dtype == np.uint8:
            time.sleep(1000)
        result = kernels.div(a, b)
        if "floor" in FLAWS and integers:
            result = np.asarray(a // b)
        if "float" in FLAWS and a.dtype.kind != "f" and result.size:
            result = np.asarray(a.astype(np.float32) / b.astype(np.float32)).astype(a.dtype)
        if "rough" in FLAWS and a.dtype.kind == "f":
            result = np.asarray(result * a.dtype.type(1.01))
        if "tail" in FLAWS and result.size > 16 and result.size % 16:
            result.reshape(-1)[-1] = result.reshape(-1)[-2]
        if "leak" in FLAWS and self.runs > 1:
            result = np.zeros_like(result)
        return result

    def lstm(self, operands, attrs):
        for name in FLAWS & {"clip", "input_forget"}:
            attrs.pop(name, None)
        if "pair" in FLAWS and attrs.get("direction") == "reverse" and len(operands) == 8:
            operands = operands[:7]
        return kernels.lstm(*operands, **attrs)


def _text(value):
    if isinstance(value, list):
        return list(map(_text, value))
    return value.decode() if isinstance(value, bytes) else value


def prepare(model, device="CPU", **_):
    return Model(model)
