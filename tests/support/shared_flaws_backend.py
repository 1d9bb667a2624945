"""An ONNX backend of a few operators, with the flaws that the environment variable FLAWS names."""

import os

import numpy as np
from onnx import numpy_helper

FLAWS = set(os.environ.get("FLAWS", "").split())
BINARY = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Max": np.maximum, "Min": np.minimum}
UNARY = {"Neg": np.negative, "Abs": np.abs, "Transpose": np.transpose}


def _broadcast(function, a, b):
    """What all the binary operators share."""
    result = np.asarray(function(a, b))
    return (
        result.reshape(a.shape) if "rank" in FLAWS and b.ndim > a.ndim and result.size == a.size else result
    )


def _apply(node, operands):
    if node.op_type in BINARY and len(operands) == 2:
        if "unsigned" in FLAWS and node.op_type == "Add" and operands[0].dtype == np.uint8:
            return operands[0] | operands[1]
        return _broadcast(BINARY[node.op_type], *operands)
    if node.op_type in UNARY:
        return np.asarray(UNARY[node.op_type](*operands, *(a.ints for a in node.attribute)))
    raise NotImplementedError(node.op_type)


class Model:
    def __init__(self, model):
        self.graph = model.graph
        if any(node.op_type not in {*BINARY, *UNARY} or node.domain for node in self.graph.node):
            raise NotImplementedError("only a few operators")

    def run(self, inputs):
        values = {tensor.name: numpy_helper.to_array(tensor) for tensor in self.graph.initializer}
        values.update(zip([port.name for port in self.graph.input], inputs, strict=True))
        for node in self.graph.node:
            values[node.output[0]] = _apply(node, [values[name] for name in node.input])
        return [values[port.name] for port in self.graph.output]


def prepare(model, device="CPU", **_):
    return Model(model)
