"""onnxruntime-web, on the real package under Node. The contract tests cover what every engine does."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper

from onnxfuzz.case.model import Case, Graph, Node, Options, Port
from onnxfuzz.engines import health, npm
from onnxfuzz.engines.engine import Engine, small_case
from onnxfuzz.errors import BadInput, HarnessError
from onnxfuzz.native import anatomy
from onnxfuzz.oracle.judge import examine
from onnxfuzz.report import repro
from onnxfuzz.triage.catalogue import record_of, records
from onnxfuzz.triage.published import bugs_met
from onnxfuzz.triage.store import Store

WEB = "onnxruntime-web"


@pytest.fixture(scope="module")
def engine():
    if not (shutil.which("node") and shutil.which("npm")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs node and npm on PATH")
    with Engine(WEB) as started:
        yield started


def identity(x, op="Identity"):
    ports = [(Port(name, x.dtype, x.shape),) for name in "xy"]
    return Case(Graph((Node(op, ("x",), ("y",), {}),), ports[0], {}, ports[1], 21), (x,))


@pytest.mark.parametrize(
    "x",
    [
        np.array([1.5, -0.0, np.nan], np.float16),
        np.array([2**63 - 1, -(2**63)], np.int64),
        np.array([[True], [False]]),
        np.zeros((2, 0), np.float32),
        np.arange(100_000, dtype=np.float64),
    ],
    ids=lambda x: x.dtype.name,
)
def test_values_pass_unchanged(engine, x):
    (y,) = engine.run(identity(x)).outputs
    assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, x.shape, x.tobytes())


@pytest.mark.parametrize(
    "x", [np.float16([1.5, 2]), np.array(["é", ""], object), np.array([1, -2, 3]).astype(ml_dtypes.int4)]
)
def test_a_script_passes_the_dtypes_that_have_no_typed_array(engine, x):
    case = identity(x)._replace(options=Options(runs=2, disabled=('"""\\',)))
    if packed := x.dtype == ml_dtypes.int4:  # It can be fed, but not returned.
        assert engine.run(identity(x, "Transpose")).unsupported
        node, y = Node("DequantizeLinear", ("x", "one"), ("y",), {}), Port("y", np.dtype("f4"), x.shape)
        case = case._replace(graph=Graph((node,), case.graph.inputs, {"one": np.ones((), "f4")}, (y,), 21))
    names = {"np": np, "numpy_helper": numpy_helper, "feeds": {"x": x}}
    names["model"] = engine.adapter.lower(case.graph)
    exec("\n".join(engine.adapter.reproducer(case)), names)
    np.testing.assert_array_equal(names["outputs"][0], x.astype("f4") if packed else x, strict=True)


def published_case(name):
    return next(record for record in records(WEB) if record.name == name).case(Path())


@pytest.mark.parametrize(
    ("name", "division"), [("div-min-by-minus-one", "overflow"), ("einsum-empty-division", "zero-divisor")]
)
def test_a_division_that_traps_is_a_div_signal_and_the_next_case_runs(engine, name, division):
    verdict = examine(engine, published_case(name))
    assert (verdict.kind, verdict.outcome.crash.division) == ("div-signal", division)
    assert "WebAssembly trap" in verdict.outcome.crash.stderr
    assert engine.run(small_case()).outputs[0].tolist() == [3, 0.25]


@pytest.mark.parametrize(
    ("signal", "words", "reason", "memory_error"),
    [
        (11, "memory access out of bounds", "invalid memory access", True),
        (11, "Maximum call stack size exceeded", "stack overflow", False),
        (6, "unreachable", "unreachable", False),
    ],
)
def test_other_traps_are_crashes(signal, words, reason, memory_error):
    crash = anatomy.examine(-signal, "run", bytes(4), f"WebAssembly trap: {words}\n")
    assert (crash.reason, crash.memory_error, crash.division) == (reason, memory_error, "")


