"""An exported test fails on the engine that has the bug, passes on a right one, and needs no onnxfuzz."""

import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

from onnxfuzz.case.folder import read_folder, write_folder
from onnxfuzz.case.model import Options
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.report.values import narrowed, write_values
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.store import Store
from support.examples import example
from support.findings import HOSTILE, add, binary, cli, division, finding
from support.paths import ROOT, SUPPORT

BACKEND = """
import os, signal, time
import numpy as np

FLAW = os.environ["FLAW"]

class Model:
    runs = 0
    def run(self, inputs):
        a, b = inputs
        self.runs += 1
        if not b.all():
            if FLAW == "signal":
                os.kill(os.getpid(), signal.SIGFPE)
            raise ValueError("division by zero")
        y = (a / b).astype(a.dtype)
        if FLAW == "hang":
            time.sleep(60)
        if FLAW == "exit":
            os._exit(0)
        if FLAW == "last" or (FLAW == "leak" and self.runs > 1):
            y[-1] *= 1.001
        return [y]

def prepare(model):
    return Model()
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("planted.py").write_text(BACKEND)
    Path("onnxfuzz.py").write_text("raise ImportError('an exported test must not need onnxfuzz')")


def stored(case, actual=None, **fields):
    found = finding(**{"engine": "backend:planted", **fields})
    folder = add(Store(Path("reports")), found, case).path
    if actual is not None:
        write_values(folder, Evidence(found, case, case, evaluate(case).outputs, (actual,), True))
    return found.id


def export(name, form, *more):
    result = cli("export", name, "--format", form, "-o", "out", "--json", *more)
    (row,) = json.loads(result.stdout)
    assert result.exit_code == (2 if row["error"] else 0)
    return row


def run(row, flaw="", launcher=(), **variables):
    path = Path(row["path"])
    variables = os.environ | {"PYTHONPATH": os.getcwd(), "FLAW": flaw, **variables}
    command = [sys.executable, *launcher, path / "run.py" if path.is_dir() else path]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def skewed(size=3, **more):
    a = np.random.default_rng(0).uniform(1, 9, size).astype("f4")
    wrong = a / np.float32(3)
    wrong[-1] *= 1.001
    return stored(binary("Div", a, np.full(size, 3, "f4"), **more), wrong)


@pytest.mark.parametrize(("form", "size"), [("onnx", 3), ("pytest", 3), ("pytest", 20_000)])
def test_a_small_error_in_the_last_element_fails_and_a_right_result_passes(form, size):
    row = export(skewed(size, names=(HOSTILE, "b", "y")), form)
    status, said = run(row, "last")
    assert status == 1 and ("Not equal to tolerance" in said or f"element ({size - 1},)" in said)
    assert run(row)[0] == 0


def test_a_signal_fails_the_test_without_killing_pytest_and_a_clean_error_passes():
    row = export(stored(division(b=(0, 1)), kind="div-signal", symptom="SIGFPE"), "pytest")
    status, said = run(row, "signal", ("-m", "pytest", "-q"), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert status == 1 and "died of SIGFPE" in said and "1 failed" in said
    assert run(row)[0] == 0
    assert run(row, ONNX_TEST_BACKEND="not_installed")[0] == 1


def test_a_folder_without_a_defined_result_asks_only_for_survival():
    row = export(stored(division(b=(0, 1)), kind="div-signal", symptom="SIGFPE"), "onnx")
    assert "the process survives" in row["notes"][0] and not list(Path("out").rglob("output_*"))
    assert "died of SIGFPE" in run(row, "signal")[1]


def test_a_hang_or_an_early_exit_fails_in_an_engine_that_was_swapped_in():
    row = export(stored(division(), kind="hang", symptom="hang", engine="reference"), "pytest")
    for flaw, words in (("hang", "Timeout ("), ("exit", "ended the process early")):
        status, said = run(row, flaw, ONNX_TEST_BACKEND="planted", ONNX_TEST_SECONDS="0.3")
        assert status == 1 and words in said


def test_run_options_are_refused_by_a_folder_and_kept_by_a_pytest_file():
    name = skewed(options=Options(runs=2))
    for form in ("onnx", "gtest"):
        assert "runs=2" in export(name, form)["error"]
    assert not list(Path("out").iterdir())
    assert run(export(name, "pytest"), "leak")[0] == 1


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_onnx_s_own_runner_accepts_both_ends_of_the_bounds_and_rejects_the_bug(dtype):
    case = division((1, 2e-3, 7e3, np.inf, np.nan), (3, 7, 9, 1, 1), dtype)
    low, high = narrowed(evaluate(case).outputs[0])
    wrong = high * np.array([1, 1.05, 1, 1, 1], dtype)
    export(stored(case, wrong), "onnx")
    (test,) = load_model_tests(".", "out")
    expected = read_folder(Path(test.model_dir))[0].given
    for right in (low, high):
        Runner.assert_similar_outputs(expected, [right], test.rtol, test.atol)
    with pytest.raises(AssertionError):
        Runner.assert_similar_outputs(expected, [wrong], test.rtol, test.atol)
    assert f"relative_per_sample_tolerance: {test.rtol}\n" in Path(test.model_dir, "config.txt").read_text()


@pytest.mark.parametrize(
    ("case", "wrong"),
    [
        (division((2**62 + 1,), (1,), "int64"), np.array([2**62])),
        (division((-(2**31), 6), (-1, 3)), np.array([0, 1], "i4")),
    ],
)
def test_a_folder_is_refused_where_no_tolerance_tells_right_from_wrong(case, wrong):
    name = stored(case, wrong)
    assert "no single tolerance" in export(name, "onnx")["error"]
    assert export(name, "pytest")["path"]


def test_a_finding_that_no_test_would_show_is_refused():
    assert "an allowed one" in export(stored(division(), np.array([2, 4], "i4")), "pytest")["error"]
    assert "repro.py passed" in export(stored(division(), name="two", repro_fails=False), "pytest")["error"]


@pytest.mark.parametrize("form", ["onnx", "pytest", "gtest"])
def test_a_file_is_replaced_only_while_it_is_as_we_wrote_it(form):
    name = skewed()
    path = Path(export(name, form)["path"])
    path = path / "run.py" if path.is_dir() else path
    assert export(name, form, "--engine", "reference")["path"]
    assert form == "gtest" or "ReferenceEvaluator" in path.read_text()
    path.write_text("mine")
    assert "is in the way" in export(name, form)["error"] and path.read_text() == "mine"


def test_a_private_finding_goes_only_on_request_to_a_folder_that_git_ignores():
    name = stored(division(), private=True)
    write_folder(division(names=("secret", "b", "y")), Path("reports/private", name))
    assert "--private" in export(name, "pytest")["error"] and not Path("out").exists()
    path = Path(export(name, "pytest", "--private")["path"])
    assert "secret" in path.read_text() and list(Path("out").iterdir()) == [path.parent]
    assert (path.parent / ".gitignore").read_text() == "*\n"


def test_an_undisclosed_memory_error_is_warned_of():
    row = export(stored(division(), stray_access=True), "pytest")
    assert "not been disclosed" in row["notes"][0] and "Do not publish" in Path(row["path"]).read_text()


def test_a_published_bug_goes_by_its_name_and_gtest_refuses_two_nodes():
    assert "single node" in export("relu-clip-fusion-bound", "gtest")["error"]
    assert "test_relu_clip_fusion_bound_" in export("relu-clip-fusion-bound", "onnx")["path"]


def test_text_from_a_model_stays_text_in_python():
    row = export(stored(division(names=(HOSTILE, "b", "y")), title=HOSTILE, version=HOSTILE), "pytest")
    tree = ast.parse(Path(row["path"]).read_text("ascii"))
    assert HOSTILE in [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_gtest_cases_compile_against_a_stand_in_and_keep_text_as_text():
    text = np.array([HOSTILE + "\0é??/"], object)
    cases = [
        division((-(2**63), 2**63 - 1), (1, 1), "int64", names=(HOSTILE, "b", "y")),
        division((2**64 - 1,), (1,), "uint64"),
        division(b=(0, 1)),
        *(division((np.nan, -np.inf, 1e-5, 1), (1, 1, 1, 3), dtype) for dtype in ("f2", "f4", "f8")),
        division((), ()),
        example([("Equal", ("a", "b"), ("y",))], {"a": text, "b": text}, ("b",), opset=19).case,
        example([("Clip", ("x", "", "b"), ("y",))], {"x": np.ones(2, "f4"), "b": np.float32(0)}).case,
        example([("Elu", ("x",), ("y",), {"alpha": 2.0})], {"x": np.ones(2, "f4")}).case,
        example([("Transpose", ("x",), ("y",), {"perm": (1, 0)})], {"x": np.ones((1, 2), "i1")}).case,
    ]
    names = [stored(x, name=str(n), kind="crash", title=HOSTILE) for n, x in enumerate(cases)]
    source = "".join(Path(export(name, "gtest")["path"]).read_text("ascii") for name in names)
    assert source.count("EXPECT_EXIT") == 1 and r"\000\303\251\077\077/" in source
    command = ["g++", "-std=c++17", "-Wall", "-Werror", "-fsyntax-only", "-I", SUPPORT / "op_tester", "-xc++"]
    done = subprocess.run([*command, "-"], input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("form", ["onnx", "pytest"])
def test_a_finding_in_a_c_program_fails_until_the_program_is_mended(form):
    def build(*flags):
        subprocess.run(["cc", *flags, "-o", "runtime", ROOT / "examples" / "div_runtime.c"], check=True)

    build("-DPLANTED")
    engine = "exec:./runtime" + " -" * (form == "onnx")
    name = stored(division(b=(0, 1)), kind="div-signal", engine=engine)
    assert "--engine" in export(name, form)["error"]
    row = export(name, form, "--engine", engine)
    status, said = run(row)
    assert status == 1 and "died of signal 8" in said
    build()
    assert run(row)[0] == 0


def test_the_accuracy_in_a_profile_widens_what_a_test_accepts():
    name = skewed()
    Path("rough.toml").write_text(
        'format = 1\n[[accuracy]]\nops = ["Div"]\nulps = 200\nsource = "its manual"\n'
    )
    tolerances = []
    for profile in ("none", "rough.toml"):
        folder = export(name, "onnx", "--engine", "backend:planted", "--profile", profile)["path"]
        tolerances.append(json.loads(Path(folder, "data.json").read_text()))
    tight, wide = (one["atol"] + one["rtol"] for one in tolerances)
    assert tight < 2e-6 and 1e-5 < wide < 1e-4
