"""onnxruntime's own operators: declared as it declares them, and bounded tightly around what it computes."""

from contextlib import suppress

import numpy as np
import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.generate.builder import Builder
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.dtypes import FLOAT32
from onnxfuzz.kernels.errors import CannotJudge
from onnxfuzz.ops.registry import OPS
from support.examples import example

VENDOR = sorted(key for key, op in OPS.items() if op.schema)
THEIRS = {(schema.domain, schema.name): schema for schema in get_all_operator_schema()}
DRAWS = 16


def theirs(key):
    schema = THEIRS.get((OPS[key].domain, OPS[key].name))
    return schema or pytest.skip("this release does not have the operator")


@pytest.mark.parametrize("key", VENDOR)
def test_the_declaration_agrees_with_the_schema(key):
    ours, schema = OPS[key].schema, theirs(key)
    for side in ("inputs", "outputs"):
        for mine, other in zip(getattr(ours, side), getattr(schema, side), strict=False):
            assert (mine.name, mine.option.name) == (other.name, other.option.name)
    assert not schema.attributes.keys() - ours.attributes.keys()
    for name in schema.attributes:
        mine, other = ours.attributes[name], schema.attributes[name]
        assert (mine.type.name, mine.required) == (other.type.name, other.required), name
        default = onnx.AttributeProto.FromString(other._default_value)
        if default.type and mine.default_value.type:
            assert onnx.helper.get_attribute_value(mine.default_value) == onnx.helper.get_attribute_value(
                default
            )
    assert "onnxruntime" in OPS[key].rule


def drawn(source, key):
    """A case of the operator. A draw whose result the specification leaves open is made again."""
    for _ in range(DRAWS):
        builder = Builder(source, Editor(source.opsets[-1], source.options()))
        dtypes = source.dtypes(key, builder.opset)
        builder.dtype = FLOAT32 if FLOAT32 in dtypes else source.rng.choice(dtypes)
        builder.harsh, builder.empty, builder.elements = 0, 0, 64
        with suppress(CannotJudge):
            builder.node(key)
            return builder.seal()
    pytest.fail(f"no draw of {key} could be judged")


def other_than(y):
    return y + "x" if y.dtype.hasobject else ~y if y.dtype == bool else y ^ 2


@pytest.fixture(scope="module")
def engine():
    with Engine("onnxruntime") as started:
        yield started


@pytest.mark.parametrize("key", VENDOR)
def test_bounds_hold_its_results_and_refuse_wrong_ones(engine, key, quiet_numpy):
    """Some draws meet its bugs, so most must pass, and not all."""
    theirs(key)
    source, held, refused = Source(0, [key], engine.support), 0, 0
    for _ in range(DRAWS):
        case, expected = drawn(source, key)
        outcome = engine.run(case)
        if isinstance(outcome, Returned) and all(
            x.shape == y.shape and x.contains(y).all()
            for x, y in zip(expected.outputs, outcome.outputs, strict=True)
        ):
            bounds, y = expected.outputs[0], outcome.outputs[0]
            held += 1
            refused += not bounds.contains(y * 1.02 if bounds.is_float else other_than(y)).all()
    assert held >= DRAWS // 2
    assert refused >= held // 2


@pytest.mark.parametrize("key", VENDOR)
def test_a_default_that_is_written_out_changes_nothing(engine, key, quiet_numpy):
    stated = {n: onnx.AttributeProto.FromString(a._default_value) for n, a in theirs(key).attributes.items()}
    values = {name: onnx.helper.get_attribute_value(a) for name, a in stated.items() if a.type}
    defaults = {name: x.decode() if isinstance(x, bytes) else x for name, x in values.items()}
    case, expected = drawn(Source(0, [key], engine.support), key)
    nodes = [n._replace(attrs={**defaults, **n.attrs}) if n.key == key else n for n in case.graph.nodes]
    outputs = [port.name for port in case.graph.outputs]
    spelled = example(nodes, case.tensors(), outputs=outputs, opset=case.graph.opset).expected
    for x, y in zip(expected.outputs, spelled.outputs, strict=True):
        if x.dtype.hasobject:
            assert x.pick().tolist() == y.pick().tolist()
        else:
            np.testing.assert_allclose(x.pick().astype(float), y.pick().astype(float), rtol=1e-5)
