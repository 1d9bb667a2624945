"""Layers of real models are judged, and tightly."""

import numpy as np
import pytest

from onnxfuzz.kernels import windows
from onnxfuzz.kernels.attention import linear_attention
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.errors import TooLarge, results_within
from support.drawn_nodes import result

f32 = np.float32


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, f32)


def refused(bounds):
    """The share of elements at which an error of 1% of the median magnitude shows."""
    y = bounds.pick()
    return 1 - bounds.contains(y + 0.01 * np.median(np.abs(y))).mean()


@pytest.mark.parametrize(("terms", "floor"), [(4608, -np.inf), (8192, 0)], ids=["dense", "after a Relu"])
def test_a_long_dot_product_refuses_an_error_of_one_percent(terms, floor):
    assert refused(result("MatMul", np.maximum(normal(16, terms), floor), normal(terms, 64, seed=1))) > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_a_long_sum_holds_its_worst_orders(seed):
    # Each small term is just under half a unit of the partial sum, so all of them are lost.
    x = np.concatenate([[1], np.full(4000, 0.99 * 2.0**-24), [-1]]).astype(f32) if seed else normal(4000)
    x = np.where(np.arange(len(x)) % 2, 0, x) if seed == 2 else x
    bounds = result("MatMul", x, np.ones_like(x))
    for order in (x, x[::-1], np.sort(x), np.sort(x)[::-1]):
        assert bounds.contains(np.add.accumulate(order)[-1])


def test_the_limit_on_elements_is_that_of_the_result():
    assert result("MatMul", normal(257, 256), normal(256, 256)).shape == (257, 256)
    assert result("Gemm", normal(257, 256), normal(256, 256)).shape == (257, 256)
    with pytest.raises(TooLarge, match="elements"):
        result("MatMul", normal(100_000, 1), normal(1, 100_000))


def test_a_layer_on_a_whole_image_is_tight():
    assert (
        refused(result("Conv", normal(1, 3, 224, 224), normal(8, 3, 7, 7), strides=(2, 2), pads=(3,) * 4))
        == 1
    )
    assert (
        refused(result("Resize", normal(1, 1, 224, 224) * 2000, None, f32([1, 1, 2, 2]), mode="linear")) == 1
    )


@pytest.mark.parametrize("op", ["Conv", "AveragePool", "MaxPool"])
def test_windows_in_several_parts_give_the_same_bounds(op, monkeypatch):
    operands = [normal(2, 3, 11, 6), normal(4, 3, 3, 2)][: 1 + (op == "Conv")]
    attrs = {"kernel_shape": (3, 2), "strides": (2, 1), "pads": (2, 0, 1, 1)}
    whole = result(op, *operands, **attrs)
    monkeypatch.setattr(windows, "_ELEMENTS_AT_ONCE", 500)
    parts = result(op, *operands, **attrs)
    np.testing.assert_allclose([parts.lo, parts.hi], [whole.lo, whole.hi], rtol=1e-12)


def test_a_recurrence_is_charged_for_each_step():
    def attend(steps):
        x = normal(1, steps, 1)
        attrs = {"q_num_heads": 1, "kv_num_heads": 1, "update_rule": "linear"}
        return linear_attention(*[Bounds.exactly(x)] * 3, **attrs)[0]

    with results_within(1 << 14):
        assert attend(64).shape == (1, 64, 1)
        with pytest.raises(TooLarge):
            attend(4096)
