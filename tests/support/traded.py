"""Cases in which one of onnxruntime's default trades loses far more than 1%."""

from importlib.metadata import version

import numpy as np
import pytest

from support.examples import example

f32, u8, i8 = np.float32, np.uint8, np.int8
Q, DQ = "QuantizeLinear", "DequantizeLinear"

needs_the_trades = pytest.mark.skipif(
    version("onnxruntime") != "1.32.0", reason="onnxruntime 1.32.0 is known to make all of these trades"
)


def saturating(lossy=True):
    tensors = {"a": np.full((2, 8), 255, u8), "b": np.full((8, 4), 127, i8)}
    return example([("MatMulInteger", ("a", "b"), ("y",))], tensors, ["b"], lossy=lossy, cpu="avx2")


def float_weights(op="Conv", requantised=True, lossy=True):
    """The large weight meets a zero, and makes the grid so coarse that the small one is rounded away."""
    nodes = [(DQ, ("a", "s", "z"), ("x",)), (op, ("x", "w"), ("y",)), (Q, ("y", "s", "z"), ("q",))]
    weights = f32([1000, 1]).reshape((1, 2, 1, 1) if op == "Conv" else (2, 1, 1, 1))
    tensors = {"a": u8([0, 100]).reshape(1, 2, 1, 1), "w": weights, "s": f32(1), "z": u8(0)}
    return example(nodes if requantised else nodes[:-1], tensors, ["w", "s", "z"], lossy=lossy)


def two_grids(lossy=True):
    nodes = [(Q, ("x", "s", "z"), ("a",)), (DQ, ("a", "s", "z"), ("b",))]
    nodes += [(Q, ("b", "t", "z"), ("c",)), (DQ, ("c", "t", "z"), ("y",))]
    return example(nodes, {"x": f32([1.4]), "s": f32(1), "t": f32(0.125), "z": u8(0)}, "stz", lossy=lossy)


def int8_blocks(lossy=True):
    """The large input meets a zero weight, and the small ones of its block are rounded away."""
    x, levels = np.ones((1, 32), f32), np.ones((32, 4), i8)
    x[0, 0], levels[0] = 1000, 0
    nodes = [(DQ, ("b", "s"), ("w",), {"axis": 0, "block_size": 32}), ("MatMul", ("x", "w"), ("y",))]
    return example(nodes, {"x": x, "b": levels, "s": np.ones((1, 4), f32)}, "bs", opset=21, lossy=lossy)


TRADED = {
    "lossy-saturated-pairs": (saturating, "session.x64quantprecision=1"),
    "lossy-quantised-weights": (float_weights, "WeightBiasQuantization"),
    "lossy-merged-round-trips": (two_grids, "session.disable_double_qdq_remover=1"),
    "lossy-int8-blocks": (int8_blocks, "session.qdq_matmulnbits_accuracy_level=1"),
}
"""By the name of the trade: what makes the case, and the option that turns the trade off."""
