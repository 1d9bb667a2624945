"""Single edits to a model, drawn from a seed: one weight, one attribute or one operator."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

KINDS = ("weight", "attribute", "operator")
_OPERATORS = {"Add": "Sub", "Sub": "Add", "Mul": "Div", "Div": "Mul", "Erf": "Tanh", "Relu": "Elu"}
_OPERATORS |= {"Softmax": "LogSoftmax", "Sqrt": "Abs", "GlobalAveragePool": "GlobalMaxPool"}
_ATTRIBUTES: dict[str, tuple[str, object]] = {
    "Softmax": ("axis", 1),
    "ReduceMean": ("axes", [1]),
    "BatchNormalization": ("epsilon", 0.1),
    "Conv": ("pads", [0, 0, 2, 2]),
    "MaxPool": ("pads", [0, 0, 2, 2]),
    "Gemm": ("alpha", 1.1),
}


class Edit(NamedTuple):
    model: onnx.ModelProto
    position: int
    """The index of the edited node, which is the same in both models."""
    description: str


def edits(model: onnx.ModelProto, kind: str, start: float, rng: np.random.Generator) -> Iterator[Edit]:
    """Yield an edit of each node that allows this kind, from the share `start` of the graph's
    length onward.
    """
    count = len(model.graph.node)
    weights = {one.name for one in model.graph.initializer if one.data_type == one.FLOAT and one.dims}
    for position in np.roll(range(count), -int(start * count)).tolist():
        old = model.graph.node[position]
        operands = [name for name in old.input if name in weights]
        table = _ATTRIBUTES if kind == "attribute" else _OPERATORS
        if not (operands if kind == "weight" else old.op_type in table):
            continue
        edited = onnx.ModelProto()
        edited.CopyFrom(model)
        node = edited.graph.node[position]
        if kind == "weight":
            change = _disturb(edited, operands[rng.integers(len(operands))], rng)
        elif kind == "attribute":
            name, value = _ATTRIBUTES[node.op_type]
            kept = [attribute for attribute in old.attribute if attribute.name != name]
            del node.attribute[:]
            node.attribute.extend([*kept, helper.make_attribute(name, value)])
            change = f"{name} is {value}"
        else:
            node.op_type = _OPERATORS[node.op_type]
            change = f"it is {node.op_type}"
        yield Edit(edited, position, f"{old.op_type} at {position} of {count}: {change}")


def _disturb(model: onnx.ModelProto, name: str, rng: np.random.Generator) -> str:
    (weight,) = (one for one in model.graph.initializer if one.name == name)
    value = numpy_helper.to_array(weight)
    noisy = value * (1 + rng.standard_normal(value.shape, np.float32) / 5)
    weight.CopyFrom(numpy_helper.from_array(noisy, name))
    return f"{name} has 20% of noise"


def rename(model: onnx.ModelProto) -> None:
    """Give every node, weight and inner tensor a new name, as another exporter would."""
    graph = model.graph
    names = {name: name for name in ("", *(port.name for port in (*graph.input, *graph.output)))}

    def new(name: str) -> str:
        return names.setdefault(name, f"t{len(names)}")

    del graph.value_info[:]
    for weight in graph.initializer:
        weight.name = new(weight.name)
    for position, node in enumerate(graph.node):
        node.name = f"n{position}"
        node.input[:], node.output[:] = [new(name) for name in node.input], [new(n) for n in node.output]
