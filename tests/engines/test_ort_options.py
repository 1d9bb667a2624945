"""Session options, small dtypes, and what is left after onnxruntime's optimiser."""

import ml_dtypes
import numpy as np
import pytest

from onnxfuzz.case import containers
from onnxfuzz.case.codec import model_bytes
from onnxfuzz.case.model import UNTYPED, Case, Graph, Node, Options, Port
from onnxfuzz.case.weights import MappedFile
from onnxfuzz.engines import ort_values
from onnxfuzz.engines.engine import Engine, small_case
from onnxfuzz.engines.lacking import is_lacked
from onnxfuzz.engines.ort_settings import FIXED_DIMENSIONS
from support.examples import example


@pytest.fixture(scope="module")
def engine():
    with Engine("onnxruntime") as started:
        yield started


def reproduced(engine, case):
    feeds = {port.name: feed for port, feed in zip(case.graph.inputs, case.feeds, strict=True)}
    names = {"np": np, "model": model_bytes(case.graph), "feeds": feeds}
    exec("\n".join(engine.adapter.reproducer(case)), names)
    return names["outputs"]


def residual_block(**options):
    rng = np.random.default_rng(0)
    tensors = {"x": (1, 16, 4, 4), "v": (16, 16, 3, 3), "w": (16, 16, 3, 3), "bias": (16,)}
    nodes = [
        ("Conv", ("x", "v", "bias"), ("a",), {"pads": (1,) * 4}),
        ("Relu", ("a",), ("b",)),
        ("Conv", ("b", "w", "bias"), ("c",), {"pads": (1,) * 4}),
        ("Add", ("c", "b"), ("d",)),
        ("Relu", ("d",), ("e",)),
        ("MaxPool", ("e",), ("y",), {"kernel_shape": (2, 2)}),
    ]
    tensors = {name: rng.random(shape, np.float32) for name, shape in tensors.items()}
    return example(nodes, tensors, constants=("v", "w", "bias"), **options).case


def test_the_tensors_between_fused_kernels_survive_a_change_of_layout(engine):
    assert engine.surviving(residual_block()) == {"b", "e", "y"}
    assert engine.surviving(residual_block(optimise=False)) == set("abcdey")
    basic = ("graph_optimization_level=ORT_ENABLE_BASIC",)
    assert engine.surviving(residual_block(settings=basic)) == set("abcdey")


def test_every_setting_that_is_offered_runs_in_the_worker_and_the_reproducer(engine):
    support = engine.support
    assert support.settings and support.lossy_settings
    for setting in support.settings + support.lossy_settings:
        case = small_case()._replace(options=Options(settings=(setting,)))
        assert engine.run(case).outputs[0].tolist() == reproduced(engine, case)[0].tolist() == [3, 0.25]


def test_a_case_cannot_set_just_any_option(engine, tmp_path):
    options = Options(settings=(f"session.optimized_model_filepath={tmp_path}/written",))
    assert engine.run(small_case()._replace(options=options)).unsupported
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("lossy", [False, True])
def test_lossy_leaves_the_default_rewrites_on(engine, lossy):
    tensors = {
        "x": np.float32([0.4, 3.3]),
        "coarse": np.float32(1),
        "fine": np.float32(0.125),
        "z": np.uint8(0),
    }
    steps = [("Quantize", "x", "coarse", "a"), ("Dequantize", "a", "coarse", "b")]
    steps += [("Quantize", "b", "fine", "c"), ("Dequantize", "c", "fine", "y")]
    nodes = [(f"{op}Linear", (x, scale, "z"), (y,)) for op, x, scale, y in steps]
    case = example(nodes, tensors, constants=("coarse", "fine", "z"), lossy=lossy).case
    expected = [0.375, 3.25] if lossy else [0, 3]
    assert engine.run(case).outputs[0].tolist() == reproduced(engine, case)[0].tolist() == expected
    plain = case._replace(options=engine.adapter.as_default(case.options))
    assert "options" not in engine.adapter.reproducer(plain)[1]


@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 3)], ids=str)
@pytest.mark.parametrize(
    "name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "int4", "uint4", "int2", "uint2"]
)
def test_small_dtypes_go_in_and_come_out(engine, name, shape):
    dtype, code = np.dtype(getattr(ml_dtypes, name)), ort_values.SMALL_DTYPES[name][0]
    values = [0, 1, 3, 2, 1, 0] if name[0] == "u" else [-2, 1, 0, -1, 1, -2]
    x = np.float32(values[: int(np.prod(shape))]).reshape(shape)
    nodes = (Node("Cast", ("x",), ("small",), {"to": code}), Node("Cast", ("s",), ("wide",), {"to": 1}))
    inputs = Port("x", x.dtype, shape), Port("s", dtype, shape)
    outputs = Port("small", dtype, None), Port("wide", x.dtype, None)
    case = Case(Graph(nodes, inputs, {}, outputs, 25), (x, x.astype(dtype)))
    for small, wide in (engine.run(case).outputs, reproduced(engine, case)):
        assert (small.dtype, small.astype(np.float32).tolist(), wide.tolist()) == (
            dtype,
            x.tolist(),
            x.tolist(),
        )


def test_other_domains_and_small_dtypes_are_claimed(engine):
    assert engine.support.allows("com.microsoft.Attention", "float32")
    assert engine.support.allows("ai.onnx.ml.LabelEncoder", "string")
    assert engine.support.allows("SequenceAt", "float32") and engine.support.allows("Cast", "float8_e4m3fn")
    assert 7 in engine.support.opsets


