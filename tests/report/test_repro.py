"""The scripts are run against a runtime made of a few lines, whose bug each test chooses."""

import subprocess
import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from findings import HOSTILE, REGRESSIONS, division, finding
from onnxfuzz.case import codec
from onnxfuzz.case.reading import read_cases
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import NAMES
from onnxfuzz.native.crash import Crash
from onnxfuzz.report import source, values
from onnxfuzz.report.publish import publish
from onnxfuzz.report.repro import needs_files
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.store import Store

RIGHT = "return [(a / b).astype(a.dtype)]"
NAMESPACE = {"np": np, "ml_dtypes": ml_dtypes, **vars(onnx)}


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    adapter = SimpleNamespace(
        model_file="model.onnx", reproducer=lambda case: ("import toy", "outputs = toy.run(*feeds.values())")
    )
    engine = SimpleNamespace(adapter=adapter, python=sys.executable, version="1.0", timeout=1)

    def does(body):
        (tmp_path / "toy.py").write_text(f"import os, time\ndef run(a, b):\n    {body}\n")

    def published(bug, case, defined=True, **fields):
        does(bug)
        with np.errstate(all="ignore"):
            exact = Bounds.exactly((case.feeds[0] / case.feeds[1]).astype(case.feeds[0].dtype))
        expected = Bounds(exact.lo - 1e-3, exact.hi + 1e-3, exact.dtype) if exact.is_float else exact
        evidence = Evidence(finding(engine="toy", **fields), case, case, (expected,), None, defined)
        return publish(Store(tmp_path / "reports"), evidence, engine)

    def status(stored, body):
        does(body)
        return subprocess.run(
            [sys.executable, "-B", stored.path / "repro.py"], capture_output=True
        ).returncode

    return SimpleNamespace(published=published, status=status)


@pytest.mark.parametrize(
    ("bug", "case", "fields"),
    [
        ("return [a // b + 1]", division(names=(HOSTILE, "b'", 'y"')), {"title": HOSTILE + " coding: utf-7"}),
        ("return [(a // b).astype('int64')]", division(), {}),
        ("return [(a / b)[None]]", division(dtype="float32"), {}),
        ("return [a / b + 0.01]", division((np.nan, np.inf, 1), (1, 1, 3), "float32"), {}),
        ("y = a // b; a[0] = 0; return [y]", division(), {"symptom": "input overwritten"}),
        ("time.sleep(100)", division(), {"kind": "hang"}),
        ("raise RuntimeError('no')", division(), {"kind": "error"}),
        ("return [a // b + (os.urandom(1)[0] < 128)]", division(), {"attempts": 5}),
    ],
    ids=["value", "dtype", "shape", "bounds", "clobber", "hang", "error", "flaky"],
)
def test_fails_while_the_bug_is_there_and_passes_once_fixed(toy, bug, case, fields):
    stored = toy.published(bug, case, **fields)
    script = (stored.path / "repro.py").read_text()
    assert stored.finding.repro_fails is True
    assert toy.status(stored, RIGHT) == 0
    assert "onnxfuzz" not in script and not needs_files(script) and len(script.splitlines()) <= 30


@pytest.mark.parametrize(("defined", "status"), [(False, 0), (True, 1)])
def test_a_clean_error_mends_a_crash_only_where_no_result_is_defined(toy, defined, status):
    stored = toy.published("os.abort()", division(), defined, kind="crash", crash=Crash("SIGABRT", "run"))
    assert stored.finding.repro_fails is True
    assert not list(stored.path.glob("core*"))
    assert toy.status(stored, "raise ValueError('refused')") == status


def test_a_read_past_an_input_is_made_to_fault(toy):
    overrun = f"import ctypes; ctypes.string_at(a.ctypes.data + a.nbytes, 4); {RIGHT}"
    crash = Crash("SIGSEGV", "run", memory_error=True)
    stored = toy.published(overrun, division(), kind="crash", crash=crash)
    assert (stored.finding.repro_fails, toy.status(stored, RIGHT)) == (True, 0)


def test_large_values_are_read_from_the_folder(toy):
    stored = toy.published("return [a / b + 1]", division(range(500), range(1, 501), "float32"))
    assert needs_files((stored.path / "repro.py").read_text())
    assert (stored.finding.repro_fails, toy.status(stored, RIGHT)) == (True, 0)


@pytest.mark.parametrize(("bug", "fails"), [(RIGHT, False), ("import absent", None)])
def test_a_script_that_does_not_show_the_bug_is_not_said_to(toy, bug, fails):
    assert toy.published(bug, division()).finding.repro_fails is fails


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from([d for d in NAMES if d.kind != "b"]), st.lists(st.integers(0, 3), max_size=3), st.data()
)
def test_any_tensor_comes_back_bit_for_bit(dtype, shape, data):
    size = int(np.prod(shape)) * dtype.itemsize
    raw = data.draw(
        st.lists(st.sampled_from([0, 1, 127, 128, 255]) | st.integers(0, 255), min_size=size, max_size=size)
    )
    value = np.frombuffer(bytes(raw), dtype).reshape(shape)
    rebuilt = eval(source.array_source(value), NAMESPACE)
    assert (rebuilt.dtype, rebuilt.shape, rebuilt.tobytes()) == (dtype, value.shape, value.tobytes())


@pytest.mark.parametrize("name", ["lstm-clip-gates", "layernorm-fusion-rank1", "qdq-div-by-zero-point"])
def test_the_source_of_a_model_builds_that_model(name):
    graph, scope = read_cases(REGRESSIONS / name)[0].case.graph, dict(NAMESPACE)
    exec("\n".join(source.model_source(graph)), scope)
    rebuilt = codec.to_graph(onnx.load_from_string(scope["model"]), {port.name for port in graph.inputs})
    graph.serialised = None
    assert codec.model_bytes(rebuilt) == codec.model_bytes(graph)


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
