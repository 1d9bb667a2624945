"""Small cases written by hand: any list of nodes, a Div and an LSTM."""

import numpy as np

from onnxfuzz.case.model import Node, Options
from onnxfuzz.generate.editor import Editor


def example(nodes, tensors, constants=(), outputs=None, opset=17, **options):
    editor = Editor(opset, Options(**options))
    editor.nodes = [node if isinstance(node, Node) else Node(*node, *[{}][len(node) - 3 :]) for node in nodes]
    editor.tensors = {name: np.asarray(values) for name, values in tensors.items()}
    editor.fed = set(tensors) - set(constants)
    editor.outputs = list(outputs or filter(None, editor.nodes[-1].outputs))
    return editor.seal()


def div(a, b, dtype, **more):
    return example([("Div", ("a", "b"), ("c",))], {"a": np.array(a, dtype), "b": np.array(b, dtype)}, **more)


def lstm_tensors(seed=0, steps=3, batch=2, width=3, hidden=4, directions=1, dtype=np.float32):
    rng = np.random.default_rng(seed)
    shapes = {
        "X": (steps, batch, width),
        "W": (directions, 4 * hidden, width),
        "R": (directions, 4 * hidden, hidden),
        "B": (directions, 8 * hidden),
        "initial_h": (directions, batch, hidden),
        "initial_c": (directions, batch, hidden),
        "P": (directions, 3 * hidden),
    }
    return {name: (rng.standard_normal(shape) / 2).astype(dtype) for name, shape in shapes.items()}


def lstm(tensors, **attrs):
    names = ("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")
    inputs = tuple(name if name in tensors else "" for name in names)
    attrs = {"hidden_size": tensors["R"].shape[2], **attrs}
    return example([("LSTM", inputs, ("Y", "Y_h", "Y_c"), attrs)], tensors)
