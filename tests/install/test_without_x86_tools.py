"""Without atheris and iced-x86, what needs them says so, and the rest works."""

import json
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from onnxfuzz.native import handlers
from support.commands import environment
from support.paths import ROOT


@pytest.fixture
def python(tmp_path):
    """Runs Python so that neither it nor any process that it starts can import the two."""
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nsys.modules.update(atheris=None, iced_x86=None)\n"
    )
    variables = {**environment(), "PYTHONPATH": f"{tmp_path}:{ROOT / 'harness'}"}

    def run(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(("machine", "wanted"), [("x86_64", {"atheris", "iced-x86"}), ("aarch64", set())])
def test_they_are_dependencies_only_where_they_have_wheels(machine, wanted):
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    place = {"sys_platform": "linux", "platform_machine": machine}
    names = {
        one.name for one in map(Requirement, dependencies) if not one.marker or one.marker.evaluate(place)
    }
    assert names & {"atheris", "iced-x86"} == wanted


def test_a_campaign_says_once_what_it_lacks_and_goes_on(python):
    arguments = ("div", "--dtype", "float32", "--jobs", 2, "--runs", 6000, "--seed", 1, "--json")
    done = python("-m", "onnxfuzz", "run", *arguments)
    result = json.loads(done.stdout)
    assert (done.returncode, result["cases"], result["faults"]) == (0, 6000, 0), done.stderr
    assert result["models"] > 200, "enough for a kernel to be instrumented, and for other levels of CPU"
    (said,) = [line for line in done.stderr.splitlines() if "atheris" in line or "iced" in line]
    assert "no native coverage" in said and "atheris" in said and "iced-x86" in said


@pytest.mark.parametrize(
    ("arguments", "package"),
    [
        ([ROOT / "fuzz" / "fuzz_div.py"], "atheris"),
        (["-m", "onnxfuzz", "run", "div", "--engine", "native"], "atheris"),
        (["-m", "onnxfuzz", "run", "div", "--asan"], "atheris"),
        (["-m", "onnxfuzz", "run", "div", "--cpu", "sse"], "iced-x86"),
    ],
)
def test_what_needs_one_names_it(python, arguments, package):
    done = python(*arguments)
    assert done.returncode == 2
    assert package in done.stderr and "Traceback" not in done.stderr


def test_handlers_of_another_architecture_are_never_loaded(monkeypatch, tmp_path):
    monkeypatch.setenv("ONNXFUZZ_CACHE", str(tmp_path))
    assert handlers.locate()
    other = {"x86_64": "aarch64", "aarch64": "x86_64"}[handlers.platform.machine()]
    monkeypatch.setattr(handlers.platform, "machine", lambda: other)
    with pytest.raises(handlers.HarnessError, match=f"does not compile for {other}"):
        handlers.locate()
