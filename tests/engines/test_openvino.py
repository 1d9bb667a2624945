from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from onnxfuzz.engines.engine import Engine, small_case
from onnxfuzz.engines.lacking import is_lacked
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.judge import examine
from onnxfuzz.oracle.outcomes import judge
from onnxfuzz.triage.wording import wording
from support.examples import div, example, lstm, lstm_tensors
from support.investigation import investigate


@pytest.fixture(scope="module")
def engine():
    with Engine("openvino") as started:
        yield started


def test_float64_is_judged_because_it_runs_but_is_not_generated(engine):
    assert examine(engine, div([1], [4], np.float64).case).kind == "ok"
    by_zero = examine(engine, div([1], [0], np.float64).case).kind  # It gives float32's largest number.
    assert by_zero == "mismatch" or (by_zero == "ok" and engine.version != "2026.5.1")
    assert not engine.support.allows("Div", "float64")
    assert examine(engine, div([1], [1.3], np.float32).case).kind == "ok"


def test_an_activation_that_it_lacks_is_unsupported(engine):
    assert (
        examine(engine, lstm(lstm_tensors(), activations=("Sigmoid", "Elu", "Tanh")).case).kind
        == "unsupported"
    )


ONES = np.ones((1, 1, 2, 2), np.float32)
TWICE = np.float32([1, 1, 2, 2])


@pytest.mark.parametrize(
    ("op", "operands", "fed", "attrs"),
    [
        ("Pad", [ONES, np.int64([0, 0, 0, 1, 0, 0, 0, 1])], "a", {"mode": "wrap"}),
        ("Resize", [ONES.astype(np.uint32), None, np.float32([1, 1, 2, 2])], "a", {}),
        ("Resize", [ONES, None, TWICE], "a", {"coordinate_transformation_mode": "half_pixel_symmetric"}),
        ("Resize", [ONES, None, np.float32([2, 1, 1, 1])], "a", {}),
        ("Dropout", [ONES, np.float32(0.5), np.True_], "a", {}),
        ("Squeeze", [ONES, np.int64([0])], "ab", {}),
    ],
)
def test_a_limit_that_it_declares_is_no_error(engine, op, operands, fed, attrs):
    names = tuple("" if x is None else name for name, x in zip("abc", operands, strict=False))
    tensors = {name: x for name, x in zip(names, operands, strict=True) if name}
    case = example([(op, names, ("y",), attrs)], tensors, set(tensors) - set(fed), opset=19).case
    assert examine(engine, case).kind in ("ok", "unsupported")


def test_lacking_a_sequence_operator_is_a_limit_only_for_a_model_with_a_sequence(engine):
    message = "-- No conversion rule found for operations: util::ConcatFromSequence"
    nodes = [("SequenceConstruct", ("a",), ("s",)), ("ConcatFromSequence", ("s",), ("y",), {"axis": 0})]
    assert is_lacked(engine.profile, message, example(nodes, {"a": ONES}).case)
    plain = example([("Concat", ("a",), ("y",), {"axis": 0})], {"a": ONES}).case
    assert not is_lacked(engine.profile, message, plain)


def test_refusing_a_resize_in_a_mode_that_it_has_is_no_limit(engine):
    message = "half_pixel - this type of coordinate transformation mode is not supported"
    nodes = [("Resize", ("a", "", "scales"), ("y",), {"coordinate_transformation_mode": "half_pixel"})]
    assert not is_lacked(engine.profile, message, example(nodes, {"a": ONES, "scales": TWICE}).case)


def test_refusing_to_resize_a_matrix_is_no_limit(engine):
    message = "Interpolate node with name 'y' only supports resize on spatial dimensions"
    case = example([("Resize", ("a", "", "scales"), ("y",))], {"a": ONES[0, 0], "scales": TWICE[2:]}).case
    assert not is_lacked(engine.profile, message, case)


