"""Our kernels against the test cases that ONNX defines for its operators."""

import re
import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from onnxfuzz.case.containers import from_python
from onnxfuzz.case.model import Case, operator_key
from onnxfuzz.case.protos import to_array, to_graph
from onnxfuzz.kernels.bounds import tensor_pairs
from onnxfuzz.kernels.readings import reading
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.ops.registry import OPS
from support import operator_list

DOMAINS = ("", "ai.onnx.ml")
SCHEMAS = sorted(operator_key(s.domain, s.name) for s in onnx.defs.get_all_schemas() if s.domain in DOMAINS)

DECLINED = {
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "It counts what ceil_mode adds beyond the padding, against the text and against onnxruntime's fix."
    ),
}
"""The cases that we do not pass, by a pattern for their names, each with the reason."""
READINGS = {"maxunpool_export_with_output_shape": "unpool-then-pad"}
"""Cases that expect another reading than our usual one."""
FOUR_DIGITS = "averagepool_2d_ceil_last_window_starts_on_pad|roialign_aligned_.*"
"""Cases whose tensors are written down with four digits."""
OPEN = "training_dropout.*|dropout_.*_old|bernoulli.*"
"""Cases in which some element may hold any value."""


@pytest.fixture(scope="module")
def suite():
    """By operator. A case that spells out its operator's function body is left to those in that body."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tests = collect_testcases()
    by_op = defaultdict(list)
    for test in tests:
        nodes = test.model.graph.node
        if "_expanded" not in test.name and all(node.domain in DOMAINS for node in nodes):
            by_op[operator_key(nodes[-1].domain, nodes[-1].op_type)].append(test)
    return by_op


def named(test, pattern):
    return re.fullmatch(pattern, test.name.removeprefix("test_"))


def declined(test):
    return any(named(test, pattern) for pattern in DECLINED)


def as_value(given, port):
    return to_array(given) if isinstance(given, onnx.TensorProto) else from_python(given, port.dtype)


def faults(test):
    graph = to_graph(test.model, {port.name for port in test.model.graph.input})
    for feeds, outputs in test.data_sets:
        with reading(frozenset(name for pattern, name in READINGS.items() if named(test, pattern))):
            expected = evaluate(Case(graph, tuple(map(as_value, feeds, graph.inputs))))
        if expected.outputs is None:
            yield expected.invalid or expected.unknown
            continue
        for whole, given in zip(expected.outputs, map(as_value, outputs, graph.outputs), strict=True):
            for _, bounds, output in tensor_pairs(whole, given):
                if (bounds.shape, bounds.dtype) != (output.shape, output.dtype):
                    yield f"{bounds.dtype}{bounds.shape} for {output.dtype}{output.shape}"
                elif named(test, FOUR_DIGITS):
                    if np.abs(bounds.pick() - output).max() > 2e-4:
                        yield "outside four digits"
                elif not bounds.contains(output).all():
                    yield "outside the bounds"
                elif bounds.undefined.any() and not named(test, OPEN):
                    yield "undefined"


@pytest.mark.parametrize("op", SCHEMAS)
def test_bounds_hold_the_expected_outputs(suite, op):
    assert op in OPS
    assert not [(test.name, fault) for test in suite[op] if not declined(test) for fault in faults(test)]


def test_few_cases_are_declined_and_each_of_them_fails(suite):
    tests = [test for cases in suite.values() for test in cases]
    listed = list(filter(declined, tests))
    assert len(tests) > 1000
    assert len(listed) < 0.02 * len(tests)
    assert all(any(faults(test)) for test in listed)


def test_the_list_of_operators_in_the_docs_is_current():
    assert operator_list.PAGE.read_text() == operator_list.page(), (
        "run: python tests/support/operator_list.py"
    )