@pytest.mark.parametrize("options", [Options(optimise=False), Options(disabled=("Pad_Fusion",))])
def test_the_optimiser_options_reach_the_runtime(engine, options):
    """Release 1.31.1 has this bug of Pad_Fusion."""
    case = published_case("pad-fusion-weights")
    assert examine(engine, case).kind == "error"
    assert examine(engine, case._replace(options=options)).kind == "ok"


def test_a_published_bug_is_recognised_and_its_script_fails(engine, tmp_path):
    case = published_case("div-min-by-minus-one")
    (met,) = bugs_met(engine, case, examine(engine, case), [])
    assert met.record.name == "div-min-by-minus-one"
    (tmp_path / "known.toml").write_text("format = 2\ncatalogue = true\n")
    assert {stored.state for stored in Store(tmp_path).published(WEB)} <= {"known", "wontfix"}

    script = repro.script(met.record.evidence_of(case), engine.adapter, 10, met.record)
    command = [sys.executable, "-c", f"import sys; sys.modules['onnxfuzz'] = None\n{script}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "divide result unrepresentable" in done.stderr


@pytest.mark.parametrize("name", ["squeeze-omitted-axes", "gelu-fusion-rank", "if-inlining-repeated-output"])
def test_a_published_bug_that_shows_differently_here_is_recognised(engine, name):
    case = published_case(name)
    verdict = examine(engine, case)
    assert verdict.kind == "error"
    assert name in [met.record.name for met in bugs_met(engine, case, verdict, [])]


def test_every_bug_of_onnxruntime_is_known_under_an_id_of_its_own():
    native = [record.name for record in records("onnxruntime")]
    web = [record for record in records(WEB) if record.name in native]  # It also has bugs of its own.
    assert [record.name for record in web] == native
    assert not {record.finding.id for record in web} & {record.finding.id for record in records()}
    assert all(record_of(record.finding) == record for record in web)


def test_doctor_names_what_is_missing_without_node(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    found = health.check(WEB)
    assert found.state == "missing" and "no `node` on PATH" in found.detail


@pytest.fixture
def fake_npm(monkeypatch, tmp_path):
    """An npm that logs its arguments, and fails half-way while the file `offline` exists."""
    scripts = {
        "node": "echo v20.0.0",
        "npm": f"""echo "$@" >> {tmp_path}/log; mkdir -p node_modules/p; touch node_modules/p/package.json
            sleep 0.1; [ ! -e {tmp_path}/offline ] || {{ echo no network >&2; exit 1; }}""",
    }
    for name, text in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("ONNXFUZZ_CACHE", str(tmp_path / "cache"))
    return lambda: (tmp_path / "log").read_text().splitlines()


def test_a_plain_doctor_downloads_nothing(fake_npm, tmp_path):
    found = health.check(WEB, install=False)
    assert found.state == "missing" and f"doctor --engine {WEB}" in found.detail
    assert not (tmp_path / "log").exists()


def test_concurrent_first_uses_install_once_and_run_no_scripts(fake_npm, capsys):
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(npm.installed, "ppp", ["1.0.0"] * 3))) == 1
    (call,) = fake_npm()
    assert {"--ignore-scripts", "--no-audit", "p@1.0.0"} <= set(call.split())
    assert "Installing p@1.0.0" in capsys.readouterr().err


def test_an_install_that_failed_or_was_cut_short_is_made_again(fake_npm, tmp_path):
    (tmp_path / "offline").touch()
    with pytest.raises(HarnessError, match=r"cannot install p@1\.0\.0: no network"):
        npm.installed("p", "1.0.0")
    (tmp_path / "offline").unlink()
    folder = npm.installed("p", "1.0.0").parent
    (folder / "complete").unlink()
    (folder / "half").touch()
    npm.installed("p", "1.0.0")
    assert len(fake_npm()) == 3 and not (folder / "half").exists()


@pytest.mark.parametrize("release", ["latest", "1.2", "file:x"])
def test_only_a_release_number_is_installed(release):
    with pytest.raises(BadInput, match="not a release number"):
        Engine(f"{WEB}=={release}")
