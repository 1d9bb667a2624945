"""Every kernel against the test cases that ONNX defines for its operator."""

import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from drawn import STANDARD
from onnxfuzz.case.codec import to_graph
from onnxfuzz.case.model import Case
from onnxfuzz.kernels.dtypes import NAMES
from onnxfuzz.kernels.readings import reading
from onnxfuzz.ops.evaluate import evaluate

CODES = {onnx.helper.np_dtype_to_tensor_dtype(dtype) for dtype in NAMES}

READINGS = {"test_maxunpool_export_with_output_shape": {"unpool-then-pad"}}
"""Cases that expect another reading than our usual one."""
WRONG = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}
FOUR_DIGITS = {
    "test_averagepool_2d_ceil_last_window_starts_on_pad",
    "test_roialign_aligned_false",
    "test_roialign_aligned_true",
}
"""Cases whose tensors are written down with four digits."""


def has_our_dtypes(model):
    """Not so for strings, sequences, optionals, floats of 8 bits or fewer, and 2- and 4-bit integers."""
    return all(port.type.tensor_type.elem_type in CODES for port in (*model.graph.input, *model.graph.output))


@pytest.fixture(scope="module")
def suite():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tests = collect_testcases()
    by_op = defaultdict(list)
    for test in tests:
        nodes = test.model.graph.node
        # Dropout's ratio was an attribute before opset 12.
        if test.name.endswith("_expanded") or (
            test.name.startswith("test_dropout") and test.name.endswith("_old")
        ):
            continue
        if len(nodes) == 1 and test.name not in WRONG and has_our_dtypes(test.model):
            by_op[nodes[0].op_type].append(test)
    return by_op


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


@pytest.mark.parametrize("op", STANDARD)
def test_bounds_hold_the_expected_outputs(suite, op):
    failures = []
    for test in suite[op]:
        graph = to_graph(test.model, {port.name for port in test.model.graph.input})
        for feeds, outputs in test.data_sets:
            with reading(frozenset(READINGS.get(test.name, ()))):
                expected = evaluate(Case(graph, tuple(map(as_array, feeds))))
            if expected.outputs is None:
                failures.append((test.name, expected.invalid or expected.unknown))
                continue
            for bounds, output in zip(expected.outputs, map(as_array, outputs), strict=True):
                if (bounds.shape, bounds.dtype) != (output.shape, output.dtype):
                    failures.append((test.name, "shape or dtype"))
                elif test.name in FOUR_DIGITS:
                    assert np.abs(bounds.pick() - output).max() < 1e-4
                elif not bounds.contains(output).all():
                    failures.append((test.name, "outside"))
                elif bounds.undefined.any() and not test.name.startswith("test_training_dropout"):
                    failures.append((test.name, "undefined"))
    assert not failures
