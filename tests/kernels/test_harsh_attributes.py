"""Float attributes that the dtype of the data cannot hold: right results pass, and wrong ones do not."""

import numpy as np
import pytest

from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.detection import roi_align
from onnxfuzz.kernels.errors import CannotJudge, TooLarge
from onnxfuzz.kernels.fusions import skip_layer_norm
from onnxfuzz.kernels.pointwise import selu
from onnxfuzz.ops.registry import OPS

pytestmark = pytest.mark.usefixtures("quiet_numpy")


def exactly(values, dtype=np.float32):
    return Bounds.exactly(np.array(values, dtype))


def test_a_recurrent_clip_may_be_rounded_to_float16():
    x, w, r = (exactly([[[value]]], np.float16) for value in (3, 1, 0))
    y = OPS["RNN"].kernel(x, w, r, hidden_size=1, activations=("Relu",), clip=1 - 2.0**-24)[0]
    assert y.contains(np.ones(y.shape, np.float16)).all()
    assert not y.contains(np.full(y.shape, 1.002, np.float16)).any()


def test_selu_may_overflow_in_the_product_of_its_attributes():
    x, overflowed = exactly([-0.1, 0.5]), np.array([-np.inf, np.inf], np.float32)
    assert selu(x, alpha=2, gamma=3e38).contains(overflowed).tolist() == [True, False]
    assert not selu(x, alpha=1, gamma=3e38).contains(overflowed).any()


def test_a_negative_epsilon_of_a_fused_normalisation_is_doubtful():
    x, gamma = exactly([[[1, 3]]]), exactly([1, 1])
    assert skip_layer_norm(x, x, gamma, epsilon=0.0)[0].contains(np.array([[[-1, 1]]], np.float32)).all()
    with pytest.raises(CannotJudge, match="negative epsilon"):
        skip_layer_norm(x, x, gamma, epsilon=-1.0)


def test_a_region_with_billions_of_samples_is_too_large():
    operands = exactly(np.ones((1, 1, 2, 2))), exactly([[0.1, 0.1, 1.7, 1.7]]), exactly([0], np.int64)
    with pytest.raises(TooLarge):
        roi_align(*operands, spatial_scale=1e5, opset=16)
