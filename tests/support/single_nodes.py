"""Cases of one node, for the tests of what an engine lacks."""

import numpy as np

from onnxfuzz.generate.editor import Editor
from support.examples import example


def ones(*shape):
    return np.ones(shape, np.float32)


def node(op, attrs=None, *, constants=(), symbolic=None, outputs=("y",), opset=17, **tensors):
    """`symbolic` gives, by input, the axes that are declared by name. Axes of one size share a name."""
    editor = Editor.of(
        example([(op, tuple(tensors), outputs, attrs or {})], tensors, constants, opset=opset).case
    )
    editor.symbolic = symbolic or {}
    return editor.seal().case
