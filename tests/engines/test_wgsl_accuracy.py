"""The WebGPU provider's profile allows what WGSL's table allows, and no more. No GPU is needed."""

import numpy as np
import pytest

from onnxfuzz.case.model import Node
from onnxfuzz.engines import formulas
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.engines.profile import Accuracy
from onnxfuzz.engines.profile_file import shipped_profile
from onnxfuzz.oracle.outcomes import judge
from onnxfuzz.triage import catalogue
from support.examples import example

inf, nan = np.inf, np.nan


@pytest.fixture(scope="module")
def engine():
    with Engine("reference") as running:
        yield running


def is_finding(engine, op, operands, values, dtype=np.float32):
    tensors = {name: np.array(x, dtype) for name, x in zip("abc", operands, strict=False)}
    case = example([(op, tuple(tensors), ("y",), {})], tensors, opset=18)
    return judge(*case, Returned([np.array(values, dtype)]), engine=engine).is_finding


@pytest.mark.parametrize(
    ("op", "operands", "allowed", "too_far"),
    [
        ("Atan", [[1]], [0.7856], [0.7857]),
        ("Sin", [[0, 4]], [4e-4, 0], [6e-4, 0]),
        ("Cos", [[3.14, 3.15]], [-1, 0], [-0.999, 0]),
        ("Tan", [[0.5, 4]], [0.5463, 0], [0.548, 0]),
        ("Add", [[1e-39, 2e-38], [0, 0]], [0, 2e-38], [0, 0]),
        ("Sub", [[inf, 3], [1, 1]], [0, 2], [0, nan]),
        ("Tan", [[1.5]], [14.19], [14.23]),
        ("Asin", [[0]], [6e-5], [8e-5]),
        ("Asinh", [[-100]], [-5.299], [-5.4]),
        ("Sinh", [[40]], [np.sinh(40) * (1 + 4e-6)], [np.sinh(40) * (1 + 2e-5)]),
        ("Pow", [[-1.5], [61]], [-(1.5**61) * (1 + 3e-5)], [1.5**61]),
        ("Pow", [[1.5, 0], [61, 2]], [1.5**61 * (1 + 3e-5), 0], [1.5**61, nan]),
        ("Div", [[2e38, 1], [2e38, 3]], [0, 1 / 3], [0, 0.33334]),
        ("Mul", [[1e30, 2], [1e30, 2]], [0, 4], [inf, 4.0001]),
        ("Max", [[nan, 1], [0, 2]], [0, 2], [0, 1]),
        ("MatMul", [[[nan, 1], [1, 1]], [[1], [1]]], [[0], [2]], [[nan], [2.04]]),
    ],
)
def test_an_allowance_ends_where_the_table_ends_it(engine, monkeypatch, op, operands, allowed, too_far):
    assert is_finding(engine, op, operands, allowed)
    monkeypatch.setattr(engine.adapter, "accuracy", shipped_profile("onnxruntime-webgpu").accuracy)
    assert not is_finding(engine, op, operands, allowed)
    assert is_finding(engine, op, operands, too_far)


@pytest.mark.parametrize(
    ("op", "x", "wrong"),
    [("Transpose", inf, 0), ("Transpose", 1e-40, 0), ("Tanh", 100, nan), ("Sigmoid", -100, nan)],
)
def test_moved_values_and_the_providers_own_formulas_get_no_excuse(engine, monkeypatch, op, x, wrong):
    monkeypatch.setattr(engine.adapter, "accuracy", shipped_profile("onnxruntime-webgpu").accuracy)
    assert is_finding(engine, op, [[x]], [wrong])


@pytest.mark.parametrize("formula", ["Exp(x)", "Exp(y)"])
def test_a_formula_that_names_itself_or_a_missing_operand_allows_nothing(engine, monkeypatch, formula):
    monkeypatch.setattr(engine.adapter, "accuracy", (Accuracy(("Exp",), inherits=formula),))
    assert is_finding(engine, "Exp", [[0]], [1.001])


@pytest.mark.parametrize("text", ["x +", "w", "Exp(x, y)", "x ** 2", "open('file')", "x.real"])
def test_anything_but_a_formula_is_refused(text):
    with pytest.raises(ValueError, match="formula"):
        formulas.parsed(text)


def test_a_provider_knows_the_published_bugs_of_the_cpu_provider_under_ids_of_its_own():
    cpu = catalogue.records("onnxruntime")
    copies = [record for record in catalogue.records("onnxruntime:WebGPU") if record.published_for]
    assert [record.name for record in copies] == [record.name for record in cpu]
    assert {record.finding.id for record in copies}.isdisjoint(record.finding.id for record in cpu)


def test_a_gate_may_multiply_a_flushed_value_but_no_other_becomes_zero(engine, monkeypatch):
    def fails(second, result):
        tensors = {"x": [1, second], "scale": [1, -0.2], "gate": [1, 2**63]}
        node = Node("GatedRMSNorm", tuple(tensors), ("y",), {}, "com.microsoft")
        case = example([node], {name: np.float32(x) for name, x in tensors.items()})
        return judge(*case, Returned([np.float32([1.0338624, result])]), engine=engine).is_finding

    assert fails(2**-126, 0) and not fails(2**-126, -3.066556e-20)
    monkeypatch.setattr(engine.adapter, "accuracy", shipped_profile("onnxruntime-webgpu").accuracy)
    assert not fails(2**-126, 0)
    assert fails(2**-126, -3.07e-20) and fails(2**-120, 0)
