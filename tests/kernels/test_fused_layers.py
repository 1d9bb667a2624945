"""Normalisations, attention and blocked weights accept right results and refuse wrong ones."""

import ml_dtypes
import numpy as np
import pytest

from onnxfuzz.case.model import Node
from support.examples import example

f16, f32, i32 = np.float16, np.float32, np.int32
VENDOR = "com.microsoft"


def bounds(op, operands, domain="", opset=24, **attrs):
    names = tuple("" if x is None else f"x{at}" for at, x in enumerate(operands))
    tensors = {name: x for name, x in zip(names, operands, strict=True) if name}
    return example([Node(op, names, ("y",), attrs, domain)], tensors, opset=opset).expected.outputs[0]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(f16)


def product(a, b):
    return (a.astype(f32) @ b.astype(f32)).astype(f16)


def softmax(x):
    """ONNX's function body, with each tensor in float16."""
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, f32, keepdims=True).astype(f16)


@pytest.mark.parametrize(
    ("op", "parameters", "attrs"),
    [
        ("LayerNormalization", [(64,)], {}),
        ("InstanceNormalization", [(2,), (2,)], {}),
        ("GroupNormalization", [(2,), (2,)], {"num_groups": 1}),
        ("MeanVarianceNormalization", [], {"axes": (2,)}),
    ],
)
@pytest.mark.parametrize("value", [1234.567, 3e7])
def test_a_flat_row_is_never_nan(op, parameters, attrs, value):
    x = np.full((1, 2, 64), value, f32)
    y = bounds(op, [x, *(np.ones(shape, f32) for shape in parameters)], **attrs)
    assert y.contains(np.full(x.shape, len(parameters) == 2, f32)).all()
    assert not y.contains(x * np.nan).any()


def test_the_logarithm_of_a_negative_sum_is_nan():
    y = bounds("ReduceLogSum", [f32([1, -3])])
    assert y.contains(f32([np.nan])).all()
    assert not y.contains(f32([0])).any()


def test_a_long_softmax_in_float16():
    x = normal(4, 4096)
    y = bounds("Softmax", [x])
    assert y.contains(softmax(x)).all()
    assert y.contains(softmax(x) * f16(1.02)).mean() < 0.05


@pytest.mark.parametrize("keys", [32, 4096])
@pytest.mark.parametrize("size", [3, 48])
@pytest.mark.parametrize("spread", [0.25, 1, 3, 10])
@pytest.mark.parametrize("values_are_keys", [False, True])
def test_attention_in_float16(keys, size, spread, values_are_keys):
    q, k = normal(1, 2, 16, size) * f16(spread), normal(1, 2, keys, size, seed=1)
    v, root = k if values_are_keys else normal(1, 2, keys, size, seed=2), f16(size**-0.25)
    right = product(softmax(product(q * root, (k * root).mT)), v)
    y = bounds("Attention", [q, k, v])
    assert y.contains(right).all()
    assert not y.contains(right * f16(1 + 0.02 * max(spread, 1))).all()


@pytest.mark.parametrize(("dtype", "error"), [(f16, 0.02), (f32, 0.001)])
def test_a_long_product_with_weights_of_four_bits(dtype, error):
    a, scales = normal(2, 4096).astype(dtype), normal(8, 128, seed=1).astype(dtype) / 8
    packed = np.random.default_rng(0).integers(0, 256, (8, 128, 16), np.uint8)
    levels = np.stack([packed & 15, packed >> 4], -1).reshape(8, 128, 32).astype(dtype) - 8
    y = bounds("MatMulNBits", [a, packed, scales], VENDOR, K=4096, N=8, block_size=32)
    for held in (dtype, f32):
        weights = (levels.astype(held) * scales[..., None]).reshape(8, -1)
        right = (a.astype(f32) @ weights.T.astype(f32)).astype(dtype)
        assert y.contains(right).all()
        assert y.contains(right * dtype(1 + error)).mean() < 0.5


@pytest.mark.parametrize(("scales", "expected"), [([[2], [4]], [12, -16]), ([[2]], [6, -8])])
def test_float8_rows_with_one_block_each(scales, expected):
    data = np.array([[1, 2], [3, -4]], ml_dtypes.float8_e4m3fn)
    y = bounds("GatherBlockQuantized", [data, np.array(1), f32(scales)], VENDOR, block_size=0)
    assert y.pick() == pytest.approx(expected)


def test_a_padded_chunk_may_be_longer_than_all_that_a_windowed_cache_has_seen():
    """The cache holds the value 0. Two of the four new steps are valid, and the window is two wide."""
    zeros, cache = np.zeros((1, 4, 1), f32), np.zeros((1, 1, 2, 1), f32)
    operands = [
        zeros,
        zeros,
        f32([[[1], [2], [9], [9]]]),
        cache,
        cache,
        i32([2]),
        i32(3),
        *[None] * 9,
        i32([2]),
    ]
    attrs = {"num_heads": 1, "kv_num_heads": 1, "local_window_size": 2, "sliding_window_cache": 1}
    y = bounds("GroupQueryAttention", operands, VENDOR, **attrs)
    assert y.pick().ravel()[:2] == pytest.approx([0.5, 1.5], abs=1e-4)
    assert y.undefined.ravel().tolist() == [False, False, True, True]
