from pathlib import Path

import numpy as np
import pytest

from onnxfuzz.case.codec import model_bytes
from onnxfuzz.case.model import Case, Graph, Node, Options, Port
from onnxfuzz.case.reading import read_cases
from onnxfuzz.engines.engine import Engine, small_case
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.errors import HarnessError
from onnxfuzz.oracle.judge import examine
from support.examples import example

REGRESSIONS = Path(__file__).parents[2] / "corpus" / "regressions"


@pytest.fixture(scope="module")
def engine():
    with Engine("onnxruntime") as started:
        yield started


def binary(op, dtype, opset=14):
    ones = np.ones(2, dtype)
    a, b, y = (Port(name, ones.dtype, (2,)) for name in "aby")
    return Case(Graph((Node(op, ("a", "b"), ("y",), {}),), (a, b), {}, (y,), opset), (ones, ones))


@pytest.mark.parametrize("op", ["Div", "Max", "Pow"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "int64"])
def test_support_says_what_runs(engine, op, dtype):
    assert engine.support.allows(op, dtype) == isinstance(engine.run(binary(op, dtype)), Returned)


def test_support_leaves_out_what_is_refused(engine):
    assert not engine.support.allows("LSTM", "float64")
    assert engine.support.allows("LSTM", "float16") and engine.support.allows("HardSwish", "float32")
    assert not engine.support.allows("Frobnicate", "float32")
    newest = engine.support.opsets[-1]
    assert isinstance(engine.run(binary("Div", "float32", newest)), Returned)
    assert engine.run(binary("Div", "float32", newest + 1)).unsupported


@pytest.mark.parametrize(
    ("dtype", "attrs"),
    [
        ("float64", {"hidden_size": 1}),
        ("float32", {"hidden_size": 1, "layout": 1}),
        ("float32", {"hidden_size": 1, "clip": 0.0}),
        ("float32", {}),
    ],
)
def test_its_known_gaps_in_lstm_are_no_errors(engine, dtype, attrs):
    feeds = np.ones((1, 1, 1), dtype), np.ones((1, 4, 1), dtype), np.ones((1, 4, 1), dtype)
    ports = tuple(Port(name, feed.dtype, feed.shape) for name, feed in zip("XWR", feeds, strict=True))
    graph = Graph(
        (Node("LSTM", tuple("XWR"), ("Y",), attrs),), ports, {}, (Port("Y", ports[0].dtype, None),), 14
    )
    outcome = engine.run(Case(graph, feeds))
    assert isinstance(outcome, Returned) or outcome.unsupported, outcome


def chain(x, *steps, constants=None, opset=18):
    """Each step is (operator, further inputs, attributes), and takes the result of the one before."""
    nodes = tuple(
        Node(op, (f"t{at}", *more), (f"t{at + 1}",), attrs) for at, (op, more, attrs) in enumerate(steps)
    )
    result = Port(f"t{len(steps)}", x.dtype, None)
    return Case(Graph(nodes, (Port("t0", x.dtype, x.shape),), constants or {}, (result,), opset), (x,))


@pytest.mark.parametrize(
    ("op", "attrs"),
    [("GlobalAveragePool", {}), ("GlobalMaxPool", {}), ("MaxPool", {"kernel_shape": (1, 1, 1, 1)})],
)
def test_pooling_over_four_axes_is_a_declared_limit(engine, op, attrs):
    case = chain(np.ones((1,) * 6, np.float32), (op, (), attrs))
    assert examine(engine, case).kind in ("ok", "unsupported")


@pytest.mark.parametrize("mode", ["edge", "reflect"])
def test_repeating_what_was_cropped_to_nothing_is_a_declared_limit(engine, mode):
    pads = {"pads": np.array([1, 0, 1, -1])}
    case = chain(np.ones((2, 1), np.float32), ("Pad", ("pads",), {"mode": mode}), constants=pads)
    assert examine(engine, case).kind in ("ok", "unsupported")


def test_a_declared_limit_stays_one_when_the_optimiser_fails_first(engine):
    case = chain(np.ones((1, 0, 1, 1), np.float32), ("AveragePool", (), {"kernel_shape": (1, 1)}))
    assert examine(engine, case).kind in ("ok", "unsupported")


def test_an_optimiser_that_runs_at_two_levels_goes_off_under_one_name(engine):
    assert [name for name in engine.optimisers if "TransposeOptimizer" in name] == ["TransposeOptimizer"]
    case = chain(
        np.ones((1, 1, 1, 2, 1), np.float32),
        ("Transpose", (), {"perm": (4, 0, 3, 2, 1)}),
        ("Pad", ("pads", "", "axes"), {}),
        ("Transpose", (), {}),
        constants={"pads": np.array([3, 3]), "axes": np.array([2])},
    )
    assert examine(engine, case._replace(options=Options(disabled=("TransposeOptimizer",)))).kind == "ok"
    if engine.version == "1.32.0":
        assert examine(engine, case).is_finding


