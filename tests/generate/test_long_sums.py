"""Long sums of small whole numbers: the generator reaches them, and one lost term shows."""

from contextlib import suppress
from random import Random

import numpy as np
import pytest

from onnxfuzz.campaign.targets import source_for
from onnxfuzz.engines.adapter import Support
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.generate.long_sums import LENGTHS, with_long_sum
from onnxfuzz.generate.mutate import LARGEST_RESULT, fresh
from onnxfuzz.generate.values import Values
from onnxfuzz.kernels.dtypes import FORMATS
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands, results_within
from onnxfuzz.oracle.compare import compare

pytestmark = pytest.mark.usefixtures("quiet_numpy")
SUPPORT = Support(threads=True, optimiser=True, opsets=range(13, 24))


def examples(op, attempts, **focus):
    source = source_for("graph", SUPPORT, 1, **focus)
    for _ in range(attempts):
        example = None
        with results_within(LARGEST_RESULT), suppress(CannotJudge, InvalidOperands):
            example = with_long_sum(source, op)
        if example:
            yield example


def longest(case):
    return max((n for x in case.tensors().values() for n in x.shape), default=0)


@pytest.mark.parametrize(
    "op",
    [
        "MatMul",
        "Gemm",
        "Einsum",
        "Conv",
        "ConvTranspose",
        "ReduceSum",
        "ReduceMean",
        "GlobalAveragePool",
        "Softmax",
        "CumSum",
        "DFT",
        "LayerNormalization",
        "Attention",
        "MatMulInteger",
        "QLinearMatMul",
    ],
)
def test_an_operator_with_a_sum_gets_a_long_axis_on_several_threads(op):
    assert any(longest(case) in LENGTHS and case.options.threads > 1 for case, _ in examples(op, 1500))


@pytest.mark.parametrize("op", ["Add", "Relu", "Transpose"])
def test_an_operator_without_a_sum_gets_none(op):
    assert not list(examples(op, 30))


def test_a_campaign_draws_them():
    source = source_for("graph", SUPPORT, 1, ops=["ReduceSum"])

    def is_long_sum(case):
        whole = all((x == np.round(x)).all() for x in case.tensors().values() if x.dtype in FORMATS)
        return whole and longest(case) > 2000 and longest(case) in LENGTHS

    assert any(is_long_sum(fresh(source).case) for _ in range(1000))


@pytest.mark.parametrize("dtype", [d for d in FORMATS if d.itemsize in (2, 4, 8)], ids=str)
def test_every_partial_sum_of_a_row_is_exact_in_the_dtype(dtype):
    rows = Values(Random(0)).draw((16, max(LENGTHS)), dtype, "exact").astype(np.float64)
    assert (rows == np.round(rows)).all()
    assert 0 < (rows**2).sum(axis=1).max() <= 1 / FORMATS[dtype].unit


def test_one_lost_term_of_a_long_float16_product_is_caught():
    case, expected = next(x for x in examples("MatMul", 300, dtypes=["float16"]) if longest(x.case) >= 4095)
    a, b = (case.tensors()[name].astype(np.float64) for name in case.graph.nodes[0].inputs)
    assert a.shape[-1] >= 4095
    right = np.array(a @ b)
    assert compare(expected.outputs, Returned([right.astype(np.float16)])) is None
    right.flat[-1] -= 1
    assert compare(expected.outputs, Returned([right.astype(np.float16)])).kind == "mismatch"
