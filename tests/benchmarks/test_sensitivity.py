"""The judge catches the errors planted in every operator's results, except in the operators listed here.

`python benchmarks/sensitivity.py --cases 1 --op NAME` shows what an operator misses. An operator that is
added to a list needs its reason in docs/benchmarks.md.
"""

import importlib
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from packaging.version import Version

from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.ops.registry import OPS

FALL_SHORT = {
    "float32 small": "BlackmanWindow DFT STFT com.microsoft.Attention com.microsoft.DynamicQuantizeLSTM "
    "com.microsoft.GroupQueryAttention tflite.TfliteLSTM",
    "float32 real": "BlackmanWindow Conv ReduceL1 ReduceProd ReduceSum STFT Upsample "
    "com.microsoft.DynamicQuantizeLSTM com.microsoft.QAttention",
    "float16 small": "DeformConv GroupedMatMul LSTM Pow RNN ReduceProd Squeeze "
    "com.microsoft.ConvTransposeWithDynamicPads com.microsoft.FastGelu "
    "com.microsoft.Inverse com.microsoft.MoE com.microsoft.MultiHeadAttention",
    "float16 real": "AveragePool DeformConv Det Einsum GlobalAveragePool LSTM Loop ReduceProd "
    "com.microsoft.ConvTransposeWithDynamicPads com.microsoft.EmbedLayerNormalization "
    "com.microsoft.Inverse com.microsoft.SkipLayerNormalization",
}
WRONG_IN_ONNXRUNTIME = {
    "AveragePool": "pool-same-ignores-dilations",
    "Col2Im": "col2im-3d-dilations",
    "DFT": "dft-other-lengths-lose-digits",
    "QLinearConv": "conv-same-negative-padding",
    "ai.onnx.ml.SVMRegressor": "ml-single-target-post-transform",
    "ai.onnx.ml.TreeEnsemble": "tree-ensemble-transforms-swapped",
    "com.microsoft.MatMulBnb4": "matmul-bnb4-untransposed",
}
"""The bugs of onnxruntime 1.32.0 that make an unspoilt case a mismatch, as reports/upstream names them."""
PARTS = 4


@pytest.fixture
def sensitivity(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("sensitivity")


@pytest.mark.skipif(
    Version(version("onnxruntime")) < Version("1.32"),
    reason="older opsets draw other cases than those listed",
)
@pytest.mark.parametrize("part", range(PARTS))
def test_only_the_listed_operators_fall_short(sensitivity, part):
    ops = sorted(OPS)[part::PARTS]
    counts = sensitivity.measure(ops, cases=1)
    short = {(cell.op, f"{cell.kind} {cell.size}") for cell, _, _ in counts.missed}
    assert short == {(op, group) for group, names in FALL_SHORT.items() for op in names.split() if op in ops}
    assert [alarm for alarm in counts.alarms if alarm[0].op not in WRONG_IN_ONNXRUNTIME] == []
    assert len({cell.op for cell in counts.planted}) > 0.85 * len(ops)
    summing = importlib.import_module("sensitivity_cases").TERMS
    assert [cell for cell in counts.unreached if OPS[cell.op].name in summing] == []


def test_a_blunted_judge_is_seen(sensitivity, monkeypatch):
    assert not sensitivity.measure(["Add"], cases=1).missed
    monkeypatch.setattr(Bounds, "contains", lambda x, y: (y > x.lo - 0.01) & (y < x.hi + 0.01))
    missed = sensitivity.measure(["Add"], cases=1).missed
    assert (("Add", "float32", "small"), "all") in [(cell, name) for cell, name, _ in missed]


@pytest.mark.parametrize(
    ("name", "values", "wrong"),
    [
        ("all", [100, 0, -50], [102, 0, -51]),
        ("one", [0, 100, np.inf], [0, 105, np.inf]),
        ("nan", [np.nan, 1], [np.nan, np.nan]),
        ("last", [1, np.nan], [1, 0]),
        ("all", [0, np.nan], None),
        ("last", [1, -0.0], None),
    ],
)
def test_a_spoil_counts_only_if_it_changes_a_value(sensitivity, name, values, wrong):
    spoilt = sensitivity.spoilt(np.float16(values), sensitivity.Spoil(name, "float16", "y", 0))
    np.testing.assert_array_equal(spoilt, wrong)


def test_the_real_size_of_a_product_is_that_of_its_summed_axis(sensitivity):
    case, _ = next(sensitivity.candidates(sensitivity.Cell("MatMul", "float16", "real"), 21, 0))
    assert case.tensors()[case.graph.nodes[0].inputs[0]].shape[-1] == 4096


def test_each_operator_with_a_counted_sum_exists(sensitivity):
    assert set(importlib.import_module("sensitivity_cases").TERMS) <= {
        *OPS,
        *(op.name for op in OPS.values()),
    }