@pytest.mark.parametrize(
    ("name", "optimiser"),
    [
        ("divmul-fusion-int", "DivMulFusion"),
        ("relu-clip-fusion-double", "FuseReluClip"),
        ("layernorm-fusion-rank1", "SimplifiedLayerNormFusion"),
    ],
)
def test_one_optimiser_can_be_turned_off(engine, name, optimiser):
    assert optimiser in engine.optimisers
    case = read_cases(REGRESSIONS / name)[0].case
    assert examine(engine, case._replace(options=Options(disabled=(optimiser,)))).kind == "ok"
    assert examine(engine, case._replace(options=Options(optimise=False))).kind == "ok"
    if engine.version == "1.32.0":
        assert examine(engine, case._replace(options=Options(disabled=("ConstantSharing",)))).is_finding


def test_quantising_twice_rounds_twice_in_the_worker_and_the_reproducer(engine):
    x = np.array([0.4, 3.3], np.float32)
    constants = {
        "coarse": np.array(1, np.float32),
        "fine": np.array(0.125, np.float32),
        "zero": np.zeros((), np.uint8),
    }
    steps = [("Quantize", "x", "coarse", "a"), ("Dequantize", "a", "coarse", "b")]
    steps += [("Quantize", "b", "fine", "c"), ("Dequantize", "c", "fine", "y")]
    nodes = tuple(
        Node(f"{op}Linear", (source, scale, "zero"), (out,), {}) for op, source, scale, out in steps
    )
    case = Case(Graph(nodes, (Port("x", x.dtype, (2,)),), constants, (Port("y", x.dtype, (2,)),), 14), (x,))
    assert engine.run(case).outputs[0].tolist() == [0, 3]
    names = {"model": model_bytes(case.graph), "feeds": {"x": x}}
    exec("\n".join(engine.adapter.reproducer(case)), names)
    assert names["outputs"][0].tolist() == [0, 3]


def test_a_model_of_a_newer_ir_version_is_lowered(engine):
    case = small_case()
    case.graph.serialised = model_bytes(case.graph) + b"\x08\x7f"
    assert engine.run(case).outputs[0].tolist() == [3, 0.25]


def test_a_provider_is_chosen_by_name():
    with Engine("onnxruntime:CPU") as engine:
        assert engine.run(small_case()).outputs[0].tolist() == [3, 0.25]
    pytest.importorskip("onnxruntime", "1.24")
    with Engine("onnxruntime:Abacus") as engine, pytest.raises(HarnessError, match="no AbacusExecutionProv"):
        engine.self_test()


def test_under_asan_it_computes_and_throws():
    with Engine("onnxruntime", asan=True) as engine:
        assert engine.run(small_case()).outputs[0].tolist() == [3, 0.25]
        assert engine.run(binary("Frobnicate", "float32")).unsupported


@pytest.mark.parametrize(("stash_type", "kind"), [(1, "ok"), (16, "unsupported")])
def test_statistics_in_bfloat16_are_a_declared_limit_whatever_the_scale(engine, stash_type, kind):
    node = ("LayerNormalization", ("x", "scale"), ("y", "mean"), {"stash_type": stash_type})
    made = example([node], {"x": np.float32([[1, 2], [3, 5]]), "scale": np.ones((2, 2), np.float32)})
    assert examine(engine, made.case).kind == kind


def test_a_reduction_that_scatter_says_it_lacks_is_unsupported(engine):
    node = ("ScatterND", ("data", "indices", "updates"), ("y",), {"reduction": "min"})
    tensors = {"data": np.ones(2, np.float16), "indices": np.int64([[1]]), "updates": np.ones(1, np.float16)}
    assert examine(engine, example([node], tensors, opset=18).case).kind in ("unsupported", "ok")


@pytest.mark.parametrize("opset", [14, 17])
def test_a_dtype_without_a_kernel_is_unsupported_whatever_its_function_body_meets(engine, opset):
    nodes = [("Cast", (name,), (name.upper(),), {"to": 16}) for name in "xm"]
    nodes += [("Clip", ("X", "M"), ("c",)), ("Cast", ("c",), ("y",), {"to": 1})]
    made = example(nodes, {"x": np.float32([1]), "m": np.float32(0)}, opset=opset)
    assert examine(engine, made.case).kind in ("unsupported", "ok")
