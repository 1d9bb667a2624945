"""`exec:COMMAND` in both forms, and the children of a `backend:` module."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import ml_dtypes
import numpy as np
import psutil
import pytest
import yaml

from onnxfuzz.case import containers
from onnxfuzz.case.folder import write_folder
from onnxfuzz.case.model import Case, Graph, Node, Port
from onnxfuzz.engines.engine import Engine, small_case
from onnxfuzz.engines.outcome import Died, TimedOut
from onnxfuzz.errors import BadInput, HarnessError
from onnxfuzz.oracle.judge import examine
from onnxfuzz.report.project import set_up
from support.commands import onnxfuzz
from support.examples import div
from support.paths import ROOT, SUPPORT

forms = pytest.mark.parametrize("form", ["", " -"], ids=["simple", "fast"])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    for name, flags in (("sound", []), ("planted", ["-DPLANTED"])):
        source = ROOT / "examples" / "div_runtime.c"
        subprocess.run(["cc", "-Wall", "-Werror", *flags, "-o", folder / name, source], check=True)
    return folder


def scripted(*words):
    return "exec:" + shlex.join(
        [sys.executable, "-S", str(SUPPORT / "scripted_program.py"), *map(str, words)]
    )


def identity(*feeds):
    inputs = [Port(f"x{n}", x.dtype, None if x.dtype.names else x.shape) for n, x in enumerate(feeds)]
    outputs = [port._replace(name=f"y{n}") for n, port in enumerate(inputs)]
    nodes = [Node("Identity", (x.name,), (y.name,), {}) for x, y in zip(inputs, outputs, strict=True)]
    return Case(Graph(tuple(nodes), tuple(inputs), {}, tuple(outputs), 21), feeds)


PLAIN = identity(np.ones(2, np.float32))
BY_ZERO = div([7, 8], [1, 0], np.int32).case


@forms
def test_the_example_tells_results_errors_and_unsupported_apart(built, form):
    cases = [small_case(), div([7, -9], [2, 2], np.int32).case, BY_ZERO, div([1], [2], np.int64).case, PLAIN]
    with Engine(f"exec:{built}/sound{form}") as engine:
        verdicts = [examine(engine, case) for case in cases]
    assert [v.kind for v in verdicts] == ["ok", "ok", "rejected", "unsupported", "unsupported"]
    assert "division by zero" in verdicts[2].detail and "neither float32" in verdicts[3].detail


@forms
@pytest.mark.parametrize("wrapper", ["", """sh -c '"$@"; exit $?' sh """], ids=["bare", "shell"])
def test_the_planted_zero_divisor_is_a_div_signal(built, tmp_path, form, wrapper):
    program = shutil.copy(built / "planted", tmp_path / "a b@c==1")
    with Engine(f"exec:{wrapper}'{program}'{form}") as engine:
        verdicts = [examine(engine, case) for case in (BY_ZERO, small_case())]
    assert [(v.kind, v.symptom) for v in verdicts] == [("div-signal", "SIGFPE"), ("ok", "")]


@forms
def test_a_finding_has_a_script_of_its_own_and_never_chooses_the_command(built, tmp_path, form):
    shutil.copy(built / "planted", tmp_path / "runtime")
    write_folder(BY_ZERO, tmp_path / "case")
    onnxfuzz("triage", "case", "--engine", f"exec:./runtime{form}", cwd=tmp_path)
    (folder,) = (tmp_path / "reports" / "findings").glob("*/")
    finding = json.loads((folder / "finding.json").read_text())
    assert (finding["kind"], finding["repro_fails"]) == ("div-signal", True)
    refused = onnxfuzz("repro", folder.name, cwd=tmp_path)
    assert refused.returncode == 2 and "choose one with --engine" in refused.stderr

    alone = "import runpy, sys; sys.modules['onnxfuzz'] = None; runpy.run_path(sys.argv[1])"
    script = [sys.executable, "-c", alone, folder / "repro.py"]
    failed = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True)
    assert (failed.returncode, failed.stderr.strip()) == (1, "the program died of signal 8")
    shutil.copy(built / "sound", tmp_path / "runtime")
    assert subprocess.run(script, cwd=tmp_path, capture_output=True).returncode == 0


@forms
def test_values_of_every_kind_cross_unchanged(form):
    feeds = [np.arange(6).reshape(2, 3).astype(t) for t in (bool, np.uint64, np.float16, ml_dtypes.bfloat16)]
    feeds += [np.array([-8, 7, 1], ml_dtypes.int4), np.array(["", "é\n "], object), np.array(2.5)]
    feeds += [np.zeros((0, 3), np.int8), np.arange(100_000, dtype=np.int32)]
    sequence = containers.container(containers.sequence_of(feeds[1].dtype), [feeds[1]])
    with Engine(scripted("echo") + form) as engine:
        outputs = engine.run(identity(*feeds)).outputs
        assert [(y.dtype, y.shape, y.tolist()) for y in outputs] == [
            (x.dtype, x.shape, x.tolist()) for x in feeds
        ]
        assert examine(engine, identity(sequence)).kind == ("unsupported" if form else "ok")
        assert engine.version == ("0.1 beta" if form else "unversioned")


@forms
def test_a_crash_has_its_signal_and_last_words(form):
    for deed in ("segv", "orphan"):
        with Engine(scripted(deed) + form) as engine:
            crash = engine.run(PLAIN).crash
        assert (crash.signal, crash.memory_error, crash.stderr) == ("SIGSEGV", True, "about to read\n")
    with Engine(scripted("exit") + form) as engine:
        crash = engine.run(PLAIN).crash
    assert (crash.signal, crash.code) == ("exit", "3")


@forms
def test_a_hang_has_its_last_words_and_nothing_is_left_behind(tmp_path, form):
    with Engine(scripted("hang", tmp_path / "pid") + form, timeout=1) as engine:
        outcome, scratch = engine.run(PLAIN), engine.adapter.prepared
    assert isinstance(outcome, TimedOut) and outcome.last_words == "entering the loop"
    assert not [
        p for p in psutil.process_iter(["cmdline"]) if str(tmp_path / "pid") in (p.info["cmdline"] or ())
    ]
    assert not os.path.exists(scratch)


def test_the_memory_of_the_program_counts():
    with Engine(scripted("greedy", "-")) as engine:
        engine.supervisor.memory_limit = 100 << 20
        assert engine.run(PLAIN).crash.signal == "memory"


def test_a_crash_in_freeing_a_model_belongs_to_that_model():
    with Engine(scripted("free", "-")) as engine:
        engine.run(PLAIN), engine.run(small_case())
        assert [case.graph for case in engine.suspects] == [PLAIN.graph]
        engine.refresh()
        assert isinstance(engine.run(PLAIN), Died)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("exec:./absent -", "'./absent' was not found"),
        (f"exec:{ROOT}/README.md", "is not executable"),
        ("exec:'open", "No closing quotation"),
        ("exec:-", "name the program"),
        ("exec:true", "wrote no output_0.pb"),
        ("exec:sh -c ./absent", r"(?s)ended with status 127.*absent"),
        ("exec:sh -c ./absent -", r"(?s)ended with status 127 before its greeting.*absent"),
        ("exec:echo onnxfuzz 2 -", "wrote 'onnxfuzz 2 -' .* in place of the greeting"),
        (scripted("garbage", "-"), r"wrote 'debug: \\x1b\[2J' on its standard output"),
    ],
)
def test_a_wrong_command_or_garbage_is_a_clear_error(spec, message):
    with pytest.raises((BadInput, HarnessError), match=message) as raised, Engine(spec) as engine:
        engine.run(PLAIN)
    assert "Traceback" not in str(raised.value)


def test_the_job_of_a_pull_request_compares_the_programs_of_both_checkouts(built, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BadInput, match="relative path"):
        list(set_up("github", "onnxfuzz", "exec:runtime -"))
    list(set_up("github", "onnxfuzz", "exec:'./my runtime' -", "none"))
    jobs = yaml.safe_load((tmp_path / ".github/workflows/onnxfuzz-pull-request.yml").read_text())["jobs"]
    steps = [step.get("run", "") for job in jobs.values() for step in job["steps"]]
    (compare,) = [step for step in steps if "--baseline" in step]
    base = tmp_path / "a b" / "checkout"
    base.mkdir(parents=True)
    shutil.copy(built / "planted", tmp_path / "my runtime")
    shutil.copy(built / "sound", base / "my runtime")
    shell = ["bash", "-c", f'onnxfuzz() {{ printf "%s\\n" "$@"; }}\n{compare}']
    words = subprocess.check_output(
        shell, env={**os.environ, "RUNNER_TEMP": str(base.parent)}, text=True
    ).split("\n")
    for option, kind in (("--engine", "div-signal"), ("--baseline", "rejected")):
        with Engine(words[words.index(option) + 1]) as engine:
            assert examine(engine, BY_ZERO).kind == kind


@pytest.mark.parametrize(
    ("way", "child", "kind"),
    [
        ("checked", "echo last words >&2; kill -FPE $$", "div-signal"),
        ("piped", "echo last words >&2; kill -ABRT $$", "crash"),
        ("ignored", "echo last words >&2; sh -c 'kill -SEGV $$'; exit $?", "crash"),
        ("checked", "exit 1", "rejected"),
        ("piped", "kill -TERM $$", "rejected"),
    ],
)
def test_the_crash_of_a_backends_child_is_a_crash(monkeypatch, way, child, kind):
    monkeypatch.chdir(SUPPORT)
    monkeypatch.setenv("WAY", way), monkeypatch.setenv("CHILD", child)
    with Engine("backend:spawning_backend") as engine:
        verdict = examine(engine, BY_ZERO)
    assert verdict.kind == kind
    assert kind == "rejected" or "last words" in verdict.outcome.crash.stderr
