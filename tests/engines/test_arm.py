"""Real cases on the runtimes' Arm wheels. The first run installs the emulator into the cache."""

import json
import os
import platform
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from onnxfuzz.campaign import corpus
from onnxfuzz.campaign.replay import prune
from onnxfuzz.campaign.targets import source_for
from onnxfuzz.case import codec
from onnxfuzz.case.processors import ARM_LEVELS
from onnxfuzz.engines import arm, conda, health
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Died
from onnxfuzz.errors import BadInput
from onnxfuzz.generate.mutate import fresh
from onnxfuzz.native import hwcap
from onnxfuzz.oracle.judge import examine
from onnxfuzz.report.nightly import ReplayResult, regressions_line
from support.commands import onnxfuzz
from support.examples import div, example

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 machines emulate Arm")


@pytest.fixture(scope="module", autouse=True)
def installer():
    if not any(map(shutil.which, conda.INSTALLERS)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs micromamba, mamba or conda on PATH")


@pytest.fixture(scope="module")
def ort():
    with Engine("onnxruntime", coverage=True) as started:
        started.require_cpu("neon")
        yield started


def at(level, case):
    return case._replace(options=case.options._replace(cpu=level))


def test_the_kernels_are_arms_and_x86s_stay_at_hand(ort):
    """Arm's conversion instruction saturates, and x86's gives the least integer."""
    case = example([("Cast", ("x",), ("y",), {"to": 6})], {"x": np.float32([1e20])}).case
    assert ort.run(at("neon", case)).outputs[0].tolist() == [2**31 - 1]
    assert ort.run(case).outputs[0].tolist() == [-(2**31)]
    assert "Arm emulator" in ort.coverage_note


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_product_is_within_its_bounds(ort, dtype):
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 2, 2)).astype(dtype)
    verdict = examine(ort, example([("MatMul", ("a", "b"), ("y",))], {"a": a, "b": b}, cpu="neon").case)
    assert (verdict.kind, verdict.judged) == ("ok", 1)


def test_a_crash_is_seen_without_qemus_words_and_the_next_case_runs(ort):
    case, supervisor = div([6], [3], np.float32, cpu="neon").case, ort.supervisor
    ort.run(case)
    died = supervisor.failure(supervisor.exchange(("crash",), 30, None))
    assert isinstance(died, Died) and (died.crash.signal, died.crash.stderr) == ("SIGSEGV", "")
    assert ort.run(case).outputs[0].tolist() == [2]


def test_time_limits_grow_under_the_emulator(ort, monkeypatch):
    case, limits = div([6], [3], np.float32, cpu="neon").case, []
    ort.run(case)
    wait = ort.supervisor.process.wait
    monkeypatch.setattr(
        ort.supervisor.process, "wait", lambda s, *rest, **more: limits.append(s) or wait(s, *rest, **more)
    )
    ort.run(case)
    assert limits == [ort.timeout * arm.SLOWDOWN]


@pytest.mark.usefixtures("quiet_numpy")
def test_litert_runs_its_div_and_lstm_targets():
    pytest.importorskip("ai_edge_litert")
    with Engine("litert") as engine:
        engine.require_cpu("neon")
        for target in ("div", "tflite-div", "tflite-lstm"):
            source = source_for(target, engine.support, 0)
            kinds = {examine(engine, at("neon", fresh(source).case)).kind for _ in range(6)}
            assert "ok" in kinds, target
        assert engine.supervisor.emulating


def test_an_arm_machine_has_its_own_levels_and_hides_features_for_the_older(ort):
    """The emulator plays an Arm machine with SVE, on which the lines of a `neon` script run."""
    words = "print(libc.getauxval(16) >> 22 & 1, libc.getauxval(16) >> 1 & 1, libc.getauxval(26) >> 13 & 1)"
    levels = f"print(*runpy.run_path({hwcap.__file__!r})['levels']())"
    script = ["import ctypes, runpy", "libc = ctypes.CDLL(None)", levels, words, hwcap.source("neon"), words]
    said = subprocess.check_output([ort.supervisor.python_at("sve"), "-c", "\n".join(script)], text=True)
    assert said.splitlines() == ["sve neon", "1 1 1", "0 1 0"]  # SVE, NEON and I8MM.


def test_a_campaign_emulates_only_the_levels_that_it_was_given(tmp_path, monkeypatch):
    monkeypatch.setattr(arm, "python_with", lambda *_: pytest.fail("the emulator was started"))
    case = div([6], [3], np.float32, cpu="neon").case
    with Engine("onnxruntime", emulates=()) as engine:
        assert not set(ARM_LEVELS) & set(engine.cpus)
        refused = engine.run(case)
        assert refused.unsupported and "--cpu neon" in refused.message
    corpus.put(corpus.folders(tmp_path, "onnxruntime", "div")[0], codec.encode(case))
    assert prune(tmp_path, ["onnxruntime"]).kept == 1


@pytest.mark.parametrize(
    ("spec", "reason"), [("reference", "only onnxruntime"), (f"onnxruntime@{sys.executable}", "published")]
)
def test_an_engine_that_cannot_run_on_arm_is_refused(spec, reason):
    with Engine(spec) as engine, pytest.raises(BadInput, match=f"--cpu sve cannot be used: .*{reason}"):
        engine.require_cpu("sve")


def test_a_regression_case_that_was_not_run_does_not_count_as_replayed():
    night = SimpleNamespace(regressions=[ReplayResult("a", "e", "ok"), ReplayResult("b", "e", "unsupported")])
    assert "1 replayed, of which 0 failed; 1 more cannot run" in regressions_line(night)


def test_check_judges_a_model_on_arm(tmp_path):
    (tmp_path / "m.txt").write_text(
        '<ir_version: 8, opset_import: ["": 17]> g (float16[9] x) => (float16[9] y) { y = Neg(x) }'
    )
    done = onnxfuzz("check", "m.txt", "--cpu", "neon", "--json", cwd=tmp_path)
    assert [(row["cpu"], row["verdict"]) for row in json.loads(done.stdout)] == [("neon", "ok")]
    assert onnxfuzz("check", "m.txt", "--cpu", "neon", "--engine", "reference", cwd=tmp_path).returncode == 2


def test_doctor_proves_a_level():
    found = health.check("onnxruntime", level="sve")
    assert (found.state, found.coverage) == ("ok", False) and "sve, under qemu" in found.detail
