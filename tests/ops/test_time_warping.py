"""DynamicTimeWarping is judged where one path is the cheapest."""

import numpy as np

from onnxfuzz.case.model import Node
from support.examples import example

NODE = Node("DynamicTimeWarping", ("x",), ("y",), {}, "com.microsoft")


def test_the_path_is_the_cheapest():
    (path,) = example([NODE], {"x": np.float32([[1, 1, 9], [9, 9, 1], [9, 9, 1]])}).expected.outputs
    assert path.lo.tolist() == [[0, 0, 1, 2], [0, 1, 2, 2]]


def test_a_tie_is_not_judged_and_its_model_still_declares_integers():
    case, expected = example([NODE], {"x": np.zeros((2, 2), np.float32)})
    assert expected.declined and case.graph.outputs[0].dtype == np.int32
