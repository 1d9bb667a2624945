"""A failure is inherited only if the baseline fails in the same way, or is the very same build."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from onnxfuzz.campaign import corpus
from onnxfuzz.case import codec
from onnxfuzz.engines import environments
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Refused
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.baseline import baseline_of
from onnxfuzz.triage.difference import difference
from support import two_builds
from support.examples import example
from support.findings import cli, division

BUILDS = ("--engine", "backend:newer", "--baseline", "backend:older")
KNOWN = Path("reports/known.toml")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    two_builds.install(tmp_path)


def flaws(monkeypatch, old, new):
    monkeypatch.setenv("OLD", old)
    monkeypatch.setenv("NEW", new)


def model(*ops, opset=19):
    nodes = [(op, (f"x{i}",), (f"x{i + 1}",)) for i, op in enumerate(ops)]
    case = example(nodes, {"x0": np.float32([0.3, 0.5, 0.7, 1.1])}, opset=opset).case
    Path("case.onnx").write_bytes(codec.encode(case))
    return "case.onnx"


@pytest.mark.parametrize(
    ("old", "new", "opset", "remark"),
    [
        ("Sin-double", "Sin-double", 19, ""),
        ("Sin-double", "Sin-double Sin-last-bit", 19, ""),
        ("Sin-noise", "Sin-noise", 19, ""),
        ("Sin-error", "Sin-error", 19, ""),
        ("Sin-wild", "Sin-wild", 19, ""),
        ("Sin-wild old-opsets", "Sin-wild", 22, ""),
        ("", "Sin-skew", 19, "passes"),
        ("Sin-error", "Sin-wild", 19, "another kind"),
        ("Sin-error", "Sin-complaint", 19, "another symptom or message"),
        ("Sin-error", "Sin-elsewhere", 19, "another place"),
        ("Cos-double", "Sin-double", 19, "at node 0, and not at node 1"),
        ("Cos-double", "Cos-double Sin-skew", 19, "other values"),
        ("old-opsets", "Sin-wild", 22, "passes"),
        ("Sin-double old-opsets", "Sin-lately", 22, "cannot load the case"),
    ],
)
def test_check_says_how_the_baseline_differs(old, new, opset, remark, monkeypatch):
    flaws(monkeypatch, old, new)
    result = cli("check", model("Cos", "Sin", opset=opset), *BUILDS, "--json")
    (row,) = json.loads(result.stdout)
    assert (result.exit_code, row["verdict"] == "inherited") == ((1, False) if remark else (0, True))
    assert remark in row["detail"]


@pytest.mark.parametrize(
    ("message", "alike"),
    [
        ("/home/me/rt/pool.h:78 rt::Pool::Pool(const Helper<Node>&, int) pads < kernel was false.", True),
        ("/src/pool.h:88 rt::Pool::Pool(const T&) [with T = rt::Info] strides > zero was false.", False),
        ("/src/conv.h:88 rt::Pool::Pool(const T&) [with T = rt::Info] pads < kernel was false.", False),
        ("/src/pool.h:88 rt::Pool::Run(const T&) [with T = rt::Info] pads < kernel was false.", False),
    ],
)
def test_a_check_is_the_same_wherever_it_was_built_and_whatever_its_signature(message, alike):
    ours = "/src/pool.h:88 rt::Pool::Pool(const T&) [with T = rt::Info] pads < kernel was false."
    new, old = (Verdict("error", "", "error", outcome=Refused("load", m, False)) for m in (ours, message))
    assert (difference(new, old) == "") == alike


def name_the_older_build():
    KNOWN.parent.mkdir()
    KNOWN.write_text('format = 3\n[baselines."backend:newer"]\nengine = "backend:older"\n')


def test_a_new_wild_write_is_not_hidden_by_an_old_error(monkeypatch):
    flaws(monkeypatch, "Sin-error", "Sin-wild")
    name_the_older_build()
    result = cli("triage", model("Sin"), "--engine", "backend:newer", "--json")
    (row,) = json.loads(result.stdout)
    assert (result.exit_code, row["state"], row["severity"]) == (1, "new", "critical")
    assert "another kind of failure (error)" in row["baseline"]


def test_a_needless_node_that_the_baseline_lacks_does_not_make_an_old_bug_new(monkeypatch):
    flaws(monkeypatch, "Sin-error no-Cos", "Sin-error")
    result = cli("triage", model("Cos", "Sin"), *BUILDS, "--json")
    (row,) = json.loads(result.stdout)
    assert (result.exit_code, row["state"], row["ops"]) == (0, "inherited", ["Sin"])


def test_the_option_overrides_known_toml(monkeypatch):
    flaws(monkeypatch, "Sin-double", "Sin-double")
    name_the_older_build()
    triage = ("triage", model("Sin"), "--engine", "backend:newer")
    assert (cli(*triage).exit_code, cli(*triage, "--baseline", "none").exit_code) == (0, 1)


def test_a_night_leads_with_what_was_never_seen_and_fails_for_a_regression(monkeypatch):
    name_the_older_build()
    corpus.put(Path("corpus/regressions"), Path(model("Sin")).read_bytes())

    def night(new):
        flaws(monkeypatch, "Sin-double", new)
        result = cli("ci", "graph", "--op", "Sin", "--runs", 5, "--seed", 1, "--engine", "backend:newer")
        sarif = json.loads(Path("reports/onnxfuzz.sarif").read_text())["runs"][0]["results"][0]
        texts = result.stdout, *(Path("reports", name).read_text() for name in ("summary.md", "index.html"))
        return result.exit_code, [*texts, sarif["message"]["text"]], "suppressions" in sarif

    code, texts, suppressed = night("Sin-double")
    assert (code, suppressed) == (0, False) and all("never seen before" in text for text in texts)
    code, texts, suppressed = night("Sin-double")
    assert (code, suppressed) == (0, True) and not any("never seen before" in text for text in texts)
    code, texts, suppressed = night("Sin-double Sin-skew")
    assert (code, suppressed) == (1, False) and all("returns other values" in text for text in texts)


@pytest.fixture
def installs(monkeypatch):
    """The releases that were asked for. This interpreter, without PYTHONPATH, stands in for each."""
    asked = []
    monkeypatch.setattr(environments, "environment_for", lambda _, v: asked.append(v) or sys.executable)
    return asked


def is_same_build():
    with Engine("onnxruntime") as engine, baseline_of(engine, "", KNOWN.parent) as baseline:
        return baseline.old is None


def test_the_accepted_build_is_not_installed_again(installs):
    assert cli("accept").exit_code == 0
    assert is_same_build() and not installs
    KNOWN.write_text(KNOWN.read_text().replace("onnxruntime==", "onnxruntime==0."))
    assert is_same_build() and len(installs) == 1, "a release that was edited by hand voids the digest"


PATCH = """
import onnxruntime
core = onnxruntime.capi._pybind_state.InferenceSession
run = core.run
core.run = lambda *arguments: [y * y.dtype.type(1.001) for y in run(*arguments)]
"""


def test_an_error_that_is_patched_in_is_a_regression_under_the_same_version(installs, monkeypatch):
    cli("accept")
    Path("patch").mkdir()
    Path("patch/sitecustomize.py").write_text(PATCH)
    monkeypatch.setenv("PYTHONPATH", str(Path("patch").resolve()), prepend=":")
    Path("div.onnx").write_bytes(codec.encode(division(dtype="float32")))
    result = cli("triage", "div.onnx")
    assert result.exit_code == 1 and "passes" in result.stdout and installs


def test_a_changed_file_of_the_package_is_another_build(monkeypatch):
    import onnxruntime

    original, copy = Path(onnxruntime.__file__).parent, Path("copy/onnxruntime").resolve()
    shutil.copytree(original, copy)

    def digest():
        with Engine("onnxruntime") as engine:
            return engine.build[1]

    before = digest()
    monkeypatch.setenv("PYTHONPATH", str(copy.parent), prepend=":")
    assert digest() == before
    with next(copy.glob("capi/onnxruntime_pybind11_state*.so")).open("ab") as library:
        library.write(b"\0")
    assert digest() != before


@pytest.mark.parametrize(("most", "installed"), [("999.0", True), ("1.0", False)])
def test_a_ceiling_gives_the_older_of_two_releases(most, installed, installs):
    import onnxruntime

    KNOWN.parent.mkdir()
    KNOWN.write_text(f'[baselines.onnxruntime]\nengine = "onnxruntime<={most}"\n')
    assert is_same_build() and installs == [onnxruntime.__version__ if installed else most]


def test_a_module_cannot_be_accepted_by_its_version():
    result = cli("accept", "--engine", "backend:newer")
    assert result.exit_code == 2 and "backend:newer@PYTHON" in result.stderr and not KNOWN.exists()