def test_refusing_a_type_is_a_limit_only_for_the_float8_types_that_it_lacks(engine):
    def identity(dtype):
        return example([("Identity", ("a",), ("y",))], {"a": ONES.astype(dtype)}, opset=19).case

    for dtype in (ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz):
        assert examine(engine, identity(dtype)).kind in ("ok", "unsupported")
    message = "Loading input model\nUnsupported type"
    assert not is_lacked(engine.profile, message, identity(ml_dtypes.float8_e5m2))


def test_a_product_with_quantised_weights_is_held_to_float32(engine):
    x = np.random.default_rng(0).uniform(1, 2, (1, 32)).astype(np.float32)
    nodes = [("DequantizeLinear", ("q", "scale"), ("w",)), ("Gemm", ("x", "w"), ("y",))]
    tensors = {"x": x, "q": np.ones((32, 2), np.int8), "scale": np.float32(1)}
    case = example(nodes, tensors, {"q", "scale"}).case
    assert examine(engine, case).kind == "ok"
    spoiled = Returned([engine.run(case).outputs[0] * np.float32(1.001)])
    assert judge(case, evaluate(case), spoiled, engine=engine).kind == "mismatch"


def test_refusing_a_valid_gather_is_an_error(engine):
    tensors = {"data": ONES, "indices": np.zeros((1, 1, 1, 1), np.int64)}
    kind = examine(engine, example([("GatherElements", tuple(tensors), ("y",))], tensors).case).kind
    assert kind == "error" or (kind == "ok" and engine.version != "2026.5.1")


def test_a_rank_that_it_needs_to_know_is_a_limit(engine):
    nodes = [
        ("MatMulInteger", ("a", "b", "", "zero"), ("product",)),
        ("Cast", ("product",), ("x",), {"to": 1}),
        ("Conv", ("x", "w"), ("y",)),
    ]
    tensors = {"a": np.int8([[[1]]]), "b": np.int8([[1]]), "zero": np.int8(1), "w": np.float32([[[1]]])}
    case = example(nodes, tensors).case
    assert examine(engine, case).kind in ("ok", "unsupported")


def test_an_axis_that_it_cannot_quantise_along_is_a_limit(engine):
    nodes = [
        ("DequantizeLinear", ("q", "scale", "zero"), ("x",)),
        ("QuantizeLinear", ("x", "scales"), ("y",), {"axis": 2}),
    ]
    tensors = {"q": np.int8([[[1, 1]]]), "scale": np.float32(1), "zero": np.int8(1), "scales": ONES[0, 0, 0]}
    assert examine(engine, example(nodes, tensors, tensors).case).kind in ("ok", "unsupported")


def test_a_run_that_fails_leaves_the_next_model_unharmed(engine):
    case = div([1, 1], [1, 1, 1], np.float32).case
    ports = tuple(port._replace(shape=(port.name,)) for port in case.graph.inputs)
    mismatched = case._replace(graph=replace(case.graph, inputs=ports))
    for size in range(1, 4):
        engine.run(mismatched)
        assert examine(engine, div([1] * size, [2] * size, np.float32).case).kind == "ok"


def test_it_runs_under_address_sanitizer():
    with Engine("openvino", asan=True) as sanitized:
        assert examine(sanitized, small_case()).kind == "ok"


def test_the_wording_of_an_error_leaves_out_the_node_that_it_quotes():
    message = "Model wasn't fully converted. While validating node 'Add ({} x)': Types do not match."
    assert wording(message.format("Parameter")) == wording(message.format("Constant"))
    assert wording(message).endswith("Types do not match")


def test_a_wrong_integer_quotient_is_named_as_one(engine):
    if engine.version != "2026.5.1":
        pytest.skip("the bug was seen in 2026.5.1")
    (evidence,) = investigate(engine, div([777_777_777], [11], np.int32).case, seconds=600)
    assert evidence.finding.kind == "mismatch"
    assert "int32" in evidence.finding.dtypes and "float32" not in evidence.finding.dtypes
