"""Cases of one node, for the tests of what an engine lacks."""

import numpy as np

from making import trial
from onnxfuzz.generate.draft import Draft


def ones(*shape):
    return np.ones(shape, np.float32)


def node(op, attrs=None, *, constants=(), symbolic=None, outputs=("y",), opset=17, **tensors):
    """`symbolic` gives, by input, the axes that are declared by name. Axes of one size share a name."""
    draft = Draft.of(
        trial([(op, tuple(tensors), outputs, attrs or {})], tensors, constants, opset=opset).case
    )
    draft.symbolic = symbolic or {}
    return draft.seal().case
