"""Scripts share their imports, and nothing else."""

import os
import signal
import sys
import venv
from contextlib import closing

import psutil
import pytest

from onnxfuzz.engines.scripts import Launch, Scripts

SAY_PARENT = "import os, sys\nsys.exit(str(os.getppid()))\n"


@pytest.fixture
def run(tmp_path):
    def run(script, seconds=60, python=sys.executable, cpu=""):
        (tmp_path / "repro.py").write_text(script)
        return scripts.run(tmp_path, Launch(python, {"PYTHONPATH": str(tmp_path)}, cpu), seconds)

    with closing(Scripts()) as scripts:
        yield run


def test_a_script_ends_as_it_would_in_a_new_interpreter(run):
    assert run("import sys\nprint('to nobody')\nassert not sys.stdin.read()\n") == (0, "")
    assert run("import os\nos.abort()\n").status == -signal.SIGABRT
    assert run("import atexit, os\natexit.register(os.abort)\n").status == -signal.SIGABRT
    assert "ModuleNotFoundError" in run("import a_module_that_is_not_there\n").errors
    assert "SyntaxError" in run("import\n").errors
    assert run("raise SystemExit('short')\n") == (1, "short\n")


def test_only_the_imports_are_shared(run, tmp_path):
    (tmp_path / "runtime.py").write_text("import os\nprint(os.environ['A'], file=open('log', 'a'))\nx = 0\n")
    script = "import os\nos.environ['A'] = 'set'\nimport runtime\nruntime.x += 1\nassert runtime.x == 1\n"
    assert [run(script).status for _ in range(3)] == [0, 0, 0]
    assert (tmp_path / "log").read_text() == "set\n"


def test_a_runtime_is_not_imported_before_the_lines_that_prepare_for_it(run, tmp_path):
    (tmp_path / "runtime.py").write_text("import os\nhidden = os.environ.get('HIDE')\n")
    assert run("import runtime\n").status == 0
    script = "import os\nos.environ.update(HIDE='avx')\nimport runtime\nassert runtime.hidden\n"
    assert run(script, cpu="sse2").status == 0


def test_a_parent_that_has_ended_is_replaced(run):
    os.kill(first := int(run(SAY_PARENT).errors), signal.SIGKILL)
    assert int(run(SAY_PARENT).errors) != first


def test_a_script_that_does_not_end_is_killed_with_its_parent(run):
    parent = int(run(SAY_PARENT).errors)
    assert run("import time\ntime.sleep(60)\n", 0.1) is None
    assert not psutil.pid_exists(parent)
    assert run("") == (0, "")


def test_a_script_finds_onnx_in_an_environment_that_lacks_it(run, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    assert run("import onnx\n", python=str(tmp_path / "bare/bin/python")) == (0, "")
    assert run("", python=str(tmp_path / "no python")) is None
