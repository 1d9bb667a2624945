"""What every engine must do."""

import json
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from onnxfuzz.case.model import Case, Graph, Node, Options, Port
from onnxfuzz.case.reading import read_cases
from onnxfuzz.engines import registry
from onnxfuzz.engines.engine import Engine, small_case
from onnxfuzz.engines.outcome import Died, Refused, Returned
from onnxfuzz.oracle.judge import examine

SPECS = ["backend:onnxruntime.backend" if name == "backend" else name for name in registry.NAMES]
REGRESSIONS = sorted(Path(__file__).parents[2].glob("corpus/regressions/*/expect.json"))


@pytest.fixture(scope="module", params=SPECS)
def engine(request):
    with Engine(request.param, coverage=True) as started:
        yield started


def one_node(op, *feeds, names="ab", constant=False, domain=""):
    ports = tuple(Port(name, feed.dtype, feed.shape) for name, feed in zip(names, feeds, strict=False))
    output = Port("y", feeds[0].dtype, np.broadcast_shapes(*(feed.shape for feed in feeds)))
    node = Node(op, tuple(port.name for port in ports), ("y",), {}, domain)
    if constant:
        return Case(Graph((node,), ports[:1], {names[1]: feeds[1]}, (output,), 14), feeds[:1])
    return Case(Graph((node,), ports, {}, (output,), 14), feeds)


def test_it_describes_itself(engine):
    assert engine.version
    assert any(engine.support.allows("Div", dtype) for dtype in ("float32", "int32"))
    assert 14 in engine.support.opsets


def test_a_crash_is_seen_and_survived(engine):
    engine.self_test()
    assert engine.run(small_case()).outputs[0].tolist() == pytest.approx([3, 0.25])


def test_a_new_dtype_reaches_new_code_once(engine):
    engine.run(small_case())
    graph = one_node("Div", np.ones((2, 3), np.int32), np.ones(3, np.int32)).graph
    stacks = [np.full((3, 2, 3), -7, np.int32), np.full((3, 3), 2, np.int32)]
    result = engine.run_batch(graph, Options(), 3, stacks)
    np.testing.assert_array_equal(result.stacked[0], np.full((3, 2, 3), -3, np.int32), strict=True)
    if engine.name in registry.FROM_NPM:  # There is no coverage of WebAssembly.
        assert engine.coverage_note and not any(result.news)
    else:
        assert engine.coverage_note == ""
        assert result.news[0] > 0 and sum(result.news[1:]) < result.news[0]


def test_each_run_of_a_batch_has_its_own_feeds_and_result(engine):
    a, b = np.arange(8, dtype=np.float32).reshape(4, 2), np.full((4, 2), 2, np.float32)
    result = engine.run_batch(small_case().graph, Options(threads=2, runs=2), 4, [a, b])
    np.testing.assert_allclose(result.stacked[0], a / b, rtol=1e-6, strict=True)


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("shape", [(), (2, 1)])
def test_operands_keep_their_order_whatever_their_names(engine, constant, shape):
    a, b = np.full(shape, 6, np.float32), np.full(shape, 2, np.float32)
    outcome = engine.run(one_node("Div", a, b, names=["z.0", "1 a"], constant=constant))
    np.testing.assert_allclose(outcome.outputs[0], a / b, rtol=1e-6, strict=True)
    assert outcome.clobbered == ()


def test_an_unknown_operator_is_unsupported(engine):
    outcome = engine.run(one_node("Frobnicate", np.ones(2, np.float32), domain="example"))
    assert isinstance(outcome, Refused) and outcome.unsupported, outcome


@pytest.mark.parametrize("op", ["Identity", "Div"])
def test_bfloat16_gives_a_result_or_is_unsupported(engine, op):
    feeds = [np.array([6, 1], ml_dtypes.bfloat16), np.ones(2, ml_dtypes.bfloat16)]
    outcome = engine.run(one_node(op, *feeds[: 1 + (op == "Div")]))
    if isinstance(outcome, Returned):
        np.testing.assert_array_equal(outcome.outputs[0], feeds[0], strict=True)
    else:
        assert outcome.unsupported, outcome


def test_strings_give_a_result_or_are_unsupported(engine):
    outcome = engine.run(one_node("Identity", np.array(["a", "é"], object)))
    if isinstance(outcome, Returned):
        assert outcome.outputs[0].tolist() == ["a", "é"]
    else:
        assert outcome.unsupported, outcome


def test_a_shape_comes_back_as_int64_or_is_unsupported(engine):
    case = one_node("Shape", np.ones((2, 3), np.float32))
    case.graph.outputs = (Port("y", np.dtype(np.int64), (2,)),)
    outcome = engine.run(case)
    if isinstance(outcome, Returned):
        np.testing.assert_array_equal(outcome.outputs[0], np.array([2, 3], np.int64), strict=True)
    else:
        assert outcome.unsupported and not engine.support.allows("Shape", "float32"), outcome


def test_the_reproducer_gives_the_same_result(engine, tmp_path):
    case = small_case()._replace(options=Options(optimise=False, threads=2, runs=2))
    imports, lines = engine.adapter.reproducer(case)
    (tmp_path / engine.adapter.model_file).write_bytes(engine.adapter.lower(case.graph))
    script = [
        "import os, pathlib, sys",
        "sys.modules['onnxfuzz'] = None",
        "import numpy as np",
        imports,
        "here = pathlib.Path(__file__).parent",
        f"model = (here / {engine.adapter.model_file!r}).read_bytes()",
        "feeds = {'a': np.float32([6, 1]), 'b': np.float32([2, 4])}",
        lines,
        "np.testing.assert_allclose(outputs[0], [3, 0.25], rtol=1e-6)",
    ]
    (tmp_path / "repro.py").write_text("\n".join(script))
    done = subprocess.run([sys.executable, "repro.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_it_does_what_was_recorded_for_its_release(engine):
    seen, recorded = {}, {}
    for path in REGRESSIONS:
        observed = json.loads(path.read_text())["observed"].get(f"{engine.name}=={engine.version}")
        if observed is None:
            continue
        (loaded,) = read_cases(path.parent)
        verdict = examine(engine, loaded.case, loaded.given)
        name = path.parent.name
        recorded[name], seen[name] = observed, verdict.kind if verdict.is_finding else "clean"
        if isinstance(verdict.outcome, Died):
            seen[name] = f"died {verdict.outcome.crash.signal}"
    if not recorded:
        pytest.skip(f"nothing is recorded for {engine.name} {engine.version}")
    assert seen == recorded
