"""Nothing of a user's model reaches a file that they would paste, commit, cache or upload."""

import base64
import gzip
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support.findings import cli
from support.marks import NAME, Marks
from support.paths import SUPPORT

ENGINE = ("--engine", "backend:matmul_backend")
RNG = np.random.default_rng(7)
INPUT, W0, W1 = (RNG.normal(size=shape).astype("f4") for shape in ((1, 16), (16, 16), (16, 4)))
MARKS = Marks(INPUT, W0, W1)
MODEL = f"models/{NAME}.onnx"
ONE_WEIGHT = repr(float(W0[0, 3]))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    shutil.copy(SUPPORT / "matmul_backend.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    model = onnx.parser.parse_model(
        """<ir_version: 9, opset_import: ["" : 19], producer_name: "N", doc_string: "N">
        N (float[N_batch, 16] N_x) => (float[N_batch, 4] N_y) {
            [N_first] N_a = MatMul(N_x, N_w0)
            N_b = Relu(N_a)
            N_y = MatMul(N_b, N_w1)
        }""".replace("N", NAME)
    )
    model.graph.initializer.extend(numpy_helper.from_array(w, f"{NAME}_w{i}") for i, w in enumerate((W0, W1)))
    onnx.helper.set_model_props(model, {NAME: NAME})
    Path("models").mkdir()
    onnx.save(model, MODEL)
    np.savez(f"models/{NAME}.npz", **{f"{NAME}_x": INPUT})


def written(*folders):
    return [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]


def leaks():
    shared = [path for path in written("reports", "corpus") if path.parts[:2] != ("reports", "private")]
    assert shared
    return MARKS.in_files(shared)


def triage():
    result = cli("triage", MODEL, *ENGINE, "--json")
    assert result.exit_code == 1, result.output
    return json.loads(result.stdout)[0]["id"]


def night(*more):
    return cli("ci", "graph", *ENGINE, "--runs", "5", "--seed", "1", *(more or ("--op", "Relu")))


def state(name):
    return json.loads(cli("show", name, "--json").stdout)["state"]


@pytest.mark.parametrize("shift", range(3))
def test_the_search_finds_each_encoding(shift):
    data = bytes(shift) + W0.tobytes()
    assert MARKS.in_bytes(base64.b64encode(data)) == {"base64"}
    assert MARKS.in_bytes(data.hex().encode()) == {"hex"}
    assert MARKS.in_bytes(gzip.compress(data * 9)) >= {"compressed raw"}
    assert MARKS.in_bytes(f"[{W0[9, 9 + shift]!s}]".encode()) == {"decimal"}
    assert not MARKS.in_bytes((W0 * np.float32(1.1)).tobytes())


@pytest.mark.parametrize("bug", ["varied", "error"])
def test_a_failure_that_survives_a_disguise_keeps_nothing_real(monkeypatch, bug):
    monkeypatch.setenv("MATMUL_BUG", bug)
    name = triage()
    assert json.loads(Path(f"reports/findings/{name}/finding.json").read_text())["repro_fails"]
    assert not Path("reports/private").exists()
    assert not leaks()


def test_no_command_shares_a_model_whose_real_values_are_needed(monkeypatch):
    monkeypatch.setenv("MATMUL_BUG", ONE_WEIGHT)
    name = triage()
    assert cli("run", "graph", "--from", MODEL, *ENGINE, "--runs", "5", "--seed", "1").exit_code == 1
    assert night("--from", MODEL).exit_code == 1
    assert cli("repro", name).exit_code == 1
    assert [one["id"] for one in json.loads(cli("minimize", name, "--json").stdout)] == [name]
    assert cli("triage", "reports", *ENGINE).exit_code == 1
    for command in (("corpus", "add", MODEL, "reports/private"), ("mark", name, "known"), ("report",)):
        assert cli(*command).exit_code == 0
    assert f"private/{name}" in cli("show", name).stdout
    assert f"private/{name}" in Path(f"reports/findings/{name}/report.md").read_text()
    assert written("corpus/seeds")
    assert not leaks()
    found = Marks(W0[0, 3:4]).in_files(written("reports/private"))
    assert {Path(path).name for path in found} >= {"repro.py", "report.md"}


def test_a_failure_that_needs_a_name_is_private_and_git_leaves_it_out(monkeypatch):
    monkeypatch.setenv("MATMUL_BUG", "name")
    name = triage()
    assert f"reports/private/{name}/finding.json" in MARKS.in_files(written("reports/private"))
    assert not leaks()
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "add", "reports"], check=True)
    staged = subprocess.run(["git", "ls-files"], check=True, capture_output=True, text=True).stdout
    assert "reports/findings" in staged and "reports/private" not in staged


def test_a_private_finding_is_fixed_only_where_its_case_passes(monkeypatch):
    monkeypatch.setenv("MATMUL_BUG", ONE_WEIGHT)
    name = triage()
    monkeypatch.setenv("MATMUL_BUG", "")
    Path("reports/private").rename("elsewhere")
    night()
    assert state(name) == "new"
    assert "is not on this machine" in Path("reports/summary.md").read_text()
    assert cli("repro", name).exit_code == cli("minimize", name).exit_code == 2
    Path("elsewhere").rename("reports/private")
    night()
    assert state(name) == "fixed"


def test_seeds_from_a_model_can_be_committed():
    result = cli("run", "graph", "--from", MODEL, "--runs", "10", "--seed", "1", "--json")
    assert json.loads(result.stdout)["cases"] >= 10
    seeds = written("corpus/seeds")
    assert seeds and not leaks()
    cli("run", "graph", "--from", MODEL, "--runs", "1", "--seed", "1")
    assert written("corpus/seeds") == seeds


def test_a_night_does_not_record_why_a_model_was_refused():
    np.savez(f"models/{NAME}.npz", **{f"{NAME}_other": INPUT})
    result = night("--from", MODEL)
    assert result.exit_code == 2 and f"{NAME}_other" in result.stderr
    assert not leaks()


def test_a_failing_regression_model_is_stored_in_disguise(monkeypatch):
    monkeypatch.setenv("MATMUL_BUG", "varied")
    Path("corpus/regressions").mkdir(parents=True)
    for suffix in (".onnx", ".npz"):
        shutil.copy(Path(MODEL).with_suffix(suffix), f"corpus/regressions/mine{suffix}")
    night()
    assert written("reports/findings")
    assert not MARKS.in_files(written("reports", "corpus/work"))
