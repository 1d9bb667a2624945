"""The parts of a script: values, models and assertions as source."""

import base64
import zlib

import ml_dtypes
import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import numpy_helper

from onnxfuzz.case import codec, containers, protos
from onnxfuzz.case.reading import read_cases
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FLOAT8S, NAMES
from onnxfuzz.report import listing, source, values
from onnxfuzz.report.checks import checks
from onnxfuzz.report.model_source import model_source
from onnxfuzz.triage.evidence import Evidence
from support.findings import HOSTILE, division, finding
from support.paths import REGRESSIONS

NAMESPACE = {"np": np, "ml_dtypes": ml_dtypes, "base64": base64, "zlib": zlib, **vars(onnx)}


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from([d for d in (*NAMES, *FLOAT8S) if d.kind != "b"]),
    st.lists(st.integers(0, 3), max_size=3),
    st.data(),
)
def test_any_tensor_comes_back_bit_for_bit(dtype, shape, data):
    size = int(np.prod(shape)) * dtype.itemsize
    raw = data.draw(
        st.lists(st.sampled_from([0, 1, 127, 128, 255]) | st.integers(0, 255), min_size=size, max_size=size)
    )
    value = np.frombuffer(bytes(raw), dtype).reshape(shape)
    rebuilt = eval(source.array_source(value), NAMESPACE)
    assert (rebuilt.dtype, rebuilt.shape, rebuilt.tobytes()) == (dtype, value.shape, value.tobytes())


@pytest.mark.parametrize(
    "value",
    [
        np.repeat(np.float32([0, -0.0, np.nan]), 400).reshape(3, 400),
        np.arange(300, dtype=np.int64).reshape(2, 150),
        np.array([HOSTILE, "é, " * 60, ""], object),
        np.array([-8, 7], ml_dtypes.int4),
        np.array([1 + 2j], np.complex64),
    ],
    ids=["runs", "packed", "strings", "int4", "complex"],
)
def test_long_and_unusual_tensors_come_back_too(value):
    scope = dict(NAMESPACE)
    exec("\n".join(source.assignment("x", source.array_source(value))), scope)
    assert numpy_helper.from_array(scope["x"]) == numpy_helper.from_array(value)


NESTED = """
<ir_version: 10, opset_import: ["" : 19, "mine" : 1, "ai.onnx.ml" : 3]>
model (bool c, seq(float[2]) s, map(int64, float) m, optional(string[N]) o) => (float[2] y) <int64 i = {0}> {
    t = If(c) <
        else_branch = a () => (float[2] u) { u = SequenceAt(s, i) },
        then_branch = b () => (v) { v = If(c) <
            else_branch = d () => (w) { w = SequenceAt(s, i) },
            then_branch = e () => (z) { z = SequenceAt(s, i) }> }>
    n = ai.onnx.ml.DictVectorizer<int64_vocabulary = [1, 2]>(m)
    y = mine.Leak<slope = 0.5>(t)
}
<domain: "mine", opset_import: ["" : 19]>
Leak <slope, unused: int = 3> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }
"""


@pytest.mark.parametrize(
    "name", ["lstm-clip-gates", "layernorm-fusion-rank1", "qdq-div-by-zero-point", "nested"]
)
def test_the_source_of_a_model_builds_that_model(name):
    if name == "nested":
        graph = protos.to_graph(onnx.parser.parse_model(NESTED), {"c", "s", "m", "o"})
    else:
        graph = read_cases(REGRESSIONS / name)[0].case.graph
    scope = dict(NAMESPACE)
    exec("\n".join(model_source(graph)), scope)
    rebuilt = protos.to_graph(onnx.load_from_string(scope["model"]), {port.name for port in graph.inputs})
    graph.serialised = None
    assert codec.model_bytes(rebuilt) == codec.model_bytes(graph)


def floats(*numbers):
    return np.array(numbers, np.float32)


@pytest.mark.parametrize(
    ("kind", "right", "wrong"),
    [
        ("seq(tensor(float))", [floats(1), floats(2, 3)], [floats(1), floats(2, 4)]),
        ("seq(tensor(float))", [floats(1)], []),
        ("seq(map(string,float))", [{"a": 0.5, "b": 1.0}], [{"a": 0.5, "b": 2.0}]),
        ("map(int64,float)", {1: 0.5}, {2: 0.5}),
        ("optional(tensor(float))", None, floats(1)),
        ("optional(tensor(float))", floats(1), None),
        ("string", np.array(["a", HOSTILE], object), np.array(["a", "b"], object)),
        ("float8e4m3fn", np.array([1.5], ml_dtypes.float8_e4m3fn), np.array([1], ml_dtypes.float8_e4m3fn)),
        ("int4", np.array([-8], ml_dtypes.int4), np.array([7], ml_dtypes.int4)),
        ("int64", np.arange(999), np.arange(999) % 900),
    ],
)
def test_every_kind_of_value_is_written_checked_and_tabled(kind, right, wrong, tmp_path):
    right, wrong = (containers.from_python(value, containers.spelled(kind)) for value in (right, wrong))
    expected, case = (Bounds.exactly(right),), division()
    lines = "\n".join(checks(expected, [wrong], every=True))
    exec(f"outputs = [{source.value_source(right)}]\n{lines}", dict(NAMESPACE))
    with pytest.raises(AssertionError):
        exec(f"outputs = [{source.value_source(wrong)}]\n{lines}", dict(NAMESPACE))
    values.write_values(tmp_path, Evidence(finding(), case, case, expected, (wrong,), True))
    tables = [values.table(tensor, 4) for tensor in values.read_values(tmp_path)]
    assert any(table.wrong or table.expected != table.actual for table in tables)
    assert listing.value_text(right) != listing.value_text(wrong) or right.size > 8


@pytest.mark.parametrize(("wrong", "usual"), [([1.1, 1000], True), ([1 + 1e-5, 1000], False)])
def test_one_tolerance_is_used_only_if_it_allows_all_the_bounds_and_shows_the_bug(wrong, usual):
    bounds = Bounds(np.array([1 - 1e-6, 999]), np.array([1 + 1e-6, 1001]), np.dtype(np.float32))
    lines = "\n".join(checks([bounds], [floats(*wrong)], every=True))
    assert ("assert_allclose" in lines) == usual
    for end in values.narrowed(bounds):
        exec(lines, {**NAMESPACE, "outputs": [end]})
    with pytest.raises(AssertionError):
        exec(lines, {**NAMESPACE, "outputs": [floats(*wrong)]})


@pytest.mark.parametrize("dtype", [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)])
def test_narrowed_bounds_accept_the_same_values(dtype):
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    for lo, hi in [
        (0.1, 0.2),
        (-1e-9, 1e-9),
        (6e4, 1e60),
        (-1e60, np.inf),
        (-np.inf, np.inf),
        (np.nan, np.nan),
    ]:
        bounds = Bounds(np.array(lo), np.array(hi), dtype)
        low, high = (end.astype(float) for end in values.narrowed(bounds))
        assert np.array_equal(Bounds(low, high, dtype).contains(every), bounds.contains(every))
