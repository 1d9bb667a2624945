"""The bounds on sums hold every honest way to add, and refuse small errors at real sizes."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import helper

from onnxfuzz.kernels import elementwise
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.readings import reading
from support.drawn_nodes import result

f16, f32, bf16 = np.float16, np.float32, ml_dtypes.bfloat16
DATA = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "positive": lambda rng, shape: rng.random(shape),
    "heavy-tailed": lambda rng, shape: rng.lognormal(0, 2.5, shape) / 1000,
    "sorted": lambda rng, shape: np.sort(rng.standard_normal(shape)),
    "constant": lambda rng, shape: np.broadcast_to(rng.random((shape[0], 1)), shape),
    "two values that cancel": lambda rng, shape: (
        rng.random((shape[0], 1)) * np.where(np.arange(shape[1]) < shape[1] / 4, 0.9, -0.3)
    ),
}


def normal(*shape, dtype=f32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def onnxruntime_matmul(a, b):
    kind = helper.np_dtype_to_tensor_dtype(a.dtype)
    *inputs, y = (helper.make_tensor_value_info(name, kind, None) for name in "aby")
    graph = helper.make_graph([helper.make_node("MatMul", ["a", "b"], ["y"])], "sum", inputs, [y])
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"a": a, "b": b})[0]


@pytest.mark.parametrize("terms", [7, 256, 16384])
@pytest.mark.parametrize("dtype", [f32, f16])
@pytest.mark.parametrize("kind", DATA)
def test_a_product_holds_a_sequential_sum_and_onnxruntime(kind, dtype, terms):
    rng = np.random.default_rng(terms)
    a = DATA[kind](rng, (8, terms)).astype(dtype)
    b = DATA["constant" if "cancel" in kind else kind](rng, (8, terms)).astype(dtype).T.copy()
    bounds = result("MatMul", a, b)
    assert not bounds.undefined.any()
    assert bounds.contains(np.add.accumulate(a.astype(f32)[..., None] * b, 1)[:, -1].astype(dtype)).all()
    if dtype == f32:  # On Arm, onnxruntime adds float16 in 16 bits.
        assert bounds.contains(onnxruntime_matmul(a, b)).all()


@pytest.mark.parametrize("terms", [16, 4096])
@pytest.mark.parametrize(("dtype", "error"), [(f32, 0.001), (f16, 0.02), (bf16, 0.02)])
def test_a_product_refuses_a_small_error_and_zeros(dtype, error, terms):
    bounds = result("MatMul", normal(8, terms, dtype=dtype), normal(terms, 32, dtype=dtype, seed=1))
    y = bounds.pick()
    assert bounds.contains(y).all()
    assert bounds.contains(y.astype(float) * (1 + error)).mean() < 0.3
    assert bounds.contains(np.zeros_like(y)).mean() < 0.01


def test_adding_in_16_bits_is_accepted_only_as_a_trade():
    a, b = np.abs(normal(1, 1024, dtype=f16)), np.ones((1024, 1), f16)
    narrow = np.add.accumulate(a + f16(1), 1)[:, -1:]
    assert not result("MatMul", a + f16(1), b).contains(narrow).all()
    with reading(frozenset({"lossy-float16-sums"})):
        assert result("MatMul", a + f16(1), b).contains(narrow).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_the_trade_explains_a_sum_that_stops_growing_but_no_earlier_stop(sign):
    a, b = np.full((1, 8192), sign, f16) * f16(1.25), np.ones((8192, 1), f16)
    with reading(frozenset({"lossy-float16-sums"})):
        bounds = result("MatMul", a, b)
    stalled = np.add.accumulate(a, 1)[:, -1:]
    assert abs(stalled) == 4096 and bounds.contains(stalled).all()
    assert not bounds.contains(stalled / 4).any() and not bounds.contains(stalled * 3).any()


@pytest.mark.parametrize("terms", [64, 4096])
@pytest.mark.parametrize("dtype", [f16, bf16])
def test_the_trade_explains_a_16_bit_sum_but_not_zeros(dtype, terms):
    a, b = normal(8, terms, dtype=dtype), normal(terms, 32, dtype=dtype, seed=1)
    with reading(frozenset({"lossy-float16-sums"})):
        bounds = result("MatMul", a, b)
    assert bounds.contains(np.add.accumulate(a[..., None] * b, 1, dtype)[:, -1]).all()
    assert bounds.contains(np.zeros((8, 32), dtype)).mean() < 0.9


def test_a_float16_result_that_fits_is_defined_although_partial_sums_do_not():
    mean = result("GlobalAveragePool", np.full((1, 1, 64), 30000, f16))
    assert 29900 < mean.lo.item() <= 30000 <= mean.hi.item() < 30100
    product = result("MatMul", f16([60000, 60000, -60000, 0.5]), np.ones(4, f16))
    assert product.contains(f16(60000)) and not product.contains(f16(np.inf))


def test_small_whole_numbers_add_up_exactly():
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 4, 4096)).astype(f32)
    assert (result("MatMul", a, b.T).known() == a @ b.T).all()
    assert result("MatMul", f32([2**24, 1, 1]), np.ones(3, f32)).contains(f32([2**24, 2**24 + 2])).all()


def test_a_long_transform_must_reduce_its_angles():
    x = normal(1, 400, 1)
    bounds = result("STFT", x, np.array(160), np.ones(400, f32), onesided=0)

    def direct(turns):
        angles = f32(-2 * np.pi / 400) * turns.astype(f32)
        terms = np.stack([np.cos(angles), np.sin(angles)], -1) * x[0]
        return np.add.accumulate(terms, 1)[None, None, :, -1]

    turns = np.outer(np.arange(400), np.arange(400))
    assert bounds.contains(direct(turns % 400)).all()
    assert not bounds.contains(direct(turns)).all()


@pytest.mark.parametrize("position", range(3))
def test_a_maximum_keeps_a_nan_at_any_position(position):
    x = f32([1, 2, 3])
    x[position] = np.nan
    with reading(frozenset()) as forks:
        assert np.isnan(result("ReduceMax", x).lo).all()
    assert not forks


def test_a_float16_mask_is_exact_so_that_scaling_it_stays_tight():
    one, mask = Bounds.exactly(np.float16([1])), Bounds.exactly(np.float16([1, 0]))
    hidden = elementwise.sub(one, mask)
    assert (hidden.lo.tolist(), hidden.hi.tolist()) == ([0, 1], [0, 1])
    assert elementwise.add(one, Bounds.exactly(np.float16([2048]))).contains(np.float16([2048])).all()


@pytest.mark.parametrize("op", ["GlobalAveragePool", "ReduceMean", "ReduceSum"])
def test_a_sum_of_millions_of_terms_may_not_drift_as_a_running_sum_does(op):
    x = np.full((1, 1, 1 << 22), 0.1, f32)
    bounds, count = result(op, x), 1 if op == "ReduceSum" else f32(x.size)
    in_blocks = np.add.accumulate(np.add.accumulate(x.reshape(-1, 4096), 1)[:, -1])[-1]
    assert bounds.contains(np.full(bounds.shape, in_blocks / count)).all()
    assert not bounds.contains(np.full(bounds.shape, np.add.accumulate(x.ravel())[-1] / count)).any()
    assert not bounds.contains(bounds.pick() * f32(1.01)).any()
