"""The scripts are run against a runtime made of a few lines, whose bug each test chooses."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from onnxfuzz.case.model import Options
from onnxfuzz.engines.scripts import Scripts
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.native.crash import Crash
from onnxfuzz.report.publish import publish
from onnxfuzz.report.repro import needs_files
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.store import Store
from support.findings import HOSTILE, division, finding

RIGHT = "return [(a / b).astype(a.dtype)]"


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    adapter = SimpleNamespace(
        as_default=lambda options: Options(),
        reads_files=False,
        model_file="model.onnx",
        reproducer=lambda case: (
            "import toy",
            f"toy.THREADS = {case.options.threads}; outputs = toy.run(*feeds.values())",
        ),
    )
    supervisor = SimpleNamespace(python_at=lambda level: sys.executable)
    engine = SimpleNamespace(
        spec="backend:toy",
        adapter=adapter,
        supervisor=supervisor,
        scripts=Scripts(),
        version="1.0",
        timeout=1,
    )

    def does(body):
        (tmp_path / "toy.py").write_text(f"import os, time\ndef run(a, b):\n    {body}\n")

    def published(bug, case, defined=True, **fields):
        does(bug)
        engine.scripts.close()  # This is another build of the runtime.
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

    yield SimpleNamespace(published=published, status=status)
    engine.scripts.close()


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
    assert "onnxfuzz" not in script and not needs_files(script) and len(script.splitlines()) <= 35


@pytest.mark.parametrize(("defined", "status"), [(False, 0), (True, 1)])
def test_a_clean_error_mends_a_crash_only_where_no_result_is_defined(toy, defined, status):
    stored = toy.published("os.abort()", division(), defined, kind="crash", crash=Crash("SIGABRT", "run"))
    assert stored.finding.repro_fails is True
    assert not list(stored.path.glob("core*"))
    assert toy.status(stored, "raise ValueError('refused')") == status


@pytest.mark.parametrize(("bug", "needs"), [("True", ()), ("THREADS == 4", ("options",))])
def test_options_are_set_only_if_the_defaults_do_not_show_it(toy, bug, needs):
    stored = toy.published(f"return [a // b + ({bug})]", division(options=Options(threads=4)))
    assert (stored.finding.repro_fails, stored.finding.repro_needs) == (True, needs)
    report = (stored.path / "report.md").read_text()
    assert ("THREADS = 4" in report) == ("default session options do not show it" in report) == bool(needs)


def test_a_read_past_an_input_is_made_to_fault(toy):
    overrun = f"import ctypes; ctypes.string_at(a.ctypes.data + a.nbytes, 4); {RIGHT}"
    crash = Crash("SIGSEGV", "run", memory_error=True)
    stored = toy.published(overrun, division(), kind="crash", crash=crash)
    assert (stored.finding.repro_fails, toy.status(stored, RIGHT)) == (True, 0)


@pytest.mark.parametrize(("size", "from_files"), [(500, False), (20_000, True)])
def test_only_very_large_values_are_read_from_the_folder(toy, size, from_files):
    stored = toy.published(
        "return [a / b + 1]", division(*np.random.default_rng(0).random((2, size)), "float32")
    )
    assert needs_files((stored.path / "repro.py").read_text()) == from_files
    assert (stored.finding.repro_fails, toy.status(stored, RIGHT)) == (True, 0)


@pytest.mark.parametrize(("bug", "fails"), [(RIGHT, False), ("import absent", None)])
def test_a_script_that_does_not_show_the_bug_is_not_said_to(toy, bug, fails):
    assert toy.published(bug, division()).finding.repro_fails is fails