def expanded(size):
    nodes = (Node("Expand", ("x", "shape"), ("wide",), {}), Node("ReduceMax", ("wide",), ("y",), {}))
    x, shape = np.ones(1, np.float32), np.array([size, 1024])
    inputs = Port("x", x.dtype, (1,)), Port("shape", shape.dtype, (2,))
    return Case(Graph(nodes, inputs, {}, (Port("y", x.dtype, None),), 13), (x, shape), Options(runs=4))


def test_a_large_but_legal_case_is_given_the_memory_and_time_that_it_needs(engine, monkeypatch):
    monkeypatch.setattr(engine.supervisor, "memory_limit", 16 << 20)
    assert engine.run(expanded(1 << 15), timeout=0.05).outputs[0].item() == 1
    monkeypatch.setattr(engine.supervisor, "memory_ceiling", 64 << 20)
    outcome = engine.run(expanded(1 << 15), timeout=0.05)
    assert outcome.unsupported and "512 MiB" in outcome.message


def test_sequences_optionals_and_maps_go_in_and_come_out(engine):
    x, floats = np.float32([[1, 2]]), np.dtype(np.float32)
    sequence, optional = containers.sequence_of(floats), containers.optional_of(floats)
    maps = containers.sequence_of(containers.map_of(containers.STRING, floats))
    nodes = (
        Node("SequenceInsert", ("s", "x"), ("longer",), {}),
        Node("OptionalHasElement", ("o",), ("has",), {}),
        Node("Optional", ("x",), ("some",), {}),
        Node("ZipMap", ("x",), ("maps",), {"classlabels_strings": ("a", "b")}, "ai.onnx.ml"),
    )
    inputs = Port("x", floats, (1, 2)), Port("s", sequence, None), Port("o", optional, None)
    outputs = Port("longer", UNTYPED, None), Port("has", np.dtype(bool), ()), Port("some", optional, None)
    graph = Graph(nodes, inputs, {}, (*outputs, Port("maps", maps, None)), 18)
    feeds = x, containers.container(sequence, [x[0]]), containers.container(optional, [])
    results = engine.run(Case(graph, feeds)).outputs
    assert [result.dtype for result in results] == [sequence, bool, optional, maps]
    longer, has, some, zipped = map(containers.to_python, results)
    assert ([part.tolist() for part in longer], has, some.tolist()) == ([[1, 2], [[1, 2]]], False, [[1, 2]])
    assert zipped == [{"a": 1, "b": 2}]


def test_mapped_weights_are_read_from_their_file(engine, tmp_path):
    (tmp_path / "weights").write_bytes(b"odd" + np.arange(1 << 16, dtype=np.float32).tobytes())
    w = MappedFile.of(tmp_path / "weights").view(3, (1 << 16,), np.dtype(np.float32))
    x, y = Port("x", w.dtype, ()), Port("y", w.dtype, None)
    case = Case(
        Graph((Node("Add", ("x", "w"), ("y",), {}),), (x,), {"w": w}, (y,), 14), (np.array(1, w.dtype),)
    )
    assert len(engine.adapter.for_worker(case.graph)) < 1000
    np.testing.assert_array_equal(engine.run(case).outputs[0], w + 1)
    assert engine.surviving(case) == {"y"}


@pytest.mark.parametrize(
    ("message", "op", "attrs", "excused"),
    [
        ("NOT_IMPLEMENTED : Could not find an implementation for Abs(13) node", "Abs", {}, True),
        ("NOT_IMPLEMENTED : Could not find an implementation for FusedConv(1) node", "Abs", {}, False),
        ("NOT_IMPLEMENTED : Could not find an implementation for Abs(13) node", "Softsign", {}, True),
        ("Batchwise recurrent operations (layout == 1) are not supported", "LSTM", {"layout": 1}, True),
        ("Batchwise recurrent operations (layout == 1) are not supported", "LSTM", {"layout": 0}, False),
        ("it does not support double", "Cast", {"to": 11}, True),
        ("it does not support double", "Cast", {"to": 10}, False),
    ],
)
def test_a_declared_limit_excuses_only_a_case_that_has_it(engine, message, op, attrs, excused):
    x, y = (Port(name, np.dtype(np.float32), (1,)) for name in "xy")
    graph = Graph((Node(op, ("x",), ("y",), attrs),), (x,), {}, (y,), 22)
    assert is_lacked(engine.profile, message, Case(graph, (np.ones(1, x.dtype),))) == excused


def test_named_dimensions_can_be_fixed_at_the_sizes_fed(engine):
    x, y = Port("x", np.dtype(np.float32), ("n", 2)), Port("y", np.dtype(np.int64), (2,))
    graph = Graph((Node("Shape", ("x",), ("y",), {}),), (x,), {}, (y,), 14)
    for rows in (3, 5):
        case = Case(graph, (np.ones((rows, 2), x.dtype),), Options(settings=(FIXED_DIMENSIONS,)))
        assert engine.run(case).outputs[0].tolist() == reproduced(engine, case)[0].tolist() == [rows, 2]
    assert "FreeDimensionOverrideTransformer" in engine.fired(case)
    assert "FreeDimensionOverrideTransformer" not in engine.fired(case._replace(options=Options()))
