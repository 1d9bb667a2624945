import numpy as np

from onnxfuzz.case.model import Node, Options
from onnxfuzz.engines.adapter import Support
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.source import Source
from onnxfuzz.generate.tweaks import change_size


def test_a_size_that_many_axes_share_grows_within_the_limit():
    source, sizes = Source(0, ["Div"], Support()), []
    for _ in range(200):
        editor = Editor(14, Options())
        editor.tensors = {"a": np.ones((1, 1, 1, 1), np.int8)}
        editor.nodes = [Node("Div", ("a", "a"), ("y",), {})]
        change_size(source, editor)
        sizes.append(editor.tensors["a"].size)
    assert 1 < max(sizes) <= 20_000
