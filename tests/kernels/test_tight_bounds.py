"""Kernels whose bounds must hold the usual ways of computing them, and still refuse a small error."""

import numpy as np
import pytest

from onnxfuzz.kernels.errors import InvalidOperands
from support.drawn_nodes import result

f16, f32 = np.float16, np.float32


def normal(*shape, dtype=f16, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize("dtype", [f16, f32])
@pytest.mark.parametrize("scale", [0.05, 1, 1.8, 40])
@pytest.mark.parametrize("reverse", [0, 1])
def test_a_running_product_holds_a_serial_and_a_parallel_scan(dtype, scale, reverse):
    x, order = normal(512, 16, dtype=dtype) * dtype(scale), slice(None, None, -1 if reverse else 1)
    bounds, parallel = result("CumProd", x[order], np.int64(0), reverse=reverse, opset=26)[order], x.copy()
    with np.errstate(all="ignore"):
        for step in 2 ** np.arange(9):
            parallel[step:] = parallel[step:] * parallel[:-step]
        assert bounds.contains(np.multiply.accumulate(x)).all()
    assert bounds.contains(parallel).all()


def test_a_long_running_product_refuses_nan_and_a_wrong_start():
    bounds = result("CumProd", normal(4096, dtype=f32), np.int64(0), opset=26)
    assert not bounds.undefined.any()
    assert not bounds.contains(bounds.pick() * f32(1.001))[:50].any()


@pytest.mark.parametrize("repeating", [False, True])
def test_a_weighted_loss_holds_products_that_are_stored_in_16_bits(repeating):
    x, weight = np.full((4096, 1), 0.3337, f16) if repeating else normal(4096, 1), f16([0.777])
    bounds = result("NegativeLogLikelihoodLoss", x, np.zeros(4096, np.int64), weight, reduction="sum")
    stored = -(x * weight).sum(dtype=f32)
    assert bounds.contains(f16(stored))
    assert not bounds.contains(f16(stored * 1.02))


def test_an_exact_tie_in_a_region_rounds_away_from_zero():
    image = np.arange(6, dtype=f32).reshape(1, 1, 1, 6)
    bounds = result("MaxRoiPool", image, f32([[0, 0, 0, 2.5, 0]]), pooled_shape=(1, 1))
    assert bounds.lo.item() == bounds.hi.item() == 3


def test_a_region_narrower_than_a_pixel_is_judged():
    bounds = result(
        "RoiAlign",
        normal(1, 1, 3, 3, dtype=f32),
        f32([[0.53, 0.71, 1.3, 1.1]]),
        np.int64([0]),
        coordinate_transformation_mode="output_half_pixel",
    )
    assert not bounds.contains(bounds.pick() * f32(1.001)).any()


def test_a_far_outlier_does_not_loosen_a_sample():
    image = np.ones((1, 1, 1, 64), f32)
    image[..., -1] = 1e6
    bounds = result("GridSample", image, f32([[[[-0.3, 0]]]]))
    assert bounds.contains(f32(1)).all()
    assert not bounds.contains(f32(1.001)).any()


def test_multi_head_attention_takes_no_mask_of_starts_and_ends():
    x = normal(1, 1, 4, dtype=f32)
    assert (
        result("com.microsoft.MultiHeadAttention", x, x, x, None, np.int32([1]), num_heads=2)
        .contains(x)
        .all()
    )
    with pytest.raises(InvalidOperands, match="start of each sequence"):
        result("com.microsoft.MultiHeadAttention", x, x, x, None, np.int32([1, 0]), num_heads=2)
